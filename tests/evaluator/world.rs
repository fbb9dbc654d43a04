//! Builds snapshots and workloads from JSON.

use berth::decision::Decision;
use berth::model::kind::Kind;
use berth::model::namespace::Namespace;
use berth::model::object::Object;
use berth::model::version::Version;
use berth::model::workload::Workload;
use berth::policy::Settings;
use berth::scenario::sequence;
use berth::simulate::{Assessment, Evaluator, LiveWorkload, Obstacle, Proposal, Revision, WorkLimit};
use berth::snapshot::{Builder, Coverage, Snapshot};
use serde_json::Value;

pub fn kind_of(object: &Value) -> Kind {
    Kind::named(object["kind"].as_str().unwrap()).unwrap()
}

pub fn object(value: &Value, version: Version) -> Object {
    Object::decode(kind_of(value), &value.to_string(), "shop", version).unwrap()
}

pub fn snapshot_of(objects: &[Value], version: &str) -> Snapshot {
    let mut builder = Builder::new(version.parse().unwrap());
    objects.iter().for_each(|value| builder.apply(object(value, builder.version())));
    builder.cover_kinds_held();
    builder.freeze()
}

/// It has every object that the cluster has, as the webhook's cache does.
pub fn whole_snapshot_of(objects: &[Value], version: &str) -> Snapshot {
    let mut cluster = snapshot_of(objects, version);
    Kind::ALL.iter().for_each(|kind| cluster.catalog.set_coverage(*kind, Coverage::Complete));
    cluster
}

/// What `berth check` decides for one manifest.
pub fn decide(cluster: &Snapshot, settings: &Settings, manifest: &Value) -> Decision {
    sequence::apply(&[&workload(manifest)], cluster, settings).unwrap().remove(0).decision
}

pub fn workload(manifest: &Value) -> Workload {
    let mut workload = Workload::decode(kind_of(manifest), &manifest.to_string()).unwrap();
    workload.meta.namespace = "shop".into();
    workload
}

pub fn home(cluster: &Snapshot) -> Namespace {
    cluster.catalog.get::<Namespace>("", "shop").cloned().unwrap_or_else(|| Namespace::named("shop"))
}

/// The manifest as it is, as an update if the cluster has it.
pub fn assess(cluster: &Snapshot, manifest: &Value) -> (Assessment, Option<Obstacle>) {
    assess_within(berth::decision::FULL_WORK_LIMIT, cluster, manifest)
}

pub fn assess_within(work: u64, cluster: &Snapshot, manifest: &Value) -> (Assessment, Option<Obstacle>) {
    let (workload, namespace, work) = (workload(manifest), home(cluster), WorkLimit::new(work));
    let stored = cluster.catalog.workload(workload.kind, "shop", workload.name()).map(|stored| stored.open().unwrap());
    let live = LiveWorkload {
        workload: &workload,
        namespace: &namespace,
        stored: stored.as_ref(),
        starts_without_pods: false,
    };
    let proposal = Proposal {
        spec: workload.pod.clone().into(),
        strategy: workload.strategy().clone(),
        replicas: workload.replicas(),
        revision: Revision::of(&live, &workload.rules, cluster),
    };
    let settings = Settings::default();
    let evaluator = Evaluator::new(cluster, &settings, &work);
    let mut outcome = evaluator.assess(live, proposal);
    (outcome.assessment.clone(), outcome.obstacle())
}
