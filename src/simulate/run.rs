//! One proposal set against one cluster, ready to be played out under different choices.

use std::rc::Rc;

use crate::model::kind::Kind;
use crate::model::workload::strategy::Strategy;
use crate::simulate::api_server::pod::{attempt, revision_label};
use crate::simulate::controller::own_pods::{self, OwnPods};
use crate::simulate::controller::{self, Goal, OldPod, OwnPod, Progress};
use crate::simulate::scheduler::neighbours::Memo;
use crate::simulate::scheduler::occupancy::ClassId;
use crate::simulate::scheduler::{CompiledId, NodeChoice, Replica, Scheduler};
use crate::simulate::{Evaluator, Layout, LiveWorkload, Neighbours, PendingPod, Proposal, WorkLimit};
use crate::snapshot::Snapshot;

#[derive(Clone)]
pub struct Simulation<'a> {
    pub cluster: &'a Snapshot,
    pub work: &'a WorkLimit,
    memo: &'a Memo,
    pub subject: LiveWorkload<'a>,
    pub proposal: Proposal,
    pub pod: Rc<PendingPod>,
    own: Rc<OwnPods>,
    /// Other workloads' terminating pods are taken as gone.
    after_terminations: bool,
}

/// One way that it plays out, with the scheduler as it ends up.
pub struct Run<'a> {
    pub scheduler: Scheduler<'a>,
    pub plan: CompiledId,
    pub progress: Progress,
    /// Other choices might have ended differently.
    pub is_open_to_chance: bool,
}

impl<'a> Simulation<'a> {
    /// The error is why Berth cannot tell.
    pub fn new(
        cluster: &'a Snapshot,
        evaluator: &'a Evaluator<'_>,
        subject: LiveWorkload<'a>,
        proposal: &Proposal,
        after_terminations: bool,
    ) -> Result<Self, String> {
        let (work, memo) = (evaluator.work, &evaluator.memo);
        let own = OwnPods::find(&subject, &proposal.revision, cluster);
        work.spend(300 + own.staying.len());
        let has_lower_members = proposal.strategy.rolling_update.partition > Some(0) && proposal.replicas > 0;
        if has_lower_members && subject.stored.is_some() && !subject.starts_afresh && own.staying.is_empty() {
            let reason = "pods below the partition are made from an earlier template, and none is left to show it";
            return Err(reason.into());
        }
        let pod = Rc::new(attempt(subject.workload, &proposal.spec, &own.proposed, cluster)?);
        Ok(Simulation {
            cluster,
            work,
            memo,
            subject,
            proposal: proposal.clone(),
            pod,
            own: Rc::new(own),
            after_terminations,
        })
    }

    /// The same question for a cluster with more nodes.
    pub fn on(&self, cluster: &'a Snapshot) -> Self {
        let own = Rc::new(OwnPods::find(&self.subject, &self.proposal.revision, cluster));
        Simulation { cluster, own, ..self.clone() }
    }

    /// Autoscalers add no nodes for a DaemonSet's pods.
    pub fn can_use_new_nodes(&self) -> bool {
        self.subject.workload.kind != Kind::DaemonSet && self.pod.refusal.is_none()
    }

    /// The scheduler as the first new pod finds it, and the workload's pods.
    pub fn start(&self, choice: NodeChoice) -> (Scheduler<'a>, CompiledId, Vec<OwnPod>) {
        let neighbours =
            Neighbours { cluster: self.cluster, home: self.subject.namespace, work: self.work, memo: self.memo };
        let mut scheduler = Scheduler::new(neighbours, choice);
        let is_own = |class: &_| own_pods::is_own(self.subject.workload, class);
        scheduler.nominees.retain(|(_, class)| !is_own(class));
        for pod in &self.own.leaving {
            let class_id = scheduler.occupancy.class_id(&pod.class);
            scheduler.delete(class_id, pod.node);
        }
        if self.after_terminations {
            for cohort in self.cluster.pods.terminating().into_iter().filter(|cohort| !is_own(&cohort.class)) {
                let class_id = scheduler.occupancy.class_id(&cohort.class);
                self.cluster.nodes_of(cohort).for_each(|node| scheduler.shift(class_id, node, -1));
            }
        }
        scheduler.moves = 0;
        let own = |pod: &own_pods::Existing| {
            let own_pods::Existing { node, ready, revision, ordinal, .. } = *pod;
            OwnPod { class_id: scheduler.occupancy.class_id(&pod.class), node, ready, revision, ordinal }
        };
        let pods = self.own.staying.iter().map(own).collect();
        let plan = scheduler.plan(self.pod.clone());
        (scheduler, plan, pods)
    }

