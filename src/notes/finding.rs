//! Mistakes that the API server accepts and the scheduler follows to the letter.

use std::fmt;

use crate::model::Text;
use crate::model::labels::is_set_by_provider;
use crate::model::meta::{PREFIX, STRICT_LABEL};
use crate::model::namespace::Namespace;
use crate::model::selector::{self, Requirement};
use crate::model::taint::{Taint, Toleration};
use crate::policy::{MisplacedLabel, misplaced_labels};
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    NamespaceLabel { namespace: Text, label: MisplacedLabel },
    UnknownAnnotation { key: Text, meant: Option<Text> },
    MisplacedOverride { key: &'static str },
    AvoidsEveryoneElse(Requirement),
    ComparesNoNumber { wanted: Requirement, is_required: bool },
    DeprecatedLabel { key: &'static str, successor: &'static str },
    MissingTopologyKey { key: Text, meant: Option<Text> },
    MissingLabel { key: Text, meant: Option<Text> },
    MissingValue { wanted: Requirement, meant: Text },
    CrowdingSpread { key: Text, labelled: usize, eligible: usize },
    NearMissToleration { toleration: Toleration, taint: Taint },
    AbsentPartners { wanted: Vec<Requirement>, is_local: bool },
    FreeToPileUp { replicas: u64 },
}

impl Finding {
    pub fn of_namespace(namespace: &Namespace) -> impl Iterator<Item = Finding> {
        misplaced_labels(namespace).map(|label| Finding::NamespaceLabel { namespace: namespace.name.clone(), label })
    }

    pub(super) fn code(&self) -> &'static str {
        match self {
            Finding::NamespaceLabel { .. } => "misplaced-namespace-label",
            Finding::UnknownAnnotation { .. } => "unknown-annotation",
            Finding::MisplacedOverride { .. } => "misplaced-annotation",
            Finding::AvoidsEveryoneElse(_) => "avoids-every-other-pod",
            Finding::ComparesNoNumber { .. } => "compares-no-number",
            Finding::DeprecatedLabel { .. } => "deprecated-label",
            Finding::MissingTopologyKey { .. } => "missing-topology-key",
            Finding::MissingLabel { .. } | Finding::MissingValue { .. } => "missing-node-label",
            Finding::CrowdingSpread { .. } => "crowding-spread",
            Finding::NearMissToleration { .. } => "near-miss-toleration",
            Finding::AbsentPartners { .. } => "absent-partners",
            Finding::FreeToPileUp { .. } => "free-to-pile-up",
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Finding::NamespaceLabel { namespace, label } => f.write_str(&misplaced(namespace, label)),
            Finding::UnknownAnnotation { key, meant } => {
                write!(f, "the annotation {} has no effect on a workload.{}", quoted(key), suggestion(meant))
            }
            Finding::MisplacedOverride { key } => write!(
                f,
                "{key} has no effect as a label or in the pod template. Put it in the workload's own annotations."
            ),
            Finding::AvoidsEveryoneElse(wanted) => write!(
                f,
                "pod anti-affinity uses NotIn on the workload's own label ({wanted}): \
                it avoids every other pod and spreads nothing. Use In."
            ),
            Finding::ComparesNoNumber { wanted: Requirement { operator, key, values }, is_required } => {
                let effect = if *is_required { "its term matches no node" } else { "the scheduler fails the pod" };
                write!(f, "{operator:?} on {key} needs an integer, not {}: {effect}.", quoted(&values.join(",")))
            }
            Finding::DeprecatedLabel { key, successor } => {
                write!(f, "the label {key} is deprecated, and newer nodes lack it. Use {successor}.")
            }
            Finding::MissingTopologyKey { key, meant } => {
                write!(f, "no node has the topology key {key}.{}", suggestion(meant))
            }
            Finding::MissingLabel { key, meant } => write!(f, "no node has the label {key}.{}", suggestion(meant)),
            Finding::MissingValue { wanted, meant } => {
                write!(f, "no node has the label {wanted}. Did you mean {}={meant}?", wanted.key)
            }
            Finding::CrowdingSpread { key, labelled, eligible } => write!(
                f,
                "{labelled} of {eligible} eligible nodes have the label {key}, \
                so the preferred spread on it lets replicas crowd together. {}",
                if is_set_by_provider(key) {
                    "Select only nodes that have it, or drop it."
                } else {
                    "Label them all, or drop it."
                }
            ),
            Finding::NearMissToleration { toleration, taint } => {
                let by = if toleration.reaches(&taint.key, taint.effect) { "value" } else { "effect" };
                write!(f, "the toleration of {toleration} misses the taint {taint} by its {by}.")
            }
            Finding::AbsentPartners { wanted, is_local } => write!(
                f,
                "pod affinity wants pods with {}, and none exists{}. Deploy them first, or correct the selector.",
                selector::describe(wanted),
                if *is_local { " in this namespace" } else { "" }
            ),
            Finding::FreeToPileUp { replicas } => write!(
                f,
                "{replicas} replicas have no requests and no rule to keep them apart, so they can crowd one node. \
                Add requests, or anti-affinity."
            ),
        }
    }
}

fn suggestion(meant: &Option<Text>) -> String {
    meant.as_ref().map(|meant| format!(" Did you mean {meant}?")).unwrap_or_default()
}

fn misplaced(name: &str, label: &MisplacedLabel) -> String {
    match label {
        MisplacedLabel::MeantAsAnnotation { key, value } => format!(
            "namespace {name} has {key} as a label, which has no effect. \
            Run: kubectl annotate namespace {name} {key}={value}"
        ),
        MisplacedLabel::NotStrict { value } => {
            format!(
                "namespace {name} is not strict: its label {STRICT_LABEL} is {}, and only true counts.",
                quoted(value)
            )
        }
        MisplacedLabel::StrictWithoutPolicy => format!(
            "namespace {name} has the label {STRICT_LABEL} but no {PREFIX} annotation, \
            so its Pods depend on Berth and gain nothing."
        ),
    }
}
