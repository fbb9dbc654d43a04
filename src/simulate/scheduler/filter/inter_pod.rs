//! Required pod affinity and anti-affinity: the pod's own, and that of the pods already there.

use crate::model::pod::PodClass;
use crate::simulate::scheduler::filter::Reason;
use crate::simulate::{Neighbours, WorkLimit};
use crate::snapshot::{Cohort, NodeId, NodeSet, Topology};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Wanted,
    Avoided,
    Repelling,
}

/// The domains of one topology that hold a pod in one role.
struct Presence<'a> {
    role: Role,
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
}

impl<'a> InterPodFilter<'a> {
    pub fn new(pod: &PodClass, neighbours: Neighbours<'a>) -> Self {
        let work = neighbours.work;
        let wanted = &pod.footprint.affinity.required;
        let may_be_first = wanted.iter().all(|term| neighbours.selects(term, pod));
        let mut filter = InterPodFilter { neighbours, presences: Vec::new(), may_be_first };

        let partners = neighbours.census(wanted);
        for term in wanted.iter().take_while(|_| !work.is_spent()) {
            let at = filter.presence(Role::Wanted, &term.topology_key);
            work.spend(partners.len() / 2);
            partners.iter().for_each(|(node, count)| filter.add(&[at], *node, *count));
        }
        for term in pod.footprint.anti_affinity.required.iter().take_while(|_| !work.is_spent()) {
            let at = filter.presence(Role::Avoided, &term.topology_key);
            neighbours
                .census(std::slice::from_ref(term))
                .iter()
                .for_each(|(node, count)| filter.add(&[at], *node, *count));
        }
        for cohort in neighbours.cluster.pods.maybe_repelling(pod) {
            work.spend(1);
            for term in &cohort.class.footprint.anti_affinity.required {
                if neighbours.is_selected_by(term, &cohort.class, pod) {
                    let at = filter.presence(Role::Repelling, &term.topology_key);
                    filter.count(at, cohort, work);
                }
            }
        }
        filter
    }

    fn presence(&mut self, role: Role, key: &str) -> usize {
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
    pub fn counting(&mut self, pod: &PodClass, other: &PodClass) -> Vec<usize> {
        let (neighbours, wanted) = (self.neighbours, &pod.footprint.affinity.required);
        let is_partner = wanted.iter().all(|term| neighbours.selects(term, other));
        let wanted = wanted.iter().filter(|_| is_partner).map(|term| (Role::Wanted, term));
        let avoided = pod.footprint.anti_affinity.required.iter().filter(|term| neighbours.selects(term, other));
        let repelling =
            other.footprint.anti_affinity.required.iter().filter(|term| neighbours.is_selected_by(term, other, pod));
        let roles = wanted
            .chain(avoided.map(|term| (Role::Avoided, term)))
            .chain(repelling.map(|term| (Role::Repelling, term)));
        roles.map(|(role, term)| self.presence(role, &term.topology_key)).collect()
    }

    pub fn add(&mut self, counting: &[usize], node: NodeId, count: i64) {
        for at in counting {
            let Presence { topology, counts, total, occupied, .. } = &mut self.presences[*at];
            let Some(domain) = topology.domain_of(node) else { continue };
            let before = counts[domain];
            counts[domain] += count as i32;
            *total += count;
            if (before > 0) != (counts[domain] > 0) {
                topology.mark(domain, occupied, before <= 0);
            }
        }
    }

    /// No pod matches its affinity yet, and it would itself.
    pub fn is_first(&self) -> bool {
        let mut wanted = self.presences.iter().filter(|presence| presence.role == Role::Wanted).peekable();
        self.may_be_first && wanted.peek().is_some() && wanted.all(|presence| presence.total == 0)
    }

    /// `is_first` is passed in because it holds for every block.
    pub fn blocked_in_block(&self, block: usize, is_first: bool) -> usize {
        self.presences.iter().fold(0, |blocked, presence| blocked | presence.blocked_in_block(block, is_first))
    }

    pub fn refusal(&self, node: NodeId) -> Option<Reason> {
        let (block, bit) = (node / usize::BITS as usize, 1 << (node % usize::BITS as usize));
        let is_first = self.is_first();
        let blocking = self.presences.iter().filter(|presence| presence.blocked_in_block(block, is_first) & bit != 0);
        let reasons = blocking.map(|presence| match presence.role {
            Role::Wanted => Reason::PodAffinity,
            Role::Avoided => Reason::AntiAffinity,
            Role::Repelling => Reason::ExistingAntiAffinity,
        });
        reasons.min()
    }
}

impl Presence<'_> {
    fn blocked_in_block(&self, block: usize, is_first: bool) -> usize {
        match self.role {
            Role::Wanted if is_first => !self.topology.labelled().as_slice()[block],
            Role::Wanted => !self.occupied.as_slice()[block],
            Role::Avoided | Role::Repelling => self.occupied.as_slice()[block],
        }
    }
}
