//! Mistakes that the API server accepts and the scheduler follows to the letter.

use super::Origin;
use super::judge::Judge;
use crate::model::Text;
use crate::model::labels::{BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE};
use crate::model::meta;
use crate::model::pod::affinity::{PodTerm, Spread};
use crate::model::pod::spec::PodSpec;
use crate::model::selector::{self, Operator, Requirement};
use crate::model::taint::{self, TolerationOperator};
use crate::policy::{WorkloadOverrides, misplaced_labels};
use crate::simulate::eligible_nodes;
use crate::snapshot::{NodeIndex, Snapshot};
use crate::text::{nearest, quoted};

/// Each check looks at this many entries at most.
const MOST_CHECKED: usize = 64;

/// `spec` is the template as it would be stored.
pub fn find(judge: &Judge<'_>, spec: &PodSpec) -> Vec<String> {
    let mut findings = Vec::new();
    if judge.request.origin == Origin::Scale {
        return findings;
    }
    findings.extend(misplaced_labels(judge.context.namespace));
    findings.extend(unknown_annotations(judge));
    findings.extend(misplaced_choices(judge));
    findings.extend(avoids_everyone_else(judge, spec));
    findings.extend(node_requirements(spec).filter_map(|(wanted, required)| compares_no_number(wanted, required)));
    let keys = node_requirements(spec)
        .map(|(wanted, _)| wanted.key.as_str())
        .chain(spec.node_selector.iter().map(|(key, _)| key));
    findings.extend(keys.chain(topology_keys(spec).map(|(key, _)| key)).filter_map(deprecated));
    if let Some(cluster) = judge.context.cluster.filter(|cluster| !cluster.nodes.is_empty()) {
        findings
            .extend(topology_keys(spec).filter_map(|(key, required)| missing_topology(key, required, &cluster.nodes)));
        findings.extend(missing_node_labels(judge, spec, &cluster.nodes));
        findings.extend(crowding_spread(judge, spec, cluster));
        findings.extend(near_miss_tolerations(spec, &cluster.nodes));
        findings.extend(absent_partners(judge, spec));
    }
    // Advice for someone who asked, which the webhook does not press on every write.
    if matches!(judge.request.origin, Origin::Manifest | Origin::Running) {
        findings.extend(free_to_pile_up(judge, spec));
    }
    findings
}

/// Each with whether it is required.
fn node_requirements(spec: &PodSpec) -> impl Iterator<Item = (&Requirement, bool)> {
    let nodes = &spec.affinity.node_affinity;
    let terms = nodes
        .required_terms()
        .iter()
        .map(|term| (term, true))
        .chain(nodes.preferred.iter().map(|term| (&term.preference, false)));
    terms
        .flat_map(|(term, required)| term.match_expressions.iter().map(move |wanted| (wanted, required)))
        .take(MOST_CHECKED)
}

fn topology_keys(spec: &PodSpec) -> impl Iterator<Item = (&str, bool)> {
    let terms = [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity].into_iter().flat_map(|terms| {
        terms.terms().enumerate().map(|(at, term)| (term.topology_key.as_str(), at < terms.required.len()))
    });
    terms
        .chain(spec.topology_spread_constraints.iter().map(|spread| (spread.topology_key.as_str(), spread.is_hard())))
        .take(MOST_CHECKED)
}

fn unknown_annotations(judge: &Judge<'_>) -> Vec<String> {
    let keys =
        judge.workload().meta.annotations.iter().flat_map(|all| all.keys()).filter(|key| key.starts_with(meta::PREFIX));
    let is_known = |key: &str| {
        WorkloadOverrides::KEYS.contains(&key)
            || [meta::APPLIED, meta::REPAIR_REQUESTED, meta::TEMPLATE_DIGEST].contains(&key)
    };
    let finding = |key: &Text| {
        let meant = WorkloadOverrides::KEYS
            .into_iter()
            .find(|known| nearest(&key[meta::PREFIX.len()..], [&known[meta::PREFIX.len()..]]).is_some());
        format!("the annotation {} has no effect on a workload.{}", quoted(key), suggestion(meant))
    };
    keys.filter(|key| !is_known(key)).take(4).map(finding).collect()
}

fn misplaced_choices(judge: &Judge<'_>) -> Vec<String> {
    let workload = judge.workload();
    let in_template = &workload.raw(workload.kind.template_path())["metadata"]["annotations"];
    let is_misplaced = |key: &&str| {
        let is_elsewhere = workload.meta.labels.get(key).is_some()
            || workload.labels.get(key).is_some()
            || !in_template[key].is_null();
        is_elsewhere && workload.meta.annotation(key).is_none()
    };
    let finding = |key| {
        format!("{key} has no effect as a label or in the pod template. Put it in the workload's own annotations.")
    };
    WorkloadOverrides::KEYS.into_iter().filter(is_misplaced).map(finding).collect()
}

