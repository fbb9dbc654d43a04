//! Taints and tolerations.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Text;

pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// An autoscaler is draining the node.
pub const TO_BE_DELETED: &str = "ToBeDeletedByClusterAutoscaler";
pub const DISRUPTED: &str = "karpenter.sh/disrupted";
pub const DELETION_CANDIDATE: &str = "DeletionCandidateOfClusterAutoscaler";
/// The taints that installers put on control-plane nodes.
pub const CONTROL_PLANE: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/etcd",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    /// On a toleration, every effect.
    #[default]
    #[serde(rename = "")]
    Any,
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, expecting = "a map with key, value and effect")]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

impl Taint {
    pub fn blocks(&self) -> bool {
        matches!(self.effect, Effect::NoSchedule | Effect::NoExecute)
    }

    /// Set by Kubernetes or an autoscaler for a node's state, rather than by an operator for its purpose.
    pub fn is_condition(&self) -> bool {
        const PREFIXES: [&str; 6] = [
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            "readiness.k8s.io/",
            "ignore-taint.cluster-autoscaler.kubernetes.io/",
            "startup-taint.cluster-autoscaler.kubernetes.io/",
            "status-taint.cluster-autoscaler.kubernetes.io/",
        ];
        const KEYS: [&str; 6] = [
            TO_BE_DELETED,
            DELETION_CANDIDATE,
            DISRUPTED,
            "karpenter.sh/unregistered",
            "cloud.google.com/impending-node-termination",
            "NodeWithImpairedVolumes",
        ];
        PREFIXES.iter().any(|prefix| self.key.starts_with(prefix)) || KEYS.contains(&self.key.as_str())
    }
}

/// `kubectl taint` syntax.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.key.is_empty() { "every taint" } else { &self.key })?;
        if !self.value.is_empty() {
            write!(f, "={}", self.value)?;
        }
        if self.effect == Effect::Any { Ok(()) } else { write!(f, ":{:?}", self.effect) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TolerationOperator {
    #[default]
    #[serde(alias = "")]
    Equal,
    Exists,
    Gt,
    Lt,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with key, operator, value and effect")]
pub struct Toleration {
    pub key: Text,
    pub operator: TolerationOperator,
    pub value: Text,
    pub effect: Effect,
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn exists(key: &str, effect: Effect) -> Self {
        Toleration { key: key.into(), operator: TolerationOperator::Exists, effect, ..Toleration::default() }
    }

    /// The narrowest toleration of `taint`.
    pub fn of(taint: &Taint) -> Self {
        Toleration { key: taint.key.clone(), value: taint.value.clone(), effect: taint.effect, ..Toleration::default() }
    }

    pub fn reaches(&self, key: &str, effect: Effect) -> bool {
        (self.key.is_empty() || self.key == key) && (self.effect == Effect::Any || self.effect == effect)
    }

    /// Mirrors `Toleration.ToleratesTaint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.reaches(&taint.key, taint.effect)
            && match self.operator {
                TolerationOperator::Exists => true,
                TolerationOperator::Equal => self.value == taint.value,
                _ => false,
            }
    }

    /// Whether it tolerates all that `other` does, for at least as long. It mirrors `isSuperset` in
    /// pkg/util/tolerations.
    pub fn covers(&self, other: &Toleration) -> bool {
        let lasts = self.toleration_seconds.is_none_or(|own| other.toleration_seconds.is_some_and(|its| own >= its));
        let same_value = self.operator == other.operator && self.value == other.value;
        lasts && self.reaches(&other.key, other.effect) && (self.operator == TolerationOperator::Exists || same_value)
    }
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Taint { key: self.key.clone(), value: self.value.clone(), effect: self.effect }.fmt(f)
    }
}

pub fn is_tolerated(taint: &Taint, tolerations: &[Toleration]) -> bool {
    tolerations.iter().any(|toleration| toleration.tolerates(taint))
}

pub fn is_covered(toleration: &Toleration, by: &[Toleration]) -> bool {
    by.iter().any(|wider| wider.covers(toleration))
}
