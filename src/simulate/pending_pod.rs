//! From a template to the Pod that the scheduler sees, as its controller and the API server make it.

use std::sync::Arc;

use super::api_server::pod::{NotAdmitted, admit};
use super::api_server::quota;
use super::api_server::refusal::PodRefusal;
use super::unknown::Unknown;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::{self, JOB_NAME, Labels};
use crate::model::pod::affinity::{NodePolicy, Spread};
use crate::model::pod::footprint::{Footprint, Resize};
use crate::model::pod::spec::{Container, PodSpec};
use crate::model::pod::{PodClass, validate};
use crate::model::taint::{self, Effect, Toleration, TolerationOperator};
use crate::model::workload::Workload;
use crate::model::workload::owner::Owner;
use crate::snapshot::Snapshot;

/// Keeps the work on one template small, whatever it holds.
const MOST_PARTS: usize = 2048;

#[derive(Clone)]
pub struct PendingPod {
    pub spec: PodSpec,
    pub class: Arc<PodClass>,
    /// Why the API server would not create it. Its controller then tries in vain.
    pub refusal: Option<PodRefusal>,
}

impl PendingPod {
    /// `revision` is the value of the label that tells this template's pods from earlier ones'.
    pub fn of(
        workload: &Workload,
        template: &PodSpec,
        revision: &str,
        cluster: &Snapshot,
    ) -> Result<PendingPod, Unknown> {
        check_modelled(template)?;
        check_readable(workload, template, cluster)?;
        match PendingPod::admitted(workload, template, revision, cluster) {
            Ok(pod) => Ok(pod),
            Err(NotAdmitted::Unknown(why)) => Err(why),
            Err(NotAdmitted::Refused(refusal)) => {
                let class = PodClass { namespace: workload.meta.namespace.clone(), ..PodClass::default() };
                Ok(PendingPod { spec: template.clone(), class: Arc::new(class), refusal: Some(refusal) })
            }
        }
    }

    fn admitted(
        workload: &Workload,
        template: &PodSpec,
        revision: &str,
        cluster: &Snapshot,
    ) -> Result<PendingPod, NotAdmitted> {
        let namespace = &workload.meta.namespace;
        let labels = pod_labels(workload, revision);
        let mut spec = template.clone();
        if workload.kind.is_per_node() {
            add_daemon_tolerations(&mut spec);
        }
        admit(&mut spec, &labels, namespace, cluster)?;
        if workload.kind.is_per_node() {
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
            footprint: Arc::new(Footprint::of(&spec, &Resize::default(), cluster.version)),
        };
        quota::check_declared(&spec, &class, &cluster.catalog)?;
        if cluster.version.serves_extended_resources_by_drivers() {
            let is_advertised = |name: &str| cluster.nodes.iter().any(|node| node.allocatable.get(name) > 0);
            let mut extended =
                class.footprint.requests.others().map(|(name, _)| name).filter(|name| name.contains('/'));
            if let Some(name) = extended.find(|name| !is_advertised(name)) {
                return Err(NotAdmitted::Unknown(Unknown::MaybeDeviceDriver(name.into())));
            }
        }
        Ok(PendingPod { spec, class: Arc::new(class), refusal: None })
    }
}

fn check_modelled(spec: &PodSpec) -> Result<(), Unknown> {
    let compares = |one: &Toleration| matches!(one.operator, TolerationOperator::Gt | TolerationOperator::Lt);
    if !matches!(spec.scheduler_name.as_str(), "" | "default-scheduler") {
        Err(Unknown::OtherScheduler(spec.scheduler_name.clone()))
    } else if count_parts(spec) > MOST_PARTS {
        Err(Unknown::TooManyParts { limit: MOST_PARTS })
    } else if !spec.resource_claims.is_empty() {
        Err(Unknown::DeviceClaims)
    } else if !spec.scheduling_gates.is_empty() {
        Err(Unknown::SchedulingGates)
    } else if spec.volumes.iter().any(|volume| volume.inline_disk.is_some()) {
        Err(Unknown::InlineDisk)
    } else if spec.tolerations.iter().any(compares) {
        Err(Unknown::ComparingToleration)
    } else {
        validate::placement(spec).map_err(Unknown::InvalidSpec)
    }
}

fn count_parts(spec: &PodSpec) -> usize {
    let parts_of = |one: &Container| 1 + one.ports.len() + one.resources.requests.len() + one.resources.limits.len();
    let in_containers: usize = spec.all_containers().map(parts_of).sum();
    let terms = spec.affinity.pod_affinity.terms().chain(spec.affinity.pod_anti_affinity.terms());
    let in_terms: usize = terms.map(|term| term.match_label_keys.len()).sum();
    let in_constraints: usize = spec.topology_spread_constraints.iter().map(|one| one.match_label_keys.len()).sum();
    let pod_level = spec.resources.requests.len() + spec.resources.limits.len() + spec.overhead.len();
    in_containers + in_terms + in_constraints + pod_level + spec.volumes.len()
}

/// A kind that is forbidden or stale spoils only the verdicts that need it.
fn check_readable(workload: &Workload, spec: &PodSpec, cluster: &Snapshot) -> Result<(), Unknown> {
    let has_claims = !spec.volumes.is_empty() || !workload.controls.volume_claim_templates.is_empty();
    let needs = [
        (Kind::LimitRange, true),
        (Kind::ResourceQuota, true),
        (Kind::PriorityClass, !spec.priority_class_name.is_empty()),
        (Kind::RuntimeClass, !spec.runtime_class_name.is_empty()),
        (Kind::PersistentVolumeClaim, has_claims),
        (Kind::PersistentVolume, has_claims),
        (Kind::StorageClass, has_claims),
    ];
    match needs.into_iter().find(|(kind, is_needed)| *is_needed && cluster.catalog.is_unreadable(*kind)) {
        Some((kind, _)) => Err(Unknown::Unreadable(kind)),
        None => Ok(()),
    }
}

fn pod_labels(workload: &Workload, revision: &str) -> Labels {
    let of_job = [(JOB_NAME, workload.name()), ("job-name", workload.name()), ("controller-uid", revision)];
    let added = if workload.kind.is_batch() { &of_job[..] } else { &[] };
    workload.labels.iter().chain(added.iter().copied()).chain([(workload.shape().revision_label, revision)]).collect()
}

fn pod_owner(workload: &Workload, revision: &str) -> Owner {
    let shape = workload.shape();
    if shape.has_replica_sets() {
        Owner::new(shape.pod_owner, &(Text::from(workload.name()) + "-" + revision))
    } else {
        Owner::new(shape.pod_owner, workload.name())
    }
}

/// Mirrors `AddOrUpdateDaemonPodTolerations`.
pub fn add_daemon_tolerations(spec: &mut PodSpec) {
    for key in [taint::NOT_READY, taint::UNREACHABLE] {
        spec.tolerations.push(Toleration::exists(key, Effect::NoExecute));
    }
    let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
    for condition in conditions.into_iter().chain(spec.host_network.then_some("network-unavailable")) {
        spec.tolerations.push(Toleration::exists(&format!("node.kubernetes.io/{condition}"), Effect::NoSchedule));
    }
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
