//! Which required rules bend when a new workload does not fit, and which never do.

use serde_json::json;

use crate::fixtures::{
    POOL_A, cluster_of, pinned_to_a, plain, pod_spec, relaxing, required, required_keys, restart, web,
};
use crate::harness::items;
use crate::objects::{Edit, HOSTNAME, ZONE, deployment_named, expression, ready_node, term};

#[test]
fn nine_replicas_run_evenly_on_three_nodes_and_kubectl_says_why() {
    let cluster = relaxing(3);
    cluster.apply(&required(9)).warns(&["9 replicas", "3 nodes", "anti-affinity", HOSTNAME, "preferred"]);
    assert_eq!(cluster.pods().all_run(9).shape(), [3, 3, 3]);
}

#[test]
fn a_rule_that_fits_stays_required() {
    let cluster = relaxing(3);
    cluster.apply(&required(3)).quiet();
    assert_eq!(cluster.pods().all_run(3).shape(), [1, 1, 1]);
    assert_eq!(required_keys(&web(&cluster)), [HOSTNAME]);
}

#[test]
fn a_tainted_node_does_not_count_as_room() {
    let cluster = relaxing(3);
    cluster.add_node(ready_node("tainted").taint("dedicated", "db", "NoSchedule"));
    cluster.apply(&required(4)).warns(&["3 nodes", "preferred"]);
    assert_eq!(cluster.pods().all_run(4).nodes(), ["n0", "n1", "n2"]);
}

#[test]
fn nothing_bends_when_a_node_selector_is_what_blocks() {
    let cluster = cluster_of(3, "relax", "anti-affinity,node-affinity");
    let workload = required(5).pod(json!({"nodeSelector": {"disktype": "ssd"}}));
    cluster.apply(&workload).warns(&["3 node(s) didn't match Pod's node affinity/selector"]);
    cluster.pods().are(0, 5);
    assert_eq!(required_keys(&web(&cluster)), [HOSTNAME]);
}

#[test]
fn only_the_term_that_blocks_bends() {
    let cluster = relaxing(0);
    for index in 0..6 {
        cluster.add_node(ready_node(&format!("n{index}")).label(ZONE, &format!("z{}", index % 3)));
    }
    cluster.apply(&required(5).apart(ZONE)).warns(&[ZONE, "preferred"]);
    assert_eq!(cluster.pods().all_run(5).shape(), [1; 5]);
    assert_eq!(required_keys(&web(&cluster)), [HOSTNAME]);
}

#[test]
fn anti_affinity_can_become_a_hard_spread_unless_a_full_node_would_cap_the_others() {
    let mut cluster = relaxing(3);
    cluster.policy("relax-to", "spread");
    cluster.apply(&required(7)).warns(&["spread"]);
    assert_eq!(cluster.pods().all_run(7).shape(), [3, 2, 2]);
    let stored = web(&cluster);
    let constraints = items(&pod_spec(&stored)["topologySpreadConstraints"]);
    assert_eq!(constraints.iter().filter(|entry| entry["whenUnsatisfiable"] == "DoNotSchedule").count(), 1);

    cluster.enter_new_namespace();
    cluster.policy("relax", "anti-affinity");
    cluster.policy("relax-to", "spread");
    cluster.add_node(ready_node("small").allocatable(json!({"pods": "1"})));
    cluster.apply(&required(9)).warns(&["preferred"]);
    cluster.pods().all_run(9);
}

/// <https://github.com/kubernetes/kubernetes/issues/116118>
#[test]
fn a_spread_that_counts_a_tainted_node_is_foreseen_relaxed_or_avoided() {
    let mut cluster = cluster_of(3, "mode", "mutate");
    cluster.add_node(ready_node("control").taint("node-role.kubernetes.io/control-plane", "", "NoSchedule"));
    cluster.apply(&plain(7).spread(HOSTNAME)).warns(&["3 of 7"]);
    cluster.pods().are(3, 4);

    cluster.enter_new_namespace();
    cluster.policy("relax", "spread");
    cluster.apply(&plain(7).spread(HOSTNAME)).warns(&["spread"]);
    cluster.pods().all_run(7);

    cluster.enter_new_namespace();
    cluster.policy("spread", "hostname=required");
    cluster.apply(&plain(7)).quiet();
    assert_eq!(cluster.pods().all_run(7).shape(), [3, 2, 2]);
}

#[test]
fn anti_affinity_to_other_workloads_bends_only_by_its_own_name() {
    let cluster = relaxing(2);
    cluster.apply(&deployment_named("db", 2).apart(HOSTNAME).annotation("berth.dev/relax", "none")).ok();
    cluster.pods().all_run(2);
    let workload = plain(2).avoids(term("db", HOSTNAME));
    cluster.apply(&workload).warns(&["anti-affinity"]);
    cluster.pods().of("web").are(0, 2);

    cluster.policy("relax", "foreign-anti-affinity");
    cluster.apply(&workload.image("app:2")).warns(&["preferred"]);
    cluster.pods().of("web").all_run(2);
}

#[test]
fn the_authors_node_and_pod_affinity_bend_but_the_pin_does_not() {
    let cluster = pinned_to_a();
    cluster.policy("relax", "node-affinity,pod-affinity");
    let workload = plain(4).node_term(expression("pool", "In", &["b"])).follows(term("absent", HOSTNAME));
    cluster.apply(&workload).warns(&["preferred"]);
    cluster.pods().all_run(4).only_on(POOL_A);
}

#[test]
fn a_workload_can_narrow_what_bends_but_not_widen_it() {
    let mut cluster = relaxing(3);
    cluster.apply(&required(5).annotation("berth.dev/relax", "none")).warns(&["3 of 5"]);
    cluster.pods().are(3, 2);

    cluster.enter_new_namespace();
    cluster.policy("relax", "spread");
    cluster.apply(&required(5).annotation("berth.dev/relax", "anti-affinity")).warns(&["3 of 5"]);
    cluster.pods().are(3, 2);
}

/// <https://github.com/kubernetes/kubernetes/issues/88809>
#[test]
fn replicas_piled_up_by_a_drain_part_again_at_the_next_rollout() {
    let cluster = relaxing(3);
    cluster.apply(&required(3)).ok();
    cluster.pods().all_run(3);
    cluster.kubectl("cordon n1 n2").ok();
    // The scheduler counts no event for a cordon, but gets this one after it.
    cluster.plane.shown_to_scheduler("NodeUpdateNodeLabel", || drop(cluster.kubectl("label node n2 drained=yes").ok()));
    cluster.evict("n1");
    cluster.evict("n2");
    cluster.apply(&required(3)).ok();
    cluster.pods().are(1, 2);

    restart(&cluster).warns(&["preferred"]);
    assert_eq!(cluster.pods().all_run(3).shape(), [3]);

    cluster.kubectl("uncordon n1 n2").ok();
    restart(&cluster).warns(&["required"]);
    assert_eq!(cluster.pods().all_run(3).shape(), [1, 1, 1]);
}
