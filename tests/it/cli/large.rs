//! Objects near the size limit, read in 2 GB of address space.

use super::{Run, WEB, command, run};

const CLUSTER: &str = include_str!("../../fixtures/cli/cluster.yaml");
const TOO_MANY: &str = "<stdin>:1: this object has more than the limit of 1000000 keys and values";

fn confined(arguments: &str, input: &str) -> Run {
    let mut shell = command("/bin/sh", "-c");
    shell.arg(r#"ulimit -v 2000000 && exec "$0" "$@""#).arg(env!("CARGO_BIN_EXE_berth"));
    run(shell.args(arguments.split(' ')), input)
}

/// Small maps take the most memory for their text.
fn dense_json(kind: &str, mebibytes: usize) -> String {
    let data = r#"{"a":0},"#.repeat(mebibytes << 17);
    format!(r#"{{"data":[{data}0],"apiVersion":"v1","kind":"{kind}","metadata":{{"name":"large"}}}}"#)
}

/// Twice the limit on values.
fn dense_yaml(kind: &str) -> String {
    format!("data:\n{}apiVersion: v1\nkind: {kind}\nmetadata: {{name: large}}\n", "- a: 0\n".repeat(700_000))
}

#[test]
fn a_large_object_of_an_ignored_kind_is_passed_over() {
    let json = dense_json("ConfigMap", 62);
    let cluster = format!("{json}\n---\n{CLUSTER}");
    assert!(confined("snapshot --snapshot -", &cluster).exits(0).stdout.contains("shop"));

    let yaml = dense_yaml("ConfigMap");
    let json_item = format!(r#"{{"kind":"List","items":[{}]}}"#, dense_json("ConfigMap", 30));
    let yaml_item = format!("kind: List\nitems:\n- {}", yaml.replace('\n', "\n  "));
    for large in [json, json_item, yaml, yaml_item] {
        let output = confined("check -f - --snapshot cluster.yaml", &format!("{large}\n---\n{WEB}")).exits(0);
        assert!(output.stdout.contains("6 of 6 replicas placed"));
    }
}

#[test]
fn an_object_that_must_be_read_has_a_limit_on_its_values() {
    let item = format!(r#"{{"kind":"List","items":[{}]}}"#, dense_json("Service", 30));
    for large in [dense_json("Service", 30), item, dense_yaml("Service")] {
        confined("check -f - --snapshot cluster.yaml", &large).fails_with(TOO_MANY);
    }
    confined("check -f - --snapshot cluster.yaml -o yaml", &dense_json("ConfigMap", 30)).fails_with(TOO_MANY);
}

#[test]
fn long_text_neither_hides_an_object_nor_counts_as_values() {
    let text = r#"{\",:["#.repeat(400_000);
    let web = WEB.replacen("        - name: web\n", &format!("        - name: web\n          args: ['{text}']\n"), 1);
    let other = format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","data":{{"long":"{text}"}}}}"#);
    let output = confined("check -f - --snapshot cluster.yaml -o yaml", &format!("{other}\n{web}")).exits(0);
    assert!(output.stdout.len() > text.len() * 3 / 2);

    let merged = format!("base: &base {{kind: Deployment}}\n{}", web.replacen("kind: Deployment", "<<: *base", 1));
    let listed = format!("kind: Bundle\nitems:\n- &first\n  {}", web.replace('\n', "\n  "));
    for manifest in [web, listed] {
        assert!(confined("check -f - --snapshot cluster.yaml", &manifest).exits(0).stdout.contains("shop/web"));
    }
    let output = confined("audit -A --snapshot - -o json", &format!("{merged}\n---\n{CLUSTER}"));
    assert!(output.each("name").as_array().unwrap().contains(&"web".into()), "{output:#?}");
}
