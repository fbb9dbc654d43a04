//! Changes to the cluster that exist only for one answer.

use crate::model::namespace::Namespace;
use crate::model::pod::Pod;
use crate::snapshot::{Changes, NodeId, NodeSet, Snapshot};

pub fn with_namespace(cluster: &Snapshot, namespace: Namespace) -> Snapshot {
    cluster.with(&Changes { objects: vec![namespace.into()], ..Changes::default() })
}

/// More nodes like one that exists, each with its DaemonSet pods.
pub struct MoreNodes {
    pub like: NodeId,
    pub count: usize,
}

/// Adds and removes nodes. Also gives the pods that lose theirs.
pub fn with_nodes(cluster: &Snapshot, added: &[MoreNodes], removed: &NodeSet) -> (Snapshot, Vec<Pod>) {
    let mut changes = Changes::default();
    for (batch, MoreNodes { like, count }) in added.iter().enumerate() {
        let (model, daemons) = (&cluster.nodes[*like], cluster.daemons_on(*like));
        for number in 1..=*count {
            // No real node has a `+` in its name.
            let node = model.twin(&format!("{}{}{number}", model.name, "+".repeat(batch + 1)));
            changes.pods_added.extend(daemons.iter().map(|class| Pod::started(class.clone(), &node.name)));
            changes.nodes_added.push(node);
        }
    }
    if !removed.is_clear() {
        changes.nodes_removed = removed.ones().map(|node| cluster.nodes[node].name.clone()).collect();
        changes.pods_removed =
            cluster.pods_where(|member| cluster.node_of(member).is_some_and(|node| removed.contains(node)));
    }
    (cluster.with(&changes), changes.pods_removed)
}
