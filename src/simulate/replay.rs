//! For tests: steps through a placement by hand, to hold the evaluator against what a real scheduler did.

use super::controller::own_pods;
use super::scheduler::occupancy::Occupancy;
use super::scheduler::{CompiledId, NodeChoice, Replica, Scheduler};
use super::{Neighbours, Obstacle, PendingPod};
use crate::model::workload::Workload;
use crate::snapshot::NodeId;

pub struct Replay<'a> {
    scheduler: Scheduler<'a>,
    pod: CompiledId,
}

impl<'a> Replay<'a> {
    /// Of the workload's template as it is, as a new revision. `None` if its pods do not reach the scheduler.
    pub fn new(workload: &Workload, neighbours: Neighbours<'a>) -> Option<Self> {
        let Neighbours { cluster, work, .. } = neighbours;
        let scheduler = Scheduler::new(Occupancy::new(cluster), cluster.nodes.all(), work, NodeChoice::Scored(0));
        Replay { scheduler, pod: 0 }.then(workload, neighbours)
    }

    /// Goes on with another workload, which may be of another namespace.
    pub fn then(mut self, workload: &Workload, neighbours: Neighbours<'a>) -> Option<Self> {
        let pod = PendingPod::of(workload, &workload.pod, own_pods::PROPOSED, neighbours.cluster).ok()?;
        if pod.refusal.is_some() {
            return None;
        }
        self.pod = self.scheduler.compile(pod.into(), neighbours);
        Some(self)
    }

    /// The nodes that pass every filter for the next replica, or why none does.
    pub fn feasible(&mut self) -> Result<Vec<NodeId>, Obstacle> {
        let needs = self.scheduler.pre_filter(self.pod, Replica::default()).map_err(Obstacle::Rejected)?;
        let feasible = self.scheduler.feasible(self.pod, &needs, 0, usize::MAX);
        if feasible.is_empty() {
            let all: Vec<NodeId> = self.scheduler.present().ones().collect();
            return Err(Obstacle::Nodes(self.scheduler.refusals(self.pod, &needs, &all)));
        }
        Ok(feasible)
    }

    /// Those of `feasible` with the best score.
    pub fn best(&mut self, feasible: &[NodeId]) -> Vec<NodeId> {
        self.scheduler.best(self.pod, feasible)
    }

    pub fn bind(&mut self, node: NodeId) {
        let needs = self.scheduler.pre_filter(self.pod, Replica::default()).unwrap_or_default();
        self.scheduler.bind(self.pod, &needs, node);
    }
}
