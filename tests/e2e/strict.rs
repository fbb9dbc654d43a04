//! In a strict namespace the pin is isolation: no Pod goes round it.

use serde_json::json;

use crate::fixtures::{POOL_A, POOL_B, assert_no_rollout, operator_owned, pinned_to_a, plain};
use crate::harness::{Cluster, wait_until};
use crate::objects::{Edit, HOSTNAME, bare_pod, expression};
use crate::other_webhook::OtherWebhook;

fn strict() -> Cluster {
    let cluster = pinned_to_a();
    cluster.kubectl(&format!("label namespace {} berth.dev/strict=true", cluster.namespace)).ok();
    let probe = bare_pod("probe").in_namespace(&cluster.namespace);
    wait_until("the API server to see the label", || {
        cluster.api().post(&probe, "?dryRun=All").body["spec"]["affinity"].is_object()
    });
    cluster
}

#[test]
fn elsewhere_a_bare_pod_goes_round_the_pin() {
    let cluster = pinned_to_a();
    cluster.apply(&bare_pod("bare").node_term(expression("pool", "In", &["b"]))).quiet();
    cluster.pods().all_run(1).only_on(POOL_B);
}

/// <https://github.com/linode/apl-core/issues/1549>
#[test]
fn pins_and_tolerations_reach_bare_pods_and_an_operators_pods() {
    let cluster = strict();
    cluster.kubectl("taint node a0 a1 dedicated=batch:NoSchedule").ok();
    cluster.policy("tolerations", "dedicated=batch:NoSchedule");
    cluster.apply(&bare_pod("bare").node_term(expression("pool", "In", &["a", "b"]))).ok();
    cluster.apply(&operator_owned(&cluster, plain(3))).ok();
    cluster.pods().all_run(4).only_on(POOL_A);
}

/// <https://github.com/kubernetes/kubernetes/issues/59366>
#[test]
fn neither_a_node_name_nor_skipping_escapes_the_pin() {
    let cluster = strict();
    cluster.apply(&bare_pod("outside").pod(json!({"nodeName": "b0"}))).denied(&["b0"]);
    cluster.apply(&bare_pod("inside").pod(json!({"nodeName": "a0"}))).ok();
    let skipping = bare_pod("skipping").annotation("berth.dev/skip", "true");
    cluster.kubectl("cordon a0 a1").ok();
    cluster.apply(&skipping).ok();
    cluster.pods().are(1, 1).only_on(&["a0"]);
}

#[test]
fn a_later_webhook_cannot_take_the_pin_off() {
    let cluster = strict();
    let unpin = json!([{"op": "add", "path": "/spec/affinity", "value": {}}]);
    let _other = OtherWebhook::register(&cluster, "pods", &unpin);
    cluster.apply(&bare_pod("bare")).denied(&["berth.dev"]);
}

#[test]
fn what_the_api_server_adds_to_a_pod_is_not_held_against_it() {
    let cluster = strict();
    let others = json!({"matchExpressions": [{"key": "tenant", "operator": "Exists"}]});
    let term = json!({"labelSelector": others, "mismatchLabelKeys": ["tenant"], "topologyKey": HOSTNAME});
    let isolation = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    cluster.policy("affinity", &isolation.to_string());
    let whitelist = r#"scheduler.alpha.kubernetes.io/tolerationsWhitelist=[{"key":"spot"}]"#;
    cluster.kubectl(&format!("annotate namespace {} {whitelist}", cluster.namespace)).ok();
    let scheduling = json!({"tolerations": [{"key": "sandbox", "operator": "Exists"}]});
    cluster.api().create(&json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"}, "handler": "a", "scheduling": scheduling}));
    let pod = bare_pod("bare").pod(json!({"runtimeClassName": "sandbox"}));
    cluster.apply(&pod.with(json!({"metadata": {"labels": {"tenant": "a"}}}))).ok();
    cluster.pods().all_run(1).only_on(POOL_A);
}

#[test]
fn a_pod_that_carries_its_workloads_earlier_pin_has_it_replaced() {
    let cluster = strict();
    cluster.apply(&plain(3)).ok();
    cluster.pods().all_run(3).only_on(POOL_A);
    cluster.policy("node-selector", "pool=b");
    assert_no_rollout(&cluster, || cluster.kubectl("delete pods --all").ok());
    cluster.pods().all_run(3).only_on(POOL_B);
}

#[test]
fn a_running_pod_can_still_be_edited_after_the_pin_moves() {
    let cluster = strict();
    cluster.apply(&bare_pod("bare")).ok();
    cluster.pods().all_run(1);
    cluster.policy("node-selector", "pool=b");
    cluster.kubectl("label pod/bare team=shop").quiet();
    cluster.pods().all_run(1).only_on(POOL_A);
}
