use std::io::Cursor;

use serde_json::{Value, json};

use super::*;
use crate::model::kind::Kind;

/// Refuses an object that has `spec.bad`.
fn objects(bytes: impl Into<Vec<u8>>) -> Result<Vec<(String, Value)>, String> {
    let decode = |entry: &RawObject<'_>| {
        let object: Value = serde_json::from_str(&entry.json).unwrap();
        if object["spec"].get("bad").is_some() {
            return Err(Invalid::new("spec.bad", "no"));
        }
        Ok((entry.types.kind.to_string(), object))
    };
    let mut found = Vec::new();
    let outcome = Input::new(Path::new("f"), Cursor::new(bytes.into())).read(decode, |object| {
        found.push(object);
        Ok::<(), Fault>(())
    });
    outcome.map(|()| found).map_err(|fault| fault.to_string())
}

fn names(bytes: impl Into<Vec<u8>>) -> Vec<String> {
    let named = |(kind, object): (String, Value)| format!("{kind}/{}", object["name"].as_str().unwrap());
    objects(bytes).unwrap().into_iter().map(named).collect()
}

#[test]
fn every_way_to_write_two_objects_gives_the_same_two() {
    for text in [
        "kind: Pod\nname: a\n---\nkind: Pod\nname: b",
        "# é\r\n---\r\n---\r\nkind: Pod\r\nname: a\r\n--- # 注\r\n\r\n---\r\nkind: Pod\r\nname: b\r\n...\r\n",
        "kind: Pod\rname: a\r---\rkind: Pod\rname: b\r",
        "%YAML 1.1\n---\nkind: Pod\nname: a\n...\n%YAML 1.1\n---\nkind: Pod\nname: b\n",
        "\u{feff}---\nkind: Pod\nname: a\n\u{feff}---\nkind: Pod\nname: b\n",
        "  kind: Pod\n  name: a\n--- {kind: Pod, name: b}\n",
        "items:\n- kind: Pod\n  name: a\n\n# next\n- kind: Pod\n  name: b\nkind: List\n",
        "kind: PodList\nitems: # two\n  - name: a\n  -\n    name: b\n",
        "items:\n- name: a\n- name: b\nkind: PodList\n---\nkind: List\nitems:\n",
        "kind: List\nitems:\n- &first\n  kind: Pod\n  name: a\n- <<: *first\n  name: b\n",
        "kind: List\nitems:\n- {kind: Pod, name: a}\n- kind: List\n  items: [{kind: Pod, name: b}]\n",
        "kind: List\nitems:\n  [{kind: Pod, name: a},\n  {kind: Pod, name: b}]\n",
        r#"{"kind":"Pod","name":"a"}{"kind":"Pod","name":"b","n":1}"#,
        "{\"kind\":\"Pod\",\"name\":\"a\"}\n---\n{\"kind\":\"Pod\",\"name\":\"b\"}\n",
        r#"{"kind":"PodList","items" : [{"name":"a"}, null, {"name":"b"}]}"#,
        r#"{"items":[{"name":"a"},{"name":"b"}],"kind":"PodList"} {"kind":"List","items":null}"#,
        r#"[{"kind":"Pod","name":"a"},{"kind":"List","items":[{"kind":"Pod","name":"b"}]}]"#,
    ] {
        assert_eq!(names(text), ["Pod/a", "Pod/b"], "{text}");
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(names(utf16), ["Pod/a", "Pod/b"], "{text}");
    }
}

#[test]
fn only_the_autoscalers_config_map_is_read() {
    let kind = |metadata: &str| {
        let text = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {metadata}");
        Input::new(Path::new("f"), Cursor::new(text)).peek(|entry| entry.kind()).unwrap()
    };
    assert_eq!(kind("{name: cluster-autoscaler-status}"), Some(Kind::ConfigMap));
    assert_eq!([kind("{name: settings}"), kind("{}")], [None, None]);
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    let text =
        "kind: A\nmode: 0644\ncount: 2.0\nflag: yes\nflag: off\n9000: '1'\nscript: |\n  ---\n  items:\n  # kept\n";
    let expected =
        json!({"kind": "A", "mode": 420, "count": 2, "flag": false, "9000": "1", "script": "---\nitems:\n# kept\n"});
    assert_eq!(objects(text).unwrap()[0].1, expected);
}

