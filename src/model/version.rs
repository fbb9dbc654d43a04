//! Every difference between Kubernetes 1.33 and 1.37 that changes a verdict, in one place.

use std::fmt;
use std::str::FromStr;

use crate::text::quoted;

/// A Kubernetes 1.x release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    minor: u32,
    patch: u32,
}

/// Stands for the newest patch release when none is given.
const ANY_PATCH: u32 = u32::MAX;

impl Default for Version {
    fn default() -> Self {
        Version { minor: 34, patch: ANY_PATCH }
    }
}

impl Version {
    /// `matchLabelKeys` in pod affinity terms is stable, so no cluster drops it.
    pub fn can_scope_terms(self) -> bool {
        self.minor >= 33
    }

    pub fn counts_sidecar_ports(self) -> bool {
        self.minor >= 34
    }

    pub fn has_pod_level_resources(self) -> bool {
        self.minor >= 34
    }

    /// Pod-level requests are defaulted after LimitRanges have filled in the containers'.
    pub fn defaults_pod_level_late(self) -> bool {
        self.minor >= 37
    }

    /// A resizing pod is charged the largest of its totals, not the total of its containers' largest.
    pub fn resizes_by_pod_total(self) -> bool {
        self.minor >= 37
    }

    /// An incoming pod's namespace selector that matches no labels at all matches every namespace.
    /// See kubernetes/kubernetes#141526.
    pub fn misreads_negative_namespace_selectors(self) -> bool {
        (34..=36).contains(&self.minor)
    }

    pub fn names_the_taint(self) -> bool {
        self < Version { minor: 34, patch: 2 }
    }

    pub fn scores_balance_by_change(self) -> bool {
        self.minor >= 36
    }

    /// Device drivers can serve extended resources that no node advertises.
    pub fn serves_extended_resources_by_drivers(self) -> bool {
        self.minor >= 36
    }

    pub fn has_longer_exclusive_claim_reason(self) -> bool {
        self.minor >= 34
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a Kubernetes version; write it like 1.34 or v1.34.3")]
pub struct BadVersion(String);

/// Reads `1.34`, `v1.34.3` and vendors' forms such as `v1.34.3-eks-1`.
impl FromStr for Version {
    type Err = BadVersion;

    fn from_str(text: &str) -> Result<Self, BadVersion> {
        let release = text.trim().trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        match release.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[1, minor]) => Ok(Version { minor, patch: ANY_PATCH }),
            Ok(&[1, minor, patch]) => Ok(Version { minor, patch }),
            _ => Err(BadVersion(quoted(text))),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        if self.patch == ANY_PATCH { Ok(()) } else { write!(f, ".{}", self.patch) }
    }
}
