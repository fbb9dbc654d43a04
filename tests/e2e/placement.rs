//! What a namespace's annotations write into its workloads.

use serde_json::{Value, json};

use crate::fixtures::{
    POOL_A, assert_no_duplicates, cluster_of, pinned_to_a, plain, pod_spec, relaxing, required, toleration_keys, web,
};
use crate::harness::{BerthOptions, Cluster};
use crate::objects::{Edit, HOSTNAME, deployment_named, expression, ready_node, term};
use crate::other_webhook::OtherWebhook;

#[test]
fn a_pin_holds_even_when_the_authors_terms_name_other_nodes() {
    let cluster = cluster_of(0, "node-selector", "language=csharp");
    cluster.policy("tolerations", "language=csharp:NoExecute");
    for name in ["csharp0", "csharp1"] {
        cluster.add_node(ready_node(name).label("language", "csharp").taint("language", "csharp", "NoExecute"));
    }
    cluster.add_node(ready_node("java").label("language", "java"));
    cluster.add_node(ready_node("plain"));
    cluster.apply(&plain(6)).quiet();
    let terms = deployment_named("terms", 6).node_term(expression("language", "In", &["java", "csharp"]));
    cluster.apply(&terms.node_term(expression(HOSTNAME, "In", &["plain"]))).ok();
    cluster.pods().all_run(12).only_on(&["csharp0", "csharp1"]);
}

/// <https://github.com/project-codeflare/appwrapper/issues/259>
#[test]
fn a_pin_only_narrows_the_authors_nodes_and_a_contradiction_is_reported() {
    let cluster = pinned_to_a();
    cluster.apply(&plain(4).node_term(expression(HOSTNAME, "NotIn", &["a0"]))).ok();
    cluster.pods().all_run(4).only_on(&["a1"]);
    cluster.apply(&deployment_named("elsewhere", 1).node_term(expression("pool", "In", &["b"]))).warns(&["pool"]);
    cluster.pods().of("elsewhere").are(0, 1);
}

#[test]
fn skipping_declines_everything_but_the_pin() {
    let cluster = pinned_to_a();
    cluster.policy("anti-affinity", "hostname=required");
    cluster.apply(&plain(5).annotation("berth.dev/skip", "true")).ok();
    cluster.pods().all_run(5).only_on(POOL_A);
}

#[test]
fn replicas_with_no_requests_and_no_rules_are_kept_apart() {
    let cluster = cluster_of(3, "anti-affinity", "hostname=required");
    cluster.apply(&plain(3)).ok();
    assert_eq!(cluster.pods().all_run(3).shape(), [1, 1, 1]);
    // The scheduler's default spreading would part three as well. Only the rule refuses a fourth.
    cluster.kubectl("scale deployment/web --replicas=4").ok();
    cluster.pods().are(3, 1);
}

#[test]
fn two_replicas_go_to_two_data_centres() {
    let cluster = cluster_of(0, "anti-affinity", "example.com/data-centre=required");
    for name in ["east0", "east1", "east2"] {
        cluster.add_node(ready_node(name).label("example.com/data-centre", "east"));
    }
    // Left to itself, the scheduler avoids this node.
    cluster.add_node(ready_node("west").label("example.com/data-centre", "west").taint("old", "", "PreferNoSchedule"));
    cluster.apply(&plain(2)).ok();
    assert_eq!(cluster.pods().all_run(2).by_node().get("west"), Some(&1));
}

#[test]
fn a_front_end_follows_its_back_end() {
    let cluster = cluster_of(4, "mode", "mutate");
    cluster.apply(&deployment_named("back", 1)).ok();
    let back = cluster.pods().all_run(1);
    let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term("back", HOSTNAME)]});
    cluster.policy("affinity", &json!({"podAffinity": terms}).to_string());
    cluster.apply(&plain(3)).quiet();
    cluster.pods().all_run(4).only_on(&back.nodes());
}

#[test]
fn preferred_nodes_are_picked_and_not_needed() {
    let cluster = cluster_of(3, "prefer-nodes", "disktype=ssd");
    for name in ["ssd0", "ssd1"] {
        cluster.add_node(ready_node(name).label("disktype", "ssd"));
    }
    cluster.apply(&plain(4)).quiet();
    cluster.pods().all_run(4).only_on(&["ssd0", "ssd1"]);
    cluster.kubectl("cordon ssd0 ssd1").ok();
    cluster.remove_node("ssd0");
    cluster.remove_node("ssd1");
    cluster.pods().all_run(4).only_on(&["n0", "n1", "n2"]);
}

#[test]
fn the_in_tree_plugins_annotations_work_in_an_opted_in_namespace() {
    let cluster = cluster_of(2, "mode", "mutate");
    cluster.add_node(ready_node("batch").label("pool", "batch").taint("dedicated", "batch", "NoSchedule"));
    let annotations = json!({
        "scheduler.alpha.kubernetes.io/node-selector": "pool=batch",
        "scheduler.alpha.kubernetes.io/defaultTolerations": r#"[{"Key": "dedicated", "Operator": "Exists"}]"#,
    });
    let namespace = format!("/api/v1/namespaces/{}", cluster.namespace);
    cluster.api().patch(&namespace, &json!({"metadata": {"annotations": annotations}}));
    cluster.apply(&plain(3)).ok();
    cluster.pods().all_run(3).only_on(&["batch"]);
}

