//! The shipped policies let Berth's token do Berth's work, and nothing else.

use serde_json::{Value, json};

use crate::fixtures::{required, required_keys};
use crate::harness::{API_PORT, Api, Berth, BerthOptions, Cluster, Response, path_of, run, wait_for, wait_until};
use crate::objects::{Edit, deployment_named, stateful_set_named};

const SECRET: &str = "/api/v1/namespaces/berth-system/secrets/berth-tls";

/// Installs the manifests without starting Berth, and connects with its token.
fn as_berth(cluster: &Cluster) -> Api {
    let plane = &cluster.plane;
    Berth::apply_manifests(plane, "manifests");
    Berth::apply_manifests(plane, "manifests/repair");
    let token = plane.kubectl(&["--namespace=berth-system", "create", "token", "berth"], "").ok().stdout;
    Api::connect(&format!("https://{}:{API_PORT}", plane.address), &plane.path("apiserver.crt"), token.trim())
}

fn try_patch(api: &Api, path: &str, patch: &Value) -> Response {
    api.request("PATCH", &format!("{path}?dryRun=All"), patch)
}

/// Refused by the policy, and not by RBAC or as invalid.
fn is_refused(response: &Response, policy: &str) -> bool {
    let message = response.body["message"].as_str().unwrap_or_default();
    response.status == 403 && message.contains(&format!("'{policy}'")) && message.contains("Berth may")
}

/// Waits, since a new policy takes a moment to come into force.
#[track_caller]
fn assert_refused(policy: &str, request: impl Fn() -> Response) {
    wait_for(&format!("{policy} to refuse"), || {
        let response = request();
        is_refused(&response, policy).then_some(()).ok_or_else(|| format!("{response:#?}"))
    });
}

fn with_metadata(key: &str, value: Value) -> Value {
    json!({"metadata": {key: value}})
}

/// The garbage collector deletes an object whose owner is gone, so this is a way to delete.
fn with_lost_owner() -> Value {
    with_metadata("ownerReferences", json!([{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]))
}

#[test]
fn the_token_changes_only_the_ca_bundle() {
    let cluster = Cluster::without_berth();
    let berth = as_berth(&cluster);
    for kind in ["mutating", "validating"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/berth");
        let stored = cluster.api().get(&path)["webhooks"].as_array().unwrap().clone();
        let with_last_entry = |patch: Value| {
            let mut webhooks = stored.clone();
            json_patch::merge(webhooks.last_mut().unwrap(), &patch);
            json!({"webhooks": webhooks})
        };
        let secrets =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]});
        let another = with_last_entry(json!({"name": "another.berth.dev"}))["webhooks"][stored.len() - 1].take();
        let forbidden = [
            with_last_entry(json!({"rules": [secrets]})),
            with_last_entry(json!({"clientConfig": {"service": null, "url": "https://127.0.0.1:1"}})),
            with_last_entry(json!({"clientConfig": {"service": {"namespace": "default"}}})),
            with_last_entry(json!({"namespaceSelector": null})),
            with_last_entry(json!({"timeoutSeconds": 30})),
            with_last_entry(json!({"matchConditions": [{"name": "never", "expression": "false"}]})),
            with_last_entry(json!({"name": "renamed.berth.dev"})),
            json!({"webhooks": ([&stored[..], &[another]].concat())}),
            json!({"webhooks": stored.iter().rev().collect::<Vec<_>>()}),
            json!({"webhooks": stored[1..]}),
            json!({"webhooks": null}),
            with_metadata("annotations", json!({"cert-manager.io/inject-ca-from": "default/other"})),
            with_metadata("labels", Value::Null),
            with_metadata("finalizers", json!(["example.com/stay"])),
            with_lost_owner(),
        ];
        for patch in &forbidden {
            assert_refused("berth-tls", || try_patch(&berth, &path, patch));
            try_patch(cluster.api(), &path, patch).ok();
        }
        try_patch(&berth, &path, &with_last_entry(json!({"clientConfig": {"caBundle": "YQ=="}}))).ok();
    }
}

