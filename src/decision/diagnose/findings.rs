//! Looks for mistakes that the API server accepts and the scheduler follows to the letter.

use super::node_labels::{self, MOST_CHECKED};
use crate::decision::assessor::Assessor;
use crate::decision::request::Origin;
use crate::model::meta;
use crate::model::pod::affinity::PodTerm;
use crate::model::pod::spec::PodSpec;
use crate::model::selector::Operator;
use crate::model::taint::{self, Taint, TolerationOperator};
use crate::model::workload::Workload;
use crate::notes::Finding;
use crate::policy::WorkloadOverrides;
use crate::simulate::{Assessment, Evaluator, NoGrowth, Outcome, eligible_nodes};
use crate::snapshot::{NodeIndex, Snapshot};
use crate::text::nearest;

/// `outcome` is of the template as it would be stored.
pub fn find(assessor: &Assessor<'_>, outcome: &Outcome<'_>) -> Vec<Finding> {
    let (workload, spec) = (assessor.workload(), &*outcome.proposal.spec);
    let mut findings: Vec<Finding> = Finding::of_namespace(assessor.context.namespace).collect();
    findings.extend(unknown_annotations(workload));
    findings.extend(misplaced_overrides(workload));
    findings.extend(avoids_everyone_else(workload, spec));
    findings.extend(comparisons_without_number(spec));
    findings.extend(node_labels::deprecated(spec));
    if let Some(evaluator) = &assessor.evaluator
        && !evaluator.cluster.nodes.is_empty()
    {
        let missing = node_labels::missing(spec, &evaluator.cluster.nodes);
        if !missing.is_empty() && !may_come_with_new_nodes(evaluator, &outcome.assessment) {
            findings.extend(missing);
        }
        findings.extend(crowding_spread(assessor, spec, evaluator.cluster));
        let near_misses = near_miss_tolerations(spec, &evaluator.cluster.nodes);
        if !near_misses.is_empty() && !may_be_for_new_nodes(evaluator, &outcome.assessment) {
            findings.extend(near_misses);
        }
        findings.extend(absent_partners(assessor, evaluator, spec));
    }
    // This advice is for a user who runs a command. The webhook does not repeat it on every write.
    if matches!(assessor.request.origin, Origin::Manifest | Origin::Running) {
        findings.extend(free_to_pile_up(workload, outcome));
    }
    findings
}

/// Where nodes come and go, a label that none has today is a mistake only if no group offers it either.
fn may_come_with_new_nodes(evaluator: &Evaluator<'_>, assessment: &Assessment) -> bool {
    let causes = assessment.groups_without_growth();
    let is_about_labels =
        |cause: &NoGrowth| matches!(cause, NoGrowth::Label(_) | NoGrowth::NodeAffinity | NoGrowth::OtherRules);
    let none_offers_it = !causes.is_empty() && causes.iter().all(|(_, cause)| is_about_labels(cause));
    !none_offers_it && evaluator.has_node_groups()
}

/// A toleration may be meant for a group that has no node today, unless a taint is what stops one.
fn may_be_for_new_nodes(evaluator: &Evaluator<'_>, assessment: &Assessment) -> bool {
    let is_stopped_by_taint =
        assessment.groups_without_growth().iter().any(|(_, cause)| matches!(cause, NoGrowth::Taint(_)));
    !is_stopped_by_taint && evaluator.has_node_groups()
}

fn unknown_annotations(workload: &Workload) -> impl Iterator<Item = Finding> {
    let is_known = |key: &str| {
        WorkloadOverrides::KEYS.contains(&key)
            || [meta::APPLIED, meta::REPAIR_REQUESTED, meta::TEMPLATE_DIGEST].contains(&key)
    };
    let keys = workload.meta.annotations.iter().flat_map(|all| all.keys());
    keys.filter(move |key| key.starts_with(meta::PREFIX) && !is_known(key)).take(4).map(|key| {
        let is_close = |known: &&str| nearest(&key[meta::PREFIX.len()..], [&known[meta::PREFIX.len()..]]).is_some();
        let meant = WorkloadOverrides::KEYS.into_iter().find(is_close);
        Finding::UnknownAnnotation { key: key.clone(), meant: meant.map(Into::into) }
    })
}

fn misplaced_overrides(workload: &Workload) -> impl Iterator<Item = Finding> {
    let in_template = &workload.raw(workload.kind.template_path())["metadata"]["annotations"];
    let is_misplaced = move |key: &&str| {
        let is_label = workload.meta.labels.get(key).is_some() || workload.labels.get(key).is_some();
        (is_label || !in_template[key].is_null()) && workload.meta.annotation(key).is_none()
    };
    WorkloadOverrides::KEYS.into_iter().filter(is_misplaced).map(|key| Finding::MisplacedOverride { key })
}

