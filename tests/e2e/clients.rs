//! No surprise restarts: whichever client writes, only a new template from the author starts a rollout.

use serde_json::{Value, json};

use crate::fixtures::{
    POOL_A, POOL_B, add_spare_nodes, assert_no_duplicates, assert_no_rollout, pinned_to_a, placement_fields, plain,
    pod_spec, preferred, relaxing, required, required_keys, restart, template, toleration_keys, web,
};
use crate::harness::{Cluster, Helm, Output};
use crate::objects::{Edit, HOSTNAME, daemon_set_named, expression, ready_node, stateful_set_named};

/// A client that sends the whole manifest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Apply,
    ServerSideApply,
    Replace,
    Helm(Helm),
}

impl Client {
    pub fn deliver(self, cluster: &Cluster, manifest: &Value) -> Output {
        self.deliver_with(cluster, manifest, "")
    }

    /// Takes back the fields that an undo or an edit has come to own.
    pub fn deliver_by_force(self, cluster: &Cluster, manifest: &Value) -> Output {
        let applies = matches!(self, Self::ServerSideApply | Self::Helm(Helm::V4));
        self.deliver_with(cluster, manifest, if applies { " --force-conflicts" } else { "" })
    }

    fn deliver_with(self, cluster: &Cluster, manifest: &Value, flags: &str) -> Output {
        match self {
            Self::Apply => cluster.apply(manifest),
            Self::ServerSideApply => cluster.submit(&format!("apply --server-side{flags}"), manifest),
            Self::Replace if cluster.has(manifest) => cluster.submit("replace", manifest),
            Self::Replace => cluster.submit("create", manifest),
            Self::Helm(version) => {
                cluster.plane.write("chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
                cluster.plane.write("chart/templates/web.yaml", &serde_saphyr::to_string(manifest).unwrap());
                cluster.helm(version, &format!("upgrade --install web ./chart{flags}"))
            }
        }
    }
}

/// It sets lists that Berth adds to, and leaves out others, so that clients wipe some entries and keep some.
fn manifest(image: &str) -> Value {
    required(5).image(image).pod(json!({"tolerations": [{"key": "own", "operator": "Exists"}]}))
}

/// Five relaxed replicas on three nodes, with entries of Berth's in every list.
fn deployed_by(client: Client) -> Cluster {
    let cluster = relaxing(3);
    cluster.policy("tolerations", "first");
    cluster.policy("node-selector", "!retired");
    cluster.policy("spread", "hostname");
    client.deliver(&cluster, &manifest("app:1")).ok();
    cluster.pods().all_run(5);
    assert_eq!(toleration_keys(&web(&cluster)), ["own", "first"]);
    cluster
}

/// Ends with a rollout to `app:2`, which is decided under the new policy and with room for the required rule.
fn the_same_manifest_never_restarts(client: Client) -> Cluster {
    let cluster = deployed_by(client);
    let deliver_again = || assert_no_rollout(&cluster, || client.deliver(&cluster, &manifest("app:1")).ok());
    deliver_again();
    cluster.remove_node("n2");
    deliver_again();
    add_spare_nodes(&cluster, 8);
    deliver_again();
    cluster.policy("tolerations", "second");
    cluster.policy("spread", "");
    for mode in ["warn", "off", "enforce"] {
        cluster.policy("mode", mode);
        deliver_again();
    }

    client.deliver(&cluster, &manifest("app:2")).ok();
    assert_eq!(cluster.pods().all_run(5).shape(), [1; 5]);
    let stored = web(&cluster);
    assert_eq!(required_keys(&stored), [HOSTNAME]);
    assert_eq!(toleration_keys(&stored), ["own", "second"]);
    assert_eq!(pod_spec(&stored)["topologySpreadConstraints"], Value::Null);
    assert_no_duplicates(pod_spec(&stored));
    assert_no_rollout(&cluster, || client.deliver(&cluster, &manifest("app:2")).ok());
    cluster
}

#[test]
fn client_side_apply_is_stable() {
    the_same_manifest_never_restarts(Client::Apply);
}

/// <https://github.com/kubernetes/kubernetes/issues/129960>
#[test]
fn server_side_apply_is_stable_and_never_conflicts() {
    the_same_manifest_never_restarts(Client::ServerSideApply);
}

#[test]
fn replace_is_stable() {
    the_same_manifest_never_restarts(Client::Replace);
}

fn helm_upgrades_and_rolls_back(version: Helm) {
    let client = Client::Helm(version);
    let cluster = the_same_manifest_never_restarts(client);
    assert_no_rollout(&cluster, || cluster.helm(version, "rollback web").ok());
    cluster.helm(version, "rollback web 1").ok();
    cluster.pods().all_run(5);
    let stored = web(&cluster);
    assert_eq!(pod_spec(&stored)["containers"][0]["image"], "app:1");
    assert_no_duplicates(pod_spec(&stored));
    assert_no_rollout(&cluster, || client.deliver(&cluster, &manifest("app:1")).ok());
}

/// <https://github.com/bitnami/charts/issues/13012>
#[test]
fn helm_3_is_stable_and_rolls_back() {
    helm_upgrades_and_rolls_back(Helm::V3);
}

/// <https://github.com/k3s-io/helm-controller/issues/343>
#[test]
fn helm_4_is_stable_and_rolls_back() {
    helm_upgrades_and_rolls_back(Helm::V4);
}

fn edit(cluster: &Cluster, substitution: &str) -> Output {
    let editor = format!("sed -i {substitution}");
    cluster.kubectl_with("edit deployment/web", |command| command.env("KUBE_EDITOR", &editor), "")
}

/// <https://github.com/kyverno/kyverno/issues/9421>
#[test]
fn edits_outside_the_template_start_no_rollout() {
    let cluster = deployed_by(Client::Apply);
    add_spare_nodes(&cluster, 3);
    cluster.policy("tolerations", "second");
    let commands = [
        "label deployment/web team=shop",
        "annotate deployment/web note=hello",
        r#"patch deployment/web -p {"spec":{"replicas":6}}"#,
        r#"patch deployment/web --type=json -p [{"op":"replace","path":"/spec/replicas","value":2}]"#,
        "scale deployment/web --replicas=5",
    ];
    for command in commands {
        assert_no_rollout(&cluster, || cluster.kubectl(command).ok());
    }
    assert_no_rollout(&cluster, || edit(&cluster, "s/shop/sales/").ok());
    let (stored, sets) = (web(&cluster), cluster.replica_sets());
    assert_eq!(stored["metadata"]["labels"]["team"], "sales");
    assert_eq!(sets.iter().map(pod_spec).collect::<Vec<_>>(), [pod_spec(&stored)]);
}

#[test]
fn edit_patch_set_image_and_restart_each_decide_afresh_and_once() {
    let cluster = deployed_by(Client::Apply);
    let patch =
        r#"patch deployment/web -p {"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:3"}]}}}}"#;
    let changes: [(&str, &dyn Fn() -> Output); 4] = [
        ("app:2", &|| edit(&cluster, "/image:/s/app:1/app:2/")),
        ("app:3", &|| cluster.kubectl(patch)),
        ("app:4", &|| cluster.kubectl("set image deployment/web app=app:4")),
        ("app:4", &|| restart(&cluster)),
    ];
    for (step, (image, change)) in changes.into_iter().enumerate() {
        let toleration = format!("step{step}");
        cluster.policy("tolerations", &toleration);
        change().ok();
        cluster.pods().all_run(5);
        assert_eq!(cluster.replica_sets().len(), step + 2);
        assert_eq!(toleration_keys(&web(&cluster)), ["own", &toleration]);
        assert_no_duplicates(pod_spec(&web(&cluster)));

        cluster.policy("tolerations", "later");
        assert_no_rollout(&cluster, || cluster.apply(&manifest(image)).ok());
    }
}

/// <https://github.com/kyverno/kyverno/issues/5363>
#[test]
fn undo_reuses_the_old_replica_set() {
    let cluster = deployed_by(Client::ServerSideApply);
    let first = template(&web(&cluster));
    add_spare_nodes(&cluster, 7);
    cluster.policy("tolerations", "second");
    cluster.policy("mode", "enforce");
    Client::ServerSideApply.deliver(&cluster, &manifest("app:2")).ok();
    cluster.pods().all_run(5);

    cluster.kubectl("rollout undo deployment/web").ok();
    cluster.pods().all_run(5);
    assert_eq!(template(&web(&cluster)), first);
    assert_eq!(cluster.replica_sets().len(), 2);
    // The undo made kubectl-rollout the manager of what it changed.
    assert_no_rollout(&cluster, || cluster.submit("apply --server-side --force-conflicts", &manifest("app:1")).ok());
    assert_no_rollout(&cluster, || Client::ServerSideApply.deliver(&cluster, &manifest("app:1")).ok());
}

#[test]
fn undo_does_not_escape_todays_pin() {
    let cluster = pinned_to_a();
    cluster.apply(&plain(2)).ok();
    cluster.pods().all_run(2).only_on(POOL_A);
    cluster.policy("node-selector", "pool=b");
    cluster.apply(&plain(2).image("app:2")).ok();
    cluster.pods().all_run(2);
    cluster.kubectl("rollout undo deployment/web").ok();
    cluster.pods().all_run(2).only_on(POOL_B);
    assert_eq!(pod_spec(&web(&cluster))["containers"][0]["image"], "app:1");
}

#[test]
fn an_exported_manifest_sheds_its_old_namespaces_entries() {
    let mut cluster = pinned_to_a();
    cluster.policy("tolerations", "first");
    cluster.policy("relax", "anti-affinity");
    cluster.apply(&required(3)).warns(&["preferred"]);
    let mut exported = cluster.kubectl("get deployment/web -o json").ok().json();
    let identity = json!({"namespace": null, "uid": null, "resourceVersion": null, "creationTimestamp": null});
    json_patch::merge(&mut exported, &json!({"metadata": identity, "status": null}));
    assert_no_rollout(&cluster, || cluster.apply(&exported).ok());

    cluster.enter_new_namespace();
    cluster.policy("relax", "anti-affinity");
    cluster.policy("node-selector", "pool=b");
    let authors_own = cluster.dry_run(&required(3)).ok().json();
    cluster.apply(&exported).ok();
    cluster.pods().all_run(3).only_on(POOL_B);
    assert_eq!(placement_fields(&web(&cluster)), placement_fields(&authors_own));
    assert_no_rollout(&cluster, || cluster.apply(&exported).ok());
}

pub const MANIFEST_CLIENTS: [Client; 5] =
    [Client::Apply, Client::ServerSideApply, Client::Replace, Client::Helm(Helm::V3), Client::Helm(Helm::V4)];

#[test]
fn a_relaxed_rule_that_the_author_drops_never_comes_back() {
    let mut cluster = relaxing(3);
    for client in MANIFEST_CLIENTS {
        cluster.enter_new_namespace();
        cluster.policy("relax", "anti-affinity");
        client.deliver(&cluster, &required(4)).ok();
        cluster.pods().all_run(4);
        client.deliver(&cluster, &plain(2)).ok();
        cluster.pods().all_run(2);
        restart(&cluster).ok();
        cluster.pods().all_run(2);
        assert!(required_keys(&web(&cluster)).is_empty(), "{:#}", web(&cluster));
    }
}

#[test]
fn an_entry_that_the_author_adopts_outlives_the_policy() {
    let mut cluster = relaxing(3);
    for client in MANIFEST_CLIENTS {
        cluster.enter_new_namespace();
        cluster.policy("tolerations", "spot=true:NoSchedule");
        client.deliver(&cluster, &plain(2)).ok();
        let adopting = plain(2).pod(json!({"tolerations": [pod_spec(&web(&cluster))["tolerations"][0]]}));
        cluster.pods();
        client.deliver(&cluster, &adopting).ok();
        cluster.policy("tolerations", "");
        restart(&cluster).ok();
        assert_eq!(toleration_keys(&web(&cluster)), ["spot"]);
    }
}

#[test]
fn a_rule_that_an_undo_brought_back_outlives_a_restart() {
    let cluster = relaxing(3);
    cluster.apply(&required(5)).ok();
    cluster.pods().all_run(5);
    cluster.apply(&plain(5).image("app:2")).ok();
    cluster.pods().all_run(5);
    cluster.kubectl("rollout undo deployment/web").ok();
    cluster.pods().all_run(5);
    restart(&cluster).warns(&["preferred"]);
}

#[test]
fn an_authors_spread_constraint_is_not_blended_with_berths() {
    let mut cluster = relaxing(3);
    for client in MANIFEST_CLIENTS {
        cluster.enter_new_namespace();
        cluster.policy("spread", "hostname=required");
        client.deliver(&cluster, &plain(2)).ok();
        cluster.pods();
        let own = plain(2).spread(HOSTNAME);
        client.deliver(&cluster, &own).ok();
        assert_eq!(placement_fields(&web(&cluster)), placement_fields(&own), "{client:?}");
    }
}

#[test]
fn a_constraint_that_took_the_place_of_berths_after_an_undo_can_be_dropped() {
    let (cluster, client) = (relaxing(3), Client::ServerSideApply);
    cluster.policy("spread", "hostname=required");
    client.deliver(&cluster, &plain(2)).ok();
    cluster.policy("spread", "");
    client.deliver(&cluster, &plain(2).image("app:2")).ok();
    cluster.pods();
    cluster.kubectl("rollout undo deployment/web").ok();
    for manifest in [plain(2).image("app:3").spread(HOSTNAME), plain(2).image("app:4")] {
        client.deliver_by_force(&cluster, &manifest).ok();
        assert_eq!(placement_fields(&web(&cluster)), placement_fields(&manifest));
    }
}

#[test]
fn a_rule_that_the_author_softens_as_berth_did_stays() {
    let mut cluster = relaxing(3);
    for (client, replicas) in MANIFEST_CLIENTS.into_iter().flat_map(|client| [(client, 2), (client, 5)]) {
        cluster.enter_new_namespace();
        cluster.policy("relax", "anti-affinity");
        client.deliver(&cluster, &required(replicas)).ok();
        cluster.pods();
        let softened = preferred(replicas).image("app:2");
        client.deliver(&cluster, &softened).ok();
        assert_eq!(placement_fields(&web(&cluster)), placement_fields(&softened), "{client:?}");
    }
}

#[test]
fn enforce_lets_helm_roll_back_whatever_the_kind() {
    let mut cluster = relaxing(0);
    let kinds = [stateful_set_named("web", 3), daemon_set_named("web"), plain(3)];
    for workload in kinds {
        cluster.delete_workloads();
        cluster.enter_new_namespace();
        cluster.api().delete("/api/v1/nodes");
        cluster.add_nodes(3);
        let first = workload.clone().request("cpu", "3");
        let versions = [first.clone(), first.node_term(expression("retired", "Exists", &[])), workload.image("app:2")];
        for manifest in &versions {
            Client::Helm(Helm::V4).deliver(&cluster, manifest).ok();
            cluster.pods();
        }
        cluster.policy("mode", "enforce");
        cluster.policy("prefer-nodes", "disk=ssd");
        cluster.remove_node("n2");
        cluster.add_node(ready_node("small").allocatable(json!({"cpu": "1"})));
        for revision in [1, 2] {
            cluster.helm(Helm::V4, &format!("rollback web {revision}")).ok();
            cluster.pods();
        }
    }
}
