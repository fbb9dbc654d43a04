//! Pods in strict namespaces: they get today's pins and tolerations, and are refused if they end up without the pins.

use super::patch::{self, Edit};
use super::{Context, Decision, MOST_RULES, denial};
use crate::model::applied::{Applied, Authorship, Change, marks, take_out};
use crate::model::classes::RuntimeClass;
use crate::model::kind::Kind;
use crate::model::meta::APPLIED;
use crate::model::selector;
use crate::model::taint::{self, Effect, Toleration};
use crate::model::workload::Workload;
use crate::model::workload::rules::{Field, Rules};
use crate::model::workload::stored::StoredRevision;
use crate::policy::{Policy, Relaxable, WorkloadOverrides};
use crate::rewrite::{Rewritten, confine, escaped_pin};
use crate::snapshot::Snapshot;
use crate::text::{printable, quoted};

/// Today's pins in place of those that `records` tell of.
pub fn repinned(rules: &Rules, records: &[Applied], policy: &Policy, skip: bool) -> Rewritten {
    // With no readable pin to put in their place, the earlier ones stay.
    if policy.broken_pin().is_some() {
        return confine(rules, policy, skip);
    }
    let pins_of = |changes: &[Change]| changes.iter().filter(|change| change.pin).cloned().collect::<Vec<_>>();
    let mut recorded = records.iter().flat_map(|record| [&record.changes].into_iter().chain(&record.earlier));
    let held = recorded.find_map(|changes| {
        Some(pins_of(changes)).filter(|pins| !pins.is_empty() && pins.iter().all(|pin| pin.is_in(rules)))
    });
    let pins = held.unwrap_or_else(|| pins_of(&marks::changes(rules)));
    confine(&take_out(rules, &pins, &Authorship::default()), policy, skip)
}

pub fn mutate(pod: &Workload, context: &Context<'_>) -> Decision {
    let Some(policy) = context.strict_policy() else { return Decision::default() };
    // Too many to pin: validation refuses it.
    if pod.rules.count() + pod.rules[Field::RequiredNodes].len() * policy.pin.len() > 4 * MOST_RULES {
        return Decision::default();
    }
    let (records, owner) = context.cluster.map(|cluster| lineage(pod, cluster)).unwrap_or_default();
    let skip = WorkloadOverrides::of(&owner.as_ref().unwrap_or(pod).meta, Relaxable::NONE).skip;
    let Rewritten { rules, notes, .. } = repinned(&pod.rules, &records, policy, skip);
    let rules = if rules.means_the_same(&pod.rules) { pod.rules.clone() } else { rules };
    let edit = Edit {
        rules: &rules,
        strategy: pod.strategy(),
        record: pod.meta.annotation(APPLIED),
        stored: None,
        empty: &[],
    };
    match patch::make(pod, &edit) {
        Ok(patch) => {
            Decision { changes: if patch.is_empty() { Vec::new() } else { notes }, patch, rules, ..Decision::default() }
        }
        Err(fault) => Decision { warnings: vec![format!("left unchanged: {fault}")], ..Decision::default() },
    }
}

/// The records of a Pod's controllers, nearest first, and the last of those controllers.
fn lineage(pod: &Workload, cluster: &Snapshot) -> (Vec<Applied>, Option<Workload>) {
    let (catalog, namespace) = (&cluster.catalog, &pod.meta.namespace);
    let owner_of = |object: &Workload| {
        object.meta.controller().and_then(|owner| Some((Kind::named(&owner.kind)?, owner.name.clone())))
    };
    let (mut records, mut top, mut owner) = (Vec::new(), None, owner_of(pod));
    if let Some((Kind::ReplicaSet, name)) = &owner {
        let set = catalog.get::<StoredRevision>(namespace, name);
        records.extend(set.and_then(|set| Applied::parse(set.record_text.as_ref()?)));
        owner = set.map(|set| set.owner.clone());
    }
    // A Job's CronJob is as far as it goes.
    for _ in 0..2 {
        let Some(workload) = owner.and_then(|(kind, name)| catalog.workload(kind, namespace, &name)?.open().ok())
        else {
            break;
        };
        records.extend(Applied::of(&workload.meta));
        owner = owner_of(&workload);
        top = Some(workload);
    }
    (records, top)
}

/// Why the finished Pod is refused, if it is.
pub fn validate_pod(pod: &Workload, context: &Context<'_>) -> Option<String> {
    let policy = context.strict_policy()?;
    let mended = policy.broken_pin().map(|problem| {
        let records = context.cluster.map(|cluster| lineage(pod, cluster).0).unwrap_or_default();
        records
            .first()
            .map(|record| crate::rewrite::with_recorded_pins(policy, record))
            .filter(Policy::has_pin)
            .ok_or(problem)
    });
    let policy = match &mended {
        Some(Ok(mended)) => mended,
        Some(Err(problem)) => {
            return Some(
                printable(&format!("this namespace is strict, and its pin cannot be read: {problem}")).into_owned(),
            );
        }
        None => policy,
    };
    let mut spec = pod.pod.clone();
    spec.tolerations.retain(|toleration| !is_added_by_kubernetes(toleration, pod, context.cluster));
    let escaped = || escaped_pin(pod, policy).map(|pin| format!("it does not hold the namespace's pin to {pin}."));
    let refusal = denial::violation(&spec, policy)
        .or_else(escaped)
        .or_else(|| named_node_outside(pod, policy, context.cluster))?;
    Some(printable(&format!("this namespace is strict, and {refusal}")).into_owned())
}

fn is_added_by_kubernetes(toleration: &Toleration, pod: &Workload, cluster: Option<&Snapshot>) -> bool {
    let class = cluster.and_then(|cluster| cluster.catalog.get::<RuntimeClass>("", &pod.pod.runtime_class_name));
    let is_daemon = pod.meta.controller().is_some_and(|owner| owner.kind == Kind::DaemonSet.name());
    toleration.effect == Effect::NoExecute && [taint::NOT_READY, taint::UNREACHABLE].contains(&toleration.key.as_str())
        || is_daemon && toleration.key.starts_with("node.kubernetes.io/")
        || class.is_some_and(|class| class.scheduling.tolerations.contains(toleration))
}

/// `nodeName` goes round the scheduler, so the node itself must meet the pin.
fn named_node_outside(pod: &Workload, policy: &Policy, cluster: Option<&Snapshot>) -> Option<String> {
    let name = &pod.pod.node_name;
    if name.is_empty() || policy.pin.is_empty() && policy.node_selector.is_empty() {
        return None;
    }
    let is_inside =
        cluster.and_then(|cluster| Some((&cluster.nodes, cluster.nodes.named(name)?))).map(|(nodes, node)| {
            (policy.pin.is_empty() || nodes.matching_any(&policy.pin).contains(node))
                && selector::all_match(
                    &selector::equalities(&policy.node_selector).collect::<Vec<_>>(),
                    &nodes[node].labels,
                )
        });
    match is_inside {
        Some(true) => None,
        Some(false) => Some(format!("its nodeName {} is outside the namespace's pin. Remove nodeName.", quoted(name))),
        None => Some(format!(
            "its nodeName {} is not a node that Berth can hold against the namespace's pin.",
            quoted(name)
        )),
    }
}
