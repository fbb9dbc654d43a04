//! What a namespace's annotations ask for, within the server's settings.

mod annotations;
mod misplaced;
mod namespace;
mod relax;
mod settings;
mod tolerations;
mod values;

use std::fmt;
use std::time::Duration;

pub use annotations::is_policy_key;
pub use misplaced::{MisplacedLabel, misplaced_labels};
pub use namespace::NamespacePolicy;
pub use relax::{Relaxable, WorkloadOverrides};
pub use settings::Settings;

use crate::model::Text;
pub use crate::model::applied::Relax;
use crate::model::labels::Labels;
use crate::model::pod::affinity::Affinity;
use crate::model::selector::{NodeTerm, Requirement};
use crate::model::taint::{self, Toleration};

pub const MODE: &str = "berth.dev/mode";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    Off,
    Warn,
    #[default]
    Mutate,
    Enforce,
}

impl Mode {
    pub fn changes(self) -> bool {
        matches!(self, Mode::Mutate | Mode::Enforce)
    }
}

/// A topology key to keep replicas apart on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Apart {
    pub key: Text,
    pub required: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub mode: Mode,
    /// Node terms of which every pod must meet one. Empty if there is no pin.
    pub pin: Vec<NodeTerm>,
    /// The in-tree pin, which goes into `nodeSelector`.
    pub node_selector: Labels,
    pub prefer_nodes: Vec<Requirement>,
    /// Its required node terms are in `pin` instead.
    pub affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    /// If not empty, pods may have no toleration that these do not cover.
    pub toleration_whitelist: Vec<Toleration>,
    pub anti_affinity: Vec<Apart>,
    pub spread: Vec<Apart>,
    pub relax: Relaxable,
    pub relax_to_spread: bool,
    pub repair_after: Option<Duration>,
    /// The annotations that could not be used. The others still apply.
    pub problems: Vec<Problem>,
}

impl Policy {
    /// An annotation that should hold a pin, and cannot be read.
    pub fn broken_pin(&self) -> Option<&Problem> {
        self.problems
            .iter()
            .find(|problem| problem.key.ends_with("/node-selector") || problem.key == "berth.dev/affinity")
    }

    pub fn has_pin(&self) -> bool {
        let neighbours = [&self.affinity.pod_affinity, &self.affinity.pod_anti_affinity];
        !self.pin.is_empty()
            || !self.node_selector.is_empty()
            || neighbours.iter().any(|terms| !terms.required.is_empty())
    }

    pub fn outside_whitelist<'a>(
        &self,
        tolerations: impl IntoIterator<Item = &'a Toleration>,
    ) -> Option<&'a Toleration> {
        let whitelist = &self.toleration_whitelist;
        tolerations.into_iter().find(|toleration| !whitelist.is_empty() && !taint::is_covered(toleration, whitelist))
    }
}

/// A malformed or misspelt annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub key: Text,
    /// The place and the cause.
    pub detail: String,
    pub example: Option<&'static str>,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stop = if self.detail.ends_with('?') { "" } else { "." };
        write!(f, "annotation {}: {}{stop}", crate::text::shortened(&self.key, 64), self.detail)?;
        self.example.map_or(Ok(()), |example| write!(f, " Example: {example}"))
    }
}
