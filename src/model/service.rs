//! Services.

use serde::{Deserialize, Serialize};

use crate::model::labels::Labels;
use crate::model::meta::Meta;

/// The scheduler spreads the pods behind one Service by default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a Service")]
pub struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    pub selector: Labels,
}
