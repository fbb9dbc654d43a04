//! What Kubernetes does without Berth: the problems that the other tests show solved.

use serde_json::{Value, json};

use crate::fixtures::{add_local_volumes, plain, preferred, required, scoped};
use crate::harness::{Cluster, wait_until};
use crate::objects::{Edit, HOSTNAME, daemon_set_named, job, stateful_set_named, term};

/// Three nodes that run this workload in full.
fn running(workload: &Value) -> Cluster {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(3);
    cluster.apply(workload).ok();
    assert_eq!(cluster.pods().pending(), 0);
    cluster
}

#[test]
fn required_anti_affinity_leaves_the_extra_replicas_pending() {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(3);
    cluster.apply(&required(5)).ok();
    let pods = cluster.pods().are(3, 2);
    let refusal = pods.0.iter().find_map(|pod| pod.refusal.as_ref()).unwrap();
    assert!(refusal.contains("3 node(s) didn't match pod anti-affinity rules"), "{refusal}");
}

#[test]
fn preferred_anti_affinity_runs_them_all() {
    assert_eq!(running(&preferred(5)).pods().all_run(5).shape(), [2, 2, 1]);
}

#[test]
fn old_pods_stall_every_rewrite_of_the_template() {
    let cluster = running(&required(3));
    for update in [required(3).image("app:2"), preferred(3), scoped(3).image("app:2"), preferred(5)] {
        cluster.apply(&update).ok();
        assert_eq!(cluster.pods().stalled().old(), 3);
    }
}

/// It is a race, which the old ReplicaSet loses once in a long while.
#[test]
fn the_old_replica_set_takes_the_free_node_first() {
    let stalls = |_| {
        let cluster = running(&required(2));
        cluster.apply(&preferred(5)).ok();
        let pods = cluster.pods();
        pods.old() == 3 && pods.pending() > 0
    };
    assert!((0..4).any(stalls));
}

#[test]
fn a_large_max_unavailable_ends_the_stall() {
    let cluster = running(&required(3));
    cluster.apply(&preferred(5).max_unavailable(3)).ok();
    cluster.pods().all_run(5);
}

#[test]
fn pods_scoped_to_their_revision_do_not_repel_the_next_one() {
    let cluster = running(&scoped(3));
    cluster.apply(&scoped(3).image("app:2")).ok();
    assert_eq!(cluster.pods().all_run(3).shape(), [1, 1, 1]);
    cluster.apply(&preferred(5)).ok();
    cluster.pods().all_run(5);
}

#[test]
fn the_control_plane_runs_every_kind_after_its_api_server_restarts() {
    let cluster = running(&stateful_set_named("db", 2));
    cluster.plane.restart_api_server();
    for workload in [stateful_set_named("db", 3).image("app:2"), daemon_set_named("agent"), job("once", 2)] {
        cluster.apply(&workload).ok();
    }
    cluster.pods().all_run(3 + 3 + 2);
}

/// The pod says Unschedulable all through its binding, and a replacement would find the node full.
#[test]
fn a_pod_refused_before_its_claim_exists_runs_once_it_does() {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(1);
    let spec = add_local_volumes(&cluster, &["n0"]);
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    cluster.apply(&plain(1).request("cpu", "3").pod(volumes)).ok();
    cluster.pods().are(0, 1);

    let metadata = json!({"name": "data", "namespace": cluster.namespace});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
    cluster.api().create(&claim);
    wait_until("the scheduler to pick the volume", || cluster.stored(&claim)["status"]["phase"] == "Bound");
    cluster.pods().all_run(1);
}

/// The undo owns the whole constraint, and the apply takes over and then removes only the field that differs.
#[test]
fn server_side_apply_cannot_drop_a_spread_constraint_that_an_undo_brought_back() {
    let with_skew = |skew: u32| {
        let soft = term("web", HOSTNAME).with(json!({"maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway"}));
        stateful_set_named("web", 1).spreads(soft)
    };
    let (cluster, without) = (Cluster::without_berth(), stateful_set_named("web", 1));
    cluster.add_nodes(1);
    let apply = |manifest: &Value| {
        let output = cluster.submit("apply --server-side --force-conflicts", manifest);
        wait_until("the controller to see it", || {
            let stored = cluster.stored(manifest);
            stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
        });
        output
    };
    apply(&with_skew(2)).ok();
    apply(&without).ok();
    cluster.kubectl("rollout undo statefulset/web").ok();
    apply(&with_skew(1)).ok();
    let refusal = apply(&without).stderr;
    assert!(refusal.contains("maxSkew: Invalid value: 0"), "{refusal}");
}
