//! What Berth does to a workload, one step at a time.

use crate::model::Text;
use crate::model::applied::RelaxedRule;
use crate::model::labels::Labels;
use crate::model::selector::{NodeTerm, Requirement};
use crate::model::taint::Toleration;

/// Each `key` is a topology key.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Pinned(Pin),
    Tolerated(Toleration),
    PreferredLabels(Vec<Requirement>),
    PreferredNodes(NodeTerm),
    AddedPodTerm { key: Text, is_required: bool, is_anti: bool },
    AddedSpread { key: Text, is_required: bool },
    KeptDefaultSpreading { key: Text },
    ScopedToRevision { key: Text },
    Relaxed(RelaxedRule),
    RaisedMaxUnavailable(u64),
    TookOut,
}

/// A rule that a namespace demands of every pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Pin {
    NodeTerms(Vec<NodeTerm>),
    NodeSelector(Labels),
    PodTerm { key: Text },
}
