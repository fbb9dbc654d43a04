//! The clusters and readings that several tests share.

use serde_json::{Value, json};

use crate::harness::{Cluster, Output, items, wait_for};
pub use crate::objects::web::{plain, preferred, required, scoped};
use crate::objects::{Edit, HOSTNAME, claim, global, reachable_from, ready_node, storage_class, volume};

pub const RECORD: &str = "berth.dev/applied";
pub const POOL_A: &[&str] = &["a0", "a1"];
pub const POOL_B: &[&str] = &["b0", "b1"];

/// Berth, plain nodes, and a namespace with one annotation.
pub fn cluster_of(nodes: usize, key: &str, value: &str) -> Cluster {
    let cluster = Cluster::with_berth();
    cluster.add_nodes(nodes);
    cluster.policy(key, value);
    cluster
}

/// Berth, plain nodes, and a namespace that lets anti-affinity bend.
pub fn relaxing(nodes: usize) -> Cluster {
    cluster_of(nodes, "relax", "anti-affinity")
}

/// Berth, the nodes of `pool=a` and `pool=b`, and a namespace pinned to the first.
pub fn pinned_to_a() -> Cluster {
    let cluster = cluster_of(0, "node-selector", "pool=a");
    for name in POOL_A.iter().chain(POOL_B) {
        cluster.add_node(ready_node(name).label("pool", &name[..1]));
    }
    cluster
}

pub fn add_spare_nodes(cluster: &Cluster, count: usize) {
    for index in 0..count {
        cluster.add_node(ready_node(&format!("spare{index}")));
    }
}

/// One volume on each of these nodes, bound when a pod first needs it. Gives the spec of a claim for one.
pub fn add_local_volumes(cluster: &Cluster, nodes: &[&str]) -> Value {
    cluster.api().create(&storage_class("local"));
    for node in nodes {
        let local = volume(&format!("{}-{node}", cluster.namespace), "local")
            .spec(json!({"hostPath": null, "local": {"path": "/data"}}))
            .spec(reachable_from(HOSTNAME, node));
        cluster.api().create(&local);
    }
    claim("data", "local")["spec"].take()
}

/// Gives the workload a controller, as an operator would.
pub fn operator_owned(cluster: &Cluster, workload: Value) -> Value {
    let owner = cluster.api().create(&global("v1", "ConfigMap", "operator").in_namespace(&cluster.namespace));
    let uid = &owner["metadata"]["uid"];
    let reference =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": uid, "controller": true});
    workload.with(json!({"metadata": {"ownerReferences": [reference]}}))
}

/// `kubectl rollout restart` of `web`, which kubectl refuses twice in one second.
pub fn restart(cluster: &Cluster) -> Output {
    wait_for("kubectl to allow a restart", || {
        let output = cluster.kubectl("rollout restart deployment/web");
        if output.stderr.contains("within the past second") { Err(output.stderr) } else { Ok(output) }
    })
}

/// The stored Deployment `web`.
pub fn web(cluster: &Cluster) -> Value {
    cluster.stored(&plain(0))
}

pub fn template(workload: &Value) -> Value {
    workload["spec"]["template"].clone()
}

pub fn pod_spec(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

pub fn record(workload: &Value) -> Option<&str> {
    workload["metadata"]["annotations"][RECORD].as_str()
}

/// The fields of the template that Berth writes.
pub fn placement_fields(workload: &Value) -> [Value; 4] {
    ["affinity", "tolerations", "topologySpreadConstraints", "nodeSelector"].map(|key| pod_spec(workload)[key].clone())
}

pub fn required_anti_affinity(workload: &Value) -> &[Value] {
    items(&pod_spec(workload)["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"])
}

/// The topology keys of the required anti-affinity terms.
pub fn required_keys(workload: &Value) -> Vec<&str> {
    required_anti_affinity(workload).iter().map(|term| term["topologyKey"].as_str().unwrap()).collect()
}

/// Without Berth's mark.
pub fn toleration_keys(workload: &Value) -> Vec<&str> {
    let keys = items(&pod_spec(workload)["tolerations"]).iter().map(|entry| entry["key"].as_str().unwrap_or(""));
    keys.filter(|key| !key.starts_with("berth.dev/")).collect()
}

/// No list in the value, at any depth, has an entry twice.
#[track_caller]
pub fn assert_no_duplicates(value: &Value) {
    let entries = items(value);
    for (index, entry) in entries.iter().enumerate() {
        assert!(!entries[..index].contains(entry), "a duplicate entry in {value:#}");
    }
    for inner in entries.iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values())) {
        assert_no_duplicates(inner);
    }
}

/// Runs `action`, and asserts that `web` keeps its template and gets no new ReplicaSet.
#[track_caller]
pub fn assert_no_rollout<T>(cluster: &Cluster, action: impl FnOnce() -> T) -> T {
    cluster.pods();
    let before = (template(&web(cluster)), cluster.replica_sets().len());
    let result = action();
    cluster.pods();
    let after = (template(&web(cluster)), cluster.replica_sets().len());
    assert!(before == after, "a rollout started\nbefore: {:#}\nafter: {:#}", before.0, after.0);
    result
}
