//! What a decision is about, and all that it may look at.

use crate::model::namespace::Namespace;
use crate::model::workload::Workload;
use crate::model::workload::rules::Field;
use crate::policy::{Mode, NamespacePolicy, Policy, Settings};
use crate::snapshot::Snapshot;

/// About two milliseconds of work, which is more than almost any request needs.
pub const QUICK_WORK_LIMIT: u64 = 100_000;
/// About a second.
pub const FULL_WORK_LIMIT: u64 = 50_000_000;

/// The most placement entries (terms, tolerations, constraints) in a template, pins multiplied in.
pub const MOST_RULES: usize = 512;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub workload: &'a Workload,
    pub stored: Option<&'a Workload>,
    pub origin: Origin<'a>,
}

impl<'a> Request<'a> {
    /// The stored workload as it is.
    pub fn running(stored: &'a Workload) -> Self {
        Request { workload: stored, stored: Some(stored), origin: Origin::Running }
    }

    /// An edit of the stored object by a client that brings no manifest, such as a restart.
    pub fn edit(edited: &'a Workload, stored: &'a Workload) -> Self {
        Request { workload: edited, stored: Some(stored), origin: Origin::Edit }
    }

    pub(super) fn has_too_many_rules(&self, context: &Context<'_>) -> bool {
        let rules = &self.workload.rules;
        // Stored rules have Berth's entries and its pins in them already.
        if self.stored.is_some_and(|stored| stored.rules == *rules) {
            return rules.count() > 4 * MOST_RULES;
        }
        let pins = context.policy.map_or(0, |policy| policy.pin.len());
        rules.count() + rules[Field::RequiredNodes].len() * pins.saturating_sub(1) > MOST_RULES
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// A write to the API server, which has merged it with the stored object.
    Admission { field_manager: &'a str },
    /// A restart or a repair that Berth foresees, of the stored workload.
    Edit,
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
    pub work_limit: u64,
    /// False for a caller that wants only the rules and the fit. Nothing is then explained, or denied for its fit.
    pub with_diagnosis: bool,
    /// Also work out where the replicas land. This needs node scores, which most verdicts do not.
    pub with_layout: bool,
}

impl<'a> Context<'a> {
    /// With as much work as any request may take.
    pub fn new(namespace: &'a NamespacePolicy, cluster: Option<&'a Snapshot>, settings: &'a Settings) -> Self {
        Context {
            namespace: &namespace.namespace,
            policy: namespace.policy.as_ref(),
            cluster,
            settings,
            work_limit: FULL_WORK_LIMIT,
            with_diagnosis: true,
            with_layout: false,
        }
    }

    /// The policy, unless its mode is `off`.
    pub fn active_policy(&self) -> Option<&'a Policy> {
        self.policy.filter(|policy| policy.mode != Mode::Off)
    }

    /// The policy, if its mode lets Berth change anything.
    pub fn changing_policy(&self) -> Option<&'a Policy> {
        self.policy.filter(|policy| policy.mode.changes())
    }

    /// The policy, if it reaches Pods too.
    pub fn strict_policy(&self) -> Option<&'a Policy> {
        if self.namespace.is_strict() { self.changing_policy() } else { None }
    }
}
