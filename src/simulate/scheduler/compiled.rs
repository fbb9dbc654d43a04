//! One pod's filters, compiled once and then applied to replica after replica.

use std::rc::Rc;

use crate::simulate::scheduler::filter::exclusive_claims::ExclusiveClaims;
use crate::simulate::scheduler::filter::inter_pod::InterPodFilter;
use crate::simulate::scheduler::filter::node::NodeFilter;
use crate::simulate::scheduler::filter::spread::SpreadFilter;
use crate::simulate::scheduler::filter::volumes::VolumeNeeds;
use crate::simulate::scheduler::filter::{Reason, room};
use crate::simulate::scheduler::occupancy::{ClassId, Occupancy};
use crate::simulate::scheduler::score::Scorer;
use crate::simulate::{Neighbours, PendingPod, WorkLimit};
use crate::snapshot::{NodeId, NodeSet, Topology};

const BLOCK: usize = usize::BITS as usize;

/// What one kind of pod counts towards.
struct Effect {
    spread: Vec<usize>,
    inter_pod: Vec<usize>,
    exclusive: i64,
}

pub struct CompiledPod<'a> {
    pub pod: Rc<PendingPod>,
    pub class_id: ClassId,
    pub by_node: NodeFilter,
    /// Built when a choice first needs it.
    pub scorer: Option<Scorer<'a>>,
    /// Nodes that cannot be made to fit by evicting pods.
    pub beyond_preemption: NodeSet,
    /// Where the last search ended.
    pub cursor: NodeId,
    spread: SpreadFilter<'a>,
    inter_pod: InterPodFilter<'a>,
    exclusive: ExclusiveClaims,
    /// Nodes that pass the fixed filters, and have not been found full. Room is only checked on a node that is picked.
    open: NodeSet,
    effects: Vec<Option<Effect>>,
}

impl<'a> CompiledPod<'a> {
    pub fn new(pod: Rc<PendingPod>, neighbours: Neighbours<'a>, occupancy: &mut Occupancy<'a>) -> Self {
        let (nodes, work) = (&neighbours.cluster.nodes, neighbours.work);
        let node_terms = pod.spec.affinity.node_affinity.required_terms();
        let expressions: usize = node_terms.iter().map(|term| 1 + term.match_expressions.len()).sum();
        work.spend(
            200 + 8 * expressions
                + nodes.taints().len() * pod.spec.tolerations.len()
                + 40 * pod.class.footprint.terms().count(),
        );
        let by_node = NodeFilter::new(&pod.spec, nodes);
        let spread = SpreadFilter::new(&pod, &by_node, neighbours);
        let mut plan = CompiledPod {
            class_id: occupancy.class_id(&pod.class),
            open: &by_node.passing & &spread.labelled,
            inter_pod: InterPodFilter::new(&pod.class, neighbours),
            exclusive: ExclusiveClaims::new(&pod.class, neighbours.cluster),
            beyond_preemption: nodes.none(),
            scorer: None,
            cursor: 0,
            effects: Vec::new(),
            pod,
            by_node,
            spread,
        };
        occupancy.changes().for_each(|(class_id, node, count)| plan.notice(class_id, node, count, occupancy, work));
        plan
    }

    /// `count` pods of `class_id` came to `node`, or left it.
    pub fn notice(&mut self, class_id: ClassId, node: NodeId, count: i64, occupancy: &Occupancy<'_>, work: &WorkLimit) {
        if self.effects.len() <= class_id {
            self.effects.resize_with(class_id + 1, || None);
        }
        let other = occupancy.class(class_id);
        let effect = self.effects[class_id].get_or_insert_with(|| {
            work.spend(10 + 4 * self.pod.class.footprint.terms().count());
            Effect {
                spread: self.spread.counting(&self.pod, other),
                inter_pod: self.inter_pod.counting(&self.pod.class, other),
                exclusive: if other.namespace == self.pod.class.namespace {
                    self.exclusive.used_by(&other.claims)
                } else {
                    0
                },
            }
        });
        work.spend(1 + effect.spread.len() + effect.inter_pod.len());
        self.spread.add(&effect.spread, node, count, work);
        self.inter_pod.add(&effect.inter_pod, node, count);
        self.exclusive.users += effect.exclusive * count;
        if count < 0 && self.is_ever_possible(node) {
            self.open.insert(node);
        }
        if let Some(scorer) = &mut self.scorer {
            scorer.notice(&self.pod, other, node, count);
        }
    }

