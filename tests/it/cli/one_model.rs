//! Each way of adding to a cluster gives the answer that the real thing would.

use serde_json::{Value, json};

use super::berth;
use crate::objects::*;

fn file(content: &Value) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content.to_string()).unwrap();
    file
}

/// The report on each manifest, in `enforce`.
fn check(cluster: &[Value], pools: &[Value], manifests: &[Value]) -> Vec<Value> {
    let enforcing = namespace("shop").annotation("berth.dev/mode", "enforce");
    let (snapshot, config) = (file(&json!([cluster, &[enforcing]].concat())), file(&json!({"elasticPools": pools})));
    let flags = format!("--snapshot {} --config {}", snapshot.path().display(), config.path().display());
    let run = berth(&format!("check -f - -o json {flags}"), &json!(manifests).to_string());
    run.json()["workloads"].as_array().unwrap().clone()
}

fn verdict(cluster: &[Value], pools: &[Value], manifest: Value) -> String {
    check(cluster, pools, &[manifest])[0]["verdict"].as_str().unwrap().into()
}

fn pool(max_nodes: u32) -> Value {
    json!({"name": "workers", "selector": "pool=workers", "maxNodes": max_nodes})
}

fn worker(name: &str, cpu: &str) -> Value {
    node(name).label("pool", "workers").allocatable(json!({"cpu": cpu}))
}

#[test]
fn selectors_find_the_daemon_set_pods_of_new_nodes() {
    let cluster = [running(&renamed(daemon_set(), "agent"), &["n1"]), vec![worker("n1", "2")]].concat();
    let manifest = deployment(3).cpu("1500m").follows(term("agent", HOSTNAME));
    assert_eq!(verdict(&cluster, &[pool(10)], manifest), "fits-with-new-nodes");
}

#[test]
fn a_pool_grows_by_any_of_its_shapes() {
    for (small, large) in [("a", "b"), ("b", "a")] {
        let cluster = [worker(small, "2"), worker(large, "8")];
        assert_eq!(verdict(&cluster, &[pool(10)], deployment(3).cpu("6")), "fits-with-new-nodes");
    }
}

#[test]
fn a_pool_grows_in_the_zone_that_the_pods_need() {
    let cluster = [worker("a", "2").label(ZONE, "a"), worker("b", "2").label(ZONE, "b")];
    let manifest = deployment(7).cpu("1500m").pod(json!({"nodeSelector": {ZONE: "a"}}));
    assert_eq!(verdict(&cluster, &[pool(10)], manifest), "fits-with-new-nodes");
}

#[test]
fn a_pool_at_zero_gets_its_daemon_sets() {
    let cluster = [node("other").tainted("NoSchedule"), renamed(daemon_set(), "agent").cpu("1")];
    let pools = [pool(10).with(json!({"newNode": {"allocatable": {"cpu": "4", "memory": "1Gi"}}}))];
    assert_eq!(verdict(&cluster, &pools, deployment(1).cpu("3")), "fits-with-new-nodes");
    assert_eq!(verdict(&cluster, &pools, deployment(1).cpu("3500m")), "does-not-fit");
}

#[test]
fn evictions_are_announced_beside_new_nodes() {
    let cluster = [worker("n1", "2"), pod("batch", "batch", "n1").cpu("1500m").pod(json!({"priority": -5}))];
    let report = &check(&cluster, &[pool(2)], &[deployment(2).cpu("1500m")])[0];
    assert_eq!(report["verdict"], "fits-with-new-nodes");
    assert!(report["warnings"].to_string().contains("evicted"), "{report:#}");
}

#[test]
fn another_controllers_pods_are_not_adopted() {
    for (api_version, kind) in [("apps.kruise.io/v1alpha1", "CloneSet"), ("apps.kruise.io/v1beta1", "StatefulSet")] {
        let mut cluster = nodes(2);
        for node in ["n0", "n1"] {
            let pod = pod(node, "web", node).cpu("1").label("controller-revision-hash", "old");
            cluster.push(pod.with(owned_by(api_version, kind, "web")));
        }
        assert_eq!(verdict(&cluster, &[], stateful_set(2).cpu("1")), "does-not-fit", "{kind}");
    }
}

#[test]
fn the_layout_is_that_of_the_verdict_behind_a_webhook_that_edits_the_template() {
    let policy = namespace("shop").annotation("berth.dev/tolerations", "spot");
    let manifest = deployment(2).cpu("1");
    let empty = file(&json!([nodes(2), vec![policy.clone()]].concat()));
    let stored = berth(&format!("check -f - -o yaml --snapshot {}", empty.path().display()), &manifest.to_string());
    let mirrored: Value = serde_saphyr::from_str(&stored.stdout.replace("app:1", "mirror/app:1")).unwrap();

    let full = file(&json!([nodes(2), vec![policy], running(&mirrored, &["n0", "n1"])].concat()));
    let run = berth(&format!("check -f - -o json --snapshot {}", full.path().display()), &manifest.to_string());
    let report = &run.json()["workloads"][0];
    assert_eq!((&report["placement"], &report["reasons"]), (&json!({"n0": 1, "n1": 1}), &json!({})), "{report:#}");
}

#[test]
fn a_scoped_quota_counts_only_the_earlier_pods_in_its_scope() {
    let scope = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]});
    let counted = quota(json!({"count/pods": "2"})).spec(json!({"scopeSelector": scope}));
    let cluster =
        [node("n0"), priority_class("high", 5), counted.with(json!({"status": {"used": {"count/pods": "0"}}}))];
    let high = |name, replicas| renamed(deployment(replicas), name).pod(json!({"priorityClassName": "high"}));
    let reports = check(&cluster, &[], &[deployment(2), high("first", 1), high("second", 2)]);
    assert_eq!(Vec::from_iter(reports.iter().map(|report| report["placed"].clone())), [2, 1, 1]);
}

#[test]
fn an_unrelated_priority_class_does_not_make_a_dump_complete() {
    let cluster = [node("n0"), pod("user", "other", "n0").mounts("data"), priority_class("unrelated", 5)];
    assert_eq!(verdict(&cluster, &[], deployment(1).mounts("data")), "unknown");
}

#[test]
fn a_class_in_the_input_does_not_pass_for_all_that_the_snapshot_lacks() {
    let classes = [priority_class("other", 1), runtime_class("other")];
    for uses in [json!({"priorityClassName": "platform"}), json!({"runtimeClassName": "sandbox"})] {
        let manifest = deployment(1).pod(uses);
        assert_eq!(
            check(&nodes(1), &[], &[&classes[..], std::slice::from_ref(&manifest)].concat())[0]["verdict"],
            "unknown"
        );
        assert_eq!(verdict(&[&classes[..], &nodes(1)].concat(), &[], manifest), "does-not-fit");
    }
}

#[test]
fn a_workload_that_the_snapshot_knows_only_by_its_pods_is_not_denied() {
    let web = deployment(1).cpu("1");
    let enforcing = namespace("shop").annotation("berth.dev/mode", "enforce");
    let snapshot = file(&json!([node("n0"), enforcing, running(&web, &["n0"])[0]]));
    let report = berth(&format!("check -f - -o json --snapshot {}", snapshot.path().display()), &web.to_string());
    assert_eq!(report.each("allowed"), json!([true]));
    assert!(report.stderr.contains("its template is taken to be new"), "{report:#?}");
}

#[test]
fn a_snapshot_may_have_an_autoscaler_and_no_node() {
    assert_eq!(verdict(&[global("karpenter.sh/v1", "NodePool", "general")], &[], deployment(1)), "unknown");
}
