//! What the evaluator concludes, and why.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::Text;
use crate::simulate::controller::Stuck;
use crate::simulate::run::{Run, Simulation};
use crate::simulate::scheduler::filter::volumes::Rejection;
use crate::simulate::trials::Chance;
use crate::simulate::{Aftermath, PendingPod, Reason, Refusals};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fits,
    FitsWithPreemption,
    FitsWithNewNodes,
    DoesNotFit,
    Unknown,
}

impl Verdict {
    pub fn fits(self) -> bool {
        !matches!(self, Verdict::DoesNotFit | Verdict::Unknown)
    }

    pub fn name(self) -> &'static str {
        match self {
            Verdict::Fits => "fits",
            Verdict::FitsWithPreemption => "fits-with-preemption",
            Verdict::FitsWithNewNodes => "fits-with-new-nodes",
            Verdict::DoesNotFit => "does-not-fit",
            Verdict::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rollout {
    Completes,
    Stalls,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assessment {
    pub verdict: Verdict,
    pub replicas: u64,
    /// The pods of the new template that end up running.
    pub placed: u64,
    pub rollout: Rollout,
    /// There are pods of another template to replace.
    pub is_rollout: bool,
    pub old_running: u64,
    /// It stalls with old pods running whose required anti-affinity selects the new ones.
    pub is_held_by_old_rules: bool,
    /// It does not fit under some of the scheduler's random choices, and does under others.
    pub depends_on_chance: bool,
    /// Other choices end with other numbers of pods, or with and without evictions.
    pub may_vary: bool,
    /// The rollout may rest for five minutes, until the scheduler retries its Pending pods.
    pub waits_for_retry: bool,
    pub evictions: usize,
    /// The elastic pools whose future nodes are counted in.
    pub pools: Vec<Text>,
    /// Why the verdict is `Unknown`.
    pub unknown: Option<String>,
}

impl Assessment {
    pub fn unknown(replicas: u64, reason: impl Into<String>) -> Assessment {
        Assessment {
            verdict: Verdict::Unknown,
            rollout: Rollout::Unknown,
            replicas,
            placed: 0,
            is_rollout: false,
            old_running: 0,
            is_held_by_old_rules: false,
            depends_on_chance: false,
            may_vary: false,
            waits_for_retry: false,
            evictions: 0,
            pools: Vec::new(),
            unknown: Some(reason.into()),
        }
    }

    pub fn out_of_work(replicas: u64) -> Assessment {
        Assessment::unknown(replicas, "the work work for one request is spent")
    }

    /// More replicas run. Nothing is better or worse than `Unknown`.
    pub fn is_better_than(&self, other: &Assessment) -> bool {
        self.verdict != Verdict::Unknown && other.verdict != Verdict::Unknown && self.placed > other.placed
    }
}

/// An assessment, with enough of its simulation kept to explain it on request.
pub struct Outcome<'a> {
    pub assessment: Assessment,
    pub(in crate::simulate) simulation: Option<Simulation<'a>>,
    pub(in crate::simulate) run: Option<Run<'a>>,
}

/// What keeps the next pod from running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The API server refuses to create it.
    Refused(String),
    /// The scheduler turns it down before it looks at nodes, in these words.
    Rejected(String),
    Nodes(Refusals),
    /// A StatefulSet waits for this Pending pod of an old template.
    Behind(String),
    /// A Deployment with strategy Recreate does nothing more once its count changes while two revisions have pods.
    /// This is the count that it had.
    Frozen(u64),
}

/// Where replicas can go, and where they likely do.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The nodes that pass every filter for the first replica, sorted.
    pub feasible: Vec<Text>,
    /// Why each other node does not.
    pub shut_out: BTreeMap<Text, Vec<Reason>>,
    pub placement: BTreeMap<Text, u64>,
    pub aftermath: Aftermath,
}

