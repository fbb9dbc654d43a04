//! What is to be stored for a write: its rules, its strategy and its record.

use super::fresh::Solution;
use crate::decision::assessor::Assessor;
use crate::decision::intent::Intent;
use crate::model::applied::{Applied, RaisedLimit};
use crate::model::kind::Kind;
use crate::model::meta::APPLIED;
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::notes::Note;
use crate::policy::{Mode, Relax};
use crate::rewrite::Edit;
use crate::simulate::Outcome;

pub struct Choice<'s> {
    pub rules: Rules,
    pub record: Option<String>,
    pub relaxed: Vec<Relax>,
    /// The assessment of `rules`. The strategy to store is `outcome.proposal.strategy`.
    pub outcome: Outcome<'s>,
    /// It was chosen with any HorizontalPodAutoscaler's maximum in mind.
    pub is_sized: bool,
    pub edits: Vec<Edit>,
    pub notes: Vec<Note>,
}

impl<'s> Choice<'s> {
    pub fn unchanged(assessor: &'s Assessor<'_>, rules: &Rules, strategy: &Strategy, record: Option<&str>) -> Self {
        let in_force = |mut record: Applied| {
            record.forget_lost(rules);
            record.relaxed_kinds()
        };
        Choice {
            rules: rules.clone(),
            relaxed: record.and_then(Applied::parse).map(in_force).unwrap_or_default(),
            record: record.map(Into::into),
            outcome: assessor.assess_as_is(rules, strategy),
            is_sized: false,
            edits: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn as_sent(assessor: &'s Assessor<'_>) -> Self {
        let workload = assessor.workload();
        Choice::unchanged(assessor, &workload.rules, workload.strategy(), workload.meta.annotation(APPLIED))
    }

    /// An undo brings back a template and its record, but leaves a `maxUnavailable` that Berth raised since.
    pub fn of_rollback(assessor: &'s Assessor<'_>, intent: &Intent) -> Self {
        let workload = assessor.workload();
        if intent.strategy == *workload.strategy() {
            return Choice::as_sent(assessor);
        }
        let restored =
            Choice::unchanged(assessor, &workload.rules, &intent.strategy, workload.meta.annotation(APPLIED));
        if restored.outcome.assessment.fits() {
            return restored;
        }
        let mut record = Applied::of(&workload.meta).unwrap_or_else(|| Applied::new(Vec::new(), Vec::new(), None));
        record.max_unavailable = record.max_unavailable.or_else(|| intent.record.as_ref()?.max_unavailable.clone());
        Choice::unchanged(assessor, &workload.rules, workload.strategy(), record.text().as_deref())
    }

    pub fn without_changes(assessor: &'s Assessor<'_>, intent: &Intent) -> Self {
        let mut choice = Choice::unchanged(assessor, &intent.rules, &intent.strategy, None);
        choice.edits.push(Edit::TookOut);
        if assessor.mode() == Mode::Warn {
            choice.notes.push(Note::WarnModeDropsChanges);
        }
        choice
    }

    pub fn of(assessor: &'s Assessor<'_>, intent: &Intent, solution: Solution<'s>) -> Self {
        let notes = solution.notes();
        let (workload, stored, chosen) = (assessor.workload(), assessor.request.stored, solution.chosen);
        let mut edits = chosen.rewritten.edits;
        edits.extend(chosen.raised.map(Edit::RaisedMaxUnavailable));
        let raised = chosen.raised.map(|count| RaisedLimit {
            was: intent.strategy.max_unavailable(),
            now: count.try_into().unwrap_or(i32::MAX),
        });
        let mut record = Applied::new(chosen.rewritten.changes, chosen.rewritten.relaxed, raised);
        record.generation = stored.and_then(|stored| stored.meta.generation);
        if !record.is_empty() {
            record.empty = intent.empty_maps(workload);
            let known = record_of_this_template(workload, stored, intent).and_then(|known| known.sent);
            record.sent = Some(known.unwrap_or_else(|| workload.digest().to_string()));
        }
        // A ControllerRevision keeps no annotations, so the record itself must remember earlier revisions.
        if let Some(former) = &intent.record
            && stored.is_some_and(|stored| stored.shape().revision_kind == Some(Kind::ControllerRevision))
        {
            record.remember(former);
        }
        Choice {
            rules: chosen.rewritten.rules,
            record: record.text(),
            relaxed: record.relaxed_kinds(),
            outcome: chosen.outcome,
            is_sized: true,
            edits,
            notes,
        }
    }
}

/// On a second pass and on a restart, other webhooks have changed the template already. Its record tells what was sent.
fn record_of_this_template(workload: &Workload, stored: Option<&Workload>, intent: &Intent) -> Option<Applied> {
    let generation = stored.and_then(|stored| stored.meta.generation);
    if let Some(first_pass) = Applied::of(&workload.meta).filter(|sent| sent.generation == generation) {
        return Some(first_pass);
    }
    if stored?.digest() == workload.digest() { intent.record.clone() } else { None }
}
