//! Replica counts that change later: by hand, by a pod autoscaler, or with a node autoscaler.

use serde_json::json;

use crate::fixtures::{assert_no_rollout, cluster_of, relaxing, required, required_keys, restart, web};
use crate::harness::{BerthOptions, Cluster};
use crate::objects::{Edit, HOSTNAME, expression, ready_node, stateful_set_named};

fn autoscale(cluster: &Cluster, max_replicas: u32) {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    cluster.api().create(&json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web", "namespace": cluster.namespace},
        "spec": {"scaleTargetRef": target, "maxReplicas": max_replicas},
    }));
}

/// <https://github.com/kubernetes/kubernetes/issues/84530>
#[test]
fn scaling_past_the_room_warns_and_is_never_denied() {
    let cluster = relaxing(3);
    cluster.policy("mode", "enforce");
    cluster.apply(&required(1)).ok();
    let scale = |replicas: u32| {
        assert_no_rollout(&cluster, || cluster.kubectl(&format!("scale deployment/web --replicas={replicas}")))
    };
    scale(3).quiet();
    scale(0).quiet();
    scale(5).warns(&["3 of 5"]).warns(&["restart"]);
    cluster.pods().are(3, 2);

    restart(&cluster).warns(&["preferred"]);
    cluster.pods().all_run(5);
}

#[test]
fn scaling_a_stateful_set_warns_too() {
    let cluster = cluster_of(3, "mode", "enforce");
    cluster.apply(&stateful_set_named("db", 2).apart(HOSTNAME)).ok();
    cluster.pods().all_run(2);
    cluster.kubectl("scale statefulset/db --replicas=4").warns(&["3 of 4"]);
    cluster.pods().are(3, 1);
}

#[test]
fn a_manifest_that_raises_the_count_past_the_room_starts_one_announced_rollout() {
    let cluster = relaxing(3);
    cluster.apply(&required(2)).ok();
    assert_no_rollout(&cluster, || cluster.apply(&required(3)).quiet());
    cluster.apply(&required(5)).warns(&["preferred"]).warns(&["rollout"]);
    cluster.pods().all_run(5);
    assert_no_rollout(&cluster, || cluster.apply(&required(2)).ok());
}

#[test]
fn an_autoscaled_workload_is_sized_for_its_maximum() {
    let cluster = relaxing(3);
    autoscale(&cluster, 10);
    cluster.apply(&required(1)).warns(&["10", "preferred"]);
    assert_no_rollout(&cluster, || cluster.kubectl("scale deployment/web --replicas=10").quiet());
    cluster.pods().all_run(10);
}

#[test]
fn an_autoscaler_made_later_counts_from_the_next_rollout() {
    let cluster = relaxing(3);
    cluster.apply(&required(1)).ok();
    autoscale(&cluster, 10);
    assert_no_rollout(&cluster, || cluster.apply(&required(1)).ok());
    restart(&cluster).warns(&["10", "preferred"]);
    cluster.pods().all_run(1);
    cluster.kubectl("scale deployment/web --replicas=10").ok();
    cluster.pods().all_run(10);
}

#[test]
fn an_autoscalers_maximum_is_no_reason_to_deny_or_to_bend_node_affinity() {
    let cluster = cluster_of(3, "mode", "enforce");
    cluster.policy("relax", "node-affinity");
    autoscale(&cluster, 10);
    cluster.apply(&required(1).node_term(expression(HOSTNAME, "In", &["n0", "n1"]))).ok();
    cluster.pods().all_run(1);
    cluster.kubectl("scale deployment/web --replicas=3").ok();
    cluster.pods().are(2, 1).only_on(&["n0", "n1"]);
}

/// <https://github.com/kubernetes/autoscaler/issues/4893>
#[test]
fn rules_stay_hard_for_an_elastic_pool_that_can_grow_enough() {
    let new_node = json!({"labels": {"pool": "batch"}, "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}});
    let pool = json!({"name": "batch", "selector": "pool=batch", "maxNodes": 10, "newNode": new_node});
    let options = BerthOptions { config: Some(json!({"elasticPools": [pool]})), ..BerthOptions::default() };
    let cluster = Cluster::with_berth_options(&options);
    cluster.add_nodes(1);
    cluster.policy("node-selector", "pool=batch");
    cluster.policy("mode", "enforce");
    cluster.dry_run(&required(11)).denied(&[]);
    cluster.dry_run(&required(3).request("cpu", "8")).denied(&[]);

    cluster.policy("relax", "anti-affinity");
    assert_eq!(cluster.apply(&required(3)).ok().stderr, "");
    cluster.pods().are(0, 3);
    cluster.add_node(ready_node("batch0").label("pool", "batch"));
    cluster.apply(&required(3).image("app:2")).ok();
    assert_eq!(required_keys(&web(&cluster)), [HOSTNAME]);

    for name in ["batch1", "batch2"] {
        cluster.add_node(ready_node(name).label("pool", "batch"));
    }
    assert_eq!(cluster.pods().all_run(3).nodes(), ["batch0", "batch1", "batch2"]);
}
