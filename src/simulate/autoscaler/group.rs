//! A set of nodes that an autoscaler can add to, whichever autoscaler that is.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cloud::Cloud;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::Labels;
use crate::model::node::{Node, NodeOrigin};
use crate::model::pod::PodClass;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::selector::Requirement;
use crate::model::taint::Taint;
use crate::snapshot::{NodeSet, Snapshot};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupName {
    pub kind: GroupKind,
    pub name: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    NodePool,
    /// One of cluster-autoscaler's.
    NodeGroup,
    /// One that the settings declare.
    ElasticPool,
    /// It stands for an autoscaler that cannot be read, and has no name.
    Unreadable,
}

pub struct NodeGroup {
    pub name: GroupName,
    pub shapes: Shapes,
    pub members: NodeSet,
    /// It adds no node for any pod.
    pub obstacle: Option<NoGrowth>,
    /// It may add nodes, but none is sure.
    pub doubt: Option<Doubt>,
    pub sure_room: Room,
    pub possible_room: Room,
    /// Nodes that are on their way already. They are sure unless other pods wait for them.
    pub incoming: u64,
}

impl NodeGroup {
    pub fn new(name: GroupName, shapes: Shapes, members: NodeSet) -> NodeGroup {
        let room = Room::default();
        NodeGroup {
            name,
            shapes,
            members,
            obstacle: None,
            doubt: None,
            sure_room: room.clone(),
            possible_room: room,
            incoming: 0,
        }
    }
}

/// What a group's new nodes can be like.
pub enum Shapes {
    /// Each is like one of these, as the pods need.
    Choice(Vec<Template>),
    /// Each is like one of these, and the autoscaler judges them all by whichever it picks.
    AnyOne(Vec<Template>),
    /// Each is made to order.
    Requirements(Box<Provisioner>),
}

#[derive(Clone, PartialEq)]
pub struct Template {
    pub node: Node,
    pub daemons: Vec<Arc<PodClass>>,
}

#[derive(Default)]
pub struct Provisioner {
    /// Every new node's labels meet these. Its zones are among them, if they are known.
    pub requirements: Vec<Requirement>,
    /// The labels that the pool itself puts on its nodes.
    pub labels: Labels,
    /// On AWS each zone has a second name, by which nodes are labelled too.
    pub zone_ids: BTreeMap<Text, Text>,
    pub taints: Vec<Taint>,
    /// `None` if any label may be one that its catalogue offers.
    pub cloud: Option<&'static Cloud>,
    /// Nodes that it has made and would make again, each with its capacity.
    pub witnesses: Vec<(Node, Resources)>,
    pub is_karpenter: bool,
}

/// How much more a group may add. What is not listed has no limit.
#[derive(Clone, Default)]
pub struct Room(pub Vec<Allowance>);

#[derive(Clone)]
pub struct Allowance {
    /// A resource's name, or `NODES`.
    pub resource: Text,
    pub limit: Quantity,
    pub left: i64,
}

pub const NODES: &str = "nodes";

impl Room {
    pub fn of_nodes(limit: u64, left: u64) -> Room {
        let [limit, left] = [limit, left].map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        Room(vec![Allowance { resource: NODES.into(), limit: Quantity::from_units(limit), left }])
    }

    /// The first limit that this many nodes, with this capacity in all, would pass.
    pub fn passed_by(&self, nodes: usize, capacity: &Resources) -> Option<&Allowance> {
        let amount = |resource: &str| if resource == NODES { nodes as i64 } else { capacity.get(resource) };
        self.0.iter().find(|allowance| allowance.left < 0 || amount(&allowance.resource) > allowance.left)
    }
}

/// How many nodes an earlier run has had the group add, and their capacity.
pub fn added_earlier(name: &str, members: &NodeSet, cluster: &Snapshot) -> (u64, Resources) {
    let (mut count, mut capacity) = (0, Resources::default());
    for node in members.ones() {
        if let NodeOrigin::AddedBy(added) = &cluster.nodes[node].origin
            && added.0 == name
        {
            count += 1;
            capacity.add(&added.1, 1);
        }
    }
    (count, capacity)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    Sure,
    Possible,
}

/// A node that a group could add for one pod, as often as its limits allow.
#[derive(Clone)]
pub struct Offer {
    pub group: usize,
    pub template: Template,
    pub size: Size,
    /// Each copy may have a value of its own for these labels.
    pub fresh_keys: Vec<Text>,
    /// Why the node is not sure to come, where that is not just its size or the group's limits.
    pub doubt: Option<Doubt>,
}

#[derive(Clone)]
pub enum Size {
    /// The group's nodes have this size, so their number is known.
    Fixed,
    /// The autoscaler picks the size, and this is one that it could pick.
    Picked { capacity: Resources, charge: Resources, holds_one_pod: bool },
    /// As large as a node could be. It counts against limits with only what its pods request.
    Largest,
}

/// Why a group adds no node for a pod, or too few.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoGrowth {
    NotReady,
    Static,
    BeingDeleted,
    AtLimit {
        resource: Text,
        limit: Quantity,
    },
    /// Karpenter makes no node for a pod that selects nodes by name.
    NamesNodes,
    Taint(Taint),
    /// None of its nodes would have a value of this label that the pod accepts.
    Label(Text),
    NodeAffinity,
    TooSmall(Text),
    HostPort,
    /// A new node would not meet the pod's spread, its affinity to other pods, or its volumes.
    OtherRules,
}

/// Why a group may or may not add what a pod needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// No node that it has, and no ordinary one, suits the pod.
    InstanceTypes,
    /// It depends on the sizes that are picked, or on the nodes that are coming and going.
    NearLimit,
    MinValues,
    FailingLaunches,
    NotReconciled,
    /// Karpenter tries all but the last node term only together with the pod's preferences.
    Preferences,
    /// Karpenter makes no node for a pod that must join another, even a DaemonSet's.
    MustShareNode,
    /// Karpenter spreads over this value of the key, where the pod cannot go.
    UnreachableDomain {
        key: Text,
        value: Text,
    },
    Unhealthy,
    BackedOff,
    LowPriority,
    /// It has no node, and nothing says what one would be like.
    Empty,
    /// Berth cannot tell which nodes are its own.
    Unmapped,
    MixedNodes,
    Sign(Sign),
}

/// What shows that there is an autoscaler which Berth cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Autopilot,
    AutoProvisioning,
    /// A GKE cluster that autoscales, where auto-provisioning does not show until it has made a pool.
    GkeAutoscaler,
    Fargate,
    CastAi,
    Ocean,
    /// The kind is forbidden or out of date.
    Unreadable(Kind),
    /// A dump has nodes that an autoscaler may manage, and leaves out this kind.
    Omitted(Kind),
    /// The status of cluster-autoscaler is old, or says that it is not running.
    StaleStatus,
    /// Cluster-autoscaler runs, and its status is in no trusted namespace.
    NoStatus,
}
