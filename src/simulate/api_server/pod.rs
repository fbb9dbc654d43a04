//! From a template to the Pod that the scheduler sees, as the controllers and the API server make it.

use std::sync::Arc;

use super::{limit_range, quota};
use crate::model::Text;
use crate::model::classes::{PriorityClass, RuntimeClass};
use crate::model::kind::Kind;
use crate::model::labels::{self, Labels};
use crate::model::pod::PodClass;
use crate::model::pod::affinity::{NodePolicy, Spread};
use crate::model::pod::footprint::{self, Footprint, Resize};
use crate::model::pod::spec::{Container, PodSpec, Requirements};
use crate::model::pod::validate;
use crate::model::resources::{CPU, MEMORY};
use crate::model::selector::{LabelSelector, Operator};
use crate::model::taint::{self, Effect, Toleration, TolerationOperator};
use crate::model::workload::Workload;
use crate::snapshot::Snapshot;
use crate::text::quoted;

/// Keeps the work on one template small, whatever it holds.
const MOST_PARTS: usize = 2048;

/// A Pod waiting to be scheduled.
#[derive(Clone)]
pub struct PendingPod {
    pub spec: PodSpec,
    pub class: Arc<PodClass>,
    /// Why the API server would not create it. Its controller then tries in vain.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotAdmitted {
    /// The API server would refuse to create the Pods, for this reason.
    Refused(String),
    /// Berth cannot tell what happens to them, for this reason.
    Unknown(String),
}

/// `revision` is the value of the label that tells this template's pods from earlier ones'.
pub fn admit(
    workload: &Workload,
    template: &PodSpec,
    revision: &str,
    cluster: &Snapshot,
) -> Result<PendingPod, NotAdmitted> {
    check_modelled(template)?;
    let (namespace, version) = (&workload.meta.namespace, cluster.version);
    let labels = pod_labels(workload, revision);
    let mut spec = template.clone();
    if !version.has_pod_level_resources() {
        spec.resources = Requirements::default();
    }
    default_containers(&mut spec);
    if !version.defaults_pod_level_late() {
        default_pod_level(&mut spec);
    }
    limit_range::fill_defaults(&mut spec, namespace, &cluster.catalog);
    default_pod_level(&mut spec);
    set_priority(&mut spec, cluster)?;
    add_tolerations(&mut spec, workload.kind);
    apply_runtime_class(&mut spec, cluster)?;
    merge_label_keys(&mut spec, &labels).map_err(NotAdmitted::Refused)?;
    limit_range::check(&spec, namespace, &cluster.catalog).map_err(NotAdmitted::Refused)?;
    if workload.kind == Kind::DaemonSet {
        narrow_spread_to_one_node(&mut spec);
    }
    if !spec.node_name.is_empty() {
        bypass_scheduler(&mut spec);
    }

    let class = PodClass {
        namespace: namespace.clone(),
        labels,
        owner: Some(pod_owner(workload, revision)),
        claims: spec.claim_names().cloned().collect(),
        terminating: false,
        footprint: Arc::new(Footprint::of(&spec, &Resize::default(), version)),
    };
    quota::check_declared(&spec, &class, &cluster.catalog).map_err(NotAdmitted::Refused)?;
    let is_advertised = |name: &str| cluster.nodes.iter().any(|node| node.allocatable.get(name) > 0);
    if version.serves_extended_resources_by_drivers()
        && let Some((name, _)) =
            class.footprint.requests.others().find(|(name, _)| name.contains('/') && !is_advertised(name))
    {
        return Err(NotAdmitted::Unknown(format!("no node advertises {name}, but a device driver may provide it")));
    }
    Ok(PendingPod { spec, class: Arc::new(class), refusal: None })
}

