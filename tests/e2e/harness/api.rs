//! Blocking requests to the API server, over kept-alive connections.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, WARNING};
use kube::client::Body;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

pub(super) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
}

/// Status 0 means that no answer came, and the body says why. A body that is not JSON is a string.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Response {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "the API server answered {self:#?}");
        self.body
    }
}

impl Api {
    pub fn connect(url: &str, certificates: &Path, token: &str) -> Self {
        let mut config = kube::Config::new(url.parse().unwrap());
        let roots = CertificateDer::pem_file_iter(certificates).unwrap();
        config.root_cert = Some(roots.map(|root| root.unwrap().to_vec()).collect());
        config.headers.push((AUTHORIZATION, format!("Bearer {token}").parse().unwrap()));
        config.default_retry = false;
        let _context = RUNTIME.enter();
        Self { client: config.try_into().unwrap() }
    }

    /// A null body sends none. PATCH is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Response {
        RUNTIME.block_on(self.send(method, path, body))
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Response {
        let failure = match tokio::time::timeout(Duration::from_secs(90), self.exchange(method, path, body)).await {
            Ok(Ok(response)) => return response,
            Ok(Err(error)) => format!("{error:?}"),
            Err(timeout) => timeout.to_string(),
        };
        Response { status: 0, body: json!(format!("{method} {path}: {failure}")), warnings: Vec::new() }
    }

    async fn exchange(&self, method: &str, path: &str, body: &Value) -> kube::Result<Response> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Body::empty() } else { Body::from(body.to_string().into_bytes()) };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let (head, body) = self.client.send(request.body(body).unwrap()).await?.into_parts();
        let bytes = body.collect_bytes().await?;
        let quoted = head.headers.get_all(WARNING).iter().map(|header| &header.as_bytes()["299 - ".len()..]);
        Ok(Response {
            status: head.status.as_u16(),
            body: serde_json::from_slice(&bytes).unwrap_or_else(|_| json!(String::from_utf8_lossy(&bytes))),
            warnings: quoted.map(|text| serde_json::from_slice(text).unwrap()).collect(),
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request("GET", path, &Value::Null).ok()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path)["items"]).to_vec()
    }

    /// Posts an object to its kind's collection. `query` is empty or, say, `?dryRun=All`.
    pub fn post(&self, object: &Value, query: &str) -> Response {
        self.request("POST", &(collection_of(object) + query), object)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.post(object, "").ok()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.request("PATCH", path, patch).ok()
    }

    /// Deletes an object or a whole collection at once. It need not exist.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        let response = self.request("DELETE", path, &options);
        assert!(response.is_ok() || response.status == 404, "{response:#?}");
    }
}

fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let plural = if kind.ends_with('s') { "es" } else { "s" };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{kind}{plural}"),
        None => format!("/{root}/{version}/{kind}{plural}"),
    }
}

/// The API path of an object that has its `apiVersion` and `kind`.
pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), object["metadata"]["name"].as_str().unwrap())
}

/// The entries of a list, which may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
