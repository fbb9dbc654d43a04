//! InterPodAffinity: required affinity and anti-affinity: the pod's own, and that of the pods already there.

use super::{BLOCK, ByClass, Cycle, Filter, Move, Reason};
use crate::model::pod::PodClass;
use crate::simulate::{Neighbours, PendingPod, WorkLimit};
use crate::snapshot::{Cohort, NodeId, NodeSet, Topology};

#[derive(Clone, Copy, PartialEq, Eq)]
enum PodRole {
    Wanted,
    Avoided,
    Repelling,
}

/// The domains of one topology that hold a pod in one role.
struct Presence<'a> {
    role: PodRole,
    topology: &'a Topology,
    counts: Vec<i32>,
    total: i64,
    occupied: NodeSet,
}

pub struct InterPodFilter<'a> {
    neighbours: Neighbours<'a>,
    presences: Vec<Presence<'a>>,
    /// It matches its own affinity terms, so the first such pod may go anywhere.
    may_be_first: bool,
    /// The presences that count each class.
    counting: ByClass,
}

impl<'a> InterPodFilter<'a> {
    /// Mirrors `getIncomingAffinityAntiAffinityCounts` and `getExistingAntiAffinityCounts`.
    pub fn new(pod: &PodClass, neighbours: Neighbours<'a>) -> Self {
        let work = neighbours.work;
        let wanted = &pod.footprint.affinity.required;
        let may_be_first = !wanted.is_empty() && wanted.iter().all(|term| neighbours.selects(term, pod));
        let mut filter =
            InterPodFilter { neighbours, presences: Vec::new(), may_be_first, counting: ByClass::default() };

        let partners = neighbours.census(wanted);
        for term in wanted.iter() {
            if work.is_spent() {
                break;
            }
            let at = filter.presence(PodRole::Wanted, &term.topology_key);
            work.spend(partners.len() / 2);
            partners.iter().for_each(|(node, count)| filter.add(&[at], *node, *count));
        }
        for term in pod.footprint.anti_affinity.required.iter() {
            if work.is_spent() {
                break;
            }
            let at = filter.presence(PodRole::Avoided, &term.topology_key);
            neighbours
                .census(std::slice::from_ref(term))
                .iter()
                .for_each(|(node, count)| filter.add(&[at], *node, *count));
        }
        for cohort in neighbours.cluster.pods.maybe_repelling(pod) {
            work.spend(1);
            for term in &cohort.class.footprint.anti_affinity.required {
                if neighbours.is_selected_by(term, &cohort.class, pod) {
                    let at = filter.presence(PodRole::Repelling, &term.topology_key);
                    filter.count(at, cohort, work);
                }
            }
        }
        filter
    }

    fn presence(&mut self, role: PodRole, key: &str) -> usize {
        let nodes = &self.neighbours.cluster.nodes;
        let topology = nodes.topology(key);
        let known =
            self.presences.iter().position(|known| known.role == role && std::ptr::eq(known.topology, topology));
        known.unwrap_or_else(|| {
            let counts = vec![0; topology.domains()];
            self.presences.push(Presence { role, topology, counts, total: 0, occupied: nodes.none() });
            self.presences.len() - 1
        })
    }

    fn count(&mut self, at: usize, cohort: &Cohort, work: &WorkLimit) {
        work.spend(1 + cohort.members.len() / 2);
        let cluster = self.neighbours.cluster;
        cluster.nodes_of(cohort).for_each(|node| self.add(&[at], node, 1));
    }

    /// The presences that count `other`, for `add`.
    fn presences_of(&mut self, pod: &PodClass, other: &PodClass) -> Vec<usize> {
        let (neighbours, wanted) = (self.neighbours, &pod.footprint.affinity.required);
        neighbours.work.spend(10 + 4 * pod.footprint.terms().count());
        // A pod counts towards affinity only if every term selects it.
        let is_partner = wanted.iter().all(|term| neighbours.selects(term, other));
        let wanted = if is_partner { &wanted[..] } else { &[] };
        let wanted = wanted.iter().map(|term| (PodRole::Wanted, term));
        let avoided = pod.footprint.anti_affinity.required.iter().filter(|term| neighbours.selects(term, other));
        let repelling =
            other.footprint.anti_affinity.required.iter().filter(|term| neighbours.is_selected_by(term, other, pod));
        let roles = wanted
            .chain(avoided.map(|term| (PodRole::Avoided, term)))
            .chain(repelling.map(|term| (PodRole::Repelling, term)));
        roles.map(|(role, term)| self.presence(role, &term.topology_key)).collect()
    }

    fn count_move(&mut self, pod: &PendingPod, moved: &Move<'_>) {
        let mut by_class = std::mem::take(&mut self.counting);
        let counting = by_class.get_or_insert_with(moved.class_id, || self.presences_of(&pod.class, moved.class));
        self.neighbours.work.spend(counting.len());
        self.add(counting, moved.node, moved.count);
        self.counting = by_class;
    }

    fn add(&mut self, counting: &[usize], node: NodeId, count: i64) {
        for at in counting {
            let Presence { topology, counts, total, occupied, .. } = &mut self.presences[*at];
            let Some(domain) = topology.domain_of(node) else { continue };
            let before = counts[domain];
            counts[domain] += count as i32;
            *total += count;
            if (before > 0) != (counts[domain] > 0) {
                topology.mark_domain_of(node, occupied, before <= 0);
            }
        }
    }

    /// No pod matches this pod's affinity terms yet, but it matches them itself, so it may go anywhere.
    pub fn is_first(&self) -> bool {
        self.may_be_first
            && self.presences.iter().all(|presence| presence.role != PodRole::Wanted || presence.total == 0)
    }

    /// Mirrors `satisfyPodAffinity`, `satisfyPodAntiAffinity` and `satisfyExistingPodsAntiAffinity`.
    pub fn refusal(&self, node: NodeId) -> Option<Reason> {
        let (block, bit) = (node / BLOCK, 1 << (node % BLOCK));
        let is_first = self.is_first();
        let blocking = self.presences.iter().filter(|presence| presence.blocked_in_block(block, is_first) & bit != 0);
        let reasons = blocking.map(|presence| match presence.role {
            PodRole::Wanted => Reason::PodAffinity,
            PodRole::Avoided => Reason::AntiAffinity,
            PodRole::Repelling => Reason::ExistingAntiAffinity,
        });
        reasons.min()
    }
}

impl Filter for InterPodFilter<'_> {
    #[inline]
    fn on_move(&mut self, pod: &PendingPod, moved: &Move<'_>) {
        self.neighbours.work.spend(1);
        if !self.counting.ignores(moved.class_id) {
            self.count_move(pod, moved);
        }
    }

    #[inline]
    fn blocked_in_block(&self, block: usize, _cycle: &Cycle<'_>) -> usize {
        let is_first = self.is_first();
        self.presences.iter().fold(0, |blocked, presence| blocked | presence.blocked_in_block(block, is_first))
    }

    fn blame(&self, node: NodeId, _cycle: &Cycle<'_>, reasons: &mut Vec<Reason>) {
        reasons.extend(self.refusal(node));
    }
}

impl Presence<'_> {
    fn blocked_in_block(&self, block: usize, is_first: bool) -> usize {
        match self.role {
            PodRole::Wanted if is_first => !self.topology.labelled().as_slice()[block],
            PodRole::Wanted => !self.occupied.as_slice()[block],
            PodRole::Avoided | PodRole::Repelling => self.occupied.as_slice()[block],
        }
    }
}
