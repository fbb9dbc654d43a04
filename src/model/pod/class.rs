//! All that other pods can notice about a pod.

use std::sync::Arc;

use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::{Labels, POD_INDEX, POD_NAME};
use crate::model::pod::footprint::Footprint;
use crate::model::workload::owner::Owner;

/// Replicas of one template share one class.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodClass {
    pub namespace: Text,
    pub labels: Labels,
    pub owner: Option<Owner>,
    pub claims: Box<[Text]>,
    pub terminating: bool,
    pub footprint: Arc<Footprint>,
}

impl PodClass {
    /// It is a DaemonSet's pod.
    pub fn is_daemon(&self) -> bool {
        self.owner.as_ref().and_then(Owner::known_kind).is_some_and(Kind::is_per_node)
    }

    /// Its number in a StatefulSet.
    pub fn ordinal(&self) -> Option<u64> {
        self.labels.get(POD_INDEX).or_else(|| self.labels.get(POD_NAME)?.rsplit('-').next())?.parse().ok()
    }
}
