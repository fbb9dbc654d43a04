//! From the name of a cluster-autoscaler group to its nodes. The autoscaler asks the cloud, so these are conventions.

use crate::model::labels::{INSTANCE_TYPE, ZONE};
use crate::model::node::{Node, NodeOrigin};
use crate::model::selector::{Operator, Requirement};
use crate::snapshot::{NodeIndex, NodeSet};

pub const EKS_GROUP: &str = "eks.amazonaws.com/nodegroup";
pub const GKE_POOL: &str = "cloud.google.com/gke-nodepool";
pub const AKS_POOL: &str = "kubernetes.azure.com/agentpool";

/// Labels whose value is the group's whole name.
const NAME_LABELS: [&str; 7] = [
    "doks.digitalocean.com/node-pool-id",
    "k8s.scaleway.com/pool",
    "kubernetes.civo.com/civo-node-pool",
    "hcloud/node-group",
    "nodepool",
    "alpha.eksctl.io/nodegroup-name",
    INSTANCE_TYPE,
];

/// The name that people know the group by.
pub fn short_name(group: &str) -> &str {
    eks_group(group).or(gce_group(group).map(|(_, name)| name)).unwrap_or(group)
}

/// `eks-<group>-<uuid>`
fn eks_group(group: &str) -> Option<&str> {
    const UUID: usize = 36;
    let rest = group.strip_prefix("eks-")?;
    let (name, uuid) = rest.split_at_checked(rest.len().checked_sub(UUID)?)?;
    let is_uuid = uuid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_uuid { name.strip_suffix('-') } else { None }
}

/// The zone and the instance group in a GCE URL.
fn gce_group(group: &str) -> Option<(&str, &str)> {
    let (_, rest) = group.split_once("/zones/")?;
    rest.split_once("/instanceGroups/")
}

/// The first convention that finds any node decides. The caller checks the count against the autoscaler's.
pub fn nodes_of(group: &str, nodes: &NodeIndex) -> NodeSet {
    let labelled = |key: &str, value: &str| nodes.matching(&[Requirement::new(key, Operator::In, &[value])]);
    let those = |is_member: &dyn Fn(&Node) -> bool| {
        let mut set = nodes.none();
        set.extend(nodes.iter().enumerate().filter(|(_, node)| is_member(node)).map(|(id, _)| id));
        set
    };
    let by_convention = if let Some(name) = eks_group(group) {
        labelled(EKS_GROUP, name)
    } else if let Some((zone, name)) = gce_group(group) {
        let prefix = name.strip_suffix("grp").unwrap_or(name);
        those(&|node| node.name.starts_with(prefix) && node.labels.get(ZONE) == Some(zone))
    } else if group.starts_with("aks-") && group.ends_with("-vmss") {
        those(&|node| node.name.get(..group.len()).is_some_and(|start| start.eq_ignore_ascii_case(group)))
    } else if let Some(("MachineSet" | "MachineDeployment" | "MachinePool", name)) = group.split_once('/') {
        // A MachineSet is named after its MachineDeployment, and a Machine after its MachineSet, with one more word.
        those(&|node| node.machine == name || node.machine.rsplit_once('-').is_some_and(|(stem, _)| stem == name))
    } else if let Some((pool, size)) = group.split_once('/') {
        &labelled(AKS_POOL, pool) & &labelled(INSTANCE_TYPE, size)
    } else {
        let by_label = NAME_LABELS.iter().map(|key| labelled(key, group));
        let by_kops = group.split_once('.').map(|(name, _)| labelled("kops.k8s.io/instancegroup", name));
        let mut found = by_label.chain(by_kops);
        // Hetzner names its servers `<pool>-<hex>`.
        let by_name = || those(&|node| node.name.rsplit_once('-').is_some_and(|(pool, _)| pool == group));
        found.find(|set| !set.is_clear()).unwrap_or_else(by_name)
    };
    let name = short_name(group);
    &by_convention | &those(&|node| matches!(&node.origin, NodeOrigin::AddedBy(added) if added.0 == name))
}
