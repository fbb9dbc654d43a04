//! Claims, volumes and storage classes, as far as they tie a pod to nodes.

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::labels::Labels;
use crate::model::meta::{BETA_CLASS, BIND_COMPLETED, Meta};
use crate::model::pod::spec::Requirements;
use crate::model::quantity::Quantity;
use crate::model::resources::ResourceList;
use crate::model::selector::{LabelSelector, NodeSelector, NodeTerm, Requirement};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a PersistentVolumeClaim")]
pub struct Claim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: Phase,
}

impl Claim {
    pub fn is_bound(&self) -> bool {
        !self.spec.volume_name.is_empty() && self.metadata.annotation(BIND_COMPLETED).is_some()
    }

    /// `None` stands for the default class.
    pub fn class_name(&self) -> Option<&str> {
        self.metadata.annotation(BETA_CLASS).or(self.spec.storage_class_name.as_deref())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Vec<Text>,
    pub storage_class_name: Option<Text>,
    pub volume_name: Text,
    pub volume_mode: Text,
    pub selector: Option<LabelSelector>,
    pub resources: Requirements,
}

impl ClaimSpec {
    /// Only one pod in the cluster can use it at a time.
    pub fn is_exclusive(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Phase {
    pub phase: Text,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a PersistentVolume")]
pub struct PersistentVolume {
    pub metadata: Meta,
    pub spec: VolumeSpec,
    pub status: Phase,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub access_modes: Vec<Text>,
    pub capacity: ResourceList,
    pub storage_class_name: Text,
    pub volume_mode: Text,
    pub claim_ref: Option<ClaimKey>,
    pub node_affinity: VolumeAffinity,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClaimKey {
    pub namespace: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeAffinity {
    pub required: Option<NodeSelector>,
}

impl PersistentVolume {
    /// As a provisioner would make it, for the nodes that meet `reach`.
    pub fn made_for(claim: &Claim, reach: &[Requirement]) -> PersistentVolume {
        let Meta { namespace, name, .. } = &claim.metadata;
        let term = NodeTerm { match_expressions: reach.to_vec(), ..NodeTerm::default() };
        let required = (!reach.is_empty()).then(|| NodeSelector { node_selector_terms: vec![term] });
        let spec = VolumeSpec {
            access_modes: claim.spec.access_modes.clone(),
            capacity: claim.spec.resources.requests.clone(),
            volume_mode: claim.spec.volume_mode.clone(),
            node_affinity: VolumeAffinity { required },
            ..VolumeSpec::default()
        };
        let metadata = Meta { name: format!("{namespace}/{name}").into(), ..Meta::default() };
        PersistentVolume { metadata, spec, status: Phase::default() }.reserved_for(namespace, name)
    }

    #[must_use]
    pub fn reserved_for(mut self, namespace: &str, claim: &str) -> PersistentVolume {
        self.spec.claim_ref = Some(ClaimKey { namespace: namespace.into(), name: claim.into() });
        self
    }

    pub fn labels(&self) -> &Labels {
        &self.metadata.labels
    }

    pub fn size(&self) -> Quantity {
        self.spec.capacity.get("storage").copied().unwrap_or_default()
    }

    /// A released volume still names its former claim, but no claim of that name gets it again.
    pub fn is_unclaimed(&self) -> bool {
        matches!(self.status.phase.as_str(), "" | "Pending" | "Available") && self.metadata.deletion_timestamp.is_none()
    }

    pub fn is_reserved_for(&self, claim: &Claim) -> bool {
        let Meta { namespace, name, .. } = &claim.metadata;
        !name.is_empty()
            && self.spec.claim_ref.as_ref().is_some_and(|key| (&key.namespace, &key.name) == (namespace, name))
    }

    /// Whether an unbound claim of `class` could bind to it, if it is unclaimed.
    pub fn suits(&self, claim: &Claim, class: &str) -> bool {
        let wanted = &claim.spec;
        let is_eligible = self.spec.claim_ref.is_none()
            && self.spec.storage_class_name == class
            && wanted.selector.as_ref().is_none_or(|selector| selector.matches(self.labels()));
        (is_eligible || self.is_reserved_for(claim))
            && (wanted.volume_name.is_empty() || wanted.volume_name == self.metadata.name)
            && (self.spec.volume_mode == "Block") == (wanted.volume_mode == "Block")
            && wanted.resources.requests.get("storage").is_none_or(|size| *size <= self.size())
            && wanted.access_modes.iter().all(|mode| self.spec.access_modes.contains(mode))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a StorageClass")]
pub struct StorageClass {
    pub metadata: Meta,
    pub provisioner: Text,
    pub volume_binding_mode: Text,
    pub allowed_topologies: Vec<TopologyTerm>,
}

impl StorageClass {
    pub fn provisions(&self) -> bool {
        !self.provisioner.is_empty() && self.provisioner != "kubernetes.io/no-provisioner"
    }

    pub fn waits_for_pod(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyTerm {
    pub match_label_expressions: Vec<TopologyValues>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TopologyValues {
    pub key: Text,
    pub values: Vec<Text>,
}
