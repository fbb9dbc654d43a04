//! Calls the webhook as the API server does.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub struct Client {
    address: SocketAddr,
    sender: SendRequest<String>,
}

pub struct WebhookReply {
    pub denial: Option<String>,
    pub patch: json_patch::Patch,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
struct AdmissionResponse {
    allowed: bool,
    #[serde(default)]
    status: Value,
    patch: Option<ByteString>,
    #[serde(default)]
    warnings: Vec<String>,
}

impl Client {
    /// Connects over TLS, and trusts no certificate authority but `ca`.
    pub async fn connect(address: SocketAddr, ca: &str) -> Result<Client> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(ca.as_bytes())?)?;
        let config = ClientConfig::builder_with_provider(Arc::new(crate::tls::provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(address.ip().into(), socket).await?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Client { address, sender })
    }

    pub async fn send(&mut self, review: &Value) -> Result<WebhookReply> {
        let request = hyper::Request::post("/mutate").header(HOST, self.address.to_string());
        let request = request.header(CONTENT_TYPE, "application/json").body(review.to_string())?;
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(head.status.is_success(), "the server answered {}: {}", head.status, String::from_utf8_lossy(&body));
        let answered: Value = serde_json::from_slice(&body)?;
        let response = AdmissionResponse::deserialize(&answered["response"])?;
        let message = response.status["message"].as_str().unwrap_or_default();
        let denial = if response.allowed { None } else { Some(message.to_owned()) };
        let patch = match response.patch {
            Some(ByteString(json)) => serde_json::from_slice(&json)?,
            None => json_patch::Patch::default(),
        };
        Ok(WebhookReply { denial, patch, warnings: response.warnings })
    }
}
