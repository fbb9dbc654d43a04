//! How a running workload stands: its pods now, its next rollout, and what today's policy would do to it.

use super::{Context, Decision, Origin, Request, as_warnings, at_restart, decide};
use crate::model::Text;
use crate::model::applied::Applied;
use crate::model::kind::Kind;
use crate::model::labels::ZONE;
use crate::model::workload::Workload;
use crate::policy::Relax;
use crate::simulate::{Rollout, own_cohorts};
use crate::snapshot::{NodeId, Snapshot};

pub struct Audit {
    /// For the workload as it is. Its warnings say why pods are Pending, and why a rollout would stall.
    pub decision: Decision,
    pub running: usize,
    pub pending: usize,
    /// How a restart would go, with what Berth would do to it.
    pub next_rollout: Rollout,
    /// The relaxed rules that a restart would make required again.
    pub could_be_strict: Vec<Relax>,
    /// A restart would change it for another reason: the policy is newer than its template.
    pub predates_policy: bool,
    pub pile: Option<Pile>,
}

/// All of several replicas are in one place, though the cluster has more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pile {
    Node(Text),
    Zone(Text),
}

pub fn audit(stored: &Workload, context: &Context<'_>) -> Audit {
    let decision = decide(&Request { workload: stored, stored: Some(stored), origin: Origin::Running }, context);
    let mut audit = Audit {
        next_rollout: decision.assessment.as_ref().map_or(Rollout::Unknown, |assessment| assessment.rollout),
        decision,
        running: 0,
        pending: 0,
        could_be_strict: Vec::new(),
        predates_policy: false,
        pile: None,
    };
    let record = Applied::of(&stored.meta);
    if stored.kind != Kind::Job && (record.is_some() || context.changing_policy().is_some()) {
        let restart = at_restart(stored, context);
        let is_relaxed_alike = restart.relaxed == audit.decision.relaxed;
        if let Some(assessment) = restart.assessment.filter(|assessment| assessment.is_rollout) {
            if assessment.rollout == Rollout::Stalls && audit.next_rollout != Rollout::Stalls {
                let known = &audit.decision.warnings;
                let causes = restart.denial.iter().chain(&restart.warnings).filter(|cause| !known.contains(cause));
                let causes = causes.map(|cause| format!("on a restart: {cause}"));
                audit.decision.warnings = as_warnings(known.iter().cloned().chain(causes).collect());
            }
            audit.next_rollout = assessment.rollout;
        }
        let returns = |rule: &&Relax| **rule != Relax::MaxUnavailable && !restart.relaxed.contains(rule);
        audit.could_be_strict = audit
            .decision
            .relaxed
            .iter()
            .filter(returns)
            .filter(|_| audit.next_rollout == Rollout::Completes)
            .copied()
            .collect();
        audit.predates_policy =
            restart.rules != stored.rules && (is_relaxed_alike || record.is_none() && restart.relaxed.is_empty());
    }
    if let Some(cluster) = context.cluster {
        let mut cohorts = own_cohorts(stored, cluster);
        cohorts.retain(|cohort| !cohort.class.terminating);
        let nodes: Vec<NodeId> = cohorts.iter().flat_map(|cohort| cluster.nodes_of(cohort)).collect();
        audit.pending =
            cohorts.iter().flat_map(|cohort| &cohort.members).filter(|member| !member.state.is_bound()).count();
        audit.running = nodes.len();
        audit.pile = pile(&nodes, cluster).filter(|_| stored.kind.is_replicated());
    }
    audit
}

fn pile(nodes: &[NodeId], cluster: &Snapshot) -> Option<Pile> {
    let (first, others) = nodes.split_first().filter(|(_, others)| !others.is_empty())?;
    if cluster.nodes.len() > 1 && others.iter().all(|node| node == first) {
        return Some(Pile::Node(cluster.nodes[*first].name.clone()));
    }
    let zones = cluster.nodes.topology(ZONE);
    let zone = zones
        .domain_of(*first)
        .filter(|zone| zones.domains() > 1 && others.iter().all(|node| zones.domain_of(*node) == Some(*zone)))?;
    Some(Pile::Zone(zones.values()[zone].clone()))
}
