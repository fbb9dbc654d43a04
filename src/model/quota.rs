//! ResourceQuotas.

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::meta::Meta;
use crate::model::resources::ResourceList;
use crate::model::selector::Operator;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a ResourceQuota")]
pub struct Quota {
    pub metadata: Meta,
    pub spec: QuotaSpec,
    pub status: QuotaStatus,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub hard: ResourceList,
    pub scopes: Vec<Text>,
    pub scope_selector: ScopeSelector,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScopeSelector {
    pub match_expressions: Vec<ScopeRequirement>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScopeRequirement {
    pub scope_name: Text,
    pub operator: Operator,
    pub values: Vec<Text>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub used: ResourceList,
}