fn avoids_everyone_else(judge: &Judge<'_>, spec: &PodSpec) -> Option<String> {
    let labels = &judge.workload().labels;
    let excludes_itself = |term: &PodTerm| {
        let selector = term.label_selector.as_ref().filter(|selector| selector.anchors().next().is_none())?;
        // `Exists` beside it is the idiom for a node of one's own.
        let only = selector.match_expressions.first().filter(|_| selector.match_expressions.len() == 1)?;
        (only.operator == Operator::NotIn && !only.accepts(labels.get(&only.key))).then(|| only.to_string())
    };
    let wanted = spec.affinity.pod_anti_affinity.terms().find_map(excludes_itself)?;
    Some(format!(
        "pod anti-affinity uses NotIn on the workload's own label ({wanted}): it avoids every other pod and spreads nothing. Use In."
    ))
}

fn compares_no_number(wanted: &Requirement, required: bool) -> Option<String> {
    let effect = if required { "its term matches no node" } else { "the scheduler fails the pod" };
    (matches!(wanted.operator, Operator::Gt | Operator::Lt) && wanted.bound().is_none()).then(|| {
        format!(
            "{:?} on {} needs an integer, not {}: {effect}.",
            wanted.operator,
            wanted.key,
            quoted(&wanted.values.join(","))
        )
    })
}

fn deprecated(key: &str) -> Option<String> {
    let (_, successor) = [(BETA_ZONE, ZONE), (BETA_REGION, REGION)].into_iter().find(|(old, _)| *old == key)?;
    Some(format!("the label {key} is deprecated, and newer nodes lack it. Use {successor}."))
}

fn is_absent(key: &str, nodes: &NodeIndex) -> bool {
    nodes.topology(key).domains() == 0 && deprecated(key).is_none()
}

/// A label that nodes do have and that `key` was probably meant to be.
fn likely_meant<'n>(key: &str, nodes: &'n NodeIndex) -> Option<&'n str> {
    if [HOSTNAME, ZONE, REGION].contains(&key) {
        return None;
    }
    let name = |key: &str| key.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let same_name = || {
        nodes
            .label_keys()
            .filter(|known| name(known) == name(key))
            .min_by_key(|known| (deprecated(known).is_some(), known.len(), *known))
    };
    // Two names under one prefix are different labels unless the names themselves are close.
    let is_close = |known: &&str| nearest(&name(key), [name(known).as_str()]).is_some();
    nearest(key, nodes.label_keys()).filter(is_close).or_else(same_name)
}

fn suggestion(meant: Option<&str>) -> String {
    meant.map(|meant| format!(" Did you mean {meant}?")).unwrap_or_default()
}

/// A preference for a label that this cluster lacks is normal in a portable manifest, unless it looks like a slip.
fn missing_topology(key: &str, required: bool, nodes: &NodeIndex) -> Option<String> {
    let meant = is_absent(key, nodes).then(|| likely_meant(key, nodes))?;
    (required || meant.is_some()).then(|| format!("no node has the topology key {key}.{}", suggestion(meant)))
}

/// A node that lacks a soft constraint's key scores nothing for any of them, and the default spreading is off too.
fn crowding_spread(judge: &Judge<'_>, spec: &PodSpec, cluster: &Snapshot) -> Option<String> {
    let soft = spec.topology_spread_constraints.iter().filter(|spread| !spread.is_hard()).take(MOST_CHECKED);
    let labelled = |spread: &Spread| cluster.nodes.topology(&spread.topology_key).labelled();
    soft.filter(|spread| judge.workload().replicas() > 1 && !labelled(spread).is_full()).find_map(|spread| {
        let (key, eligible) = (&spread.topology_key, eligible_nodes(spec, cluster));
        let (all, with_key) = (eligible.count_ones(..), eligible.intersection_count(labelled(spread)));
        // A portable manifest may spread over a label that this cluster does not use, but a namespace should not.
        let is_policy = judge.context.policy.is_some_and(|policy| policy.spread.iter().any(|apart| apart.key == key));
        (with_key < all && all > 1 && (with_key > 0 || is_policy)).then(|| {
            format!("{with_key} of {all} eligible nodes have the label {key}, so the preferred spread on it lets replicas crowd together. Label them all, or drop it.")
        })
    })
}

