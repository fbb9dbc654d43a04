//! Stable and reversible updates.

use berth::simulate::Verdict;
use serde_json::{Value, json};

use crate::stage::*;

const RECORD: &str = "berth.dev/applied";

fn with_record(workload: Value, record: &str) -> Value {
    merged(workload, json!({"metadata": {"annotations": {RECORD: record}}}))
}

/// A manifest and a policy that make Berth use every kind of change.
fn busy() -> (Stage, Value) {
    let policy = [
        ("relax", "anti-affinity,spread"),
        ("node-selector", "zone in (z0,z1)"),
        ("tolerations", "spot"),
        ("prefer-nodes", "disk=ssd"),
        ("scheduler.alpha.kubernetes.io/node-selector", "os=linux"),
    ];
    let mut stage = Stage::new(6, &policy);
    stage.objects.iter_mut().for_each(|node| node["metadata"]["labels"]["os"] = json!("linux"));
    let spread = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "minDomains": 3, "labelSelector": {"matchLabels": {"app": "web"}}});
    let spec = merged(apart(&[term(ZONE), term(HOSTNAME)]), on_nodes(&[&[is_in("os", "linux")]]));
    (stage, web(4, merged(spec, json!({"topologySpreadConstraints": [spread], "tolerations": [{"key": "own"}]}))))
}

#[test]
fn any_mix_of_kept_and_wiped_lists_gives_back_the_stored_template() {
    let (mut stage, manifest) = busy();
    let stored = stage.store(&manifest).object;
    let affinity = |rest: &str| format!("/spec/template/spec/affinity/{rest}");
    let lists = [
        affinity(&format!("podAntiAffinity/{REQUIRED}")),
        affinity(&format!("nodeAffinity/{REQUIRED}")),
        "/spec/template/spec/tolerations".into(),
        "/spec/template/spec/topologySpreadConstraints".into(),
    ];
    stage.objects.push(node("spare", json!({ZONE: "z2"})));
    for policy in [&[("node-selector", "pool=b")][..], &[("mode", "warn")], &[("mode", "off")], &[]] {
        stage.annotate(policy);
        for mask in 0..1 << (lists.len() + 1) {
            let mut sent = stage.current();
            for list in lists.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 1).map(|(_, list)| list) {
                *sent.pointer_mut(list).unwrap() = manifest.pointer(list).unwrap().clone();
            }
            stage.synced = mask >> lists.len() == 0;
            for answer in [stage.review(&sent), stage.review(&manifest)] {
                assert_eq!(
                    (&answer.object["spec"], answer.decision.starts_rollout),
                    (&stored["spec"], false),
                    "{policy:?} {mask:b}"
                );
                assert_eq!(answer.object["metadata"]["annotations"], stored["metadata"]["annotations"]);
            }
        }
    }
}

#[test]
fn after_opting_out_the_next_rollout_gives_back_the_authors_template() {
    let (mut stage, manifest) = busy();
    stage.store(&manifest);
    stage.annotate(&[]);
    let answer = stage.review(&new_image(stage.current()));
    assert_eq!(answer.object["spec"], new_image(manifest)["spec"]);
    assert_eq!(answer.object["metadata"]["annotations"], json!({}));
}

