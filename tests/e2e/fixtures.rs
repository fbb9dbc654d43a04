//! The workloads, clusters and readings that several tests share.

use serde_json::{Value, json};

use crate::harness::{Cluster, HOSTNAME, Node, Output, Workload, items, self_term, wait_for};

pub const RECORD: &str = "berth.dev/applied";
pub const POOL_A: &[&str] = &["a0", "a1"];
pub const POOL_B: &[&str] = &["b0", "b1"];

/// The Deployment `web`, with no rules.
pub fn plain(replicas: u32) -> Workload {
    Workload::deployment("web", replicas)
}

/// `web`, one replica a node.
pub fn required(replicas: u32) -> Workload {
    plain(replicas).apart(HOSTNAME)
}

pub fn preferred(replicas: u32) -> Workload {
    plain(replicas).preferably_apart(HOSTNAME)
}

/// `web`, one replica of each revision a node.
pub fn scoped(replicas: u32) -> Workload {
    let mut term = self_term("web", HOSTNAME);
    term["matchLabelKeys"] = json!(["pod-template-hash"]);
    plain(replicas).require("podAntiAffinity", term)
}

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
        cluster.add_node(Node::new(name).label("pool", &name[..1]));
    }
    cluster
}

pub fn add_spare_nodes(cluster: &Cluster, count: usize) {
    (0..count).for_each(|index| cluster.add_node(Node::new(&format!("spare{index}"))));
}

/// One volume on each of these nodes, bound when a pod first needs it. Gives the spec of a claim for one.
pub fn add_local_volumes(cluster: &Cluster, nodes: &[&str]) -> Value {
    cluster.api().create(&json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "local"},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }));
    for node in nodes {
        let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
        cluster.api().create(&json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": format!("{}-{node}", cluster.namespace)},
            "spec": {
                "storageClassName": "local",
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "local": {"path": "/data"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            },
        }));
    }
    json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// Gives the workload a controller, as an operator would.
pub fn operator_owned(cluster: &Cluster, workload: Workload) -> Workload {
    let metadata = json!({"name": "operator", "namespace": cluster.namespace});
    let owner = cluster.api().create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let uid = &owner["metadata"]["uid"];
    let reference =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": uid, "controller": true});
    workload.merge(json!({"metadata": {"ownerReferences": [reference]}}))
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
