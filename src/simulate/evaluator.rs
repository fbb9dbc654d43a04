//! Answers one request's questions about one cluster.

use std::cell::OnceCell;

use super::autoscaler::Autoscalers;
use super::run::Simulation;
use super::scheduler::neighbours::Memo;
use super::{Layout, LiveWorkload, Neighbours, Outcome, Proposal, WorkLimit, trials};
use crate::model::namespace::Namespace;
use crate::model::workload::strategy::Strategy;
use crate::policy::Settings;
use crate::snapshot::{Changes, Snapshot};

pub struct Evaluator<'a> {
    pub cluster: &'a Snapshot,
    pub work: &'a WorkLimit,
    autoscalers: Autoscalers<'a>,
    memo: Memo,
    without_terminating: OnceCell<Snapshot>,
}

impl<'a> Evaluator<'a> {
    pub fn new(cluster: &'a Snapshot, settings: &'a Settings, work: &'a WorkLimit) -> Self {
        let autoscalers = Autoscalers::new(cluster, settings, work);
        Evaluator { cluster, work, autoscalers, memo: Memo::default(), without_terminating: OnceCell::new() }
    }

    pub fn neighbours<'e>(&'e self, own_namespace: &'e Namespace) -> Neighbours<'e> {
        Neighbours { cluster: self.cluster, own_namespace, work: self.work, memo: &self.memo }
    }

    /// Whether the proposal's replicas run, through the rollout that it starts.
    pub fn assess<'e>(&'e self, live: LiveWorkload<'e>, proposal: Proposal) -> Outcome<'e> {
        self.assess_on(self.cluster, live, proposal)
    }

    /// Whether they run once every pod that is now terminating has gone. False if none is.
    pub fn fits_after_terminations(&self, live: LiveWorkload<'_>, proposal: &Proposal) -> bool {
        let terminating = self.cluster.pods.terminating();
        if terminating.is_empty() {
            return false;
        }
        let cluster = self.without_terminating.get_or_init(|| {
            let pods =
                terminating.iter().flat_map(|cohort| cohort.members.iter().map(|one| self.cluster.pod(cohort, one)));
            let changes = Changes { pods_removed: pods.collect(), ..Changes::default() };
            self.work.spend(self.cluster.nodes.len() + 100 * changes.pods_removed.len());
            self.cluster.with(&changes)
        });
        self.assess_on(cluster, live, proposal.clone()).assessment.fits()
    }

    fn assess_on<'e>(&'e self, cluster: &'e Snapshot, live: LiveWorkload<'e>, proposal: Proposal) -> Outcome<'e> {
        match Simulation::new(Neighbours { cluster, ..self.neighbours(live.namespace) }, live, &proposal) {
            Ok(simulation) => self.autoscalers.grow(cluster, trials::try_out(simulation), &trials::try_out),
            Err(why) => Outcome::unknown(proposal, why),
        }
    }

    /// How a restart would go once `outcome`, which fits, has come about.
    pub fn assess_next_rollout<'e>(&'e self, outcome: Outcome<'e>, strategy: &Strategy) -> Outcome<'e> {
        let next = trials::try_next_rollout(outcome, strategy);
        let play = |simulation| {
            let settled = trials::try_out(simulation);
            if settled.assessment.fits() { trials::try_next_rollout(settled, strategy) } else { settled }
        };
        self.autoscalers.grow(self.cluster, next, &play)
    }

    /// Whether anything in the cluster or the settings may add nodes.
    pub fn has_node_groups(&self) -> bool {
        !self.autoscalers.groups().is_empty()
    }

    /// Where the replicas likely land. Only this pays for scores whatever the verdict.
    pub fn layout(&self, outcome: &Outcome<'_>) -> Layout {
        Layout::of(outcome, self.cluster)
    }
}