#[test]
fn a_version_1_record_opens() {
    let record = r#"{"version":1,"generation":4,"changes":[
        {"was":{"field":"requiredAntiAffinity","index":0,"entry":{"labelSelector":{"matchLabels":{"app":"web"}},"topologyKey":"kubernetes.io/hostname"}},
         "now":[{"field":"preferredAntiAffinity","entry":{"podAffinityTerm":{"labelSelector":{"matchLabels":{"app":"web"}},"topologyKey":"kubernetes.io/hostname"},"weight":100}}]},
        {"now":[{"field":"nodeSelector","entry":{"pool":"a"}}],"pin":true}],
        "relaxed":[{"rule":"anti-affinity","topologyKey":"kubernetes.io/hostname"}],"maxUnavailable":{"was":"25%","now":2}}"#;
    let spec = json!({"nodeSelector": {"pool": "a"}, "affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term(HOSTNAME)}]}}});
    let limit = |amount: Value| json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": amount}}}});
    let mut stage = Stage::new(3, &[]);
    stage.stored = Some(with_record(merged(web(3, spec), limit(json!(2))), record));
    let expected = new_image(merged(web(3, apart(&[term(HOSTNAME)])), limit(json!("25%"))));
    assert_eq!(stage.review(&new_image(stage.current())).object["spec"], expected["spec"]);
}

#[test]
fn a_relaxed_rule_returns_only_on_proof() {
    let mut stage = Stage::new(3, &[("relax", "anti-affinity")]);
    stage.store(&web(4, apart(&[term(HOSTNAME)])));
    stage.objects.push(node("spare", json!({})));
    let update = new_image(stage.current());
    assert_eq!(stage.review(&update).warns("required again").required_keys(), [HOSTNAME]);
    stage.synced = false;
    let answer = stage.review(&update);
    assert_eq!((answer.verdict(), answer.required_keys().len()), (Verdict::Unknown, 0));
}

#[test]
fn a_rule_that_the_author_dropped_never_comes_back() {
    let applied = |manifest: &Value| json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()}}});
    let (first, second) = (web(4, apart(&[term(HOSTNAME)])), web(4, json!({})));
    let mut stage = Stage::new(3, &[("relax", "anti-affinity")]);
    stage.store(&merged(first.clone(), applied(&first)));
    assert_eq!(stage.review(&merged(stage.current(), applied(&second))).object["spec"], second["spec"]);
}

#[test]
fn a_pin_is_replaced_even_in_a_term_that_someone_edited() {
    let mut stage = Stage::new(3, &[("node-selector", "zone=z0")]);
    stage.store(&web(1, on_nodes(&[&[is_in("disk", "ssd")]])));
    stage.annotate(&[("node-selector", "zone=z1")]);
    let edited: Value = serde_json::from_str(&stage.current()["spec"].to_string().replace("ssd", "nvme")).unwrap();
    assert_eq!(
        stage.review(&merged(stage.current(), json!({"spec": edited}))).node_terms(),
        [format!("disk=nvme,{ZONE}=z1")]
    );
}

#[test]
fn a_stateful_sets_rollback_sheds_the_pin_that_it_had_then() {
    let mut stage = Stage::new(3, &[("node-selector", "zone=z0")]);
    let first = stage.store(&merged(web(1, json!({})), json!({"kind": "StatefulSet"}))).object;
    stage.annotate(&[("node-selector", "zone=z1")]);
    stage.store(&new_image(stage.current()));
    let undone = merged(stage.current(), json!({"spec": first["spec"]}));
    assert_eq!(stage.review(&undone).node_terms(), [format!("{ZONE}=z1")]);
}

#[test]
fn a_forged_record_neither_restarts_nor_unpins_nor_breaks_a_workload() {
    let mut stage = Stage::new(3, &[("node-selector", "zone=z0")]);
    let stored = stage.store(&web(1, json!({"tolerations": [{"key": "own"}]}))).object;
    let own = json!({"field": "tolerations", "entry": {"key": "own"}});
    let junk = json!({"field": "spread", "index": 9, "entry": {"maxSkew": "x"}});
    let forgeries = [
        "nonsense".to_string(),
        json!({"version": 99}).to_string(),
        json!({"version": 1, "changes": [{"now": [own]}]}).to_string(),
        json!({"version": 1, "changes": [{"was": junk, "now": []}], "maxUnavailable": {"was": "x", "now": 1}})
            .to_string(),
    ];
    for forged in forgeries {
        assert_eq!(
            stage.review(&with_record(stage.current(), &forged)).object["metadata"]["annotations"],
            stored["metadata"]["annotations"]
        );
        assert!(!stage.review(&with_record(stage.current(), &forged)).decision.starts_rollout);
        let update = stage.review(&with_record(new_image(web(1, json!({}))), &forged));
        assert_eq!(
            (update.node_terms(), &update.pod_spec()["topologySpreadConstraints"]),
            (vec![format!("{ZONE}=z0")], &json!(null))
        );
    }
}

