//! What the evaluator concludes.

use serde::Serialize;

use super::autoscaler::group::{GroupName, NoGrowth};
use super::unknown::Unknown;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assessment {
    pub fit: Fit,
    pub replicas: u64,
    /// The pods of the new template that end up running.
    pub placed: u64,
    /// The same, if every node that an autoscaler might add did come.
    pub placed_at_best: u64,
    /// There are pods of another template to replace.
    pub is_rollout: bool,
    pub old_running: u64,
    pub evictions: usize,
    /// Other choices of the scheduler, or another order among the controllers, end with other numbers.
    pub may_vary: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fit {
    Yes {
        new_nodes: Vec<NewNodes>,
        /// The rollout may rest for five minutes, until the scheduler retries its Pending pods.
        waits_for_retry: bool,
    },
    No {
        /// It does fit under some of the scheduler's random choices.
        depends_on_chance: bool,
        /// It stalls with old pods running whose required anti-affinity selects the new ones.
        is_held_by_old_rules: bool,
        /// Why each node group adds no node, or too few.
        groups: Vec<(GroupName, NoGrowth)>,
    },
    Unknown(Unknown),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewNodes {
    pub group: GroupName,
    /// `None` where the autoscaler's choice of size decides it.
    pub count: Option<u64>,
}

/// The name for a `Fit` in reports and metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fits,
    FitsWithPreemption,
    FitsWithNewNodes,
    DoesNotFit,
    Unknown,
}

impl Verdict {
    pub fn fits(self) -> bool {
        !matches!(self, Verdict::DoesNotFit | Verdict::Unknown)
    }

    pub fn name(self) -> &'static str {
        match self {
            Verdict::Fits => "fits",
            Verdict::FitsWithPreemption => "fits-with-preemption",
            Verdict::FitsWithNewNodes => "fits-with-new-nodes",
            Verdict::DoesNotFit => "does-not-fit",
            Verdict::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rollout {
    Completes,
    Stalls,
    Unknown,
}

impl Assessment {
    pub fn unknown(replicas: u64, why: Unknown) -> Assessment {
        Assessment {
            fit: Fit::Unknown(why),
            replicas,
            placed: 0,
            placed_at_best: replicas,
            is_rollout: false,
            old_running: 0,
            evictions: 0,
            may_vary: false,
        }
    }

    pub fn verdict(&self) -> Verdict {
        match &self.fit {
            Fit::Yes { new_nodes, .. } if !new_nodes.is_empty() => Verdict::FitsWithNewNodes,
            Fit::Yes { .. } if self.evictions > 0 => Verdict::FitsWithPreemption,
            Fit::Yes { .. } => Verdict::Fits,
            Fit::No { .. } => Verdict::DoesNotFit,
            Fit::Unknown(_) => Verdict::Unknown,
        }
    }

    pub fn rollout(&self) -> Rollout {
        match self.fit {
            Fit::Yes { .. } => Rollout::Completes,
            Fit::No { .. } => Rollout::Stalls,
            Fit::Unknown(_) => Rollout::Unknown,
        }
    }

    pub fn fits(&self) -> bool {
        matches!(self.fit, Fit::Yes { .. })
    }

    pub fn does_not_fit(&self) -> bool {
        matches!(self.fit, Fit::No { .. })
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.fit, Fit::Unknown(_))
    }

    pub fn depends_on_chance(&self) -> bool {
        matches!(self.fit, Fit::No { depends_on_chance: true, .. })
    }

    pub fn is_held_by_old_rules(&self) -> bool {
        matches!(self.fit, Fit::No { is_held_by_old_rules: true, .. })
    }

    pub fn waits_for_retry(&self) -> bool {
        matches!(self.fit, Fit::Yes { waits_for_retry: true, .. })
    }

    pub fn new_nodes(&self) -> &[NewNodes] {
        if let Fit::Yes { new_nodes, .. } = &self.fit { new_nodes } else { &[] }
    }

    /// Why each node group adds no node, or too few.
    pub fn groups_without_growth(&self) -> &[(GroupName, NoGrowth)] {
        if let Fit::No { groups, .. } = &self.fit { groups } else { &[] }
    }

    /// Whether more replicas run than `other` could run with every possible new node. False if either is unknown.
    pub fn is_better_than(&self, other: &Assessment) -> bool {
        !self.is_unknown() && !other.is_unknown() && self.placed > other.placed_at_best
    }
}
