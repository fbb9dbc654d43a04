//! Previews tell the truth: `berth check`, live or from a snapshot, and dry runs of a namespace's annotations.

use serde_json::{Value, json};

use crate::fixtures::{pinned_to_a, placement_fields, plain, relaxing, required};
use crate::harness::{Cluster, Output, items};
use crate::objects::{Edit, HOSTNAME, ZONE, deployment_named, ready_node, stateful_set_named};

fn check(cluster: &Cluster, source: &str, manifest: &Value) -> Output {
    cluster.cli(&format!("check -n {} -o json -f -{source}", cluster.namespace), &manifest.to_string())
}

/// Three usable nodes and a tainted one, with `web` running.
fn busy_cluster() -> Cluster {
    let cluster = relaxing(0);
    for (name, zone) in [("n0", "east"), ("n1", "east"), ("n2", "west")] {
        cluster.add_node(ready_node(name).label(ZONE, zone));
    }
    cluster.add_node(ready_node("tainted").label(ZONE, "west").taint("dedicated", "db", "NoSchedule"));
    cluster.policy("tolerations", "spot");
    cluster.policy("node-selector", "!retired");
    let container = json!({"name": "app", "image": "app:1", "env": [{"name": "PASSWORD", "value": "swordfish"}]});
    cluster.apply(&required(3).pod(json!({"containers": [container]})).request("cpu", "1")).ok();
    cluster.pods().all_run(3);
    cluster
}

/// Manifests for [`busy_cluster`], each with its verdict.
fn manifests() -> [(Value, &'static str); 6] {
    [
        (deployment_named("routine", 2).request("cpu", "10m"), "fits"),
        (deployment_named("relaxed", 3).apart(HOSTNAME).apart(ZONE), "fits"),
        (deployment_named("large", 4).request("cpu", "2"), "does-not-fit"),
        (stateful_set_named("db", 4).apart(HOSTNAME), "fits"),
        (required(5).image("app:2"), "fits"),
        (required(3).request("cpu", "3500m"), "does-not-fit"),
    ]
}

#[test]
fn check_and_a_server_side_dry_run_agree() {
    let cluster = busy_cluster();
    for (manifest, verdict) in manifests() {
        let report = check(&cluster, "", &manifest).exits(i32::from(verdict != "fits")).json();
        let result = &report["workloads"][0];
        let dry_run = cluster.dry_run(&manifest).ok();
        assert_eq!(result["verdict"], verdict, "{report:#}");
        assert_eq!(result["warnings"], json!(dry_run.warnings()));

        let mut patched = Value::clone(&manifest);
        let patch: json_patch::Patch = serde_json::from_value(result["patch"].clone()).unwrap();
        json_patch::patch(&mut patched, &patch).unwrap_or_else(|error| panic!("{error}: {report:#}"));
        assert_eq!(placement_fields(&patched), placement_fields(&dry_run.json()));
    }
}

#[test]
fn a_check_against_a_snapshot_equals_the_live_check() {
    let cluster = busy_cluster();
    let snapshot = cluster.cli("snapshot", "").ok();
    assert!(!snapshot.stdout.contains("swordfish"));
    cluster.plane.write("snapshot.json", &snapshot.stdout);
    let listing = cluster.kubectl("get namespaces,nodes,pods,deployments,replicasets -A -o yaml").ok();
    cluster.plane.write("listing.yaml", &listing.stdout);
    // Unlike a snapshot, kubectl's listing does not say which release it is from.
    let version = cluster.kubectl("version -o json").ok().json()["serverVersion"]["gitVersion"].clone();
    let from_listing = format!(" --snapshot listing.yaml --kubernetes-version {}", version.as_str().unwrap());
    for (manifest, _) in manifests() {
        let live = check(&cluster, "", &manifest);
        for source in [" --snapshot snapshot.json", &from_listing] {
            let offline = check(&cluster, source, &manifest);
            assert_eq!((offline.code, offline.json()), (live.code, live.json()), "with{source}");
        }
    }
}

#[test]
fn check_foretells_the_scheduler_without_berth_installed() {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(3);
    cluster.kubectl("cordon n2").ok();
    let report = check(&cluster, "", &required(3)).exits(1).json();
    let result = &report["workloads"][0];
    assert_eq!(result["feasibleNodes"], json!(["n0", "n1"]));
    assert!(items(&result["patch"]).is_empty());

    cluster.apply(&required(3)).ok();
    let pods = cluster.pods().are(2, 1);
    assert_eq!(result["placement"], json!(pods.by_node()));
    let refusal = pods.0.iter().find_map(|pod| pod.refusal.as_ref()).unwrap();
    let reasons = result["reasons"].as_object().unwrap();
    assert_eq!(reasons.len(), 2);
    assert!(reasons.iter().all(|(reason, count)| refusal.contains(&format!("{count} {reason}"))), "{refusal}");
}

#[test]
fn a_dry_run_of_an_annotation_says_which_workloads_would_stop_fitting() {
    let cluster = pinned_to_a();
    cluster.apply(&plain(2)).ok();
    cluster.apply(&deployment_named("apart", 2).apart(HOSTNAME).max_unavailable(1)).ok();
    cluster.pods().all_run(4);
    let annotate = format!("annotate namespace {} berth.dev/node-selector={HOSTNAME}=b0", cluster.namespace);
    let preview = cluster.kubectl(&format!("{annotate} --overwrite --dry-run=server"));
    assert!(!preview.warns(&["2", "change"]).warns(&["apart", "fit"]).has_warning(&["web"]));
    let stored = cluster.api().get(&format!("/api/v1/namespaces/{}", cluster.namespace));
    assert_eq!(stored["metadata"]["annotations"]["berth.dev/node-selector"], "pool=a");
}
