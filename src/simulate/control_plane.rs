//! The API server, the scheduler and the node autoscalers of one run, as a controller sees them.

use std::rc::Rc;
use std::sync::Arc;

use super::api_server::quota::Quotas;
use super::autoscaler::scale_up::ScaleUp;
use super::scheduler::occupancy::ClassId;
use super::scheduler::{CompiledId, Replica, Scheduler};
use super::{Neighbours, PendingPod, WorkLimit};
use crate::model::pod::PodClass;
use crate::snapshot::{NodeId, Snapshot};

pub struct ControlPlane<'a> {
    pub quotas: Quotas<'a>,
    pub scheduler: Scheduler<'a>,
    /// `None` in a run on the present nodes alone.
    pub autoscaler: Option<ScaleUp>,
    pub cluster: &'a Snapshot,
    pub work: &'a WorkLimit,
    /// How many pods were placed or removed. With none, no choice can have mattered.
    pub moves: u64,
}

impl<'a> ControlPlane<'a> {
    pub fn new(scheduler: Scheduler<'a>, autoscaler: Option<ScaleUp>, work: &'a WorkLimit) -> Self {
        let cluster = scheduler.occupancy().cluster;
        ControlPlane { quotas: Quotas::new(cluster, work), scheduler, autoscaler, cluster, work, moves: 0 }
    }

    pub fn pod(&self, id: CompiledId) -> &Rc<PendingPod> {
        &self.scheduler.compiled(id).pod
    }

    pub fn class_id(&self, id: CompiledId) -> ClassId {
        self.scheduler.compiled(id).class_id
    }

    pub fn class(&self, class_id: ClassId) -> &Arc<PodClass> {
        self.scheduler.occupancy().class(class_id)
    }

    pub fn neighbours(&self, id: CompiledId) -> Neighbours<'a> {
        self.scheduler.compiled(id).neighbours
    }

    /// A coin toss for a race between the controllers, the scheduler and the kubelets. Always false outside a random
    /// trial.
    pub fn wins_race(&mut self) -> bool {
        self.scheduler.random().is_some_and(|random| random.bool())
    }

    /// For what a controller does in no fixed order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        if let Some(random) = self.scheduler.random() {
            random.shuffle(items);
        }
    }

    /// Creates up to `wanted` pods, and says how many the API server lets through.
    pub fn create(&mut self, id: CompiledId, wanted: u64) -> u64 {
        let pod = &self.scheduler.compiled(id).pod;
        if pod.refusal.is_some() { 0 } else { self.quotas.take(&pod.class, wanted) }
    }

    pub fn delete(&mut self, class_id: ClassId, node: Option<NodeId>) {
        self.delete_pending(class_id, 1);
        if let Some(node) = node {
            self.moves += 1;
            self.scheduler.remove(class_id, node);
        }
    }

    pub fn delete_pending(&mut self, class_id: ClassId, count: u64) {
        self.quotas.give_back(self.scheduler.occupancy().class(class_id), count);
    }

    /// Finds a pod a node: one with room, or else by preemption, or else a new one.
    pub fn schedule(&mut self, id: CompiledId, replica: Replica<'_>) -> Option<NodeId> {
        let evicted = self.scheduler.evicted().len();
        if let Some(autoscaler) = &self.autoscaler {
            autoscaler.enforce_limits(&mut self.scheduler, id);
        }
        let bound = self.scheduler.schedule(id, replica);
        let node = bound.or_else(|| self.autoscaler.as_mut()?.add_node(&mut self.scheduler, id, replica))?;
        self.after_binding(evicted);
        Some(node)
    }

    /// The same, for a pod that can go to one node only.
    pub fn schedule_on(&mut self, id: CompiledId, node: NodeId) -> bool {
        let evicted = self.scheduler.evicted().len();
        let is_bound = self.scheduler.schedule_on(id, node);
        if is_bound {
            self.after_binding(evicted);
        }
        is_bound
    }

    fn after_binding(&mut self, evicted_before: usize) {
        self.moves += 1;
        for (victim, _) in &self.scheduler.evicted()[evicted_before..] {
            self.quotas.give_back(self.scheduler.occupancy().class(*victim), 1);
        }
    }
}
