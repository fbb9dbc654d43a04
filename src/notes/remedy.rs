//! What to do about a workload that does not fit, or whose rollout stalls.

use std::fmt;

use super::relaxed::outcomes;
use crate::model::Text;
use crate::model::applied::RelaxedRule;
use crate::model::quantity::Quantity;
use crate::model::selector::Requirement;
use crate::model::taint::Taint;
use crate::simulate::GroupName;
use crate::text::counted;

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    DeletePod(String),
    WaitForTerminations,
    Contradiction(Contradiction),
    /// Berth relaxes these rules at a restart, or at a repair if one is coming.
    Restart {
        rules: Vec<RelaxedRule>,
        awaits_repair: bool,
    },
    RecreateAndRestart {
        rules: Vec<RelaxedRule>,
        is_rollout: bool,
    },
    OldPodsInTheWay(OldPodsCure),
    /// For a rollout that has not started.
    ChangeStrategy(OldPodsCure),
    RemoveHostPort,
    Tolerate {
        taint: Taint,
        nodes: usize,
    },
    TolerateForGroup {
        group: GroupName,
        taints: Vec<Taint>,
    },
    /// The workload also fits with this many replicas.
    RaiseLimit {
        fewer_replicas: Option<u64>,
    },
    Uncordon {
        nodes: usize,
    },
    RequestLess {
        resource: Text,
        amount: Quantity,
        has_several_containers: bool,
    },
    RemoveSelector {
        key: Text,
        value: Text,
        can_label_nodes: bool,
    },
    Soften {
        rules: Vec<RelaxedRule>,
        permission: Option<Permission>,
    },
    SoftenAndReplace {
        rules: Vec<RelaxedRule>,
        can_recreate: bool,
    },
    WaitTheirTurn,
    FewerReplicas(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldPodsCure {
    MaxUnavailable(u64),
    /// It completes, but waits for the scheduler's retries.
    SlowMaxUnavailable(u64),
    /// Only this count, which is every replica, is enough.
    AllUnavailable(u64),
    Recreate,
    NoSurge,
    DeleteThem,
}

/// What would let Berth relax the rules itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    RemoveOverride,
    Allow,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Contradiction {
    OnlyEmptyTerms,
    WithinTerm(Requirement, Requirement),
    SelectorAndAffinity(Requirement, Requirement),
    SelectorAndPin(Requirement, Requirement),
    AffinityAndPin(Requirement, Requirement),
}

impl Remedy {
    /// The workload will fit with no change to it.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Remedy::DeletePod(_) | Remedy::WaitForTerminations)
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let restart =
            |rules| format!("kubectl rollout restart: Berth then makes {}, and all fit.", outcomes(rules, " and "));
        match self {
            Remedy::DeletePod(pod) => write!(f, "To go on, delete the pod {pod}."),
            Remedy::WaitForTerminations => f.write_str("All fit once the pods that are terminating have gone."),
            Remedy::Contradiction(contradiction) => contradiction.fmt(f),
            Remedy::Restart { rules, awaits_repair: true } => {
                write!(f, "Wait for the repair, or run {}", restart(rules))
            }
            Remedy::Restart { rules, awaits_repair: false } => write!(f, "Run {}", restart(rules)),
            Remedy::RecreateAndRestart { rules, is_rollout } => write!(
                f,
                "The {} pods' rules are in the way. Set strategy Recreate, which stops them all first, and run {}",
                if *is_rollout { "old" } else { "running" },
                restart(rules)
            ),
            Remedy::OldPodsInTheWay(cure) => write!(f, "The old revision's pods are in the way. {cure}"),
            Remedy::ChangeStrategy(cure) => cure.fmt(f),
            Remedy::RemoveHostPort => {
                f.write_str("A host port allows one pod a node. Remove the hostPort, or add nodes.")
            }
            Remedy::Tolerate { taint, nodes } if taint.is_condition() => {
                write!(f, "All fit once the taint {taint} is lifted from {}.", counted(*nodes, "node"))
            }
            Remedy::Tolerate { taint, nodes: 1 } => write!(f, "Tolerate the taint {taint}, which 1 node has."),
            Remedy::Tolerate { taint, nodes } => write!(f, "Tolerate the taint {taint}, which {nodes} nodes have."),
            Remedy::TolerateForGroup { group, taints } => {
                let listed: Vec<String> = taints.iter().map(Taint::to_string).collect();
                let what = if taints.len() == 1 { "that toleration" } else { "those tolerations" };
                write!(f, "{group} would grow if the pod tolerated {}: add {what}.", listed.join(" and "))
            }
            Remedy::RaiseLimit { fewer_replicas: None } => f.write_str("Raise that limit."),
            Remedy::RaiseLimit { fewer_replicas: Some(count) } => {
                write!(f, "Raise that limit, or run at most {}.", counted(*count, "replica"))
            }
            Remedy::Uncordon { nodes } => write!(f, "Uncordon {}.", counted(*nodes, "node")),
            Remedy::RequestLess { resource, amount, has_several_containers } => {
                let in_all = if *has_several_containers { " in all" } else { "" };
                write!(f, "Request at most {amount} of {resource}{in_all}.")
            }
            Remedy::RemoveSelector { key, value, can_label_nodes } => {
                let otherwise = if *can_label_nodes { "label more nodes" } else { "provide such nodes" };
                write!(f, "Too few nodes match the nodeSelector {key}={value}. Remove it, or {otherwise}.")
            }
            Remedy::Soften { rules, permission } => {
                write!(
                    f,
                    "The rules are too strict. Make {}{}.",
                    outcomes(rules, " and "),
                    or_permit(rules, *permission)
                )
            }
            Remedy::SoftenAndReplace { rules, can_recreate } => write!(
                f,
                "The rules are too strict, and running pods hold to them. Make {}, {}.",
                outcomes(rules, " and "),
                if *can_recreate { "with strategy Recreate" } else { "then delete its old pods" }
            ),
            Remedy::WaitTheirTurn => f.write_str("The others wait their turn."),
            Remedy::FewerReplicas(count) => write!(f, "Run at most {}, or make room.", counted(*count, "replica")),
        }
    }
}

