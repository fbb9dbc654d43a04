//! Why Berth cannot tell, as the end of a sentence.

use std::fmt;

use crate::simulate::{Doubt, Sign, Unknown};
use crate::text::quoted;

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Unknown::StaleCache => f.write_str("Berth's view of the cluster is not current"),
            Unknown::OutOfWork => f.write_str("the work budget for one request is spent"),
            Unknown::BarePod => f.write_str("the webhook does not judge Pods"),
            Unknown::Unreadable(kind) => write!(f, "Berth may not list {}, or its copy is out of date", kind.plural()),
            Unknown::Omitted(kind, name) => write!(f, "the snapshot has no {kind}es, and it uses {}", quoted(name)),
            Unknown::OmittedClaim(claim) => {
                write!(f, "the snapshot lacks the claim {claim:?}, which a running pod uses")
            }
            Unknown::OmittedVolume { claim } => write!(f, "the snapshot lacks the volume of the claim {claim:?}"),
            Unknown::OmittedStorage => {
                f.write_str("the snapshot has no StorageClasses or PersistentVolumes for its claims")
            }
            Unknown::OtherScheduler(name) => write!(f, "it uses another scheduler, {}", quoted(name)),
            Unknown::TooManyParts { limit } => {
                write!(f, "it has more than {limit} containers, resources, ports, volumes and label keys")
            }
            Unknown::TooManyRules { limit } => {
                write!(f, "its terms, tolerations and constraints number more than the limit of {limit}")
            }
            Unknown::DeviceClaims => f.write_str("it has device claims (resourceClaims)"),
            Unknown::MaybeDeviceDriver(name) => {
                write!(f, "no node advertises {name}, but a device driver may provide it")
            }
            Unknown::SchedulingGates => f.write_str("its pods wait for scheduling gates"),
            Unknown::InlineDisk => {
                f.write_str("it mounts an inline disk, which pods on one node may not be able to share")
            }
            Unknown::ComparingToleration => f.write_str("a toleration uses Gt or Lt"),
            Unknown::InvalidSpec(fault) => write!(f, "the pod spec is not valid: {fault}"),
            Unknown::PartitionWithoutPods => {
                f.write_str("pods below the partition are made from an earlier template, and none is left to show it")
            }
            Unknown::NewNodes(_, Doubt::Sign(sign)) => write!(f, "it needs new nodes, and {sign}"),
            Unknown::NewNodes(group, doubt) => write!(f, "it needs new nodes, and {group} {doubt}"),
        }
    }
}

/// What follows a group's name.
impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Doubt::InstanceTypes => "may or may not offer the instance types and zones that it needs",
            Doubt::NearLimit => "may reach its limit first",
            Doubt::MinValues => "may or may not meet its own minValues",
            Doubt::FailingLaunches => "has been failing to launch nodes",
            Doubt::NotReconciled => "has no status from Karpenter yet",
            Doubt::Preferences => "suits only a node term that Karpenter never tries without the pod's preferences",
            Doubt::UnreachableDomain { key, value } => {
                return write!(f, "may not grow, since Karpenter also spreads over {key}={value}, where it cannot go");
            }
            Doubt::MustShareNode => "may not grow for a pod that must share its node with another",
            Doubt::Unhealthy => "is unhealthy",
            Doubt::BackedOff => "is backing off after a failed scale-up",
            Doubt::LowPriority => "may not grow for a priority below -10",
            Doubt::Empty => "has no node that shows what it would add",
            Doubt::Unmapped => "has nodes that Berth cannot tell from others",
            Doubt::MixedNodes => "has nodes that differ in what it needs",
            Doubt::Sign(sign) => return sign.fmt(f),
        })
    }
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let provider = match self {
            Sign::Autopilot => "GKE Autopilot",
            Sign::AutoProvisioning => "GKE node auto-provisioning",
            Sign::Fargate => "Fargate",
            Sign::CastAi => "Cast AI",
            Sign::Ocean => "Spot Ocean",
            Sign::GkeAutoscaler => {
                return f.write_str("GKE may auto-provision them; if it does not, set nodeAutoProvisioning: false");
            }
            Sign::Unreadable(kind) => {
                return write!(f, "Berth cannot read the {} that would show an autoscaler", kind.plural());
            }
            Sign::Omitted(kind) => {
                return write!(f, "the snapshot has managed nodes without the {} that describe them", kind.plural());
            }
            Sign::StaleStatus => return f.write_str("the status of cluster-autoscaler is not current"),
            Sign::NoStatus => {
                return f.write_str("the status of cluster-autoscaler is in none of clusterAutoscalerNamespaces");
            }
        };
        write!(f, "{provider} may add them by rules that Berth cannot read")
    }
}
