//! The pools that the settings declare, for what cannot be read.

use super::cluster_autoscaler::templates_of;
use super::group::{Doubt, GroupKind, GroupName, NodeGroup, Provisioner, Room, Shapes, Template};
use crate::model::karpenter::NODE_POOL;
use crate::model::node::ElasticPool;
use crate::model::selector::Operator;
use crate::snapshot::Snapshot;

/// A pool takes the place of a group of its name that cannot be read, and gives way to one that can.
pub fn add_groups(groups: &mut Vec<NodeGroup>, cluster: &Snapshot, pools: &[ElasticPool]) {
    for pool in pools {
        let is_opaque = |group: &NodeGroup| matches!(group.doubt, Some(Doubt::Empty | Doubt::Unmapped));
        groups.retain(|group| !(is_opaque(group) && group.name.name == pool.name));
        let declared = node_group(pool, cluster);
        let mut unread = declared.members.clone();
        for group in groups.iter().filter(|group| group.name.kind != GroupKind::ElasticPool) {
            unread.difference_with(&group.members);
        }
        let names_node_pool = |group: &NodeGroup| {
            let mut wanted = pool.selector.iter().filter(|one| one.key == NODE_POOL && one.operator == Operator::In);
            group.name.kind == GroupKind::NodePool && wanted.any(|one| one.values == [group.name.name.clone()])
        };
        let is_read = unread.is_clear() && !declared.members.is_clear() || groups.iter().any(names_node_pool);
        if !is_read {
            groups.push(declared);
        }
    }
}

fn node_group(pool: &ElasticPool, cluster: &Snapshot) -> NodeGroup {
    let members = cluster.nodes.matching(&pool.selector);
    let mut templates = templates_of(&members, cluster);
    // A taint that only some of the pool's nodes have was put on them later.
    for template in &mut templates {
        template.node.taints.retain(|taint| members.ones().all(|node| cluster.nodes[node].taints.contains(taint)));
    }
    if templates.is_empty() {
        templates.extend(pool.new_node.iter().map(|node| Template { node: node.clone(), daemons: Vec::new() }));
    }
    let (shapes, doubt) = if templates.is_empty() {
        let provisioner = Provisioner { requirements: pool.selector.clone(), ..Provisioner::default() };
        (Shapes::Requirements(provisioner.into()), Some(Doubt::Empty))
    } else {
        (Shapes::Choice(templates), None)
    };
    let room = Room::of_nodes(pool.max_nodes as u64, pool.max_nodes.saturating_sub(members.count_ones(..)) as u64);
    let name = GroupName { kind: GroupKind::ElasticPool, name: pool.name.clone() };
    NodeGroup { doubt, sure_room: room.clone(), possible_room: room, ..NodeGroup::new(name, shapes, members) }
}
