//! How each kind of workload behaves. Other code asks this table, and names no kind.

use crate::model::kind::Kind;
use crate::model::labels::{CONTROLLER_REVISION, JOB_UID, POD_TEMPLATE_HASH};

#[derive(Debug)]
pub struct WorkloadShape {
    pub kind: Kind,
    /// kubectl's abbreviation.
    pub short_name: &'static str,
    /// The keys that lead from the object to its pod template, or to itself for a Pod.
    pub template_path: &'static [&'static str],
    pub pod_count: PodCount,
    pub replacement: Replacement,
    /// The kind that its pods name as their controller.
    pub pod_owner: Kind,
    /// The kind that keeps its earlier templates.
    pub revision_kind: Option<Kind>,
    /// The label that tells its revisions' pods apart.
    pub revision_label: &'static str,
    /// Its template cannot change once it may have run.
    pub has_fixed_template: bool,
    /// Storing it starts no pod. A schedule does.
    pub waits_for_schedule: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodCount {
    /// It keeps `replicas` pods running, so there are replicas to keep apart.
    Replicas,
    /// One on each node. The scheduler has no choice for it, and no autoscaler adds a node for it.
    OnePerNode,
    /// Up to `parallelism` pods run to completion, and wait for room by design.
    Parallelism,
    One,
}

/// How the pods of a new template take the place of old ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// One ReplicaSet grows while the others shrink, so revisions run side by side. Its strategy can be `Recreate`.
    ByReplicaSet,
    ByOrdinal,
    ByNode,
    /// They do not. All pods start at once.
    Never,
}

const DEPLOYMENT: WorkloadShape = WorkloadShape {
    kind: Kind::Deployment,
    short_name: "deploy",
    template_path: &["spec", "template"],
    pod_count: PodCount::Replicas,
    replacement: Replacement::ByReplicaSet,
    pod_owner: Kind::ReplicaSet,
    revision_kind: Some(Kind::ReplicaSet),
    revision_label: POD_TEMPLATE_HASH,
    has_fixed_template: false,
    waits_for_schedule: false,
};

const STATEFUL_SET: WorkloadShape = WorkloadShape {
    kind: Kind::StatefulSet,
    short_name: "sts",
    replacement: Replacement::ByOrdinal,
    pod_owner: Kind::StatefulSet,
    revision_kind: Some(Kind::ControllerRevision),
    revision_label: CONTROLLER_REVISION,
    ..DEPLOYMENT
};

const DAEMON_SET: WorkloadShape = WorkloadShape {
    kind: Kind::DaemonSet,
    short_name: "ds",
    pod_count: PodCount::OnePerNode,
    replacement: Replacement::ByNode,
    pod_owner: Kind::DaemonSet,
    ..STATEFUL_SET
};

const JOB: WorkloadShape = WorkloadShape {
    kind: Kind::Job,
    short_name: "job",
    pod_count: PodCount::Parallelism,
    replacement: Replacement::Never,
    pod_owner: Kind::Job,
    revision_kind: None,
    revision_label: JOB_UID,
    has_fixed_template: true,
    ..DEPLOYMENT
};

const CRON_JOB: WorkloadShape = WorkloadShape {
    kind: Kind::CronJob,
    short_name: "cj",
    template_path: &["spec", "jobTemplate", "spec", "template"],
    pod_owner: Kind::CronJob,
    has_fixed_template: false,
    waits_for_schedule: true,
    ..JOB
};

/// A bare Pod, which `berth check` judges.
const POD: WorkloadShape = WorkloadShape {
    kind: Kind::Pod,
    short_name: "po",
    template_path: &[],
    pod_count: PodCount::One,
    pod_owner: Kind::Pod,
    revision_label: CONTROLLER_REVISION,
    has_fixed_template: false,
    ..JOB
};

/// A ReplicaSet or a ControllerRevision, which is read only for its template.
const REVISION: WorkloadShape = WorkloadShape { kind: Kind::ReplicaSet, template_path: &["spec", "template"], ..POD };

impl WorkloadShape {
    /// The kinds whose pod template Berth decides on.
    pub const ALL: &[WorkloadShape] = &[DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB, CRON_JOB];

    pub fn of(kind: Kind) -> &'static WorkloadShape {
        let otherwise = if kind == Kind::Pod { &POD } else { &REVISION };
        WorkloadShape::ALL.iter().find(|shape| shape.kind == kind).unwrap_or(otherwise)
    }

    /// Its ReplicaSets keep its annotations, and `kubectl rollout undo` brings those back with the template.
    pub fn has_replica_sets(&self) -> bool {
        self.replacement == Replacement::ByReplicaSet
    }
}

impl Kind {
    pub fn workloads() -> impl Iterator<Item = Kind> {
        WorkloadShape::ALL.iter().map(|shape| shape.kind)
    }

    pub fn shape(self) -> &'static WorkloadShape {
        WorkloadShape::of(self)
    }

    pub fn is_workload(self) -> bool {
        Kind::workloads().any(|kind| kind == self)
    }

    pub fn is_batch(self) -> bool {
        self.shape().pod_count == PodCount::Parallelism
    }

    pub fn is_replicated(self) -> bool {
        self.shape().pod_count == PodCount::Replicas
    }

    pub fn is_per_node(self) -> bool {
        self.shape().pod_count == PodCount::OnePerNode
    }

    pub fn template_path(self) -> &'static [&'static str] {
        self.shape().template_path
    }
}
