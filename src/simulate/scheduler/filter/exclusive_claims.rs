//! Claims that only one pod in the cluster can use at a time.

use crate::model::Text;
use crate::model::pod::PodClass;
use crate::model::storage::Claim;
use crate::snapshot::Snapshot;

/// A ReadWriteOncePod claim that any pod uses shuts every node to all others.
pub struct ExclusiveClaims {
    names: Vec<Text>,
    pub users: i64,
}

impl ExclusiveClaims {
    pub fn new(pod: &PodClass, cluster: &Snapshot) -> Self {
        let is_exclusive = |name: &&Text| {
            cluster.catalog.get::<Claim>(&pod.namespace, name).is_some_and(|claim| claim.spec.is_exclusive())
        };
        let mut names: Vec<Text> = pod.claims.iter().filter(is_exclusive).cloned().collect();
        names.sort();
        names.dedup();
        let users = names.iter().flat_map(|name| cluster.pods.using_claim(&pod.namespace, name));
        ExclusiveClaims { users: users.map(|cohort| cluster.nodes_of(cohort).count() as i64).sum(), names }
    }

    /// How many of them a pod of the same namespace uses.
    pub fn used_by(&self, other: &[Text]) -> i64 {
        self.names.iter().filter(|name| other.contains(name)).count() as i64
    }
}
