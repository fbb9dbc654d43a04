//! Label selectors and node selector terms, and what they match.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::labels::{self, Labels};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, expecting = "a map with key, operator and values")]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    pub values: Vec<Text>,
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: &[&str]) -> Self {
        Requirement { key: key.into(), operator, values: values.iter().map(Text::new).collect() }
    }

    /// Whether a label with this value, or a missing one, passes.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let compared = || Some(value?.parse::<i64>().ok()?.cmp(&self.bound()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
            Operator::Unknown => false,
        }
    }

    /// The operand of `Gt` or `Lt`.
    pub fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        }
    }

    /// The scheduler cannot parse it, so its whole term matches nothing.
    pub fn is_unparsable(&self) -> bool {
        !self.values.iter().all(|value| labels::is_valid_value(value))
            || matches!(self.operator, Operator::Gt | Operator::Lt) && self.bound().is_none()
    }

    /// Whether everything that passes `self` passes `other`. It errs towards no.
    pub fn implies(&self, other: &Requirement) -> bool {
        if self.key != other.key {
            return false;
        }
        match (self.operator, other.operator) {
            (Operator::In, _) => self.values.iter().all(|value| other.accepts(Some(value))),
            (Operator::DoesNotExist, _) => other.accepts(None),
            (Operator::NotIn, Operator::NotIn) => other.values.iter().all(|value| self.values.contains(value)),
            (Operator::Gt | Operator::Lt, Operator::Exists) => true,
            _ => self == other,
        }
    }
}

/// kubectl's selector syntax.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists | Operator::Unknown, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

pub fn all_match(requirements: &[Requirement], labels: &Labels) -> bool {
    requirements.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key)))
}

/// Whether each of `wanted` follows from one of `given`.
pub fn all_implied(wanted: &[Requirement], given: &[Requirement]) -> bool {
    wanted.iter().all(|wanted| given.iter().any(|given| given.implies(wanted)))
}

/// One `In` requirement for each label.
pub fn equalities(labels: &Labels) -> impl Iterator<Item = Requirement> {
    labels.iter().map(|(key, value)| Requirement::new(key, Operator::In, &[value]))
}

pub fn describe<'a>(requirements: impl IntoIterator<Item = &'a Requirement>) -> String {
    requirements.into_iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with matchLabels or matchExpressions")]
pub struct LabelSelector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        labels.contains_all(&self.match_labels) && all_match(&self.match_expressions, labels)
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn requirements(&self) -> Vec<Requirement> {
        equalities(&self.match_labels).chain(self.match_expressions.iter().cloned()).collect()
    }

    /// Keys that a match must carry with one of the given values. Indexes look pods up by these.
    pub fn anchors(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        let listed = self.match_expressions.iter().filter(|requirement| requirement.operator == Operator::In);
        (self.match_labels.iter().map(|(key, value)| (key, vec![value])))
            .chain(listed.map(|listed| (listed.key.as_str(), listed.values.iter().map(Text::as_str).collect())))
    }

    /// Adds the pod's own value of each key, as the API server does for `matchLabelKeys`.
    pub fn merge_keys(&mut self, keys: &[Text], operator: Operator, pod: &Labels) {
        let merged = keys.iter().filter_map(|key| Some(Requirement::new(key, operator, &[pod.get(key)?])));
        self.match_expressions.extend(merged);
    }

    pub fn mentions(&self, key: &str) -> bool {
        self.match_labels.get(key).is_some() || self.match_expressions.iter().any(|known| known.key == key)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with matchExpressions or matchFields")]
pub struct NodeTerm {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

impl NodeTerm {
    /// An empty term matches no node.
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    pub fn implies(&self, other: &NodeTerm) -> bool {
        all_implied(&other.match_expressions, &self.match_expressions)
            && all_implied(&other.match_fields, &self.match_fields)
    }
}

impl From<Vec<Requirement>> for NodeTerm {
    fn from(match_expressions: Vec<Requirement>) -> Self {
        NodeTerm { match_expressions, match_fields: Vec::new() }
    }
}

impl fmt::Display for NodeTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self.match_expressions.iter().chain(&self.match_fields)))
    }
}

/// Terms of which a node must match one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with nodeSelectorTerms")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeTerm>,
}
