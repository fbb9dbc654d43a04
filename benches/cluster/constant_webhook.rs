//! The least that a patching webhook can do: it reads the review's uid, and always sends the same patch.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use berth::server::listener;
use berth::tls::Resolver;
use berth::tls::generate::ServingIdentity;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

pub struct ConstantWebhook {
    pub client_config: Value,
    _runtime: Runtime,
}

impl ConstantWebhook {
    pub fn start(patch: &Value) -> ConstantWebhook {
        let response = json!({"uid": "@", "allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.to_string().into())});
        let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        let answer = answer.to_string();
        let router = Router::new().fallback(async move |review: String| {
            let uid = review.split_once(r#""uid":""#).unwrap().1.split_once('"').unwrap().0;
            ([(CONTENT_TYPE, "application/json")], answer.replace('@', uid))
        });

        let identity = ServingIdentity::generate(&["127.0.0.1".into()], OffsetDateTime::now_utc()).unwrap();
        let tls = Resolver::new(identity.pair().unwrap()).server_config().unwrap();
        let runtime = Runtime::new().unwrap();
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}/", socket.local_addr().unwrap());
        runtime.spawn(listener::serve(
            socket,
            router,
            Some(tls),
            listener::ListenerOptions::default(),
            CancellationToken::new(),
        ));
        ConstantWebhook {
            client_config: json!({"url": url, "caBundle": ByteString(identity.ca.into())}),
            _runtime: runtime,
        }
    }
}
