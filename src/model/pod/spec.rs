//! The parts of a pod's spec that bear on where it runs. Commands and environments are never read.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::Text;
use crate::model::labels::Labels;
use crate::model::pod::affinity::{Affinity, Spread};
use crate::model::resources::ResourceList;
use crate::model::storage::ClaimSpec;
use crate::model::taint::Toleration;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod spec")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: ResourceList,
    pub node_name: Text,
    pub node_selector: Labels,
    pub affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub topology_spread_constraints: Vec<Spread>,
    pub host_network: bool,
    pub priority: Option<i32>,
    pub priority_class_name: Text,
    pub preemption_policy: Text,
    pub runtime_class_name: Text,
    pub scheduler_name: Text,
    pub scheduling_gates: Vec<Named>,
    pub resource_claims: Vec<Named>,
    pub active_deadline_seconds: Option<i64>,
    #[serde(deserialize_with = "volumes_that_place")]
    pub volumes: Vec<Volume>,
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    pub fn all_containers_mut(&mut self) -> impl Iterator<Item = &mut Container> {
        self.containers.iter_mut().chain(&mut self.init_containers)
    }

    pub fn claim_names(&self) -> impl Iterator<Item = &Text> {
        self.volumes.iter().filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a container")]
pub struct Container {
    pub name: Text,
    pub image: Text,
    pub resources: Requirements,
    pub ports: Vec<Port>,
    pub restart_policy: Text,
}

impl Container {
    /// For an init container: it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, expecting = "a map with requests or limits")]
pub struct Requirements {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with containerPort")]
pub struct Port {
    pub container_port: i32,
    pub host_port: Option<i32>,
    pub protocol: Text,
    #[serde(rename = "hostIP")]
    pub host_ip: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a volume")]
pub struct Volume {
    pub name: Text,
    pub persistent_volume_claim: Option<ClaimReference>,
    pub ephemeral: Option<Box<Ephemeral>>,
    /// Any of the inline disks that two pods on a node cannot share.
    #[serde(rename = "iscsi", alias = "rbd", alias = "gcePersistentDisk", alias = "awsElasticBlockStore")]
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub inline_disk: Option<Named>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimReference {
    pub claim_name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ephemeral {
    pub volume_claim_template: ClaimTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    pub metadata: Named,
    pub spec: ClaimSpec,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Named>, D::Error> {
    Ok(Option::<IgnoredAny>::deserialize(deserializer)?.map(|_| Named { name: "disk".into() }))
}

fn volumes_that_place<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Volume>, D::Error> {
    let mut volumes = Vec::<Volume>::deserialize(deserializer)?;
    volumes.retain(|v| v.persistent_volume_claim.is_some() || v.ephemeral.is_some() || v.inline_disk.is_some());
    Ok(volumes)
}
