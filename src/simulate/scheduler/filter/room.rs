//! NodePorts and NodeResourcesFit: whether one node has room for one more pod.

use std::ops::ControlFlow;

use super::{Cycle, Filter, Move, Reason};
use crate::model::pod::footprint::{Footprint, HostPort};
use crate::model::resources::{CPU, MEMORY, Resources, STORAGE};
use crate::simulate::PendingPod;
use crate::simulate::scheduler::occupancy::Occupancy;
use crate::snapshot::{NodeId, NodeSet};

pub struct RoomFilter {
    /// The nodes that were found full. Room is checked only on a node that is picked.
    pub full: NodeSet,
}

impl Filter for RoomFilter {
    fn on_move(&mut self, _pod: &PendingPod, moved: &Move<'_>) {
        if moved.count < 0 {
            self.full.remove(moved.node);
        }
    }

    fn blocked_in_block(&self, block: usize, _cycle: &Cycle<'_>) -> usize {
        self.full.as_slice()[block]
    }

    fn confirms(&mut self, node: NodeId, cycle: &Cycle<'_>) -> bool {
        let has_room = fits(&cycle.pod.class.footprint, node, cycle.occupancy);
        if !has_room {
            self.full.insert(node);
        }
        has_room
    }

    fn blame(&self, node: NodeId, cycle: &Cycle<'_>, reasons: &mut Vec<Reason>) {
        refusals(&cycle.pod.class.footprint, node, cycle.occupancy, reasons);
    }
}

pub fn fits(pod: &Footprint, node: NodeId, occupancy: &Occupancy<'_>) -> bool {
    check(pod, node, occupancy, |_| ControlFlow::Break(())).is_continue()
}

pub fn refusals(pod: &Footprint, node: NodeId, occupancy: &Occupancy<'_>, reasons: &mut Vec<Reason>) {
    let _never_breaks = check(pod, node, occupancy, |reason| {
        reasons.push(reason);
        ControlFlow::Continue(())
    });
}

/// Mirrors `fitsPorts` and `fitsRequest`.
fn check(
    pod: &Footprint,
    node: NodeId,
    occupancy: &Occupancy<'_>,
    mut refuse: impl FnMut(Reason) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let (facts, load) = (&occupancy.cluster.nodes[node], occupancy.cluster.load(node));
    let clashes =
        |taken: &[HostPort]| taken.iter().filter(|port| pod.ports.iter().any(|own| own.clashes(port))).count() as i64;
    if !pod.ports.is_empty() && occupancy.total(node, clashes(&load.ports), |other| clashes(&other.ports)) > 0 {
        return refuse(Reason::Ports);
    }
    if occupancy.total(node, load.residents.len() as i64, |_| 1) >= facts.max_pods {
        refuse(Reason::TooManyPods)?;
    }
    // A macro rather than a closure, so that the three common resources are plain field reads.
    macro_rules! require {
        ($name:expr, $amount:expr) => {
            let wanted: i64 = $amount(&pod.requests);
            let used = || occupancy.total(node, $amount(&load.requests), |other| $amount(&other.requests));
            if wanted > 0 && wanted > $amount(&facts.allocatable).saturating_sub(used()) {
                refuse(Reason::Insufficient($name.into()))?;
            }
        };
    }
    require!(CPU, |amounts: &Resources| amounts.cpu);
    require!(MEMORY, |amounts: &Resources| amounts.memory);
    require!(STORAGE, |amounts: &Resources| amounts.storage);
    for (name, _) in pod.requests.others() {
        require!(name, |amounts: &Resources| amounts.get(name));
    }
    ControlFlow::Continue(())
}