fn or_permit(rules: &[RelaxedRule], permission: Option<Permission>) -> String {
    match permission {
        None => String::new(),
        Some(Permission::RemoveOverride) => {
            ", or remove the workload's own berth.dev/skip or berth.dev/relax, which forbids that".into()
        }
        Some(Permission::Allow) => {
            let mut values: Vec<String> = rules.iter().map(|relaxed| relaxed.rule.to_string()).collect();
            values.dedup();
            format!(", or allow it with berth.dev/relax={}", values.join(","))
        }
    }
}

impl fmt::Display for OldPodsCure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            OldPodsCure::MaxUnavailable(count) => write!(f, "Set maxUnavailable: {count}."),
            OldPodsCure::SlowMaxUnavailable(count) => {
                write!(f, "Set maxUnavailable: {count} (slow), or strategy Recreate.")
            }
            OldPodsCure::AllUnavailable(count) => {
                write!(f, "Set strategy Recreate or maxUnavailable: {count}, or make room for one more pod.")
            }
            OldPodsCure::Recreate => f.write_str("Set strategy Recreate, which stops them all first."),
            OldPodsCure::NoSurge => f.write_str("Set maxSurge: 0 and maxUnavailable: 1."),
            OldPodsCure::DeleteThem => f.write_str("To go on, delete its old pods."),
        }
    }
}

impl fmt::Display for Contradiction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (field, own, pinned) = match self {
            Contradiction::OnlyEmptyTerms => {
                return f.write_str(
                    "Its node affinity has only empty terms, and an empty term matches no node. Remove it.",
                );
            }
            Contradiction::WithinTerm(a, b) => {
                return write!(
                    f,
                    "Its node affinity contradicts itself: one term needs both {a} and {b}. \
                    Make them separate terms, which are ORed."
                );
            }
            Contradiction::SelectorAndAffinity(a, b) => {
                return write!(f, "Its nodeSelector {a} contradicts its node affinity {b}. Remove one of them.");
            }
            Contradiction::SelectorAndPin(own, pinned) => ("nodeSelector", own, pinned),
            Contradiction::AffinityAndPin(own, pinned) => ("node affinity", own, pinned),
        };
        write!(f, "Its {field} {own} contradicts the namespace's pin {pinned}. Remove it, or use another namespace.")
    }
}
