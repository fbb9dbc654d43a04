//! When a write is refused, and the writes that never are.

use super::assessor::Assessor;
use super::choose::fresh::solve;
use super::diagnose::Diagnosis;
use super::intent::{Intent, Relation};
use super::request::{Context, Origin, Request};
use super::rollback::may_return_to_earlier_revision;
use super::violation;
use crate::notes::{Denial, Note, PatchFault};
use crate::policy::{Mode, Policy};
use crate::rewrite::escaped_pin;
use crate::simulate::Assessment;

pub fn deny(
    assessor: &Assessor<'_>,
    intent: &Intent,
    assessment: &Assessment,
    diagnosis: &Diagnosis,
) -> Option<Denial> {
    let Assessor { request, context, .. } = assessor;
    let policy = assessor.governing_policy()?;
    // The in-tree plugins refuse every pod of a violating template, so it is worse than any stored template that they
    // accept.
    let stored_violates = || request.stored.is_some_and(|stored| violation::in_tree(&stored.pod, policy).is_some());
    let reasons: Vec<Note> = match &diagnosis.violation {
        Some(violation) if !stored_violates() => vec![Note::Violation(violation.clone())],
        _ if policy.mode == Mode::Enforce => {
            diagnosis.problems.iter().chain(diagnosis.certain_failure()).cloned().collect()
        }
        _ => return None,
    };
    let first = reasons.first()?;

    let is_exempt = !matches!(intent.relation, Relation::Create | Relation::New)
        || request.workload.kind.is_batch()
        || diagnosis.is_earlier_revision
        || may_return_to_earlier_revision(request, context, &intent.rules);
    if is_exempt {
        return None;
    }
    let is_denied = matches!(first, Note::Violation(_)) || is_worse_than_stored(assessor, policy, assessment);
    is_denied.then_some(Denial::Notes(reasons))
}

/// A hotfix must get through: an update is refused only if it runs fewer replicas than a restart would.
fn is_worse_than_stored(assessor: &Assessor<'_>, policy: &Policy, assessment: &Assessment) -> bool {
    // Pods with no stored workload come from a snapshot that lacks it, and may have this very template.
    let Some(stored) = assessor.request.stored else { return !assessment.is_rollout };
    if !assessment.does_not_fit() {
        return false;
    }
    let restarted = stored.restarted("next");
    let request = Request { workload: &restarted, stored: Some(stored), origin: Origin::Running };
    let intent = Intent::of(&request, &assessor.context);
    let restart = Assessor::new(request, assessor.context, assessor.work);
    // The restart could be read as the template just as it is, or as today's policy would make it. Both must do better.
    restart.assess_as_is(&stored.rules, stored.strategy()).assessment.is_better_than(assessment)
        && solve(&restart, policy, &intent, &intent.strategy).chosen.outcome.assessment.is_better_than(assessment)
}

/// A workload that Berth cannot change is refused if it brings new rules that escape the namespace's pin.
pub fn for_escaping_pin(request: &Request<'_>, context: &Context<'_>, fault: &PatchFault) -> Option<Denial> {
    let workload = request.workload;
    let is_exempt = request.stored.is_some_and(|stored| stored.rules == workload.rules)
        || request.origin == Origin::Scale
        || workload.kind.is_batch()
        || workload.meta.controller().is_some()
        || may_return_to_earlier_revision(request, context, &workload.rules);
    if is_exempt {
        return None;
    }
    escaped_pin(workload, context.changing_policy()?)?;
    Some(Denial::CannotPin(fault.clone()))
}
