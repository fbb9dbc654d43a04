//! `berth audit` and `berth revert` on what the webhook really stored, and commands with too few permissions.

use serde_json::json;

use crate::fixtures::{add_spare_nodes, placement_fields, record, relaxing, required, web};
use crate::harness::{Cluster, wait_until};
use crate::objects::{Edit, HOSTNAME, cron_job, job, stateful_set_named};

#[test]
fn audit_says_when_a_relaxed_rule_could_return() {
    let cluster = relaxing(2);
    cluster.apply(&required(3)).ok();
    cluster.pods().all_run(3);
    let audit =
        || cluster.cli(&format!("audit -n {} web -o json", cluster.namespace), "").ok().json()["workloads"][0].take();
    let report = audit();
    assert_eq!([&report["relaxed"], &report["couldBeStrict"]], [&json!(["anti-affinity"]), &json!([])], "{report:#}");
    add_spare_nodes(&cluster, 1);
    let report = audit();
    assert_eq!([&report["couldBeStrict"], &report["predatesPolicy"]], [&json!(["anti-affinity"]), &json!(false)]);
}

#[test]
fn audit_sees_that_a_recreate_has_frozen_and_the_former_count_thaws_it() {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(3);
    cluster.apply(&required(3)).ok();
    cluster.pods().all_run(3);
    cluster.apply(&required(3).image("app:2")).ok();
    cluster.pods().stalled();
    let recreated = |replicas| required(replicas).image("app:2").spec(json!({"strategy": {"type": "Recreate"}}));
    cluster.submit("replace", &recreated(2)).ok();
    wait_until("the controller to see it", || {
        let stored = web(&cluster);
        stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
    });
    assert!(cluster.replica_sets().iter().all(|set| set["spec"]["replicas"] != 0));

    let audit = cluster.cli(&format!("audit -n {} web -o json", cluster.namespace), "").exits(1);
    assert!(audit.stdout.contains("Set replicas to 3"), "{audit:#?}");
    cluster.cli(&format!("check -n {} -f -", cluster.namespace), &recreated(3).to_string()).ok();
    cluster.submit("replace", &recreated(3)).ok();
    let pods = format!("/api/v1/namespaces/{}/pods", cluster.namespace);
    wait_until("the old pods to go", || {
        cluster.api().list(&pods).iter().all(|pod| pod["spec"]["containers"][0]["image"] == "app:2")
    });
    // The controller can sleep through the last old pod's going, since a new one exists already.
    cluster.kubectl("annotate deployment/web example.com/nudge=1").ok();
    cluster.pods().all_run(3);
}

#[test]
fn revert_works_after_an_uninstall_and_leaves_no_conflict() {
    let mut cluster = relaxing(3);
    cluster.policy("tolerations", "spot");
    let (database, nightly, job) = (stateful_set_named("db", 1), cron_job("nightly", 1), job("once", 1));
    for manifest in [&required(1), &database, &nightly, &job] {
        cluster.submit("apply --server-side", manifest).ok();
    }
    cluster.pods().of("web").all_run(1);
    cluster.uninstall_berth();

    let output = cluster.cli("revert -A --yes", "").ok();
    assert!(output.stdout.contains("a Job's template cannot change"), "{output:#?}");
    for manifest in [&required(1), &database, &nightly] {
        assert_eq!(record(&cluster.stored(manifest)), None, "{output:#?}");
    }
    assert_eq!(placement_fields(&web(&cluster)), placement_fields(&required(1)));
    assert!(!cluster.stored(&nightly)["spec"].to_string().contains("spot"));
    cluster.submit("apply --server-side", &required(1).apart("rack").preferably_apart(HOSTNAME)).ok();
}

#[test]
fn a_missing_permission_is_named() {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(1);
    cluster.kubectl("create serviceaccount viewer").ok();
    let kubeconfig = cluster.plane.kubeconfig_of(&cluster.namespace, "viewer");
    let arguments = format!("check -f - -n {} --kubeconfig {}", cluster.namespace, kubeconfig.display());
    let check = || cluster.cli(&arguments, &required(1).to_string());
    assert!(check().exits(2).stderr.contains("you may not list namespaces, nodes, pods"));

    cluster.kubectl("create clusterrole core --verb=list --resource=namespaces,nodes,pods").ok();
    cluster
        .kubectl(&format!(
            "create clusterrolebinding core --clusterrole=core --serviceaccount={}:viewer",
            cluster.namespace
        ))
        .ok();
    wait_until("the binding to count", || check().code == Some(0));
    assert!(check().stderr.contains("note: you may not list limitranges"));
}
