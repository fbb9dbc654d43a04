//! Fuzzes the parser that `TARGET` names. Beyond not panicking, each checks what must hold for any input.
#![no_main]

use std::sync::LazyLock;

use berth::admission::{Endpoint, Review, answer};
use berth::decision::{Context, QUICK_WORK_LIMIT};
use berth::model::kind::Kind;
use berth::model::namespace::Namespace;
use berth::model::meta::{APPLIED};
use berth::model::object::Object;
use berth::model::quantity::Quantity;
use berth::model::selector::describe;
use berth::model::workload::Workload;
use berth::model::selector_syntax;
use berth::model::pod::validate;
use berth::policy::{Policy, Settings};
use berth::rewrite::escaped_pin;
use berth::snapshot::{Builder, Snapshot};
use serde_json::{Value, json};

const POLICY: [(&str, &str); 4] = [
    ("berth.dev/node-selector", "pool=a"),
    ("berth.dev/tolerations", "spot"),
    ("berth.dev/spread", "zone=required"),
    ("berth.dev/relax", "spread,anti-affinity,pod-affinity,node-affinity,max-unavailable"),
];

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("TARGET").expect("TARGET names a folder in seeds/"));
static UPDATE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../seeds/review/update")).unwrap());
static CLUSTER: LazyLock<Snapshot> = LazyLock::new(|| {
    let mut builder = Builder::default();
    for at in 0..3 {
        let name = format!("n{at}");
        let labels =
            json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("z{}", at % 2), "pool": "a"});
        let node = json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": {"cpu": 2, "memory": "4Gi", "pods": 8}}});
        let owner = json!({"kind": "ReplicaSet", "name": "web-h", "controller": true});
        let metadata =
            json!({"name": name, "labels": {"app": "web", "pod-template-hash": "h"}, "ownerReferences": [owner]});
        for (kind, object) in
            [(Kind::Node, node), (Kind::Pod, json!({"metadata": metadata, "spec": {"nodeName": name}}))]
        {
            builder.apply(Object::decode(kind, &object.to_string(), "shop", builder.version()).unwrap());
        }
    }
    builder.freeze()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    match TARGET.as_str() {
        "quantity" => {
            text.parse::<Quantity>().into_iter().for_each(|read| assert_eq!(read.to_string().parse(), Ok(read)))
        }
        "selector" => (selector_syntax::parse(&text).into_iter())
            .for_each(|read| assert_eq!(selector_syntax::parse(&describe(&read)), Ok(read))),
        // The first line is the key, and the rest its value.
        "annotations" => review(UPDATE.to_string().as_bytes(), text.split_once('\n').as_slice()),
        "record" => {
            let mut update = UPDATE.clone();
            let side = if data.len() % 2 == 0 { "object" } else { "oldObject" };
            update["request"][side]["metadata"]["annotations"][APPLIED] = text.into();
            review(update.to_string().as_bytes(), &POLICY);
        }
        _ => review(data, &POLICY),
    }
});

fn review(body: &[u8], annotations: &[(&str, &str)]) {
    let Ok(review) = Review::decode(Endpoint::Mutate, body.to_vec()) else { return };
    let annotations = annotations.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
    let (namespace, settings) = (Namespace { annotations, ..Namespace::named("shop") }, Settings::default());
    let policy = Policy::of(&namespace, &settings);
    let context = Context {
        namespace: &namespace,
        policy: policy.as_ref(),
        cluster: Some(&CLUSTER),
        settings: &settings,
        work_limit: QUICK_WORK_LIMIT,
        with_diagnosis: true,
        with_layout: false,
    };
    let answer = answer(&review, &context);
    let (warnings, patch) = (answer.warnings(), answer.patch);
    assert!(warnings.iter().all(|warning| warning.len() <= 256 && !warning.contains(char::is_control)));

    let (Some(kind), Some(sent), false) = (Kind::named(review.subject.kind_name()), review.object(), patch.is_empty())
    else {
        return;
    };
    let Ok(mut object) = serde_json::from_str::<Value>(sent) else { return };
    json_patch::patch(&mut object, &patch).expect("the patch applies");
    let (before, after) = (Workload::decode(kind, sent).unwrap(), Workload::decode(kind, &object.to_string()).unwrap());
    if validate::placement(&before.pod).is_ok() {
        validate::placement(&after.pod).expect("the result is valid");
        let is_new = !review.is_update && before.meta.controller().is_none();
        let pinned = policy.filter(|policy| is_new && policy.mode.changes());
        assert_eq!(pinned.and_then(|policy| escaped_pin(&after, &policy)), None);
    }
}
