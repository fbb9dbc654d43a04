//! Node labels that a pod spec names and the cluster lacks.

use crate::model::Text;
use crate::model::labels::{BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE};
use crate::model::pod::spec::PodSpec;
use crate::model::selector::{self, Operator, Requirement};
use crate::notes::Finding;
use crate::snapshot::NodeIndex;
use crate::text::nearest;

/// Each check looks at this many entries at most.
pub const MOST_CHECKED: usize = 64;

/// Each with whether it is required.
pub fn requirements(spec: &PodSpec) -> impl Iterator<Item = (&Requirement, bool)> {
    let nodes = &spec.affinity.node_affinity;
    let required = nodes.required_terms().iter().map(|term| (term, true));
    let terms = required.chain(nodes.preferred.iter().map(|term| (&term.preference, false)));
    terms
        .flat_map(|(term, is_required)| term.match_expressions.iter().map(move |wanted| (wanted, is_required)))
        .take(MOST_CHECKED)
}

/// Each with whether it is required.
fn topology_keys(spec: &PodSpec) -> impl Iterator<Item = (&str, bool)> {
    let of_terms = [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity].into_iter().flat_map(|terms| {
        terms.terms().enumerate().map(|(at, term)| (term.topology_key.as_str(), at < terms.required.len()))
    });
    let of_spread = spec.topology_spread_constraints.iter().map(|one| (one.topology_key.as_str(), one.is_hard()));
    of_terms.chain(of_spread).take(MOST_CHECKED)
}

pub fn deprecated(spec: &PodSpec) -> impl Iterator<Item = Finding> {
    let of_affinity = requirements(spec).map(|(wanted, _)| wanted.key.as_str());
    let of_selector = spec.node_selector.iter().map(|(key, _)| key);
    of_affinity.chain(of_selector).chain(topology_keys(spec).map(|(key, _)| key)).filter_map(deprecation)
}

fn deprecation(key: &str) -> Option<Finding> {
    let (key, successor) = [(BETA_ZONE, ZONE), (BETA_REGION, REGION)].into_iter().find(|(old, _)| *old == key)?;
    Some(Finding::DeprecatedLabel { key, successor })
}

/// A preference for a label that this cluster lacks is normal in a portable manifest, unless it looks like a slip.
pub fn missing(spec: &PodSpec, nodes: &NodeIndex) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key, is_required) in topology_keys(spec).filter(|(key, _)| is_absent(key, nodes)) {
        let meant = likely_meant(key, nodes);
        if is_required || meant.is_some() {
            findings.push(Finding::MissingTopologyKey { key: key.into(), meant });
        }
    }
    for wanted in selector::equalities(&spec.node_selector).take(MOST_CHECKED) {
        findings.extend(missing_label(&wanted, true, nodes));
    }
    // One of several alternatives may well name a label of another cloud.
    let terms = spec.affinity.node_affinity.required_terms();
    let has_alternative = terms.len() > 1 && !nodes.matching_any(terms).is_clear();
    for (wanted, is_required) in requirements(spec) {
        findings.extend(missing_label(wanted, is_required && !has_alternative, nodes));
    }
    findings
}

fn missing_label(wanted: &Requirement, is_required: bool, nodes: &NodeIndex) -> Option<Finding> {
    if wanted.accepts(None) {
        return None;
    }
    if is_absent(&wanted.key, nodes) {
        let meant = likely_meant(&wanted.key, nodes);
        return (is_required || meant.is_some()).then(|| Finding::MissingLabel { key: wanted.key.clone(), meant });
    }
    let (topology, typed) = (nodes.topology(&wanted.key), wanted.values.first()?);
    let is_unmatched =
        wanted.operator == Operator::In && wanted.values.iter().all(|value| topology.domain_named(value).is_none());
    if !is_required || !is_unmatched || typed.len() <= 2 || topology.domains() > 256 {
        return None;
    }
    let meant = nearest(typed, topology.values().iter().map(|value| value.as_str()))?;
    Some(Finding::MissingValue { wanted: wanted.clone(), meant: meant.into() })
}

fn is_absent(key: &str, nodes: &NodeIndex) -> bool {
    nodes.topology(key).domains() == 0 && deprecation(key).is_none()
}

/// A label that nodes do have and that `key` was probably meant to be.
fn likely_meant(key: &str, nodes: &NodeIndex) -> Option<Text> {
    if [HOSTNAME, ZONE, REGION].contains(&key) {
        return None;
    }
    let name = |key: &str| key.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let with_same_name = || {
        let alike = nodes.label_keys().filter(|known| name(known) == name(key));
        alike.min_by_key(|known| (deprecation(known).is_some(), known.len(), *known))
    };
    // Two names under one prefix are different labels unless the names themselves are close.
    let is_close = |known: &&str| nearest(&name(key), [name(known).as_str()]).is_some();
    nearest(key, nodes.label_keys()).filter(is_close).or_else(with_same_name).map(Text::from)
}
