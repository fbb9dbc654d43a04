//! PodDisruptionBudgets.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use crate::model::meta::Meta;
use crate::model::selector::LabelSelector;
use crate::model::workload::strategy::hundredths_of;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a PodDisruptionBudget")]
pub struct DisruptionBudget {
    pub metadata: Meta,
    pub spec: DisruptionSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DisruptionSpec {
    pub selector: Option<LabelSelector>,
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

impl DisruptionSpec {
    /// How many of `replicas` may be down at once.
    pub fn allowance(&self, replicas: u64) -> u64 {
        let count = |amount: &IntOrString| hundredths_of(amount, replicas).map(|count| count.div_ceil(100));
        match (&self.max_unavailable, &self.min_available) {
            (Some(most), _) => count(most).unwrap_or(0),
            (None, Some(least)) => replicas.saturating_sub(count(least).unwrap_or(replicas)),
            (None, None) => replicas,
        }
    }
}
