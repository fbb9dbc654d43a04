//! How a workload replaces its pods.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

/// Where a Deployment keeps it.
pub const MAX_UNAVAILABLE: [&str; 4] = ["spec", "strategy", "rollingUpdate", "maxUnavailable"];
/// Of a Deployment's replicas, for both surge and unavailability.
const DEFAULT_PERCENT: u64 = 25;

/// A Deployment's `strategy`, or a StatefulSet's or DaemonSet's `updateStrategy`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with type or rollingUpdate")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: Option<StrategyType>,
    pub rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with maxSurge or maxUnavailable")]
pub struct RollingUpdate {
    pub max_surge: Option<IntOrString>,
    pub max_unavailable: Option<IntOrString>,
    pub partition: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StrategyType {
    Recreate,
    OnDelete,
    #[serde(other)]
    RollingUpdate,
}

/// How far a rolling update may go above and below the replica count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leeway {
    pub surge: u64,
    pub unavailable: u64,
}

impl Strategy {
    pub fn recreate() -> Strategy {
        Strategy { kind: Some(StrategyType::Recreate), ..Strategy::default() }
    }

    pub fn is_recreate(&self) -> bool {
        self.kind == Some(StrategyType::Recreate)
    }

    pub fn is_on_delete(&self) -> bool {
        self.kind == Some(StrategyType::OnDelete)
    }

    /// Mirrors `ResolveFenceposts` in the Deployment controller. `None` for Recreate.
    pub fn deployment_leeway(&self, replicas: u64) -> Option<Leeway> {
        let hundredths = |amount: &Option<IntOrString>| {
            amount.as_ref().and_then(|amount| hundredths_of(amount, replicas)).unwrap_or(DEFAULT_PERCENT * replicas)
        };
        let surge = hundredths(&self.rolling_update.max_surge).div_ceil(100);
        let unavailable = hundredths(&self.rolling_update.max_unavailable) / 100;
        let unavailable = if surge == 0 { unavailable.max(1) } else { unavailable };
        (!self.is_recreate()).then_some(Leeway { surge, unavailable: unavailable.min(replicas) })
    }

    /// A Deployment's `maxUnavailable`, with the API server's default.
    pub fn max_unavailable(&self) -> IntOrString {
        self.rolling_update
            .max_unavailable
            .clone()
            .unwrap_or_else(|| IntOrString::String(format!("{DEFAULT_PERCENT}%")))
    }

    /// For a DaemonSet: the new pod starts before the old one stops.
    pub fn surges(&self) -> bool {
        !self.is_on_delete() && self.rolling_update.max_surge.as_ref().and_then(|s| hundredths_of(s, 1)) > Some(0)
    }

    /// The API server refuses a malformed `maxUnavailable`, one above 100%, and zero beside a surge of zero.
    pub fn is_valid(&self) -> bool {
        let RollingUpdate { max_surge, max_unavailable: Some(unavailable), .. } = &self.rolling_update else {
            return true;
        };
        let never_surges = max_surge.as_ref().is_some_and(|surge| hundredths_of(surge, 1) == Some(0));
        hundredths_of(unavailable, 1).is_some_and(|share| {
            (share <= 100 || matches!(unavailable, IntOrString::Int(_))) && !(share == 0 && never_surges)
        })
    }

    #[must_use]
    pub fn with_max_unavailable(&self, amount: Option<IntOrString>) -> Strategy {
        let mut strategy = self.clone();
        strategy.rolling_update.max_unavailable = amount;
        strategy
    }
}

/// A count or a percentage of `total`, in hundredths so that the caller picks the rounding.
pub fn hundredths_of(amount: &IntOrString, total: u64) -> Option<u64> {
    match amount {
        IntOrString::Int(count) => Some(u64::try_from(*count).ok()? * 100),
        IntOrString::String(text) => {
            Some(u64::from(text.strip_suffix('%')?.parse::<u32>().ok()?).saturating_mul(total))
        }
    }
}
