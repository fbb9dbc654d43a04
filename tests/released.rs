//! A snapshot from the first release still opens, and gives the answers that it gave then.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::Value;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released");

fn fixture(name: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap()).unwrap()
}

fn berth(arguments: &[&str]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    let output = command.args(arguments).arg("--snapshot=snapshot.json").current_dir(FIXTURES).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The annotations of each object, by its kind, namespace and name. Records and template digests are among them.
fn objects(list: &Value) -> BTreeMap<String, &Value> {
    let mut objects = BTreeMap::new();
    for item in list["items"].as_array().unwrap().iter().filter(|item| item["kind"] != "ConfigMap") {
        let metadata = &item["metadata"];
        objects.insert(
            format!("{} {} {}", item["kind"], metadata["namespace"], metadata["name"]),
            &metadata["annotations"],
        );
    }
    objects
}

#[test]
fn it_opens_whole_and_covers_the_kinds_of_its_release() {
    let (released, saved_again) = (fixture("snapshot.json"), berth(&["snapshot"]));
    assert_eq!(objects(&saved_again), objects(&released));

    let coverage = saved_again["items"].as_array().unwrap().last().unwrap()["data"].as_object().unwrap();
    assert_eq!(coverage.values().filter(|one| *one == "Complete").count(), 19);
    // The file has no object of any of these kinds.
    assert_eq!(
        ["RuntimeClass", "ControllerRevision", "NodePool"].map(|kind| &coverage[kind]),
        ["Complete", "Omitted", "Omitted"]
    );
}

#[test]
fn it_gives_the_same_verdicts_and_keeps_the_same_templates() {
    let manifest = tempfile::NamedTempFile::new().unwrap();
    for case in fixture("answers.json").as_array().unwrap() {
        fs::write(&manifest, case["manifest"].to_string()).unwrap();
        let report = berth(&["check", "-n", "shop", "-o", "json", "-f", manifest.path().to_str().unwrap()]);
        for (field, then) in case["answer"].as_object().unwrap() {
            assert_eq!(&report["workloads"][0][field], then, "{field} of {}", case["name"]);
        }
    }
}
