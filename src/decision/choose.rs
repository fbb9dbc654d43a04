//! Settles what is stored for a write.

pub mod choice;
pub mod fresh;
pub mod hpa;
mod keep;
pub mod max_unavailable;
pub mod relax;

use self::choice::Choice;
use super::assessor::Assessor;
use super::intent::{Intent, Relation};
use super::request::Origin;
use crate::model::applied::marks;
use crate::model::workload::rules::{Field, Rules};

pub fn choose<'s>(assessor: &'s Assessor<'_>, intent: &Intent) -> Choice<'s> {
    // A Scale has nothing that could be patched.
    if assessor.request.origin == Origin::Scale {
        return Choice::as_sent(assessor);
    }
    match (intent.relation, assessor.request.stored) {
        (Relation::Same, Some(stored)) => keep::keep_stored(assessor, intent, stored),
        (Relation::Rollback, _) => Choice::of_rollback(assessor, intent),
        _ => for_new_template(assessor, intent).unwrap_or_else(|| Choice::as_sent(assessor)),
    }
}

/// `None` leaves the workload as it was sent.
fn for_new_template<'s>(assessor: &'s Assessor<'_>, intent: &Intent) -> Option<Choice<'s>> {
    if !assessor.is_changeable() {
        return None;
    }
    let stored = assessor.request.stored;
    let has_changes = || intent.record.is_some() || marks::any(&assessor.workload().rules);
    let choice = match assessor.context.changing_policy() {
        Some(policy) => Choice::of(assessor, intent, fresh::solve(assessor, policy, intent, &intent.strategy)),
        None if stored.is_some() && has_changes() => Choice::without_changes(assessor, intent),
        None => return None,
    };
    let is_refused =
        stored.is_some_and(|job| job.shape().has_fixed_template && !differ_only_in_nodes(&choice.rules, &job.rules));
    if is_refused { None } else { Some(choice) }
}

/// Even a suspended Job's template can change only in what it says of nodes. See `validatePodTemplateUpdate`.
fn differ_only_in_nodes(new: &Rules, old: &Rules) -> bool {
    let of_nodes = [Field::NodeSelector, Field::RequiredNodes, Field::PreferredNodes, Field::Tolerations];
    Field::ALL.into_iter().all(|field| of_nodes.contains(&field) || new[field] == old[field])
}
