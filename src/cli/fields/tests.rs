use serde_json::json;

use super::*;

#[test]
fn every_workload_has_a_schema_that_reaches_its_pods() {
    for kind in Kind::workloads() {
        let mut object = json!({"spec": {"afinity": {}}});
        for key in kind.template_path().iter().rev() {
            object = json!({*key: object});
        }
        let fault = check(kind, &object).unwrap_err();
        assert_eq!(fault.problem, "unknown field; did you mean affinity?", "{kind}");
    }
}

#[test]
fn the_version_chooses_the_schema() {
    let unknown = |api_version: &str| {
        let hpa = json!({"apiVersion": api_version, "spec": {"targetCPUUtilizationPercentage": 50}});
        check(Kind::HorizontalPodAutoscaler, &hpa).unwrap().len()
    };
    assert_eq!(["autoscaling/v1", "autoscaling/v2", "autoscaling/v2beta2"].map(unknown), [0, 1, 1]);
}

#[test]
fn parts_that_are_not_checked_give_neither_an_error_nor_a_note() {
    let selector = json!({"spec": {"selector": {"matchLabel": {}}}});
    for (kind, object) in [
        ("Pod", json!({"spec": {"containers": [{"livenessProbe": {"httpGett": {}}, "env": {"a": "b"}}]}})),
        ("Pod", json!({"spec": {"containers": [{"resources": {"limits": {"example.com/gpu": 1}}}]}})),
        ("Node", json!({"status": {"alocatable": {}}})),
        ("Service", json!({"spec": {"selectr": {}}})),
        ("StorageClass", json!({"metadata": {"lables": {}}})),
        ("StatefulSet", json!({"spec": {"volumeClaimTemplates": [{}, selector]}})),
        ("Job", selector),
    ] {
        assert_eq!(check(Kind::named(kind).unwrap(), &object), Ok(Vec::new()), "{kind} {object}");
    }
}
