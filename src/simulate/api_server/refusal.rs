//! Why the API server refuses to create a Pod.

use crate::model::Text;
use crate::model::quantity::Quantity;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodRefusal {
    NoPriorityClass(Text),
    /// The Pod states a priority other than this one of its class.
    Priority(i32),
    /// The same for its preemption policy.
    PreemptionPolicy(Text),
    NeverWithoutClass,
    NoRuntimeClass(Text),
    RuntimeClassSelector {
        key: Text,
        class: Text,
    },
    /// This key is in both `matchLabelKeys` and the selector.
    RepeatedKey(Text),
    RequestAboveLimit {
        container: Text,
        resource: Text,
        limit: Quantity,
    },
    LimitRange {
        name: Text,
        per: Text,
        bound: Bound,
        resource: Text,
        amount: Quantity,
    },
    Undeclared {
        quota: Text,
        entry: Text,
    },
    ExceededQuota {
        quota: Text,
        entry: Text,
        hard: Quantity,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Min,
    Max,
    MaxRatio,
}
