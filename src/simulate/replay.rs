//! Steps through a placement by hand, to hold the evaluator against what a real scheduler did.

use crate::model::namespace::Namespace;
use crate::model::workload::Workload;
use crate::simulate::controller::own_pods;
use crate::simulate::scheduler::filter::volumes::Rejection;
use crate::simulate::scheduler::{CompiledId, NodeChoice, Replica, Scheduler};
use crate::simulate::{Evaluator, NotAdmitted, Obstacle, Refusals, admit};
use crate::snapshot::NodeId;

pub struct Replay<'a> {
    scheduler: Scheduler<'a>,
    plan: CompiledId,
}

impl<'a> Replay<'a> {
    /// Of the workload's template as it is, as a new revision.
    pub fn new(workload: &Workload, home: &'a Namespace, evaluator: &'a Evaluator<'_>) -> Result<Self, NotAdmitted> {
        let pod = admit(workload, &workload.pod, own_pods::PROPOSED, evaluator.cluster)?;
        let mut scheduler = Scheduler::new(evaluator.neighbours(home), NodeChoice::Scored(0));
        let plan = scheduler.plan(pod.into());
        Ok(Replay { scheduler, plan })
    }

    /// The nodes that pass every filter for the next replica, or why none does.
    pub fn feasible(&mut self) -> Result<Vec<NodeId>, Obstacle> {
        let needs = (self.scheduler.pre_filter(self.plan, Replica::default()))
            .map_err(|(Rejection::Certain(text) | Rejection::Unknown(text))| Obstacle::Rejected(text))?;
        let feasible = self.scheduler.feasible(self.plan, &needs, 0, usize::MAX);
        if feasible.is_empty() {
            let all: Vec<NodeId> = (0..self.scheduler.neighbours.cluster.nodes.len()).collect();
            return Err(Obstacle::Nodes(Refusals::count(&mut self.scheduler, self.plan, &needs, &all)));
        }
        Ok(feasible)
    }

    /// Those of `feasible` with the best score.
    pub fn best(&mut self, feasible: &[NodeId]) -> Vec<NodeId> {
        self.scheduler.best(self.plan, feasible)
    }

    pub fn bind(&mut self, node: NodeId) {
        let needs = self.scheduler.pre_filter(self.plan, Replica::default()).unwrap_or_default();
        self.scheduler.bind(self.plan, &needs, node);
    }
}
