//! Serves a generated cluster's lists and watches from memory, for what the real API server cannot do on cue:
//! a thousand changes a second beside the load, a relist, and clusters of several sizes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use berth::model::kind::Kind;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::plane::{collection, served_listings};
use crate::world::{Item, World};

const EXPIRED: &str = r#"{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}"#;

pub struct StandIn {
    pub kubeconfig: PathBuf,
    store: Arc<Store>,
    _runtime: Runtime,
    _folder: TempDir,
}

struct Store {
    /// By path.
    lists: HashMap<String, Vec<String>>,
    pod_events: watch::Sender<Vec<Bytes>>,
    /// Watches from before this resource version have expired.
    oldest: watch::Sender<usize>,
}

impl StandIn {
    pub fn start(world: World) -> StandIn {
        let mut lists: HashMap<String, Vec<String>> =
            served_listings().iter().map(|listing| (listing.request().url_path, Vec::new())).collect();
        world.items().for_each(|Item { kind, text, .. }| lists.entry(collection(kind, "")).or_default().push(text));
        let store = Arc::new(Store { lists, pod_events: watch::Sender::default(), oldest: watch::Sender::default() });

        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
        });
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
        runtime.spawn(axum::serve(listener, Router::new().fallback(serve).with_state(store.clone())).into_future());
        let folder = TempDir::with_prefix("berth-bench-").unwrap();
        let kubeconfig = folder.path().join("kubeconfig");
        fs::write(&kubeconfig, config.to_string()).unwrap();
        StandIn { kubeconfig, store, _runtime: runtime, _folder: folder }
    }

    /// `change` is ADDED or DELETED. Lists never show such a pod.
    pub fn announce(&self, change: &str, pod: &Item) {
        self.store.pod_events.send_modify(|events| {
            let stamp = format!(r#""metadata":{{"resourceVersion":"{}","#, events.len() + 1);
            let object = pod.text.replacen(r#""metadata":{"#, &stamp, 1);
            events.push(format!("{{\"type\":\"{change}\",\"object\":{object}}}\n").into());
        });
    }

    /// Makes every watcher list again.
    pub fn expire_watches(&self) {
        self.store.pod_events.send_modify(|events| events.push(Bytes::new()));
        self.store.oldest.send_replace(self.store.pod_events.borrow().len());
    }
}

async fn serve(State(store): State<Arc<Store>>, uri: Uri) -> Result<Body, StatusCode> {
    let number = |key: &str| {
        let value = uri.query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        value?.parse::<usize>().ok()
    };
    if uri.path() == "/version" {
        return Ok(json!({"major": "1", "minor": "34", "gitVersion": "v1.34.3"}).to_string().into());
    }
    let items = store.lists.get(uri.path()).ok_or(StatusCode::NOT_FOUND)?;
    if let Some(seconds) = number("timeoutSeconds") {
        let is_of_pods = uri.path() == collection(Kind::Pod, "");
        return Ok(follow(&store, is_of_pods, number("resourceVersion").unwrap(), seconds));
    }
    let from = number("continue").unwrap_or(0);
    let to = items.len().min(from + number("limit").unwrap_or(items.len()));
    let next = if to < items.len() { to.to_string() } else { String::new() };
    let metadata = json!({"resourceVersion": store.pod_events.borrow().len().to_string(), "continue": next});
    let parts = [format!(r#"{{"metadata":{metadata},"items":["#).into(), items[from..to].join(",").into(), "]}".into()];
    Ok(Body::from_stream(stream::iter(parts.map(Ok::<Bytes, Infallible>))))
}

/// A resource version is a position among the pod events.
fn follow(store: &Store, is_of_pods: bool, from: usize, seconds: usize) -> Body {
    let events = stream::unfold((store.pod_events.subscribe(), from), move |(mut log, at)| async move {
        let event = log.wait_for(|events| is_of_pods && events.len() > at).await.ok()?[at].clone();
        Some((event, (log, at + 1)))
    });
    let mut oldest = store.oldest.subscribe();
    let expiry = stream::once(async move {
        drop(oldest.wait_for(|oldest| *oldest > from).await);
        Bytes::from(format!("{EXPIRED}\n"))
    });
    let lines = stream::select(events, expiry).take_until(tokio::time::sleep(Duration::from_secs(seconds as u64)));
    Body::from_stream(lines.map(Ok::<Bytes, Infallible>))
}
