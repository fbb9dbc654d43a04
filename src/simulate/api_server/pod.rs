//! The defaults and the admission plugins that a new Pod goes through, in the API server's order.

use super::limit_range;
use super::refusal::PodRefusal;
use crate::model::Text;
use crate::model::classes::{PriorityClass, RuntimeClass};
use crate::model::kind::Kind;
use crate::model::labels::Labels;
use crate::model::pod::footprint;
use crate::model::pod::spec::{PodSpec, Requirements};
use crate::model::resources::{CPU, MEMORY};
use crate::model::selector::{LabelSelector, Operator};
use crate::model::taint::{self, Effect, Toleration};
use crate::simulate::unknown::Unknown;
use crate::snapshot::Snapshot;

pub enum NotAdmitted {
    Refused(PodRefusal),
    Unknown(Unknown),
}

impl From<PodRefusal> for NotAdmitted {
    fn from(refusal: PodRefusal) -> Self {
        NotAdmitted::Refused(refusal)
    }
}

/// Quotas come afterwards, pod by pod.
pub fn admit(spec: &mut PodSpec, labels: &Labels, namespace: &str, cluster: &Snapshot) -> Result<(), NotAdmitted> {
    if !cluster.version.has_pod_level_resources() {
        spec.resources = Requirements::default();
    }
    default_containers(spec);
    if !cluster.version.defaults_pod_level_late() {
        default_pod_level(spec);
    }
    limit_range::fill_defaults(spec, namespace, &cluster.catalog);
    default_pod_level(spec);
    set_priority(spec, cluster)?;
    add_default_tolerations(spec);
    apply_runtime_class(spec, cluster)?;
    merge_label_keys(spec, labels)?;
    Ok(limit_range::check(spec, namespace, &cluster.catalog)?)
}

/// Mirrors `SetDefaults_Pod`.
fn default_containers(spec: &mut PodSpec) {
    let host_network = spec.host_network;
    for container in spec.all_containers_mut() {
        let Requirements { requests, limits } = &mut container.resources;
        for (name, limit) in limits {
            requests.entry(name.clone()).or_insert(*limit);
        }
        for port in container.ports.iter_mut().filter(|port| host_network && port.host_port.unwrap_or(0) == 0) {
            port.host_port = Some(port.container_port);
        }
    }
}

/// Mirrors `defaultPodRequests`.
fn default_pod_level(spec: &mut PodSpec) {
    if spec.resources.limits.is_empty() {
        return;
    }
    for name in [CPU, MEMORY] {
        if let Some(total) = footprint::peak(spec, |container| container.resources.requests.get(name).copied()) {
            spec.resources.requests.entry(name.into()).or_insert(total);
        }
    }
    for (name, limit) in &spec.resources.limits {
        spec.resources.requests.entry(name.clone()).or_insert(*limit);
    }
}

/// Mirrors `admitPod` in the Priority plugin.
fn set_priority(spec: &mut PodSpec, cluster: &Snapshot) -> Result<(), NotAdmitted> {
    let catalog = &cluster.catalog;
    let name = spec.priority_class_name.clone();
    let class = match name.as_str() {
        "" => catalog.within::<PriorityClass>("").filter(|class| class.global_default).min_by_key(|class| class.value),
        name => catalog.get::<PriorityClass>("", name),
    };
    let priority = match (class, name.as_str()) {
        (Some(class), _) => class.value,
        (None, "") => 0,
        (None, "system-cluster-critical") => 2_000_000_000,
        (None, "system-node-critical") => 2_000_001_000,
        (None, _) if catalog.may_lack(Kind::PriorityClass) => {
            return Err(NotAdmitted::Unknown(Unknown::Omitted(Kind::PriorityClass, name)));
        }
        (None, _) => return Err(PodRefusal::NoPriorityClass(name).into()),
    };
    if spec.priority.is_some_and(|given| given != priority) {
        return Err(PodRefusal::Priority(priority).into());
    }
    spec.priority = Some(priority);
    if let Some(class) = class {
        let policy = if class.preemption_policy.is_empty() { "PreemptLowerPriority" } else { &class.preemption_policy };
        if !spec.preemption_policy.is_empty() && spec.preemption_policy != policy {
            return Err(PodRefusal::PreemptionPolicy(policy.into()).into());
        }
        spec.priority_class_name = class.metadata.name.clone();
        spec.preemption_policy = policy.into();
    } else if spec.preemption_policy == "Never" {
        return Err(PodRefusal::NeverWithoutClass.into());
    }
    Ok(())
}

/// Mirrors the DefaultTolerationSeconds plugin.
fn add_default_tolerations(spec: &mut PodSpec) {
    for key in [taint::NOT_READY, taint::UNREACHABLE] {
        if !spec.tolerations.iter().any(|known| known.reaches(key, Effect::NoExecute)) {
            spec.tolerations.push(Toleration::exists(key, Effect::NoExecute));
        }
    }
}

/// Mirrors `setOverhead` and `setScheduling` in the RuntimeClass plugin.
fn apply_runtime_class(spec: &mut PodSpec, cluster: &Snapshot) -> Result<(), NotAdmitted> {
    let name = &spec.runtime_class_name;
    if name.is_empty() {
        return Ok(());
    }
    let Some(class) = cluster.catalog.get::<RuntimeClass>("", name) else {
        if cluster.catalog.may_lack(Kind::RuntimeClass) {
            return Err(NotAdmitted::Unknown(Unknown::Omitted(Kind::RuntimeClass, name.clone())));
        }
        return Err(PodRefusal::NoRuntimeClass(name.clone()).into());
    };
    let selector = &class.scheduling.node_selector;
    if let Some((key, _)) =
        selector.iter().find(|(key, value)| spec.node_selector.get(key).is_some_and(|own| own != *value))
    {
        return Err(PodRefusal::RuntimeClassSelector { key: key.into(), class: name.clone() }.into());
    }
    spec.node_selector = spec.node_selector.iter().chain(selector.iter()).collect();
    spec.tolerations.extend(class.scheduling.tolerations.iter().cloned());
    spec.overhead = class.overhead.pod_fixed.clone();
    Ok(())
}

/// Mirrors `mutatePodAffinity` and `mutateTopologySpreadConstraints` in the Pod strategy.
fn merge_label_keys(spec: &mut PodSpec, labels: &Labels) -> Result<(), PodRefusal> {
    let check = |selector: Option<&LabelSelector>, keys: &[Text]| {
        let clashes =
            |key: &&Text| labels.get(key).is_some() && selector.is_some_and(|selector| selector.mentions(key));
        keys.iter().find(clashes).map_or(Ok(()), |key| Err(PodRefusal::RepeatedKey(key.clone())))
    };
    for term in spec.affinity.pod_affinity.terms_mut().chain(spec.affinity.pod_anti_affinity.terms_mut()) {
        check(term.label_selector.as_ref(), &term.match_label_keys)?;
        term.merge_label_keys(labels);
    }
    for spread in &mut spec.topology_spread_constraints {
        check(spread.label_selector.as_ref(), &spread.match_label_keys)?;
        if let Some(selector) = &mut spread.label_selector {
            selector.merge_keys(&spread.match_label_keys, Operator::In, labels);
        }
    }
    Ok(())
}
