//! What a patch does, as it follows "Berth has".

use std::fmt;

use crate::model::selector::{self, NodeTerm};
use crate::rewrite::{Edit, Pin};

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Edit::Pinned(pin) => write!(f, "pinned to {pin}"),
            Edit::Tolerated(toleration) => write!(f, "added a toleration of {toleration}"),
            Edit::PreferredLabels(wanted) => {
                write!(f, "added a preference for nodes with {}", selector::describe(wanted))
            }
            Edit::PreferredNodes(term) => write!(f, "added a preference for nodes with {term}"),
            Edit::AddedPodTerm { key, is_required, is_anti } => {
                let anti = if *is_anti { "anti-" } else { "" };
                write!(f, "added {} pod {anti}affinity on {key}", strength(*is_required))
            }
            Edit::AddedSpread { key, is_required } => {
                write!(f, "added {} topology spread on {key}", strength(*is_required))
            }
            Edit::KeptDefaultSpreading { key } => write!(f, "kept the scheduler's default spreading on {key}"),
            Edit::ScopedToRevision { key } => {
                write!(f, "scoped pod anti-affinity on {key} to the revision, so that old pods cannot block new ones")
            }
            Edit::Relaxed(rule) => write!(f, "made {rule} {}", rule.outcome()),
            Edit::RaisedMaxUnavailable(count) => write!(f, "raised maxUnavailable to {count}"),
            Edit::TookOut => f.write_str("took Berth's earlier changes out"),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pin::NodeTerms(terms) => {
                let terms: Vec<String> = terms.iter().map(NodeTerm::to_string).collect();
                write!(f, "nodes with {}", terms.join(" or "))
            }
            Pin::NodeSelector(labels) => write!(f, "nodes with {labels}"),
            Pin::PodTerm { key } => write!(f, "a required pod term on {key}"),
        }
    }
}

fn strength(is_required: bool) -> &'static str {
    if is_required { "required" } else { "preferred" }
}
