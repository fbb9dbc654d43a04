//! One pod's filters, compiled once and then applied to replica after replica.

use std::rc::Rc;

use super::filter::exclusive_claims::ExclusiveClaims;
use super::filter::inter_pod::InterPodFilter;
use super::filter::node::NodeFilter;
use super::filter::room::RoomFilter;
use super::filter::spread::SpreadFilter;
use super::filter::volumes::VolumeFilter;
use super::filter::{BLOCK, Cycle, Filter, Move, Reason};
use super::occupancy::{ClassId, Occupancy};
use super::score::Scorer;
use super::volume_binder::VolumeNeeds;
use crate::simulate::{Neighbours, PendingPod};
use crate::snapshot::{NodeId, NodeSet, Topology};

struct Filters<'a> {
    node: NodeFilter,
    room: RoomFilter,
    exclusive_claims: ExclusiveClaims,
    volumes: VolumeFilter,
    spread: SpreadFilter<'a>,
    inter_pod: InterPodFilter<'a>,
}

impl Filters<'_> {
    /// In the order of the default profile. The search and the blame both walk this list.
    #[inline(always)]
    fn in_order(&mut self) -> [&mut dyn Filter; 6] {
        [
            &mut self.node,
            &mut self.room,
            &mut self.exclusive_claims,
            &mut self.volumes,
            &mut self.spread,
            &mut self.inter_pod,
        ]
    }
}

pub struct CompiledPod<'a> {
    pub pod: Rc<PendingPod>,
    pub class_id: ClassId,
    pub neighbours: Neighbours<'a>,
    /// Nodes that cannot be made to fit by evicting pods.
    pub beyond_preemption: NodeSet,
    /// Where the last search ended.
    pub cursor: NodeId,
    filters: Filters<'a>,
    /// Built when a choice first needs it.
    scorer: Option<Scorer<'a>>,
}

impl<'a> CompiledPod<'a> {
    /// Nodes that are not `present` have yet to join the cluster.
    pub fn new(
        pod: Rc<PendingPod>,
        neighbours: Neighbours<'a>,
        occupancy: &mut Occupancy<'a>,
        present: &NodeSet,
    ) -> Self {
        let nodes = &neighbours.cluster.nodes;
        let node_terms = pod.spec.affinity.node_affinity.required_terms();
        let expressions: usize = node_terms.iter().map(|term| 1 + term.match_expressions.len()).sum();
        let taint_checks = nodes.taints().len() * pod.spec.tolerations.len();
        neighbours.work.spend(200 + 8 * expressions + taint_checks + 40 * pod.class.footprint.terms().count());

        let mut node = NodeFilter::new(&pod.spec, nodes);
        node.passing.intersect_with(present);
        let filters = Filters {
            room: RoomFilter { full: nodes.none() },
            exclusive_claims: ExclusiveClaims::new(&pod.class, neighbours.cluster),
            volumes: VolumeFilter,
            spread: SpreadFilter::new(&pod, &node, present, neighbours),
            inter_pod: InterPodFilter::new(&pod.class, neighbours),
            node,
        };
        let class_id = occupancy.class_id(&pod.class);
        let mut compiled = CompiledPod {
            pod,
            class_id,
            neighbours,
            beyond_preemption: nodes.none(),
            cursor: 0,
            filters,
            scorer: None,
        };
        for (class_id, node, count) in occupancy.changes() {
            compiled.on_move(&Move { class_id, class: occupancy.class(class_id), node, count });
        }
        compiled
    }

    /// Takes over what an earlier compilation of the same pod has learnt about room.
    pub fn keep_findings_of(&mut self, former: &CompiledPod<'_>) {
        self.filters.room.full.clone_from(&former.filters.room.full);
        self.beyond_preemption.clone_from(&former.beyond_preemption);
        self.cursor = former.cursor;
    }

