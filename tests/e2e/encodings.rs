//! Berth lists pods as protobuf, and gets them as JSON from watches and files. Both must say the same.

use std::collections::BTreeMap;

use berth::model::kind::Kind;
use berth::model::object::redacted;
use berth::model::pod::WirePod;
use berth::model::workload::rules::{PREFERRED, REQUIRED};
use serde_json::{Value, json};

use crate::harness::{Cluster, items, path_of, wait_until};
use crate::objects::{Edit, HOSTNAME, ZONE, bare_pod};

const EMPTY_ON_PURPOSE: [&str; 3] = [".blank", ".namespaceSelector", ".storageClassName"];

fn rules() -> Value {
    let expression = json!({"key": "tier", "operator": "NotIn", "values": ["a", "b"]});
    let selector = json!({"matchLabels": {"team": "x", "blank": ""}, "matchExpressions": [expression]});
    let by_name = json!({"key": "metadata.name", "operator": "In", "values": ["n0"]});
    let node_term = json!({"matchExpressions": [expression], "matchFields": [by_name]});
    let term = json!({
        "labelSelector": selector, "namespaces": ["one", "two"], "namespaceSelector": {}, "topologyKey": ZONE,
        "matchLabelKeys": ["app"], "mismatchLabelKeys": ["tenant"],
    });
    let terms = |weight| json!({REQUIRED: [term, {"topologyKey": HOSTNAME}], PREFERRED: [{"weight": weight, "podAffinityTerm": term}]});
    json!({
        "nodeSelector": {"disk": "ssd"},
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [node_term]}, PREFERRED: [{"weight": 3, "preference": node_term}]},
            "podAffinity": terms(5),
            "podAntiAffinity": terms(7),
        },
        "tolerations": [{"key": "a", "value": "b", "effect": "NoExecute", "tolerationSeconds": 0}, {"operator": "Exists"}],
        "topologySpreadConstraints": [{
            "maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector,
            "minDomains": 3, "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["app"],
        }],
    })
}

fn needs() -> Value {
    let resources = json!({"requests": {"cpu": "250m", "memory": "1Gi"}, "limits": {"cpu": "1", "example.com/gpu": 2}});
    let ports =
        json!([{"containerPort": 53, "hostPort": 54, "hostIP": "127.0.0.1", "protocol": "UDP"}, {"containerPort": 80}]);
    json!({
        "containers": [{"name": "app", "image": "é\"\\:1", "resources": resources, "ports": ports}],
        "initContainers": [{"name": "side", "image": "side:1", "restartPolicy": "Always"}],
        "resources": {"requests": {"cpu": "2"}},
        "priorityClassName": "low",
        "runtimeClassName": "sandbox",
        "schedulerName": "other",
        "activeDeadlineSeconds": 600,
    })
}

fn volumes() -> Value {
    let claim = json!({
        "accessModes": ["ReadWriteOncePod"], "storageClassName": "", "volumeName": "made", "volumeMode": "Block",
        "selector": {"matchLabels": {"a": "b"}}, "resources": {"requests": {"storage": "1Gi"}},
    });
    json!({"volumes": [
        {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "b", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
        {"name": "c", "iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:a", "lun": 0}},
        {"name": "d", "rbd": {"monitors": ["127.0.0.1"], "image": "a"}},
        {"name": "e", "gcePersistentDisk": {"pdName": "a"}},
        {"name": "f", "awsElasticBlockStore": {"volumeID": "a"}},
        {"name": "g", "emptyDir": {}},
    ]})
}

fn status() -> Value {
    let container = |name| {
        json!([{
            "name": name, "image": "", "imageID": "", "ready": false, "restartCount": 0,
            "allocatedResources": {"cpu": "300m"}, "resources": {"requests": {"cpu": "400m"}},
        }])
    };
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": "2026-02-03T04:05:06Z"});
    json!({"status": {
        "nominatedNodeName": "n1", "conditions": [refused, {"type": "Ready", "status": "False"}],
        "containerStatuses": container("app"), "initContainerStatuses": container("side"),
    }})
}

