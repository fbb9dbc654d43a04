//! Reading namespace annotations and the configuration file.

use berth::policy::{Policy, Settings};
use berth::scenario::namespace::review;

use crate::stage::{Stage, web};

fn policy(annotations: &[(&str, &str)]) -> Policy {
    Policy::of(&Stage::new(0, annotations).namespace, &Settings::default()).unwrap()
}

#[test]
fn spaces_case_and_trailing_separators_change_nothing() {
    let pairs = [
        ("mode", "enforce", " Enforce,\n"),
        ("relax", "spread,anti-affinity", "Anti-Affinity ,\r\n SPREAD,"),
        ("anti-affinity", "hostname=required,zone", " Hostname = Required , zone=preferred, zone\n"),
        ("tolerations", "a=b:NoSchedule,spot", "a = b : noschedule,\nspot,"),
        (
            "tolerations",
            "a=b:NoSchedule,spot",
            "- {key: a, value: b, effect: NoSchedule}\n- key: spot\n  operator: Exists\n",
        ),
        ("tolerations", "spot", r#" [{"key": "spot", "operator": "Exists", "value": null}]"#),
        ("repair", "90s", " 1M30s\n"),
    ];
    for (key, clean, typed) in pairs {
        assert_eq!(policy(&[(key, typed)]), policy(&[(key, clean)]), "{typed:?}");
        assert_eq!(policy(&[(key, clean)]).problems, []);
    }
}

#[test]
fn a_problem_names_the_key_the_place_and_an_example() {
    let cases = [
        ("mode", "enforc", "did you mean enforce?"),
        (
            "affinity",
            "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: \
            [{matchFields: [{key: metadata.name, operator: NotIn, values: [Worker_1]}]}]}}",
            "a node's name has only lower-case",
        ),
        ("node-selectr", "a=b", "did you mean berth.dev/node-selector?"),
        ("node-selector", "pool=a,disk in (ssd", "in \"disk in (ssd\""),
        ("tolerations", "a=b:NoSchedul", "did you mean NoSchedule?"),
        ("tolerations", "[{key: a, efect: NoSchedule}]", "[0].efect: unknown field \"efect\"; did you mean effect?"),
        ("tolerations", "[{key: a, value: true}]", "[0].value: invalid type: boolean"),
        ("tolerations", "[{operator: Exists}]", "toleration of every taint"),
        ("tolerations", "node-role.kubernetes.io/control-plane", "does not let a namespace grant"),
        ("anti-affinity", "required", "a node label belongs here"),
        ("affinity", "{nodeAfinity: {}}", "did you mean nodeAffinity?"),
        ("affinity", "nodeAffinity: [", "not valid YAML"),
        (
            "affinity",
            "podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: []}]}",
            "labelSelector",
        ),
        (
            "affinity",
            "podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {topologyKey: a}}]}",
            "[0].weight",
        ),
        ("relax", "none,spread", "none cannot stand"),
        ("repair", "5", "with a unit"),
    ];
    for (key, value, cause) in cases {
        let message = policy(&[(key, value)]).problems[0].to_string();
        assert!(
            [&format!("berth.dev/{key}"), cause, "Example: "].iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
}

#[test]
fn in_tree_annotations_do_not_opt_in_and_ignore_the_case_of_fields() {
    let in_tree = ("scheduler.alpha.kubernetes.io/defaultTolerations", r#"[{"Key": "a", "Operator": "Exists"}]"#);
    assert_eq!(Policy::of(&Stage::new(0, &[in_tree]).namespace, &Settings::default()), None);
    assert_eq!(policy(&[in_tree, ("mode", "mutate")]).tolerations, policy(&[("tolerations", "a")]).tolerations);
}

#[test]
fn a_stored_problem_warns_or_denies_and_the_rest_still_applies() {
    let mut stage = Stage::new(1, &[("relax", "everything"), ("tolerations", "spot")]);
    let answer = stage.review(&web(1, serde_json::json!({})));
    assert_eq!(answer.warns("berth.dev/relax").pod_spec()["tolerations"][0]["key"], "spot");

    let old = stage.namespace.clone();
    stage.annotate(&[("relax", "everything"), ("mode", "enforce")]);
    stage.review(&web(1, serde_json::json!({}))).denies("berth.dev/relax");
    let denial = |old| stage.with_context(|context| review(&stage.namespace, old, context).denial);
    assert_eq!((denial(Some(&old)).is_some(), denial(None).is_some()), (false, true));
}

#[test]
fn the_configuration_names_its_faults() {
    for (text, cause) in [
        ("elasticPool: []", "did you mean elasticPools?"),
        ("elasticPools: [{name: a, selector: pool=a}]", "maxNodes"),
        ("elasticPools: [{name: a, selector: 'pool in a', maxNodes: 1}]", "elasticPools[0].selector"),
        ("elasticPools: [{name: a, selector: gpu, maxNodes: 1, newNode: {allocatable: {cpu: 1}}}]", "newNode.labels"),
        ("elasticPools: [{name: a, selector: a=b, maxNodes: 1, newNode: {allocatable: {cpu: 1GB}}}]", "not a quantity"),
    ] {
        let message = Settings::parse(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(Settings::parse("# nothing yet\n").unwrap().elastic_pools.is_empty());
}