fn missing_node_labels(judge: &Judge<'_>, spec: &PodSpec, nodes: &NodeIndex) -> Vec<String> {
    let by_selector: Vec<Requirement> = selector::equalities(&spec.node_selector).take(MOST_CHECKED).collect();
    let terms = spec.affinity.node_affinity.required_terms();
    // One of several alternatives may well name a label of another cloud.
    let has_alternative = terms.len() > 1 && !nodes.matching_any(terms).is_clear();
    let wanted = by_selector
        .iter()
        .map(|wanted| (wanted, true))
        .chain(node_requirements(spec).map(|(wanted, required)| (wanted, required && !has_alternative)));
    let new_nodes = || judge.context.settings.elastic_pools.iter().filter_map(|pool| pool.new_node.as_ref());
    let finding = |(wanted, required): (&Requirement, bool)| {
        let key = wanted.key.as_str();
        if wanted.accepts(None) || new_nodes().any(|node| wanted.accepts(node.labels.get(key))) {
            return None;
        }
        if is_absent(key, nodes) {
            let meant = likely_meant(key, nodes);
            return (required || meant.is_some()).then(|| format!("no node has the label {key}.{}", suggestion(meant)));
        }
        let topology = nodes.topology(key);
        let is_unmatched =
            wanted.operator == Operator::In && wanted.values.iter().all(|value| topology.domain_named(value).is_none());
        let typed = wanted
            .values
            .first()
            .filter(|typed| required && is_unmatched && typed.len() > 2 && topology.domains() <= 256)?;
        let meant = nearest(typed, topology.values().iter().map(|value| value.as_str()))?;
        Some(format!("no node has the label {wanted}. Did you mean {key}={meant}?"))
    };
    wanted.filter_map(finding).collect()
}

fn near_miss_tolerations(spec: &PodSpec, nodes: &NodeIndex) -> Vec<String> {
    let taints = || nodes.taints().iter().map(|(taint, _)| taint);
    let near_miss = |toleration: &taint::Toleration| {
        if toleration.operator == TolerationOperator::Unknown || taints().any(|taint| toleration.tolerates(taint)) {
            return None;
        }
        let is_shutting_out = |taint: &&taint::Taint| {
            taint.key == toleration.key
                && taint.blocks()
                && !taint.is_condition()
                && !taint::is_tolerated(taint, &spec.tolerations)
        };
        let missed = taints().find(is_shutting_out)?;
        let by = if toleration.reaches(&missed.key, missed.effect) { "value" } else { "effect" };
        Some(format!("the toleration of {toleration} misses the taint {missed} by its {by}."))
    };
    spec.tolerations.iter().take(MOST_CHECKED).filter_map(near_miss).collect()
}

fn absent_partners(judge: &Judge<'_>, spec: &PodSpec) -> Vec<String> {
    let Some(evaluator) = &judge.evaluator else { return Vec::new() };
    let (neighbours, labels) = (evaluator.neighbours(judge.context.namespace), &judge.workload().labels);
    let is_unmet = |term: &PodTerm| {
        // The census is remembered, but leaves out Pending pods.
        neighbours.census(std::slice::from_ref(term)).is_empty()
            && neighbours.selected_by(term).is_empty()
            && !judge.budget.is_spent()
    };
    let finding = |term: &PodTerm| {
        let selector = term.label_selector.as_ref().filter(|_| !term.selects(labels) && is_unmet(term))?;
        let place = if term.is_local() { " in this namespace" } else { "" };
        Some(format!(
            "pod affinity wants pods with {}, and none exists{place}. Deploy them first, or correct the selector.",
            selector::describe(&selector.requirements())
        ))
    };
    spec.affinity.pod_affinity.required.iter().take(8).filter_map(finding).collect()
}

fn free_to_pile_up(judge: &Judge<'_>, spec: &PodSpec) -> Option<String> {
    let workload = judge.workload();
    if !workload.kind.is_replicated() || workload.replicas() < 2 {
        return None;
    }
    let has_rule =
        spec.affinity.pod_anti_affinity.terms().next().is_some() || !spec.topology_spread_constraints.is_empty();
    let pod = crate::simulate::admit(workload, spec, "any", judge.context.cluster?).ok()?;
    (!has_rule && pod.class.footprint.is_best_effort() && pod.class.footprint.ports.is_empty()).then(|| {
        format!("{} replicas have no requests and no rule to keep them apart, so they can crowd one node. Add requests, or anti-affinity.", workload.replicas())
    })
}
