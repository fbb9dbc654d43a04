//! What the cache keeps of a Node.

use std::hash::BuildHasher;

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::labels::{HOSTNAME, Labels};
use crate::model::resources::{PODS, ResourceList, Resources};
use crate::model::selector::Requirement;
use crate::model::taint::Taint;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: Text,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub allocatable: Resources,
    pub max_pods: i64,
    /// The `short_hash` of its `providerID`, by which a NodeClaim finds it.
    pub provider_id: Option<u32>,
    /// Under Cluster API, the namespace and name of its MachineSet. On OpenShift, of its Machine.
    pub machine: Text,
    pub origin: NodeOrigin,
    /// Each image name's `short_hash` with its size in KiB, sorted. Only scores read them.
    pub images: Box<[(u32, u32)]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum NodeOrigin {
    #[default]
    Cluster,
    WhatIf,
    /// A simulation had this node group add it. Its capacity counts against the group's limits.
    AddedBy(Box<(Text, Resources)>),
}

/// Nodes that an autoscaler adds to when pods are Pending.
#[derive(Clone, Debug)]
pub struct ElasticPool {
    pub name: Text,
    pub selector: Vec<Requirement>,
    pub max_nodes: usize,
    /// What a new node looks like when there is none to copy.
    pub new_node: Option<Node>,
}

pub fn short_hash(name: &str) -> u32 {
    foldhash::quality::FixedState::default().hash_one(name) as u32
}

impl Node {
    pub fn new(name: Text, labels: Labels, taints: Vec<Taint>, allocatable: &ResourceList) -> Node {
        let max_pods = allocatable.get(PODS).map_or(0, |pods| pods.units());
        Node { name, labels, taints, allocatable: allocatable.into(), max_pods, ..Node::default() }
    }

    /// A node that was made the same way, and has just joined. It mirrors cluster-autoscaler's `SanitizedNodeInfo`.
    #[must_use]
    pub fn twin(&self, name: &str) -> Node {
        Node {
            name: name.into(),
            labels: self.labels.with(HOSTNAME, name),
            taints: self.taints.iter().filter(|taint| !taint.is_condition()).cloned().collect(),
            origin: NodeOrigin::WhatIf,
            cordoned: false,
            allocatable: self.allocatable.clone(),
            max_pods: self.max_pods,
            ..Node::default()
        }
    }

    /// The same node under another name.
    #[must_use]
    pub fn renamed(&self, name: &str) -> Node {
        Node { name: name.into(), labels: self.labels.with(HOSTNAME, name), ..self.clone() }
    }

    pub fn image_bytes(&self, id: u32) -> Option<i64> {
        let at = self.images.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        Some(i64::from(self.images[at].1) << 10)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, expecting = "a Node")]
pub struct WireNode {
    pub metadata: NodeMeta,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeMeta {
    pub name: Text,
    labels: Labels,
    annotations: MachineAnnotations,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct MachineAnnotations {
    #[serde(rename = "cluster.x-k8s.io/cluster-namespace", skip_serializing_if = "Text::is_empty")]
    namespace: Text,
    #[serde(rename = "cluster.x-k8s.io/owner-name", skip_serializing_if = "Text::is_empty")]
    owner: Text,
    #[serde(rename = "machine.openshift.io/machine", skip_serializing_if = "Text::is_empty")]
    openshift: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct NodeSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
    #[serde(rename = "providerID")]
    provider_id: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Option<ResourceList>,
    capacity: ResourceList,
    images: Vec<Image>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Image {
    names: Vec<Text>,
    size_bytes: i64,
}

impl From<WireNode> for Node {
    fn from(WireNode { metadata, spec, status }: WireNode) -> Node {
        let sized = |image: &Image| u32::try_from(image.size_bytes >> 10).unwrap_or(0);
        let mut images: Box<[(u32, u32)]> = status
            .images
            .iter()
            .flat_map(|image| image.names.iter().map(|name| (short_hash(name), sized(image))))
            .collect();
        images.sort_unstable();
        let allocatable = status.allocatable.unwrap_or(status.capacity);
        let MachineAnnotations { namespace, owner, openshift } = metadata.annotations;
        Node {
            cordoned: spec.unschedulable,
            provider_id: (!spec.provider_id.is_empty()).then(|| short_hash(&spec.provider_id)),
            machine: if owner.is_empty() { openshift } else { namespace + "/" + &owner },
            images,
            ..Node::new(metadata.name, metadata.labels, spec.taints, &allocatable)
        }
    }
}
