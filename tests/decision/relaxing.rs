//! Which rules bend, and how far.

use berth::policy::{Relax, Settings};
use berth::simulate::{Rollout, Verdict};
use serde_json::json;

use crate::stage::*;

const ALL: &str = "spread,anti-affinity,pod-affinity,node-affinity,foreign-anti-affinity,max-unavailable";

#[test]
fn only_the_blocking_term_bends_and_the_warning_says_why() {
    let stage = Stage::new(6, &[("relax", ALL)]);
    let answer = stage.review(&web(5, apart(&[term(HOSTNAME), term(ZONE)])));
    assert_eq!(answer.required_keys(), [HOSTNAME]);
    let expected = format!(
        "5 replicas, but only 3 zones can take one each: made pod anti-affinity on {ZONE} preferred. All 5 now fit."
    );
    assert_eq!(answer.decision.warnings(), [expected]);
}

#[test]
fn many_rules_still_give_the_least_change() {
    let mut stage = Stage::new(0, &[("relax", ALL)]);
    let keys = ["a", "b", "c", "d", "e", "f", "g"];
    for at in 0..4 {
        let labels = keys.iter().map(|key| (key.to_string(), json!(if *key == "d" { 0 } else { at }.to_string())));
        stage.objects.push(node(&format!("n{at}"), labels.collect()));
    }
    assert_eq!(stage.review(&web(4, apart(&keys.map(term)))).required_keys(), ["a", "b", "c", "e", "f", "g"]);
}

#[test]
fn a_wider_term_is_foreign_whatever_runs_today() {
    let selecting = |selector| apart(&[json!({"labelSelector": selector, "topologyKey": HOSTNAME})]);
    let relaxed = |stage: &Stage, selector| {
        let labels = json!({"app": "web", "part": "a"});
        let own = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
        stage.review(&merged(web(4, selecting(selector)), own)).decision.relaxed
    };
    let mut stage = Stage::new(3, &[("relax", ALL)]);
    let two_apps = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "db"]}]});
    assert_eq!(relaxed(&stage, two_apps), [Relax::ForeignAntiAffinity]);
    assert_eq!(relaxed(&stage, json!({"matchLabels": {"part": "a"}})), [Relax::ForeignAntiAffinity]);
    assert_eq!(relaxed(&stage, json!({"matchLabels": {"app": "web"}})), [Relax::AntiAffinity]);
    let labels = json!({"app": "web", "part": "b"});
    stage
        .objects
        .push(json!({"kind": "Pod", "metadata": {"name": "other", "labels": labels}, "spec": {"nodeName": "n0"}}));
    assert_eq!(relaxed(&stage, json!({"matchLabels": {"app": "web"}})), [Relax::ForeignAntiAffinity]);
}

#[test]
fn node_affinity_bends_but_the_pin_stays() {
    let stage = Stage::new(3, &[("relax", ALL), ("node-selector", "zone=z1")]);
    let answer = stage.review(&web(1, on_nodes(&[&[is_in(ZONE, "z0")], &[is_in(ZONE, "z2")]])));
    assert_eq!((answer.verdict(), answer.node_terms()), (Verdict::Fits, vec![format!("{ZONE}=z1")]));
    assert_eq!(answer.pod_spec()["affinity"]["nodeAffinity"][PREFERRED].as_array().unwrap().len(), 2);
}

#[test]
fn a_namespaces_required_term_is_a_pin_even_where_the_author_has_it_too() {
    let affinity = apart(&[term(HOSTNAME)])["affinity"].to_string();
    let stage = Stage::new(2, &[("relax", ALL), ("affinity", &affinity)]);
    for own in [json!({}), apart(&[term(HOSTNAME)])] {
        assert_eq!(*stage.review(&web(3, own)).warns("only 2 of 3").anti_affinity(REQUIRED), json!([term(HOSTNAME)]));
    }
}

#[test]
fn a_workload_can_narrow_the_list_but_not_widen_it() {
    let asking = |value: &str| {
        merged(web(4, apart(&[term(HOSTNAME)])), json!({"metadata": {"annotations": {"berth.dev/relax": value}}}))
    };
    for (allowed, own) in [("anti-affinity", "none"), ("spread", "anti-affinity"), ("anti-affinity", "anti-afinity")] {
        assert!(
            Stage::new(3, &[("relax", allowed)]).review(&asking(own)).decision.patch.is_empty(),
            "{allowed}, {own}"
        );
    }
}

