//! What each mode does with a verdict, and that verdicts follow the cluster.

use serde_json::json;

use crate::fixtures::{
    cluster_of, pinned_to_a, placement_fields, plain, record, relaxing, required, required_keys, restart, template,
    toleration_keys, web,
};
use crate::harness::Cluster;
use crate::objects::{Edit, HOSTNAME, deployment_named};

/// <https://github.com/argoproj/argo-cd/issues/17572>
#[test]
fn a_dry_run_gives_the_real_answer_and_stores_nothing() {
    let cluster = relaxing(3);
    cluster.policy("tolerations", "spot");
    let dry = cluster.dry_run(&required(9)).warns(&["preferred"]);
    cluster.kubectl("get deployment/web").exits(1);

    let real = cluster.apply(&required(9)).ok();
    assert_eq!(dry.warnings(), real.warnings());
    let stored = web(&cluster);
    assert_eq!(template(&dry.json()), template(&stored));
    assert_eq!(record(&dry.json()), Some(record(&stored).unwrap()));
}

/// <https://github.com/argoproj/argo-cd/issues/19800>
#[test]
fn a_server_side_diff_of_an_applied_manifest_is_empty() {
    let cluster = pinned_to_a();
    cluster.policy("relax", "anti-affinity");
    cluster.submit("apply --server-side", &required(5)).ok();
    cluster.pods().all_run(5);
    cluster.submit("diff --server-side", &required(5)).ok();
}

#[test]
fn a_namespace_that_did_not_opt_in_or_is_off_passes_untouched() {
    let cluster = Cluster::with_berth();
    cluster.add_nodes(3);
    let unannotated = cluster.dry_run(&required(5)).quiet().json();
    cluster.policy("relax", "anti-affinity");
    cluster.policy("mode", "off");
    cluster.apply(&required(5)).quiet();
    for workload in [unannotated, web(&cluster)] {
        assert_eq!(placement_fields(&workload), placement_fields(&required(5)));
        assert_eq!(record(&workload), None);
    }
    cluster.pods().are(3, 2);
}

#[test]
fn a_taint_or_a_cordon_changes_the_next_answer() {
    let cluster = relaxing(3);
    let stays_required = || !required_keys(&cluster.dry_run(&required(3)).ok().json()).is_empty();
    assert!(stays_required());
    for (change, undo) in [("taint node n0 broken:NoSchedule", "taint node n0 broken-"), ("cordon n1", "uncordon n1")] {
        cluster.kubectl(change).ok();
        assert!(!stays_required(), "after {change}");
        cluster.kubectl(undo).ok();
        assert!(stays_required(), "after {undo}");
    }
}

#[test]
fn other_namespaces_pods_take_room_but_are_not_named() {
    let mut cluster = cluster_of(2, "mode", "off");
    cluster.apply(&deployment_named("neighbour", 2).request("memory", "10Gi")).ok();
    cluster.pods().all_run(2);
    cluster.enter_new_namespace();
    cluster.policy("mode", "mutate");
    let applied = cluster.apply(&plain(4).request("memory", "4Gi")).warns(&["2 of 4", "2 Insufficient memory"]);
    assert!(!applied.has_warning(&["neighbour"]));
    cluster.pods().are(2, 2);
}

#[test]
fn enforce_denies_with_the_schedulers_reasons() {
    let cluster = cluster_of(3, "mode", "enforce");
    cluster.kubectl("taint node n0 broken:NoSchedule").ok();
    let reasons = ["1 node(s) had untolerated taint", "2 node(s) didn't match pod anti-affinity rules"];
    cluster.apply(&required(3)).denied(&reasons);
    cluster.kubectl("get deployment/web").exits(1);

    cluster.policy("relax", "anti-affinity");
    cluster.apply(&required(3)).warns(&["preferred"]);
    cluster.pods().all_run(3);
}

#[test]
fn enforce_lets_a_hotfix_a_restart_and_a_rollback_through() {
    let cluster = cluster_of(3, "mode", "enforce");
    let workload = required(3).max_unavailable(2);
    cluster.apply(&workload).ok();
    cluster.pods().all_run(3);
    cluster.remove_node("n2");
    cluster.pods().are(2, 1);

    cluster.apply(&workload.clone().image("app:2")).warns(&["2 of 3"]);
    cluster.pods().are(2, 1);
    restart(&cluster).ok();
    cluster.pods().are(2, 1);
    cluster.kubectl("rollout undo deployment/web").ok();
    cluster.pods().are(2, 1);
    cluster.apply(&workload.request("cpu", "64")).denied(&["Insufficient cpu"]);
}

#[test]
fn warn_says_what_would_change_and_changes_nothing() {
    let cluster = relaxing(3);
    cluster.policy("tolerations", "spot");
    cluster.policy("mode", "warn");
    cluster.apply(&required(5)).warns(&["would", "anti-affinity"]);
    assert_eq!(placement_fields(&web(&cluster)), placement_fields(&required(5)));
    assert_eq!(record(&web(&cluster)), None);
    cluster.pods().are(3, 2);
}

#[test]
fn what_cannot_be_known_is_injected_but_neither_denied_nor_relaxed() {
    let cluster = relaxing(3);
    cluster.policy("tolerations", "spot");
    cluster.policy("mode", "enforce");
    let workload = required(5).pod(json!({"schedulerName": "custom"}));
    let stored = cluster.dry_run(&workload).warns(&["custom"]).json();
    assert_eq!(required_keys(&stored), [HOSTNAME]);
    assert_eq!(toleration_keys(&stored), ["spot"]);
}

#[test]
fn replicas_that_fit_by_preemption_are_admitted() {
    let cluster = cluster_of(2, "mode", "enforce");
    cluster.apply(&deployment_named("filler", 2).request("cpu", "3")).ok();
    cluster.pods().all_run(2);
    cluster.apply(&plain(2).request("cpu", "3")).denied(&["Insufficient cpu"]);

    cluster.kubectl("create priorityclass urgent --value=1000").ok();
    cluster.apply(&plain(2).request("cpu", "3").pod(json!({"priorityClassName": "urgent"}))).ok();
    cluster.pods().of("web").all_run(2);
}
