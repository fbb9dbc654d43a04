//! Which node groups grow, and why others do not.

use std::fmt;

use crate::model::resources::CPU;
use crate::simulate::{GroupKind, GroupName, NODES, NewNodes, NoGrowth};
use crate::text::counted;

const MOST_NAMED: usize = 3;

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            GroupKind::NodePool => write!(f, "NodePool {}", self.name),
            // GKE names a group by its whole URL.
            GroupKind::NodeGroup => {
                write!(f, "Node group {}", self.name.rsplit("/instanceGroups/").next().unwrap_or_default())
            }
            GroupKind::ElasticPool => write!(f, "Elastic pool {}", self.name),
            GroupKind::Unreadable => f.write_str("An autoscaler"),
        }
    }
}

impl fmt::Display for NewNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            Some(count) => write!(f, "{} adds {}", self.group, counted(count, "node")),
            None => write!(f, "{} adds nodes", self.group),
        }
    }
}

/// What follows a group's name.
impl fmt::Display for NoGrowth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NoGrowth::NotReady => f.write_str("is not ready"),
            NoGrowth::Static => f.write_str("has a fixed number of replicas"),
            NoGrowth::BeingDeleted => f.write_str("is being deleted"),
            NoGrowth::AtLimit { resource, limit } if resource == NODES => {
                write!(f, "is at its limit of {}", counted(limit.units(), "node"))
            }
            NoGrowth::AtLimit { resource, limit } if resource == CPU => {
                write!(f, "is at its limit of {}", counted(limit.units(), "CPU"))
            }
            NoGrowth::AtLimit { resource, limit } => write!(f, "is at its limit of {limit} of {resource}"),
            NoGrowth::NamesNodes => f.write_str("adds no node for a pod that selects nodes by name"),
            NoGrowth::Taint(taint) => write!(f, "has the untolerated taint {taint}"),
            NoGrowth::Label(key) => write!(f, "offers no {key} that the pod accepts"),
            NoGrowth::NodeAffinity => f.write_str("is outside the pod's node selector or affinity"),
            NoGrowth::TooSmall(resource) => write!(f, "has no node with enough {resource}"),
            NoGrowth::HostPort => f.write_str("runs a DaemonSet on the same host port"),
            NoGrowth::OtherRules => f.write_str("has no node that meets the pod's spread, pod affinity or volumes"),
        }
    }
}

/// A sentence for each of the groups that came closest to helping.
pub(super) fn why_none_grows(groups: &[(GroupName, NoGrowth)]) -> Vec<String> {
    let mut closest_first: Vec<_> = groups.iter().collect();
    closest_first.sort_by_key(|(_, cause)| match cause {
        NoGrowth::AtLimit { .. } => 0,
        NoGrowth::OtherRules | NoGrowth::TooSmall(_) | NoGrowth::HostPort => 1,
        NoGrowth::Taint(_) => 2,
        _ => 3,
    });
    let named = closest_first.iter().take(MOST_NAMED);
    let mut sentences: Vec<String> = named.map(|(group, cause)| format!("{group} {cause}.")).collect();
    if groups.len() > MOST_NAMED {
        sentences.push(format!("{} cannot help either.", counted(groups.len() - MOST_NAMED, "more pool")));
    }
    sentences
}
