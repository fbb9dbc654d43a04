//! Output for programs is also read on terminals.

use serde_json::{Value, json};

use super::{berth, check, deployment};
use crate::objects::{Edit, global};

/// C0, DEL, C1, and characters that turn text round, break its line or hide in it.
const HARMFUL: &str =
    "\r\u{1b}\u{7f}\u{85}\u{9b}\u{61c}\u{200b}\u{200f}\u{2028}\u{202e}\u{2066}\u{feff}\u{ffff}\u{e0041}";

#[track_caller]
fn harmless(output: &str) -> &str {
    assert_eq!(output.chars().find(|c| HARMFUL.contains(*c)), None, "{output:?}");
    output
}

#[test]
fn yaml_escapes_keys_and_values_and_keeps_their_meaning() {
    let shapes = |c: char| [format!("{c}"), format!("a{c}b"), format!("a\n{c}\nb\n"), format!("'\"\\{c}: é")];
    let mut data: serde_json::Map<_, _> =
        HARMFUL.chars().flat_map(shapes).map(|text| (text.clone(), json!(text))).collect();
    data.insert("\u{202e}".repeat(200), json!(["a\u{9b}"]));
    let other = global("v1", "ConfigMap", "c").with(json!({"data": data}));
    let output = check("-o yaml", &format!("{other}{}", deployment("web", 1, "1m", json!({})))).exits(0);
    let objects: Vec<Value> = serde_saphyr::from_multiple(harmless(&output.stdout)).unwrap();
    assert_eq!(objects[0], other);
}

#[test]
fn every_commands_json_is_escaped_and_keeps_its_meaning() {
    let name = format!("é\\{HARMFUL}");
    let workload = deployment(&name, 1, "1m", json!({}));
    let cluster = format!("{workload}\n---\n{}", include_str!("../../fixtures/cli/cluster.yaml"));
    for output in [check("-o json", &workload), berth("audit -A -o json --snapshot -", &cluster)] {
        harmless(&output.stdout);
        assert!(output.each("name").as_array().unwrap().contains(&json!(name)), "{output:#?}");
    }
    let saved = berth("snapshot --snapshot -", &cluster).exits(0);
    harmless(&saved.stdout);
    assert_eq!(saved.json()["items"][1]["metadata"]["name"], name);
}
