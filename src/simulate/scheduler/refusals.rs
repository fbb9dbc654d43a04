//! Why no node takes a pod, counted as the scheduler's `FitError` does.

use std::collections::BTreeMap;

use super::filter::Reason;
use super::volume_binder::VolumeNeeds;
use super::{CompiledId, Scheduler};
use crate::model::version::Version;
use crate::snapshot::NodeId;

/// How many nodes gave each reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusals {
    pub nodes: usize,
    pub counts: BTreeMap<Reason, usize>,
    /// The release whose words the reasons take.
    pub version: Version,
}

impl Scheduler<'_> {
    pub fn refusals(&mut self, id: CompiledId, needs: &VolumeNeeds<'_>, nodes: &[NodeId]) -> Refusals {
        let (mut counts, mut reasons) = (BTreeMap::new(), Vec::new());
        self.work.spend(2 * nodes.len());
        for node in nodes {
            self.blame(id, *node, needs, &mut reasons);
            reasons.drain(..).for_each(|reason| *counts.entry(reason).or_default() += 1);
        }
        Refusals { nodes: nodes.len(), counts, version: self.cluster.version }
    }
}
