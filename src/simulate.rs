//! The evaluator: what kube-scheduler's default profile and the workload's controller will do with a pod template.
//!
//! It has no I/O, clock or async, and its random choices are seeded, so equal inputs give equal verdicts.

mod aftermath;
mod api_server;
mod assessment;
mod controller;
mod elastic;
mod replay;
mod run;
mod scheduler;
mod trials;
mod work;

use std::cell::OnceCell;
use std::rc::Rc;

pub use aftermath::Aftermath;
pub use api_server::pod::{NotAdmitted, PendingPod, admit, revision_label};
pub use assessment::{Assessment, Layout, Obstacle, Outcome, Rollout, Verdict};
pub use controller::own_pods::{is_own, own_cohorts};
pub use replay::Replay;
pub use scheduler::filter::Reason;
pub use scheduler::neighbours::Neighbours;
pub use scheduler::refusals::Refusals;
pub use work::WorkLimit;

use self::run::Simulation;
use self::scheduler::NodeChoice;
use crate::model::Text;
use crate::model::namespace::Namespace;
use crate::model::node::ElasticPool;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::snapshot::{NodeSet, Snapshot};

/// The workload in question, and what the cluster already has of it.
#[derive(Clone, Copy)]
pub struct LiveWorkload<'a> {
    pub workload: &'a Workload,
    pub namespace: &'a Namespace,
    pub stored: Option<&'a Workload>,
    /// Its present pods are on their way out, so it starts from none.
    pub starts_afresh: bool,
}

/// One way that the workload could be stored.
#[derive(Clone)]
pub struct Proposal {
    pub spec: Rc<PodSpec>,
    pub strategy: Strategy,
    pub replicas: u64,
    pub revision: Revision,
}

/// Which of the running pods already have the proposed template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revision {
    New,
    Stored,
    /// Those of an earlier ReplicaSet, by its hash.
    Earlier(Text),
}

impl Revision {
    pub fn of(subject: &LiveWorkload<'_>, rules: &Rules, cluster: &Snapshot) -> Revision {
        let (workload, Some(stored)) = (subject.workload, subject.stored) else { return Revision::New };
        if *rules == stored.rules && workload.shares_template_with(stored) {
            return Revision::Stored;
        }
        controller::own_pods::hash_of(workload, rules, cluster).map_or(Revision::New, Revision::Earlier)
    }
}

/// The nodes that a pod's selector, node affinity and tolerations allow.
pub fn eligible_nodes(spec: &PodSpec, cluster: &Snapshot) -> NodeSet {
    scheduler::filter::node::NodeFilter::new(spec, &cluster.nodes).passing
}

pub struct Evaluator<'a> {
    pub cluster: &'a Snapshot,
    pub work: &'a WorkLimit,
    pools: &'a [ElasticPool],
    memo: scheduler::neighbours::Memo,
    /// The cluster with every elastic pool at its largest.
    grown: OnceCell<Option<Snapshot>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(cluster: &'a Snapshot, pools: &'a [ElasticPool], work: &'a WorkLimit) -> Self {
        Evaluator { cluster, work, pools, memo: Default::default(), grown: OnceCell::new() }
    }

    pub fn neighbours<'e>(&'e self, home: &'e Namespace) -> Neighbours<'e> {
        Neighbours { cluster: self.cluster, home, work: self.work, memo: &self.memo }
    }

    /// Whether the proposal's replicas run, through the rollout that it starts.
    pub fn assess<'e>(&'e self, subject: LiveWorkload<'e>, proposal: &Proposal) -> Outcome<'e> {
        self.assess_without(subject, proposal, false)
    }

    /// The same, once every pod that is now terminating has gone.
    pub fn assess_after_terminations<'e>(&'e self, subject: LiveWorkload<'e>, proposal: &Proposal) -> Outcome<'e> {
        self.assess_without(subject, proposal, true)
    }

    fn assess_without<'e>(&'e self, subject: LiveWorkload<'e>, proposal: &Proposal, terminating: bool) -> Outcome<'e> {
        let assess_on = |cluster| match Simulation::new(cluster, self, subject, proposal, terminating) {
            Ok(simulation) => trials::judge(simulation),
            Err(reason) => Outcome::unknown(Assessment::unknown(proposal.replicas, reason)),
        };
        let today = assess_on(self.cluster);
        let Some(grown) = self.grown_for(&today).map(assess_on) else { return today };
        // Even where new nodes would not help, the reason is theirs to give if the pod is meant for them.
        let pools = self.pools_serving(&grown);
        let is_telling = !pools.is_empty() && today.assessment.placed == 0;
        if is_telling || grown.assessment.is_better_than(&today.assessment) || self.work.is_spent() {
            return grown.with_new_nodes_of(pools);
        }
        today
    }

    fn grown_for(&self, outcome: &Outcome<'_>) -> Option<&Snapshot> {
        if outcome.assessment.verdict != Verdict::DoesNotFit || !outcome.simulation.as_ref()?.can_use_new_nodes() {
            return None;
        }
        self.grown.get_or_init(|| elastic::grow(self.cluster, self.pools, self.work)).as_ref()
    }

    fn pools_serving(&self, grown: &Outcome<'_>) -> Vec<Text> {
        let serving = |simulation: &Simulation<'_>| {
            elastic::serving(&simulation.pod.spec, self.pools, self.cluster, simulation.cluster)
        };
        grown.simulation.as_ref().map(serving).unwrap_or_default()
    }

    /// How a restart would go once `outcome`, which fits, has come about.
    pub fn assess_next_rollout<'e>(&'e self, outcome: Outcome<'e>, strategy: &Strategy) -> Outcome<'e> {
        let today = trials::judge_next(outcome, strategy);
        let on_grown = |grown| Some(trials::judge_next(trials::judge(today.simulation.as_ref()?.on(grown)), strategy));
        match self.grown_for(&today).and_then(on_grown) {
            Some(grown) if grown.assessment.verdict != Verdict::DoesNotFit => {
                let pools = self.pools_serving(&grown);
                grown.with_new_nodes_of(pools)
            }
            _ => today,
        }
    }

    /// Where the replicas likely land. Only this pays for scores whatever the verdict.
    pub fn layout(&self, outcome: &Outcome<'_>) -> Layout {
        let (Some(simulation), Some(judged)) = (&outcome.simulation, &outcome.run) else { return Layout::default() };
        let scored = simulation.run(NodeChoice::Scored(0));
        let agrees = !self.work.is_spent() && scored.progress.placed == judged.progress.placed;
        let run = if agrees { &scored } else { judged };
        let mut layout = Layout { aftermath: Aftermath::of(run, self.cluster), ..simulation.layout(run) };
        // A node that a pool may add is no node yet.
        layout.feasible.retain(|name| self.cluster.nodes.named(name).is_some());
        layout.shut_out.retain(|name, _| self.cluster.nodes.named(name).is_some());
        layout
    }
}