fn avoids_everyone_else(workload: &Workload, spec: &PodSpec) -> Option<Finding> {
    for selector in spec.affinity.pod_anti_affinity.terms().filter_map(|term| term.label_selector.as_ref()) {
        // With `Exists` beside it, NotIn is the idiom for a node of one's own.
        if let [only] = selector.match_expressions.as_slice()
            && selector.match_labels.is_empty()
            && only.operator == Operator::NotIn
            && !only.accepts(workload.labels.get(&only.key))
        {
            return Some(Finding::AvoidsEveryoneElse(only.clone()));
        }
    }
    None
}

fn comparisons_without_number(spec: &PodSpec) -> impl Iterator<Item = Finding> {
    node_labels::requirements(spec)
        .filter(|(wanted, _)| matches!(wanted.operator, Operator::Gt | Operator::Lt) && wanted.bound().is_none())
        .map(|(wanted, is_required)| Finding::ComparesNoNumber { wanted: wanted.clone(), is_required })
}

/// A node that lacks a soft constraint's key scores nothing for any of them, and the default spreading is off too.
fn crowding_spread(assessor: &Assessor<'_>, spec: &PodSpec, cluster: &Snapshot) -> Option<Finding> {
    if assessor.workload().replicas() < 2 {
        return None;
    }
    for spread in spec.topology_spread_constraints.iter().filter(|spread| !spread.is_hard()).take(MOST_CHECKED) {
        let key = &spread.topology_key;
        let with_key = cluster.nodes.topology(key).labelled();
        if with_key.is_full() {
            continue;
        }
        let eligible = eligible_nodes(spec, cluster);
        let (labelled, eligible) = (eligible.intersection_count(with_key), eligible.count_ones(..));
        // A portable manifest may spread over a label that this cluster does not use, but a namespace should not.
        let is_policy =
            assessor.context.policy.is_some_and(|policy| policy.spread.iter().any(|apart| apart.key == key));
        if labelled < eligible && eligible > 1 && (labelled > 0 || is_policy) {
            return Some(Finding::CrowdingSpread { key: key.clone(), labelled, eligible });
        }
    }
    None
}

fn near_miss_tolerations(spec: &PodSpec, nodes: &NodeIndex) -> Vec<Finding> {
    let taints = || nodes.taints().iter().map(|(taint, _)| taint);
    let shuts_out =
        |taint: &Taint| taint.blocks() && !taint.is_condition() && !taint::is_tolerated(taint, &spec.tolerations);
    let mut findings = Vec::new();
    for toleration in spec.tolerations.iter().take(MOST_CHECKED) {
        if toleration.operator == TolerationOperator::Unknown || taints().any(|taint| toleration.tolerates(taint)) {
            continue;
        }
        if let Some(missed) = taints().find(|taint| taint.key == toleration.key && shuts_out(taint)) {
            findings.push(Finding::NearMissToleration { toleration: toleration.clone(), taint: missed.clone() });
        }
    }
    findings
}

fn absent_partners(assessor: &Assessor<'_>, evaluator: &Evaluator<'_>, spec: &PodSpec) -> Vec<Finding> {
    let neighbours = evaluator.neighbours(assessor.context.namespace);
    // The census is cached, so it is asked first. It leaves out Pending pods.
    let has_partners = |term: &PodTerm| {
        !neighbours.census(std::slice::from_ref(term)).is_empty() || !neighbours.selected_by(term).is_empty()
    };
    let mut findings = Vec::new();
    for term in spec.affinity.pod_affinity.required.iter().take(8) {
        if let Some(selector) = &term.label_selector
            && !term.selects(&assessor.workload().labels)
            && !has_partners(term)
            && !assessor.work.is_spent()
        {
            findings.push(Finding::AbsentPartners { wanted: selector.requirements(), is_local: term.is_local() });
        }
    }
    findings
}

fn free_to_pile_up(workload: &Workload, outcome: &Outcome<'_>) -> Option<Finding> {
    let (spec, footprint) = (&outcome.proposal.spec, &outcome.pod()?.class.footprint);
    let has_replicas = workload.kind.is_replicated() && workload.replicas() > 1;
    let has_rule =
        spec.affinity.pod_anti_affinity.terms().next().is_some() || !spec.topology_spread_constraints.is_empty();
    let is_free = !has_rule && footprint.is_best_effort() && footprint.ports.is_empty();
    (has_replicas && is_free).then(|| Finding::FreeToPileUp { replicas: workload.replicas() })
}
