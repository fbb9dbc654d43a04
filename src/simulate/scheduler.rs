//! The scheduling cycle: pods go one at a time, each charged at once, and nothing backtracks.

mod compiled;
pub mod filter;
pub mod neighbours;
pub mod occupancy;
mod preempt;
pub mod refusals;
mod score;
pub mod volume_binder;

use std::rc::Rc;
use std::sync::Arc;

use self::compiled::CompiledPod;
use self::filter::{Move, Reason, Rejection};
use self::occupancy::{ClassId, Occupancy};
use self::volume_binder::{VolumeBinder, VolumeNeeds};
use crate::model::pod::PodClass;
use crate::model::pod::spec::ClaimTemplate;
use crate::simulate::{Neighbours, PendingPod, WorkLimit};
use crate::snapshot::{NodeId, NodeSet, Snapshot};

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

/// What one replica has of its own. All but a StatefulSet's are alike.
#[derive(Clone, Copy, Default)]
pub struct Replica<'t> {
    pub claim_templates: &'t [ClaimTemplate],
    pub name: &'t str,
}

pub struct Scheduler<'a> {
    cluster: &'a Snapshot,
    work: &'a WorkLimit,
    occupancy: Occupancy<'a>,
    volumes: VolumeBinder<'a>,
    /// The nodes that exist now. The others are nodes that an autoscaler could add.
    present: NodeSet,
    choice: NodeChoice,
    random: fastrand::Rng,
    evicted: Vec<(ClassId, NodeId)>,
    /// Waiting pods that have been promised a node, sorted by node.
    nominees: Vec<(NodeId, Arc<PodClass>)>,
    compiled: Vec<CompiledPod<'a>>,
    /// Compiled pods before this one are no longer kept current.
    first_live: CompiledId,
}

impl<'a> Scheduler<'a> {
    pub fn new(occupancy: Occupancy<'a>, present: NodeSet, work: &'a WorkLimit, choice: NodeChoice) -> Self {
        let cluster = occupancy.cluster;
        let mut nominees: Vec<_> = cluster.nominated().map(|(node, class)| (node, class.clone())).collect();
        nominees.sort_by_key(|(node, _)| *node);
        let seed = if let NodeChoice::Random(seed) | NodeChoice::Scored(seed) = choice { seed } else { 0 };
        Scheduler {
            cluster,
            work,
            occupancy,
            volumes: VolumeBinder::new(cluster),
            present,
            choice,
            random: fastrand::Rng::with_seed(seed),
            evicted: Vec::new(),
            nominees,
            compiled: Vec::new(),
            first_live: 0,
        }
    }

