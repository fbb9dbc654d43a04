//! Kinds that are not installed, are installed later or are forbidden, under the shipped RBAC.

use berth::model::cluster_autoscaler::AutoscalerStatus;
use berth::model::kind::{AUTOSCALER_STATUS, Kind};
use serde_json::{Value, json};

use super::{ROLE, Twin, may};
use crate::fixtures::required;
use crate::harness::{Api, BerthOptions, Cluster, Replica, path_of, wait_until};

/// An object outside the test's namespace, which must not outlast the test.
pub struct Temporary {
    api: Api,
    path: String,
}

impl Temporary {
    pub fn create(api: &Api, object: &Value) -> Temporary {
        api.create(object);
        Temporary { api: api.clone(), path: path_of(object) }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.api.delete(&self.path);
        wait_until("an object to go", || self.api.request("GET", &self.path, &Value::Null).status == 404);
    }
}

/// Installs a CRD that accepts any fields, and makes the NodePool `general`.
pub fn install_node_pools(api: &Api) -> Temporary {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodepools.karpenter.sh"},
        "spec": {
            "group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodePool", "plural": "nodepools"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let installed = Temporary::create(api, &definition);
    wait_until("the CRD to be served", || api.post(&node_pool("general"), "").is_ok());
    installed
}

fn node_pool(name: &str) -> Value {
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}})
}

pub fn status_in(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": AUTOSCALER_STATUS, "namespace": namespace},
        "data": {"status": "autoscalerStatus: Running\nnodeGroups: [{name: web, health: {maxSize: 6}}]"},
    })
}

fn count(replica: &Replica, kind: Kind) -> f64 {
    replica.metric("berth_cache_objects", &[&format!("kind=\"{kind}\"")])
}

fn has_coverage(replica: &Replica, kind: Kind, coverage: &str) -> bool {
    replica.metric("berth_cache_coverage", &[&format!("kind=\"{kind}\""), &format!("coverage=\"{coverage}\"")]) == 1.0
}

/// The warnings and errors about a kind.
fn complaints(replica: &Replica, kind: Kind) -> Vec<Value> {
    let log = replica.log();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["kind"] == kind.name() && line["level"] != "INFO").collect()
}

/// One node, in a namespace that denies what does not fit.
fn enforcing() -> Cluster {
    let cluster = Cluster::with_berth();
    cluster.add_nodes(1);
    cluster.policy("mode", "enforce");
    cluster
}

fn assert_gives_verdicts(cluster: &Cluster) {
    cluster.dry_run(&required(2)).denied(&["anti-affinity"]);
    cluster.dry_run(&required(1)).ok();
}

#[test]
fn a_crd_that_is_installed_later_is_followed_and_its_removal_harms_nothing() {
    let mut cluster = enforcing();
    let api = cluster.api().clone();
    assert!(has_coverage(&cluster.berth().replicas[0], Kind::NodePool, "not-installed"));
    assert_gives_verdicts(&cluster);

    for _ in 0..2 {
        let replica = &cluster.berth().replicas[0];
        let installed = install_node_pools(&api);
        wait_until("the first NodePool", || count(replica, Kind::NodePool) == 1.0);
        api.create(&node_pool("batch"));
        wait_until("the second NodePool", || count(replica, Kind::NodePool) == 2.0);
        assert!(has_coverage(replica, Kind::NodePool, "complete"));

        drop(installed);
        wait_until("the CRD's removal", || has_coverage(replica, Kind::NodePool, "not-installed"));
        assert_eq!(count(replica, Kind::NodePool), 0.0);
        assert_eq!(replica.metric("berth_cache_age_seconds", &[]), 0.0);
        assert_gives_verdicts(&cluster);
    }
    for kind in [Kind::NodePool, Kind::NodeClaim, Kind::MachineSet, Kind::ConfigMap] {
        assert_eq!(complaints(&cluster.berth().replicas[0], kind), [] as [Value; 0]);
    }
}

#[test]
fn a_node_pool_installed_after_berth_changes_the_next_answer() {
    let mut cluster = enforcing();
    let api = cluster.api().clone();
    assert_gives_verdicts(&cluster);

    let installed = install_node_pools(&api);
    let set_limit = |nodes: u32| {
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let zones = json!([{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]}]);
        let spec =
            json!({"limits": {"nodes": nodes}, "template": {"spec": {"nodeClassRef": class, "requirements": zones}}});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        api.patch(&path_of(&node_pool("general")), &json!({"spec": spec, "status": status}));
    };
    set_limit(1);
    let path = || format!("/apis/apps/v1/namespaces/{}/deployments?dryRun=All", cluster.namespace);
    wait_until("the pool's limit to count", || {
        api.request("POST", &path(), &required(3))
            .body
            .to_string()
            .contains("NodePool general is at its limit of 1 node")
    });
    cluster.dry_run(&required(2)).ok();
    let report =
        cluster.cli(&format!("check -n {} -o json -f -", cluster.namespace), &required(2).to_string()).ok().json();
    assert_eq!(report["workloads"][0]["newNodes"], json!({"general": 1}));

    drop(installed);
    let replica = &cluster.berth().replicas[0];
    wait_until("the CRD's removal", || has_coverage(replica, Kind::NodePool, "not-installed"));
    assert_gives_verdicts(&cluster);
}

