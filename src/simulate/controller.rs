//! The workload controllers: in what order each kind creates and deletes pods.

mod daemon_set;
mod deployment;
pub mod own_pods;
mod stateful_set;

use std::rc::Rc;

use crate::model::kind::Kind;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::Workload;
use crate::model::workload::strategy::Strategy;
use crate::simulate::PendingPod;
use crate::simulate::scheduler::occupancy::ClassId;
use crate::simulate::scheduler::{CompiledId, Scheduler};
use crate::snapshot::NodeId;

/// One of the workload's own pods.
#[derive(Clone, Copy)]
pub struct OwnPod {
    pub class_id: ClassId,
    /// `None` while it is Pending.
    pub node: Option<NodeId>,
    pub ready: bool,
    /// 0 for the new template, then from the oldest to the newest.
    pub revision: usize,
    pub ordinal: Option<u64>,
}

/// What an old revision's next pod is like.
pub struct OldPod {
    pub pod: Rc<PendingPod>,
    /// Its template is no longer the stored one, whose node rules and spread stand in for its own.
    pub is_guess: bool,
}

/// Where the controller is heading.
pub struct Goal<'g> {
    pub workload: &'g Workload,
    pub plan: CompiledId,
    pub replicas: u64,
    pub former_replicas: Option<u64>,
    pub strategy: &'g Strategy,
    /// Makes the pod that an old ReplicaSet would create, given one of those that it has.
    pub old_pod: &'g dyn Fn(&Scheduler<'_>, ClassId) -> Option<OldPod>,
    /// The template before admission, which a DaemonSet picks its nodes by.
    pub template: &'g PodSpec,
}

/// Where it came to rest.
#[derive(Default)]
pub struct Progress {
    pub replicas: u64,
    /// The pods of the new template that run.
    pub pods: Vec<OwnPod>,
    pub placed: u64,
    pub stuck: Option<Stuck>,
    /// The stuck pod's plan, if it is of an old template.
    pub stuck_plan: Option<CompiledId>,
    /// The counts or the evictions rest on an order, a timing or a template that Berth cannot know.
    pub is_estimate: bool,
    /// There were pods of another template to replace.
    pub is_rollout: bool,
    /// Old pods that still run.
    pub old_running: u64,
    /// At some point a new pod had to wait for an old one to go.
    pub was_tight: bool,
    pub waits_for_retry: bool,
    /// The old pods' required anti-affinity selects the new ones.
    pub old_repel_new: bool,
}

pub enum Stuck {
    /// No node takes the next pod. A StatefulSet's has a name.
    NoNode(String),
    /// A DaemonSet's pods do not fit on these nodes.
    OnNodes(Vec<NodeId>),
    /// The API server refuses the next pod, by a quota or otherwise.
    Refused,
    /// A StatefulSet waits for this old pod, which will never be ready.
    Behind(String),
    /// A Deployment with strategy Recreate does nothing until it has this replica count again.
    Frozen(u64),
}

impl OwnPod {
    fn started(scheduler: &Scheduler<'_>, plan: CompiledId, node: NodeId) -> OwnPod {
        OwnPod {
            class_id: scheduler.compiled[plan].class_id,
            node: Some(node),
            ready: true,
            revision: 0,
            ordinal: None,
        }
    }
}

/// `pods` are sorted by revision.
pub fn converge(scheduler: &mut Scheduler<'_>, goal: &Goal<'_>, pods: Vec<OwnPod>) -> Progress {
    let is_rollout = goal.replicas > 0 && pods.iter().any(|pod| pod.revision > 0);
    let (neighbours, new) = (scheduler.neighbours, &scheduler.compiled[goal.plan].pod.class);
    let old_repel_new =
        pods.chunk_by(|a, b| a.revision == b.revision).filter(|pods| pods[0].revision > 0).any(|pods| {
            let old = scheduler.occupancy.class(pods[0].class_id);
            old.footprint.anti_affinity.required.iter().any(|term| neighbours.is_selected_by(term, old, new))
        });
    let progress = match goal.workload.kind {
        Kind::StatefulSet => stateful_set::converge(scheduler, goal, pods),
        Kind::DaemonSet => daemon_set::converge(scheduler, goal, pods),
        // A Job's pods, or one bare Pod, start all at once, as a new Deployment's do.
        _ => deployment::converge(scheduler, goal, pods),
    };
    Progress { is_rollout, old_repel_new, ..progress }
}