    pub fn is_ever_possible(&self, node: NodeId) -> bool {
        self.by_node.passing.contains(node) && self.spread.labelled.contains(node)
    }

    /// Spread or inter-pod rules refuse the node as things stand.
    pub fn is_ruled_out(&self, node: NodeId) -> bool {
        self.spread.refusal(node).is_some() || self.inter_pod.refusal(node).is_some()
    }

    /// The first node in `from..to` that passes every filter.
    pub fn first_feasible(
        &mut self,
        from: NodeId,
        to: NodeId,
        needs: &VolumeNeeds<'_>,
        occupancy: &Occupancy<'_>,
        work: &WorkLimit,
    ) -> Option<NodeId> {
        if self.exclusive.users > 0 {
            return None;
        }
        let is_first = self.inter_pod.is_first();
        for block in from / BLOCK..to.div_ceil(BLOCK) {
            let mut bits = self.open.as_slice()[block] & if block == from / BLOCK { !0 << (from % BLOCK) } else { !0 };
            if bits != 0 {
                bits &= !self.spread.blocked_in_block(block);
            }
            if bits != 0 {
                bits &= !(self.inter_pod.blocked_in_block(block, is_first) | needs.blocked_in_block(block));
            }
            while bits != 0 {
                let node = block * BLOCK + bits.trailing_zeros() as usize;
                if node >= to {
                    return None;
                }
                work.spend(1);
                if room::fits(&self.pod.class.footprint, node, occupancy) {
                    return Some(node);
                }
                self.open.remove(node);
                bits &= bits - 1;
            }
        }
        None
    }

    /// Fills `reasons` from the first filter that the node fails, which alone takes the blame.
    pub fn refusals(
        &self,
        node: NodeId,
        needs: &VolumeNeeds<'_>,
        occupancy: &Occupancy<'_>,
        reasons: &mut Vec<Reason>,
    ) {
        reasons.clear();
        reasons.extend(self.by_node.refusal(&self.pod.spec, &occupancy.cluster.nodes, node));
        if reasons.is_empty() {
            room::refusals(&self.pod.class.footprint, node, occupancy, reasons);
        }
        if reasons.is_empty() && self.exclusive.users > 0 {
            reasons.push(Reason::ExclusiveClaim);
        }
        if reasons.is_empty() {
            needs.refusals(node, reasons);
        }
        if reasons.is_empty() {
            reasons.extend(self.spread.refusal(node).or_else(|| self.inter_pod.refusal(node)));
        }
    }

    /// Whether as many replicas fit whichever feasible node each one takes.
    ///
    /// Limits on nested domains (nodes, racks, zones) have that property, also under one spread constraint on the widest.
    pub fn is_order_free(&self, neighbours: Neighbours<'a>) -> bool {
        let pod = &self.pod.class;
        let apart = pod.footprint.anti_affinity.required.iter().filter(|term| neighbours.selects(term, pod));
        let mut chain: Vec<&Topology> =
            apart.map(|term| neighbours.cluster.nodes.topology(&term.topology_key)).collect();
        chain.sort_by_key(|topology| std::cmp::Reverse(topology.domains()));
        chain.extend(self.spread.coupling());
        !self.inter_pod.is_first()
            && self.spread.coupling().count() <= 1
            && chain.windows(2).all(|pair| pair[0].nests_in(pair[1]))
    }
}
