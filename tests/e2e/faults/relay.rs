//! Sits between Berth and the API server, to make the API server answer that Berth's watches have expired.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::Response;
use berth::model::kind::Kind;
use berth::server::listener;
use futures_util::StreamExt;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::served_paths;
use crate::harness::{Cluster, Replica, wait_until};

pub struct Relay {
    shared: Arc<Shared>,
    /// The path of each list that Berth watches.
    watched: Vec<String>,
    _runtime: Runtime,
}

struct Shared {
    client: kube::Client,
    hang_up: Arc<Notify>,
    /// The paths whose next watch asks for a version from long ago.
    to_expire: Mutex<HashSet<String>>,
}

impl Relay {
    /// Restarts Berth behind a relay.
    pub fn insert(cluster: &mut Cluster) -> Relay {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let path = cluster.plane.kubeconfig_of("berth-system", "berth");
        let mut config: Value = serde_json::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{}", socket.local_addr().unwrap())});
        fs::write(path, config.to_string()).unwrap();

        let client = cluster.api().client.clone();
        let shared = Arc::new(Shared { client, hang_up: Arc::default(), to_expire: Mutex::default() });
        let own = shared.clone();
        let router = Router::new().fallback(move |request| own.clone().forward(request));
        runtime.spawn(listener::serve(
            socket,
            router,
            None,
            listener::ListenerOptions::default(),
            CancellationToken::new(),
        ));
        cluster.berth().restart();
        let watched = Kind::ALL.iter().flat_map(|kind| served_paths(cluster.api(), *kind)).collect();
        Relay { shared, watched, _runtime: runtime }
    }

    /// Returns when Berth has listed every kind again.
    pub fn expire_watches(&self, replica: &Replica) {
        // Berth backs off from watches that end within a second.
        thread::sleep(Duration::from_millis(1100));
        let lists = || replica.metric("berth_cache_relists_total", &[]);
        let goal = lists() + self.watched.len() as f64;
        self.shared.to_expire.lock().unwrap().extend(self.watched.iter().cloned());
        self.shared.hang_up.notify_waiters();
        wait_until("a relist of every kind", || {
            lists() >= goal && replica.metric("berth_cache_age_seconds", &[]) == 0.0
        });
    }
}

impl Shared {
    async fn forward(self: Arc<Self>, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let mut uri = head.uri.to_string();
        let is_watch = uri.contains("watch=true");
        if is_watch && self.to_expire.lock().unwrap().remove(head.uri.path()) {
            uri = uri.replace("&resourceVersion=", "&resourceVersion=1&was=");
        }
        let mut onward = Request::builder().method(head.method).uri(uri);
        for (name, value) in head.headers.iter().filter(|(name, _)| [ACCEPT, CONTENT_TYPE].contains(name)) {
            onward = onward.header(name, value);
        }
        let body = to_bytes(body, 1 << 20).await.unwrap();
        let hang_up = self.hang_up.clone().notified_owned();
        let (head, body) = self.client.send(onward.body(body.into()).unwrap()).await.unwrap().into_parts();
        let body =
            if is_watch { Body::from_stream(body.into_data_stream().take_until(hang_up)) } else { Body::new(body) };
        Response::builder().status(head.status).header(CONTENT_TYPE, &head.headers[CONTENT_TYPE]).body(body).unwrap()
    }
}