/// The same, but a refusal is part of the result. The error is why Berth cannot tell.
pub fn attempt(
    workload: &Workload,
    template: &PodSpec,
    revision: &str,
    cluster: &Snapshot,
) -> Result<PendingPod, String> {
    match admit(workload, template, revision, cluster) {
        Ok(pod) => Ok(pod),
        Err(NotAdmitted::Unknown(reason)) => Err(reason),
        Err(NotAdmitted::Refused(reason)) => {
            let class = PodClass { namespace: workload.meta.namespace.clone(), ..PodClass::default() };
            Ok(PendingPod { spec: template.clone(), class: Arc::new(class), refusal: Some(reason) })
        }
    }
}

fn check_modelled(spec: &PodSpec) -> Result<(), NotAdmitted> {
    let compares = |one: &Toleration| matches!(one.operator, TolerationOperator::Gt | TolerationOperator::Lt);
    let parts_of = |one: &Container| 1 + one.ports.len() + one.resources.requests.len() + one.resources.limits.len();
    let pod_level = spec.resources.requests.len() + spec.resources.limits.len() + spec.overhead.len();
    let label_keys = spec
        .affinity
        .pod_affinity
        .terms()
        .chain(spec.affinity.pod_anti_affinity.terms())
        .map(|term| term.match_label_keys.len());
    let label_keys =
        label_keys.chain(spec.topology_spread_constraints.iter().map(|spread| spread.match_label_keys.len()));
    let parts = spec.all_containers().map(parts_of).chain(label_keys).sum::<usize>() + spec.volumes.len() + pod_level;
    let reason = if !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler") {
        format!("it uses another scheduler, {}", quoted(&spec.scheduler_name))
    } else if parts > MOST_PARTS {
        format!("it has more than {MOST_PARTS} containers, resources, ports, volumes and label keys")
    } else if !spec.resource_claims.is_empty() {
        "it has device claims (resourceClaims)".into()
    } else if !spec.scheduling_gates.is_empty() {
        "its pods wait for scheduling gates".into()
    } else if spec.volumes.iter().any(|volume| volume.inline_disk.is_some()) {
        "it mounts an inline disk, which pods on one node may not be able to share".into()
    } else if spec.tolerations.iter().any(compares) {
        "a toleration uses Gt or Lt".into()
    } else if let Err(fault) = validate::placement(spec) {
        format!("the pod spec is not valid: {fault}")
    } else {
        return Ok(());
    };
    Err(NotAdmitted::Unknown(reason))
}

/// The label that tells a kind's revisions apart.
pub fn revision_label(kind: Kind) -> &'static str {
    match kind {
        Kind::Deployment => labels::POD_TEMPLATE_HASH,
        Kind::Job | Kind::CronJob => "batch.kubernetes.io/controller-uid",
        _ => labels::CONTROLLER_REVISION,
    }
}

pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";

fn pod_labels(workload: &Workload, revision: &str) -> Labels {
    let job = [(JOB_NAME, workload.name()), ("job-name", workload.name()), ("controller-uid", revision)];
    let added = job.into_iter().filter(|_| workload.kind.is_batch());
    workload.labels.iter().chain(added).chain([(revision_label(workload.kind), revision)]).collect()
}

fn pod_owner(workload: &Workload, revision: &str) -> (Kind, Text) {
    match workload.kind {
        Kind::Deployment => (Kind::ReplicaSet, Text::from(workload.name()) + "-" + revision),
        kind => (kind, workload.name().into()),
    }
}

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
            return Err(NotAdmitted::Unknown(format!(
                "the snapshot has no PriorityClasses, and it uses {}",
                quoted(&name)
            )));
        }
        (None, _) => {
            return Err(NotAdmitted::Refused(format!("no PriorityClass with name {} was found", quoted(&name))));
        }
    };
    if spec.priority.is_some_and(|given| given != priority) {
        return Err(NotAdmitted::Refused(format!("priority must be left out, or equal the class's {priority}")));
    }
    spec.priority = Some(priority);
    if let Some(class) = class {
        let policy = if class.preemption_policy.is_empty() { "PreemptLowerPriority" } else { &class.preemption_policy };
        if !spec.preemption_policy.is_empty() && spec.preemption_policy != policy {
            return Err(NotAdmitted::Refused(format!(
                "preemptionPolicy must be left out, or equal the class's {policy}"
            )));
        }
        spec.priority_class_name = class.metadata.name.clone();
        spec.preemption_policy = policy.into();
    } else if spec.preemption_policy == "Never" {
        return Err(NotAdmitted::Refused("preemptionPolicy Never must come from a PriorityClass".into()));
    }
    Ok(())
}

