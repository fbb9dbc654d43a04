//! One proposal set against one cluster, ready to be played out under different choices.

use std::rc::Rc;
use std::sync::Arc;

use super::autoscaler::scale_up::{ScaleUp, Supply};
use super::control_plane::ControlPlane;
use super::controller;
use super::controller::goal::{AtRest, Goal, OldPod};
use super::controller::own_pods::{self, OwnPod, OwnPods};
use super::scheduler::occupancy::Occupancy;
use super::scheduler::{CompiledId, NodeChoice, Replica, Scheduler};
use super::{LiveWorkload, Neighbours, PendingPod, Proposal, Unknown};
use crate::model::pod::PodClass;
use crate::model::workload::strategy::Strategy;
use crate::snapshot::Snapshot;

#[derive(Clone)]
pub struct Simulation<'a> {
    /// The cluster, as the workload's namespace sees it.
    pub neighbours: Neighbours<'a>,
    pub live: LiveWorkload<'a>,
    pub proposal: Proposal,
    pub pod: Rc<PendingPod>,
    own: Rc<OwnPods>,
    /// The cluster's nodes that exist only once an autoscaler adds them.
    supply: Option<Rc<Supply>>,
}

/// One way that it plays out, with the control plane as it ends up.
pub struct Run<'a> {
    pub plane: ControlPlane<'a>,
    /// The pod that is stuck, or else that of the proposed template.
    pub pod: CompiledId,
    pub at_rest: AtRest,
    /// Other choices might have ended differently.
    pub is_open_to_chance: bool,
}

impl<'a> Simulation<'a> {
    pub fn new(neighbours: Neighbours<'a>, live: LiveWorkload<'a>, proposal: &Proposal) -> Result<Self, Unknown> {
        let cluster = neighbours.cluster;
        let own = OwnPods::find(&live, &proposal.revision, cluster);
        neighbours.work.spend(300 + own.staying.len());
        let is_update = live.stored.is_some() && !live.starts_without_pods;
        let is_partitioned = proposal.strategy.rolling_update.partition > Some(0) && proposal.replicas > 0;
        if is_update && is_partitioned && own.staying.is_empty() {
            return Err(Unknown::PartitionWithoutPods);
        }
        let shape = live.workload.shape();
        if is_update && shape.has_replica_sets() && cluster.catalog.is_unreadable(shape.pod_owner) {
            return Err(Unknown::Unreadable(shape.pod_owner));
        }
        let pod = Rc::new(PendingPod::of(live.workload, &proposal.spec, &own.proposed, cluster)?);
        Ok(Simulation { neighbours, live, proposal: proposal.clone(), pod, own: Rc::new(own), supply: None })
    }

