//! Finds the fewest, mildest changes that run the most replicas.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::judge::{Judge, Judged};
use crate::model::disruption::DisruptionBudget;
use crate::model::kind::Kind;
use crate::model::workload::strategy::Strategy;
use crate::policy::Relax;
use crate::rewrite::{Draft, Relaxation, Rewritten, Target};
use crate::simulate::{Assessment, LiveWorkload, Proposal, Verdict};

/// With more rules than this, they are dropped one by one instead of tried in every combination.
const EXHAUSTIVE: usize = 5;

/// One way to bend the draft, and what would come of it.
pub struct Attempt<'j> {
    pub relaxations: Vec<Relaxation>,
    pub rewritten: Rewritten,
    pub judged: Judged<'j>,
    /// What `maxUnavailable` was raised to.
    pub raised: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Search<'j, 'a> {
    pub draft: &'j Draft<'j>,
    pub target: &'j Target<'j>,
    pub subject: LiveWorkload<'a>,
    pub strategy: &'j Strategy,
    pub replicas: u64,
}

/// Every replica has a node, even if a StatefulSet needs a Pending pod deleted first.
fn runs_all(assessment: &Assessment) -> bool {
    assessment.verdict != Verdict::Unknown && assessment.placed >= assessment.replicas
}

/// More replicas run, and not merely on the way to a stall that the old pods' rules make certain.
fn improves(on: &Attempt<'_>, attempt: &Attempt<'_>) -> bool {
    let assessment = attempt.judged.assessment();
    assessment.is_better_than(on.judged.assessment()) && !assessment.is_held_by_old_rules
}

impl<'j, 'a> Search<'j, 'a> {
    pub fn attempt<'o>(&self, judge: &'o Judge<'a>, relaxations: Vec<Relaxation>) -> Attempt<'o> {
        let rewritten = self.draft.finish(&relaxations, self.target);
        let proposal = Proposal { replicas: self.replicas, ..judge.proposal(&rewritten.rules, self.strategy) };
        let judged = Judged { outcome: judge.outcome(self.subject, &proposal), proposal };
        Attempt { relaxations, rewritten, judged, raised: None }
    }

    /// The best of `start` with some of `options` bent as well. `options` are sorted, mildest first.
    pub fn improve<'o>(
        &self,
        judge: &'o Judge<'a>,
        start: Attempt<'o>,
        options: &[Relaxation],
        may_raise: bool,
    ) -> Attempt<'o> {
        let base = start.relaxations.clone();
        let may_raise = may_raise && start.judged.assessment().is_rollout;
        if start.judged.assessment().verdict != Verdict::DoesNotFit || runs_all(start.judged.assessment()) {
            return start;
        }
        // Raising the limit is the last option, and the most severe.
        let count = options.len() + usize::from(may_raise);
        let try_subset = |subset: &[usize]| {
            let relaxations = base.iter().chain(subset.iter().filter_map(|at| options.get(*at))).cloned().collect();
            self.best_form(judge, relaxations, subset.contains(&options.len()))
        };
        let mut best = start;
        if count > EXHAUSTIVE {
            let mut subset: Vec<usize> = (0..count).collect();
            let mut lean = try_subset(&subset);
            for dropped in (0..count).rev().take_while(|_| !judge.budget.is_spent()) {
                let fewer: Vec<usize> = subset.iter().copied().filter(|at| *at != dropped).collect();
                let attempt = try_subset(&fewer);
                if attempt.judged.assessment().placed >= lean.judged.assessment().placed {
                    (subset, lean) = (fewer, attempt);
                }
            }
            return if improves(&best, &lean) { lean } else { best };
        }
        let mut masks: Vec<u32> = (1..1 << count).collect();
        masks.sort_by_key(|mask| (mask.count_ones(), *mask));
        for mask in masks {
            let attempt = try_subset(&(0..count).filter(|at| mask >> at & 1 == 1).collect::<Vec<_>>());
            if improves(&best, &attempt) {
                best = attempt;
            }
            if runs_all(best.judged.assessment()) || judge.budget.is_spent() {
                break;
            }
        }
        best
    }

    /// An even spread where the namespace asks for one, unless a preference runs more replicas.
    fn best_form<'o>(&self, judge: &'o Judge<'a>, relaxations: Vec<Relaxation>, raise: bool) -> Attempt<'o> {
        let finish = |relaxations| {
            if raise { self.raise(judge, self.attempt(judge, relaxations)) } else { self.attempt(judge, relaxations) }
        };
        if !self.target.policy.relax_to_spread
            || relaxations.iter().all(|relaxation| relaxation.relaxed_rule.rule != Relax::AntiAffinity)
        {
            return finish(relaxations);
        }
        let mut spreading = relaxations.clone();
        spreading.iter_mut().for_each(|relaxation| {
            relaxation.relaxed_rule.to_spread = relaxation.relaxed_rule.rule == Relax::AntiAffinity
        });
        let spread = finish(spreading);
        if runs_all(spread.judged.assessment()) {
            return spread;
        }
        let preferred = finish(relaxations);
        if preferred.judged.assessment().is_better_than(spread.judged.assessment()) { preferred } else { spread }
    }

    fn raise<'o>(&self, judge: &'o Judge<'a>, attempt: Attempt<'o>) -> Attempt<'o> {
        match least_unavailable(judge, &attempt.judged.proposal, most_unavailable(judge, self.replicas)) {
            Some((raised, judged)) => Attempt { judged, raised: Some(raised), ..attempt },
            None => attempt,
        }
    }
}

/// As far as Berth may raise `maxUnavailable`: within every disruption budget, and with one pod still up.
pub fn most_unavailable(judge: &Judge<'_>, replicas: u64) -> u64 {
    let workload = judge.workload();
    let budgets = judge
        .context
        .cluster
        .iter()
        .flat_map(|cluster| cluster.catalog.within::<DisruptionBudget>(&workload.meta.namespace));
    let covering = budgets
        .filter(|budget| budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&workload.labels)));
    covering.map(|budget| budget.spec.allowance(replicas)).fold(replicas.saturating_sub(1), u64::min)
}

pub fn with_unavailable(strategy: &Strategy, count: u64) -> Strategy {
    strategy.with_max_unavailable(Some(IntOrString::Int(count.try_into().unwrap_or(i32::MAX))))
}

/// The least `maxUnavailable`, up to `most`, with which a Deployment's rollout completes.
pub fn least_unavailable<'o>(judge: &'o Judge<'_>, proposal: &Proposal, most: u64) -> Option<(u64, Judged<'o>)> {
    let present =
        proposal.strategy.deployment_leeway(proposal.replicas).filter(|_| judge.workload().kind == Kind::Deployment)?;
    least(present.unavailable + 1, most, |count| {
        let judged =
            judge.assess(Proposal { strategy: with_unavailable(&proposal.strategy, count), ..proposal.clone() });
        judged.assessment().verdict.fits().then_some(judged)
    })
}

/// The least number in `low..=high` that works, where all above it work too.
pub fn least<T>(mut low: u64, high: u64, works: impl Fn(u64) -> Option<T>) -> Option<(u64, T)> {
    // The first step usually does it.
    if let Some(found) = (low <= high).then(|| works(low))? {
        return Some((low, found));
    }
    low += 1;
    let mut best = (high, (low <= high).then(|| works(high))??);
    while low < best.0 {
        let middle = low + (best.0 - low) / 2;
        match works(middle) {
            Some(found) => best = (middle, found),
            None => low = middle + 1,
        }
    }
    Some(best)
}
