//! What each annotation writes into a new workload.

use berth::decision::{Context, Origin, Request, decide};
use berth::model::kind::Kind;
use berth::model::workload::Workload;
use berth::simulate::Verdict;
use serde_json::json;

use crate::stage::*;

#[test]
fn a_pin_narrows_every_term_but_leaves_an_empty_one_and_unknown_fields() {
    let stage = Stage::new(3, &[("node-selector", "pool=a,!spot")]);
    let mut workload = web(1, on_nodes(&[&[is_in("disk", "ssd")], &[], &[is_in("pool", "a")]]));
    let terms = format!("/spec/template/spec/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms/0");
    workload.pointer_mut(&terms).unwrap()["matchFuture"] = json!({"x": 1});
    let answer = stage.review(&workload);
    assert_eq!(answer.node_terms(), ["disk=ssd,pool=a,!spot", "", "pool=a,!spot"]);
    assert_eq!(answer.object.pointer(&terms).unwrap()["matchFuture"], json!({"x": 1}));
}

#[test]
fn alternatives_on_both_sides_give_their_product() {
    let affinity = on_nodes(&[&[is_in("pool", "a")], &[is_in("pool", "b")]])["affinity"].to_string();
    let stage = Stage::new(3, &[("affinity", &affinity), ("node-selector", "gpu")]);
    let answer = stage.review(&web(1, on_nodes(&[&[is_in("x", "1")], &[is_in("y", "2")]])));
    assert_eq!(answer.node_terms(), ["x=1,pool=a,gpu", "x=1,pool=b,gpu", "y=2,pool=a,gpu", "y=2,pool=b,gpu"]);
}

#[test]
fn a_toleration_is_added_unless_one_covers_it() {
    let stage = Stage::new(1, &[("tolerations", "a=b:NoExecute,c=d:NoExecute")]);
    let own = [
        json!({"key": "a", "operator": "Exists"}),
        json!({"key": "c", "value": "d", "effect": "NoExecute", "tolerationSeconds": 0}),
    ];
    let answer = stage.review(&web(1, json!({"tolerations": own})));
    let added = json!({"key": "c", "operator": "Equal", "value": "d", "effect": "NoExecute"});
    assert_eq!(answer.is_quiet().pod_spec()["tolerations"], json!([own[0], own[1], added]));
    assert_eq!(answer.decision.patch.len(), 3, "one for the toleration, one for its mark, one for the record");
}

#[test]
fn spread_keeps_the_other_default_only_where_every_node_has_its_label() {
    let constraints = |stage: &Stage| {
        let spreads = decoded(&stage.review(&web(2, json!({}))).object).pod.topology_spread_constraints;
        spreads.iter().map(|spread| (spread.topology_key.to_string(), spread.is_hard())).collect::<Vec<_>>()
    };
    let mut stage = Stage::new(3, &[("spread", "hostname=required")]);
    assert_eq!(constraints(&stage), [(HOSTNAME.into(), true), (ZONE.into(), false)]);
    stage.objects.push(node("zoneless", json!({})));
    assert_eq!(constraints(&stage), [(HOSTNAME.into(), true)]);
}