#[test]
fn an_autoscalers_maximum_bends_rules_but_is_never_denied() {
    let target = json!({"kind": "Deployment", "name": "web"});
    let autoscaler = json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": {"scaleTargetRef": target, "maxReplicas": 10}});
    for (relax, required) in [("anti-affinity", 0), ("none", 1)] {
        let mut stage = Stage::new(3, &[("mode", "enforce"), ("relax", relax)]);
        stage.objects.push(autoscaler.clone());
        assert_eq!(
            stage.store(&web(2, apart(&[term(HOSTNAME)]))).warns("maxReplicas is 10").required_keys().len(),
            required
        );
    }
}

#[test]
fn what_fits_once_a_pool_grows_is_neither_relaxed_nor_denied() {
    let mut stage = Stage::new(1, &[("mode", "enforce"), ("relax", ALL), ("node-selector", "pool=batch")]);
    let pool = "elasticPools: [{name: batch, selector: pool=batch, maxNodes: 4, newNode: {allocatable: {cpu: 4, memory: 8Gi}}}]";
    stage.settings = Settings::parse(pool).unwrap();
    let answer = stage.review(&web(4, apart(&[term(HOSTNAME)])));
    assert_eq!((answer.verdict(), answer.required_keys()), (Verdict::FitsWithNewNodes, vec![HOSTNAME]));
    answer.is_quiet();
    let large = json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": 8}}}]});
    stage.review(&web(1, large)).denies("Elastic pool batch has no node with enough cpu.");
    assert_eq!(stage.review(&web(5, apart(&[term(HOSTNAME)]))).decision.relaxed, [Relax::AntiAffinity]);
}

#[test]
fn max_unavailable_rises_by_the_least_and_never_past_a_disruption_budget() {
    let mut stage = Stage::new(3, &[("relax", "max-unavailable")]);
    let workload = web(3, apart(&[term(HOSTNAME)]));
    assert_eq!(stage.store(&workload).is_quiet().decision.rollout, Rollout::Completes);
    let update = new_image(workload.clone());
    let limit = |answer: &Answer| answer.object["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"].clone();

    let budget = json!({"selector": {"matchLabels": {"app": "web"}}, "minAvailable": "100%"});
    stage.objects.push(json!({"kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": budget}));
    assert_eq!(limit(stage.review(&update).warns("will stall")), json!(null));
    stage.objects.pop();
    assert_eq!(limit(stage.store(&update).warns("raised maxUnavailable to 1")), 1);
    assert_eq!(limit(&stage.review(&update)), 1, "the same manifest again keeps it");

    stage.objects.push(node("spare", json!({})));
    assert_eq!(limit(&stage.review(&new_image(stage.current()))), "25%");
}

#[test]
fn a_taint_on_one_node_of_a_pool_is_not_on_its_new_nodes() {
    let taint = json!({"spec": {"taints": [{"key": "maintenance", "effect": "NoSchedule"}]}});
    for tainted in [0, 1] {
        let mut stage = Stage::new(0, &[("relax", ALL)]);
        stage.settings = Settings::parse("elasticPools: [{name: all, selector: hostname, maxNodes: 5}]").unwrap();
        stage.objects = vec![node("a", json!({})), node("b", json!({}))];
        json_patch::merge(&mut stage.objects[tainted], &taint);
        let answer = stage.review(&web(4, apart(&[term(HOSTNAME)])));
        assert_eq!((answer.verdict(), answer.required_keys()), (Verdict::FitsWithNewNodes, vec![HOSTNAME]));
    }
}

#[test]
fn a_spread_that_would_cap_an_autoscaler_becomes_a_preference() {
    let mut stage = Stage::new(3, &[("relax", "anti-affinity"), ("relax-to", "spread")]);
    stage.objects[0]["status"]["allocatable"]["pods"] = json!("2");
    let workload = web(4, apart(&[term(HOSTNAME)]));
    assert!(stage.review(&workload).pod_spec()["topologySpreadConstraints"].is_array());
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 10});
    stage.objects.push(json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec}));
    let answer = stage.review(&workload);
    assert!(answer.warns("All 10 now fit").pod_spec()["topologySpreadConstraints"].is_null());
    assert!(
        answer.decision.warnings().iter().all(|warning| !warning.contains("spread")),
        "{:?}",
        answer.decision.warnings()
    );
}

#[test]
fn the_remedy_names_the_workloads_own_annotation_if_that_forbids_the_change() {
    let stage = Stage::new(3, &[("relax", "anti-affinity")]);
    let declining = json!({"metadata": {"annotations": {"berth.dev/relax": "none"}}});
    stage.review(&merged(web(4, apart(&[term(HOSTNAME)])), declining)).warns("the workload's own berth.dev/skip");
}
