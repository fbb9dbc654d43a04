//! The scheduling cycle: pods go one at a time, each charged at once, and nothing backtracks.

mod compiled;
pub mod filter;
pub mod neighbours;
pub mod occupancy;
mod preempt;
pub mod refusals;
mod score;

use std::rc::Rc;
use std::sync::Arc;

use crate::model::pod::PodClass;
use crate::model::pod::spec::ClaimTemplate;
use crate::simulate::api_server::quota::Allowance;
use crate::simulate::scheduler::compiled::CompiledPod;
use crate::simulate::scheduler::filter::Reason;
use crate::simulate::scheduler::filter::volumes::{Rejection, Storage, VolumeNeeds};
use crate::simulate::scheduler::occupancy::{ClassId, Occupancy};
use crate::simulate::scheduler::score::Scorer;
use crate::simulate::{Neighbours, PendingPod, WorkLimit};
use crate::snapshot::NodeId;

/// How to choose among feasible nodes, and among the outcomes of races.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeChoice {
    /// The next feasible node after the last one: the cheapest.
    Next,
    Random(u64),
    /// A best score, with ties broken by the seed: what the scheduler does.
    Scored(u64),
}

pub type CompiledId = usize;

/// One pod to schedule. All but a StatefulSet's are alike.
#[derive(Clone, Copy, Default)]
pub struct Replica<'t> {
    pub claim_templates: &'t [ClaimTemplate],
    pub name: &'t str,
}

pub struct Scheduler<'a> {
    pub neighbours: Neighbours<'a>,
    pub work: &'a WorkLimit,
    pub occupancy: Occupancy<'a>,
    pub quota: Allowance<'a>,
    pub storage: Storage<'a>,
    pub choice: NodeChoice,
    pub random: fastrand::Rng,
    /// The pods that preemption removed.
    pub evicted: Vec<(ClassId, NodeId)>,
    /// Waiting pods that have been promised a node, sorted by node.
    pub nominees: Vec<(NodeId, Arc<PodClass>)>,
    /// How many pods were placed or removed. With none, no choice can have mattered.
    pub moves: u64,
    pub compiled: Vec<CompiledPod<'a>>,
    /// Plans before this one are no longer kept current.
    first_live: CompiledId,
}

impl<'a> Scheduler<'a> {
    pub fn new(neighbours: Neighbours<'a>, choice: NodeChoice) -> Self {
        let Neighbours { cluster, home, work, .. } = neighbours;
        let mut nominees: Vec<_> = cluster.nominated().map(|(node, class)| (node, class.clone())).collect();
        nominees.sort_by_key(|(node, _)| *node);
        let seed = if let NodeChoice::Random(seed) | NodeChoice::Scored(seed) = choice { seed } else { 0 };
        Scheduler {
            neighbours,
            work,
            occupancy: Occupancy::new(cluster),
            quota: Allowance::new(cluster, &home.name, work),
            storage: Storage::new(cluster, &home.name),
            choice,
            random: fastrand::Rng::with_seed(seed),
            evicted: Vec::new(),
            nominees,
            moves: 0,
            compiled: Vec::new(),
            first_live: 0,
        }
    }

    pub fn plan(&mut self, pod: Rc<PendingPod>) -> CompiledId {
        self.compiled.push(CompiledPod::new(pod, self.neighbours, &mut self.occupancy));
        self.compiled.len() - 1
    }

    /// No more pods will be scheduled by the compiled so far.
    pub fn retire_plans(&mut self) {
        self.first_live = self.compiled.len();
    }

    /// `count` pods of `class_id` come to `node`, or leave it.
    pub fn shift(&mut self, class_id: ClassId, node: NodeId, count: i64) {
        self.occupancy.add(class_id, node, count);
        for plan in &mut self.compiled[self.first_live..] {
            plan.notice(class_id, node, count, &self.occupancy, self.work);
        }
    }

    /// A controller deletes one of its pods.
    pub fn delete(&mut self, class_id: ClassId, node: Option<NodeId>) {
        self.quota.give_back(self.occupancy.class(class_id), 1);
        if let Some(node) = node {
            self.moves += 1;
            self.shift(class_id, node, -1);
            self.compiled.iter_mut().for_each(|plan| plan.beyond_preemption.remove(node));
        }
    }

    /// A controller creates up to `wanted` pods; says how many the API server lets through.
    pub fn create(&mut self, plan: CompiledId, wanted: u64) -> u64 {
        let pod = &self.compiled[plan].pod;
        if pod.refusal.is_some() { 0 } else { self.quota.take(&pod.class.footprint, wanted) }
    }

