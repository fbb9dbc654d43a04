//! While Berth is down, only a write that would restart pods merely by undoing its changes is refused.

use serde_json::{Value, json};

use crate::clients::{Client, MANIFEST_CLIENTS};
use crate::fixtures::{assert_no_rollout, plain, relaxing, required, required_keys, template, toleration_keys, web};
use crate::harness::{Cluster, Helm, Output};
use crate::objects::{Edit, HOSTNAME, expression, term};

/// Berth relaxes two of its rules, and adds to every list that it sets.
fn manifest() -> Value {
    let mut constraint = plain(0).spread(HOSTNAME)["spec"]["template"]["spec"]["topologySpreadConstraints"][0].clone();
    constraint["minDomains"] = json!(5);
    let spec =
        json!({"tolerations": [{"key": "own", "operator": "Exists"}], "topologySpreadConstraints": [constraint]});
    required(4).node_term(expression("retired", "DoesNotExist", &[])).pod(spec)
}

#[track_caller]
fn assert_refused(output: Output) {
    assert!(!output.is_ok() && output.stderr.contains("placement.berth.dev"), "{output:#?}");
}

fn deploy(cluster: &mut Cluster, client: Client) {
    cluster.enter_new_namespace();
    for (key, value) in [("relax", "anti-affinity,spread"), ("tolerations", "spot"), ("node-selector", "!broken")] {
        cluster.policy(key, value);
    }
    client.deliver(cluster, &manifest()).ok();
}

#[test]
fn only_undoing_is_refused() {
    let mut cluster = relaxing(3);
    let mut namespaces = Vec::new();
    for client in MANIFEST_CLIENTS {
        deploy(&mut cluster, client);
        namespaces.push(cluster.namespace.clone());
    }
    cluster.pods();
    cluster.berth().replicas[0].kill();
    let changes = [
        json!({"tolerations": [{"key": "own", "operator": "Exists"}, {"key": "fix", "operator": "Exists"}]}),
        json!({"tolerations": null}),
        json!({"nodeSelector": {"pool": "a"}}),
        json!({"affinity": {"podAntiAffinity": null}}),
        json!({"topologySpreadConstraints": null}),
        json!({"hostname": "other"}),
    ];
    for (client, namespace) in MANIFEST_CLIENTS.into_iter().zip(namespaces) {
        cluster.namespace = namespace;
        assert_refused(client.deliver(&cluster, &manifest()));
        assert_refused(client.deliver(&cluster, &manifest().replicas(3)));
        let verb = match client {
            Client::Apply => "apply",
            Client::ServerSideApply => "apply --server-side",
            Client::Replace => "replace",
            Client::Helm(_) => continue,
        };
        for change in &changes {
            cluster.submit(&format!("{verb} --dry-run=server"), &manifest().pod(change.clone())).ok();
        }
    }
}

#[test]
fn helm_upgrades_and_rolls_back_and_berth_mends_it_afterwards() {
    let mut cluster = relaxing(3);
    for version in [Helm::V3, Helm::V4] {
        let client = Client::Helm(version);
        deploy(&mut cluster, client);
        cluster.berth().replicas[0].kill();
        client.deliver(&cluster, &manifest().image("app:2")).ok();
        cluster.helm(version, "rollback web").ok();
        assert_eq!(toleration_keys(&web(&cluster)), ["own"]);

        cluster.berth().restart();
        let mended = client.deliver(&cluster, &manifest()).ok();
        assert!(mended.stderr.contains("a rollout starts"), "{mended:#?}");
        assert_eq!(toleration_keys(&web(&cluster)), ["own", "spot"]);
        let before = template(&web(&cluster));
        client.deliver(&cluster, &manifest()).ok();
        assert_eq!(template(&web(&cluster)), before);
    }
}

/// As the first release stored `required(2)` under `berth.dev/relax=anti-affinity`: scoped, and without marks.
fn store_without_marks(cluster: &Cluster) {
    let term = term("web", HOSTNAME);
    let mut scoped = term.clone();
    scoped["matchLabelKeys"] = json!(["pod-template-hash"]);
    let preference = json!({"podAffinityTerm": term, "weight": 100});
    let record = format!(
        r#"{{"version":1,"changes":[{{"was":{{"field":"requiredAntiAffinity","index":0,"entry":{term}}},"now":[{{"field":"requiredAntiAffinity","entry":{scoped}}}]}},{{"now":[{{"field":"preferredAntiAffinity","entry":{preference}}}]}}]}}"#
    );
    let mut stored = web(cluster);
    stored["metadata"]["annotations"]["berth.dev/applied"] = record.into();
    stored["metadata"]["resourceVersion"] = Value::Null;
    stored["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"] = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": [scoped],
        "preferredDuringSchedulingIgnoredDuringExecution": [preference],
    });
    let (path, owners) = (crate::harness::path_of(&stored), stored["metadata"]["managedFields"].clone());
    cluster.api().request("PUT", &path, &stored).ok();
    cluster.api().patch(&path, &json!({"metadata": {"managedFields": owners}}));
}

#[test]
fn a_workload_of_the_first_release_neither_restarts_nor_loses_a_rule() {
    let mut cluster = Cluster::without_berth();
    cluster.add_nodes(3);
    let mut namespaces = Vec::new();
    for client in MANIFEST_CLIENTS {
        cluster.enter_new_namespace();
        client.deliver(&cluster, &required(2).max_unavailable(2)).ok();
        store_without_marks(&cluster);
        cluster.policy("relax", "anti-affinity");
        namespaces.push(cluster.namespace.clone());
    }
    cluster.install_berth(&Default::default());
    cluster.berth().replicas[0].kill();
    for (client, namespace) in MANIFEST_CLIENTS.into_iter().zip(&namespaces) {
        cluster.namespace = namespace.clone();
        assert_refused(client.deliver(&cluster, &required(2).max_unavailable(2)));
    }
    cluster.berth().restart();
    for (client, namespace) in MANIFEST_CLIENTS.into_iter().zip(namespaces) {
        cluster.namespace = namespace;
        assert_no_rollout(&cluster, || client.deliver(&cluster, &required(2).max_unavailable(2)).ok());
        let softened = crate::fixtures::preferred(2).image("app:2");
        client.deliver(&cluster, &softened).ok();
        assert!(required_keys(&web(&cluster)).is_empty());
        assert_eq!(template(&web(&cluster))["spec"]["affinity"], template(&softened)["spec"]["affinity"], "{client:?}");
    }
}