    pub fn run(&self, choice: NodeChoice) -> Run<'a> {
        let (scheduler, plan, pods) = self.start(choice);
        self.converge(scheduler, plan, pods, &self.proposal.strategy)
    }

    /// Restarts the pods that `settled` ended with.
    pub fn run_next(&self, settled: Run<'a>, strategy: &Strategy) -> Run<'a> {
        let Run { mut scheduler, progress: Progress { mut pods, .. }, is_open_to_chance, .. } = settled;
        let next = attempt(self.subject.workload, &self.proposal.spec, own_pods::NEXT, self.cluster);
        pods.iter_mut().for_each(|pod| pod.revision = 1);
        scheduler.retire_plans();
        let plan = scheduler.plan(next.map_or_else(|_| self.pod.clone(), Rc::new));
        let mut run = self.converge(scheduler, plan, pods, strategy);
        run.is_open_to_chance |= is_open_to_chance;
        run
    }

    fn converge(
        &self,
        mut scheduler: Scheduler<'a>,
        plan: CompiledId,
        pods: Vec<OwnPod>,
        strategy: &Strategy,
    ) -> Run<'a> {
        let is_order_free = scheduler.compiled[plan].is_order_free(scheduler.neighbours);
        let footprint = &self.pod.class.footprint;
        let mut old =
            pods.iter().filter(|pod| pod.revision > 0).map(|pod| &scheduler.occupancy.class(pod.class_id).footprint);
        let is_resized = old.any(|old| old.requests != footprint.requests);
        let goal = Goal {
            workload: self.subject.workload,
            plan,
            replicas: self.proposal.replicas,
            former_replicas: self.subject.stored.map(|stored| stored.replicas()),
            strategy,
            old_pod: &|scheduler, class_id| self.old_pod(scheduler, class_id),
            template: &self.proposal.spec,
        };
        let progress = controller::converge(&mut scheduler, &goal, pods);
        // With nodes to spare, it does not matter which old pod goes or where a new one lands.
        let is_crowded = progress.was_tight || progress.stuck.is_some() || self.is_small();
        let spreads = self.pod.spec.topology_spread_constraints.iter().any(|spread| spread.is_hard());
        let rollout_may_vary = progress.is_rollout
            && is_crowded
            && (progress.was_tight || spreads || is_resized || progress.stuck.is_some());
        let is_open_to_chance =
            scheduler.moves > 0 && (!is_order_free || rollout_may_vary || scheduler.storage.has_chosen);
        Run { scheduler, plan: progress.stuck_plan.unwrap_or(plan), progress, is_open_to_chance }
    }

    /// Scoring every replica many times over costs little.
    pub fn is_small(&self) -> bool {
        (self.cluster.nodes.len() as u64).saturating_mul(self.proposal.replicas) <= 400
    }

    /// What a running pod shows of its template is exact. The rest is taken from the stored template.
    fn old_pod(&self, scheduler: &Scheduler<'_>, like: ClassId) -> Option<OldPod> {
        let class = scheduler.occupancy.class(like);
        let workload = self.subject.stored.unwrap_or(self.subject.workload);
        let revision = class.labels.get(revision_label(workload.kind))?;
        let is_guess = own_pods::exact_label(workload, self.cluster).is_some_and(|stored| stored != revision);
        let PendingPod { spec, refusal, .. } = attempt(workload, &workload.pod, revision, self.cluster).ok()?;
        let pod = PendingPod { spec, class: class.clone(), refusal: refusal.filter(|_| !is_guess) };
        Some(OldPod { pod: Rc::new(pod), is_guess })
    }

    pub fn member<'m>(&'m self, name: &'m str) -> Replica<'m> {
        Replica { claim_templates: &self.subject.workload.controls.volume_claim_templates, name }
    }

    pub fn layout(&self, run: &Run<'_>) -> Layout {
        let nodes = &self.cluster.nodes;
        let mut layout = Layout::default();
        for node in run.progress.pods.iter().filter_map(|pod| pod.node) {
            *layout.placement.entry(nodes[node].name.clone()).or_default() += 1;
        }
        if self.pod.refusal.is_some() {
            return layout;
        }
        let workload = self.subject.workload;
        let first = format!("{}-{}", workload.name(), workload.controls.ordinals.start.unwrap_or(0));
        let (mut scheduler, plan, _) = self.start(NodeChoice::Next);
        let Ok(needs) = scheduler.pre_filter(plan, self.member(&first)) else { return layout };
        for node in 0..nodes.len() {
            let mut reasons = Vec::new();
            scheduler.refusals(plan, node, &needs, &mut reasons);
            match reasons.is_empty() {
                true => layout.feasible.push(nodes[node].name.clone()),
                false => drop(layout.shut_out.insert(nodes[node].name.clone(), reasons)),
            }
        }
        layout
    }
}