    pub fn occupancy(&self) -> &Occupancy<'a> {
        &self.occupancy
    }

    pub fn volumes(&self) -> &VolumeBinder<'a> {
        &self.volumes
    }

    pub fn present(&self) -> &NodeSet {
        &self.present
    }

    /// The pods that preemption removed, in order.
    pub fn evicted(&self) -> &[(ClassId, NodeId)] {
        &self.evicted
    }

    pub fn compiled(&self, id: CompiledId) -> &CompiledPod<'a> {
        &self.compiled[id]
    }

    /// The source of this run's choices, unless it makes none at random.
    pub fn random(&mut self) -> Option<&mut fastrand::Rng> {
        (self.choice != NodeChoice::Next).then_some(&mut self.random)
    }

    pub fn forget_nominees(&mut self, is_forgotten: impl Fn(&PodClass) -> bool) {
        self.nominees.retain(|(_, class)| !is_forgotten(class));
    }

    /// `neighbours` is the cluster as the pod's own namespace sees it.
    pub fn compile(&mut self, pod: Rc<PendingPod>, neighbours: Neighbours<'a>) -> CompiledId {
        self.compiled.push(CompiledPod::new(pod, neighbours, &mut self.occupancy, &self.present));
        self.compiled.len() - 1
    }

    /// None of the pods compiled so far will be scheduled again.
    pub fn retire_compiled(&mut self) {
        self.first_live = self.compiled.len();
    }

    /// `count` pods of a class come to `node`, or leave it.
    fn shift(&mut self, class_id: ClassId, node: NodeId, count: i64) {
        self.occupancy.add(class_id, node, count);
        let moved = Move { class_id, class: self.occupancy.class(class_id), node, count };
        for compiled in &mut self.compiled[self.first_live..] {
            compiled.on_move(&moved);
        }
    }

    pub fn remove(&mut self, class_id: ClassId, node: NodeId) {
        self.shift(class_id, node, -1);
        for compiled in &mut self.compiled {
            compiled.beyond_preemption.remove(node);
        }
    }

    /// What the scheduler checks before it looks at any node.
    #[inline]
    pub fn pre_filter(&mut self, id: CompiledId, replica: Replica<'_>) -> Result<VolumeNeeds<'a>, Rejection> {
        let compiled = &self.compiled[id];
        if compiled.names_conflict() {
            return Err(Rejection::NamesConflict);
        }
        let PendingPod { spec, class, .. } = &*compiled.pod;
        if spec.volumes.is_empty() && replica.claim_templates.is_empty() {
            return Ok(VolumeNeeds::default());
        }
        self.volumes.needs(&class.namespace, spec, replica.claim_templates, replica.name, self.work)
    }

    /// Binds one pod, by preemption if need be. It mirrors `schedulingCycle`.
    pub fn schedule(&mut self, id: CompiledId, replica: Replica<'_>) -> Option<NodeId> {
        self.work.spend(4);
        let needs = self.pre_filter(id, replica).ok()?;
        if self.work.is_spent() || self.fails_in_scoring(id, &needs) {
            return None;
        }
        let everywhere = 0..self.cluster.nodes.len();
        let node = self.choose(id, &needs).or_else(|| self.preempt(id, &needs, everywhere))?;
        self.bind(id, &needs, node);
        Some(node)
    }

    /// The same, for a pod that can go to one node only.
    pub fn schedule_on(&mut self, id: CompiledId, node: NodeId) -> bool {
        self.work.spend(1);
        let Ok(needs) = self.pre_filter(id, Replica::default()) else { return false };
        let passes = self.first_feasible(id, node, node + 1, &needs).is_some();
        if !passes && self.preempt(id, &needs, node..node + 1).is_none() {
            return false;
        }
        self.bind(id, &needs, node);
        true
    }

    /// Lets a new node join with its DaemonSet pods, and binds the pod to it, if the pod would pass there.
    pub fn schedule_on_new_node(
        &mut self,
        id: CompiledId,
        needs: &VolumeNeeds<'a>,
        node: NodeId,
        daemons: &[Arc<PodClass>],
    ) -> bool {
        let daemons: Vec<ClassId> = daemons.iter().map(|daemon| self.occupancy.class_id(daemon)).collect();
        self.present.insert(node);
        daemons.iter().for_each(|daemon| self.occupancy.add(*daemon, node, 1));
        let mut with_node = self.recompiled(id);
        if with_node.first_feasible(node, node + 1, needs, &self.occupancy).is_none() {
            self.present.remove(node);
            daemons.iter().for_each(|daemon| self.occupancy.add(*daemon, node, -1));
            return false;
        }
        self.compiled[id] = with_node;
        for other in (self.first_live..self.compiled.len()).filter(|other| *other != id) {
            self.compiled[other] = self.recompiled(other);
        }
        self.bind(id, needs, node);
        true
    }

    /// A node that joins can be a new domain, which no filter follows by itself.
    fn recompiled(&mut self, id: CompiledId) -> CompiledPod<'a> {
        let former = &self.compiled[id];
        self.work.spend(self.present.len() / 16);
        let mut compiled = CompiledPod::new(former.pod.clone(), former.neighbours, &mut self.occupancy, &self.present);
        compiled.keep_findings_of(former);
        compiled
    }

    /// Overrides what the scheduler has found of a node's room for this pod.
    pub fn set_full(&mut self, id: CompiledId, node: NodeId, is_full: bool) {
        self.compiled[id].set_full(node, is_full);
    }

    pub fn bind(&mut self, id: CompiledId, needs: &VolumeNeeds<'a>, node: NodeId) {
        self.volumes.bind(needs, node);
        self.shift(self.compiled[id].class_id, node, 1);
    }

    /// A preferred node term that cannot be parsed fails the pod, but only when there are nodes to score.
    pub fn fails_in_scoring(&mut self, id: CompiledId, needs: &VolumeNeeds<'_>) -> bool {
        let preferred = &self.compiled[id].pod.spec.affinity.node_affinity.preferred;
        preferred.iter().flat_map(|term| &term.preference.match_expressions).any(|wanted| wanted.is_unparsable())
            && self.feasible(id, needs, 0, 2).len() > 1
    }

    fn choose(&mut self, id: CompiledId, needs: &VolumeNeeds<'_>) -> Option<NodeId> {
        let nodes = self.cluster.nodes.len();
        let start = match self.choice {
            NodeChoice::Random(_) => self.random.usize(0..nodes.max(1)),
            _ => self.compiled[id].cursor,
        };
        if !matches!(self.choice, NodeChoice::Scored(_)) {
            let node =
                self.first_feasible(id, start, nodes, needs).or_else(|| self.first_feasible(id, 0, start, needs))?;
            self.compiled[id].cursor = node + 1;
            return Some(node);
        }
        // This mirrors `numFeasibleNodesToFind`: in a large cluster the scheduler stops at a share of the nodes.
        let share = (nodes * 50_usize.saturating_sub(nodes / 125).max(5) / 100).max(100);
        let feasible = self.feasible(id, needs, start, share);
        self.compiled[id].cursor = feasible.last()? + 1;
        let best = self.best(id, &feasible);
        self.random.choice(best)
    }

    /// Whether some node would take the pod now, without preemption.
    pub fn has_room(&mut self, id: CompiledId) -> bool {
        let start = self.compiled[id].cursor;
        self.pre_filter(id, Replica::default()).is_ok_and(|needs| !self.feasible(id, &needs, start, 1).is_empty())
    }

    /// Up to `most` feasible nodes, going round from `start`.
    pub fn feasible(&mut self, id: CompiledId, needs: &VolumeNeeds<'_>, start: NodeId, most: usize) -> Vec<NodeId> {
        let mut found = Vec::new();
        for (mut from, to) in [(start, self.cluster.nodes.len()), (0, start)] {
            while found.len() < most
                && let Some(node) = self.first_feasible(id, from, to, needs)
            {
                found.push(node);
                from = node + 1;
            }
        }
        found
    }

    /// Those of `feasible` with the highest score.
    pub fn best(&mut self, id: CompiledId, feasible: &[NodeId]) -> Vec<NodeId> {
        if feasible.len() <= 1 {
            return feasible.to_vec();
        }
        self.work.spend(4 * feasible.len());
        let scores = self.compiled[id].scores(feasible, &self.occupancy);
        let top = scores.iter().max();
        feasible.iter().zip(&scores).filter(|(_, score)| Some(*score) == top).map(|(node, _)| *node).collect()
    }

    fn first_feasible(
        &mut self,
        id: CompiledId,
        mut from: NodeId,
        to: NodeId,
        needs: &VolumeNeeds<'_>,
    ) -> Option<NodeId> {
        loop {
            let node = self.compiled[id].first_feasible(from, to, needs, &self.occupancy)?;
            let has_nominees = self.nominees.binary_search_by_key(&node, |(node, _)| *node).is_ok();
            if !has_nominees || self.passes(id, node, needs) {
                return Some(node);
            }
            from = node + 1;
        }
    }

    fn passes(&mut self, id: CompiledId, node: NodeId, needs: &VolumeNeeds<'_>) -> bool {
        let mut reasons = Vec::new();
        self.blame(id, node, needs, &mut reasons);
        reasons.is_empty()
    }

    /// Mirrors `RunFilterPluginsWithNominatedPods`: a node must pass both with and without the pods of no lower
    /// priority that are nominated to it.
    pub fn blame(&mut self, id: CompiledId, node: NodeId, needs: &VolumeNeeds<'_>, reasons: &mut Vec<Reason>) {
        let priority = self.compiled[id].pod.class.footprint.priority;
        let first = self.nominees.partition_point(|(other, _)| *other < node);
        let here = self.nominees[first..].iter().take_while(|(other, _)| *other == node);
        let ahead: Vec<ClassId> = here
            .filter(|(_, pod)| pod.footprint.priority >= priority)
            .map(|(_, pod)| self.occupancy.class_id(pod))
            .collect();
        ahead.iter().for_each(|class_id| self.shift(*class_id, node, 1));
        self.compiled[id].blame(node, needs, &self.occupancy, reasons);
        ahead.iter().for_each(|class_id| self.shift(*class_id, node, -1));
        if reasons.is_empty() && !ahead.is_empty() {
            self.compiled[id].blame(node, needs, &self.occupancy, reasons);
        }
    }
}