/// Notes every key with the one above it, and whether it ever has a value.
fn note_keys(parent: &str, value: &Value, seen: &mut BTreeMap<String, bool>) {
    items(value).iter().for_each(|item| note_keys(parent, item, seen));
    for (key, field) in value.as_object().into_iter().flatten() {
        let is_unset = [json!(null), json!(""), json!(false), json!([]), json!({})].contains(field);
        *seen.entry(format!("{parent}.{key}")).or_default() |= !is_unset;
        // One type can stand under several names.
        let name = match key.as_str() {
            "initContainers" => "containers",
            "initContainerStatuses" => "containerStatuses",
            "namespaceSelector" | "selector" => "labelSelector",
            "podAffinityTerm" => REQUIRED,
            key => key,
        };
        note_keys(name, field, seen);
    }
}

#[test]
fn every_field_of_a_pod_reads_the_same_from_protobuf_as_from_json() {
    let cluster = Cluster::without_berth();
    let api = cluster.api();
    let class = |group: &str, kind, name| json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind, "metadata": {"name": name}});
    let (mut low, mut sandbox) =
        (class("scheduling", "PriorityClass", "low"), class("node", "RuntimeClass", "sandbox"));
    low["value"] = json!(-10);
    json_patch::merge(&mut sandbox, &json!({"handler": "a", "overhead": {"podFixed": {"cpu": "10m"}}}));
    let owner = api.create(&low)["metadata"]["uid"].take();
    api.create(&sandbox);

    let pod = |name| bare_pod(name).in_namespace(&cluster.namespace);
    let owner = json!({"apiVersion": low["apiVersion"], "kind": "PriorityClass", "name": "low", "uid": owner, "controller": true});
    let rich = pod("rich").pod(rules()).pod(needs()).pod(volumes());
    let rich = rich.with(json!({"metadata": {"ownerReferences": [owner]}}));
    wait_until("the classes to count", || api.post(&rich, "").is_ok());
    api.patch(&(path_of(&rich) + "/status"), &status());
    let claims = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    api.create(
        &pod("gated").pod(json!({"schedulingGates": [{"name": "a"}], "resourceClaims": claims, "hostNetwork": true})),
    );
    let leaving =
        pod("leaving").pod(json!({"nodeName": "n0"})).with(json!({"metadata": {"finalizers": ["berth.dev/test"]}}));
    api.create(&leaving);
    wait_until("the pod to run", || cluster.stored(&leaving)["status"]["phase"] == "Running");
    api.delete(&path_of(&leaving));
    // Enough for a second page.
    (0..70).for_each(|number| {
        drop(
            api.create(
                &bare_pod(&format!("plain-{number}"))
                    .in_namespace(&cluster.namespace)
                    .pod(json!({"schedulerName": "other"})),
            ),
        )
    });

    let listed = api.list("/api/v1/pods");
    let snapshot = cluster.cli("snapshot", "");
    api.patch(&path_of(&leaving), &json!({"metadata": {"finalizers": null}}));
    let from_json: Vec<Value> =
        listed.iter().map(|pod| redacted(Kind::Pod, &pod.to_string()).unwrap().unwrap()).collect();
    let mut from_protobuf = items(&snapshot.ok().json()["items"]).to_vec();
    from_protobuf.retain(|object| object["kind"] == "Pod");
    assert_eq!(from_protobuf.len(), 73);
    from_protobuf.iter().zip(&from_json).for_each(|(protobuf, json)| assert_eq!(protobuf, json));

    // A field that is added to the model must be set above, and so fails until the protobuf table has it too.
    let mut keys = BTreeMap::new();
    listed
        .into_iter()
        .for_each(|pod| note_keys("", &json!(serde_json::from_value::<WirePod>(pod).unwrap()), &mut keys));
    keys.retain(|key, is_set| !*is_set && !EMPTY_ON_PURPOSE.iter().any(|end| key.ends_with(end)));
    if api.get("/version")["minor"] == "33" {
        keys.remove("spec.resourceClaims");
    }
    assert_eq!(keys, BTreeMap::new(), "no pod here sets these");
}
