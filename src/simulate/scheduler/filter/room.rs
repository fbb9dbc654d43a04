//! NodePorts and NodeResourcesFit: whether one node has room for one more pod.

use std::ops::ControlFlow;

use super::{Cycle, Filter, Move, Reason};
use crate::model::pod::footprint::{Footprint, HostPort};
use crate::model::resources::{CPU, MEMORY, STORAGE};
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
    // One pass over the node's changes serves the pod count and the three common resources.
    let (mut pods, mut cpu, mut memory, mut storage) =
        (load.residents.len() as i64, load.requests.cpu, load.requests.memory, load.requests.storage);
    for (class_id, count) in occupancy.changes_on(node) {
        let requests = &occupancy.class(class_id).footprint.requests;
        pods = pods.saturating_add(count);
        cpu = cpu.saturating_add(requests.cpu.saturating_mul(count));
        memory = memory.saturating_add(requests.memory.saturating_mul(count));
        storage = storage.saturating_add(requests.storage.saturating_mul(count));
    }
    if pods >= facts.max_pods {
        refuse(Reason::TooManyPods)?;
    }
    let mut require = |name: &str, wanted: i64, allocatable: i64, used: i64| {
        if wanted > 0 && wanted > allocatable.saturating_sub(used) {
            refuse(Reason::Insufficient(name.into()))?;
        }
        ControlFlow::Continue(())
    };
    require(CPU, pod.requests.cpu, facts.allocatable.cpu, cpu)?;
    require(MEMORY, pod.requests.memory, facts.allocatable.memory, memory)?;
    require(STORAGE, pod.requests.storage, facts.allocatable.storage, storage)?;
    for (name, wanted) in pod.requests.others() {
        let used = occupancy.total(node, load.requests.get(name), |other| other.requests.get(name));
        require(name, wanted, facts.allocatable.get(name), used)?;
    }
    ControlFlow::Continue(())
}
