//! Finds the fewest, mildest changes that run the most replicas.

use super::max_unavailable;
use crate::decision::assessor::Assessor;
use crate::model::workload::strategy::Strategy;
use crate::policy::Relax;
use crate::rewrite::{Draft, Relaxation, Rewritten, Target};
use crate::simulate::{LiveWorkload, Outcome, Proposal};

/// With more rules than this, they are dropped one by one instead of tried in every combination.
const MOST_COMBINED: usize = 5;

/// One way to relax the draft, and what would come of it.
pub struct Attempt<'s> {
    pub relaxations: Vec<Relaxation>,
    pub rewritten: Rewritten,
    pub outcome: Outcome<'s>,
    /// What `maxUnavailable` was raised to.
    pub raised: Option<u64>,
}

impl Attempt<'_> {
    pub fn relaxes(&self, entry: &Relaxation) -> bool {
        self.relaxations.iter().any(|made| made.is_same_entry(entry))
    }

    /// Every replica has a node, even if a StatefulSet needs a Pending pod deleted first.
    fn runs_all(&self) -> bool {
        let assessment = &self.outcome.assessment;
        !assessment.is_unknown() && assessment.placed >= assessment.replicas
    }

    /// More replicas run, and not merely on the way to a stall that the old pods' rules make certain.
    fn improves_on(&self, other: &Attempt<'_>) -> bool {
        let assessment = &self.outcome.assessment;
        assessment.is_better_than(&other.outcome.assessment) && !assessment.is_held_by_old_rules()
    }
}

#[derive(Clone, Copy)]
pub struct Search<'s, 'a> {
    pub draft: &'s Draft<'s>,
    pub target: &'s Target<'s>,
    pub live: LiveWorkload<'a>,
    pub strategy: &'s Strategy,
    pub replicas: u64,
}

impl<'a> Search<'_, 'a> {
    pub fn attempt<'o>(&self, assessor: &'o Assessor<'a>, relaxations: Vec<Relaxation>) -> Attempt<'o> {
        let rewritten = self.draft.finish(&relaxations, self.target);
        let proposal = Proposal { replicas: self.replicas, ..assessor.proposal(&rewritten.rules, self.strategy) };
        Attempt { relaxations, rewritten, outcome: assessor.assess_for(self.live, proposal), raised: None }
    }

    /// The best of `start` with some of `options` relaxed as well. `options` are sorted, mildest first.
    pub fn improve<'o>(
        &self,
        assessor: &'o Assessor<'a>,
        start: Attempt<'o>,
        options: &[Relaxation],
        may_raise: bool,
    ) -> Attempt<'o> {
        if !start.outcome.assessment.does_not_fit() || start.runs_all() {
            return start;
        }
        let base = start.relaxations.clone();
        // Raising the limit is the last option, and the most severe.
        let count = options.len() + usize::from(may_raise && start.outcome.assessment.is_rollout);
        let try_subset = |subset: &[usize]| {
            let relaxations = base.iter().chain(subset.iter().filter_map(|at| options.get(*at))).cloned().collect();
            self.best_form(assessor, relaxations, subset.contains(&options.len()))
        };
        let mut best = start;
        if count > MOST_COMBINED {
            let mut subset: Vec<usize> = (0..count).collect();
            let mut lean = try_subset(&subset);
            for dropped in (0..count).rev() {
                if assessor.work.is_spent() {
                    break;
                }
                let fewer: Vec<usize> = subset.iter().copied().filter(|at| *at != dropped).collect();
                let attempt = try_subset(&fewer);
                if attempt.outcome.assessment.placed >= lean.outcome.assessment.placed {
                    (subset, lean) = (fewer, attempt);
                }
            }
            return if lean.improves_on(&best) { lean } else { best };
        }
        let mut masks: Vec<u32> = (1..1 << count).collect();
        masks.sort_by_key(|mask| (mask.count_ones(), *mask));
        for mask in masks {
            let subset: Vec<usize> = (0..count).filter(|at| mask >> at & 1 == 1).collect();
            let attempt = try_subset(&subset);
            if attempt.improves_on(&best) {
                best = attempt;
            }
            if best.runs_all() || assessor.work.is_spent() {
                break;
            }
        }
        best
    }

    /// An even spread where the namespace asks for one, unless a preference runs more replicas.
    fn best_form<'o>(&self, assessor: &'o Assessor<'a>, relaxations: Vec<Relaxation>, raises: bool) -> Attempt<'o> {
        let finish = |relaxations| {
            let attempt = self.attempt(assessor, relaxations);
            if raises { self.raise(assessor, attempt) } else { attempt }
        };
        let is_self_term = |relaxation: &Relaxation| relaxation.relaxed_rule.rule == Relax::AntiAffinity;
        if !self.target.policy.relax_to_spread || !relaxations.iter().any(is_self_term) {
            return finish(relaxations);
        }
        let mut spreading = relaxations.clone();
        for relaxation in &mut spreading {
            relaxation.relaxed_rule.to_spread = is_self_term(relaxation);
        }
        let spread = finish(spreading);
        if spread.runs_all() {
            return spread;
        }
        let preferred = finish(relaxations);
        if preferred.outcome.assessment.is_better_than(&spread.outcome.assessment) { preferred } else { spread }
    }

    fn raise<'o>(&self, assessor: &'o Assessor<'a>, attempt: Attempt<'o>) -> Attempt<'o> {
        let most = max_unavailable::most_allowed(assessor, self.replicas);
        match max_unavailable::least_needed(assessor, &attempt.outcome.proposal, most) {
            Some((raised, outcome)) => Attempt { outcome, raised: Some(raised), ..attempt },
            None => attempt,
        }
    }
}
