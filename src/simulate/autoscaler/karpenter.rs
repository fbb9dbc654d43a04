//! Karpenter's NodePools as node groups, and the pods that it makes no node for.

use std::collections::BTreeMap;

use super::cloud::{self, CLOUDS};
use super::group::{
    self, Allowance, Certainty, Doubt, GroupKind, GroupName, NODES, NoGrowth, NodeGroup, Provisioner, Room, Shapes,
    Template,
};
use super::label_sets;
use crate::model::Text;
use crate::model::karpenter::{CAPACITY_TYPE, INITIALIZED, NODE_POOL, NodeClaim, NodeClass, NodePool, ZONE_ID};
use crate::model::kind::Kind;
use crate::model::labels::{HOSTNAME, Labels, OS, ZONE};
use crate::model::meta::Condition;
use crate::model::node::{Node, NodeOrigin, short_hash};
use crate::model::pod::spec::PodSpec;
use crate::model::resources::{self, Resources};
use crate::model::selector::{self, Operator, Requirement};
use crate::model::taint;
use crate::snapshot::{NodeSet, Snapshot};

/// Nodes on their way come first, and then the pools in the order of `OrderByWeight`.
pub fn groups(cluster: &Snapshot) -> Vec<NodeGroup> {
    if cluster.catalog.is_unreadable(Kind::NodePool) {
        return Vec::new();
    }
    let mut pools: Vec<&NodePool> = cluster.catalog.within::<NodePool>("").collect();
    pools.sort_by_key(|pool| std::cmp::Reverse((pool.spec.weight.unwrap_or(0), &pool.metadata.name)));
    let claims: Vec<&NodeClaim> = cluster.catalog.within::<NodeClaim>("").collect();
    let mut groups: Vec<NodeGroup> = claims.iter().filter_map(|claim| on_its_way(claim, cluster)).collect();
    groups.extend(pools.into_iter().map(|pool| node_group(pool, &claims, cluster)));
    groups
}

fn node_of_claim(claim: &NodeClaim) -> Node {
    Node::new(Text::default(), claim.metadata.labels.clone(), claim.spec.taints.clone(), &claim.status.allocatable)
}

fn is_launched(claim: &NodeClaim) -> bool {
    claim.metadata.deletion_timestamp.is_none() && !claim.status.allocatable.is_empty()
}

/// A launched node that takes no pods yet. Karpenter counts it as room, and its pool's limits count it already.
fn on_its_way(claim: &NodeClaim, cluster: &Snapshot) -> Option<NodeGroup> {
    if !is_launched(claim) || Condition::status_in(&claim.status.conditions, "Initialized") == Some(true) {
        return None;
    }
    let provider_id = Some(short_hash(&claim.status.provider_id));
    let promised = Resources::from(&claim.status.allocatable);
    // An earlier run may have let it join, too.
    for node in
        cluster.nodes.iter().filter(|node| node.name == claim.status.node_name || node.provider_id == provider_id)
    {
        let is_starting = node.taints.iter().any(|taint| taint.blocks() && !claim.spec.taints.contains(taint));
        let awaits_devices = promised.others().any(|(name, count)| count > 0 && node.allocatable.get(name) == 0);
        if node.labels.get(INITIALIZED).is_some() || !is_starting && !awaits_devices {
            return None;
        }
    }
    let name = GroupName { kind: GroupKind::NodePool, name: claim.metadata.labels.get(NODE_POOL)?.into() };
    let template = Template { node: Node { provider_id, ..node_of_claim(claim) }, daemons: Vec::new() };
    let group = NodeGroup::new(name, Shapes::Choice(vec![template]), cluster.nodes.none());
    Some(NodeGroup { sure_room: Room::of_nodes(1, 0), possible_room: Room::of_nodes(1, 1), incoming: 1, ..group })
}

