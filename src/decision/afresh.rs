//! Decides a template under today's policy and cluster: inject, then relax only what the evaluator shows to help.

use super::autoscaler::{self, Sizing};
use super::intent::{Intent, Relation};
use super::judge::Judge;
use super::relax::{Attempt, Search};
use crate::model::applied::RelaxedRule;
use crate::model::workload::strategy::Strategy;
use crate::policy::{Policy, Relax, Relaxable};
use crate::rewrite::{Draft, Relaxation};
use crate::simulate::{Assessment, Verdict};

pub struct Solution<'j> {
    pub chosen: Attempt<'j>,
    /// How it would go with nothing relaxed.
    pub strict: Assessment,
    /// What was relaxed for the replica count itself, and verified.
    pub for_replicas: Vec<RelaxedRule>,
    pub sizing: Option<Sizing>,
    /// What was relaxed in the stored template, and is required again.
    pub returned: Vec<RelaxedRule>,
}

pub fn solve<'j>(judge: &'j Judge<'_>, policy: &Policy, intent: &Intent, strategy: &Strategy) -> Solution<'j> {
    // A slip in the annotation must not set a pinned workload free.
    let mended = intent
        .record
        .as_ref()
        .filter(|_| policy.broken_pin().is_some())
        .map(|record| crate::rewrite::with_recorded_pins(policy, record));
    let (target, allowed) =
        (judge.target(mended.as_ref().unwrap_or(policy), intent.record.as_ref()), judge.choices.relax);
    let mut draft = Draft::new(&intent.rules);
    draft.inject(&target);
    let options = draft.prepare_relaxations(&target, allowed);
    let search = Search {
        draft: &draft,
        target: &target,
        subject: judge.subject(),
        strategy,
        replicas: judge.workload().replicas(),
    };

    let as_written = search.attempt(judge, Vec::new());
    let strict = as_written.judged.assessment().clone();
    let is_temporary = strict.verdict == Verdict::DoesNotFit
        && allowed != Relaxable::NONE
        && super::remedy::fits_after_terminations(judge, &as_written.judged.proposal);
    let mut chosen = if is_temporary {
        as_written
    } else {
        search.improve(judge, as_written, &options, allowed.allows(Relax::MaxUnavailable))
    };
    if judge.budget.is_spent() && !strict.verdict.fits() {
        // Half a search proves nothing.
        chosen = search.attempt(judge, Vec::new());
    }
    let mut for_replicas = chosen.rewritten.relaxed.clone();

    // A required rule returns only when it is known to fit.
    let precedent = intent.record.as_ref().filter(|_| intent.relation != Relation::Create);
    let before = precedent.map(|record| draft.relaxed_before(record)).unwrap_or_default();
    let as_before = |option: &Relaxation| {
        let mut relaxation = option.clone();
        relaxation.relaxed_rule.to_spread =
            before.iter().find(|relaxation| relaxation.is_same_entry(option))?.relaxed_rule.to_spread;
        Some(relaxation)
    };
    let earlier: Vec<Relaxation> = options.iter().filter_map(as_before).collect();
    if !chosen.judged.assessment().verdict.fits() && chosen.relaxations.is_empty() && !earlier.is_empty() {
        let kept = search.attempt(judge, earlier);
        if !chosen.judged.assessment().is_better_than(kept.judged.assessment()) {
            chosen = kept;
        }
    }
    let sizing = autoscaler::size(judge, search, &options, &mut chosen);
    for relaxed_rule in &mut for_replicas {
        relaxed_rule.to_spread &= chosen.rewritten.relaxed.contains(relaxed_rule);
    }
    let returned =
        before.into_iter().filter(|relaxation| !chosen.relaxations.iter().any(|made| made.is_same_entry(relaxation)));
    Solution {
        returned: returned.map(|relaxation| relaxation.relaxed_rule).collect(),
        chosen,
        strict,
        for_replicas,
        sizing,
    }
}
