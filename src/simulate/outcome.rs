//! An assessment, with enough of its run kept to explain it on request.

use super::api_server::refusal::PodRefusal;
use super::autoscaler::scale_up::ScaleUp;
use super::controller::goal::Stuck;
use super::run::{Run, Simulation};
use super::{Assessment, Fit, PendingPod, Proposal, Refusals, Rejection, Unknown};
use crate::model::kind::Kind;
use crate::snapshot::NodeId;

pub struct Outcome<'a> {
    pub proposal: Proposal,
    pub assessment: Assessment,
    /// `None` when the fit is unknown.
    pub(super) played: Option<(Simulation<'a>, Run<'a>)>,
}

/// How much of an outcome is up to the scheduler's choices and the controllers' races.
#[derive(Clone, Copy, Default)]
pub(super) struct Chance {
    pub decides_fit: bool,
    pub may_vary: bool,
}

/// What keeps the next pod from running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Refused(PodRefusal),
    Rejected(Rejection),
    Nodes(Refusals),
    /// A StatefulSet waits for this Pending pod of an old template.
    Behind(String),
    /// A Deployment with strategy Recreate does nothing more once its count changes while two revisions have pods.
    /// This is the count that it had.
    Frozen(u64),
}

impl<'a> Outcome<'a> {
    pub fn unknown(proposal: Proposal, why: Unknown) -> Self {
        Outcome { assessment: Assessment::unknown(proposal.replicas, why), proposal, played: None }
    }

    pub(super) fn of(simulation: Simulation<'a>, mut run: Run<'a>, chance: Chance) -> Self {
        let proposal = simulation.proposal.clone();
        if let Some(why) = why_unknown(&simulation, &mut run) {
            return Outcome { assessment: Assessment::unknown(run.at_rest.replicas, why), proposal, played: None };
        }
        let at_rest = &run.at_rest;
        let fit = if at_rest.stuck.is_some() {
            let has_old_pods = at_rest.old_running > 0 && at_rest.placed < at_rest.replicas;
            let is_held_by_old_rules = at_rest.old_repel_new && has_old_pods;
            Fit::No { depends_on_chance: chance.decides_fit, is_held_by_old_rules, groups: Vec::new() }
        } else {
            let new_nodes = run.plane.autoscaler.as_ref().map(ScaleUp::new_nodes).unwrap_or_default();
            // The scheduler retries every Pending pod when a node joins.
            Fit::Yes { waits_for_retry: at_rest.waits_for_retry && new_nodes.is_empty(), new_nodes }
        };
        let assessment = Assessment {
            fit,
            replicas: at_rest.replicas,
            placed: at_rest.placed,
            placed_at_best: at_rest.placed,
            is_rollout: at_rest.is_rollout,
            old_running: at_rest.old_running,
            evictions: run.plane.scheduler.evicted().len(),
            may_vary: chance.may_vary || at_rest.is_estimate,
        };
        Outcome { proposal, assessment, played: Some((simulation, run)) }
    }

    /// The Pod that the template becomes.
    pub fn pod(&self) -> Option<&PendingPod> {
        let (simulation, _) = self.played.as_ref()?;
        simulation.pod.refusal.is_none().then_some(&simulation.pod)
    }

    pub(super) fn scale_up(&self) -> Option<&ScaleUp> {
        self.played.as_ref()?.1.plane.autoscaler.as_ref()
    }

    /// A pod waits for a node, rather than for the API server or its controller.
    pub(super) fn is_short_of_nodes(&self) -> bool {
        self.played
            .as_ref()
            .is_some_and(|(_, run)| matches!(run.at_rest.stuck, Some(Stuck::NoNode(_) | Stuck::Behind(_))))
    }

    pub fn obstacle(&mut self) -> Option<Obstacle> {
        let (simulation, Run { plane, pod, at_rest, .. }) = self.played.as_mut()?;
        let (name, nodes): (&str, Vec<NodeId>) = match at_rest.stuck.as_ref()? {
            Stuck::Behind(pod) => return Some(Obstacle::Behind(pod.clone())),
            Stuck::Frozen(count) => return Some(Obstacle::Frozen(*count)),
            Stuck::Refused => {
                let pod = plane.pod(*pod).clone();
                return pod.refusal.clone().or_else(|| plane.quotas.exceeded_by(&pod.class)).map(Obstacle::Refused);
            }
            Stuck::NoNode(name) => (name, plane.scheduler.present().ones().collect()),
            Stuck::OnNodes(nodes) => ("", nodes.clone()),
        };
        let scheduler = &mut plane.scheduler;
        Some(match scheduler.pre_filter(*pod, simulation.replica(name)) {
            Err(rejection) => Obstacle::Rejected(rejection),
            Ok(needs) if scheduler.fails_in_scoring(*pod, &needs) => {
                Obstacle::Rejected(Rejection::UnparsablePreference)
            }
            Ok(needs) => Obstacle::Nodes(scheduler.refusals(*pod, &needs, &nodes)),
        })
    }
}

fn why_unknown(simulation: &Simulation<'_>, run: &mut Run<'_>) -> Option<Unknown> {
    let unscheduled = match &run.at_rest.stuck {
        Some(Stuck::NoNode(name)) => Some(name.as_str()),
        Some(Stuck::OnNodes(_)) => Some(""),
        _ => None,
    };
    if let Some(name) = unscheduled {
        if let Err(Rejection::Unknown(why)) = run.plane.scheduler.pre_filter(run.pod, simulation.replica(name)) {
            return Some(why);
        }
        // A default class could give the pod the priority to preempt.
        if simulation.cluster().catalog.is_unreadable(Kind::PriorityClass) {
            return Some(Unknown::Unreadable(Kind::PriorityClass));
        }
    }
    simulation.neighbours.work.is_spent().then_some(Unknown::OutOfWork)
}