impl<'a> Outcome<'a> {
    pub fn unknown(assessment: Assessment) -> Self {
        Outcome { assessment, simulation: None, run: None }
    }

    pub(in crate::simulate) fn of(
        simulation: Simulation<'a>,
        mut run: Run<'a>,
        Chance { depends_on_chance, may_vary }: Chance,
    ) -> Self {
        let replicas = run.progress.replicas;
        let name = if let Some(Stuck::NoNode(name)) = &run.progress.stuck { name.as_str() } else { "" };
        if matches!(run.progress.stuck, Some(Stuck::NoNode(_) | Stuck::OnNodes(_)))
            && let Err(Rejection::Unknown(reason)) = run.scheduler.pre_filter(run.plan, simulation.member(name))
        {
            return Outcome::unknown(Assessment::unknown(replicas, reason));
        }
        if simulation.work.is_spent() {
            return Outcome::unknown(Assessment::out_of_work(replicas));
        }
        let (progress, evictions) = (&run.progress, run.scheduler.evicted.len());
        let (verdict, rollout) = match (&progress.stuck, evictions) {
            (Some(_), _) => (Verdict::DoesNotFit, Rollout::Stalls),
            (None, 0) => (Verdict::Fits, Rollout::Completes),
            (None, _) => (Verdict::FitsWithPreemption, Rollout::Completes),
        };
        let assessment = Assessment {
            verdict,
            replicas,
            placed: progress.placed,
            rollout,
            is_rollout: progress.is_rollout,
            old_running: progress.old_running,
            is_held_by_old_rules: progress.old_repel_new && progress.old_running > 0 && progress.placed < replicas,
            depends_on_chance,
            may_vary: may_vary || progress.is_estimate,
            waits_for_retry: progress.waits_for_retry,
            evictions,
            pools: Vec::new(),
            unknown: None,
        };
        Outcome { assessment, simulation: Some(simulation), run: Some(run) }
    }

    pub(in crate::simulate) fn with_new_nodes_of(mut self, pools: Vec<Text>) -> Self {
        self.assessment.pools = pools;
        if self.assessment.verdict.fits() {
            self.assessment.verdict = Verdict::FitsWithNewNodes;
        }
        self
    }

    /// The Pod that the template becomes.
    pub fn pod(&self) -> Option<&PendingPod> {
        self.simulation.as_ref().map(|simulation| &*simulation.pod).filter(|pod| pod.refusal.is_none())
    }

    pub fn obstacle(&mut self) -> Option<Obstacle> {
        let (simulation, Run { scheduler, plan, progress, .. }) = (self.simulation.as_ref()?, self.run.as_mut()?);
        let all = 0..simulation.cluster.nodes.len();
        let (name, nodes): (&str, Vec<usize>) = match progress.stuck.as_ref()? {
            Stuck::Behind(pod) => return Some(Obstacle::Behind(pod.clone())),
            Stuck::Frozen(count) => return Some(Obstacle::Frozen(*count)),
            Stuck::Refused => {
                let PendingPod { refusal, class, .. } = &*scheduler.compiled[*plan].pod;
                return refusal
                    .clone()
                    .or_else(|| scheduler.quota.exceeded_by(&class.footprint))
                    .map(Obstacle::Refused);
            }
            Stuck::NoNode(name) => (name, all.collect()),
            Stuck::OnNodes(nodes) => ("", nodes.clone()),
        };
        let needs = match scheduler.pre_filter(*plan, simulation.member(name)) {
            Ok(needs) if !scheduler.fails_in_scoring(*plan, &needs) => needs,
            Ok(_) => {
                return Some(Obstacle::Rejected(
                    "SchedulerError: a preferred node affinity term cannot be parsed".into(),
                ));
            }
            Err(Rejection::Certain(text) | Rejection::Unknown(text)) => return Some(Obstacle::Rejected(text)),
        };
        Some(Obstacle::Nodes(Refusals::count(scheduler, *plan, &needs, &nodes)))
    }
}