#[test]
fn the_token_keeps_its_secret_and_cannot_turn_it_into_a_token() {
    let cluster = Cluster::without_berth();
    let berth = as_berth(&cluster);
    let pinned = with_metadata("finalizers", json!(["example.com/stay"]));
    for patch in [with_lost_owner(), pinned, json!({"immutable": true})] {
        assert_refused("berth-tls-secret", || try_patch(&berth, SECRET, &patch));
    }

    cluster.api().delete(SECRET);
    let metadata = json!({"name": "berth-tls", "annotations": {"kubernetes.io/service-account.name": "default"}});
    let token = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/service-account-token",
    });
    let mut apply = cluster.plane.kubectl_command();
    apply.arg("--kubeconfig").arg(cluster.plane.kubeconfig_of("berth-system", "berth"));
    apply.args(["--namespace=berth-system", "apply", "--server-side", "--validate=false", "--dry-run=server", "-f=-"]);
    let refusal = run(&mut apply, &token.to_string()).exits(1).stderr;
    assert!(refusal.contains("Secret of type Opaque"), "{refusal}");

    // The policies are in force by now, and Berth makes the Secret, publishes its CA and begins a rotation.
    let mut server = Berth::spawn(&cluster.plane, &BerthOptions::default());
    server.wait_until_serving();
    cluster.api().patch(SECRET, &with_metadata("annotations", json!({"berth.dev/rotate": "now"})));
    wait_until("a rotation", || cluster.api().get(SECRET)["metadata"]["annotations"]["berth.dev/rotate"].is_null());
    assert!(!server.replicas[0].log().contains("Berth may"), "{}", server.replicas[0].log());

    // The next test must not inherit the rotation.
    drop(server);
    cluster.api().delete(SECRET);
}

#[test]
fn the_token_repairs_and_changes_nothing_else_in_a_workload() {
    let mut cluster = Cluster::without_berth();
    cluster.add_nodes(3);
    let berth = as_berth(&cluster);
    let request = with_metadata("annotations", json!({"berth.dev/repair-requested": "2030-01-01T00:00:00Z"}));
    let create = |cluster: &Cluster, workload: Value| {
        let workload = workload.in_namespace(&cluster.namespace);
        cluster.api().create(&workload);
        path_of(&workload)
    };
    let unasked = create(&cluster, deployment_named("unasked", 0));
    assert_refused("berth-repair", || try_patch(&berth, &unasked, &request));

    cluster.enter_new_namespace();
    cluster.policy("relax", "anti-affinity");
    cluster.policy("repair", "2s");
    let pod_spec = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let forbidden = [
        pod_spec(json!({"containers": [{"name": "app", "image": "other"}]})),
        pod_spec(json!({"initContainers": [{"name": "first", "image": "other"}]})),
        pod_spec(json!({"serviceAccountName": "other"})),
        pod_spec(json!({"hostNetwork": true})),
        pod_spec(json!({"nodeName": "n0"})),
        pod_spec(json!({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]})),
        json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}}),
        json!({"spec": {"replicas": 9}}),
        with_metadata("labels", json!({"a": "b"})),
        with_metadata("annotations", json!({"berth.dev/relax": "spread"})),
        with_lost_owner(),
    ];
    let deployment = create(&cluster, deployment_named("idle", 0));
    let stateful_set = create(&cluster, stateful_set_named("idle", 0));
    for path in [&deployment, &stateful_set] {
        wait_until("the namespace's annotation to count", || try_patch(&berth, path, &request).is_ok());
        try_patch(&berth, path, &pod_spec(json!({"nodeSelector": {"a": "b"}, "tolerations": [{"key": "a"}]}))).ok();
        for patch in &forbidden {
            assert_refused("berth-repair", || try_patch(&berth, path, patch));
            try_patch(cluster.api(), path, patch).ok();
        }
    }
    let strategy = |strategy: Value| try_patch(&berth, &deployment, &json!({"spec": {"strategy": strategy}}));
    strategy(json!({"rollingUpdate": {"maxUnavailable": 1}})).ok();
    assert_refused("berth-repair", || strategy(json!({"rollingUpdate": {"maxSurge": 9}})));
    assert_refused("berth-repair", || strategy(json!({"type": "Recreate", "rollingUpdate": null})));

    for (controller, kind) in [("kubelet", "Deployment"), ("berth.dev/berth", "Pod")] {
        let event = json!({
            "apiVersion": "events.k8s.io/v1", "kind": "Event",
            "metadata": {"name": "forged", "namespace": cluster.namespace},
            "regarding": {"kind": kind, "namespace": cluster.namespace, "name": "web"},
            "type": "Normal", "action": "Repair", "reason": "Repaired", "eventTime": "2030-01-01T00:00:00.000000Z",
            "reportingController": controller, "reportingInstance": "berth",
        });
        assert_refused("berth-repair-events", || berth.post(&event, "?dryRun=All"));
    }

    cluster.install_berth(&BerthOptions { repair: true, ..BerthOptions::default() });
    cluster.apply(&required(3)).ok();
    cluster.kubectl("scale deployment/web --replicas=5").ok();
    wait_until("a repair", || cluster.berth().metric("berth_repairs_total", &["outcome=\"repaired\""]) == 1.0);
    assert!(required_keys(&cluster.stored(&required(3))).is_empty());
}
