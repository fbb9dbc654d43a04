//! What the commands make of kinds that are not installed, or that their user may not list.

use berth::model::kind::Kind;
use serde_json::{Value, json};

use super::optional_kinds::{Temporary, install_node_pools, status_in};
use crate::fixtures::required;
use crate::harness::{Cluster, items, wait_until};

fn coverage(snapshot: &Value) -> &Value {
    &items(&snapshot["items"]).last().unwrap()["data"]
}

fn namespaces_of(snapshot: &Value, kind: Kind) -> Vec<&str> {
    let objects = items(&snapshot["items"]).iter().filter(|object| object["kind"] == kind.name());
    objects.filter_map(|object| object["metadata"]["namespace"].as_str()).collect()
}

fn daemon_set(cpu: &str) -> Value {
    let container = json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}});
    let template = json!({"metadata": {"labels": {"app": "agent"}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec})
}

#[test]
fn a_snapshot_records_what_is_installed_and_holds_only_a_trusted_status() {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(1);
    let _node_pools = install_node_pools(cluster.api());
    let _status = Temporary::create(cluster.api(), &status_in("kube-system"));
    cluster.api().create(&status_in(&cluster.namespace));

    let output = cluster.cli("snapshot", "").ok();
    assert_eq!(output.stderr, "", "a kind that is not installed needs no note");
    let snapshot = output.json();
    assert!(snapshot["items"][0]["data"]["takenAt"].is_string());
    let recorded = ["Pod", "NodePool", "NodeClaim", "ConfigMap"].map(|kind| coverage(&snapshot)[kind].clone());
    assert_eq!(recorded, ["Complete", "Complete", "NotInstalled", "Complete"]);
    assert_eq!(namespaces_of(&snapshot, Kind::ConfigMap), ["kube-system"]);

    cluster.plane.write("trusting.yaml", &json!({"clusterAutoscalerNamespaces": [cluster.namespace]}).to_string());
    let snapshot = cluster.cli("snapshot --config trusting.yaml", "").ok().json();
    assert_eq!(namespaces_of(&snapshot, Kind::ConfigMap), [&cluster.namespace]);
}

#[test]
fn a_tenant_gets_one_note_and_the_daemon_sets_of_their_own_namespace() {
    let cluster = Cluster::without_berth();
    cluster.add_nodes(1);
    let _node_pools = install_node_pools(cluster.api());
    cluster.apply(&daemon_set("100m")).ok();
    let name = &cluster.namespace;
    let everywhere = "namespaces,nodes,pods,persistentvolumes,storageclasses,priorityclasses,runtimeclasses";
    let own = "limitranges,resourcequotas,pvc,services,hpa,pdb,replicasets,controllerrevisions,deployments,\
        statefulsets,daemonsets,jobs,cronjobs";
    for command in [
        "create serviceaccount tenant".into(),
        format!("create clusterrole {name} --verb=list --resource={everywhere}"),
        format!("create clusterrolebinding {name} --clusterrole={name} --serviceaccount={name}:tenant"),
        format!("create role tenant --verb=list --resource={own}"),
        format!("create rolebinding tenant --role=tenant --serviceaccount={name}:tenant"),
    ] {
        cluster.kubectl(&command).ok();
    }
    let tenant = format!("--kubeconfig {}", cluster.plane.kubeconfig_of(name, "tenant").display());
    let check = |manifest: &Value| cluster.cli(&format!("check -f - -n {name} {tenant}"), &manifest.to_string());
    wait_until("the bindings to count", || {
        let output = check(&required(1));
        output.is_ok() && !output.stderr.contains("limitranges")
    });

    // The other CRDs are not installed, and OpenShift's namespace does not exist.
    let expected = "note: you may not list all daemonsets, nodepools, configmaps in namespace \"kube-system\"; \
        a verdict that needs them is unknown";
    let output = check(&daemon_set("200m"));
    assert_eq!(output.stderr.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    assert!(output.stdout.contains("starts a rollout"), "{output:#?}");

    let snapshot = cluster.cli(&format!("snapshot {tenant}"), "").ok().json();
    let recorded = ["Pod", "DaemonSet", "NodePool", "NodeClaim"].map(|kind| coverage(&snapshot)[kind].clone());
    assert_eq!(recorded, ["Complete", "Unreadable", "Unreadable", "NotInstalled"]);
}

#[test]
fn revert_passes_over_the_daemon_sets_of_other_namespaces() {
    let mut cluster = Cluster::with_berth();
    cluster.add_nodes(1);
    cluster.policy("tolerations", "spot");
    cluster.apply(&daemon_set("100m")).ok();
    let marked = cluster.enter_new_namespace();
    assert!(cluster.cli(&format!("revert -n {marked}"), "").stdout.contains("agent"));
    assert!(!cluster.cli(&format!("revert -n {}", cluster.namespace), "").ok().stdout.contains("agent"));
}