#[test]
fn forbidden_kinds_are_logged_once_and_told_from_those_that_are_not_installed() {
    let mut cluster = enforcing();
    let (api, shipped) = (cluster.api().clone(), cluster.api().get(ROLE)["rules"].take());
    let installed = install_node_pools(&api);
    let mut narrowed = shipped.as_array().unwrap().clone();
    narrowed.retain(|rule| !rule["apiGroups"][0].as_str().unwrap().starts_with("karpenter"));
    for rule in &mut narrowed {
        rule["resources"].as_array_mut().unwrap().retain(|resource| resource != "services");
    }
    api.patch(ROLE, &json!({"rules": narrowed}));
    wait_until("the narrowed role to count", || !may(&api, "list", Kind::Service));

    // The harness waits for Berth by counting Services.
    cluster.is_hurried = true;
    let replica = &mut cluster.berth().replicas[0];
    replica.respawn();
    replica.wait_until_ready();
    assert!(has_coverage(replica, Kind::Service, "unreadable") && has_coverage(replica, Kind::NodePool, "unreadable"));
    // The first is missing from a group that is served, and the second has no group at all.
    assert!(has_coverage(replica, Kind::NodeClaim, "not-installed"));
    assert!(has_coverage(replica, Kind::EC2NodeClass, "not-installed"));
    assert_eq!(replica.metric("berth_cache_age_seconds", &[]), 0.0);
    drop(installed);
    wait_until("the CRD's removal", || has_coverage(replica, Kind::NodePool, "not-installed"));
    assert_gives_verdicts(&cluster);

    api.patch(ROLE, &json!({"rules": shipped}));
    let replica = &cluster.berth().replicas[0];
    wait_until("the permission to count", || has_coverage(replica, Kind::Service, "complete"));
    let logged = complaints(replica, Kind::Service);
    assert!(logged.len() == 1 && logged[0].to_string().contains("missing permission to list services"), "{logged:?}");
    assert_eq!(complaints(replica, Kind::NodeClaim), [] as [Value; 0]);
}

#[test]
fn the_autoscalers_status_is_followed_only_in_trusted_namespaces_and_outlives_its_deletion() {
    let mut cluster = Cluster::without_berth();
    let (api, trusted) = (cluster.api().clone(), cluster.namespace.clone());
    let config = json!({"clusterAutoscalerNamespaces": [trusted, "no-such-namespace"]});
    cluster.install_berth(&BerthOptions { config: Some(config), ..BerthOptions::default() });
    // The twin has the default settings, and so trusts kube-system instead.
    let kubeconfig = cluster.plane.kubeconfig_of("berth-system", "berth");
    let twin = Twin::start(&kubeconfig);
    let status = |namespace| twin.snapshot().catalog.get::<AutoscalerStatus>(namespace, AUTOSCALER_STATUS).cloned();

    let mut other = status_in(&trusted);
    other["metadata"]["name"] = json!("other");
    api.create(&other);
    let in_kube_system = Temporary::create(&api, &status_in("kube-system"));
    wait_until("the twin to see its status", || status("kube-system").is_some_and(|status| status.is_running));
    cluster.catch_up();
    assert_eq!(count(&cluster.berth().replicas[0], Kind::ConfigMap), 0.0);
    let in_trusted = Temporary::create(&api, &status_in(&trusted));
    wait_until("Berth to see its status", || count(&cluster.berth().replicas[0], Kind::ConfigMap) == 1.0);
    assert_eq!(status(&trusted), None);

    drop((in_trusted, in_kube_system));
    wait_until("the deletion", || status("kube-system").is_some_and(|status| !status.is_running));
    assert_eq!(status("kube-system").unwrap().groups[0].max_size, 6);
    cluster.catch_up();
    let replica = &cluster.berth().replicas[0];
    assert!(count(replica, Kind::ConfigMap) == 1.0 && has_coverage(replica, Kind::ConfigMap, "complete"));
    assert!(!may(&api, "list", Kind::ConfigMap), "Berth may read other ConfigMaps");

    let _restarted = Temporary::create(&api, &status_in("kube-system"));
    wait_until("the restart", || status("kube-system").is_some_and(|status| status.is_running));
}
