//! VolumeRestrictions: claims that only one pod in the cluster can use at a time.

use super::{Cycle, Filter, Move, Reason};
use crate::model::Text;
use crate::model::pod::PodClass;
use crate::model::storage::Claim;
use crate::simulate::PendingPod;
use crate::snapshot::{NodeId, Snapshot};

/// A ReadWriteOncePod claim that any pod uses shuts every node to all others.
pub struct ExclusiveClaims {
    names: Vec<Text>,
    users: i64,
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
}

impl Filter for ExclusiveClaims {
    #[inline]
    fn on_move(&mut self, pod: &PendingPod, moved: &Move<'_>) {
        if !self.names.is_empty() && moved.class.namespace == pod.class.namespace {
            self.users +=
                moved.count * self.names.iter().filter(|name| moved.class.claims.contains(name)).count() as i64;
        }
    }

    fn blocked_in_block(&self, _block: usize, _cycle: &Cycle<'_>) -> usize {
        if self.users > 0 { usize::MAX } else { 0 }
    }

    fn blame(&self, _node: NodeId, _cycle: &Cycle<'_>, reasons: &mut Vec<Reason>) {
        if self.users > 0 {
            reasons.push(Reason::ExclusiveClaim);
        }
    }
}
