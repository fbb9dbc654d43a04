//! Relaxing a running workload whose pods stay unschedulable, with two replicas of Berth at work.

use serde_json::{Value, json};

use crate::fixtures::{add_spare_nodes, assert_no_rollout, required, required_keys, template, web};
use crate::harness::{BerthOptions, Cluster, wait_for};
use crate::objects::{Edit, HOSTNAME, ready_node, stateful_set_named};

fn repairing() -> Cluster {
    let cluster = Cluster::with_berth_options(&BerthOptions { replicas: 2, repair: true, ..BerthOptions::default() });
    cluster.add_nodes(3);
    opt_in(&cluster);
    cluster
}

fn opt_in(cluster: &Cluster) {
    cluster.policy("relax", "anti-affinity");
    cluster.policy("repair", "2s");
}

/// What Berth's Events about a workload say.
fn events(cluster: &Cluster, workload: &Value) -> Vec<String> {
    let all = cluster.api().list(&format!("/apis/events.k8s.io/v1/namespaces/{}/events", cluster.namespace));
    let is_berths = |event: &&Value| event["reportingController"].as_str().is_some_and(|name| name.contains("berth"));
    let own = all.iter().filter(is_berths).filter(|event| event["regarding"]["name"] == workload.name());
    own.map(|event| event["note"].as_str().unwrap().to_string()).collect()
}

/// Leaves the pending pods alone meanwhile, since replacing them would restart Berth's clock.
fn wait_for_repair(cluster: &Cluster, workload: &Value) {
    wait_for("a repair and its Event", || {
        let stored = cluster.stored(workload);
        let is_relaxed = required_keys(&stored).is_empty() && !template(&stored).to_string().contains("DoNotSchedule");
        let is_done = is_relaxed && !events(cluster, workload).is_empty();
        is_done.then_some(()).ok_or_else(|| format!("{stored:#}"))
    });
}

/// Has Berth repair a workload that got stuck later, to show that it has passed over the earlier ones.
fn let_repair_pass(cluster: &mut Cluster) {
    let own = cluster.enter_new_namespace();
    opt_in(cluster);
    cluster.apply(&required(1)).ok();
    cluster.kubectl("scale deployment/web --replicas=8").ok();
    wait_for_repair(cluster, &required(1));
    cluster.namespace = own;
}

#[test]
fn a_scaled_workload_is_repaired_once_and_its_author_meets_no_conflict() {
    let mut cluster = repairing();
    let manifest = required(1).spec(json!({"replicas": null}));
    cluster.submit("apply --server-side", &manifest).ok();
    cluster.kubectl("scale deployment/web --replicas=5").ok();
    wait_for_repair(&cluster, &manifest);
    cluster.pods().all_run(5);

    add_spare_nodes(&cluster, 3);
    let_repair_pass(&mut cluster);
    assert_eq!(cluster.replica_sets().len(), 2);
    assert_eq!(events(&cluster, &manifest).len(), 1);
    assert_no_rollout(&cluster, || cluster.submit("apply --server-side", &manifest).ok());
}

#[test]
fn a_lost_node_is_repaired() {
    let cluster = repairing();
    cluster.apply(&required(3)).ok();
    cluster.pods().all_run(3);
    cluster.remove_node("n2");
    wait_for_repair(&cluster, &required(3));
    cluster.pods().all_run(3);
}

#[test]
fn nothing_is_repaired_unasked_too_early_or_in_vain() {
    let mut cluster = repairing();
    let cases = [("", required(3)), ("1h", required(3)), ("2s", required(3).request("cpu", "3"))];
    let stuck = cases.map(|(delay, workload)| {
        cluster.enter_new_namespace();
        cluster.policy("relax", "anti-affinity");
        cluster.policy("repair", delay);
        cluster.apply(&workload).ok();
        cluster.kubectl("scale deployment/web --replicas=4").ok();
        cluster.pods().are(3, 1);
        (cluster.namespace.clone(), web(&cluster)["metadata"]["generation"].clone())
    });
    let_repair_pass(&mut cluster);
    for (namespace, generation) in stuck {
        cluster.namespace = namespace;
        assert_eq!(web(&cluster)["metadata"]["generation"], generation);
    }
}

#[test]
fn a_parallel_stateful_set_is_repaired_and_an_ordered_one_only_gets_advice() {
    let mut cluster = repairing();
    // The tainted node's empty domain caps the others at one pod each. Unlike anti-affinity, old pods do not enforce that.
    cluster.add_node(ready_node("tainted").taint("dedicated", "db", "NoSchedule"));
    cluster.policy("relax", "spread");
    let ordered = stateful_set_named("ordered", 3).spread(HOSTNAME);
    let parallel = stateful_set_named("parallel", 3).spread(HOSTNAME).spec(json!({"podManagementPolicy": "Parallel"}));
    cluster.apply(&ordered).ok();
    cluster.apply(&parallel).ok();
    cluster.pods().all_run(6);
    let before = template(&cluster.stored(&ordered));
    cluster.kubectl("scale statefulset/ordered statefulset/parallel --replicas=4").ok();

    wait_for_repair(&cluster, &parallel);
    let advice = wait_for("an Event", || events(&cluster, &ordered).pop().ok_or_else(String::new));
    assert!(advice.to_lowercase().contains("delete"), "{advice}");
    let_repair_pass(&mut cluster);
    assert_eq!(template(&cluster.stored(&ordered)), before);
    let pods = cluster.pods();
    pods.of("ordered").are(3, 1);
    pods.of("parallel").all_run(4);
}