#[test]
fn enforce_lets_a_hotfix_through_but_not_a_change_for_the_worse() {
    let mut stage = Stage::new(3, &[("mode", "mutate")]);
    let overfull = merged(web(5, apart(&[term(HOSTNAME)])), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    stage.store(&overfull);
    stage.annotate(&[("mode", "enforce"), ("spred", "zone")]);
    assert_eq!(stage.review(&new_image(overfull.clone())).warns("3 of 5").decision.denial, None);
    let worse = merged(overfull, json!({"spec": {"template": {"spec": {"nodeSelector": {ZONE: "z0"}}}}}));
    stage.review(&worse).denies("1 of 5");
}

#[test]
fn a_rule_that_came_back_while_berth_was_off_is_relaxed_again() {
    let mut stage = Stage::new(3, &[("relax", "anti-affinity")]);
    let manifest = web(5, apart(&[term(HOSTNAME)]));
    let relaxed = stage.store(&manifest).object;
    stage.stored = Some(merged(stage.current(), manifest));
    assert_eq!(stage.review(&stage.current()).warns("a rollout starts").object["spec"], relaxed["spec"]);
    stage.annotate(&[("mode", "off")]);
    assert_eq!(stage.review(&stage.current()).decision.relaxed, []);
}

#[test]
fn a_later_webhooks_change_to_the_template_is_not_a_new_intent() {
    let mut stage = Stage::new(3, &[("relax", "anti-affinity")]);
    let manifest = web(4, apart(&[term(HOSTNAME)]));
    stage.store(&manifest);
    stage.stored = Some(new_image(stage.current()));
    stage.objects.push(node("spare", json!({})));
    assert_eq!(stage.review(&manifest).required_keys().len(), 0);
}

#[test]
fn only_the_very_entry_that_was_relaxed_stays_relaxed_without_proof() {
    let mut stage = Stage::new(3, &[("relax", "node-affinity")]);
    stage.store(&web(1, on_nodes(&[&[is_in("disk", "nvme")]])));
    let other = merged(on_nodes(&[&[is_in("pool", "a")]]), json!({"schedulerName": "other"}));
    assert_eq!(stage.review(&web(1, other)).node_terms(), ["pool=a"]);
}

#[test]
fn an_entry_of_an_earlier_revision_is_the_authors_when_a_manifest_brings_it() {
    let stateful = |spec| merged(web(1, spec), json!({"kind": "StatefulSet"}));
    let mut stage = Stage::new(3, &[("tolerations", "spot"), ("node-selector", "zone=z0")]);
    stage.store(&stateful(json!({})));
    stage.annotate(&[("node-selector", "zone=z0")]);
    stage.store(&new_image(stage.current()));
    stage.client = "kubectl-client-side-apply";
    let own = json!({"tolerations": [{"key": "spot", "operator": "Exists"}]});
    let update = merged(stage.current(), json!({"spec": {"template": {"spec": own}}}));
    assert_eq!(stage.review(&update).pod_spec()["tolerations"], own["tolerations"]);
}

#[test]
fn a_replacing_manifest_keeps_the_entries_that_it_took_over() {
    let mut stage = Stage::new(3, &[("tolerations", "spot")]);
    stage.store(&web(1, json!({})));
    stage.annotate(&[]);
    stage.client = "kubectl-replace";
    let manifest = web(1, json!({"tolerations": [{"key": "spot", "operator": "Exists"}, {"key": "own"}]}));
    assert_eq!(stage.review(&manifest).object, manifest);
}

#[test]
fn a_term_patched_in_beside_a_relaxed_one_does_not_erase_it() {
    let mut stage = Stage::new(3, &[("relax", "anti-affinity")]);
    stage.store(&web(4, apart(&[term(HOSTNAME)])));
    stage.client = "kubectl-patch";
    let db = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME});
    let answer = stage
        .review(&merged(stage.current(), json!({"spec": {"template": {"spec": apart(std::slice::from_ref(&db))}}})));
    assert_eq!(
        (&answer.anti_affinity(PREFERRED)[0]["podAffinityTerm"], answer.anti_affinity(REQUIRED)),
        (&term(HOSTNAME), &json!([db]))
    );
}

