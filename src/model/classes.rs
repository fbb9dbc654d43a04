//! The objects that a pod picks up by name: priority classes and runtime classes.

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::labels::Labels;
use crate::model::meta::Meta;
use crate::model::resources::ResourceList;
use crate::model::taint::Toleration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a PriorityClass")]
pub struct PriorityClass {
    pub metadata: Meta,
    pub value: i32,
    pub global_default: bool,
    pub preemption_policy: Text,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a RuntimeClass")]
pub struct RuntimeClass {
    pub metadata: Meta,
    pub overhead: Overhead,
    pub scheduling: Scheduling,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub pod_fixed: ResourceList,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}
