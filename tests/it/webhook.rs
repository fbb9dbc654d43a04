//! The webhook's routes, called without a socket, and the cache behind them.

mod api_server;
mod bad_input;
mod cache;
mod reviews;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use berth::model::kind::Kind;
use berth::model::object::Object;
use berth::policy::Settings;
use berth::snapshot::Builder;
use http_body_util::BodyExt;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::objects::web::required as deployment;
use crate::objects::{self, Edit};

const UID: &str = "705ab4f5-6393-11e8-b7cc-42010a800002";

fn node(name: &str) -> Value {
    objects::node(name).label("pool", "a").allocatable(json!({"cpu": "4", "memory": "8Gi", "pods": 110}))
}

fn namespace(name: &str, annotations: Value) -> Value {
    objects::namespace(name).with(json!({"metadata": {"annotations": annotations}}))
}

fn pod(name: &str, node: &str) -> Value {
    objects::pod(name, "other", node).in_namespace("plain")
}

/// Three nodes of `pool=a`, a namespace for each case, and the Deployment `web` in `enforced`.
fn router() -> Router {
    let strict = namespace("strict", json!({"berth.dev/node-selector": "pool=a"})).label("berth.dev/strict", "true");
    let namespaces = [
        namespace("plain", json!({})),
        namespace("pinned", json!({"berth.dev/node-selector": "pool=a"})),
        namespace("relaxed", json!({"berth.dev/relax": "anti-affinity"})),
        namespace("enforced", json!({"berth.dev/mode": "enforce"})),
        strict,
    ];
    let mut builder = Builder::default();
    for object in ["n0", "n1", "n2"].map(node).into_iter().chain(namespaces).chain([deployment(1)]) {
        let kind = Kind::named(object["kind"].as_str().unwrap()).unwrap();
        builder.apply(Object::decode(kind, &object.to_string(), "enforced", builder.version()).unwrap());
    }
    berth::server::router(builder.freeze(), Settings::default())
}

/// The review of a CREATE.
fn review(namespace: &str, object: &Value) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = object["kind"].as_str().unwrap();
    let request = json!({
        "uid": UID,
        "kind": {"group": group, "version": version, "kind": kind},
        "resource": {"group": group, "version": version, "resource": format!("{}s", kind.to_lowercase())},
        "name": object["metadata"]["name"], "namespace": namespace, "operation": "CREATE",
        "userInfo": {"username": "author"}, "object": object, "oldObject": null, "dryRun": false,
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions", "fieldManager": "kubectl"},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn with(review: Value, request: Value) -> Value {
    review.with(json!({"request": request}))
}

async fn post(router: &Router, path: &str, body: impl Into<Body>) -> (u16, String) {
    let response = router.clone().oneshot(Request::post(path).body(body.into()).unwrap()).await.unwrap();
    let status = response.status().as_u16();
    (status, String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap())
}

/// The `response` of a well-formed answer.
async fn ask(router: &Router, path: &str, review: impl ToString) -> Value {
    let (status, text) = post(router, path, review.to_string()).await;
    assert_eq!(status, 200, "{text}");
    let mut answer: Value = serde_json::from_str(&text).unwrap();
    assert_eq!([&answer["apiVersion"], &answer["kind"]], ["admission.k8s.io/v1", "AdmissionReview"]);
    let response = answer["response"].take();
    assert_eq!(response["uid"], UID);
    assert_eq!(response["patch"].is_string(), response["patchType"] == "JSONPatch", "{response}");
    response
}

fn untouched() -> Value {
    json!({"uid": UID, "allowed": true})
}

fn patched(object: &Value, response: &Value) -> Value {
    let patch: json_patch::Patch =
        serde_json::from_slice(&ByteString::deserialize(&response["patch"]).unwrap().0).unwrap();
    let mut object = object.clone();
    json_patch::patch(&mut object, &patch).unwrap();
    object
}
