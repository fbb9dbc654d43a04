//! Node rules that no node could ever meet, whatever its labels.

use crate::model::pod::spec::PodSpec;
use crate::model::selector::{self, NodeTerm, Operator, Requirement};
use crate::policy::Policy;

/// The cause and its cure, if the author's `spec` contradicts itself or the namespace's pin.
pub fn find(spec: &PodSpec, policy: Option<&Policy>) -> Option<String> {
    let own = spec.affinity.node_affinity.required_terms();
    let by_selector = [NodeTerm::from(selector::equalities(&spec.node_selector).collect::<Vec<_>>())];
    if !own.is_empty() && own.iter().all(NodeTerm::is_empty) {
        return Some("Its node affinity has only empty terms, and an empty term matches no node. Remove it.".into());
    }
    let inner: Option<Vec<_>> = own.iter().filter(|term| !term.is_empty()).map(|term| clash(term, term)).collect();
    if let Some((a, b)) = inner.as_ref().and_then(|clashes| clashes.first()) {
        return Some(format!(
            "Its node affinity contradicts itself: one term needs both {a} and {b}. Make them separate terms, which are ORed."
        ));
    }
    if let Some((a, b)) = clash_throughout(&by_selector, own) {
        return Some(format!("Its nodeSelector {a} contradicts its node affinity {b}. Remove one of them."));
    }
    let policy = policy?;
    let in_tree = [NodeTerm::from(selector::equalities(&policy.node_selector).collect::<Vec<_>>())];
    [("nodeSelector", by_selector.as_slice()), ("node affinity", own)].into_iter().find_map(|(name, terms)| {
        let (a, b) = clash_throughout(terms, &policy.pin).or_else(|| clash_throughout(terms, &in_tree))?;
        Some(format!("Its {name} {a} contradicts the namespace's pin {b}. Remove it, or use another namespace."))
    })
}

/// An example, if every term of one side clashes with every term of the other.
fn clash_throughout<'t>(left: &'t [NodeTerm], right: &'t [NodeTerm]) -> Option<(&'t Requirement, &'t Requirement)> {
    let clashes: Option<Vec<_>> = left.iter().flat_map(|a| right.iter().map(move |b| clash(a, b))).collect();
    clashes?.first().copied()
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