    /// What the scheduler checks before it looks at any node.
    #[inline]
    pub fn pre_filter(&mut self, plan: CompiledId, member: Replica<'_>) -> Result<VolumeNeeds<'a>, Rejection> {
        let plan = &self.compiled[plan];
        if plan.by_node.names_conflict {
            return Err(Rejection::Certain("pod affinity terms conflict".into()));
        }
        if plan.pod.spec.volumes.is_empty() && member.claim_templates.is_empty() {
            return Ok(VolumeNeeds::default());
        }
        self.storage.needs(&plan.pod.spec, member.claim_templates, member.name, self.work)
    }

    /// Binds one pod, by preemption if need be.
    pub fn schedule(&mut self, plan: CompiledId, member: Replica<'_>) -> Option<NodeId> {
        self.work.spend(4);
        let needs = self.pre_filter(plan, member).ok()?;
        if self.work.is_spent() || self.fails_in_scoring(plan, &needs) {
            return None;
        }
        let everywhere = 0..self.neighbours.cluster.nodes.len();
        let node = self.choose(plan, &needs).or_else(|| self.preempt(plan, &needs, everywhere))?;
        self.bind(plan, &needs, node);
        Some(node)
    }

    /// The same, for a pod that can go to one node only.
    pub fn schedule_on(&mut self, plan: CompiledId, node: NodeId) -> bool {
        self.work.spend(1);
        let Ok(needs) = self.pre_filter(plan, Replica::default()) else { return false };
        let placed =
            self.first_feasible(plan, node, node + 1, &needs).or_else(|| self.preempt(plan, &needs, node..node + 1));
        placed.inspect(|node| self.bind(plan, &needs, *node)).is_some()
    }

    pub fn bind(&mut self, plan: CompiledId, needs: &VolumeNeeds<'a>, node: NodeId) {
        self.moves += 1;
        self.storage.bind(needs, node);
        self.shift(self.compiled[plan].class_id, node, 1);
    }

    /// A preferred node term that cannot be parsed fails the pod, but only when there are nodes to score.
    pub fn fails_in_scoring(&mut self, plan: CompiledId, needs: &VolumeNeeds<'_>) -> bool {
        let preferred = &self.compiled[plan].pod.spec.affinity.node_affinity.preferred;
        preferred.iter().flat_map(|term| &term.preference.match_expressions).any(|wanted| wanted.is_unparsable())
            && self.feasible(plan, needs, 0, 2).len() > 1
    }

    fn choose(&mut self, plan: CompiledId, needs: &VolumeNeeds<'_>) -> Option<NodeId> {
        let nodes = self.neighbours.cluster.nodes.len();
        let start = match self.choice {
            NodeChoice::Random(_) => self.random.usize(0..nodes.max(1)),
            _ => self.compiled[plan].cursor,
        };
        if !matches!(self.choice, NodeChoice::Scored(_)) {
            let node = self
                .first_feasible(plan, start, nodes, needs)
                .or_else(|| self.first_feasible(plan, 0, start, needs))?;
            self.compiled[plan].cursor = node + 1;
            return Some(node);
        }
        // In a large cluster the scheduler stops at a share of the nodes.
        let share = (nodes * 50_usize.saturating_sub(nodes / 125).max(5) / 100).max(100);
        let feasible = self.feasible(plan, needs, start, share);
        self.compiled[plan].cursor = feasible.last()? + 1;
        let best = self.best(plan, &feasible);
        self.random.choice(best)
    }

    /// Up to `most` feasible nodes, going round from `start`.
    pub fn feasible(&mut self, plan: CompiledId, needs: &VolumeNeeds<'_>, start: NodeId, most: usize) -> Vec<NodeId> {
        let mut found = Vec::new();
        for (mut from, to) in [(start, self.neighbours.cluster.nodes.len()), (0, start)] {
            while found.len() < most
                && let Some(node) = self.first_feasible(plan, from, to, needs)
            {
                found.push(node);
                from = node + 1;
            }
        }
        found
    }

    /// Those of `feasible` with the highest score.
    pub fn best(&mut self, plan: CompiledId, feasible: &[NodeId]) -> Vec<NodeId> {
        if feasible.len() <= 1 {
            return feasible.to_vec();
        }
        self.work.spend(4 * feasible.len());
        let CompiledPod { scorer, pod, by_node, .. } = &mut self.compiled[plan];
        let scorer = scorer.get_or_insert_with(|| Scorer::new(pod, by_node, self.neighbours, &self.occupancy));
        let scores = scorer.scores(pod, feasible, &self.occupancy);
        let top = scores.iter().max();
        feasible.iter().zip(&scores).filter(|(_, score)| Some(*score) == top).map(|(node, _)| *node).collect()
    }

    pub fn first_feasible(
        &mut self,
        plan: CompiledId,
        mut from: NodeId,
        to: NodeId,
        needs: &VolumeNeeds<'_>,
    ) -> Option<NodeId> {
        loop {
            let node = self.compiled[plan].first_feasible(from, to, needs, &self.occupancy, self.work)?;
            if self.nominees.binary_search_by_key(&node, |(node, _)| *node).is_err() || self.passes(plan, node, needs) {
                return Some(node);
            }
            from = node + 1;
        }
    }

    pub fn passes(&mut self, plan: CompiledId, node: NodeId, needs: &VolumeNeeds<'_>) -> bool {
        let mut reasons = Vec::new();
        self.refusals(plan, node, needs, &mut reasons);
        reasons.is_empty()
    }

    /// A node must pass both with and without the pods of no lower priority that are nominated to it.
    pub fn refusals(&mut self, plan: CompiledId, node: NodeId, needs: &VolumeNeeds<'_>, reasons: &mut Vec<Reason>) {
        let priority = self.compiled[plan].pod.class.footprint.priority;
        let first = self.nominees.partition_point(|(other, _)| *other < node);
        let here = self.nominees[first..].iter().take_while(|(other, _)| *other == node);
        let ahead: Vec<ClassId> = here
            .filter(|(_, pod)| pod.footprint.priority >= priority)
            .map(|(_, pod)| self.occupancy.class_id(pod))
            .collect();
        ahead.iter().for_each(|class_id| self.shift(*class_id, node, 1));
        self.compiled[plan].refusals(node, needs, &self.occupancy, reasons);
        ahead.iter().for_each(|class_id| self.shift(*class_id, node, -1));
        if reasons.is_empty() && !ahead.is_empty() {
            self.compiled[plan].refusals(node, needs, &self.occupancy, reasons);
        }
    }
}
