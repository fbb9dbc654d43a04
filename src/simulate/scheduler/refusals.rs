//! Why no node takes a pod, counted and worded as the scheduler does.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::version::Version;
use crate::simulate::Reason;
use crate::simulate::scheduler::filter::volumes::VolumeNeeds;
use crate::simulate::scheduler::{CompiledId, Scheduler};

/// How many nodes gave each reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusals {
    pub nodes: usize,
    pub counts: BTreeMap<Reason, usize>,
    version: Version,
}

impl Refusals {
    pub(in crate::simulate) fn count(
        scheduler: &mut Scheduler<'_>,
        plan: CompiledId,
        needs: &VolumeNeeds<'_>,
        nodes: &[usize],
    ) -> Refusals {
        let (mut counts, mut reasons) = (BTreeMap::new(), Vec::new());
        scheduler.work.spend(2 * nodes.len());
        for node in nodes {
            scheduler.refusals(plan, *node, needs, &mut reasons);
            reasons.drain(..).for_each(|reason| *counts.entry(reason).or_default() += 1);
        }
        Refusals { nodes: nodes.len(), counts, version: scheduler.neighbours.cluster.version }
    }

    pub fn by_text(&self) -> BTreeMap<String, usize> {
        let mut by_text = BTreeMap::new();
        self.counts.iter().for_each(|(reason, count)| *by_text.entry(reason.text(self.version)).or_default() += count);
        by_text
    }
}

/// The first sentence of the scheduler's FailedScheduling event.
impl fmt::Display for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nodes == 0 {
            return f.write_str("no nodes available to schedule pods.");
        }
        let mut parts: Vec<String> = self.by_text().iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        parts.sort();
        write!(f, "0/{} nodes are available: {}.", self.nodes, parts.join(", "))
    }
}
