//! The filters that look only at the node: NodeUnschedulable, NodeName, TaintToleration and NodeAffinity.

use super::{Cycle, Filter, Reason};
use crate::model::pod::affinity::{NodePolicy, Spread};
use crate::model::pod::spec::PodSpec;
use crate::model::selector::{self, NodeTerm, Operator};
use crate::model::taint::{self, Effect, Taint};
use crate::snapshot::{NodeId, NodeIndex, NodeSet, Snapshot};

pub struct NodeFilter {
    /// The nodes that pass all of these filters.
    pub passing: NodeSet,
    pub selected: NodeSet,
    pub tainted: NodeSet,
    /// When every term names nodes, the scheduler looks at no others.
    named: Option<NodeSet>,
    /// Each term names two different nodes.
    pub names_conflict: bool,
    minds_cordon: bool,
}

impl NodeFilter {
    pub fn new(spec: &PodSpec, nodes: &NodeIndex) -> NodeFilter {
        let mut selected = nodes.matching(&selector::equalities(&spec.node_selector).collect::<Vec<_>>());
        let terms = spec.affinity.node_affinity.required_terms();
        if !terms.is_empty() {
            selected.intersect_with(&nodes.matching_any(terms));
        }
        let mut tainted = nodes.none();
        for (_, holders) in nodes.taints().iter().filter(|(taint, _)| blocks(taint, spec)) {
            tainted.union_with(holders);
        }
        let cordon = Taint { key: taint::UNSCHEDULABLE.into(), effect: Effect::NoSchedule, ..Taint::default() };
        let minds_cordon = blocks(&cordon, spec);

        let mut passing = selected.clone();
        passing.difference_with(&tainted);
        if minds_cordon {
            passing.difference_with(nodes.cordoned());
        }
        let set_of = |names: &[&str]| {
            let mut set = nodes.none();
            set.extend(names.iter().filter_map(|name| nodes.named(name)));
            set
        };
        if !spec.node_name.is_empty() {
            passing.intersect_with(&set_of(&[&spec.node_name]));
        }
        let names = named_nodes(terms);
        let names_conflict = names.as_ref().is_some_and(Vec::is_empty);
        NodeFilter {
            passing,
            selected,
            tainted,
            named: names.map(|names| set_of(&names)),
            names_conflict,
            minds_cordon,
        }
    }

    pub fn refusal(&self, spec: &PodSpec, nodes: &NodeIndex, node: NodeId) -> Option<Reason> {
        if self.passing.contains(node) {
            None
        } else if self.named.as_ref().is_some_and(|named| !named.contains(node)) {
            Some(Reason::NotNamed)
        } else if self.minds_cordon && nodes.cordoned().contains(node) {
            Some(Reason::Cordoned)
        } else if !spec.node_name.is_empty() && spec.node_name != nodes[node].name {
            Some(Reason::NodeName)
        } else if self.tainted.contains(node) {
            nodes[node].taints.iter().find(|taint| blocks(taint, spec)).cloned().map(Reason::Taint)
        } else {
            Some(Reason::NodeAffinity)
        }
    }

    /// The nodes of `labelled` whose pods and domains count for a spread constraint.
    pub fn counted_by(&self, spread: &Spread, labelled: &NodeSet) -> NodeSet {
        let mut counted = labelled.clone();
        if spread.node_affinity_policy != Some(NodePolicy::Ignore) {
            counted.intersect_with(&self.selected);
        }
        if spread.node_taints_policy == Some(NodePolicy::Honor) {
            counted.difference_with(&self.tainted);
        }
        counted
    }
}

impl Filter for NodeFilter {
    fn blocked_in_block(&self, block: usize, _cycle: &Cycle<'_>) -> usize {
        !self.passing.as_slice()[block]
    }

    fn blame(&self, node: NodeId, cycle: &Cycle<'_>, reasons: &mut Vec<Reason>) {
        reasons.extend(self.refusal(&cycle.pod.spec, &cycle.occupancy.cluster.nodes, node));
    }
}

/// The nodes that a pod's selector, node affinity and tolerations allow.
pub fn eligible_nodes(spec: &PodSpec, cluster: &Snapshot) -> NodeSet {
    NodeFilter::new(spec, &cluster.nodes).passing
}

fn blocks(taint: &Taint, spec: &PodSpec) -> bool {
    taint.blocks() && !taint::is_tolerated(taint, &spec.tolerations)
}

/// Mirrors the PreFilter of NodeAffinity. `None` unless every term names a node.
fn named_nodes(terms: &[NodeTerm]) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    terms.first()?;
    for term in terms {
        let mut fields = term.match_fields.iter().filter(|field| field.operator == Operator::In);
        let first = fields.next()?;
        if fields.all(|field| field.values == first.values) {
            names.extend(first.values.iter().map(|name| name.as_str()));
        }
    }
    Some(names)
}
