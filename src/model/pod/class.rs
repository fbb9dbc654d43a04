//! All that other pods can notice about a pod.

use std::sync::Arc;

use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::{Labels, POD_INDEX, POD_NAME};
use crate::model::pod::footprint::Footprint;

/// Replicas of one template share one class.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodClass {
    pub namespace: Text,
    pub labels: Labels,
    /// The kind and name of its controller, if Berth knows the kind.
    pub owner: Option<(Kind, Text)>,
    pub claims: Box<[Text]>,
    pub terminating: bool,
    pub footprint: Arc<Footprint>,
}

impl PodClass {
    /// Its number in a StatefulSet.
    pub fn ordinal(&self) -> Option<u64> {
        self.labels.get(POD_INDEX).or_else(|| self.labels.get(POD_NAME)?.rsplit('-').next())?.parse().ok()
    }
}