fn node_group(pool: &NodePool, claims: &[&NodeClaim], cluster: &Snapshot) -> NodeGroup {
    let name = &pool.metadata.name;
    let members = cluster.nodes.matching(&[Requirement::new(NODE_POOL, Operator::In, &[name])]);
    let own: Vec<&NodeClaim> =
        claims.iter().copied().filter(|one| one.metadata.labels.get(NODE_POOL) == Some(name)).collect();
    let mut provisioner =
        Provisioner { witnesses: witnesses(&own, &members, cluster), ..provisioner_of(pool, cluster) };
    // A node class has one operating system, so its nodes show it where the class cannot be read.
    if provisioner.witnesses.iter().any(|(node, _)| node.labels.get(OS) == Some("windows")) {
        provisioner.requirements.push(Requirement::new(OS, Operator::In, &["windows"]));
    }

    let conditions = &pool.status.conditions;
    let requirements = &pool.spec.template.spec.requirements;
    let doubt = if conditions.is_empty() {
        Some(Doubt::NotReconciled)
    } else if Condition::status_in(conditions, "NodeRegistrationHealthy") == Some(false) {
        Some(Doubt::FailingLaunches)
    } else if requirements.iter().any(|one| one.min_values > Some(1)) {
        Some(Doubt::MinValues)
    } else if requirements.iter().any(|one| one.as_requirement().is_none()) {
        Some(Doubt::InstanceTypes)
    } else {
        None
    };

    let (added, capacity) = group::added_earlier(name, &members, cluster);
    let sure_room = room(pool, added as i64, &capacity);
    // Karpenter may pack earlier workloads far tighter than the nodes that stand in for its choice.
    let mut taken = requested_on_added_nodes(&members, cluster);
    // The capacity of a node that is leaving returns to the limit.
    let is_leaving = |claim: &&NodeClaim| match cluster.nodes.named(&claim.status.node_name) {
        Some(node) => cluster.nodes[node].taints.iter().any(|one| one.key == taint::DISRUPTED),
        None => cluster.has_lost_nodes,
    };
    let leaving: Vec<&NodeClaim> = own.into_iter().filter(is_leaving).collect();
    leaving.iter().for_each(|claim| taken.add(&Resources::from(&claim.status.capacity), -1));
    let possible_room = room(pool, -(leaving.len() as i64), &taken);

    let name = GroupName { kind: GroupKind::NodePool, name: name.clone() };
    let group = NodeGroup::new(name, Shapes::Requirements(provisioner.into()), members);
    NodeGroup { obstacle: obstacle(pool), doubt, sure_room, possible_room, ..group }
}

fn requested_on_added_nodes(members: &NodeSet, cluster: &Snapshot) -> Resources {
    let added = members.ones().filter(|node| matches!(cluster.nodes[*node].origin, NodeOrigin::AddedBy(_)));
    let mut requested = Resources::default();
    for pod in added.flat_map(|node| &cluster.load(node).residents).filter(|pod| !pod.is_daemon()) {
        requested.add(&pod.footprint.requests, 1);
    }
    requested
}

fn obstacle(pool: &NodePool) -> Option<NoGrowth> {
    let conditions = &pool.status.conditions;
    if pool.metadata.deletion_timestamp.is_some() {
        Some(NoGrowth::BeingDeleted)
    } else if pool.spec.replicas.is_some() {
        Some(NoGrowth::Static)
    } else if !conditions.is_empty() && Condition::status_in(conditions, "Ready") != Some(true) {
        Some(NoGrowth::NotReady)
    } else {
        None
    }
}

/// What is left of the pool's limits with this many more nodes, of this capacity in all.
fn room(pool: &NodePool, nodes: i64, capacity: &Resources) -> Room {
    let allowance = |(resource, limit): (&Text, _)| {
        let used = pool.status.resources.get(resource).map_or(0, |used| resources::rounded(resource, *used));
        let more = if resource == NODES { nodes } else { capacity.get(resource) };
        let left = resources::rounded(resource, limit).saturating_sub(used).saturating_sub(more);
        Allowance { resource: resource.clone(), limit, left }
    };
    Room(pool.spec.limits.iter().map(|(resource, limit)| allowance((resource, *limit))).collect())
}

/// Mirrors `NewNodeClaimTemplate`.
fn provisioner_of(pool: &NodePool, cluster: &Snapshot) -> Provisioner {
    let template = &pool.spec.template;
    let class = &template.spec.node_class_ref;
    let mut requirements: Vec<Requirement> =
        template.spec.requirements.iter().filter_map(|one| one.as_requirement()).collect();
    requirements.extend(selector::equalities(&template.metadata.labels));
    requirements.push(Requirement::new(NODE_POOL, Operator::In, &[&pool.metadata.name]));
    let class_label = format!("{}/{}", class.group, class.kind.to_ascii_lowercase());
    requirements.push(Requirement::new(&class_label, Operator::In, &[&class.name]));

    let kind =
        Kind::of(&format!("{}/v1", class.group), &class.kind).filter(|kind| !cluster.catalog.is_unreadable(*kind));
    let node_class = kind.and_then(|kind| cluster.catalog.get_of_kind::<NodeClass>(kind, "", &class.name));
    let subnets = node_class.map_or(&[][..], |class| &class.status.subnets);
    let allows_id = |id: &str| {
        id.is_empty() || requirements.iter().filter(|one| one.key == ZONE_ID).all(|one| one.accepts(Some(id)))
    };
    let usable = subnets.iter().filter(|subnet| !subnet.zone.is_empty() && allows_id(&subnet.zone_id));
    let zones: Vec<&str> = usable.map(|subnet| subnet.zone.as_str()).collect();
    if node_class.is_some_and(NodeClass::is_windows) {
        requirements.push(Requirement::new(OS, Operator::In, &["windows"]));
    }
    if !zones.is_empty() {
        requirements.push(Requirement::new(ZONE, Operator::In, &zones));
    }
    for requirement in &mut requirements {
        requirement.key = cloud::normalized(&requirement.key).into();
    }
    let named = subnets.iter().filter(|subnet| !subnet.zone_id.is_empty());
    let mut zone_ids: BTreeMap<Text, Text> =
        named.map(|subnet| (subnet.zone.clone(), subnet.zone_id.clone())).collect();
    if zone_ids.is_empty() {
        let of_node = |node: &Node| Some((node.labels.get(ZONE)?.into(), node.labels.get(ZONE_ID)?.into()));
        zone_ids
            .extend(cluster.nodes.topology(ZONE_ID).labelled().ones().filter_map(|node| of_node(&cluster.nodes[node])));
    }
    Provisioner {
        requirements,
        labels: template.metadata.labels.clone(),
        zone_ids,
        taints: template.spec.taints.clone(),
        cloud: CLOUDS.iter().find(|cloud| cloud.class_group == class.group),
        witnesses: Vec::new(),
        is_karpenter: true,
    }
}

