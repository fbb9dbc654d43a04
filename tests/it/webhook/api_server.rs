//! A stand-in API server on loopback, for the faults that the real one cannot be made to show on cue.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::header::USER_AGENT;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use berth::server::listener;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// A status and a body, or `None` for a wait until [`ApiServer::release`].
type Answer = Option<(u16, Value)>;

/// Every list is empty, and every watch quiet, unless a test says otherwise.
#[derive(Default)]
pub struct ApiServer {
    /// By the last part of the path: the answers to its next reads.
    answers: Mutex<HashMap<String, VecDeque<Answer>>>,
    /// A resource can be watched in several namespaces at once. Events go to its latest watch.
    watches: Mutex<HashMap<String, Vec<mpsc::UnboundedSender<io::Result<String>>>>>,
    /// The resources whose watches outlast their timeout.
    frozen: Mutex<HashSet<String>>,
    requests: Mutex<Vec<String>>,
    released: CancellationToken,
}

pub fn page(items: &[Value], next: &str) -> Value {
    json!({"metadata": {"resourceVersion": "10", "continue": next}, "items": items})
}

pub fn failure(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": "on cue"})
}

impl ApiServer {
    pub async fn start() -> (Arc<ApiServer>, kube::Client) {
        let (server, url) = ApiServer::listen().await;
        (server, kube::Config::new(url.parse().unwrap()).try_into().unwrap())
    }

    pub async fn listen() -> (Arc<ApiServer>, String) {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let server = Arc::new(ApiServer::default());
        let shared = server.clone();
        let router = Router::new().fallback(move |uri: Uri, headers: HeaderMap| shared.clone().respond(uri, headers));
        tokio::spawn(listener::serve(
            socket,
            router,
            None,
            listener::ListenerOptions::default(),
            CancellationToken::new(),
        ));
        (server, url)
    }

    pub fn answer(&self, resource: &str, status: u16, body: Value) {
        self.answers.lock().unwrap().entry(resource.into()).or_default().push_back(Some((status, body)));
    }

    pub fn hang(&self, resource: &str) {
        self.answers.lock().unwrap().entry(resource.into()).or_default().push_back(None);
    }

    /// Each read that hangs gets the next answer.
    pub fn release(&self) {
        self.released.cancel();
    }

    pub fn event(&self, resource: &str, change: &str, mut object: Value) {
        object["metadata"]["resourceVersion"] = json!("11");
        self.send(resource, Ok(format!("{}\n", json!({"type": change, "object": object}))));
    }

    fn send(&self, resource: &str, line: io::Result<String>) {
        self.watches.lock().unwrap()[resource].last().unwrap().send(line).unwrap();
    }

    pub fn end_watch(&self, resource: &str) {
        self.watches.lock().unwrap().remove(resource);
    }

    /// Closes the watch's connection in the middle of its body.
    pub fn reset_watch(&self, resource: &str) {
        self.send(resource, Err(io::ErrorKind::ConnectionReset.into()));
    }

    /// The open watch of this resource stays silent for ever. Later ones work.
    pub fn freeze_watch(&self, resource: &str) {
        self.frozen.lock().unwrap().insert(resource.into());
    }

    async fn time_out(self: Arc<Self>, resource: String, timeout: Duration) {
        tokio::time::sleep(timeout).await;
        let is_frozen = self.frozen.lock().unwrap().remove(&resource);
        if is_frozen {
            std::future::pending().await
        }
    }

    /// How many requests had all these in their address or user agent.
    pub fn count(&self, parts: &[&str]) -> usize {
        self.requests.lock().unwrap().iter().filter(|uri| parts.iter().all(|part| uri.contains(part))).count()
    }

    async fn respond(self: Arc<Self>, uri: Uri, headers: HeaderMap) -> Response {
        let resource = uri.path().rsplit('/').next().unwrap();
        self.requests.lock().unwrap().push(format!("{uri} {:?}", headers.get(USER_AGENT)));
        if uri.query().is_some_and(|query| query.contains("watch=true")) {
            let (sender, mut lines) = mpsc::unbounded_channel();
            self.watches.lock().unwrap().entry(resource.into()).or_default().push(sender);
            let body = stream::poll_fn(move |task| lines.poll_recv(task));
            let seconds = uri.query().unwrap().split('&').find_map(|pair| pair.strip_prefix("timeoutSeconds="));
            let timeout = Duration::from_secs(seconds.unwrap().parse().unwrap());
            return Body::from_stream(body.take_until(self.clone().time_out(resource.into(), timeout))).into_response();
        }
        let next = || self.answers.lock().unwrap().get_mut(resource).and_then(VecDeque::pop_front);
        let mut scripted = next();
        if scripted == Some(None) {
            self.released.cancelled().await;
            scripted = next();
        }
        let (status, body) = match scripted.flatten() {
            Some(answer) => answer,
            None if resource == "version" => (200, json!({"gitVersion": "v1.34.3"})),
            None if uri.query().is_some() => (200, page(&[], "")),
            None => (404, failure(404)),
        };
        (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
    }
}
