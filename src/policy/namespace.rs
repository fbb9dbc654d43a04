//! A namespace, with the policy that its annotations give.

use super::{Policy, Settings};
use crate::model::namespace::Namespace;
use crate::snapshot::Snapshot;

#[derive(Debug, Default)]
pub struct NamespacePolicy {
    pub namespace: Namespace,
    /// `None` if it did not opt in.
    pub policy: Option<Policy>,
}

impl NamespacePolicy {
    pub fn new(namespace: Namespace, settings: &Settings) -> NamespacePolicy {
        NamespacePolicy { policy: Policy::of(&namespace, settings), namespace }
    }

    /// A namespace that the cluster lacks is taken for a new one.
    pub fn named(name: &str, cluster: &Snapshot, settings: &Settings) -> NamespacePolicy {
        NamespacePolicy::new(cluster.catalog.namespace(name).into_owned(), settings)
    }
}