#[test]
fn the_authors_own_term_wins_and_only_deployments_are_scoped() {
    let stage = Stage::new(3, &[("anti-affinity", "hostname=required")]);
    let soft =
        json!({"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(HOSTNAME)}]}}});
    assert!(stage.review(&web(2, soft)).decision.patch.is_empty());
    assert_eq!(
        stage.review(&web(2, json!({}))).anti_affinity(REQUIRED)[0]["matchLabelKeys"],
        json!(["pod-template-hash"])
    );
    let stateful = stage.review(&merged(web(2, json!({})), json!({"kind": "StatefulSet"})));
    assert_eq!(*stateful.anti_affinity(REQUIRED), json!([term(HOSTNAME)]));
}

#[test]
fn skip_declines_all_but_pins_and_not_the_verdict() {
    let stage = Stage::new(3, &[("node-selector", "pool=a"), ("tolerations", "spot"), ("spread", "zone")]);
    let answer =
        stage.review(&merged(web(1, json!({})), json!({"metadata": {"annotations": {"berth.dev/skip": "true"}}})));
    assert_eq!(answer.pod_spec().as_object().unwrap().keys().collect::<Vec<_>>(), ["affinity", "containers"]);
    assert_eq!(answer.verdict(), Verdict::DoesNotFit);
}

#[test]
fn the_in_tree_selector_merges_and_a_conflict_or_unlisted_toleration_is_refused() {
    let whitelist = ("scheduler.alpha.kubernetes.io/tolerationsWhitelist", r#"[{"key": "a", "operator": "Exists"}]"#);
    let stage =
        Stage::new(1, &[("mode", "mutate"), ("scheduler.alpha.kubernetes.io/node-selector", "zone=x"), whitelist]);
    assert_eq!(
        stage.review(&web(1, json!({"nodeSelector": {"a": "b"}}))).pod_spec()["nodeSelector"],
        json!({"a": "b", "zone": "x"})
    );
    stage.review(&web(1, json!({"nodeSelector": {"zone": "y"}}))).denies("conflicts");
    stage.review(&web(1, json!({"tolerations": [{"key": "b"}]}))).denies("tolerationsWhitelist");
}

#[test]
fn unknown_still_injects_but_neither_relaxes_nor_denies() {
    let stage = Stage::new(1, &[("mode", "enforce"), ("relax", "anti-affinity"), ("tolerations", "spot")]);
    let answer = stage.review(&web(5, merged(apart(&[term(HOSTNAME)]), json!({"schedulerName": "other\u{1b}[2J"}))));
    assert_eq!(
        (answer.verdict(), answer.required_keys(), &answer.decision.denial),
        (Verdict::Unknown, vec![HOSTNAME], &None)
    );
    assert!(!answer.warns("another scheduler").decision.warnings()[0].contains('\u{1b}'));
    assert_eq!(answer.pod_spec()["tolerations"][0]["key"], "spot");
}

#[test]
fn a_template_past_the_limit_passes_unchanged_unless_it_would_escape_a_pin() {
    let tolerations: Vec<_> = (0..600).map(|at| json!({"key": format!("k{at}")})).collect();
    let workload = web(1, json!({"tolerations": tolerations}));
    assert!(Stage::new(1, &[("spread", "zone")]).review(&workload).warns("limit of 512").decision.patch.is_empty());
    Stage::new(1, &[("node-selector", "pool=a")]).review(&workload).denies("limit of 512");
}

#[test]
fn an_object_whose_metadata_cannot_take_the_record_is_not_read() {
    for metadata in [json!(null), json!([])] {
        let object = merged(web(1, json!({})), json!({"metadata": metadata}));
        let fault = Workload::decode(Kind::Deployment, &object.to_string()).unwrap_err();
        assert!(fault.to_string().contains("metadata"), "{fault}");
    }
}

#[test]
fn a_broad_term_is_paid_for_before_it_is_looked_up() {
    let mut stage = Stage::new(3, &[("mode", "enforce")]);
    let pod = |at| json!({"kind": "Pod", "metadata": {"name": format!("p{at}"), "labels": {"n": format!("{at}")}}, "spec": {"nodeName": "gone"}});
    stage.objects.extend((0..1000).map(pod));
    let selector = json!({"matchExpressions": [{"key": "absent", "operator": "Exists"}]});
    let workload =
        decoded(&web(1, apart(&[json!({"labelSelector": selector, "namespaceSelector": {}, "topologyKey": ZONE})])));
    let request = Request { workload: &workload, stored: None, origin: Origin::Manifest };
    let verdict = |work_limit| {
        stage.with_context(|context| decide(&request, &Context { work_limit, ..*context }).assessment.verdict())
    };
    assert_eq!((verdict(5_000), verdict(50_000)), (Verdict::Unknown, Verdict::Fits));
}

#[test]
fn with_no_room_for_the_record_the_verdict_is_that_of_the_unchanged_workload() {
    let full = json!({"metadata": {"annotations": {"notes": "x".repeat((256 << 10) - 100)}}});
    let answer = Stage::new(3, &[("relax", "anti-affinity")]).review(&merged(web(5, apart(&[term(HOSTNAME)])), full));
    assert_eq!((answer.warns("no room").verdict(), answer.decision.relaxed.len()), (Verdict::DoesNotFit, 0));
}

#[test]
fn a_preferred_spread_on_a_label_that_some_nodes_lack_is_warned_of() {
    let mut stage = Stage::new(2, &[("spread", "zone")]);
    stage.review(&web(4, json!({}))).is_quiet();
    stage.objects.push(node("bare", json!({})));
    stage.review(&web(4, json!({}))).warns("2 of 3 eligible nodes have the label topology.kubernetes.io/zone");
}
