//! Mistakes that get a warning, and sound manifests that get none.

use serde_json::{Value, json};

use crate::stage::*;

fn stage() -> Stage {
    let mut stage = Stage::new(6, &[("mode", "mutate")]);
    let taint = json!({"key": "dedicated", "value": "db", "effect": "NoExecute"});
    stage
        .objects
        .push(merged(node("db", json!({"disktype": "ssd", "cores": "8"})), json!({"spec": {"taints": [taint]}})));
    stage
}

fn preferably_apart(term: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}})
}

#[test]
fn each_mistake_is_named() {
    let not_own = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]});
    let cache = json!({"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": HOSTNAME});
    let cases = [
        (apart(&[json!({"labelSelector": not_own, "topologyKey": HOSTNAME})]), "spreads nothing"),
        (apart(&[term("hostname")]), "Did you mean kubernetes.io/hostname?"),
        (preferably_apart(term("topology.kubernetes.io/zones")), "Did you mean topology.kubernetes.io/zone?"),
        (json!({"nodeSelector": {"disk-type": "ssd"}}), "Did you mean disktype?"),
        (json!({"nodeSelector": {"disktype": "sdd"}}), "Did you mean disktype=ssd?"),
        (preferably_apart(term("failure-domain.beta.kubernetes.io/zone")), "Use topology.kubernetes.io/zone."),
        (on_nodes(&[&[json!({"key": "cores", "operator": "Gt", "values": ["1.5"]})]]), "needs an integer"),
        (json!({"tolerations": [{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]}), "by its effect"),
        (json!({"tolerations": [{"key": "dedicated"}]}), "by its value"),
        (json!({"affinity": {"podAffinity": {REQUIRED: [cache]}}}), "app=cache, and none exists"),
    ];
    for (spec, finding) in cases {
        stage().review(&web(1, spec)).warns(finding);
    }
}

#[test]
fn a_misspelt_annotation_on_a_workload_is_named() {
    let workload = merged(web(1, json!({})), json!({"metadata": {"annotations": {"berth.dev/relx": "none"}}}));
    stage().review(&workload).warns("Did you mean berth.dev/relax?");
}

#[test]
fn portable_manifests_get_none() {
    let sound = [
        preferably_apart(term("topology.kubernetes.io/region")),
        preferably_apart(term("example.com/rack")),
        on_nodes(&[&[is_in(ZONE, "z0")], &[is_in("cloud.example.com/pool", "x")]]),
        on_nodes(&[&[json!({"key": "spot", "operator": "DoesNotExist"})]]),
        json!({"tolerations": [{"key": "gpu", "operator": "Exists"}, {"key": "dedicated", "operator": "Exists"}]}),
        json!({"affinity": {"podAffinity": {REQUIRED: [term(ZONE)]}}}),
    ];
    for spec in sound {
        stage().review(&web(2, spec)).is_quiet();
    }
}

#[test]
fn a_key_in_the_wrong_place_is_named() {
    let mut stage = Stage::new(3, &[]);
    stage.namespace.labels = [("berth.dev/mode", "enforce"), ("berth.dev/strict", "yes")].into_iter().collect();
    let skipping = json!({"spec": {"template": {"metadata": {"annotations": {"berth.dev/skip": "true"}}}}});
    stage
        .review(&merged(web(1, json!({})), skipping))
        .warns("berth.dev/mode as a label, which has no effect. Run: kubectl annotate namespace shop berth.dev/mode=enforce")
        .warns("is not strict")
        .warns("berth.dev/skip has no effect as a label or in the pod template");
}
