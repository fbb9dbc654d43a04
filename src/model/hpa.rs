//! HorizontalPodAutoscalers.

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::meta::Meta;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a HorizontalPodAutoscaler")]
pub struct Hpa {
    pub metadata: Meta,
    pub spec: HpaSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HpaSpec {
    pub scale_target_ref: ScaleTarget,
    pub max_replicas: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScaleTarget {
    pub kind: Text,
    pub name: Text,
}
