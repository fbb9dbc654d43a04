//! LimitRanges.

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::meta::Meta;
use crate::model::resources::ResourceList;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a LimitRange")]
pub struct LimitRange {
    pub metadata: Meta,
    pub spec: LimitRangeSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitRangeSpec {
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limit {
    #[serde(rename = "type")]
    pub applies_to: Text,
    pub min: ResourceList,
    pub max: ResourceList,
    pub default: ResourceList,
    pub default_request: ResourceList,
    pub max_limit_request_ratio: ResourceList,
}
