//! Karpenter's NodePools, NodeClaims and node classes.

use serde::{Deserialize, Serialize};

use super::Text;
use super::labels::Labels;
use super::meta::{Condition, Meta};
use super::resources::ResourceList;
use super::selector::{Operator, Requirement};
use super::taint::Taint;

pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub const INITIALIZED: &str = "karpenter.sh/initialized";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a NodePool")]
pub struct NodePool {
    pub metadata: Meta,
    pub spec: NodePoolSpec,
    pub status: NodePoolStatus,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodePoolSpec {
    pub template: NodeClaimTemplate,
    pub limits: ResourceList,
    pub weight: Option<i32>,
    /// If set, the pool holds this many nodes, and never grows for a pod.
    pub replicas: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeClaimTemplate {
    pub metadata: TemplateMeta,
    pub spec: NodeClaimTemplateSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TemplateMeta {
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaimTemplateSpec {
    pub node_class_ref: NodeClassRef,
    pub requirements: Vec<PoolRequirement>,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeClassRef {
    pub group: Text,
    pub kind: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolRequirement {
    pub key: Text,
    pub operator: Text,
    pub values: Vec<Text>,
    pub min_values: Option<u32>,
}

impl PoolRequirement {
    /// In Kubernetes' own operators, which lack `Gte` and `Lte`. `None` for one that Berth does not know.
    pub fn as_requirement(&self) -> Option<Requirement> {
        let moved_by =
            |step: i64| Some(vec![self.values.first()?.parse::<i64>().ok()?.checked_add(step)?.to_string().into()]);
        let (operator, values) = match self.operator.as_str() {
            "In" => (Operator::In, self.values.clone()),
            "NotIn" => (Operator::NotIn, self.values.clone()),
            "Exists" => (Operator::Exists, Vec::new()),
            "DoesNotExist" => (Operator::DoesNotExist, Vec::new()),
            "Gt" => (Operator::Gt, self.values.clone()),
            "Lt" => (Operator::Lt, self.values.clone()),
            "Gte" => (Operator::Gt, moved_by(-1)?),
            "Lte" => (Operator::Lt, moved_by(1)?),
            _ => return None,
        };
        Some(Requirement { key: self.key.clone(), operator, values })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodePoolStatus {
    /// The capacity of its nodes, which its limits count.
    pub resources: ResourceList,
    pub conditions: Vec<Condition>,
}

/// A node that Karpenter has asked for, and that may not have joined yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a NodeClaim")]
pub struct NodeClaim {
    pub metadata: Meta,
    pub spec: NodeClaimSpec,
    pub status: NodeClaimStatus,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeClaimSpec {
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaimStatus {
    pub node_name: Text,
    #[serde(rename = "providerID")]
    pub provider_id: Text,
    pub capacity: ResourceList,
    pub allocatable: ResourceList,
    pub conditions: Vec<Condition>,
}

/// An EC2NodeClass, or the NodeClass of EKS Auto Mode. Azure's class says nothing of zones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a node class")]
pub struct NodeClass {
    pub metadata: Meta,
    spec: NodeClassSpec,
    pub status: NodeClassStatus,
}

impl NodeClass {
    pub fn is_windows(&self) -> bool {
        self.spec.ami_family.starts_with("Windows")
            || self.spec.ami_selector_terms.iter().any(|term| term.alias.starts_with("windows"))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeClassSpec {
    ami_family: Text,
    ami_selector_terms: Vec<AmiSelectorTerm>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct AmiSelectorTerm {
    alias: Text,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeClassStatus {
    pub subnets: Vec<Subnet>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Subnet {
    pub zone: Text,
    #[serde(rename = "zoneID")]
    pub zone_id: Text,
}
