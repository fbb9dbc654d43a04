//! Why Berth cannot tell.

use super::autoscaler::group::{Doubt, GroupName};
use crate::json::Invalid;
use crate::model::Text;
use crate::model::kind::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    StaleCache,
    OutOfWork,
    /// The webhook was asked about a Pod, which it pins but does not judge.
    BarePod,
    /// The verdict needs a kind that is forbidden or out of date.
    Unreadable(Kind),
    /// The pod names an object of a kind that the snapshot left out.
    Omitted(Kind, Text),
    OmittedClaim(Text),
    OmittedVolume {
        claim: Text,
    },
    OmittedStorage,
    OtherScheduler(Text),
    TooManyParts {
        limit: usize,
    },
    TooManyRules {
        limit: usize,
    },
    DeviceClaims,
    /// No node advertises this extended resource.
    MaybeDeviceDriver(Text),
    SchedulingGates,
    InlineDisk,
    ComparingToleration,
    InvalidSpec(Invalid),
    PartitionWithoutPods,
    /// It does not fit on the present nodes, and this group may or may not add what it needs.
    NewNodes(GroupName, Doubt),
}
