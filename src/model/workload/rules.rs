//! The placement fields of a pod template as raw JSON, so that fields unknown to Berth survive its edits.

use std::ops::{Index, IndexMut};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::json::{self, Invalid};
use crate::model::pod::spec::PodSpec;
use crate::model::selector::NodeSelector;
use crate::model::workload::digest::Digest;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The keys of a pod spec that hold every `Field`.
pub const TOP_LEVEL: [&str; 4] = ["affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"];

/// The API server keeps these when they are empty, and that makes another revision than leaving them out.
pub const AFFINITY_MAPS: [&[&str]; 4] =
    [&["affinity", "nodeAffinity"], &["affinity", "podAffinity"], &["affinity", "podAntiAffinity"], &["affinity"]];

/// A list of placement rules. The names are stored in `berth.dev/applied`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Field {
    /// A map in the spec; here, a list of maps with one label each.
    NodeSelector,
    RequiredNodes,
    PreferredNodes,
    RequiredAffinity,
    PreferredAffinity,
    RequiredAntiAffinity,
    PreferredAntiAffinity,
    Tolerations,
    Spread,
}

impl Field {
    pub const ALL: [Field; 9] = [
        Field::NodeSelector,
        Field::RequiredNodes,
        Field::PreferredNodes,
        Field::RequiredAffinity,
        Field::PreferredAffinity,
        Field::RequiredAntiAffinity,
        Field::PreferredAntiAffinity,
        Field::Tolerations,
        Field::Spread,
    ];

    /// The required list beside a preferred one. Any other list is its own.
    pub fn required(self) -> Field {
        match self {
            Field::PreferredNodes => Field::RequiredNodes,
            Field::PreferredAffinity => Field::RequiredAffinity,
            Field::PreferredAntiAffinity => Field::RequiredAntiAffinity,
            other => other,
        }
    }

    /// Where it is in a pod spec.
    pub fn path(self) -> &'static [&'static str] {
        match self {
            Field::NodeSelector => &["nodeSelector"],
            Field::RequiredNodes => &["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"],
            Field::PreferredNodes => &["affinity", "nodeAffinity", PREFERRED],
            Field::RequiredAffinity => &["affinity", "podAffinity", REQUIRED],
            Field::PreferredAffinity => &["affinity", "podAffinity", PREFERRED],
            Field::RequiredAntiAffinity => &["affinity", "podAntiAffinity", REQUIRED],
            Field::PreferredAntiAffinity => &["affinity", "podAntiAffinity", PREFERRED],
            Field::Tolerations => &["tolerations"],
            Field::Spread => &["topologySpreadConstraints"],
        }
    }
}

/// The entries of each `Field`, as the API server would store them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Rules([Vec<Value>; Field::ALL.len()]);

impl Index<Field> for Rules {
    type Output = Vec<Value>;

    fn index(&self, field: Field) -> &Vec<Value> {
        &self.0[field as usize]
    }
}

impl IndexMut<Field> for Rules {
    fn index_mut(&mut self, field: Field) -> &mut Vec<Value> {
        &mut self.0[field as usize]
    }
}

impl Rules {
    pub fn read(pod_spec: &Value) -> Rules {
        Rules(Field::ALL.map(|field| match json::at(pod_spec, field.path()) {
            Value::Object(labels) if field == Field::NodeSelector => {
                labels.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| json!({ key: value })).collect()
            }
            Value::Array(entries) => entries.iter().cloned().map(json::into_tidy).collect(),
            _ => Vec::new(),
        }))
    }

    /// Writes into `pod_spec`, which holds `present`, the lists that differ.
    pub fn write(&self, pod_spec: &mut Value, present: &Rules) {
        for field in Field::ALL.into_iter().filter(|field| self[*field] != present[*field]) {
            json::set(pod_spec, field.path(), (!self[field].is_empty()).then(|| self.value_of(field)));
        }
    }

    fn value_of(&self, field: Field) -> Value {
        if field == Field::NodeSelector {
            self[field]
                .iter()
                .filter_map(Value::as_object)
                .flatten()
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect::<Map<_, _>>()
                .into()
        } else {
            self[field].clone().into()
        }
    }

    pub fn decoded<T: DeserializeOwned>(&self, field: Field) -> Result<Vec<T>, Invalid> {
        let entry = |(at, entry)| {
            json::from_value(entry).map_err(|fault| fault.under(&format!("{}[{at}]", field.path().join("."))))
        };
        self[field].iter().enumerate().map(entry).collect()
    }

    /// `spec`, which holds `present`, with these rules in their place.
    pub fn applied_to(&self, spec: &PodSpec, present: &Rules) -> Result<PodSpec, Invalid> {
        let mut spec = spec.clone();
        let affinity = &mut spec.affinity;
        for field in Field::ALL.into_iter().filter(|field| self[*field] != present[*field]) {
            match field {
                Field::NodeSelector => spec.node_selector = json::from_value(&self.value_of(field))?,
                Field::RequiredNodes => {
                    let node_selector_terms = self.decoded(field)?;
                    affinity.node_affinity.required =
                        (!self[field].is_empty()).then_some(NodeSelector { node_selector_terms });
                }
                Field::PreferredNodes => affinity.node_affinity.preferred = self.decoded(field)?,
                Field::RequiredAffinity => affinity.pod_affinity.required = self.decoded(field)?,
                Field::PreferredAffinity => affinity.pod_affinity.preferred = self.decoded(field)?,
                Field::RequiredAntiAffinity => affinity.pod_anti_affinity.required = self.decoded(field)?,
                Field::PreferredAntiAffinity => affinity.pod_anti_affinity.preferred = self.decoded(field)?,
                Field::Tolerations => spec.tolerations = self.decoded(field)?,
                Field::Spread => spec.topology_spread_constraints = self.decoded(field)?,
            }
        }
        Ok(spec)
    }

    /// Equal but for the order of the entries that clients merge by key.
    pub fn means_the_same(&self, other: &Rules) -> bool {
        Field::ALL.into_iter().all(|field| match field {
            Field::Spread | Field::NodeSelector => {
                self[field].len() == other[field].len() && self[field].iter().all(|entry| other[field].contains(entry))
            }
            _ => self[field] == other[field],
        })
    }

    /// Equal for rules that mean the same.
    pub fn digest(&self) -> Digest {
        let mut sorted = self.clone();
        for field in [Field::Spread, Field::NodeSelector] {
            sorted[field].sort_by_cached_key(Value::to_string);
        }
        Digest::of(&serde_json::to_vec(&sorted).unwrap_or_default())
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }
}
