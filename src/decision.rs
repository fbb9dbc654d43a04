//! The one decision function that the webhook and every command share. It has no I/O and cannot fail.

mod afresh;
mod audit;
mod autoscaler;
mod contradiction;
mod denial;
mod explain;
mod findings;
mod intent;
mod judge;
mod namespace;
mod patch;
mod pod;
mod relax;
mod remedy;
pub mod repair;
mod resolution;
mod resolve;
mod rollback;
mod same_intent;

use std::collections::BTreeMap;

pub use audit::{Audit, Pile, audit};
pub use namespace::review_namespace;
pub use pod::validate_pod;

use self::intent::Intent;
use self::judge::Judge;
use crate::model::kind::Kind;
use crate::model::meta::{APPLIED, Meta};
use crate::model::namespace::Namespace;
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::policy::{Mode, NamespacePolicy, Policy, Relax, Settings};
use crate::simulate::{Assessment, Layout, Obstacle, WorkLimit};
use crate::snapshot::Snapshot;
use crate::text::{printable, warning_lines};

/// About two milliseconds of work, which is more than almost any request needs.
pub const QUICK_WORK_LIMIT: u64 = 100_000;
/// About a second.
pub const FULL_WORK_LIMIT: u64 = 50_000_000;

/// The most placement entries (terms, tolerations, constraints) in a template, pins multiplied in.
const MOST_RULES: usize = 512;
const MOST_WARNINGS: usize = 12;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub workload: &'a Workload,
    pub stored: Option<&'a Workload>,
    pub origin: Origin<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// A write to the API server, which has merged it with the stored object.
    Admission { field_manager: &'a str },
    /// A manifest as its author wrote it.
    Manifest,
    /// A new replica count for the stored workload.
    Scale,
    /// The stored workload as it is.
    Running,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub namespace: &'a Namespace,
    /// `None` if the namespace did not opt in.
    pub policy: Option<&'a Policy>,
    /// `None` while the cache is unsynced or stale.
    pub cluster: Option<&'a Snapshot>,
    pub settings: &'a Settings,
    pub budget: u64,
}

impl<'a> Context<'a> {
    /// With as much work as any request may take.
    pub fn new(namespace: &'a NamespacePolicy, cluster: &'a Snapshot, settings: &'a Settings) -> Self {
        let NamespacePolicy { namespace, policy } = namespace;
        Context { namespace, policy: policy.as_ref(), cluster: Some(cluster), settings, budget: FULL_WORK_LIMIT }
    }

    /// The policy, if its mode lets Berth change anything.
    fn changing_policy(&self) -> Option<&'a Policy> {
        self.policy.filter(|policy| policy.mode.changes())
    }

    /// The policy, if it reaches Pods too.
    fn strict_policy(&self) -> Option<&'a Policy> {
        self.changing_policy().filter(|_| self.namespace.is_strict())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub denial: Option<String>,
    pub patch: json_patch::Patch,
    /// Single printable lines.
    pub warnings: Vec<String>,
    /// What the patch does, in words.
    pub changes: Vec<String>,
    /// The kinds of rule that are relaxed in the result.
    pub relaxed: Vec<Relax>,
    /// The stored template changes.
    pub starts_rollout: bool,
    /// For the workload as it would be stored.
    pub assessment: Option<Assessment>,
    /// Deciding again with a larger budget could say more.
    pub out_of_work: bool,
    /// The placement rules and the strategy as they would be stored.
    pub rules: Rules,
    pub strategy: Strategy,
}

/// False when a write passes untouched whatever it holds.
pub fn concerns(policy: Option<&Policy>, old: Option<&Meta>) -> bool {
    policy.is_some_and(|policy| policy.mode != Mode::Off) || old.is_some_and(|old| old.annotation(APPLIED).is_some())
}

pub fn decide(request: &Request<'_>, context: &Context<'_>) -> Decision {
    let mut decision = if request.workload.kind == Kind::Pod {
        pod::mutate(request.workload, context)
    } else if let Some(refusal) = denial::past_limit(request, context) {
        refusal
    } else {
        let budget = WorkLimit::new(context.budget);
        let anticipated = intent::as_it_will_be_stored(request);
        let request = Request { workload: anticipated.as_ref().unwrap_or(request.workload), ..*request };
        resolve::resolve(&Judge::new(request, *context, &budget), &Intent::of(&request, context))
    };
    if decision.denial.is_some() {
        decision.patch.0.clear();
    }
    decision.denial = decision.denial.map(|denial| printable(&denial).into_owned());
    decision.changes.iter_mut().for_each(|change| *change = printable(change).into_owned());
    decision.warnings = as_warnings(decision.warnings);
    decision
}

/// The decision at the workload's next rollout.
fn at_restart(stored: &Workload, context: &Context<'_>) -> Decision {
    let request = Request {
        workload: &stored.restarted("next"),
        stored: Some(stored),
        origin: Origin::Admission { field_manager: "" },
    };
    decide(&request, context)
}

fn as_warnings(texts: Vec<String>) -> Vec<String> {
    let mut warnings: Vec<String> = Vec::new();
    for line in texts.iter().flat_map(|text| warning_lines(text)) {
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&line) {
            warnings.push(line);
        }
    }
    warnings
}

/// What a person reading a report wants beyond the verdict.
pub struct Detail {
    /// Of this write alone. A bare Pod, whose decision has none, gets one too.
    pub assessment: Assessment,
    /// What keeps the next pod from running, in words.
    pub obstacle: Option<String>,
    pub layout: Layout,
    /// Nodes by the scheduler's reason, for the first replica that finds none.
    pub reasons: BTreeMap<String, usize>,
}

/// Pays for scores, which `decide` mostly does not.
pub fn detail(request: &Request<'_>, context: &Context<'_>, decision: &Decision) -> Option<Detail> {
    let budget = WorkLimit::new(context.budget);
    let judge = Judge::new(*request, *context, &budget);
    let mut outcome = judge.assess_as_is(&decision.rules, &decision.strategy).outcome;
    let obstacle = outcome.obstacle();
    let in_words = obstacle.as_ref().map(explain::describe);
    let reasons = match obstacle {
        Some(Obstacle::Nodes(refusals)) => refusals.by_text(),
        Some(Obstacle::Rejected(text)) => BTreeMap::from([(text, context.cluster?.nodes.len())]),
        _ => BTreeMap::new(),
    };
    let layout = judge.evaluator.as_ref()?.layout(&outcome);
    Some(Detail { assessment: outcome.assessment, obstacle: in_words, layout, reasons })
}
