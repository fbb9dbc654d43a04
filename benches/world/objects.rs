//! The cluster's objects, with the defaults and the status that they have in a running cluster.

use serde_json::{Value, json};

use super::served::{TIME, uid};
use super::{ZONES, is_general};
use crate::objects::{self as plain, Edit};
pub use crate::objects::{HOSTNAME, REQUIRED, ZONE};

pub const NODE_NUMBER: &str = "example.com/number";

// The blanks in a pod's text.
pub const POD_NAME: &str = "@pod@";
pub const POD_UID: &str = "@uid@";
pub const NODE_NAME: &str = "@node@";

const REVISION: &str = "6d4cf56db6";
const DIGEST: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";

pub fn namespace(name: &str, annotations: Value) -> Value {
    plain::namespace(name).label("kubernetes.io/metadata.name", name).with(json!({
        "metadata": {"annotations": annotations},
        "spec": {"finalizers": ["kubernetes"]},
        "status": {"phase": "Active"},
    }))
}

pub fn priority_class(name: &str) -> Value {
    plain::priority_class(name, 1000).with(json!({"preemptionPolicy": "PreemptLowerPriority"}))
}

pub fn node_name(index: usize) -> String {
    format!("node-{index:05}.cluster.example.com")
}

pub fn node(index: usize, millicpu: usize) -> Value {
    let name = node_name(index);
    let room = json!({"cpu": format!("{millicpu}m"), "memory": "128Gi", "ephemeral-storage": "200Gi", "pods": "110"});
    let condition = |kind: &str| {
        let status = if kind == "Ready" { "True" } else { "False" };
        json!({"type": kind, "status": status, "lastHeartbeatTime": TIME, "lastTransitionTime": TIME})
    };
    let image = |n: usize| json!({"names": [format!("example.com/base-{n}@sha256:{DIGEST}")], "sizeBytes": 50_000_000});
    plain::node(&name).allocatable(room).with(json!({
        "metadata": {"labels": {
            ZONE: format!("zone-{}", index % ZONES), NODE_NUMBER: index.to_string(),
            "topology.kubernetes.io/region": "region-0", "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": "standard-32",
            "pool": if is_general(index) { "general" } else { "batch" },
        }},
        "spec": {"providerID": format!("example://{name}")},
        "status": {
            "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition)),
            "addresses": [{"type": "Hostname", "address": name}],
            "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64"},
            "images": (0..10).map(image).collect::<Vec<_>>(),
        },
    }))
}

pub fn deployment(namespace: &str, name: &str, replicas: usize, millicpu: usize) -> Value {
    let labels = json!({"app": name, "tier": "backend", "app.kubernetes.io/part-of": namespace});
    let container = json!({
        "name": "main", "image": format!("example.com/{name}:1"), "imagePullPolicy": "IfNotPresent",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}, {"name": "LISTEN", "value": ":8080"}],
        "resources": {"requests": {"cpu": format!("{millicpu}m"), "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"},
            "timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3,
        },
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    plain::deployment_named(name, replicas.try_into().unwrap()).in_namespace(namespace).with(json!({
        "metadata": {"labels": labels, "generation": 1},
        "spec": {
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
            "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600,
            "template": {"metadata": {"labels": labels}, "spec": {
                "containers": [container], "restartPolicy": "Always", "terminationGracePeriodSeconds": 30,
                "dnsPolicy": "ClusterFirst", "securityContext": {}, "schedulerName": "default-scheduler",
            }},
        },
        "status": {"observedGeneration": 1, "replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas},
    }))
}

pub fn millicpu_of(deployment: &Value) -> usize {
    let request = &deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"];
    request.as_str().unwrap().trim_end_matches('m').parse().unwrap()
}

fn owned_by(owner: &Value) -> Value {
    let name = owner["metadata"]["name"].as_str().unwrap();
    json!([{
        "apiVersion": "apps/v1", "kind": owner["kind"], "name": name, "uid": uid(name),
        "controller": true, "blockOwnerDeletion": true,
    }])
}

pub fn replica_set(deployment: &Value) -> Value {
    let (metadata, spec) = (&deployment["metadata"], &deployment["spec"]);
    let (mut template, mut selector) = (spec["template"].clone(), spec["selector"].clone());
    template["metadata"]["labels"]["pod-template-hash"] = json!(REVISION);
    selector["matchLabels"]["pod-template-hash"] = json!(REVISION);
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {
            "name": format!("{}-{REVISION}", metadata["name"].as_str().unwrap()), "namespace": metadata["namespace"],
            "labels": template["metadata"]["labels"], "annotations": {"deployment.kubernetes.io/revision": "1"},
            "ownerReferences": owned_by(deployment), "generation": 1,
        },
        "spec": {"replicas": spec["replicas"], "selector": selector, "template": template},
        "status": deployment["status"],
    })
}

/// A running pod, with blanks for its name, uid and node.
pub fn pod(replica_set: &Value) -> Value {
    let template = &replica_set["spec"]["template"];
    let mut spec = template["spec"].clone();
    let outage = |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]);
    let mounts =
        json!([{"name": "api-access", "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]);
    let admitted = json!({
        "nodeName": NODE_NAME, "serviceAccountName": "default", "serviceAccount": "default", "enableServiceLinks": true,
        "priority": 0, "preemptionPolicy": "PreemptLowerPriority",
        "tolerations": (["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(outage)),
        "volumes": [{"name": "api-access", "projected": {"sources": sources, "defaultMode": 420}}],
    });
    json_patch::merge(&mut spec, &admitted);
    spec["containers"][0]["volumeMounts"] = mounts;
    let container = &spec["containers"][0];
    let condition =
        |kind: &str| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME});
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": POD_NAME, "uid": POD_UID, "namespace": replica_set["metadata"]["namespace"],
            "labels": template["metadata"]["labels"], "ownerReferences": owned_by(replica_set),
        },
        "spec": spec,
        "status": {
            "phase": "Running", "qosClass": "Burstable", "startTime": TIME, "conditions": (conditions.map(condition)),
            "hostIP": "192.0.2.1", "podIP": "192.0.2.2", "podIPs": [{"ip": "192.0.2.2"}],
            "containerStatuses": [{
                "name": "main", "ready": true, "started": true, "restartCount": 0, "lastState": {},
                "state": {"running": {"startedAt": TIME}}, "image": container["image"],
                "imageID": format!("example.com/image@sha256:{DIGEST}"), "containerID": format!("containerd://{DIGEST}"),
                "resources": container["resources"], "allocatedResources": container["resources"]["requests"],
            }],
        },
    })
}
