//! The one decision function that the webhook and every command share. It has no I/O and cannot fail.
//!
//! Its stages flow one way: `intent`, `choose`, `patch`, `diagnose`, `deny`. Each may ask the `assessor`.

mod assessor;
mod choose;
mod deny;
mod diagnose;
mod intent;
mod patch;
mod pod;
mod request;
mod rollback;
mod violation;

pub use pod::validate_pod;
pub use request::{Context, FULL_WORK_LIMIT, Origin, QUICK_WORK_LIMIT, Request};

use self::assessor::Assessor;
use self::choose::choice::Choice;
use self::intent::Intent;
use self::patch::Desired;
use self::request::MOST_RULES;
use crate::model::kind::Kind;
use crate::model::meta::{APPLIED, Meta};
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::notes::{self, Denial, Note, PatchFault, Shortfall};
use crate::policy::{Mode, Policy, Relax};
use crate::rewrite::Edit;
use crate::simulate::{Assessment, Fit, Layout, Obstacle, Outcome, Rollout, Unknown, WorkLimit};
use crate::text::printable;

#[derive(Clone, Debug)]
pub struct Decision {
    pub denial: Option<Denial>,
    pub patch: json_patch::Patch,
    /// What the patch does.
    pub edits: Vec<Edit>,
    pub notes: Vec<Note>,
    /// The placement rules and the strategy as they would be stored.
    pub rules: Rules,
    pub strategy: Strategy,
    /// The kinds of rule that are relaxed in them.
    pub relaxed: Vec<Relax>,
    /// The stored template changes.
    pub starts_rollout: bool,
    /// For the workload as it would be stored.
    pub assessment: Assessment,
    /// How this write's rollout goes, or the next one if it starts none.
    pub rollout: Rollout,
    /// What keeps the next pod from running.
    pub obstacle: Option<Obstacle>,
    /// Where the assessed replicas land. `None` unless the context asks for it and the verdict is known.
    pub layout: Option<Layout>,
    /// Deciding again with a higher work limit could say more.
    pub out_of_work: bool,
}

impl Decision {
    fn unchanged(workload: &Workload, why: Unknown) -> Decision {
        Decision {
            denial: None,
            patch: json_patch::Patch::default(),
            edits: Vec::new(),
            notes: Vec::new(),
            rules: workload.rules.clone(),
            strategy: workload.strategy().clone(),
            relaxed: Vec::new(),
            starts_rollout: false,
            assessment: Assessment::unknown(workload.replicas(), why),
            rollout: Rollout::Unknown,
            obstacle: None,
            layout: None,
            out_of_work: false,
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        notes::warnings(&self.notes)
    }

    pub fn denial_text(&self) -> Option<String> {
        self.denial.as_ref().map(Denial::to_string)
    }

    /// The edits as printable lines.
    pub fn changes(&self) -> Vec<String> {
        self.edits.iter().map(|edit| printable(&edit.to_string()).into_owned()).collect()
    }

    /// The distinct codes of the denial and the notes.
    pub fn codes(&self) -> Vec<&'static str> {
        let mut codes: Vec<_> =
            self.denial.iter().flat_map(Denial::codes).chain(self.notes.iter().map(Note::code)).collect();
        codes.sort_unstable();
        codes.dedup();
        codes
    }
}

/// False when a write passes untouched whatever it holds.
pub fn concerns(policy: Option<&Policy>, old: Option<&Meta>) -> bool {
    policy.is_some_and(|policy| policy.mode != Mode::Off) || old.is_some_and(|old| old.annotation(APPLIED).is_some())
}

pub fn decide(request: &Request<'_>, context: &Context<'_>) -> Decision {
    let work = WorkLimit::new(context.work_limit);
    let mut decision = if request.workload.kind == Kind::Pod {
        decide_pod(&Assessor::new(*request, *context, &work))
    } else if request.has_too_many_rules(context) {
        let fault = PatchFault::TooManyRules { limit: MOST_RULES };
        Decision {
            denial: deny::for_escaping_pin(request, context, &fault),
            notes: vec![Note::LeftUnchanged(fault)],
            ..Decision::unchanged(request.workload, Unknown::TooManyRules { limit: MOST_RULES })
        }
    } else {
        let anticipated = intent::as_it_will_be_stored(request);
        let request = Request { workload: anticipated.as_ref().unwrap_or(request.workload), ..*request };
        decide_workload(&Assessor::new(request, *context, &work))
    };
    if decision.denial.is_some() {
        decision.patch.0.clear();
        decision.starts_rollout = false;
    }
    decision
}

