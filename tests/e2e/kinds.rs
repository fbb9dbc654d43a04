//! StatefulSets, DaemonSets, Jobs, CronJobs, and workloads that an operator owns.

use serde_json::json;

use crate::fixtures::{
    POOL_A, POOL_B, add_local_volumes, cluster_of, operator_owned, pinned_to_a, placement_fields, record, relaxing,
    required, required_anti_affinity, template, web,
};
use crate::objects::{Edit, HOSTNAME, cron_job, daemon_set_named, job, stateful_set_named, term};

#[test]
fn a_stateful_set_is_relaxed_and_rolls() {
    let cluster = relaxing(2);
    let manifest = stateful_set_named("db", 3).apart(HOSTNAME);
    cluster.apply(&manifest).warns(&["preferred"]);
    assert_eq!(cluster.pods().all_run(3).shape(), [2, 1]);
    let before = template(&cluster.stored(&manifest));
    cluster.apply(&manifest).ok();
    assert_eq!(template(&cluster.stored(&manifest)), before);
    cluster.apply(&manifest.image("app:2")).ok();
    cluster.pods().all_run(3);
}

#[test]
fn a_stateful_set_that_fits_is_not_scoped_and_rolls_without_spare_room() {
    let cluster = relaxing(3);
    cluster.policy("mode", "enforce");
    let manifest = stateful_set_named("db", 3).apart(HOSTNAME);
    cluster.apply(&manifest).quiet();
    cluster.pods().all_run(3);
    assert_eq!(required_anti_affinity(&cluster.stored(&manifest)), [term("db", HOSTNAME)]);
    assert!(!cluster.apply(&manifest.image("app:2")).ok().has_warning(&["stall"]));
    assert_eq!(cluster.pods().all_run(3).shape(), [1, 1, 1]);
}

#[test]
fn a_stateful_sets_volumes_tie_its_replicas_to_their_nodes() {
    let cluster = cluster_of(3, "mode", "enforce");
    let claim = add_local_volumes(&cluster, &["n0", "n1"]);
    let manifest = stateful_set_named("db", 2)
        .spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}));
    cluster.apply(&manifest).ok();
    assert_eq!(cluster.pods().all_run(2).nodes(), ["n0", "n1"]);

    let moved = manifest.pod(json!({"nodeSelector": {HOSTNAME: "n2"}}));
    cluster.apply(&moved).denied(&["PersistentVolume's node affinity"]);
}

#[test]
fn a_daemon_set_gets_the_pin_and_tolerations_but_no_rules_between_replicas() {
    let cluster = pinned_to_a();
    cluster.kubectl("taint node a1 dedicated=batch:NoSchedule").ok();
    cluster.policy("tolerations", "dedicated=batch:NoSchedule");
    cluster.policy("anti-affinity", "pool=required");
    cluster.policy("spread", "hostname=required");
    let manifest = daemon_set_named("agent");
    cluster.apply(&manifest).quiet();
    assert_eq!(cluster.pods().all_run(2).nodes(), POOL_A);

    cluster.policy("node-selector", "pool=b");
    cluster.apply(&manifest).ok();
    assert_eq!(cluster.pods().all_run(2).nodes(), POOL_A);
    cluster.apply(&manifest.image("app:2")).ok();
    assert_eq!(cluster.pods().all_run(2).nodes(), POOL_B);
}

#[test]
fn a_job_is_pinned_and_waits_for_room_with_only_a_warning() {
    let cluster = pinned_to_a();
    cluster.policy("relax", "anti-affinity");
    cluster.policy("mode", "enforce");
    let manifest = job("batch", 3).apart(HOSTNAME);
    cluster.apply(&manifest).warns(&["2 of 3"]);
    cluster.pods().are(2, 1).only_on(POOL_A);
}

#[test]
fn a_jobs_immutable_template_is_never_patched() {
    let cluster = pinned_to_a();
    let manifest = job("batch", 2).pod(json!({"tolerations": [{"key": "own", "operator": "Exists"}]}));
    cluster.policy("tolerations", "first");
    cluster.apply(&manifest).ok();
    let before = template(&cluster.stored(&manifest));
    cluster.policy("node-selector", "pool=b");
    cluster.policy("tolerations", "second");
    cluster.kubectl("label job/batch team=shop").ok();
    cluster.apply(&manifest).ok();
    cluster.apply(&manifest.clone().spec(json!({"parallelism": 3}))).ok();
    assert_eq!(template(&cluster.stored(&manifest)), before);
    cluster.pods().all_run(3).only_on(POOL_A);
}

#[test]
fn a_cron_jobs_jobs_follow_its_pin() {
    let cluster = pinned_to_a();
    let manifest = cron_job("nightly", 3);
    cluster.apply(&manifest).ok();
    cluster.kubectl("create job first --from=cronjob/nightly").ok();
    cluster.pods().all_run(3).only_on(POOL_A);
    cluster.kubectl("delete job first --cascade=foreground").ok();

    cluster.policy("node-selector", "pool=b");
    cluster.apply(&manifest.image("app:2")).ok();
    cluster.kubectl("create job second --from=cronjob/nightly").ok();
    cluster.pods().all_run(3).only_on(POOL_B);
}

/// <https://github.com/Kong/kong-operator/issues/522>
#[test]
fn an_operators_workload_gets_warnings_but_no_changes() {
    let cluster = relaxing(3);
    cluster.policy("tolerations", "spot");
    let manifest = operator_owned(&cluster, required(5));
    cluster.apply(&manifest).warns(&["3 of 5"]);
    assert_eq!(placement_fields(&web(&cluster)), placement_fields(&manifest));
    assert_eq!(record(&web(&cluster)), None);
    cluster.pods().are(3, 2);
}
