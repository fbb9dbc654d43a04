//! Moving a namespace, opting out, and taking Berth's changes out before an uninstall.

use serde_json::Value;

use crate::fixtures::{
    POOL_A, POOL_B, assert_no_rollout, pinned_to_a, placement_fields, plain, record, relaxing, required, restart, web,
};
use crate::harness::{BerthOptions, Cluster};
use crate::objects::{Edit, deployment_named, expression};

/// <https://github.com/kyverno/kyverno/issues/4968>
#[test]
fn moving_from_one_pool_to_another_replaces_the_pin_at_the_next_rollout() {
    let cluster = pinned_to_a();
    let manifest = plain(4).node_term(expression("pool", "Exists", &[]));
    cluster.apply(&manifest).ok();
    cluster.policy("node-selector", "pool=b");
    assert_no_rollout(&cluster, || cluster.apply(&manifest).ok());
    cluster.pods().all_run(4).only_on(POOL_A);

    restart(&cluster).ok();
    cluster.pods().all_run(4).only_on(POOL_B);
    cluster.policy("node-selector", "pool=a");
    cluster.apply(&manifest.image("app:2")).ok();
    cluster.pods().all_run(4).only_on(POOL_A);
}

/// <https://github.com/kyverno/kyverno/issues/2791>
#[test]
fn after_opting_out_the_next_rollout_takes_the_entries_out() {
    let cluster = pinned_to_a();
    let policy =
        [("tolerations", "spot"), ("spread", "hostname"), ("relax", "anti-affinity"), ("node-selector", "pool=a")];
    policy.iter().for_each(|(key, value)| cluster.policy(key, value));
    let manifest = required(3).max_unavailable(2);
    cluster.apply(&manifest).warns(&["preferred"]);
    policy.iter().for_each(|(key, _)| cluster.policy(key, ""));
    assert_no_rollout(&cluster, || cluster.apply(&manifest).ok());

    restart(&cluster).ok();
    assert_eq!(cluster.pods().all_run(3).shape(), [1, 1, 1]);
    assert_eq!(placement_fields(&web(&cluster)), placement_fields(&manifest));
    assert_eq!(record(&web(&cluster)), None);
}

/// <https://github.com/open-policy-agent/gatekeeper/issues/809>
#[test]
fn a_workload_older_than_the_policy_is_listed_and_follows_at_its_next_rollout() {
    let mut cluster = pinned_to_a();
    cluster.uninstall_berth();
    cluster.apply(&plain(4)).ok();
    cluster.install_berth(&BerthOptions::default());
    assert_no_rollout(&cluster, || cluster.apply(&plain(4)).ok());
    let audit = cluster.cli(&format!("audit -n {}", cluster.namespace), "");
    assert!(audit.stdout.contains("web") && audit.stdout.contains("policy"), "{audit:#?}");

    restart(&cluster).ok();
    cluster.pods().all_run(4).only_on(POOL_A);
}

fn mode(cluster: &Cluster) -> Value {
    let namespace = cluster.api().get(&format!("/api/v1/namespaces/{}", cluster.namespace));
    namespace["metadata"]["annotations"]["berth.dev/mode"].clone()
}

#[test]
fn revert_lists_first_and_spares_a_rollout_that_would_stall() {
    let mut cluster = relaxing(3);
    cluster.policy("tolerations", "spot");
    let api = deployment_named("api", 2);
    cluster.apply(&api).ok();
    cluster.apply(&required(3)).ok();
    cluster.pods().all_run(5);
    let revert = |flags: &str| cluster.cli(&format!("revert -n {}{flags}", cluster.namespace), "");

    let listing = assert_no_rollout(&cluster, || revert(""));
    assert!(["api", "web", "stall"].iter().all(|word| listing.stdout.contains(word)), "{listing:#?}");
    assert_eq!(mode(&cluster), Value::Null);

    let scoped = placement_fields(&web(&cluster));
    revert(" --yes");
    cluster.pods().all_run(5);
    assert_eq!(mode(&cluster), "off");
    assert_eq!(placement_fields(&web(&cluster)), scoped);
    assert_eq!(placement_fields(&cluster.stored(&api)), placement_fields(&api));
    assert_eq!(record(&cluster.stored(&api)), None);

    revert(" --yes --force");
    cluster.pods().of("web").stalled();
    assert_eq!(placement_fields(&web(&cluster)), placement_fields(&required(3)));
    assert_eq!(record(&web(&cluster)), None);

    cluster.uninstall_berth();
    assert_no_rollout(&cluster, || [cluster.apply(&api).ok(), cluster.apply(&required(3)).ok()]);
}
