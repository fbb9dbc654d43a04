//! What would come of this workload with more replicas, in another mode, or at its next upgrade.

use serde_json::Value;

use crate::decision::assessor::Assessor;
use crate::decision::choose::choice::Choice;
use crate::decision::choose::fresh::solve;
use crate::decision::choose::hpa;
use crate::decision::intent::Intent;
use crate::decision::request::Origin;
use crate::model::applied::{has_same_list_key, is_applied_constraint, patches_without_trace};
use crate::model::workload::rules::{Field, Rules};
use crate::notes::Note;
use crate::policy::Mode;
use crate::simulate::{Outcome, Proposal};

/// For a template that stays as it is, since a HorizontalPodAutoscaler is no reason to restart pods.
pub fn short_of_maximum(assessor: &Assessor<'_>, intent: &Intent, outcome: &Outcome<'_>) -> Option<Note> {
    if !outcome.assessment.fits() {
        return None;
    }
    let proposal = Proposal { replicas: hpa::max_replicas(assessor)?, ..outcome.proposal.clone() };
    let at_maximum = assessor.assess_for(assessor.without_pods(), proposal).assessment;
    if !at_maximum.does_not_fit() {
        return None;
    }
    let sizing =
        assessor.governing_policy().and_then(|policy| solve(assessor, policy, intent, &intent.strategy).sizing);
    let restart_helps = sizing.is_some_and(|sizing| sizing.after.is_better_than(&at_maximum));
    Some(Note::ShortOfMaximum { at_maximum, restart_helps })
}

/// What Berth would do in place of keeping `kept`.
pub fn in_warn_mode(assessor: &Assessor<'_>, intent: &Intent, kept: &Rules) -> Vec<Note> {
    let policy = match assessor.context.policy {
        Some(policy) if policy.mode == Mode::Warn && assessor.is_changeable() => policy,
        _ => return Vec::new(),
    };
    let choice = Choice::of(assessor, intent, solve(assessor, policy, intent, &intent.strategy));
    if choice.edits.is_empty() || choice.rules == *kept && choice.outcome.proposal.strategy == intent.strategy {
        return Vec::new();
    }
    let mut notes: Vec<Note> = choice.edits.into_iter().map(Note::WouldEdit).collect();
    let assessment = choice.outcome.assessment;
    if assessment.does_not_fit() || assessment.fits() && !choice.notes.is_empty() {
        notes.push(Note::WouldRun { placed: assessment.placed, replicas: assessment.replicas });
    }
    notes
}

/// A patch from Helm does not show whether the author's constraint has the very `nodeTaintsPolicy` that Berth's had.
pub fn doubtful_taints_policy(assessor: &Assessor<'_>, intent: &Intent) -> Option<Note> {
    if !matches!(assessor.request.origin, Origin::Admission { field_manager } if patches_without_trace(field_manager)) {
        return None;
    }
    let has_lost_it = |sent: &&Value| {
        let own = intent.rules[Field::Spread].iter().find(|own| has_same_list_key(own, sent));
        own.is_some_and(|own| own["nodeTaintsPolicy"] != sent["nodeTaintsPolicy"])
    };
    let workload = assessor.workload();
    let sent = workload.rules[Field::Spread].iter().find(has_lost_it)?;
    if is_applied_constraint(workload, sent) {
        return None;
    }
    Some(Note::TaintsPolicyInDoubt { key: sent["topologyKey"].as_str()?.into() })
}
