//! The coverage and the time that each sort of file gives a snapshot.

use std::io::Cursor;
use std::path::Path;

use serde_json::json;

use super::*;
use crate::model::cluster_autoscaler::AutoscalerStatus;
use crate::model::kind::AUTOSCALER_STATUS;
use crate::snapshot::Snapshot;

fn load_with(settings: &Settings, items: &[Value]) -> Result<Snapshot> {
    let list = json!({"kind": "List", "items": items}).to_string();
    let input = Input::new(Path::new("cluster.json"), Cursor::new(list));
    Ok(Source::of_file(input, None, settings)?.load(None)?.freeze())
}

fn load(items: &[Value]) -> Snapshot {
    load_with(&Settings::default(), items).unwrap()
}

fn object(kind: Kind, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"namespace": namespace, "name": name}})
}

fn node() -> Value {
    object(Kind::Node, "", "n0")
}

fn config_map(namespace: &str, name: &str, status: Value) -> Value {
    let mut map = object(Kind::ConfigMap, namespace, name);
    map["data"] = json!({"status": status});
    map
}

fn kinds_with(snapshot: &Snapshot, coverage: Coverage) -> Vec<Kind> {
    Kind::ALL.iter().copied().filter(|kind| snapshot.catalog.coverage(*kind) == coverage).collect()
}

fn saved(coverage: &[(Kind, Coverage)], objects: &[Value]) -> Vec<Value> {
    let header = saved::header(Version::default(), Timestamp::from_second(1_800_000_000).ok());
    let trailer = trailer(&coverage.iter().copied().collect(), &Settings::default());
    [&[header], objects, &[trailer]].concat()
}

#[test]
fn a_plain_dump_covers_the_kinds_that_it_has() {
    let mut finished = object(Kind::Pod, "shop", "done");
    finished["status"] = json!({"phase": "Succeeded"});
    let dump = load(&[node(), finished, object(Kind::PriorityClass, "", "high")]);
    assert_eq!(kinds_with(&dump, Coverage::Complete), [Kind::Node, Kind::Pod, Kind::PriorityClass]);
    assert_eq!(kinds_with(&dump, Coverage::Omitted).len(), Kind::ALL.len() - 3);
    assert_eq!(dump.taken_at, None);
}

#[test]
fn a_snapshot_gives_back_its_coverage_and_its_time() {
    let coverage = [
        (Kind::Job, Coverage::Complete),
        (Kind::Service, Coverage::Unreadable),
        (Kind::NodePool, Coverage::NotInstalled),
        (Kind::CronJob, Coverage::Omitted),
    ];
    let mut items = saved(&coverage, &[node(), object(Kind::Service, "shop", "web")]);
    items.last_mut().unwrap()["data"]["KindOfALaterRelease"] = json!("Partial");
    let snapshot = load(&items);
    for (kind, expected) in coverage {
        assert_eq!(snapshot.catalog.coverage(kind), expected, "{kind}");
    }
    assert_eq!((snapshot.taken_at, snapshot.count(Kind::ConfigMap)), (Some(1_800_000_000), 0));

    items.last_mut().unwrap()["data"]["Job"] = json!("Partial");
    assert!(load_with(&Settings::default(), &items).err().unwrap().to_string().contains("data.Job"));
}

#[test]
fn a_snapshot_that_has_lost_its_trailer_is_a_plain_dump() {
    let mut items = saved(&[(Kind::Job, Coverage::Complete)], &[node()]);
    items.pop();
    assert_eq!(kinds_with(&load(&items), Coverage::Complete), [Kind::Node]);
}

#[test]
fn a_snapshot_does_not_cover_a_trusted_namespace_that_it_did_not_read() {
    let items = saved(&[(Kind::ConfigMap, Coverage::Complete)], &[node()]);
    for (trusted, expected) in [("kube-system", Coverage::Complete), ("autoscaler", Coverage::Omitted)] {
        let settings = Settings::parse(&format!("clusterAutoscalerNamespaces: [{trusted}]")).unwrap();
        assert_eq!(load_with(&settings, &items).unwrap().catalog.coverage(Kind::ConfigMap), expected);
    }
}

#[test]
fn only_the_status_in_a_trusted_namespace_is_read_of_a_dumps_config_maps() {
    let mut items = vec![
        config_map("shop", saved::HEADER, json!("")),
        config_map("shop", AUTOSCALER_STATUS, json!(["not text"])),
        config_map("kube-system", "other", json!(5)),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": 5}),
        node(),
    ];
    assert_eq!(kinds_with(&load(&items), Coverage::Complete), [Kind::Node]);

    items.push(config_map("kube-system", AUTOSCALER_STATUS, json!("autoscalerStatus: Running")));
    let dump = load(&items);
    assert_eq!(kinds_with(&dump, Coverage::Complete), [Kind::Node, Kind::ConfigMap]);
    assert_eq!(dump.count(Kind::ConfigMap), 1);
    assert!(dump.catalog.get::<AutoscalerStatus>("kube-system", AUTOSCALER_STATUS).unwrap().is_running);
}
