//! Autoscalers that show in the API but cannot be read. Each might add any node at all.

use super::cluster_autoscaler::statuses;
use super::group::{Doubt, GroupKind, GroupName, NodeGroup, Shapes, Sign};
use super::membership::{AKS_POOL, EKS_GROUP, GKE_POOL};
use crate::model::karpenter::NODE_POOL;
use crate::model::kind::Kind;
use crate::model::selector::{LabelSelector, Operator, Requirement};
use crate::model::taint;
use crate::policy::Settings;
use crate::snapshot::{Coverage, NodeSet, Scope, Snapshot};

pub const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

pub fn groups(cluster: &Snapshot, settings: &Settings) -> Vec<NodeGroup> {
    let group = |(sign, members): (Sign, NodeSet)| {
        let name = GroupName { kind: GroupKind::Unreadable, name: Default::default() };
        NodeGroup {
            doubt: Some(Doubt::Sign(sign)),
            ..NodeGroup::new(name, Shapes::Requirements(Box::default()), members)
        }
    };
    let of_cluster = of_cluster(cluster, settings).map(|sign| (sign, cluster.nodes.none()));
    on_nodes(cluster, settings).into_iter().chain(of_cluster).map(group).collect()
}

/// Each with the nodes that show it. Those of a declared pool show nothing, since the operator has described it.
fn on_nodes(cluster: &Snapshot, settings: &Settings) -> Vec<(Sign, NodeSet)> {
    let nodes = &cluster.nodes;
    let labelled = |key: &str| nodes.topology(key).labelled().clone();
    let pools = nodes.topology(GKE_POOL);
    let mut auto_provisioned = nodes.none();
    for (domain, _) in pools.values().iter().enumerate().filter(|(_, pool)| pool.starts_with("nap-")) {
        pools.mark(domain, &mut auto_provisioned, true);
    }
    auto_provisioned.union_with(&labelled("cloud.google.com/compute-class"));
    let mut autopilot = nodes.none();
    autopilot.extend(pools.labelled().ones().filter(|node| nodes[*node].name.starts_with("gk3-")));

    let mut signs = vec![
        (Sign::Autopilot, autopilot),
        (Sign::AutoProvisioning, auto_provisioned),
        (Sign::Fargate, nodes.matching(&[Requirement::new(COMPUTE_TYPE, Operator::In, &["fargate"])])),
        (Sign::CastAi, labelled("provisioner.cast.ai/managed-by")),
        (Sign::Ocean, labelled("spotinst.io/node-lifecycle")),
    ];
    if cluster.catalog.coverage(Kind::NodePool) == Coverage::Omitted {
        signs.push((Sign::Omitted(Kind::NodePool), labelled(NODE_POOL)));
    }
    if cluster.catalog.coverage(Kind::ConfigMap) == Coverage::Omitted {
        // Karpenter's nodes on AKS have that cloud's label too.
        let mut managed = &(&labelled(EKS_GROUP) | &labelled(GKE_POOL)) | &labelled(AKS_POOL);
        managed.difference_with(&labelled(NODE_POOL));
        signs.push((Sign::Omitted(Kind::ConfigMap), managed));
    }
    if statuses(cluster, settings).next().is_none() {
        let mut marked = nodes.none();
        let is_autoscalers = |key: &str| [taint::TO_BE_DELETED, taint::DELETION_CANDIDATE].contains(&key);
        for (_, holders) in nodes.taints().iter().filter(|(taint, _)| is_autoscalers(&taint.key)) {
            marked.union_with(holders);
        }
        signs.push((Sign::NoStatus, marked));
    }
    for pool in &settings.elastic_pools {
        let declared = nodes.matching(&pool.selector);
        signs.iter_mut().for_each(|(_, shown_by)| shown_by.difference_with(&declared));
    }
    signs.retain(|(_, shown_by)| !shown_by.is_clear());
    signs
}

fn of_cluster(cluster: &Snapshot, settings: &Settings) -> Option<Sign> {
    if let Some(kind) = [Kind::NodePool, Kind::ConfigMap].into_iter().find(|kind| cluster.catalog.is_unreadable(*kind))
    {
        return Some(Sign::Unreadable(kind));
    }
    let current: Vec<bool> = statuses(cluster, settings).map(|(_, is_current)| is_current).collect();
    if current.contains(&false) {
        Some(Sign::StaleStatus)
    } else if current.is_empty() {
        (settings.elastic_pools.is_empty() && runs_cluster_autoscaler(cluster, settings)).then_some(Sign::NoStatus)
    } else {
        let is_gke = !cluster.nodes.topology(GKE_POOL).labelled().is_clear();
        (is_gke && settings.may_auto_provision).then_some(Sign::GkeAutoscaler)
    }
}

/// Any tenant can label a pod, so only one in a trusted namespace or of a system priority counts.
fn runs_cluster_autoscaler(cluster: &Snapshot, settings: &Settings) -> bool {
    const SYSTEM_PRIORITY: i32 = 2_000_000_000;
    let names =
        ["cluster-autoscaler", "aws-cluster-autoscaler", "azure-cluster-autoscaler", "clusterapi-cluster-autoscaler"];
    ["app", "k8s-app", "app.kubernetes.io/name"].into_iter().any(|key| {
        let selector = LabelSelector {
            match_expressions: vec![Requirement::new(key, Operator::In, &names)],
            ..LabelSelector::default()
        };
        cluster.pods.selected(&selector, Scope::Cluster).iter().any(|cohort| {
            settings.autoscaler_namespaces.contains(&cohort.class.namespace)
                || cohort.class.footprint.priority >= SYSTEM_PRIORITY
        })
    })
}
