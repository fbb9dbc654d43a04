//! The record on a workload is all that Berth remembers, and anyone can edit it.

use serde_json::{Value, json};

use crate::fixtures::{
    POOL_A, POOL_B, RECORD, add_spare_nodes, assert_no_duplicates, assert_no_rollout, pinned_to_a, plain, pod_spec,
    record, relaxing, required, required_keys, restart, toleration_keys, web,
};
use crate::harness::{BerthOptions, Cluster};
use crate::objects::{Edit, HOSTNAME};

fn set_record(cluster: &Cluster, value: &Value) {
    let path = format!("/apis/apps/v1/namespaces/{}/deployments/web", cluster.namespace);
    cluster.catch_up();
    cluster.api().patch(&path, &json!({"metadata": {"annotations": {RECORD: value}}}));
}

#[test]
fn a_missing_stale_or_garbled_record_starts_no_rollout() {
    let cluster = pinned_to_a();
    cluster.policy("relax", "anti-affinity");
    cluster.apply(&required(2)).ok();
    cluster.pods().all_run(2);
    let stale = json!(record(&web(&cluster)).unwrap());
    cluster.policy("node-selector", "pool=b");
    let manifest = required(3).image("app:2");
    cluster.apply(&manifest).ok();
    cluster.pods().all_run(3).only_on(POOL_B);

    for value in [Value::Null, stale, json!("{not json"), json!(r#"{"version":99}"#), json!("[]")] {
        assert_no_rollout(&cluster, || set_record(&cluster, &value));
        assert_no_rollout(&cluster, || cluster.apply(&manifest).ok());
    }
    restart(&cluster).ok();
    cluster.pods().all_run(3).only_on(POOL_B);
    assert_no_duplicates(pod_spec(&web(&cluster)));
}

#[test]
fn a_record_from_a_more_generous_namespace_grants_nothing() {
    let mut cluster = pinned_to_a();
    let strict = cluster.enter_new_namespace();
    for (key, value) in [("node-selector", "pool=b"), ("tolerations", "dedicated"), ("relax", "anti-affinity")] {
        cluster.policy(key, value);
    }
    cluster.apply(&required(3)).warns(&["preferred"]);
    let forged = record(&web(&cluster)).unwrap().to_string();

    cluster.namespace = strict;
    let manifest = required(3).max_unavailable(3).annotation(RECORD, &forged);
    for image in ["app:1", "app:1", "app:2"] {
        cluster.apply(&manifest.clone().image(image)).ok();
        cluster.pods().are(2, 1).only_on(POOL_A);
        assert!(toleration_keys(&web(&cluster)).is_empty());
        assert_eq!(required_keys(&web(&cluster)), [HOSTNAME]);
    }
}

#[test]
fn editing_the_pin_out_puts_it_back() {
    let cluster = pinned_to_a();
    cluster.apply(&plain(4)).ok();
    let removal = r#"patch deployment/web --type=json -p [{"op":"remove","path":"/spec/template/spec/affinity"}]"#;
    assert_no_rollout(&cluster, || cluster.kubectl(removal).ok());
    cluster.pods().all_run(4).only_on(POOL_A);
}

#[test]
fn a_restarted_berth_and_a_second_replica_give_the_same_template() {
    let mut cluster = relaxing(3);
    cluster.apply(&required(5)).warns(&["preferred"]);
    add_spare_nodes(&cluster, 3);
    cluster.berth().restart();
    assert_no_rollout(&cluster, || cluster.apply(&required(5)).ok());

    cluster.install_berth(&BerthOptions { replicas: 2, ..BerthOptions::default() });
    for resting in 0..2 {
        assert!(cluster.berth().replicas[resting].stop().success());
        assert_no_rollout(&cluster, || cluster.apply(&required(5)).ok());
        cluster.berth().replicas[resting].respawn();
        cluster.berth().wait_until_serving();
    }
}

#[test]
fn a_template_that_lost_its_changes_while_berth_was_off_gets_them_back() {
    let mut cluster = relaxing(3);
    cluster.apply(&required(5)).ok();
    cluster.pods().all_run(5);
    cluster.uninstall_berth();
    cluster.apply(&required(5)).ok();
    cluster.pods().stalled();

    cluster.install_berth(&BerthOptions::default());
    // A client-side apply of the same manifest finds no difference, and so sends nothing.
    cluster.kubectl("annotate deployment/web touched=yes").warns(&["rollout"]);
    cluster.pods().all_run(5);
}
