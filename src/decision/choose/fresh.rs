//! Decides a template under today's policy and cluster: inject, then relax only what the evaluator shows to help.

use super::hpa::{self, Sizing};
use super::relax::{Attempt, Search};
use crate::decision::assessor::Assessor;
use crate::decision::intent::{Intent, Relation};
use crate::model::applied::RelaxedRule;
use crate::model::workload::strategy::Strategy;
use crate::notes::Note;
use crate::policy::{Policy, Relax, Relaxable};
use crate::rewrite::{Draft, Relaxation, with_recorded_pins};
use crate::simulate::Assessment;

pub struct Solution<'s> {
    pub chosen: Attempt<'s>,
    /// How it would go with nothing relaxed.
    as_written: Assessment,
    /// What was relaxed for the replica count itself, and verified.
    pub for_replicas: Vec<RelaxedRule>,
    pub sizing: Option<Sizing>,
    /// What was relaxed in the stored template, and is required again.
    returned: Vec<RelaxedRule>,
}

pub fn solve<'s>(assessor: &'s Assessor<'_>, policy: &Policy, intent: &Intent, strategy: &Strategy) -> Solution<'s> {
    // If the namespace's pin cannot be read, the recorded pins stay, so that a typo does not unpin a workload.
    let mended = match &intent.record {
        Some(record) if policy.broken_pin().is_some() => Some(with_recorded_pins(policy, record)),
        _ => None,
    };
    let target = assessor.target(mended.as_ref().unwrap_or(policy), intent.record.as_ref());
    let allowed = assessor.overrides.relax;
    let mut draft = Draft::new(&intent.rules);
    draft.inject(&target);
    let options = draft.prepare_relaxations(&target, allowed);
    let replicas = assessor.workload().replicas();
    let search = Search { draft: &draft, target: &target, live: assessor.live(), strategy, replicas };

    let mut chosen = search.attempt(assessor, Vec::new());
    let as_written = chosen.outcome.assessment.clone();
    if as_written.does_not_fit()
        && allowed != Relaxable::NONE
        && !assessor.fits_after_terminations(&chosen.outcome.proposal)
    {
        chosen = search.improve(assessor, chosen, &options, allowed.allows(Relax::MaxUnavailable));
    }
    if assessor.work.is_spent() && !as_written.fits() {
        // A search that was cut short may have missed a milder change, so nothing is relaxed.
        chosen = search.attempt(assessor, Vec::new());
    }
    let mut for_replicas = chosen.rewritten.relaxed.clone();

    // A rule that was relaxed before is required again only when it is known to fit.
    let before = match &intent.record {
        Some(record) if intent.relation != Relation::Create => draft.relaxed_before(record),
        _ => Vec::new(),
    };
    let still_allowed = as_before(&options, &before);
    if !chosen.outcome.assessment.fits() && chosen.relaxations.is_empty() && !still_allowed.is_empty() {
        let kept = search.attempt(assessor, still_allowed);
        if !chosen.outcome.assessment.is_better_than(&kept.outcome.assessment) {
            chosen = kept;
        }
    }

    let sizing = hpa::size(assessor, search, &options, &mut chosen);
    // Sizing can turn a spread into a preference.
    for rule in &mut for_replicas {
        rule.to_spread &= chosen.rewritten.relaxed.contains(rule);
    }
    let returned = before.into_iter().filter(|earlier| !chosen.relaxes(earlier)).map(|earlier| earlier.relaxed_rule);
    Solution { returned: returned.collect(), chosen, as_written, for_replicas, sizing }
}

/// Those of `options` that were relaxed before, in the form that they had then.
fn as_before(options: &[Relaxation], before: &[Relaxation]) -> Vec<Relaxation> {
    let mut kept = Vec::new();
    for option in options {
        if let Some(earlier) = before.iter().find(|earlier| earlier.is_same_entry(option)) {
            let mut relaxation = option.clone();
            relaxation.relaxed_rule.to_spread = earlier.relaxed_rule.to_spread;
            kept.push(relaxation);
        }
    }
    kept
}

impl Solution<'_> {
    /// Every relaxation is announced, and so is every rule that returns.
    pub fn notes(&self) -> Vec<Note> {
        let Solution { chosen, as_written, for_replicas, sizing, returned } = self;
        let now = &chosen.outcome.assessment;
        let mut notes = Vec::new();
        if !for_replicas.is_empty() {
            notes.push(Note::Relaxed {
                rules: for_replicas.clone(),
                as_written: as_written.clone(),
                placed: now.placed,
            });
        }
        notes.extend(chosen.raised.map(Note::RaisedMaxUnavailable));
        notes.extend(sizing.as_ref().map(Sizing::note));
        let for_maximum = sizing.as_ref().map_or(&[][..], |sizing| &sizing.relaxed);
        for rule in &chosen.rewritten.relaxed {
            if !for_replicas.contains(rule) && !for_maximum.contains(rule) {
                notes.push(Note::KeptRelaxed(rule.clone()));
            }
        }
        notes.extend(returned.iter().map(|rule| Note::RequiredAgain { rule: rule.clone(), fits: now.fits() }));
        notes
    }
}