pub fn add_tolerations(spec: &mut PodSpec, kind: Kind) {
    for key in [taint::NOT_READY, taint::UNREACHABLE] {
        if kind == Kind::DaemonSet || !spec.tolerations.iter().any(|known| known.reaches(key, Effect::NoExecute)) {
            spec.tolerations.push(Toleration::exists(key, Effect::NoExecute));
        }
    }
    if kind == Kind::DaemonSet {
        let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
        for condition in conditions.into_iter().chain(spec.host_network.then_some("network-unavailable")) {
            spec.tolerations.push(Toleration::exists(&format!("node.kubernetes.io/{condition}"), Effect::NoSchedule));
        }
    }
}

fn apply_runtime_class(spec: &mut PodSpec, cluster: &Snapshot) -> Result<(), NotAdmitted> {
    let name = &spec.runtime_class_name;
    if name.is_empty() {
        return Ok(());
    }
    let Some(class) = cluster.catalog.get::<RuntimeClass>("", name) else {
        return Err(match cluster.catalog.may_lack(Kind::RuntimeClass) {
            true => NotAdmitted::Unknown(format!("the snapshot has no RuntimeClasses, and it uses {}", quoted(name))),
            false => NotAdmitted::Refused(format!("RuntimeClass {} not found", quoted(name))),
        });
    };
    let selector = &class.scheduling.node_selector;
    if let Some((key, _)) =
        selector.iter().find(|(key, value)| spec.node_selector.get(key).is_some_and(|own| own != *value))
    {
        return Err(NotAdmitted::Refused(format!("nodeSelector {key} conflicts with RuntimeClass {}", quoted(name))));
    }
    spec.node_selector = spec.node_selector.iter().chain(selector.iter()).collect();
    spec.tolerations.extend(class.scheduling.tolerations.iter().cloned());
    spec.overhead = class.overhead.pod_fixed.clone();
    Ok(())
}

fn merge_label_keys(spec: &mut PodSpec, labels: &Labels) -> Result<(), String> {
    let check = |selector: Option<&LabelSelector>, keys: &[Text]| {
        let clashes =
            |key: &&Text| labels.get(key).is_some() && selector.is_some_and(|selector| selector.mentions(key));
        keys.iter()
            .find(clashes)
            .map_or(Ok(()), |key| Err(format!("{key} exists in both matchLabelKeys and labelSelector")))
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

/// A DaemonSet's pod has affinity to one node, so a constraint that honours affinity sees no other.
fn narrow_spread_to_one_node(spec: &mut PodSpec) {
    let mut per_node = Vec::new();
    for spread in &mut spec.topology_spread_constraints {
        if spread.is_hard() && spread.node_affinity_policy != Some(NodePolicy::Ignore) {
            // With too few domains the least count is zero, which caps the pods on that node.
            per_node.extend((spread.min_domains > Some(1)).then(|| Spread {
                topology_key: labels::HOSTNAME.into(),
                min_domains: Some(i32::MAX),
                ..spread.clone()
            }));
            spread.max_skew = i32::MAX;
        }
    }
    spec.topology_spread_constraints.append(&mut per_node);
}

/// A preset `nodeName` leaves only the kubelet's checks: labels, NoExecute taints, ports and resources.
fn bypass_scheduler(spec: &mut PodSpec) {
    spec.tolerations.push(Toleration::exists("", Effect::NoSchedule));
    spec.affinity.pod_affinity = Default::default();
    spec.affinity.pod_anti_affinity = Default::default();
    spec.topology_spread_constraints.clear();
    spec.preemption_policy = "Never".into();
}
