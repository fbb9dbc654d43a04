//! A write that leaves the author's template as it was. The stored rules stay, unless there is a `RolloutCause`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::choice::Choice;
use super::fresh::solve;
use super::max_unavailable;
use crate::decision::assessor::Assessor;
use crate::decision::intent::Intent;
use crate::decision::request::Origin;
use crate::model::applied::{Change, RaisedLimit};
use crate::model::meta::{APPLIED, REPAIR_REQUESTED};
use crate::model::workload::Workload;
use crate::notes::{Note, RolloutCause};
use crate::policy::Policy;

pub fn keep_stored<'s>(assessor: &'s Assessor<'_>, intent: &Intent, stored: &Workload) -> Choice<'s> {
    let mut kept = as_stored(assessor, intent, stored);
    let Some(policy) = assessor.governing_policy() else { return kept };
    if assessor.request.origin == Origin::Running {
        return kept;
    }

    let workload = assessor.workload();
    let cause_to_relax =
        if kept.outcome.assessment.does_not_fit() { cause_to_relax(workload, stored, policy) } else { None };
    let changes = intent.record.iter().flat_map(|record| &record.changes);
    let lost: Vec<&Change> = changes.filter(|change| !change.is_in_force(&stored.rules)).collect();
    let may_mend = !lost.is_empty() && (intent.may_restart || !only_relabels(workload, stored));
    if !may_mend && cause_to_relax.is_none() {
        return kept;
    }

    let solution = solve(assessor, policy, intent, &intent.strategy);
    let (rules, assessment) = (&solution.chosen.rewritten.rules, &solution.chosen.outcome.assessment);
    let cause = if *rules == stored.rules {
        None
    } else if lost.iter().any(|change| change.is_in_force(rules)) {
        Some(RolloutCause::LostChanges)
    } else if !solution.for_replicas.is_empty() && assessment.is_better_than(&kept.outcome.assessment) {
        cause_to_relax
    } else {
        None
    };
    if let Some(cause) = cause {
        let mut choice = Choice::of(assessor, intent, solution);
        choice.notes.push(Note::RolloutStarts(cause));
        return choice;
    }
    // The record forgets changes that stay lost, or an unrelated later write would bring them back.
    if let Some(mut record) = intent.record.clone()
        && !lost.is_empty()
        && !assessment.is_unknown()
    {
        record.forget_lost(&stored.rules);
        (kept.record, kept.relaxed) = (record.text(), record.relaxed_kinds());
    }
    kept
}

fn cause_to_relax(workload: &Workload, stored: &Workload, policy: &Policy) -> Option<RolloutCause> {
    let asks_for_repair = workload.meta.annotation(REPAIR_REQUESTED) > stored.meta.annotation(REPAIR_REQUESTED);
    if asks_for_repair && policy.repair_after.is_some() {
        Some(RolloutCause::Repair)
    } else if workload.replicas() > stored.replicas() {
        Some(RolloutCause::MoreReplicas)
    } else {
        None
    }
}

/// Controllers set labels at any time, and nobody expects that to restart pods.
fn only_relabels(workload: &Workload, stored: &Workload) -> bool {
    workload.meta.labels != stored.meta.labels
        && workload.meta.annotations == stored.meta.annotations
        && workload.controls == stored.controls
        && workload.rules == stored.rules
}

/// A rollout may still depend on a raised `maxUnavailable`, so it stays while it is safe and the author sets no other.
fn as_stored<'s>(assessor: &'s Assessor<'_>, intent: &Intent, stored: &Workload) -> Choice<'s> {
    let text = stored.meta.annotation(APPLIED);
    let Some((record, RaisedLimit { was, now })) =
        intent.record.as_ref().and_then(|record| Some((record, record.max_unavailable.as_ref()?)))
    else {
        return Choice::unchanged(assessor, &stored.rules, &intent.strategy, text);
    };
    let most = max_unavailable::most_safe(assessor, assessor.workload().replicas());
    let is_safe = u64::try_from(*now).is_ok_and(|now| now <= most);
    let raised = IntOrString::Int(*now);
    let author_sets_no_other = intent.strategy.max_unavailable() == *was && !intent.strategy.is_recreate();
    if is_safe && author_sets_no_other && stored.strategy().max_unavailable() == raised {
        return Choice::unchanged(assessor, &stored.rules, &intent.strategy.with_max_unavailable(Some(raised)), text);
    }
    let mut record = record.clone();
    record.max_unavailable = None;
    Choice::unchanged(assessor, &stored.rules, &intent.strategy, record.text().as_deref())
}
