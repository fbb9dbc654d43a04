//! Applies objects other than workloads, as `kubectl apply` would: what controllers have written stays.

use std::collections::BTreeMap;

use serde_json::Value;

use super::namespace::{self, NamespaceReview};
use crate::decision::Context;
use crate::model::Text;
use crate::model::namespace::Namespace;
use crate::model::node::Node;
use crate::model::object::{Cached, Object};
use crate::model::quota::Quota;
use crate::model::storage::{Claim, PersistentVolume};
use crate::policy::{NamespacePolicy, Settings};
use crate::snapshot::{Changes, Snapshot};

/// Each object comes with its manifest, which shows the fields that were left out.
/// Gives the cluster with them, and the webhook's answer to each Namespace.
pub fn apply(
    objects: Vec<(Object, &Value)>,
    cluster: &Snapshot,
    settings: &Settings,
) -> (Snapshot, Vec<(Text, NamespaceReview)>) {
    let (mut changes, mut namespaces) = (Changes::default(), Vec::new());
    let mut nodes = BTreeMap::<Text, Node>::new();
    for (mut object, manifest) in objects {
        let (catalog, namespace, name) = (&cluster.catalog, object.key.namespace.as_str(), object.key.name.as_str());
        match &mut object.record {
            Some(Cached::PersistentVolumeClaim(_)) if catalog.get::<Claim>(namespace, name).is_some() => {}
            Some(Cached::PersistentVolume(_)) if catalog.get::<PersistentVolume>("", name).is_some() => {}
            Some(Cached::Namespace(given)) => namespaces.push((Namespace::clone(given), manifest)),
            Some(Cached::Node(given)) => {
                let stored = nodes.get(name).or_else(|| Some(&cluster.nodes[cluster.nodes.named(name)?]));
                let merged =
                    stored.map_or_else(|| Node::clone(given), |stored| node_applied_over(stored, given, manifest));
                nodes.insert(merged.name.clone(), merged);
            }
            Some(Cached::ResourceQuota(quota)) => {
                if let Some(stored) = catalog.get::<Quota>(namespace, name) {
                    quota.status = stored.status.clone();
                }
                changes.objects.push(object);
            }
            _ => changes.objects.push(object),
        }
    }
    changes.nodes_added = nodes.into_values().collect();

    let (mut cluster, mut reviews) = (cluster.with(&changes), Vec::new());
    for (given, manifest) in namespaces {
        let namespace_policy = NamespacePolicy::named(&given.name, &cluster, settings);
        let merged = namespace_applied_over(&namespace_policy.namespace, &given, manifest);
        let stored = cluster.catalog.get::<Namespace>("", &given.name);
        let review = namespace::review(&merged, stored, &Context::new(&namespace_policy, Some(&cluster), settings));
        cluster = super::what_if::with_namespace(
            &cluster,
            if review.denial.is_none() { merged } else { namespace_policy.namespace },
        );
        reviews.push((given.name, review));
    }
    (cluster, reviews)
}

fn namespace_applied_over(stored: &Namespace, given: &Namespace, manifest: &Value) -> Namespace {
    let mut merged = stored.clone();
    merged.labels = stored.labels.iter().chain(given.labels.iter()).collect();
    // A null in the manifest removes the annotation.
    merged.annotations.retain(|key, _| manifest["metadata"]["annotations"].get(key.as_str()).is_none());
    merged.annotations.extend(given.annotations.clone());
    merged
}

fn node_applied_over(stored: &Node, given: &Node, manifest: &Value) -> Node {
    let (spec, status) = (&manifest["spec"], &manifest["status"]);
    let has_size = status["allocatable"].is_object() || status["capacity"].is_object();
    let mut merged = if has_size { given.clone() } else { stored.clone() };
    let kept = stored.labels.iter().filter(|(key, _)| manifest["metadata"]["labels"].get(key).is_none());
    merged.labels = kept.chain(given.labels.iter()).collect();
    merged.taints = if spec.get("taints").is_some() { given.taints.clone() } else { stored.taints.clone() };
    merged.cordoned = if spec.get("unschedulable").is_some() { given.cordoned } else { stored.cordoned };
    merged
}
