//! Node rules that no node could ever meet, whatever its labels.

use crate::model::labels::Labels;
use crate::model::pod::spec::PodSpec;
use crate::model::selector::{self, NodeTerm, Operator, Requirement};
use crate::notes::Contradiction;
use crate::policy::Policy;

/// Whether the author's `spec` contradicts itself or the namespace's pin.
pub fn find(spec: &PodSpec, policy: Option<&Policy>) -> Option<Contradiction> {
    let own = spec.affinity.node_affinity.required_terms();
    let by_selector = [as_term(&spec.node_selector)];
    if !own.is_empty() && own.iter().all(NodeTerm::is_empty) {
        return Some(Contradiction::OnlyEmptyTerms);
    }
    let within: Option<Vec<_>> = own.iter().filter(|term| !term.is_empty()).map(|term| clash(term, term)).collect();
    if let Some((a, b)) = within.as_ref().and_then(|clashes| clashes.first().copied()) {
        return Some(Contradiction::WithinTerm(a.clone(), b.clone()));
    }
    if let Some((a, b)) = clash_throughout(&by_selector, own) {
        return Some(Contradiction::SelectorAndAffinity(a, b));
    }
    let policy = policy?;
    let in_tree = [as_term(&policy.node_selector)];
    let with_pin = |terms| clash_throughout(terms, &policy.pin).or_else(|| clash_throughout(terms, &in_tree));
    if let Some((a, b)) = with_pin(&by_selector) {
        return Some(Contradiction::SelectorAndPin(a, b));
    }
    with_pin(own).map(|(a, b)| Contradiction::AffinityAndPin(a, b))
}

fn as_term(node_selector: &Labels) -> NodeTerm {
    NodeTerm::from(selector::equalities(node_selector).collect::<Vec<_>>())
}

/// An example, if every term of one side clashes with every term of the other.
fn clash_throughout(left: &[NodeTerm], right: &[NodeTerm]) -> Option<(Requirement, Requirement)> {
    let clashes: Option<Vec<_>> = left.iter().flat_map(|a| right.iter().map(move |b| clash(a, b))).collect();
    clashes?.first().map(|(a, b)| ((*a).clone(), (*b).clone()))
}

fn clash<'t>(left: &'t NodeTerm, right: &'t NodeTerm) -> Option<(&'t Requirement, &'t Requirement)> {
    // Advice is not worth quadratic work on a huge term.
    let first = |term: &'t NodeTerm| term.match_expressions.iter().take(32);
    first(left)
        .flat_map(|a| first(right).map(move |b| (a, b)))
        .find(|(a, b)| a.key == b.key && a != b && (excludes(a, b) || excludes(b, a)))
}

fn excludes(a: &Requirement, b: &Requirement) -> bool {
    match (a.operator, b.operator) {
        (Operator::In, _) => {
            !b.is_unparsable() && a.values.len() <= 256 && a.values.iter().all(|value| !b.accepts(Some(value)))
        }
        (Operator::DoesNotExist, _) => !b.accepts(None),
        (Operator::Gt, Operator::Lt) => {
            a.bound().zip(b.bound()).is_some_and(|(above, below)| above.saturating_add(1) >= below)
        }
        _ => false,
    }
}