    #[inline]
    pub fn on_move(&mut self, moved: &Move<'_>) {
        for filter in self.filters.in_order() {
            filter.on_move(&self.pod, moved);
        }
        if let Some(scorer) = &mut self.scorer {
            scorer.on_move(&self.pod, moved.class, moved.node, moved.count);
        }
    }

    /// The first node in `from..to` that passes every filter.
    pub fn first_feasible(
        &mut self,
        from: NodeId,
        to: NodeId,
        needs: &VolumeNeeds<'_>,
        occupancy: &Occupancy<'_>,
    ) -> Option<NodeId> {
        let cycle = Cycle { pod: &self.pod, occupancy, refused_by_volumes: &needs.refused };
        for block in from / BLOCK..to.div_ceil(BLOCK) {
            let mut open = if block == from / BLOCK { usize::MAX << (from % BLOCK) } else { usize::MAX };
            for filter in self.filters.in_order() {
                if open != 0 {
                    open &= !filter.blocked_in_block(block, &cycle);
                }
            }
            while open != 0 {
                let node = block * BLOCK + open.trailing_zeros() as usize;
                if node >= to {
                    return None;
                }
                self.neighbours.work.spend(1);
                if self.filters.in_order().into_iter().all(|filter| filter.confirms(node, &cycle)) {
                    return Some(node);
                }
                open &= open - 1;
            }
        }
        None
    }

    /// Fills `reasons` from the first filter that the node fails. It mirrors `RunFilterPlugins`.
    pub fn blame(
        &mut self,
        node: NodeId,
        needs: &VolumeNeeds<'_>,
        occupancy: &Occupancy<'_>,
        reasons: &mut Vec<Reason>,
    ) {
        let cycle = Cycle { pod: &self.pod, occupancy, refused_by_volumes: &needs.refused };
        reasons.clear();
        for filter in self.filters.in_order() {
            if reasons.is_empty() {
                filter.blame(node, &cycle, reasons);
            }
        }
    }

    /// One total for each of `feasible`.
    pub fn scores(&mut self, feasible: &[NodeId], occupancy: &Occupancy<'_>) -> Vec<i64> {
        let scorer =
            self.scorer.get_or_insert_with(|| Scorer::new(&self.pod, &self.filters.node, self.neighbours, occupancy));
        scorer.scores(&self.pod, feasible, occupancy)
    }

    pub fn names_conflict(&self) -> bool {
        self.filters.node.names_conflict
    }

    pub fn set_full(&mut self, node: NodeId, is_full: bool) {
        self.filters.room.full.set(node, is_full);
    }

    /// Moving pods could let the node pass.
    pub fn is_ever_possible(&self, node: NodeId) -> bool {
        self.filters.node.passing.contains(node) && self.filters.spread.labelled.contains(node)
    }

    /// Spread or inter-pod rules refuse the node as things stand.
    pub fn is_ruled_out(&self, node: NodeId) -> bool {
        self.filters.spread.refusal(node).is_some() || self.filters.inter_pod.refusal(node).is_some()
    }

    /// Whether as many replicas fit whichever feasible node each one takes.
    ///
    /// Limits on nested domains (nodes, racks, zones) have that property, also under one spread constraint on the widest.
    pub fn is_order_free(&self) -> bool {
        let (pod, neighbours, spread) = (&self.pod.class, self.neighbours, &self.filters.spread);
        let apart = pod.footprint.anti_affinity.required.iter().filter(|term| neighbours.selects(term, pod));
        let mut chain: Vec<&Topology> =
            apart.map(|term| neighbours.cluster.nodes.topology(&term.topology_key)).collect();
        chain.sort_by_key(|topology| std::cmp::Reverse(topology.domains()));
        chain.extend(spread.coupling());
        !self.filters.inter_pod.is_first()
            && spread.coupling().count() <= 1
            && chain.windows(2).all(|pair| pair[0].nests_in(pair[1]))
    }
}
