//! Which reviews Berth acts on, and the form of its answers.

use berth::admission::{Endpoint, Review, Subject};
use berth::model::kind::Kind;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionReview};
use serde_json::{Value, json};

use super::{UID, ask, deployment, namespace, patched, pod, review, router, untouched, with};
use crate::objects::Edit;

fn update(namespace: &str, object: &Value, old: &Value) -> Value {
    with(review(namespace, object), json!({"operation": "UPDATE", "oldObject": old}))
}

#[test]
fn a_request_reads_as_kube_reads_it() {
    let sent = with(update("shop", &deployment(2), &deployment(1)), json!({"dryRun": true})).to_string();
    let theirs: AdmissionReview<DynamicObject> = serde_json::from_str(&sent).unwrap();
    let theirs: AdmissionRequest<DynamicObject> = theirs.try_into().unwrap();
    let ours = Review::decode(Endpoint::Mutate, sent.into_bytes()).unwrap();

    assert_eq!((ours.subject, ours.is_update), (Subject::Workload(Kind::Deployment), true));
    assert_eq!([&*ours.uid, &ours.name, &ours.namespace], [&theirs.uid, &theirs.name, &theirs.namespace.unwrap()]);
    assert_eq!(ours.dry_run, theirs.dry_run);
    assert_eq!(*ours.field_manager, theirs.options.unwrap().0["fieldManager"]);
    let parsed = |text: Option<&str>| Some(serde_json::from_str(text?).unwrap());
    assert_eq!((parsed(ours.object()), parsed(ours.old_object())), (theirs.object, theirs.old_object));
}

#[tokio::test]
async fn a_denial_has_a_code_and_no_patch_and_kube_can_read_it() {
    let response = ask(&router(), "/mutate", review("enforced", &deployment(5))).await;
    assert_eq!(response["auditAnnotations"], json!({"outcome": "denied", "verdict": "does-not-fit"}));
    assert!(response["patch"].is_null());

    let whole = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    let theirs = serde_json::from_value::<AdmissionReview<DynamicObject>>(whole).unwrap().response.unwrap();
    assert_eq!((theirs.uid.as_str(), theirs.allowed, theirs.result.code), (UID, false, 403));
    assert!(theirs.result.message.contains("anti-affinity"), "{}", theirs.result.message);
}

#[tokio::test]
async fn a_relaxed_workload_gets_a_patch_that_a_second_call_leaves_alone() {
    let (router, sent) = (router(), deployment(5));
    let response = ask(&router, "/mutate?timeout=5s", review("relaxed", &sent)).await;
    let audit = json!({"outcome": "relaxed", "verdict": "fits", "relaxed": "anti-affinity"});
    assert_eq!(response["auditAnnotations"], audit);
    assert!(response["warnings"][0].as_str().unwrap().contains("preferred"), "{response}");

    let stored = patched(&sent, &response);
    let rules = &stored["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"];
    assert!(rules["requiredDuringSchedulingIgnoredDuringExecution"].is_null(), "{rules}");
    assert!(ask(&router, "/mutate", review("relaxed", &stored)).await["patch"].is_null());
}

#[tokio::test]
async fn a_large_review_gets_the_same_answer() {
    let router = router();
    let large = deployment(5).container(json!({"args": ["x".repeat(2 << 20)]}));
    let small = ask(&router, "/mutate", review("relaxed", &deployment(5))).await;
    let large = ask(&router, "/mutate", review("relaxed", &large)).await;
    assert_eq!([&large["warnings"], &large["auditAnnotations"]], [&small["warnings"], &small["auditAnnotations"]]);
}

#[tokio::test]
async fn what_is_none_of_berths_business_passes_untouched() {
    let (router, web) = (router(), deployment(5));
    let like_web = |patch: Value| web.clone().with(patch);
    let dying = web.clone().terminating();
    let cases = [
        review("plain", &web),
        review("absent", &web),
        review("plain", &like_web(json!({"spec": "not even read"}))),
        review("pinned", &like_web(json!({"kind": "ReplicaSet"}))),
        review("pinned", &like_web(json!({"apiVersion": "example.com/v1"}))),
        review("pinned", &pod("bare", "")),
        update("strict", &pod("bare", ""), &pod("bare", "")),
        update("pinned", &dying, &dying),
        with(update("pinned", &web, &web), json!({"subResource": "status"})),
        with(review("strict", &pod("bare", "")), json!({"subResource": "binding"})),
        with(review("pinned", &web), json!({"operation": "DELETE", "object": null, "oldObject": web})),
    ];
    for case in cases {
        for path in ["/mutate", "/validate"] {
            assert_eq!(ask(&router, path, &case).await, untouched(), "{path} {case}");
        }
    }
}

#[tokio::test]
async fn a_forged_deletion_timestamp_does_not_escape_the_pin() {
    let forged = deployment(1).terminating();
    assert!(ask(&router(), "/mutate", review("pinned", &forged)).await["patch"].is_string());
}

#[tokio::test]
async fn scaling_only_warns_and_a_missing_count_is_zero() {
    let router = router();
    let scale = |name: &str, spec: Value| {
        let object = |spec| json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {}, "spec": spec});
        let target =
            json!({"name": name, "subResource": "scale", "resource": {"group": "apps", "resource": "deployments"}});
        with(update("enforced", &object(spec), &object(json!({"replicas": 1}))), target)
    };
    let response = ask(&router, "/mutate", scale("web", json!({"replicas": 5}))).await;
    assert_eq!(response["auditAnnotations"], json!({"outcome": "warned", "verdict": "does-not-fit"}));
    assert!(ask(&router, "/mutate", scale("web", json!({}))).await["warnings"].is_null());
    assert_eq!(ask(&router, "/mutate", scale("uncached", json!({"replicas": 5}))).await, untouched());
}

#[tokio::test]
async fn a_strict_pod_passes_validation_only_with_its_pin() {
    let (router, bare) = (router(), pod("bare", ""));
    assert_eq!(ask(&router, "/validate", review("strict", &bare)).await["allowed"], false);
    let pinned = patched(&bare, &ask(&router, "/mutate", review("strict", &bare)).await);
    assert_eq!(ask(&router, "/validate", review("strict", &pinned)).await, untouched());
}

#[tokio::test]
async fn a_change_of_policy_is_previewed_on_the_namespaces_workloads() {
    let [old, new] = ["pool=a", "pool=b"].map(|pin| namespace("enforced", json!({"berth.dev/node-selector": pin})));
    let response = ask(&router(), "/validate", update("enforced", &new, &old)).await;
    assert!(response["warnings"].to_string().contains("stop fitting: deployment/web"), "{response}");
}

#[tokio::test]
async fn a_misspelt_annotation_is_refused_unless_its_namespace_is_going() {
    let (router, misspelt) = (router(), namespace("shop", json!({"berth.dev/relx": "spread"})));
    let response = ask(&router, "/validate", review("shop", &misspelt)).await;
    assert!(response["status"]["message"].as_str().unwrap().contains("berth.dev/relax"), "{response}");

    let (misspelt, old) = (misspelt.terminating(), namespace("shop", json!({})).terminating());
    assert_eq!(ask(&router, "/validate", update("shop", &misspelt, &old)).await, untouched());
}
