//! Small builders of Kubernetes objects as JSON. They are valid, so a real API server takes them too.
#![allow(dead_code, reason = "each target that includes this file uses a part of it")]

use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Chained changes to an object. Those for pods work on a workload's template too.
pub trait Edit: Sized {
    /// Applies a merge patch.
    fn with(self, patch: Value) -> Self;
    fn pod_spec(&mut self) -> &mut Value;

    fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn in_namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    fn terminating(self) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
    }

    /// Replaces a node's taints with `k=v` of this effect.
    fn tainted(self, effect: &str) -> Self {
        self.spec(json!({"taints": [{"key": "k", "value": "v", "effect": effect}]}))
    }

    fn allocatable(self, amounts: Value) -> Self {
        self.with(json!({"status": {"capacity": amounts, "allocatable": amounts}}))
    }

    fn pod(mut self, patch: Value) -> Self {
        json_patch::merge(self.pod_spec(), &patch);
        self
    }

    fn container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.pod_spec()["containers"][0], &patch);
        self
    }

    fn cpu(self, request: &str) -> Self {
        self.container(json!({"resources": {"requests": {"cpu": request}}}))
    }

    /// Appends to the list at this path in the pod's spec.
    fn push(mut self, path: &[&str], entry: Value) -> Self {
        let list = path.iter().fold(self.pod_spec(), |value, key| &mut value[key]);
        *list = list.as_array().into_iter().flatten().cloned().chain([entry]).collect();
        self
    }

    fn node_term(self, term: Value) -> Self {
        self.push(&["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"], term)
    }

    fn avoids(self, term: Value) -> Self {
        self.push(&["affinity", "podAntiAffinity", REQUIRED], term)
    }

    fn follows(self, term: Value) -> Self {
        self.push(&["affinity", "podAffinity", REQUIRED], term)
    }

    /// A hard constraint with skew 1, unless `term` says otherwise.
    fn spreads(self, term: Value) -> Self {
        self.push(
            &["topologySpreadConstraints"],
            json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}).with(term),
        )
    }

    fn mounts(self, claim: &str) -> Self {
        self.push(&["volumes"], json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}))
    }
}

impl Edit for Value {
    fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }

    fn pod_spec(&mut self) -> &mut Value {
        if self["kind"] == "Pod" { &mut self["spec"] } else { &mut self["spec"]["template"]["spec"] }
    }
}

pub fn global(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// In the namespace `shop`.
pub fn namespaced(api_version: &str, kind: &str, name: &str) -> Value {
    global(api_version, kind, name).in_namespace("shop")
}

pub fn namespace(name: &str) -> Value {
    global("v1", "Namespace", name)
}

/// With 1 CPU and 1Gi.
pub fn node(name: &str) -> Value {
    global("v1", "Node", name).label(HOSTNAME, name).allocatable(json!({"cpu": "1", "memory": "1Gi", "pods": "110"}))
}

/// `n0`, `n1` and so on.
pub fn nodes(count: usize) -> Vec<Value> {
    (0..count).map(|index| node(&format!("n{index}"))).collect()
}

fn template(app: &str) -> Value {
    json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}})
}

/// A bare Pod with the label `app`, bound to `node`.
pub fn pod(name: &str, app: &str, node: &str) -> Value {
    namespaced("v1", "Pod", name).with(template(app)).pod(json!({"nodeName": node}))
}

/// Named `web`, with the label `app=web` on its pods.
fn apps(kind: &str) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template("web")});
    namespaced("apps/v1", kind, "web").spec(spec)
}

pub fn deployment(replicas: u32) -> Value {
    apps("Deployment").spec(json!({"replicas": replicas}))
}

pub fn stateful_set(replicas: u32) -> Value {
    apps("StatefulSet").spec(json!({"replicas": replicas, "serviceName": "web"}))
}

pub fn daemon_set() -> Value {
    apps("DaemonSet")
}

/// Selects the pods of `app`, for affinity or spread.
pub fn term(app: &str, topology_key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key})
}

/// A selector or node term with one expression.
pub fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

pub fn priority_class(name: &str, value: i32) -> Value {
    global("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}))
}

pub fn runtime_class(name: &str) -> Value {
    global("node.k8s.io/v1", "RuntimeClass", name).with(json!({"handler": name}))
}

pub fn quota(hard: Value) -> Value {
    namespaced("v1", "ResourceQuota", "quota").spec(json!({"hard": hard}))
}

/// For each container, unless `limit` has another `type`.
pub fn limit_range(limit: Value) -> Value {
    namespaced("v1", "LimitRange", "limits").spec(json!({"limits": [json!({"type": "Container"}).with(limit)]}))
}

/// Its claims wait for their first pod, and then need a volume that exists.
pub fn storage_class(name: &str) -> Value {
    global("storage.k8s.io/v1", "StorageClass", name)
        .with(json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}))
}

/// The same, but volumes are made on demand in these zones.
pub fn zonal_class(name: &str, zones: &[&str]) -> Value {
    let topologies = json!([{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}]);
    storage_class(name).with(json!({"provisioner": "disks.example.com", "allowedTopologies": topologies}))
}

/// An unbound claim of 1Gi.
pub fn claim(name: &str, class: &str) -> Value {
    let resources = json!({"requests": {"storage": "1Gi"}});
    namespaced("v1", "PersistentVolumeClaim", name)
        .spec(json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": resources}))
}

/// A volume of 1Gi that every node can reach.
pub fn volume(name: &str, class: &str) -> Value {
    global("v1", "PersistentVolume", name).spec(json!({
        "accessModes": ["ReadWriteOnce"], "storageClassName": class, "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/data"},
    }))
}

/// The part of a volume's spec that ties it to the nodes with this label.
pub fn reachable_from(key: &str, value: &str) -> Value {
    json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [expression(key, "In", &[value])]}}})
}

/// The workload with another name, which is its pods' label `app` too.
pub fn renamed(workload: Value, name: &str) -> Value {
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    workload.with(json!({"metadata": {"name": name}, "spec": spec}))
}

pub fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// The workload as stored, with a pod of the revision `old` on each of these nodes.
pub fn running(workload: &Value, on: &[&str]) -> Vec<Value> {
    let name = workload["metadata"]["name"].as_str().unwrap();
    let owner = match workload["kind"].as_str().unwrap() {
        "Deployment" => owned_by("apps/v1", "ReplicaSet", &format!("{name}-old")),
        kind => owned_by(workload["apiVersion"].as_str().unwrap(), kind, name),
    };
    let pod = |(index, node): (usize, &&str)| {
        let labels = json!({
            "pod-template-hash": "old", "controller-revision-hash": "old", "batch.kubernetes.io/job-name": name,
            "apps.kubernetes.io/pod-index": index.to_string(),
        });
        let metadata = json!({"labels": labels, "namespace": workload["metadata"]["namespace"]});
        let pod = namespaced("v1", "Pod", &format!("{name}-{index}")).with(workload["spec"]["template"].clone());
        pod.with(owner.clone()).with(json!({"metadata": metadata, "spec": {"nodeName": node}}))
    };
    on.iter().enumerate().map(pod).chain([workload.clone()]).collect()
}
