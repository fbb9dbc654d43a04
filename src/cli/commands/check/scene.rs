//! Applies what the input has besides workloads, as `kubectl apply` would: what controllers have written stays.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::rehearsal::Rehearsal;
use crate::cli::manifests::Manifest;
use crate::cli::terminal;
use crate::decision;
use crate::model::Text;
use crate::model::namespace::Namespace;
use crate::model::node::Node;
use crate::model::object::{Cached, Object};
use crate::model::quota::Quota;
use crate::model::storage::{Claim, PersistentVolume};
use crate::policy::NamespacePolicy;
use crate::snapshot::Snapshot;

/// The webhook's answer to a Namespace.
pub struct Review {
    pub name: Text,
    pub denial: Option<String>,
    pub warnings: Vec<String>,
}

impl Rehearsal<'_> {
    /// Each object counts wherever it stands in the input.
    pub fn set_the_scene(
        &mut self,
        manifests: &[Manifest],
        fallback: &str,
        used: &BTreeSet<Text>,
    ) -> Result<Vec<Review>> {
        let mut reviews = Vec::new();
        for manifest in manifests.iter().filter(|manifest| manifest.workload.is_none()) {
            let Some(kind) = manifest.kind else { continue };
            let cluster = self.builder.freeze();
            let mut object = Object::decode(kind, &manifest.object.to_string(), fallback, cluster.version)?;
            let (catalog, namespace, name) =
                (&cluster.catalog, object.key.namespace.as_str(), object.key.name.as_str());
            match &mut object.record {
                Some(Cached::PersistentVolumeClaim(_)) if catalog.get::<Claim>(namespace, name).is_some() => continue,
                Some(Cached::PersistentVolume(_)) if catalog.get::<PersistentVolume>("", name).is_some() => continue,
                Some(Cached::ResourceQuota(quota)) => {
                    quota.status = catalog.get::<Quota>(namespace, name).unwrap_or(quota).status.clone();
                }
                Some(Cached::Node(given)) if let Some(stored) = cluster.nodes.named(name) => {
                    **given = applied_over(&cluster.nodes[stored], given, &manifest.object);
                }
                Some(Cached::Namespace(given)) => {
                    reviews.push(self.apply_namespace(given, &manifest.object, &cluster));
                    continue;
                }
                _ => {}
            }
            self.builder.apply(object);
        }
        let cluster = self.builder.freeze();
        for name in used.iter().filter(|name| cluster.catalog.get::<Namespace>("", name).is_none()) {
            terminal::note(&format!("there is no namespace {name} yet, so it is taken to have no annotations"));
            self.builder.apply(Namespace::named(name).into());
        }
        Ok(reviews)
    }

    fn apply_namespace(&mut self, given: &Namespace, raw: &Value, cluster: &Snapshot) -> Review {
        let home = NamespacePolicy::named(&given.name, cluster, self.settings);
        let mut merged = home.namespace.clone();
        merged.labels = merged.labels.iter().chain(given.labels.iter()).collect();
        merged.annotations.retain(|key, _| raw["metadata"]["annotations"].get(key.as_str()).is_none());
        merged.annotations.extend(given.annotations.clone());
        let old = cluster.catalog.get::<Namespace>("", &given.name);
        let (denial, warnings) =
            decision::review_namespace(&merged, old, &decision::Context::new(&home, cluster, self.settings));
        self.builder.apply(if denial.is_none() { merged } else { home.namespace }.into());
        Review { name: given.name.clone(), denial, warnings }
    }
}

fn applied_over(stored: &Node, given: &Node, raw: &Value) -> Node {
    let (spec, status) = (&raw["spec"], &raw["status"]);
    let kept = stored.labels.iter().filter(|(key, _)| raw["metadata"]["labels"].get(key).is_none());
    Node {
        labels: kept.chain(given.labels.iter()).collect(),
        taints: if spec.get("taints").is_some() { &given.taints } else { &stored.taints }.clone(),
        cordoned: if spec.get("unschedulable").is_some() { given.cordoned } else { stored.cordoned },
        ..if status["allocatable"].is_object() || status["capacity"].is_object() { given } else { stored }.clone()
    }
}
