//! The nodes in name order, with the sets that filters are made of.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::topology::Topology;
use crate::model::Text;
use crate::model::node::Node;
use crate::model::selector::{NodeTerm, Operator, Requirement};
use crate::model::taint::Taint;

/// A node name's number, which stays the same while any node or pod has that name.
pub(super) type Slot = u32;
/// A node's place in name order, within one snapshot.
pub type NodeId = usize;
pub type NodeSet = fixedbitset::FixedBitSet;

#[derive(Default)]
pub struct NodeIndex {
    nodes: Vec<Arc<Node>>,
    slots: Vec<Slot>,
    by_slot: Vec<Option<u32>>,
    cordoned: NodeSet,
    taints: Vec<(Taint, NodeSet)>,
    topologies: Arc<Topologies>,
}

/// Built on first use: most label keys are never asked for.
#[derive(Default)]
struct Topologies {
    by_key: HashMap<Text, OnceLock<Topology>>,
    of_unknown_key: OnceLock<Topology>,
}

impl NodeIndex {
    /// `nodes` are sorted by name. What requests used of `previous` is kept, or built again before they ask.
    pub(super) fn new(nodes: Vec<(Arc<Node>, Slot)>, previous: &NodeIndex) -> NodeIndex {
        let (nodes, slots): (Vec<Arc<Node>>, Vec<Slot>) = nodes.into_iter().unzip();
        let mut by_slot = vec![None; slots.iter().max().map_or(0, |last| *last as usize + 1)];
        let mut cordoned = NodeSet::with_capacity(nodes.len());
        let mut taints = BTreeMap::<&Taint, NodeSet>::new();
        for (id, node) in nodes.iter().enumerate() {
            by_slot[slots[id] as usize] = Some(id as u32);
            cordoned.set(id, node.cordoned);
            for taint in &node.taints {
                taints.entry(taint).or_insert_with(|| NodeSet::with_capacity(nodes.len())).insert(id);
            }
        }
        let taints = taints.into_iter().map(|(taint, set)| (taint.clone(), set)).collect();
        let same_labels = nodes.len() == previous.len()
            && nodes.iter().zip(&previous.nodes).all(|(a, b)| Arc::ptr_eq(a, b) || a.labels == b.labels);
        let topologies = if same_labels { previous.topologies.clone() } else { Arc::new(Topologies::of(&nodes)) };
        let index = NodeIndex { nodes, slots, by_slot, cordoned, taints, topologies };
        for (key, _) in previous.topologies.by_key.iter().filter(|(_, built)| built.get().is_some()) {
            index.topology(key);
        }
        index
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (Arc<Node>, Slot)> {
        self.nodes.iter().cloned().zip(self.slots.iter().copied())
    }

    pub(super) fn slot(&self, node: NodeId) -> Slot {
        self.slots[node]
    }

    pub(super) fn in_slot(&self, slot: Slot) -> Option<NodeId> {
        self.by_slot.get(slot as usize)?.map(|id| id as usize)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().map(Arc::as_ref)
    }

    pub fn named(&self, name: &str) -> Option<NodeId> {
        self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()
    }

    pub fn none(&self) -> NodeSet {
        NodeSet::with_capacity(self.len())
    }

    pub fn all(&self) -> NodeSet {
        self.outside(&self.none())
    }

    pub fn outside(&self, set: &NodeSet) -> NodeSet {
        let mut others = set.clone();
        others.toggle_range(..);
        others
    }

    pub fn cordoned(&self) -> &NodeSet {
        &self.cordoned
    }

    /// Each distinct taint, with the nodes that have it.
    pub fn taints(&self) -> &[(Taint, NodeSet)] {
        &self.taints
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.topologies.by_key.keys().map(Text::as_str)
    }

    pub fn topology(&self, key: &str) -> &Topology {
        let cell = self.topologies.by_key.get(key).unwrap_or(&self.topologies.of_unknown_key);
        cell.get_or_init(|| Topology::new(key, &self.nodes))
    }

    /// The nodes whose labels meet every requirement.
    pub fn matching<'a>(&self, requirements: impl IntoIterator<Item = &'a Requirement>) -> NodeSet {
        let mut set = self.all();
        for requirement in requirements {
            let topology = self.topology(&requirement.key);
            let mut named = self.none();
            match requirement.operator {
                Operator::In | Operator::NotIn => (requirement.values.iter())
                    .filter_map(|value| topology.domain_named(value))
                    .for_each(|domain| topology.mark(domain, &mut named, true)),
                Operator::Exists | Operator::DoesNotExist => named.union_with(topology.labelled()),
                Operator::Gt | Operator::Lt => {
                    let side = if requirement.operator == Operator::Gt { Ordering::Greater } else { Ordering::Less };
                    let domains =
                        requirement.bound().into_iter().flat_map(|bound| topology.domains_beyond(bound, side));
                    domains.for_each(|domain| topology.mark(domain, &mut named, true));
                }
                Operator::Unknown => {}
            }
            if requirement.accepts(None) { set.difference_with(&named) } else { set.intersect_with(&named) }
        }
        set
    }

    pub fn matching_term(&self, term: &NodeTerm) -> NodeSet {
        if term.is_empty() || term.match_expressions.iter().any(Requirement::is_unparsable) {
            return self.none();
        }
        let mut set = self.matching(&term.match_expressions);
        for field in &term.match_fields {
            let mut named = self.none();
            named.extend(field.values.iter().filter_map(|name| self.named(name)));
            if field.operator == Operator::In { set.intersect_with(&named) } else { set.difference_with(&named) }
        }
        set
    }

    pub fn matching_any(&self, terms: &[NodeTerm]) -> NodeSet {
        let mut set = self.none();
        terms.iter().for_each(|term| set.union_with(&self.matching_term(term)));
        set
    }
}

impl std::ops::Index<NodeId> for NodeIndex {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node]
    }
}

impl Topologies {
    fn of(nodes: &[Arc<Node>]) -> Topologies {
        let mut topologies = Topologies::default();
        for (key, _) in nodes.iter().flat_map(|node| node.labels.iter()) {
            if !topologies.by_key.contains_key(key) {
                topologies.by_key.insert(key.into(), OnceLock::new());
            }
        }
        topologies
    }
}
