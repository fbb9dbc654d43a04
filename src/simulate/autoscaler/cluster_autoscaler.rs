//! The groups in cluster-autoscaler's status, each with the nodes that it would copy.

use super::group::{self, Doubt, GroupKind, GroupName, NodeGroup, Room, Shapes, Template};
use super::membership::{self, GKE_POOL};
use crate::model::cluster_autoscaler::{AutoscalerStatus, GroupStatus};
use crate::model::kind::{AUTOSCALER_STATUS, Kind};
use crate::model::machine_group::MachineGroup;
use crate::model::node::NodeOrigin;
use crate::model::taint;
use crate::policy::Settings;
use crate::snapshot::{NodeId, NodeSet, Snapshot};

/// It rewrites its status every 10 s, and its FAQ takes three minutes to mean trouble.
const STALE_AFTER_SECONDS: i64 = 180;

/// Each status in a trusted namespace, with whether it says how things stand now.
pub fn statuses<'c>(
    cluster: &'c Snapshot,
    settings: &'c Settings,
) -> impl Iterator<Item = (&'c AutoscalerStatus, bool)> {
    let statuses =
        settings.autoscaler_namespaces.iter().filter_map(|name| cluster.catalog.get(name, AUTOSCALER_STATUS));
    statuses.map(|status: &AutoscalerStatus| {
        let age = cluster.taken_at.zip(status.updated).map_or(0, |(now, updated)| now - updated);
        (status, status.is_running && age <= STALE_AFTER_SECONDS && !cluster.catalog.is_unreadable(Kind::ConfigMap))
    })
}

pub fn groups(cluster: &Snapshot, settings: &Settings) -> Vec<NodeGroup> {
    let mut groups = Vec::new();
    for (status, _) in statuses(cluster, settings).filter(|(_, is_current)| *is_current) {
        groups.extend(status.groups.iter().map(|group| node_group(group, status.is_healthy, cluster)));
    }
    share_gke_headroom(&mut groups, cluster);
    groups
}

fn node_group(status: &GroupStatus, is_cluster_healthy: bool, cluster: &Snapshot) -> NodeGroup {
    let name = GroupName { kind: GroupKind::NodeGroup, name: membership::short_name(&status.name).into() };
    let mut members = membership::nodes_of(&status.name, &cluster.nodes);
    let real = members.ones().filter(|node| cluster.nodes[*node].origin == NodeOrigin::Cluster).count() as u64;
    let is_mapped = real == status.registered || cluster.has_lost_nodes && real < status.registered;
    let (added, _) = group::added_earlier(&name.name, &members, cluster);
    let lost = if is_mapped { status.registered - real } else { 0 };
    let is_leaving = |node: &NodeId| cluster.nodes[*node].taints.iter().any(|one| one.key == taint::TO_BE_DELETED);
    let leaving = members.ones().filter(is_leaving).count() as u64;

    let (shapes, mut doubt) = if status.registered > 0 && !is_mapped {
        // Whichever nodes it has, they are among these.
        members.clear();
        (Shapes::Choice(templates_of(&cluster.nodes.all(), cluster)), Some(Doubt::Unmapped))
    } else if real > 0 && status.ready > 0 {
        // A node that is still starting may not show its devices yet, so only a ready group has a sample.
        (Shapes::AnyOne(templates_of(&members, cluster)), None)
    } else if let Some(template) = declared_template(&status.name, cluster) {
        (Shapes::AnyOne(vec![template]), None)
    } else {
        (Shapes::Requirements(Box::default()), Some(Doubt::Empty))
    };
    if status.is_backed_off {
        doubt = Some(Doubt::BackedOff);
    } else if !status.is_healthy || !is_cluster_healthy {
        doubt = Some(Doubt::Unhealthy);
    }
    let room = |left: u64| Room::of_nodes(status.max_size, left.saturating_sub(added));
    NodeGroup {
        doubt,
        sure_room: room(status.max_size.saturating_sub(status.target)),
        possible_room: room((status.max_size.max(status.target) + leaving + lost).saturating_sub(status.ready)),
        incoming: if added == 0 { status.target.saturating_sub(status.registered) } else { 0 },
        ..NodeGroup::new(name, shapes, members)
    }
}

/// The distinct shapes among these nodes, as new nodes would have them. Those in working order come first.
pub fn templates_of(nodes: &NodeSet, cluster: &Snapshot) -> Vec<Template> {
    let is_in_order = |node: &NodeId| {
        let node = &cluster.nodes[*node];
        !node.cordoned && !node.taints.iter().any(|taint| taint.is_condition() && taint.blocks())
    };
    let has_one_in_order = nodes.ones().any(|node| is_in_order(&node));
    let mut seen = foldhash::HashSet::default();
    let mut templates = Vec::new();
    for id in nodes.ones().filter(|node| !has_one_in_order || is_in_order(node)) {
        let node = cluster.nodes[id].twin("");
        // Machines of one type differ by a few KiB of memory.
        let mut allocatable = node.allocatable.clone();
        allocatable.memory >>= 24;
        if seen.insert((node.labels.clone(), node.taints.clone(), allocatable, node.max_pods)) {
            templates.push(Template { node, daemons: cluster.daemons_on(id) });
        }
    }
    templates
}

/// Under Cluster API and on OpenShift, annotations say what a node of an empty group would be like.
fn declared_template(group: &str, cluster: &Snapshot) -> Option<Template> {
    let (kind, rest) = group.split_once('/')?;
    let (namespace, name) = rest.split_once('/')?;
    let machines: &MachineGroup = cluster.catalog.get_of_kind(Kind::named(kind)?, namespace, name)?;
    Some(Template { node: machines.template_node()?, daemons: Vec::new() })
}

/// A GKE pool with a total limit reports the same headroom in each of its zones, and the status does not say so.
fn share_gke_headroom(groups: &mut [NodeGroup], cluster: &Snapshot) {
    let pool_of = |group: &NodeGroup| cluster.nodes[group.members.minimum()?].labels.get(GKE_POOL);
    let pools: Vec<Option<&str>> = groups.iter().map(pool_of).collect();
    for (at, group) in groups.iter_mut().enumerate().filter(|(at, _)| pools[*at].is_some()) {
        let zones = pools.iter().filter(|pool| **pool == pools[at]).count() as i64;
        let earlier = pools[..at].iter().filter(|pool| **pool == pools[at]).count() as i64;
        for allowance in &mut group.sure_room.0 {
            allowance.left = (allowance.left + zones - 1 - earlier) / zones;
        }
    }
}
