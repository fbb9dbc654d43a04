//! What there is to tell about the choice: what will happen, why, and what to do. It changes nothing.

mod contradiction;
mod findings;
mod foresight;
mod next_rollout;
mod node_labels;
mod remedy;

use self::next_rollout::NextRollout;
use super::assessor::Assessor;
use super::intent::Intent;
use super::request::Origin;
use super::violation;
use crate::model::workload::rules::Rules;
use crate::notes::{Note, Shortfall, Violation};
use crate::simulate::{Assessment, Fit, Obstacle, Outcome, Revision, Rollout};

pub struct Diagnosis {
    pub violation: Option<Violation>,
    /// The malformed annotations of the namespace and of the workload.
    pub problems: Vec<Note>,
    /// What another replica count, mode or upgrade would bring.
    foreseen: Vec<Note>,
    of_fit: Vec<Note>,
    findings: Vec<Note>,
    /// How this write's rollout goes, or the next one if it starts none.
    pub rollout: Rollout,
    /// An earlier revision has this template, so this is a rollback by some other tool.
    pub is_earlier_revision: bool,
}

impl Diagnosis {
    pub fn certain_failure(&self) -> Option<&Note> {
        self.of_fit.iter().find(|note| matches!(note, Note::DoesNotFit(shortfall) if shortfall.is_certain()))
    }

    /// All notes, the most pressing first. With a denial only the findings remain, since the denial covers the rest.
    pub fn into_notes(self, of_choice: Vec<Note>, is_denied: bool) -> Vec<Note> {
        if is_denied {
            return self.findings;
        }
        let lists = [self.problems, of_choice, self.foreseen, self.of_fit, self.findings];
        self.violation.map(Note::Violation).into_iter().chain(lists.into_iter().flatten()).collect()
    }
}

/// `outcome` is the assessment of `rules`.
pub fn diagnose<'s>(
    assessor: &'s Assessor<'_>,
    intent: &Intent,
    rules: &Rules,
    is_sized: bool,
    outcome: Outcome<'s>,
    obstacle: Option<&Obstacle>,
) -> Diagnosis {
    let (kind, is_scale) = (assessor.workload().kind, assessor.request.origin == Origin::Scale);
    let mut diagnosis = Diagnosis {
        violation: in_tree_violation(assessor, &intent.rules),
        problems: problems(assessor),
        foreseen: Vec::new(),
        of_fit: Vec::new(),
        findings: Vec::new(),
        rollout: outcome.assessment.rollout(),
        is_earlier_revision: matches!(outcome.proposal.revision, Revision::Earlier(_)),
    };
    if !is_scale {
        if !is_sized {
            diagnosis.foreseen.extend(foresight::short_of_maximum(assessor, intent, &outcome));
        }
        diagnosis.foreseen.extend(foresight::doubtful_taints_policy(assessor, intent));
        diagnosis.findings = findings::find(assessor, &outcome).into_iter().map(Note::Finding).collect();
        diagnosis.foreseen.extend(foresight::in_warn_mode(assessor, intent, rules));
    }
    diagnosis.of_fit = notes_of_fit(assessor, intent, &outcome, obstacle);

    if outcome.assessment.fits() && !outcome.assessment.is_rollout && !kind.is_batch() && !is_scale {
        let NextRollout { rollout, note } = next_rollout::foresee(assessor, outcome);
        diagnosis.rollout = rollout;
        diagnosis.of_fit.extend(note);
    }
    diagnosis
}

fn notes_of_fit(
    assessor: &Assessor<'_>,
    intent: &Intent,
    outcome: &Outcome<'_>,
    obstacle: Option<&Obstacle>,
) -> Vec<Note> {
    let Assessment { fit, replicas, evictions, .. } = &outcome.assessment;
    let kind = assessor.workload().kind;
    let mut notes = Vec::new();
    match fit {
        Fit::Unknown(why) => notes.push(Note::Unknown(why.clone())),
        Fit::No { .. } => {
            let remedy = remedy::find(assessor, intent, outcome, obstacle);
            let shortfall =
                Shortfall { kind, assessment: outcome.assessment.clone(), obstacle: obstacle.cloned(), remedy };
            notes.push(Note::DoesNotFit(shortfall.into()));
        }
        // Waiting for a new node is routine, and needs no note.
        Fit::Yes { new_nodes, waits_for_retry } => {
            if *evictions > 0 {
                notes.push(Note::Evictions {
                    pods: *evictions,
                    replicas: *replicas,
                    has_new_nodes: !new_nodes.is_empty(),
                });
            }
            if *waits_for_retry {
                notes.push(Note::WaitsForRetry);
            }
            if kind.is_per_node()
                && *replicas == 0
                && !assessor.evaluator.as_ref().is_some_and(|one| one.has_node_groups())
            {
                notes.push(Note::NoNodeForDaemonSet);
            }
        }
    }
    notes
}

fn problems(assessor: &Assessor<'_>) -> Vec<Note> {
    let Some(policy) = assessor.context.active_policy() else { return Vec::new() };
    let of_namespace = policy.problems.iter().cloned().map(Note::BadNamespaceAnnotation);
    of_namespace.chain(assessor.overrides.problems.iter().cloned().map(Note::BadAnnotation)).collect()
}

fn in_tree_violation(assessor: &Assessor<'_>, rules: &Rules) -> Option<Violation> {
    let policy = assessor.context.active_policy()?;
    // Most namespaces have neither, and building the pod spec is expensive.
    if policy.node_selector.is_empty() && policy.toleration_whitelist.is_empty() {
        return None;
    }
    violation::in_tree(&assessor.spec_with(rules), policy)
}
