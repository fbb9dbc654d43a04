//! Updates that old pods would stall: they complete, or the warning names a remedy that works.

use serde_json::{Value, json};

use crate::fixtures::{
    add_spare_nodes, cluster_of, placement_fields, plain, preferred, relaxing, required, required_keys, scoped, web,
};
use crate::harness::{Cluster, Output};
use crate::objects::{Edit, HOSTNAME, expression};

/// What runs on three nodes, and an update that stalls there without Berth.
fn stalling_updates() -> [(Value, Value); 6] {
    [
        (required(3), required(3).image("app:2")),
        (required(3), preferred(3)),
        (required(3), preferred(5)),
        (required(2), preferred(5)),
        (required(3), scoped(3).image("app:2")),
        (required(3), required(5).image("app:2")),
    ]
}

fn replicas(workload: &Value) -> usize {
    workload["spec"]["replicas"].as_u64().unwrap() as usize
}

/// The update with the strategy that the warnings recommend.
#[track_caller]
fn with_remedy(update: Value, output: &Output) -> Value {
    let advice = output.warnings().join("\n");
    let number = advice.split("maxUnavailable").skip(1).find_map(|rest| {
        let words = rest.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
        words.take(4).find_map(|word| word.parse::<u32>().ok().filter(|pods| *pods > 0))
    });
    match number {
        Some(pods) => update.max_unavailable(pods),
        None if advice.contains("Recreate") => update.spec(json!({"strategy": {"type": "Recreate"}})),
        None => panic!("no remedy in {output:#?}"),
    }
}

/// Runs the workload in a new namespace that opts in only afterwards.
fn run_before_berth(cluster: &mut Cluster, workload: &Value, relax: &str) {
    cluster.enter_new_namespace();
    cluster.apply(workload).quiet();
    cluster.pods().all_run(replicas(workload));
    cluster.policy("relax", relax);
}

#[test]
fn with_berth_from_the_start_every_update_completes_over_all_nodes() {
    let mut cluster = relaxing(3);
    let others = [(required(3), preferred(5).max_unavailable(3)), (scoped(3), scoped(3).image("app:2"))];
    for (running, update) in stalling_updates().into_iter().chain(others) {
        cluster.enter_new_namespace();
        cluster.policy("relax", "anti-affinity");
        cluster.apply(&running).ok();
        cluster.pods().all_run(replicas(&running));
        assert!(!cluster.apply(&update).ok().has_warning(&["stall"]));
        let pods = cluster.pods().all_run(replicas(&update));
        // A preference also counts the old pods, so it can leave a node out.
        let least_nodes = if required_keys(&web(&cluster)).is_empty() { 2 } else { 3 };
        assert!(pods.nodes().len() >= least_nodes, "{pods:#?}");
    }
}

#[test]
fn where_berth_came_later_the_warning_names_a_remedy_that_works() {
    let mut cluster = relaxing(3);
    for (running, update) in stalling_updates() {
        run_before_berth(&mut cluster, &running, "anti-affinity");
        let preview = cluster.dry_run(&update).warns(&["stall"]);
        assert_eq!(required_keys(&preview.json()), required_keys(&update), "a rewrite that stalls too is no help");
        cluster.apply(&with_remedy(update.clone(), &preview)).ok();
        cluster.pods().all_run(replicas(&update));
    }
}

/// <https://github.com/kubernetes/kubernetes/issues/116891>
#[test]
fn a_rollout_that_will_stall_is_foreseen_at_creation() {
    let mut cluster = cluster_of(3, "mode", "mutate");
    let created = cluster.apply(&required(3)).warns(&["rollout", "stall"]);
    cluster.pods().all_run(3);
    let update = required(3).image("app:2");
    cluster.apply(&update).warns(&["stall"]);
    cluster.pods().stalled();
    cluster.apply(&with_remedy(update, &created)).ok();
    cluster.pods().all_run(3);

    // With four replicas the default strategy lets one pod go first.
    cluster.enter_new_namespace();
    cluster.policy("mode", "mutate");
    add_spare_nodes(&cluster, 1);
    cluster.apply(&required(4)).quiet();
    cluster.pods().all_run(4);
    assert!(!cluster.apply(&required(4).image("app:2")).ok().has_warning(&["stall"]));
    cluster.pods().all_run(4);
    assert_eq!(placement_fields(&web(&cluster)), placement_fields(&required(4)));
}

/// <https://github.com/kubernetes/kubernetes/issues/103584>
#[test]
fn dropping_the_rule_is_not_passed_off_as_a_fix() {
    let mut cluster = relaxing(1);
    run_before_berth(&mut cluster, &required(1), "anti-affinity");
    let applied = cluster.apply(&plain(1)).warns(&["stall"]).warns(&["old"]);
    cluster.pods().stalled();
    cluster.apply(&with_remedy(plain(1), &applied)).ok();
    cluster.pods().all_run(1);
}

/// <https://github.com/longhorn/longhorn/issues/13546>
#[test]
fn tightening_a_rule_is_simulated_first() {
    let mut cluster = relaxing(1);
    let (soft, hard) = (preferred(3).max_unavailable(1), required(3).max_unavailable(1));
    run_before_berth(&mut cluster, &soft, "spread");
    cluster.apply(&hard).warns(&["stall"]);
    cluster.pods().stalled();

    run_before_berth(&mut cluster, &soft, "anti-affinity");
    cluster.apply(&hard).warns(&["preferred"]);
    cluster.pods().all_run(3);
}

#[test]
fn max_unavailable_is_raised_by_the_least_that_ends_a_stall() {
    let mut cluster = relaxing(3);
    run_before_berth(&mut cluster, &required(3), "max-unavailable");
    cluster.apply(&required(3).image("app:2")).warns(&["maxUnavailable"]);
    assert_eq!(cluster.pods().all_run(3).shape(), [1, 1, 1]);
    let stored = web(&cluster);
    assert_eq!(stored["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 1);
    assert_eq!(required_keys(&stored), [HOSTNAME]);
    // At these counts Berth would take the raise back, but a Scale cannot be patched.
    for replicas in [1, 0] {
        cluster.kubectl(&format!("scale deployment/web --replicas={replicas}")).ok();
    }
}

#[test]
fn max_unavailable_is_not_raised_past_a_budget_or_the_last_pod() {
    let mut cluster = relaxing(3);
    run_before_berth(&mut cluster, &required(3), "max-unavailable");
    cluster.kubectl("create poddisruptionbudget web --selector=app=web --min-available=3").ok();
    cluster.apply(&required(3).image("app:2")).warns(&["stall"]);
    assert_eq!(cluster.pods().stalled().old(), 3);

    let single = required(1).node_term(expression(HOSTNAME, "In", &["n0"]));
    run_before_berth(&mut cluster, &single, "max-unavailable");
    cluster.apply(&single.image("app:2")).warns(&["stall"]);
    assert_eq!(cluster.pods().stalled().old(), 1);
}
