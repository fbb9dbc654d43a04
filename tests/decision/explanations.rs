//! Each message gives the scheduler's reasons, the cause, and a change that works.

use serde_json::{Value, json};

use crate::stage::*;

fn requesting(resources: Value) -> Value {
    json!({"containers": [{"name": "app", "image": "web:1", "resources": resources}]})
}

fn tainted(name: &str) -> Value {
    merged(
        node(name, json!({})),
        json!({"spec": {"taints": [{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]}}),
    )
}

#[test]
fn too_few_resources_names_the_largest_request_that_fits() {
    let mut stage = Stage::new(2, &[("mode", "mutate")]);
    stage.objects.extend(["t0", "t1", "t2", "t3"].map(tainted));
    let expected = "only 2 of 4 replicas fit. 0/6 nodes are available: 2 Insufficient memory, 4 node(s) had untolerated taint(s). \
        Request at most 2Gi of memory.";
    assert_eq!(stage.review(&web(4, requesting(json!({"limits": {"memory": "3Gi"}})))).decision.warnings(), [expected]);
    stage.review(&web(1, requesting(json!({"requests": {"cpu": "5"}})))).warns("Request at most 4 of cpu.");
}

#[test]
fn each_cause_is_named_in_the_users_terms() {
    let both = |a: Value, b: Value| merged(a, b);
    let cases = [
        (json!({"nodeSelector": {HOSTNAME: "t0"}}), "Tolerate the taint dedicated=db:NoSchedule"),
        (
            apart(&[term(ZONE)]),
            "Make pod anti-affinity on topology.kubernetes.io/zone preferred, or allow it with berth.dev/relax=anti-affinity",
        ),
        (
            both(json!({"nodeSelector": {"a": "1"}}), on_nodes(&[&[is_in("a", "2")]])),
            "nodeSelector a=1 contradicts its node affinity a=2",
        ),
        (json!({"nodeSelector": {"banned": "x"}}), "nodeSelector banned=x contradicts the namespace's pin !banned"),
        (on_nodes(&[&[is_in("a", "1"), is_in("a", "2")]]), "contradicts itself: one term needs both a=1 and a=2"),
        (json!({"nodeSelector": {"disk": "ssd"}}), "nodeSelector disk=ssd. Remove it"),
        (json!({"containers": [{"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]}), "hostPort"),
    ];
    let mut stage = Stage::new(3, &[("mode", "enforce"), ("node-selector", "!banned")]);
    stage.objects.push(tainted("t0"));
    for (spec, cause) in cases {
        stage.review(&web(4, spec)).denies(cause);
    }
}

#[test]
fn a_stall_is_foreseen_at_creation_and_blamed_on_the_old_revision_at_the_update() {
    let mut stage = Stage::new(3, &[("mode", "mutate")]);
    let workload = web(3, apart(&[term(HOSTNAME)]));
    stage.store(&workload).warns("next rollout will stall").warns("Set maxUnavailable: 1.");
    stage
        .review(&new_image(workload))
        .warns("this rollout will stall")
        .warns("old revision's pods are in the way. Set maxUnavailable: 1.");
}

#[test]
fn where_unscoped_pods_stall_every_rewrite_the_rules_stay_and_the_remedy_works() {
    let mut stage = Stage::new(3, &[("mode", "mutate")]);
    stage.store(&web(3, apart(&[term(HOSTNAME)])));
    stage.annotate(&[("relax", "anti-affinity")]);
    let update = new_image(web(5, apart(&[term(HOSTNAME)])));
    assert_eq!(stage.review(&update).warns("Set strategy Recreate").required_keys(), [HOSTNAME]);
    stage.review(&merged(update, json!({"spec": {"strategy": {"type": "Recreate"}}}))).warns("All 5 now fit");
}

#[test]
fn terminating_pods_are_waited_for_rather_than_relaxed_for_or_denied() {
    let mut stage = Stage::new(2, &[("mode", "enforce"), ("relax", "anti-affinity")]);
    let spec = merged(requesting(json!({"requests": {"cpu": "4"}})), json!({"nodeName": "n0"}));
    stage.objects.push(
        json!({"kind": "Pod", "metadata": {"name": "old", "deletionTimestamp": "2027-01-01T00:00:00Z"}, "spec": spec}),
    );
    let answer = stage.store(&web(2, merged(apart(&[term(HOSTNAME)]), requesting(json!({"requests": {"cpu": "1"}})))));
    assert_eq!(answer.warns("terminating").required_keys(), [HOSTNAME]);
}

#[test]
fn warn_mode_says_what_would_change_and_changes_nothing() {
    let answer =
        Stage::new(3, &[("mode", "warn"), ("relax", "anti-affinity")]).review(&web(5, apart(&[term(HOSTNAME)])));
    assert!(answer.warns("would have made pod anti-affinity").warns("only 3 of 5").decision.patch.is_empty());
}