/// One node of each shape that the pool has launched and that has not drifted from it.
fn witnesses(claims: &[&NodeClaim], members: &NodeSet, cluster: &Snapshot) -> Vec<(Node, Resources)> {
    let mut seen = foldhash::HashSet::default();
    let mut is_new = |node: &Node| seen.insert(label_sets::shape_of(&node.labels));
    let mut witnesses = Vec::new();
    for claim in claims {
        let node = node_of_claim(claim);
        if is_launched(claim)
            && Condition::status_in(&claim.status.conditions, "Drifted") != Some(true)
            && is_new(&node)
        {
            witnesses.push((node, Resources::from(&claim.status.capacity)));
        }
    }
    // A dump may have the nodes without their claims.
    let has_claims = !cluster.catalog.may_lack(Kind::NodeClaim);
    for node in members.ones().map(|node| &cluster.nodes[node]) {
        if !has_claims && node.origin == NodeOrigin::Cluster && is_new(node) {
            // A quarter is more than any cloud reserves.
            let mut capacity = node.allocatable.clone();
            capacity.cpu = (capacity.cpu + 999) / 1000 * 1000;
            capacity.memory += capacity.memory / 3;
            witnesses.push((node.twin(""), capacity));
        }
    }
    // A capacity reservation holds a fixed number of machines, which the pool does not show.
    witnesses.retain(|(node, _)| node.labels.get(CAPACITY_TYPE) != Some("reserved"));
    witnesses.sort_by_key(|(_, capacity)| (capacity.cpu, capacity.memory));
    witnesses
}

/// Mirrors `Provisioner.Validate`.
pub fn ignores(spec: &PodSpec) -> bool {
    let names_nodes = |term: &selector::NodeTerm| {
        !term.match_fields.is_empty() || term.match_expressions.iter().any(|one| one.key == HOSTNAME)
    };
    spec.node_selector.get(HOSTNAME).is_some() || spec.affinity.node_affinity.required_terms().iter().any(names_nodes)
}

/// `nextDomainAffinity` counts only the pods that exist, and a new node has none.
pub fn must_share_node(spec: &PodSpec, own_labels: &Labels) -> bool {
    spec.affinity.pod_affinity.required.iter().any(|term| term.topology_key == HOSTNAME && !term.selects(own_labels))
}

/// Whether the pod has a preference that a new node can fail to meet. Any new node is a new host.
pub fn has_binding_preference(spec: &PodSpec) -> bool {
    let affinity = &spec.affinity;
    let apart = affinity.pod_anti_affinity.preferred.iter().map(|term| &term.pod_affinity_term.topology_key);
    let soft = spec.topology_spread_constraints.iter().filter(|spread| !spread.is_hard());
    !affinity.node_affinity.preferred.is_empty()
        || !affinity.pod_affinity.preferred.is_empty()
        || apart.chain(soft.map(|spread| &spread.topology_key)).any(|key| key != HOSTNAME)
}

/// Whether a preference could keep Karpenter from making a node that it would make for `spec` otherwise.
///
/// `Preferences.Relax` drops required node terms before any preference, so only the last term is tried without them.
pub fn preferences_stop_scale_up(spec: &PodSpec, cluster: &Snapshot) -> bool {
    let terms = spec.affinity.node_affinity.required_terms();
    let pools = || cluster.catalog.within::<NodePool>("").filter(|pool| obstacle(pool).is_none());
    let can_meet = |term: &selector::NodeTerm| {
        let wanted = label_sets::wanted_by(spec, Some(term));
        pools().map(|pool| provisioner_of(pool, cluster)).any(|pool| {
            pool.taints.iter().all(|one| !one.blocks() || taint::is_tolerated(one, &spec.tolerations))
                && label_sets::of(&pool, &wanted, &Default::default(), Certainty::Possible).is_ok()
        })
    };
    terms.split_last().is_some_and(|(last, earlier)| earlier.iter().any(can_meet) && !can_meet(last))
}
