//! Marks tell Berth's entries from an author's equal ones, and lead back without the record.

use serde_json::{Value, json};

use crate::stage::*;

const RECORD: &str = "berth.dev/applied";

fn constraint(key: &str, when: &str) -> Value {
    merged(term(key), json!({"maxSkew": 1, "whenUnsatisfiable": when}))
}

fn with_pod_spec(workload: Value, spec: Value) -> Value {
    merged(workload, json!({"spec": {"template": {"spec": spec}}}))
}

fn pod_spec_after_opting_out(stage: &mut Stage) -> Value {
    stage.annotate(&[("mode", "off")]);
    stage.client = "kubectl-set";
    let mut spec = stage.review(&new_image(stage.current())).object["spec"]["template"]["spec"].clone();
    spec.as_object_mut().unwrap().remove("containers");
    spec
}

#[test]
fn an_author_who_writes_what_berth_wrote_keeps_it() {
    let preference = json!([{"weight": 100, "podAffinityTerm": term(HOSTNAME)}]);
    let node_preference = json!([{"weight": 100, "preference": {"matchExpressions": [is_in("disk", "ssd")]}}]);
    let cases = [
        (("anti-affinity", "hostname"), json!({"affinity": {"podAntiAffinity": {PREFERRED: preference}}})),
        (("prefer-nodes", "disk=ssd"), json!({"affinity": {"nodeAffinity": {PREFERRED: node_preference}}})),
        (("node-selector", "zone=z0"), on_nodes(&[&[is_in(ZONE, "z0")]])),
        (("tolerations", "spot"), json!({"tolerations": [{"key": "spot", "operator": "Exists"}]})),
    ];
    for (policy, own) in cases {
        let mut stage = Stage::new(3, &[policy]);
        let stored = stage.store(&web(1, json!({}))).object;
        assert_eq!(without_marks(&stored)["spec"], web(1, own.clone())["spec"], "{policy:?}");
        stage.client = "helm";
        stage.store(&with_pod_spec(stage.current(), own.clone()));
        assert_eq!(pod_spec_after_opting_out(&mut stage), own, "{policy:?}");
    }
}

#[test]
fn a_constraint_merged_into_berths_sheds_berths_fields() {
    let mut stage = Stage::new(3, &[("spread", "zone=required")]);
    let mut sent = stage.store(&web(1, json!({}))).object;
    let own = constraint(ZONE, "DoNotSchedule");
    json_patch::merge(&mut sent["spec"]["template"]["spec"]["topologySpreadConstraints"][0], &own);
    stage.client = "helm";
    let answer = stage.review(&sent);
    assert_eq!(
        answer.warns("nodeTaintsPolicy").object["spec"]["template"]["spec"]["topologySpreadConstraints"],
        json!([own])
    );
}

#[test]
fn marks_alone_lead_back_to_the_authors_rules() {
    let db = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME});
    let mixed =
        json!({"matchLabels": {"app": "web"}, "matchExpressions": [{"key": "canary", "operator": "DoesNotExist"}]});
    let own = [
        apart(&[term(HOSTNAME)]),
        apart(&[term(ZONE), db.clone()]),
        apart(&[term(ZONE), term(HOSTNAME)]),
        json!({"affinity": {"podAffinity": {REQUIRED: [db]}}}),
        on_nodes(&[&[is_in("disk", "none")], &[is_in("gpu", "none")]]),
        on_nodes(&[&[is_in(ZONE, "z0")], &[is_in(ZONE, "z1")]]),
        json!({"topologySpreadConstraints": [merged(constraint("rack", "DoNotSchedule"), json!({"labelSelector": mixed}))]}),
        json!({"tolerations": [{"key": "own", "operator": "Exists"}]}),
    ];
    let either = json!({"nodeAffinity": on_nodes(&[&[is_in(HOSTNAME, "n0")], &[json!({"key": "spot", "operator": "DoesNotExist"})]])["affinity"]["nodeAffinity"]});
    for own in own {
        for relax_to in ["preferred", "spread"] {
            let mut stage = Stage::new(
                6,
                &[
                    ("relax", "anti-affinity,spread,pod-affinity,node-affinity"),
                    ("relax-to", relax_to),
                    ("affinity", &either.to_string()),
                    ("tolerations", "spot,gpu"),
                    ("prefer-nodes", "disk=ssd"),
                    ("spread", "zone"),
                ],
            );
            assert!(stage.store(&web(4, own.clone())).verdict().fits(), "{own}");
            stage.stored = Some(merged(stage.current(), json!({"metadata": {"annotations": {RECORD: "{"}}})));
            assert!(!stage.review(&web(4, own.clone())).decision.starts_rollout, "{own}");
            assert_eq!(pod_spec_after_opting_out(&mut stage), own);
        }
    }
}

