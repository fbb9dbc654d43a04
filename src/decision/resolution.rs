//! What is to be stored for a write: its rules, its strategy and its record.

use super::afresh::Solution;
use super::intent::Intent;
use super::judge::{Judge, Judged};
use super::{explain, patch};
use crate::model::applied::{Applied, RaisedLimit};
use crate::model::kind::Kind;
use crate::model::meta::APPLIED;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::policy::{Mode, Relax};

pub struct Resolution<'j> {
    pub rules: Rules,
    pub record: Option<String>,
    pub relaxed: Vec<Relax>,
    /// Its proposal has the strategy.
    pub judged: Judged<'j>,
    /// It was decided afresh, with any autoscaler in mind.
    pub is_solved: bool,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'j> Resolution<'j> {
    pub fn unchanged(judge: &'j Judge<'_>, rules: &Rules, strategy: &Strategy, record: Option<&str>) -> Self {
        let in_force = |mut record: Applied| {
            record.forget_lost(rules);
            record.relaxed_kinds()
        };
        Resolution {
            rules: rules.clone(),
            relaxed: record.and_then(Applied::parse).map(in_force).unwrap_or_default(),
            record: record.map(Into::into),
            judged: judge.assess_as_is(rules, strategy),
            is_solved: false,
            changes: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn as_sent(judge: &'j Judge<'_>) -> Self {
        let workload = judge.workload();
        Resolution::unchanged(judge, &workload.rules, workload.strategy(), workload.meta.annotation(APPLIED))
    }

    /// An undo brings back a template and its record, but leaves a `maxUnavailable` that Berth raised since.
    pub fn of_rollback(judge: &'j Judge<'_>, intent: &Intent) -> Self {
        let workload = judge.workload();
        if intent.strategy == *workload.strategy() {
            return Resolution::as_sent(judge);
        }
        let restored =
            Resolution::unchanged(judge, &workload.rules, &intent.strategy, workload.meta.annotation(APPLIED));
        if restored.judged.assessment().verdict.fits() {
            return restored;
        }
        let mut record = Applied::of(&workload.meta).unwrap_or_else(|| Applied::new(Vec::new(), Vec::new(), None));
        record.max_unavailable = record.max_unavailable.or_else(|| intent.record.as_ref()?.max_unavailable.clone());
        Resolution::unchanged(judge, &workload.rules, workload.strategy(), record.text().as_deref())
    }

    pub fn without_changes(judge: &'j Judge<'_>, intent: &Intent) -> Self {
        let mut resolution = Resolution::unchanged(judge, &intent.rules, &intent.strategy, None);
        resolution.changes.push("took Berth's earlier changes out".into());
        if judge.mode() == Mode::Warn {
            resolution
                .warnings
                .push("warn mode: this new template goes without the changes that Berth made earlier.".into());
        }
        resolution
    }

    pub fn of(judge: &'j Judge<'_>, intent: &Intent, solution: Solution<'j>) -> Self {
        let warnings = explain::relaxations(&solution);
        let (workload, stored, chosen) = (judge.workload(), judge.request.stored, solution.chosen);
        let mut changes = chosen.rewritten.notes;
        changes.extend(chosen.raised.map(|count| format!("raised maxUnavailable to {count}")));
        let raised = chosen.raised.map(|count| RaisedLimit {
            was: intent.strategy.max_unavailable(),
            now: count.try_into().unwrap_or(i32::MAX),
        });
        let mut record = Applied::new(chosen.rewritten.changes, chosen.rewritten.relaxed, raised);
        record.generation = stored.and_then(|stored| stored.meta.generation);
        if !record.is_empty() {
            record.empty = patch::empty_maps(workload, intent.record.as_ref());
            // On a second pass, and on a restart, other webhooks' changes are in the template already.
            let first_pass = Applied::of(&workload.meta).filter(|sent| sent.generation == record.generation);
            let former =
                || intent.record.clone().filter(|_| stored.is_some_and(|stored| stored.digest() == workload.digest()));
            record.sent =
                first_pass.or_else(former).and_then(|known| known.sent).or_else(|| Some(workload.digest().to_string()));
        }
        if let Some(former) = stored
            .filter(|stored| matches!(stored.kind, Kind::StatefulSet | Kind::DaemonSet))
            .and(intent.record.as_ref())
        {
            record.remember(former);
        }
        let (relaxed, judged) = (record.relaxed_kinds(), chosen.judged);
        Resolution {
            rules: chosen.rewritten.rules,
            record: record.text(),
            relaxed,
            judged,
            is_solved: true,
            changes,
            warnings,
        }
    }
}
