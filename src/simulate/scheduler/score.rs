//! The default scorers, with their default weights.

mod inter_pod;
mod node;
mod resources;
mod spread;

use self::inter_pod::InterPodScore;
use self::node::NodeScore;
use self::spread::SpreadScore;
use crate::model::pod::PodClass;
use crate::simulate::scheduler::filter::node::NodeFilter;
use crate::simulate::scheduler::occupancy::Occupancy;
use crate::simulate::{Neighbours, PendingPod};
use crate::snapshot::NodeId;

pub struct Scorer<'a> {
    node: NodeScore,
    spread: SpreadScore<'a>,
    inter_pod: InterPodScore<'a>,
}

impl<'a> Scorer<'a> {
    pub fn new(pod: &PendingPod, by_node: &NodeFilter, neighbours: Neighbours<'a>, occupancy: &Occupancy<'_>) -> Self {
        let mut scorer = Scorer {
            node: NodeScore::new(&pod.spec, &neighbours.cluster.nodes, neighbours.work),
            spread: SpreadScore::new(pod, by_node, neighbours),
            inter_pod: InterPodScore::new(&pod.class, neighbours),
        };
        occupancy
            .changes()
            .for_each(|(class_id, node, count)| scorer.on_move(pod, occupancy.class(class_id), node, count));
        scorer
    }

    pub fn on_move(&mut self, pod: &PendingPod, other: &PodClass, node: NodeId, count: i64) {
        self.spread.on_move(&pod.class, other, node, count);
        self.inter_pod.on_move(&pod.class, other, node, count);
    }

    /// One total for each of `feasible`.
    pub fn scores(&self, pod: &PendingPod, feasible: &[NodeId], occupancy: &Occupancy<'_>) -> Vec<i64> {
        let mut totals: Vec<i64> =
            feasible.iter().map(|node| resources::score(&pod.class.footprint, *node, occupancy)).collect();
        self.node.add_to(&mut totals, feasible);
        self.spread.add_to(&mut totals, feasible);
        self.inter_pod.add_to(&mut totals, feasible);
        totals
    }
}
