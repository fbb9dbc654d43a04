//! PodTopologySpread: hard constraints.

use super::node::NodeFilter;
use super::{ByClass, Cycle, Filter, Move, Reason};
use crate::model::pod::PodClass;
use crate::model::pod::affinity::Spread;
use crate::simulate::{Neighbours, PendingPod, WorkLimit};
use crate::snapshot::{NodeId, NodeSet, Topology};

pub struct SpreadFilter<'a> {
    constraints: Vec<HardConstraint<'a>>,
    /// The nodes that have every constraint's key.
    pub labelled: NodeSet,
    /// The constraints that count each class.
    counting: ByClass,
    work: &'a WorkLimit,
}

struct HardConstraint<'a> {
    /// Its place among the pod's constraints.
    index: usize,
    topology: &'a Topology,
    counted: NodeSet,
    counts: Vec<i32>,
    /// How far above the least count a domain may be and still take the pod.
    slack: i32,
    counts_itself: bool,
    least: i32,
    /// How many domains hold `least`. `None` when too few domains fix it at zero.
    at_least: Option<usize>,
    /// Which domains have a counted node, worked out when `least` first rises.
    eligible: Vec<bool>,
    blocked: NodeSet,
}

/// Whether `other` is one of the pods that `pod`'s constraint counts.
pub fn counts(spread: &Spread, pod: &PodClass, other: &PodClass) -> bool {
    !other.terminating
        && other.namespace == pod.namespace
        && spread.counted().is_some_and(|wanted| wanted.matches(&other.labels))
}

impl<'a> SpreadFilter<'a> {
    /// Mirrors `calPreFilterState`. Only the nodes that are `present` make domains.
    pub fn new(pod: &PendingPod, by_node: &NodeFilter, present: &NodeSet, neighbours: Neighbours<'a>) -> Self {
        let work = neighbours.work;
        let cluster = neighbours.cluster;
        let hard = || pod.spec.topology_spread_constraints.iter().enumerate().filter(|(_, spread)| spread.is_hard());
        let mut labelled = present.clone();
        hard().for_each(|(_, spread)| labelled.intersect_with(cluster.nodes.topology(&spread.topology_key).labelled()));
        let constraints = hard().take_while(|_| !work.is_spent()).map(|(index, spread)| {
            let topology = cluster.nodes.topology(&spread.topology_key);
            let counted = by_node.counted_by(spread, &labelled);
            let domains = topology.domains_within(&counted);
            let selects_itself = spread.label_selector.as_ref().is_some_and(|wanted| wanted.matches(&pod.class.labels));
            let mut constraint = HardConstraint {
                index,
                topology,
                counted,
                counts: vec![0; topology.domains()],
                slack: spread.max_skew - i32::from(selects_itself),
                counts_itself: counts(spread, &pod.class, &pod.class),
                least: 0,
                at_least: Some(domains).filter(|domains| *domains >= spread.min_domains.unwrap_or(1) as usize),
                eligible: Vec::new(),
                blocked: cluster.nodes.none(),
            };
            let cohorts = spread.counted().map(|wanted| neighbours.at_home(wanted)).unwrap_or_default();
            for cohort in cohorts.into_iter().filter(|cohort| !cohort.class.terminating) {
                work.spend(cohort.members.len());
                cluster.nodes_of(cohort).for_each(|node| constraint.add(node, 1, work));
            }
            constraint
        });
        SpreadFilter { constraints: constraints.collect(), labelled, counting: ByClass::default(), work }
    }

    /// Mirrors the plugin's `Filter`.
    pub fn refusal(&self, node: NodeId) -> Option<Reason> {
        self.constraints.iter().find_map(|constraint| match constraint.topology.domain_of(node) {
            None => Some(Reason::MissingSpreadLabel),
            Some(_) => constraint.blocked.contains(node).then_some(Reason::Spread),
        })
    }

    /// The topologies across which the pod's own replicas limit each other.
    pub fn coupling(&self) -> impl Iterator<Item = &'a Topology> {
        self.constraints.iter().filter(|constraint| constraint.counts_itself).map(|constraint| constraint.topology)
    }
}

impl Filter for SpreadFilter<'_> {
    #[inline]
    fn on_move(&mut self, pod: &PendingPod, moved: &Move<'_>) {
        if self.constraints.is_empty() {
            return;
        }
        let spreads = &pod.spec.topology_spread_constraints;
        let counting = self.counting.get_or_insert_with(moved.class_id, || {
            let counts_it = |at: &usize| counts(&spreads[self.constraints[*at].index], &pod.class, moved.class);
            (0..self.constraints.len()).filter(counts_it).collect()
        });
        self.work.spend(counting.len());
        for at in counting {
            for _ in 0..moved.count.abs() {
                self.constraints[*at].add(moved.node, moved.count.signum() as i32, self.work);
            }
        }
    }

    fn blocked_in_block(&self, block: usize, _cycle: &Cycle<'_>) -> usize {
        let unlabelled = !self.labelled.as_slice()[block];
        self.constraints.iter().fold(unlabelled, |blocked, constraint| blocked | constraint.blocked.as_slice()[block])
    }

    fn blame(&self, node: NodeId, _cycle: &Cycle<'_>, reasons: &mut Vec<Reason>) {
        reasons.extend(self.refusal(node));
    }
}

impl HardConstraint<'_> {
    /// `step` is 1 or -1.
    fn add(&mut self, node: NodeId, step: i32, work: &WorkLimit) {
        if !self.counted.contains(node) {
            return;
        }
        let Some(domain) = self.topology.domain_of(node) else { return };
        let (before, after) = (self.counts[domain], self.counts[domain] + step);
        self.counts[domain] = after;
        if (before - self.least > self.slack) != (after - self.least > self.slack) {
            self.topology.mark(domain, &mut self.blocked, step > 0);
        }
        let Some(at_least) = &mut self.at_least else { return };
        *at_least = *at_least + usize::from(after == self.least) - usize::from(before == self.least);
        if after < self.least || *at_least == 0 {
            work.spend(self.counts.len() / 4);
            self.move_least(step);
        }
    }

    fn move_least(&mut self, step: i32) {
        if self.eligible.is_empty() {
            self.eligible = (0..self.counts.len()).map(|domain| self.topology.meets(domain, &self.counted)).collect();
        }
        // Only the domains at this count change between blocked and open.
        let edge = self.least.max(self.least + step).saturating_add(self.slack);
        self.least += step;
        let mut at_least = 0;
        for (domain, count) in self.counts.iter().enumerate() {
            at_least += usize::from(*count == self.least && self.eligible[domain]);
            if *count == edge {
                self.topology.mark(domain, &mut self.blocked, step < 0);
            }
        }
        self.at_least = Some(at_least);
    }
}
