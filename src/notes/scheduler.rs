//! What keeps a pod from running, in the words of the scheduler and the API server.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::version::Version;
use crate::simulate::{Bound, Obstacle, PodRefusal, Reason, Refusals, Rejection};
use crate::text::quoted;

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::Refused(refusal) => write!(f, "The API server will refuse its pods: {refusal}."),
            Obstacle::Rejected(rejection) => write!(f, "The scheduler will say: {rejection}."),
            Obstacle::Nodes(refusals) => refusals.fmt(f),
            Obstacle::Behind(pod) => {
                write!(f, "The StatefulSet waits for its Pending pod {pod}, which has the old template.")
            }
            Obstacle::Frozen(count) => write!(
                f,
                "With strategy Recreate, a Deployment freezes if its replica count changes while two revisions have \
                pods. Set replicas to {count} until the rollout ends."
            ),
        }
    }
}

/// How many of a cluster's `nodes` give each of the scheduler's reasons.
pub fn reasons_of(obstacle: &Obstacle, nodes: usize) -> BTreeMap<String, usize> {
    match obstacle {
        Obstacle::Nodes(refusals) => refusals.by_text(),
        Obstacle::Rejected(rejection) => BTreeMap::from([(rejection.to_string(), nodes)]),
        _ => BTreeMap::new(),
    }
}

impl Refusals {
    pub fn by_text(&self) -> BTreeMap<String, usize> {
        let mut by_text = BTreeMap::new();
        for (reason, count) in &self.counts {
            *by_text.entry(reason.text(self.version)).or_default() += count;
        }
        by_text
    }
}

/// Mirrors the first sentence of `FitError.Error`.
impl fmt::Display for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nodes == 0 {
            return f.write_str("no nodes available to schedule pods.");
        }
        let mut parts: Vec<String> = self.by_text().iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        parts.sort();
        write!(f, "0/{} nodes are available: {}.", self.nodes, parts.join(", "))
    }
}

impl Reason {
    /// The scheduler's own words.
    pub fn text(&self, version: Version) -> String {
        match self {
            Reason::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Reason::Cordoned => "node(s) were unschedulable",
            Reason::NodeName => "node(s) didn't match the requested node name",
            Reason::Taint(taint) if version.names_the_taint() => {
                return format!("node(s) had untolerated taint {{{}: {}}}", taint.key, taint.value);
            }
            Reason::Taint(_) => "node(s) had untolerated taint(s)",
            Reason::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Reason::Ports => "node(s) didn't have free ports for the requested pod ports",
            Reason::TooManyPods => "Too many pods",
            Reason::Insufficient(name) => return format!("Insufficient {name}"),
            Reason::ExclusiveClaim if version.has_longer_exclusive_claim_reason() => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by \
                another pod"
            }
            Reason::ExclusiveClaim => {
                "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"
            }
            Reason::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Reason::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Reason::VolumeZone => "node(s) had no available volume zone",
            Reason::MissingSpreadLabel => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Reason::Spread => "node(s) didn't match pod topology spread constraints",
            Reason::PodAffinity => "node(s) didn't match pod affinity rules",
            Reason::AntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Reason::ExistingAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
        }
        .into()
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Rejection::NamesConflict => f.write_str("pod affinity terms conflict"),
            Rejection::ClaimNotFound(claim) => write!(f, "persistentvolumeclaim {claim:?} not found"),
            Rejection::ClaimLost { claim, volume } => {
                write!(f, "persistentvolumeclaim {claim:?} bound to non-existent persistentvolume {volume:?}")
            }
            Rejection::ClaimBeingDeleted(claim) => write!(f, "persistentvolumeclaim {claim:?} is being deleted"),
            Rejection::VolumeNotFound(volume) => write!(f, "persistentvolume {volume:?} not found"),
            Rejection::UnboundImmediateClaim => f.write_str("pod has unbound immediate PersistentVolumeClaims"),
            Rejection::UnparsablePreference => {
                f.write_str("SchedulerError: a preferred node affinity term cannot be parsed")
            }
            Rejection::Unknown(why) => why.fmt(f),
        }
    }
}

impl fmt::Display for PodRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PodRefusal::NoPriorityClass(name) => write!(f, "no PriorityClass with name {} was found", quoted(name)),
            PodRefusal::Priority(priority) => write!(f, "priority must be left out, or equal the class's {priority}"),
            PodRefusal::PreemptionPolicy(policy) => {
                write!(f, "preemptionPolicy must be left out, or equal the class's {policy}")
            }
            PodRefusal::NeverWithoutClass => f.write_str("preemptionPolicy Never must come from a PriorityClass"),
            PodRefusal::NoRuntimeClass(name) => write!(f, "RuntimeClass {} not found", quoted(name)),
            PodRefusal::RuntimeClassSelector { key, class } => {
                write!(f, "nodeSelector {key} conflicts with RuntimeClass {}", quoted(class))
            }
            PodRefusal::RepeatedKey(key) => write!(f, "{key} exists in both matchLabelKeys and labelSelector"),
            PodRefusal::RequestAboveLimit { container, resource, limit } => {
                write!(
                    f,
                    "container {container} requests more {resource} than its limit or LimitRange default, {limit}"
                )
            }
            PodRefusal::LimitRange { name, per, bound, resource, amount } => {
                let what = match bound {
                    Bound::Min => format!("minimum {resource} usage"),
                    Bound::Max => format!("maximum {resource} usage"),
                    Bound::MaxRatio => format!("{resource} max limit to request ratio"),
                };
                write!(f, "LimitRange {}: {what} per {per} is {amount}", quoted(name))
            }
            PodRefusal::Undeclared { quota, entry } => {
                write!(f, "ResourceQuota {}: every container must specify {entry}", quoted(quota))
            }
            PodRefusal::ExceededQuota { quota, entry, hard } => {
                write!(f, "exceeded quota: ResourceQuota {} limits {entry} to {hard}", quoted(quota))
            }
        }
    }
}