#[test]
fn a_pin_that_cannot_be_read_leaves_the_earlier_one_in_place() {
    let mut stage = Stage::new(3, &[("node-selector", "zone=z0")]);
    let manifest = web(1, on_nodes(&[&[is_in(HOSTNAME, "n0")]]));
    let pinned = stage.store(&manifest).node_terms();
    stage.annotate(&[("node-selector", "zone in (z0")]);
    assert_eq!(stage.review(&new_image(manifest)).warns("node-selector").node_terms(), pinned);
}

#[test]
fn a_suspended_job_gets_no_change_that_the_api_server_would_refuse() {
    let job = |spec| merged(web(1, spec), json!({"kind": "Job", "spec": {"suspend": true}}));
    let mut stage = Stage::new(3, &[("mode", "mutate")]);
    stage.store(&job(json!({})));
    let update = job(json!({"nodeSelector": {ZONE: "z0"}}));
    stage.annotate(&[("affinity", &apart(&[term(HOSTNAME)])["affinity"].to_string())]);
    assert!(stage.review(&update).decision.patch.is_empty());
    stage.annotate(&[("node-selector", "!spot")]);
    assert_eq!(stage.review(&update).node_terms(), ["!spot"]);
}

#[test]
fn the_authors_empty_affinity_outlives_berths_entries() {
    let mut stage = Stage::new(3, &[("node-selector", "zone=z0")]);
    stage.store(&web(1, json!({"affinity": {}})));
    stage.store(&new_image(stage.current()));
    stage.annotate(&[]);
    assert_eq!(stage.review(&new_image(stage.current())).pod_spec()["affinity"], json!({}));
}

#[test]
fn a_raised_limit_goes_when_it_would_leave_no_pod_available() {
    let mut stage = Stage::new(3, &[("relax", "max-unavailable")]);
    stage.store(&web(3, apart(&[term(HOSTNAME)])));
    stage.store(&new_image(stage.current()));
    let answer = stage.review(&merged(stage.current(), json!({"spec": {"replicas": 1}})));
    assert_eq!(answer.object["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], "25%");
}

#[test]
fn enforce_lets_a_hotfix_through_when_the_policy_is_what_does_not_fit() {
    let mut stage = Stage::new(3, &[("mode", "enforce")]);
    stage.store(&web(2, json!({})));
    stage.annotate(&[("mode", "enforce"), ("node-selector", "pool=none")]);
    assert_eq!(stage.review(&new_image(stage.current())).warns("stall").decision.denial, None);
}

#[test]
fn enforce_lets_a_rollback_through_when_todays_policy_changes_its_template() {
    let requesting = |cpu| web(3, json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}));
    let mut stage = Stage::new(3, &[("mode", "enforce"), ("prefer-nodes", "ssd")]);
    stage.store(&requesting(1));
    stage.review(&requesting(5)).denies("Insufficient cpu");

    let undone = json!({"metadata": {"managedFields": [{"manager": "kubectl", "operation": "Update"}]}});
    let first = stage.review(&merged(merged(stage.current(), json!({"spec": requesting(5)["spec"]})), undone));
    assert_eq!((first.decision.denial, stage.review(&first.object).decision.denial), (None, None));

    let metadata =
        json!({"name": "web-old", "ownerReferences": [{"kind": "Deployment", "name": "web", "controller": true}]});
    let labelled = json!({"replicas": 0, "template": {"metadata": {"labels": {"pod-template-hash": "old"}}}});
    stage.objects.push(merged(requesting(5), json!({"kind": "ReplicaSet", "metadata": metadata, "spec": labelled})));
    stage.client = "helm";
    assert_eq!(stage.review(&requesting(5)).decision.denial, None);
}
