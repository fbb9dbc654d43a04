//! What every controller is given, and what it gives back.

use std::rc::Rc;
use std::sync::Arc;

use super::own_pods::OwnPod;
use crate::model::pod::PodClass;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::Workload;
use crate::model::workload::strategy::Strategy;
use crate::simulate::PendingPod;
use crate::simulate::scheduler::CompiledId;
use crate::snapshot::NodeId;

/// What an old revision's next pod is like.
pub struct OldPod {
    pub pod: Rc<PendingPod>,
    /// Its template is no longer the stored one, whose node rules and spread stand in for its own.
    pub is_guess: bool,
}

/// Where the controller is heading.
pub struct Goal<'g> {
    pub workload: &'g Workload,
    /// The pod of the new template.
    pub pod: CompiledId,
    pub replicas: u64,
    pub former_replicas: Option<u64>,
    pub strategy: &'g Strategy,
    /// Makes the pod that an old ReplicaSet would create, given one of those that it has.
    pub old_pod: &'g dyn Fn(&Arc<PodClass>) -> Option<OldPod>,
    /// The template before admission, which a DaemonSet picks its nodes by.
    pub template: &'g PodSpec,
}

/// Where the controller came to rest.
#[derive(Default)]
pub struct AtRest {
    pub replicas: u64,
    /// The pods of the new template that run.
    pub pods: Vec<OwnPod>,
    pub placed: u64,
    pub stuck: Option<Stuck>,
    /// The stuck pod, if it is of an old template.
    pub stuck_pod: Option<CompiledId>,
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
