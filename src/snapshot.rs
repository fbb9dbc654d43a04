//! An immutable, indexed view of a cluster. Successive snapshots share all that did not change.

mod builder;
mod catalog;
mod coverage;
mod nodes;
mod pods;
mod topology;

use std::sync::Arc;

pub use builder::Builder;
pub use catalog::Catalog;
pub use coverage::Coverage;
pub use nodes::{NodeId, NodeIndex, NodeSet};
pub use pods::{Cohort, Load, Member, PodIndex, Scope};
pub use topology::Topology;

use crate::model::kind::Kind;
use crate::model::node::Node;
use crate::model::pod::PodClass;
use crate::model::version::Version;

/// A node name's number, which stays the same while any node or pod has that name.
type Slot = u32;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub version: Version,
    /// When it was current, in Unix seconds. A plain dump does not say.
    pub taken_at: Option<i64>,
    pub nodes: Arc<NodeIndex>,
    pub pods: PodIndex,
    pub catalog: Catalog,
}

impl Snapshot {
    pub fn load(&self, node: NodeId) -> &Load {
        self.pods.load(self.nodes.slot(node))
    }

    /// The node that a pod is bound to, unless that node is gone.
    pub fn node_of(&self, member: &Member) -> Option<NodeId> {
        self.nodes.in_slot(member.slot?).filter(|_| member.state.is_bound())
    }

    /// The node of each of the cohort's pods that occupies one.
    pub fn nodes_of<'a>(&'a self, cohort: &'a Cohort) -> impl Iterator<Item = NodeId> + 'a {
        cohort.members.iter().filter_map(|member| self.node_of(member))
    }

    /// Waiting pods that the scheduler has promised a node.
    pub fn nominated(&self) -> impl Iterator<Item = (NodeId, &Arc<PodClass>)> {
        self.pods.nominated().filter_map(|(slot, class)| Some((self.nodes.in_slot(slot)?, class)))
    }

    pub fn count(&self, kind: Kind) -> usize {
        match kind {
            Kind::Node => self.nodes.len(),
            Kind::Pod => self.pods.count(),
            _ => self.catalog.count(kind),
        }
    }

    /// The DaemonSet pods on a node, which a node like it would run too.
    pub fn daemons_on(&self, node: NodeId) -> Vec<Arc<PodClass>> {
        let is_daemon = |class: &&Arc<PodClass>| matches!(class.owner, Some((Kind::DaemonSet, _)));
        self.load(node).residents.iter().filter(is_daemon).cloned().collect()
    }

    /// This cluster with more nodes. The pods given with each take up its room, but no selector finds them.
    #[must_use]
    pub fn with_nodes(&self, added: Vec<(Node, Vec<Arc<PodClass>>)>) -> Snapshot {
        let mut grown = self.clone();
        let mut nodes: Vec<(Arc<Node>, Slot)> = self.nodes.entries().collect();
        nodes.extend(added.into_iter().map(|(node, residents)| (Arc::new(node), grown.pods.add_slot(residents))));
        nodes.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        grown.nodes = Arc::new(NodeIndex::new(nodes, &NodeIndex::default()));
        grown
    }
}