    pub fn cluster(&self) -> &'a Snapshot {
        self.neighbours.cluster
    }

    /// The same question for another fork of the cluster.
    pub fn on(&self, cluster: &'a Snapshot, supply: Option<Rc<Supply>>) -> Self {
        let own = Rc::new(OwnPods::find(&self.live, &self.proposal.revision, cluster));
        Simulation { neighbours: Neighbours { cluster, ..self.neighbours }, own, supply, ..self.clone() }
    }

    /// How many of the workload's pods have no node yet.
    pub fn pending(&self) -> usize {
        self.own.staying.iter().filter(|pod| pod.node.is_none()).count()
    }

    /// The control plane as the first new pod finds it, and that pod.
    pub fn start(&self, choice: NodeChoice) -> (ControlPlane<'a>, CompiledId) {
        let Neighbours { cluster, work, .. } = self.neighbours;
        let mut occupancy = Occupancy::new(cluster);
        for class in &self.own.classes {
            occupancy.class_id(class);
        }
        let present = self.supply.as_ref().map_or_else(|| cluster.nodes.all(), |supply| supply.present.clone());
        let mut scheduler = Scheduler::new(occupancy, present, work, choice);
        scheduler.forget_nominees(|pod| self.live.workload.owns(pod));
        let mut plane = ControlPlane::new(scheduler, self.supply.clone().map(ScaleUp::new), work);
        for pod in &self.own.leaving {
            plane.delete(pod.class_id, pod.node);
        }
        plane.moves = 0;
        let pod = plane.scheduler.compile(self.pod.clone(), self.neighbours);
        (plane, pod)
    }

    pub fn run(&self, choice: NodeChoice) -> Run<'a> {
        let (plane, pod) = self.start(choice);
        self.converge(plane, pod, self.own.staying.clone(), &self.proposal.strategy)
    }

    /// Restarts the pods that `settled` ended with.
    pub fn run_next(&self, settled: Run<'a>, strategy: &Strategy) -> Run<'a> {
        let Run { mut plane, at_rest: AtRest { mut pods, .. }, is_open_to_chance, .. } = settled;
        let next = PendingPod::of(self.live.workload, &self.proposal.spec, own_pods::NEXT, self.cluster());
        pods.iter_mut().for_each(|pod| pod.revision = 1);
        plane.scheduler.retire_compiled();
        let pod = plane.scheduler.compile(next.map_or_else(|_| self.pod.clone(), Rc::new), self.neighbours);
        let mut run = self.converge(plane, pod, pods, strategy);
        run.is_open_to_chance |= is_open_to_chance;
        run
    }

    fn converge(
        &self,
        mut plane: ControlPlane<'a>,
        pod: CompiledId,
        pods: Vec<OwnPod>,
        strategy: &Strategy,
    ) -> Run<'a> {
        let is_order_free = plane.scheduler.compiled(pod).is_order_free();
        let requests = &self.pod.class.footprint.requests;
        let is_resized =
            pods.iter().any(|pod| pod.revision > 0 && plane.class(pod.class_id).footprint.requests != *requests);
        let goal = Goal {
            workload: self.live.workload,
            pod,
            replicas: self.proposal.replicas,
            former_replicas: self.live.stored.map(|stored| stored.replicas()),
            strategy,
            old_pod: &|class| self.old_pod(class),
            template: &self.proposal.spec,
        };
        let at_rest = controller::converge(&mut plane, &goal, pods);
        // With nodes to spare, it does not matter which old pod goes or where a new one lands.
        let is_short_of_room = at_rest.was_tight || at_rest.stuck.is_some();
        let spreads = self.pod.spec.topology_spread_constraints.iter().any(|spread| spread.is_hard());
        let rollout_may_vary = at_rest.is_rollout && (is_short_of_room || self.is_small() && (spreads || is_resized));
        let choices_matter = !is_order_free || rollout_may_vary || plane.scheduler.volumes().has_chosen;
        let is_open_to_chance = plane.moves > 0 && choices_matter;
        Run { plane, pod: at_rest.stuck_pod.unwrap_or(pod), at_rest, is_open_to_chance }
    }

    /// Whether it is cheap to score every replica in many runs.
    pub fn is_small(&self) -> bool {
        let nodes = self.supply.as_ref().map_or(self.cluster().nodes.len(), |supply| supply.present.count_ones(..));
        (nodes as u64).saturating_mul(self.proposal.replicas) <= 400
    }

    /// What a running pod shows of its template is exact. The rest is taken from the stored template.
    fn old_pod(&self, class: &Arc<PodClass>) -> Option<OldPod> {
        let workload = self.live.stored.unwrap_or(self.live.workload);
        let revision = class.labels.get(workload.shape().revision_label)?;
        let is_guess = own_pods::exact_label(workload, self.cluster()).is_some_and(|stored| stored != revision);
        let PendingPod { spec, refusal, .. } =
            PendingPod::of(workload, &workload.pod, revision, self.cluster()).ok()?;
        let pod = PendingPod { spec, class: class.clone(), refusal: if is_guess { None } else { refusal } };
        Some(OldPod { pod: Rc::new(pod), is_guess })
    }

    pub fn replica<'m>(&'m self, name: &'m str) -> Replica<'m> {
        Replica { claim_templates: &self.live.workload.controls.volume_claim_templates, name }
    }
}
