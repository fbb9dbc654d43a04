//! The score of PodTopologySpread, for soft constraints, or for the scheduler's default ones when the pod has none at all.

use crate::model::labels::{CONTROLLER_REVISION, HOSTNAME, Labels};
use crate::model::pod::PodClass;
use crate::model::pod::affinity::{DEFAULT_SPREADING, Spread};
use crate::model::selector::LabelSelector;
use crate::model::service::Service;
use crate::model::workload::shape::Replacement;
use crate::simulate::scheduler::filter::node::NodeFilter;
use crate::simulate::scheduler::filter::spread::counts;
use crate::simulate::{Neighbours, PendingPod};
use crate::snapshot::{NodeId, NodeSet, Topology};

const WEIGHT: i64 = 2;

pub struct SpreadScore<'a> {
    constraints: Vec<SoftConstraint<'a>>,
    /// With the pod's own constraints, a node that lacks a key scores nothing.
    scored: NodeSet,
}

struct SoftConstraint<'a> {
    spread: Spread,
    topology: &'a Topology,
    counted: NodeSet,
    /// By node for the host name, and by domain for other keys.
    counts: Vec<i64>,
}

impl<'a> SpreadScore<'a> {
    /// Mirrors the plugin's `PreScore`.
    pub fn new(pod: &PendingPod, by_node: &NodeFilter, neighbours: Neighbours<'a>) -> Self {
        let work = neighbours.work;
        let (cluster, own) = (neighbours.cluster, &pod.spec.topology_spread_constraints);
        let mut soft: Vec<Spread> = own.iter().filter(|spread| !spread.is_hard()).cloned().collect();
        let mut scored = cluster.nodes.all();
        soft.iter().for_each(|spread| scored.intersect_with(cluster.nodes.topology(&spread.topology_key).labelled()));
        if own.is_empty() {
            soft = defaults(pod, neighbours);
        }
        let constraints = soft.into_iter().take_while(|_| !work.is_spent()).map(|spread| {
            let cohorts = spread.counted().map(|wanted| neighbours.at_home(wanted)).unwrap_or_default();
            let mut constraint = SoftConstraint {
                topology: cluster.nodes.topology(&spread.topology_key),
                counted: by_node.counted_by(&spread, &scored),
                counts: vec![0; cluster.nodes.len()],
                spread,
            };
            for cohort in cohorts.into_iter().filter(|cohort| !cohort.class.terminating) {
                work.spend(cohort.members.len());
                cluster.nodes_of(cohort).for_each(|node| constraint.add(node, 1));
            }
            constraint
        });
        SpreadScore { constraints: constraints.collect(), scored }
    }

    pub fn on_move(&mut self, pod: &PodClass, other: &PodClass, node: NodeId, count: i64) {
        let counting = self.constraints.iter_mut().filter(|constraint| counts(&constraint.spread, pod, other));
        counting.for_each(|constraint| constraint.add(node, count));
    }

    /// Mirrors the plugin's `Score` and `NormalizeScore`.
    pub fn add_to(&self, totals: &mut [i64], feasible: &[NodeId]) {
        if self.constraints.is_empty() {
            return;
        }
        let scored = || feasible.iter().copied().enumerate().filter(|(_, node)| self.scored.contains(*node));
        let mut raw = vec![0.0; feasible.len()];
        for constraint in &self.constraints {
            // Nodes that lack the key make one more domain.
            let mut buckets = NodeSet::with_capacity(constraint.counts.len() + 1);
            buckets.extend(scored().map(|(_, node)| constraint.bucket(node).unwrap_or(constraint.counts.len())));
            let weight = (buckets.count_ones(..) as f64 + 2.0).ln();
            for (at, node) in scored().filter(|(_, node)| constraint.topology.labelled().contains(*node)) {
                let count = constraint.bucket(node).map_or(0, |bucket| constraint.counts[bucket]);
                raw[at] += count as f64 * weight + f64::from(constraint.spread.max_skew - 1);
            }
        }
        let rounded = || scored().map(|(at, _)| (at, raw[at].round() as i64));
        let (least, most) = rounded().fold((i64::MAX, 0), |(least, most), (_, raw)| (least.min(raw), most.max(raw)));
        rounded().for_each(|(at, raw)| {
            totals[at] += WEIGHT * if most == 0 { 100 } else { 100 * (most + least - raw) / most }
        });
    }
}

impl SoftConstraint<'_> {
    fn bucket(&self, node: NodeId) -> Option<usize> {
        if self.spread.topology_key == HOSTNAME { Some(node) } else { self.topology.domain_of(node) }
    }

    fn add(&mut self, node: NodeId, count: i64) {
        if self.counted.contains(node)
            && let Some(bucket) = self.bucket(node)
        {
            self.counts[bucket] += count;
        }
    }
}

/// Mirrors `DefaultSelector`. It spreads the pods of one ReplicaSet or StatefulSet, or else those behind the same Services.
fn defaults(pod: &PendingPod, neighbours: Neighbours<'_>) -> Vec<Spread> {
    let labels = &pod.class.labels;
    // The template's labels stand in for the owner's selector: within a revision, both select the same pods.
    let workload = pod.class.owner.as_ref().and_then(|owner| owner.workload(labels));
    let match_labels = match workload.map(|(kind, _)| kind.shape().replacement) {
        Some(Replacement::ByReplicaSet) => labels.clone(),
        Some(Replacement::ByOrdinal) => labels.without(CONTROLLER_REVISION),
        _ => {
            let services = neighbours.cluster.catalog.within::<Service>(&pod.class.namespace);
            let selectors = services.map(|service| &service.spec.selector).filter(|wanted| labels.contains_all(wanted));
            selectors.flat_map(Labels::iter).collect()
        }
    };
    let selector = Some(LabelSelector { match_labels, ..LabelSelector::default() }).filter(|wanted| !wanted.is_empty());
    let spread = |(key, max_skew): (&str, i32)| {
        Some(Spread {
            topology_key: key.into(),
            max_skew,
            label_selector: Some(selector.clone()?),
            ..Spread::default()
        })
    };
    DEFAULT_SPREADING.into_iter().filter_map(spread).collect()
}
