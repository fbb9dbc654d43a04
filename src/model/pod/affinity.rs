//! Affinity terms and topology spread constraints, in the shape that manifests give them.

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::labels::{HOSTNAME, Labels, ZONE};
use crate::model::selector::{LabelSelector, NodeSelector, NodeTerm, Operator};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with nodeAffinity, podAffinity or podAntiAffinity")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, expecting = "a map with required or preferred terms")]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<PreferredNodeTerm>,
}

impl NodeAffinity {
    pub fn required_terms(&self) -> &[NodeTerm] {
        self.required.as_ref().map_or(&[], |selector| &selector.node_selector_terms)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, expecting = "a map with weight and preference")]
pub struct PreferredNodeTerm {
    pub weight: i32,
    pub preference: NodeTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, expecting = "a map with required or preferred terms")]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Vec<PodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<PreferredPodTerm>,
}

impl PodAffinity {
    pub fn terms(&self) -> impl Iterator<Item = &PodTerm> {
        self.required.iter().chain(self.preferred.iter().map(|weighted| &weighted.pod_affinity_term))
    }

    pub fn terms_mut(&mut self) -> impl Iterator<Item = &mut PodTerm> {
        self.required.iter_mut().chain(self.preferred.iter_mut().map(|weighted| &mut weighted.pod_affinity_term))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with weight and podAffinityTerm")]
pub struct PreferredPodTerm {
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with labelSelector and topologyKey")]
pub struct PodTerm {
    pub label_selector: Option<LabelSelector>,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<LabelSelector>,
    pub topology_key: Text,
    pub match_label_keys: Vec<Text>,
    pub mismatch_label_keys: Vec<Text>,
}

impl PodTerm {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// It names no namespaces, so it looks only in its owner's.
    pub fn is_local(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }

    /// Turns the label keys into requirements, as the API server does when it creates the Pod.
    pub fn merge_label_keys(&mut self, pod: &Labels) {
        if let Some(selector) = &mut self.label_selector {
            selector.merge_keys(&self.match_label_keys, Operator::In, pod);
            selector.merge_keys(&self.mismatch_label_keys, Operator::NotIn, pod);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodePolicy {
    Honor,
    Ignore,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with maxSkew, topologyKey and whenUnsatisfiable")]
pub struct Spread {
    pub max_skew: i32,
    pub topology_key: Text,
    pub when_unsatisfiable: Unsatisfiable,
    pub label_selector: Option<LabelSelector>,
    pub min_domains: Option<i32>,
    pub node_affinity_policy: Option<NodePolicy>,
    pub node_taints_policy: Option<NodePolicy>,
    pub match_label_keys: Vec<Text>,
}

/// The keys and skews by which the scheduler spreads a pod that has no constraints.
pub const DEFAULT_SPREADING: [(&str, i32); 2] = [(HOSTNAME, 3), (ZONE, 5)];

impl Spread {
    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable == Unsatisfiable::DoNotSchedule
    }

    /// The selector of the pods that it counts. An empty one counts none.
    pub fn counted(&self) -> Option<&LabelSelector> {
        self.label_selector.as_ref().filter(|selector| !selector.is_empty())
    }
}