/// <https://github.com/kyverno/kyverno/issues/10904>
#[test]
fn a_second_call_and_a_covering_toleration_add_no_duplicates() {
    let cluster = pinned_to_a();
    let policy = [
        ("tolerations", "spot=true:NoSchedule,dedicated"),
        ("prefer-nodes", "pool=a"),
        ("anti-affinity", "hostname=required"),
        ("spread", "hostname"),
        ("relax", "anti-affinity"),
    ];
    policy.iter().for_each(|(key, value)| cluster.policy(key, value));
    let workload = plain(3).pod(json!({"tolerations": [{"key": "spot", "operator": "Exists"}]}));
    let called_once = cluster.dry_run(&workload).ok().json();

    let label = json!([{"op": "add", "path": "/metadata/labels", "value": {"seen": "yes"}}]);
    let _other = OtherWebhook::register(&cluster, "deployments", &label);
    cluster.apply(&workload).ok();
    let stored = web(&cluster);
    assert_eq!(stored["metadata"]["labels"]["seen"], "yes");
    assert_eq!(pod_spec(&stored), pod_spec(&called_once));
    assert_eq!(toleration_keys(&stored), ["spot", "dedicated"]);
    assert_no_duplicates(pod_spec(&stored));
    cluster.pods().all_run(3).only_on(POOL_A);
}

/// <https://github.com/aws/amazon-eks-pod-identity-webhook/issues/208>
#[test]
fn every_other_field_survives_even_inside_a_moved_term() {
    let mut cluster = relaxing(2);
    let mut term = term("web", HOSTNAME);
    term["namespaces"] = json!([cluster.namespace]);
    let workload = plain(3).avoids(term.clone()).pod(json!({
        "initContainers": [{"name": "sidecar", "image": "sidecar:1", "restartPolicy": "Always"}],
        "securityContext": {"supplementalGroupsPolicy": "Strict"},
        "hostUsers": false,
    }));
    cluster.apply(&workload).warns(&["preferred"]);
    cluster.pods().all_run(3);
    let mut changed = pod_spec(&web(&cluster)).clone();

    cluster.enter_new_namespace();
    let mut untouched = pod_spec(&cluster.dry_run(&workload).ok().json()).clone();
    let moved = changed["affinity"].take()["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].take();
    untouched["affinity"] = Value::Null;
    assert_eq!(changed, untouched);
    let marked = term.with(json!({"matchLabelKeys": moved[0]["podAffinityTerm"]["matchLabelKeys"]}));
    assert!(marked["matchLabelKeys"][0].as_str().unwrap().starts_with("berth"), "{moved}");
    assert_eq!(moved, json!([{"weight": 100, "podAffinityTerm": marked}]));
}

/// <https://github.com/kubernetes/kubernetes/issues/59366>
#[test]
fn an_annotation_cannot_grant_the_control_plane_or_every_taint() {
    let mut cluster = Cluster::without_berth();
    cluster.add_nodes(1);
    cluster.add_node(ready_node("control").taint("node-role.kubernetes.io/control-plane", "", "NoSchedule"));
    // Stored before Berth is there to refuse them.
    let namespaces = ["node-role.kubernetes.io/control-plane:NoSchedule", r#"[{"operator": "Exists"}]"#].map(|grant| {
        cluster.policy("tolerations", grant);
        cluster.enter_new_namespace()
    });
    cluster.install_berth(&BerthOptions::default());
    for namespace in namespaces {
        cluster.namespace = namespace;
        cluster.apply(&required(2)).warns(&["toleration"]);
        cluster.pods().are(1, 1).only_on(&["n0"]);
    }
}

#[test]
fn the_server_can_list_the_tolerations_that_may_be_granted() {
    let mut cluster = Cluster::without_berth();
    cluster.add_node(ready_node("batch").taint("dedicated", "batch", "NoSchedule"));
    cluster.add_node(ready_node("gpu").taint("gpu", "", "NoSchedule"));
    cluster.policy("tolerations", "gpu:NoSchedule");
    let beyond = cluster.enter_new_namespace();
    let config = json!({"grantableTolerations": [{"key": "dedicated", "operator": "Exists"}]});
    cluster.install_berth(&BerthOptions { config: Some(config), ..BerthOptions::default() });
    cluster.policy("tolerations", "dedicated=batch:NoSchedule");
    cluster.apply(&plain(2)).ok();
    cluster.pods().all_run(2).only_on(&["batch"]);

    cluster.namespace = beyond;
    cluster.apply(&plain(2)).warns(&["gpu"]);
    cluster.pods().are(0, 2);
}
