//! How a running workload stands: its pods now, its next rollout, and what today's policy would do to it.

use crate::decision::{Context, Decision, Request, decide};
use crate::model::Text;
use crate::model::applied::Applied;
use crate::model::labels::ZONE;
use crate::model::node::NodeOrigin;
use crate::model::workload::Workload;
use crate::notes::{Denial, Note};
use crate::policy::Relax;
use crate::simulate::Rollout;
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
    let decision = decide(&Request::running(stored), context);
    let mut audit = Audit {
        next_rollout: decision.rollout,
        decision,
        running: 0,
        pending: 0,
        could_be_strict: Vec::new(),
        predates_policy: false,
        pile: None,
    };
    let has_record = Applied::of(&stored.meta).is_some();
    if !stored.shape().has_fixed_template && (has_record || context.changing_policy().is_some()) {
        let restart = decide(&Request::edit(&stored.restarted("next"), stored), context);
        let is_relaxed_alike = restart.relaxed == audit.decision.relaxed || !has_record && restart.relaxed.is_empty();
        audit.predates_policy = restart.rules != stored.rules && is_relaxed_alike;
        audit.add_restart(restart);
    }
    if let Some(cluster) = context.cluster {
        let mut cohorts = cluster.cohorts_of(stored);
        cohorts.retain(|cohort| !cohort.class.terminating);
        let nodes: Vec<NodeId> = cohorts.iter().flat_map(|cohort| cluster.nodes_of(cohort)).collect();
        let members = cohorts.iter().flat_map(|cohort| &cohort.members);
        audit.pending = members.filter(|member| !member.state.is_bound()).count();
        audit.running = nodes.len();
        if stored.kind.is_replicated() {
            audit.pile = pile(&nodes, cluster);
        }
    }
    audit
}

impl Audit {
    fn add_restart(&mut self, restart: Decision) {
        if restart.assessment.is_rollout {
            if restart.rollout == Rollout::Stalls && self.next_rollout != Rollout::Stalls {
                let mut causes = if let Some(Denial::Notes(reasons)) = restart.denial { reasons } else { Vec::new() };
                causes.extend(restart.notes);
                causes.retain(|cause| !self.decision.notes.contains(cause));
                self.decision.notes.extend(causes.into_iter().map(|cause| Note::OnRestart(cause.into())));
            }
            self.next_rollout = restart.rollout;
        }
        if self.next_rollout == Rollout::Completes {
            let returns = |rule: &Relax| *rule != Relax::MaxUnavailable && !restart.relaxed.contains(rule);
            self.could_be_strict = self.decision.relaxed.iter().copied().filter(returns).collect();
        }
    }
}

fn pile(nodes: &[NodeId], cluster: &Snapshot) -> Option<Pile> {
    let [first, _, ..] = *nodes else { return None };
    // Which new node a pod gets is only a guess.
    if matches!(cluster.nodes[first].origin, NodeOrigin::AddedBy(_)) {
        return None;
    }
    if cluster.nodes.len() > 1 && nodes.iter().all(|node| *node == first) {
        return Some(Pile::Node(cluster.nodes[first].name.clone()));
    }
    let zones = cluster.nodes.topology(ZONE);
    let zone = zones.domain_of(first)?;
    let is_one_zone = zones.domains() > 1 && nodes.iter().all(|node| zones.domain_of(*node) == Some(zone));
    is_one_zone.then(|| Pile::Zone(zones.values()[zone].clone()))
}
