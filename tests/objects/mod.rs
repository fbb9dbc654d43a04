//! Small builders of Kubernetes objects as JSON. They are valid, so a real API server takes them too.
#![allow(dead_code, reason = "each target that includes this file uses a part of it")]

pub mod web;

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
    fn name(&self) -> &str;
    /// Adds a taint to those that a node has.
    fn taint(self, key: &str, value: &str, effect: &str) -> Self;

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

    fn request(self, resource: &str, quantity: &str) -> Self {
        self.container(json!({"resources": {"requests": {resource: quantity}}}))
    }

    fn image(self, image: &str) -> Self {
        self.container(json!({"image": image}))
    }

    fn replicas(self, replicas: u32) -> Self {
        self.spec(json!({"replicas": replicas}))
    }

    /// For a Deployment.
    fn max_unavailable(self, pods: impl Into<Value>) -> Self {
        self.spec(json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": pods.into()}}}))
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

    /// Adds required anti-affinity to the workload's own pods.
    fn apart(self, topology_key: &str) -> Self {
        let own_pods = term(self.name(), topology_key);
        self.avoids(own_pods)
    }

    /// Adds preferred anti-affinity to the workload's own pods.
    fn preferably_apart(self, topology_key: &str) -> Self {
        let weighted = json!({"weight": 100, "podAffinityTerm": term(self.name(), topology_key)});
        self.push(&["affinity", "podAntiAffinity", PREFERRED], weighted)
    }

    /// Adds a hard constraint with skew 1 on the workload's own pods.
    fn spread(self, topology_key: &str) -> Self {
        let own_pods = term(self.name(), topology_key);
        self.spreads(own_pods)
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
        match self["kind"].as_str() {
            Some("Pod") => &mut self["spec"],
            Some("CronJob") => &mut self["spec"]["jobTemplate"]["spec"]["template"]["spec"],
            _ => &mut self["spec"]["template"]["spec"],
        }
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap()
    }

    fn taint(self, key: &str, value: &str, effect: &str) -> Self {
        let mut taints = self["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.push(json!({"key": key, "value": value, "effect": effect}));
        self.spec(json!({"taints": taints}))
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

/// With 4 CPUs, 16Gi, and the Ready condition that a real control plane looks for.
pub fn ready_node(name: &str) -> Value {
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    node(name).allocatable(json!({"cpu": "4", "memory": "16Gi"})).with(json!({"status": {"conditions": conditions}}))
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

/// Named `web`, in `shop`.
pub fn deployment(replicas: u32) -> Value {
    deployment_named("web", replicas).in_namespace("shop")
}

pub fn stateful_set(replicas: u32) -> Value {
    stateful_set_named("web", replicas).in_namespace("shop")
}

pub fn daemon_set() -> Value {
    daemon_set_named("web").in_namespace("shop")
}

// The workloads that are given a name are in no namespace, so that kubectl's `-n` can choose one. Their pods have the
// label `app=NAME`, and one container `app` with the image `app:1`.

fn apps(kind: &str, name: &str) -> Value {
    global("apps/v1", kind, name).spec(json!({"selector": {"matchLabels": {"app": name}}, "template": template(name)}))
}

pub fn deployment_named(name: &str, replicas: u32) -> Value {
    apps("Deployment", name).replicas(replicas)
}

pub fn stateful_set_named(name: &str, replicas: u32) -> Value {
    apps("StatefulSet", name).replicas(replicas).spec(json!({"serviceName": name}))
}

pub fn daemon_set_named(name: &str) -> Value {
    apps("DaemonSet", name)
}

pub fn job(name: &str, parallelism: u32) -> Value {
    let spec = json!({"parallelism": parallelism, "template": template(name)});
    global("batch/v1", "Job", name).spec(spec).pod(json!({"restartPolicy": "Never"}))
}

/// It is suspended, so that only `kubectl create job --from` runs it.
pub fn cron_job(name: &str, parallelism: u32) -> Value {
    let job_template = json!({"spec": job(name, parallelism)["spec"]});
    global("batch/v1", "CronJob", name)
        .spec(json!({"schedule": "@daily", "suspend": true, "jobTemplate": job_template}))
}

/// A Pod with no owner and no node.
pub fn bare_pod(name: &str) -> Value {
    global("v1", "Pod", name).with(template(name))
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