#[test]
fn a_whole_number_may_have_a_point_in_a_json_item_too() {
    let text = r#"{"kind": "List", "items": [{"kind": "A", "replicas": 2.0}, {"kind": "A", "replicas": 2.5}]}"#;
    let decode = |entry: &RawObject<'_>| {
        let object: Value = serde_json::from_str(&entry.json).unwrap();
        object["replicas"].as_u64().ok_or_else(|| Invalid::new("replicas", "not whole"))
    };
    let mut found = Vec::new();
    let outcome = Input::new(Path::new("f"), text.as_bytes()).read(decode, |replicas| {
        found.push(replicas);
        Ok::<(), Fault>(())
    });
    assert_eq!(found, [2]);
    assert_eq!(outcome.unwrap_err().to_string(), "f:1: replicas: not whole");
}

#[test]
fn a_syntax_error_names_a_cause_that_is_hard_to_see() {
    for (text, cause) in [
        ("apiVersion:\u{a0}v1\nkind: A\n", "no-break space"),
        ("// saved today\n{\"kind\": \"A\"}\n", "// comment"),
        ("// saved today\n{\n  \"kind\": \"A\"\n}\n", "// comment"),
    ] {
        let fault = objects(text).unwrap_err();
        assert!(fault.contains(cause), "{text}: {fault}");
    }
}

#[test]
fn the_edge_of_a_read_can_fall_anywhere() {
    let tail = r#"","n":-1.5e+3,"items":[{"kind":"Pod","name":"é","n":-1.5e+3}],"kind":"List"}"#;
    for shift in 0..tail.len() {
        let text = format!("{{\"pad\":\"{}{tail}", "x".repeat((1 << 20) - 8 - shift));
        assert_eq!(names(text), ["Pod/é"], "{shift}");
    }
}

#[test]
fn faults_name_their_line() {
    for (text, expected) in [
        ("kind: A\n---\n\nkind: A\nspec:\n  good: 1\n  bad:\n    x: 1\n", "f:7: spec.bad: no"),
        ("kind: List\nitems:\n- kind: A\n- kind: A\n  spec:\n    bad: 1\n", "f:6: spec.bad: no"),
        ("kind: List\nitems:\n- kind: A\n- kind: &a A\n- kind: *a\n  spec:\n    bad: 1\n", "f:7: spec.bad: no"),
        ("{\"items\": [\n{\"kind\": \"A\"},\n{\"kind\": \"A\",\n\"spec\": {\"bad\": 1}}]}", "f:4: spec.bad: no"),
        ("{\"items\": [\n{\"kind\": \"A\"},\n{\"kind\":", "f:3: the JSON ends too early"),
        ("{\"items\": [\n{\"kind\": \"A\"}\n]\n\"kind\": \"List\"}", "f:4: not valid JSON: expected `,` or `}`"),
        ("items:\n- kind: A\n- name: a\nkind: List\n", "f:3: kind: missing"),
        ("kind: A\n---\nkind: A\na: b: c\n", "f:4: not valid YAML"),
        (
            "kind: List\nitems:\n- apiVersion: v1\n\tkind: A\n",
            "f:3: not valid YAML: while scanning a plain scalar, found a tab",
        ),
        ("\nhello\n", "f:2: this is plain text"),
    ] {
        let fault = objects(text).unwrap_err();
        assert!(fault.starts_with(expected), "{text}: {fault}");
    }
    assert!(objects(*b"kind: A\nname: \xe9\n").unwrap_err().starts_with("f:2: not UTF-8"));
}

#[test]
fn aliases_cannot_multiply_without_end() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let bomb = format!("kind: A\na0: &a0 x\n{}", (1..12).map(level).collect::<String>());
    assert!(objects(bomb).unwrap_err().contains("not valid YAML"));
}

#[test]
fn large_objects_go_to_the_cores_a_few_at_a_time_and_keep_their_order() {
    let pad = "x".repeat(ROUND_BYTES / 3);
    let item = |name| format!(r#"{{"apiVersion":"v1","kind":"Pod","name":"{name}","pad":"{pad}"}}"#);
    let text = format!("[{}]", ["a", "b", "c", "d"].map(item).join(","));
    assert_eq!(round(&mut Input::new(Path::new("f"), Cursor::new(text.clone())).pieces).count(), 3);
    assert_eq!(names(text), ["Pod/a", "Pod/b", "Pod/c", "Pod/d"]);
}
