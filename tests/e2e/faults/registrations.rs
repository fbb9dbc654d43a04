//! Which entry of the shipped registrations each write goes to, and that it goes to only one.

use serde_json::{Value, json};

use super::relaxed;
use crate::fixtures::{RECORD, plain, required};
use crate::harness::{Berth, BerthOptions, Cluster, path_of, wait_until};
use crate::objects::{Edit, bare_pod, cron_job, deployment_named, job};

const NONE: &str = "";
const IN_TREE: &str = "scheduler.alpha.kubernetes.io/node-selector";

/// With no server and every entry failing closed, the error names the first entry that matched.
fn entry_for(cluster: &Cluster, method: &str, path: &str, body: &Value) -> String {
    let response = cluster.api().request(method, &format!("{path}?dryRun=All"), body);
    if response.is_ok() {
        return NONE.into();
    }
    let message = response.body["message"].as_str().unwrap();
    let named = message.split_once("failed calling webhook \"").and_then(|(_, rest)| rest.split_once(".berth.dev"));
    named.map_or(message, |(entry, _)| entry).into()
}

fn entry_for_new(cluster: &Cluster, object: &Value) -> String {
    entry_for(cluster, "POST", path_of(object).rsplit_once('/').unwrap().0, object)
}

/// The paths of four workloads in a new namespace: one without a record, two with one, and one being deleted.
fn populate(cluster: &mut Cluster) -> [String; 4] {
    cluster.enter_new_namespace();
    let recorded = |workload: Value| workload.annotation(RECORD, "{\"version\":1}");
    let held = |name| recorded(deployment_named(name, 0)).with(json!({"metadata": {"finalizers": ["a.io/b"]}}));
    let paths = [plain(0), held("recorded"), recorded(cron_job("cron", 1)), held("dying")]
        .map(|workload| path_of(&cluster.api().create(&workload.in_namespace(&cluster.namespace))));
    cluster.api().delete(&paths[3]);
    paths
}

#[test]
fn each_write_matches_the_entry_meant_for_it() {
    let mut cluster = Cluster::without_berth();
    let [_, strict_recorded, _, strict_dying] = populate(&mut cluster);
    let strict = cluster.namespace.clone();
    cluster.kubectl(&format!("label namespace {strict} berth.dev/strict=true")).ok();
    cluster.policy("mode", "warn");
    let [unrecorded, recorded, cron, dying] = populate(&mut cluster);
    let ordinary = cluster.namespace.clone();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Berth::manifests(&cluster.plane, "manifests")});
    cluster.plane.kubectl(&["apply", "-f", "-"], &list.to_string().replace("\"Ignore\"", "\"Fail\"")).ok();

    let namespace = |annotations| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new", "annotations": annotations}});
    let annotated = namespace(json!({"berth.dev/x": ""}));
    wait_until("the registrations", || entry_for_new(&cluster, &annotated) == "namespaces");
    let new = |workload: Value, home: &str| workload.in_namespace(home);
    wait_until("the mutating ones", || {
        entry_for_new(&cluster, &new(deployment_named("new", 0), &ordinary)) == "workloads"
    });
    let creations = [
        (new(deployment_named("new", 0), "kube-system"), NONE),
        (new(deployment_named("new", 0), "berth-system"), NONE),
        (new(bare_pod("new"), &ordinary), NONE),
        (new(bare_pod("new"), &strict), "strict"),
        (new(job("new", 1), &strict), "strict"),
        (namespace(json!({})), NONE),
    ];
    for (object, entry) in creations {
        assert_eq!(entry_for_new(&cluster, &object), entry, "{object}");
    }

    let pods = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let both = |mut first: Value, second: Value| {
        first["metadata"] = second["metadata"].clone();
        first
    };
    let (moved, other) = (pods(json!({"nodeSelector": {"a": "b"}})), pods(json!({"hostname": "other"})));
    let released = json!({"metadata": {"finalizers": null}});
    let [ordinary, opted_in] = [ordinary, strict].map(|name| format!("/api/v1/namespaces/{name}"));
    let patches = [
        (&recorded, other.clone(), "updates"),
        (&recorded, moved.clone(), "updates"),
        (&unrecorded, moved.clone(), "updates"),
        (&cron, json!({"spec": {"jobTemplate": other}}), "updates"),
        (&cron, json!({"spec": {"jobTemplate": moved}}), "updates"),
        (&dying, released.clone(), NONE),
        (&strict_dying, released.clone(), NONE),
        (&strict_recorded, released.clone(), NONE),
        (&strict_recorded, both(moved.clone(), released), "strict"),
        (&format!("{strict_recorded}/scale"), json!({"spec": {"replicas": 2}}), "scale"),
        (&ordinary, annotate("berth.dev/mode", json!("x")), "namespaces"),
        (&ordinary, json!({"metadata": {"labels": {"berth.dev/mode": "enforce"}}}), "namespaces"),
        (&opted_in, json!({"metadata": {"labels": {"team": "shop"}}}), NONE),
        (&ordinary, annotate(IN_TREE, json!("a=b")), NONE),
        (&opted_in, annotate(IN_TREE, json!("a=b")), "namespaces"),
        (&opted_in, annotate("unrelated", json!("x")), NONE),
        (&opted_in, annotate("berth.dev/mode", json!("off")), "namespaces"),
        (&opted_in, annotate("berth.dev/mode", Value::Null), "namespaces"),
    ];
    for (path, patch, entry) in patches {
        assert_eq!(entry_for(&cluster, "PATCH", path, &patch), entry, "{path} {patch}");
    }
    for path in [&strict_recorded, &opted_in] {
        assert_eq!(entry_for(&cluster, "DELETE", path, &Value::Null), NONE);
    }
    cluster.uninstall_berth();
    for path in [recorded, dying, strict_recorded, strict_dying] {
        let released = json!({"metadata": {"finalizers": null}});
        wait_until("the finalizer to go", || cluster.api().request("PATCH", &path, &released).is_ok());
    }
}

#[test]
fn no_write_is_sent_to_berth_twice() {
    let mut cluster = relaxed(&BerthOptions::default());
    cluster.policy("prefer-nodes", "disk=ssd");
    cluster.catch_up();
    let manifest = required(5).in_namespace(&cluster.namespace);
    let (api, path) = (cluster.api().clone(), path_of(&manifest));
    let writes = [
        ("POST", path.strip_suffix("/web").unwrap(), manifest.clone().with(json!({"metadata": {"name": "b"}}))),
        ("PUT", &path, manifest.clone()),
        ("PUT", &path, manifest.clone().image("app:2")),
        ("PATCH", &path, json!({"spec": {"template": {"spec": {"hostname": "new-intent"}}}})),
        ("PATCH", &path, json!({"spec": {"template": {"spec": {"affinity": null}}}})),
        ("PATCH", &path, json!({"metadata": {"annotations": null}})),
    ];
    for (method, path, body) in writes {
        let before = cluster.berth().metric("berth_admissions_total", &[]);
        api.request(method, &format!("{path}?dryRun=All"), &body).ok();
        assert_eq!(cluster.berth().metric("berth_admissions_total", &[]) - before, 1.0, "{method} {body}");
    }
}
