//! The kinds of rule that Berth can relax, by the names that annotations and the record use.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Text;
use crate::model::workload::rules::Field;

/// From mild to severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relax {
    Spread,
    AntiAffinity,
    PodAffinity,
    NodeAffinity,
    ForeignAntiAffinity,
    MaxUnavailable,
}

impl Relax {
    /// The values of `berth.dev/relax`.
    pub const NAMES: [(&str, Option<Relax>); 7] = [
        ("spread", Some(Relax::Spread)),
        ("anti-affinity", Some(Relax::AntiAffinity)),
        ("pod-affinity", Some(Relax::PodAffinity)),
        ("node-affinity", Some(Relax::NodeAffinity)),
        ("foreign-anti-affinity", Some(Relax::ForeignAntiAffinity)),
        ("max-unavailable", Some(Relax::MaxUnavailable)),
        ("none", None),
    ];
}

impl fmt::Display for Relax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Relax::NAMES[*self as usize].0)
    }
}

/// A rule that was relaxed, or could be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RelaxedRule {
    pub rule: Relax,
    /// Empty for node affinity.
    #[serde(default, skip_serializing_if = "Text::is_empty")]
    pub topology_key: Text,
    /// Anti-affinity became a hard spread constraint rather than a preference.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub to_spread: bool,
}

impl RelaxedRule {
    /// Whether it could be about this entry.
    pub fn is_of(&self, field: Field, entry: &Value) -> bool {
        let own_field = match self.rule {
            Relax::Spread => Field::Spread,
            Relax::PodAffinity => Field::RequiredAffinity,
            Relax::NodeAffinity => Field::RequiredNodes,
            _ => Field::RequiredAntiAffinity,
        };
        field == own_field && entry["topologyKey"].as_str().unwrap_or_default() == self.topology_key
    }
}
