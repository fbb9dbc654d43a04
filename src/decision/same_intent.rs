//! The same intent again: the stored template stays, whatever happened to nodes or policy, but for three exceptions.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Origin;
use super::afresh::solve;
use super::intent::Intent;
use super::judge::Judge;
use super::relax::most_unavailable;
use super::resolution::Resolution;
use crate::model::applied::{Change, RaisedLimit};
use crate::model::meta::{APPLIED, REPAIR_REQUESTED};
use crate::model::workload::Workload;
use crate::simulate::Verdict;

pub fn keep_stored<'j>(judge: &'j Judge<'_>, intent: &Intent, stored: &Workload) -> Resolution<'j> {
    let mut kept = as_stored(judge, intent, stored);
    let is_write = matches!(judge.request.origin, Origin::Admission { .. } | Origin::Manifest);
    let Some(policy) = judge.governing_policy().filter(|_| is_write) else {
        return kept;
    };

    let workload = judge.workload();
    let is_repair = policy.repair_after.is_some()
        && workload.meta.annotation(REPAIR_REQUESTED) > stored.meta.annotation(REPAIR_REQUESTED);
    let reason_to_relax = match (is_repair, workload.replicas() > stored.replicas()) {
        _ if kept.judged.assessment().verdict != Verdict::DoesNotFit => None,
        (true, _) => Some("its pods were unschedulable, and this repair relaxes its rules"),
        (_, true) => Some("the new replica count does not fit the stored rules"),
        _ => None,
    };
    let changes = intent.record.iter().flat_map(|record| &record.changes);
    let lost: Vec<&Change> = changes.filter(|change| !change.is_in_force(&stored.rules)).collect();
    let only_relabels = !intent.is_from_manifest && only_relabels(workload, stored);
    if (lost.is_empty() || only_relabels) && reason_to_relax.is_none() {
        return kept;
    }

    let solution = solve(judge, policy, intent, &intent.strategy);
    let (rules, assessment) = (&solution.chosen.rewritten.rules, solution.chosen.judged.assessment());
    let cause = match lost.iter().any(|change| change.is_in_force(rules)) {
        true => Some("the stored template had lost Berth's changes and gets them back"),
        false => reason_to_relax
            .filter(|_| !solution.for_replicas.is_empty() && assessment.is_better_than(kept.judged.assessment())),
    };
    if let Some(cause) = cause.filter(|_| *rules != stored.rules) {
        let mut resolution = Resolution::of(judge, intent, solution);
        resolution.warnings.push(format!("a rollout starts: {cause}."));
        return resolution;
    }
    // Changes that stay lost must not come back at some later, innocent write.
    if let Some(mut record) =
        intent.record.clone().filter(|_| !lost.is_empty() && assessment.verdict != Verdict::Unknown)
    {
        record.forget_lost(&stored.rules);
        (kept.record, kept.relaxed) = (record.text(), record.relaxed_kinds());
    }
    kept
}

/// Controllers set labels at any time, and nobody expects that to restart pods.
fn only_relabels(workload: &Workload, stored: &Workload) -> bool {
    workload.meta.labels != stored.meta.labels
        && workload.meta.annotations == stored.meta.annotations
        && workload.controls == stored.controls
        && workload.rules == stored.rules
}

/// A rollout may still depend on a raised `maxUnavailable`, so it stays while it is safe and the author sets no other.
fn as_stored<'j>(judge: &'j Judge<'_>, intent: &Intent, stored: &Workload) -> Resolution<'j> {
    let text = stored.meta.annotation(APPLIED);
    let Some((record, RaisedLimit { was, now })) =
        intent.record.as_ref().and_then(|record| Some((record, record.max_unavailable.as_ref()?)))
    else {
        return Resolution::unchanged(judge, &stored.rules, &intent.strategy, text);
    };
    let is_safe = u64::try_from(*now).is_ok_and(|now| now <= most_unavailable(judge, judge.workload().replicas()));
    let raised = IntOrString::Int(*now);
    if is_safe
        && intent.strategy.max_unavailable() == *was
        && intent.strategy.kind != "Recreate"
        && stored.strategy().max_unavailable() == raised
    {
        return Resolution::unchanged(judge, &stored.rules, &intent.strategy.with_max_unavailable(Some(raised)), text);
    }
    let mut record = record.clone();
    record.max_unavailable = None;
    Resolution::unchanged(judge, &stored.rules, &intent.strategy, record.text().as_deref())
}
