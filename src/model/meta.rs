//! Object metadata, and the annotations that Berth reads.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::Text;
use crate::model::labels::Labels;

pub const PREFIX: &str = "berth.dev/";
pub const APPLIED: &str = "berth.dev/applied";
pub const REPAIR_REQUESTED: &str = "berth.dev/repair-requested";
/// In a saved workload, it stands for the parts of the template that were left out.
pub const TEMPLATE_DIGEST: &str = "berth.dev/template-digest";
pub const STRICT_LABEL: &str = "berth.dev/strict";
pub const IN_TREE_PREFIX: &str = "scheduler.alpha.kubernetes.io/";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";

pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
pub const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
/// The annotations that say what a node of an empty group would be like.
pub const CAPACITY_PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io/";
pub const OPENSHIFT_CAPACITY: [&str; 4] = [
    "machine.openshift.io/vCPU",
    "machine.openshift.io/memoryMb",
    "machine.openshift.io/GPU",
    "machine.openshift.io/maxPods",
];

pub type Annotations = BTreeMap<Text, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with name, labels or annotations")]
pub struct Meta {
    pub name: Text,
    pub generate_name: Text,
    pub namespace: Text,
    pub labels: Labels,
    pub annotations: Option<Annotations>,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub owner_references: Vec<OwnerReference>,
    /// Large and seldom needed, so it is parsed on demand.
    #[serde(skip_serializing)]
    pub managed_fields: Option<Box<RawValue>>,
}

impl Meta {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.annotations.as_ref()?.get(key)?)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// Drops every annotation that the evaluator does not read: they can hold anything, secrets too.
    pub fn redact(&mut self) {
        const PREFIXES: [&str; 3] = [PREFIX, IN_TREE_PREFIX, CAPACITY_PREFIX];
        const KEYS: [&str; 7] =
            [REVISION, DESIRED_REPLICAS, BIND_COMPLETED, SELECTED_NODE, DEFAULT_CLASS, BETA_CLASS, LAST_UPDATED];
        let is_read = |key: &str| {
            PREFIXES.iter().any(|start| key.starts_with(start))
                || KEYS.contains(&key)
                || OPENSHIFT_CAPACITY.contains(&key)
        };
        self.annotations.iter_mut().for_each(|annotations| annotations.retain(|key, _| is_read(key)));
        self.managed_fields = None;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub controller: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Text,
    pub status: Text,
    pub reason: Text,
    /// Left as text: few conditions' times are read.
    pub last_transition_time: Option<Text>,
}
impl Condition {
    /// Whether the condition of this type is true or false. `None` if it is absent or `Unknown`.
    pub fn status_in(conditions: &[Condition], kind: &str) -> Option<bool> {
        match conditions.iter().find(|condition| condition.kind == kind)?.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }
}
