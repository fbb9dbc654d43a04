//! Pods in strict namespaces: they get today's pins and tolerations, and are refused if they end up without the pins.

use json_patch::Patch;

use super::patch::{self, Desired};
use super::request::{Context, MOST_RULES};
use super::violation;
use crate::model::applied::Applied;
use crate::model::classes::RuntimeClass;
use crate::model::meta::APPLIED;
use crate::model::selector;
use crate::model::taint::{self, Effect, Toleration};
use crate::model::workload::Workload;
use crate::model::workload::rules::Field;
use crate::notes::{Denial, PatchFault, Violation};
use crate::policy::{Policy, Relaxable, WorkloadOverrides};
use crate::rewrite::{Rewritten, escaped_pin, repinned, with_recorded_pins};
use crate::snapshot::Snapshot;

/// `None` if the Pod stays as it is.
pub fn pin(pod: &Workload, context: &Context<'_>) -> Option<Result<(Rewritten, Patch), PatchFault>> {
    let policy = context.strict_policy()?;
    // With too many rules it is left unpinned, and validation then refuses it.
    if pod.rules.count() + pod.rules[Field::RequiredNodes].len() * policy.pin.len() > 4 * MOST_RULES {
        return None;
    }
    let (records, top_owner) = context.cluster.map(|cluster| lineage(pod, cluster)).unwrap_or_default();
    let skip = WorkloadOverrides::of(&top_owner.as_ref().unwrap_or(pod).meta, Relaxable::NONE).skip;
    let pinned = repinned(&pod.rules, &records, policy, skip);
    if pinned.rules.means_the_same(&pod.rules) {
        return None;
    }
    let record = pod.meta.annotation(APPLIED);
    let desired = Desired { rules: &pinned.rules, strategy: pod.strategy(), record, stored: None, empty: &[] };
    Some(patch::make(pod, &desired).map(|patch| (pinned, patch)))
}

/// The records of a Pod's controllers, nearest first, and the last of those controllers.
fn lineage(pod: &Workload, cluster: &Snapshot) -> (Vec<Applied>, Option<Workload>) {
    let (catalog, namespace) = (&cluster.catalog, &pod.meta.namespace);
    let (mut records, mut top, mut owner) = (Vec::new(), None, pod.controller());
    if let Some(set) = owner.as_ref().and_then(|owner| catalog.replica_set(namespace, owner)) {
        records.extend(set.record_text.as_deref().and_then(Applied::parse));
        owner = Some(set.owner.clone());
    }
    // The longest chain is a Job and its CronJob.
    for _ in 0..2 {
        let stored = owner.and_then(|owner| catalog.workload(owner.known_kind()?, namespace, &owner.name));
        let Some(workload) = stored.and_then(|stored| stored.open().ok()) else { break };
        records.extend(Applied::of(&workload.meta));
        owner = workload.controller();
        top = Some(workload);
    }
    (records, top)
}

/// Why the finished Pod is refused, if it is.
pub fn validate_pod(pod: &Workload, context: &Context<'_>) -> Option<Denial> {
    let policy = context.strict_policy()?;
    let Some(problem) = policy.broken_pin() else {
        return violation_of(pod, policy, context.cluster).map(Denial::StrictPod);
    };
    let records = context.cluster.map(|cluster| lineage(pod, cluster).0).unwrap_or_default();
    match records.first().map(|record| with_recorded_pins(policy, record)) {
        Some(mended) if mended.has_pin() => violation_of(pod, &mended, context.cluster).map(Denial::StrictPod),
        _ => Some(Denial::StrictWithBrokenPin(problem.clone())),
    }
}

fn violation_of(pod: &Workload, policy: &Policy, cluster: Option<&Snapshot>) -> Option<Violation> {
    let mut spec = pod.pod.clone();
    spec.tolerations.retain(|toleration| !is_added_by_kubernetes(toleration, pod, cluster));
    violation::in_tree(&spec, policy)
        .or_else(|| escaped_pin(pod, policy).map(Violation::EscapesPin))
        .or_else(|| named_node_outside(pod, policy, cluster))
}

fn is_added_by_kubernetes(toleration: &Toleration, pod: &Workload, cluster: Option<&Snapshot>) -> bool {
    let class = cluster.and_then(|cluster| cluster.catalog.get::<RuntimeClass>("", &pod.pod.runtime_class_name));
    let is_daemon = pod.controller().and_then(|owner| owner.known_kind()).is_some_and(|kind| kind.is_per_node());
    let is_default = toleration.effect == Effect::NoExecute
        && [taint::NOT_READY, taint::UNREACHABLE].contains(&toleration.key.as_str());
    is_default
        || is_daemon && toleration.key.starts_with("node.kubernetes.io/")
        || class.is_some_and(|class| class.scheduling.tolerations.contains(toleration))
}

/// `nodeName` goes round the scheduler, so the node itself must meet the pin.
fn named_node_outside(pod: &Workload, policy: &Policy, cluster: Option<&Snapshot>) -> Option<Violation> {
    let name = &pod.pod.node_name;
    if name.is_empty() || policy.pin.is_empty() && policy.node_selector.is_empty() {
        return None;
    }
    let Some((nodes, node)) = cluster.and_then(|cluster| Some((&cluster.nodes, cluster.nodes.named(name)?))) else {
        return Some(Violation::NodeNameUnknown(name.clone()));
    };
    let meets_pin = policy.pin.is_empty() || nodes.matching_any(&policy.pin).contains(node);
    let by_selector: Vec<_> = selector::equalities(&policy.node_selector).collect();
    let is_inside = meets_pin && selector::all_match(&by_selector, &nodes[node].labels);
    if is_inside { None } else { Some(Violation::NodeNameOutside(name.clone())) }
}