#[test]
fn a_record_too_large_to_store_leaves_out_what_the_marks_tell() {
    let names: Vec<String> = (0..1600).map(|at| format!("ip-10-0-0-{at}.eu-west-1.compute.internal")).collect();
    let own = on_nodes(&[&[json!({"key": HOSTNAME, "operator": "NotIn", "values": names})]]);
    for kind in ["Deployment", "Job"] {
        let mut stage = Stage::new(3, &[("node-selector", "zone=z0")]);
        let manifest = merged(web(1, own.clone()), json!({"kind": kind, "spec": {"suspend": true}}));
        let answer = stage.store(&manifest);
        assert!(answer.is_quiet().node_terms()[0].ends_with("zone=z0"));
        assert!(answer.object["metadata"]["annotations"][RECORD].as_str().unwrap().len() < 200);
        assert!(!stage.review(&manifest).decision.starts_rollout);
        stage.annotate(&[("node-selector", "zone=z1")]);
        let hotfix = stage.store(&new_image(stage.current()));
        assert!(hotfix.node_terms()[0].ends_with("internal),topology.kubernetes.io/zone=z1"));
        assert_eq!(pod_spec_after_opting_out(&mut stage), own);
    }
}

#[test]
fn a_template_past_the_limit_is_refused_only_for_new_rules_outside_the_pin() {
    let tolerations: Vec<Value> = (0..3000).map(|at| json!({"key": format!("k{at}")})).collect();
    let large = web(1, json!({"tolerations": tolerations}));
    let mut stage = Stage::new(3, &[("node-selector", "zone=z0")]);
    stage.review(&large).denies("pin");
    let inside = with_pod_spec(large.clone(), on_nodes(&[&[is_in(ZONE, "z0")]]));
    for passing in [inside, merged(large.clone(), json!({"kind": "Job"}))] {
        assert_eq!(stage.review(&passing).warns("left unchanged").decision.denial, None);
    }
    stage.stored = Some(large.clone());
    assert_eq!(stage.review(&new_image(large)).warns("left unchanged").decision.denial, None);
}

#[test]
fn a_whitelist_that_does_not_cover_the_mark_gets_none() {
    let whitelist =
        ("scheduler.alpha.kubernetes.io/tolerationsWhitelist", r#"[{"key": "spot", "operator": "Exists"}]"#);
    let answer = Stage::new(3, &[("tolerations", "spot"), whitelist]).review(&web(1, json!({})));
    let tolerations = &answer.is_quiet().object["spec"]["template"]["spec"]["tolerations"];
    assert_eq!(*tolerations, json!([{"key": "spot", "operator": "Exists"}]));
}

#[test]
fn a_new_label_does_not_restart_pods_to_mend_them() {
    let mut stage = Stage::new(3, &[("tolerations", "spot")]);
    stage.store(&web(1, json!({})));
    stage.stored = Some(with_pod_spec(stage.current(), json!({"tolerations": null})));
    let with = |key: &str| merged(stage.current(), json!({"metadata": {key: {"team": "shop"}}}));
    assert!(stage.review(&with("labels")).decision.patch.is_empty());
    stage.review(&with("annotations")).warns("a rollout starts");
}

#[test]
fn what_an_undo_left_in_a_relaxed_constraint_is_no_reason_to_restart() {
    let in_manifest = merged(constraint(ZONE, "DoNotSchedule"), json!({"minDomains": 5}));
    let manifest = web(6, json!({"topologySpreadConstraints": [in_manifest]}));
    let with_leftover =
        merged(in_manifest.clone(), json!({"labelSelector": {"matchExpressions": [is_in("app", "web")]}}));
    let last_applied = json!({"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()});
    for (client, annotations) in [("helm", json!({})), ("kubectl-client-side-apply", last_applied)] {
        let mut stage = Stage::new(3, &[("relax", "spread")]);
        let first = web(6, json!({"topologySpreadConstraints": [with_leftover]}));
        stage
            .store(&merged(
                first,
                json!({"metadata": {"annotations": annotations, "managedFields": [{"manager": client}]}}),
            ))
            .warns("ScheduleAnyway");

        stage.annotate(&[("relax", "none")]);
        stage.client = client;
        let mut sent = stage.current();
        json_patch::merge(&mut sent["spec"]["template"]["spec"]["topologySpreadConstraints"][0], &in_manifest);
        assert!(!stage.review(&sent).decision.starts_rollout, "{client}");
    }
}

#[test]
fn a_rule_that_the_author_dropped_while_berth_was_down_does_not_come_back() {
    let mut stage = Stage::new(6, &[("relax", "anti-affinity"), ("relax-to", "spread")]);
    stage.store(&web(4, apart(&[term(HOSTNAME), term(ZONE)]))).warns("an even spread");

    // An apply replaces the list of terms, and leaves Berth's spread constraints.
    stage.stored = Some(with_pod_spec(stage.current(), apart(&[term(HOSTNAME)])));
    stage.client = "kubectl";
    let answer = stage.review(&stage.current());
    assert_eq!((answer.required_keys(), &answer.decision.relaxed), (vec![HOSTNAME], &Vec::new()));
}
