//! The nodes, grouped by their value of one label.

use std::cmp::Ordering;
use std::sync::Arc;

use super::nodes::{NodeId, NodeSet};
use crate::model::Text;
use crate::model::node::Node;

/// A domain of more nodes than this gets a bit set of its own.
const LARGE: usize = 32;
const NO_DOMAIN: u32 = u32::MAX;

/// Domains are numbered in the order of their values.
pub struct Topology {
    values: Vec<Text>,
    /// The domains whose values are integers, in numeric order.
    numbers: Vec<(i64, usize)>,
    domain_of: Vec<u32>,
    /// Nodes by domain; `starts[d]..starts[d + 1]` are those of `d`.
    members: Vec<u32>,
    starts: Vec<u32>,
    large: Vec<Option<Box<NodeSet>>>,
    labelled: NodeSet,
}

impl Topology {
    pub(super) fn new(key: &str, nodes: &[Arc<Node>]) -> Topology {
        let mut labelled: Vec<(&str, usize)> =
            nodes.iter().enumerate().filter_map(|(id, node)| Some((node.labels.get(key)?, id))).collect();
        labelled.sort_unstable();
        let set_of = |members: &[(&str, usize)]| {
            let mut set = NodeSet::with_capacity(nodes.len());
            set.extend(members.iter().map(|(_, id)| *id));
            set
        };
        let mut topology = Topology {
            values: Vec::new(),
            numbers: Vec::new(),
            domain_of: vec![NO_DOMAIN; nodes.len()],
            members: labelled.iter().map(|(_, id)| *id as u32).collect(),
            starts: vec![0],
            large: Vec::new(),
            labelled: set_of(&labelled),
        };
        for (domain, members) in labelled.chunk_by(|a, b| a.0 == b.0).enumerate() {
            members.iter().for_each(|(_, id)| topology.domain_of[*id] = domain as u32);
            topology.values.push(members[0].0.into());
            topology.numbers.extend(members[0].0.parse().ok().map(|number| (number, domain)));
            topology.starts.push(topology.starts[domain] + members.len() as u32);
            topology.large.push((members.len() > LARGE).then(|| Box::new(set_of(members))));
        }
        topology.numbers.sort_unstable();
        topology
    }

    pub fn domains(&self) -> usize {
        self.values.len()
    }

    pub fn values(&self) -> &[Text] {
        &self.values
    }

    pub fn domain_named(&self, value: &str) -> Option<usize> {
        self.values.binary_search_by(|known| known.as_str().cmp(value)).ok()
    }

    /// The domains whose value is an integer on that side of `bound`.
    pub fn domains_beyond(&self, bound: i64, side: Ordering) -> impl Iterator<Item = usize> {
        let below = self.numbers.partition_point(|(number, _)| *number < bound);
        let above = self.numbers.partition_point(|(number, _)| *number <= bound);
        let beyond = if side.is_lt() { &self.numbers[..below] } else { &self.numbers[above..] };
        beyond.iter().map(|(_, domain)| *domain)
    }

    pub fn domain_of(&self, node: NodeId) -> Option<usize> {
        Some(self.domain_of[node]).filter(|domain| *domain != NO_DOMAIN).map(|domain| domain as usize)
    }

    pub fn members(&self, domain: usize) -> impl ExactSizeIterator<Item = NodeId> + '_ {
        self.members[self.starts[domain] as usize..self.starts[domain + 1] as usize].iter().map(|id| *id as usize)
    }

    /// The nodes that have the label.
    pub fn labelled(&self) -> &NodeSet {
        &self.labelled
    }

    /// No two nodes share a value, as with host names.
    pub fn is_per_node(&self) -> bool {
        self.members.len() == self.values.len()
    }

    /// Puts the domain's nodes into `set`, or takes them out.
    pub fn mark(&self, domain: usize, set: &mut NodeSet, inside: bool) {
        match &self.large[domain] {
            Some(nodes) if inside => set.union_with(nodes),
            Some(nodes) => set.difference_with(nodes),
            None => self.members(domain).for_each(|node| set.set(node, inside)),
        }
    }

    /// The same for the domain of `node`. Where that is the node alone, it spares three lookups.
    pub fn mark_domain_of(&self, node: NodeId, set: &mut NodeSet, inside: bool) {
        match self.domain_of(node) {
            Some(_) if self.is_per_node() => set.set(node, inside),
            Some(domain) => self.mark(domain, set, inside),
            None => {}
        }
    }

    /// How many domains have a node in `set`.
    pub fn domains_within(&self, set: &NodeSet) -> usize {
        if self.is_per_node() {
            return self.labelled.intersection_count(set);
        }
        (0..self.domains()).filter(|domain| self.meets(*domain, set)).count()
    }

    pub fn meets(&self, domain: usize, set: &NodeSet) -> bool {
        match &self.large[domain] {
            Some(nodes) => !nodes.is_disjoint(set),
            None => self.members(domain).any(|node| set.contains(node)),
        }
    }

    /// Whether each of its domains lies inside one of `outer`'s, as racks do in zones.
    pub fn nests_in(&self, outer: &Topology) -> bool {
        let is_whole = |domain: usize| {
            let mut outer_domains = self.members(domain).map(|node| outer.domain_of(node));
            outer_domains.next().is_none_or(|first| outer_domains.all(|other| other == first))
        };
        std::ptr::eq(self, outer) || self.is_per_node() || (0..self.domains()).all(is_whole)
    }
}
