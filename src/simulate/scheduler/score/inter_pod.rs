//! The score of InterPodAffinity, for preferred affinity and anti-affinity, both the pod's own and its neighbours'.

use crate::model::pod::PodClass;
use crate::model::pod::affinity::PodTerm;
use crate::simulate::Neighbours;
use crate::snapshot::{Cohort, NodeId, Topology};

const WEIGHT: i64 = 2;

pub struct InterPodScore<'a> {
    neighbours: Neighbours<'a>,
    by_topology: Vec<(&'a Topology, Vec<i64>)>,
}

impl<'a> InterPodScore<'a> {
    /// Mirrors the plugin's `PreScore` and `processExistingPod`.
    pub fn new(pod: &PodClass, neighbours: Neighbours<'a>) -> Self {
        let work = neighbours.work;
        let mut score = InterPodScore { neighbours, by_topology: Vec::new() };
        let mut count = |term: &PodTerm, weight: i64, cohort: &Cohort| {
            work.spend(cohort.members.len());
            score.add(term, weight, neighbours.cluster.nodes_of(cohort));
        };
        for (term, weight) in pod.footprint.preferences() {
            if work.is_spent() {
                break;
            }
            neighbours.selected_by(term).into_iter().for_each(|cohort| count(term, weight, cohort));
        }
        for cohort in neighbours.cluster.pods.maybe_preferring(pod) {
            aimed_at(pod, &cohort.class, neighbours).for_each(|(term, weight)| count(term, weight, cohort));
        }
        score
    }

    pub fn on_move(&mut self, pod: &PodClass, other: &PodClass, node: NodeId, count: i64) {
        let neighbours = self.neighbours;
        let own = pod.footprint.preferences().filter(|(term, _)| neighbours.selects(term, other));
        own.chain(aimed_at(pod, other, neighbours)).for_each(|(term, weight)| self.add(term, weight * count, [node]));
    }

    fn add(&mut self, term: &PodTerm, weight: i64, nodes: impl IntoIterator<Item = NodeId>) {
        let topology = self.neighbours.cluster.nodes.topology(&term.topology_key);
        let at = self.by_topology.iter().position(|(known, _)| std::ptr::eq(*known, topology)).unwrap_or_else(|| {
            self.by_topology.push((topology, vec![0; topology.domains()]));
            self.by_topology.len() - 1
        });
        nodes
            .into_iter()
            .filter_map(|node| topology.domain_of(node))
            .for_each(|domain| self.by_topology[at].1[domain] += weight);
    }

    /// Mirrors the plugin's `Score` and `NormalizeScore`.
    pub fn add_to(&self, totals: &mut [i64], feasible: &[NodeId]) {
        let raw_of = |node: &NodeId| -> i64 {
            self.by_topology.iter().filter_map(|(topology, sums)| Some(sums[topology.domain_of(*node)?])).sum()
        };
        let raw: Vec<i64> = feasible.iter().map(raw_of).collect();
        let (least, most) =
            raw.iter().fold((i64::MAX, i64::MIN), |(least, most), raw| (least.min(*raw), most.max(*raw)));
        if most <= least {
            return;
        }
        for (total, raw) in totals.iter_mut().zip(raw) {
            *total += WEIGHT * (100.0 * ((raw - least) as f64 / (most - least) as f64)) as i64;
        }
    }
}

/// `owner`'s terms that select `pod`. Its required affinity counts as a weight of 1.
fn aimed_at<'t>(
    pod: &'t PodClass,
    owner: &'t PodClass,
    neighbours: Neighbours<'t>,
) -> impl Iterator<Item = (&'t PodTerm, i64)> {
    let required = owner.footprint.affinity.required.iter().map(|term| (term, 1));
    owner.footprint.preferences().chain(required).filter(move |(term, _)| neighbours.is_selected_by(term, owner, pod))
}