fn decide_workload(assessor: &Assessor<'_>) -> Decision {
    let Assessor { request, context, .. } = assessor;
    let Request { workload, stored, .. } = *request;
    let intent = Intent::of(request, context);
    let mut choice = choose::choose(assessor, &intent);

    let record = choice.record.take().map(|text| patch::within_room(text, workload));
    let desired = Desired {
        rules: &choice.rules,
        strategy: &choice.outcome.proposal.strategy,
        record: record.as_deref(),
        empty: &intent.empty_maps(workload),
        stored,
    };
    let (patch, mut denial) = match patch::make(workload, &desired) {
        Ok(patch) => (patch, None),
        Err(fault) => {
            let denial = deny::for_escaping_pin(request, context, &fault);
            choice = Choice { notes: vec![Note::LeftUnchanged(fault)], ..Choice::as_sent(assessor) };
            (json_patch::Patch::default(), denial)
        }
    };

    let Choice { rules, relaxed, mut outcome, is_sized, edits, mut notes, .. } = choice;
    let (assessment, strategy) = (outcome.assessment.clone(), outcome.proposal.strategy.clone());
    let (layout, obstacle) = (layout_of(assessor, &outcome), outcome.obstacle());
    let mut rollout = assessment.rollout();
    if context.with_diagnosis {
        let diagnosis = diagnose::diagnose(assessor, &intent, &rules, is_sized, outcome, obstacle.as_ref());
        denial = denial.or_else(|| deny::deny(assessor, &intent, &assessment, &diagnosis));
        rollout = diagnosis.rollout;
        notes = diagnosis.into_notes(notes, denial.is_some());
    }
    Decision {
        starts_rollout: stored.is_some_and(|stored| rules != stored.rules || !workload.shares_template_with(stored)),
        out_of_work: assessor.evaluator.is_some() && assessor.work.is_spent(),
        denial,
        patch,
        edits,
        notes,
        rules,
        strategy,
        relaxed,
        assessment,
        rollout,
        obstacle,
        layout,
    }
}

/// The webhook pins a Pod in one review and validates it in another, and leaves its fit to the scheduler.
/// For a manifest, this function does all three: it pins, validates and assesses.
fn decide_pod(assessor: &Assessor<'_>) -> Decision {
    let Assessor { request, context, .. } = assessor;
    let mut decision = Decision::unchanged(request.workload, Unknown::BarePod);
    match pod::pin(request.workload, context) {
        Some(Ok((pinned, patch))) => {
            (decision.rules, decision.edits, decision.patch) = (pinned.rules, pinned.edits, patch)
        }
        Some(Err(fault)) => decision.notes.push(Note::LeftUnchanged(fault)),
        None => {}
    }
    if request.origin != Origin::Manifest {
        return decision;
    }

    let pinned = request.workload.with_rules(&decision.rules);
    decision.denial = validate_pod(pinned.as_ref().unwrap_or(request.workload), context);
    let mut outcome = assessor.assess(assessor.proposal(&decision.rules, &decision.strategy));
    (decision.layout, decision.obstacle) = (layout_of(assessor, &outcome), outcome.obstacle());
    (decision.rollout, decision.assessment) = (outcome.assessment.rollout(), outcome.assessment);
    match &decision.assessment.fit {
        Fit::Yes { .. } => {}
        Fit::Unknown(why) => decision.notes.push(Note::Unknown(why.clone())),
        Fit::No { .. } => {
            let (assessment, obstacle) = (decision.assessment.clone(), decision.obstacle.clone());
            let shortfall = Shortfall { kind: Kind::Pod, assessment, obstacle, remedy: None };
            decision.notes.push(Note::DoesNotFit(shortfall.into()));
        }
    }
    decision
}

/// It has a work limit of its own, so that asking for it changes nothing else.
fn layout_of(assessor: &Assessor<'_>, outcome: &Outcome<'_>) -> Option<Layout> {
    if !assessor.context.with_layout || outcome.assessment.is_unknown() {
        return None;
    }
    let evaluator = assessor.evaluator.as_ref()?;
    Some(assessor.work.apart(FULL_WORK_LIMIT, || evaluator.layout(outcome)).0)
}
