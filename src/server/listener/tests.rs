//! The listener, as clients on loopback see it.

use std::net::SocketAddr;

use axum::routing::get;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Notify,
    task::JoinHandle,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::*;
use crate::tls::{Resolver, generate::ServingIdentity, provider};

const NEVER: Duration = Duration::from_secs(3600);
const SOON: Duration = Duration::from_millis(50);

struct Running {
    address: SocketAddr,
    connector: TlsConnector,
    stop: CancellationToken,
    task: JoinHandle<()>,
    held: Arc<Notify>,
    release: Arc<Notify>,
}

impl Running {
    /// `/` answers at once. `/hold` signals `held`, and answers on `release`.
    async fn start(with_tls: bool, options: ListenerOptions) -> Self {
        let identity = ServingIdentity::generate(&["127.0.0.1".into()], time::OffsetDateTime::now_utc()).unwrap();
        let tls = with_tls.then(|| Resolver::new(identity.pair().unwrap()).server_config().unwrap());
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(identity.ca.as_bytes()).unwrap()).unwrap();
        let mut client = ClientConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        client.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

        let (held, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let signals = (held.clone(), release.clone());
        let hold = || async move {
            signals.0.notify_one();
            signals.1.notified().await;
            "done"
        };
        let router = Router::new().route("/", get(|| async { "done" })).route("/hold", get(hold));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, stop) = (listener.local_addr().unwrap(), CancellationToken::new());
        let task = tokio::spawn(serve(listener, router, tls, options, stop.clone()));
        Self { address, connector: Arc::new(client).into(), stop, task, held, release }
    }

    async fn dial(&self) -> TcpStream {
        TcpStream::connect(self.address).await.unwrap()
    }

    async fn dial_tls(&self) -> TlsStream<TcpStream> {
        bounded(self.connector.connect(self.address.ip().into(), self.dial().await)).await.unwrap()
    }
}

async fn bounded<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(30), future).await.unwrap()
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), path: &str) {
    stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: berth\r\n\r\n").as_bytes()).await.unwrap();
}

/// The response, or as much as came before the connection closed.
async fn receive(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut text = Vec::new();
    while !text.ends_with(b"done") && bounded(stream.read_buf(&mut text)).await.is_ok_and(|count| count > 0) {}
    String::from_utf8(text).unwrap()
}

async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> String {
    send(stream, "/").await;
    let response = receive(stream).await;
    assert!(response.starts_with("HTTP/1.1 200"), "{response:?}");
    response
}

#[tokio::test]
async fn tls_speaks_http_1_and_keeps_the_connection() {
    let server = Running::start(true, ListenerOptions::default()).await;
    let mut stream = server.dial_tls().await;
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));
    ask(&mut stream).await;
    assert!(!ask(&mut stream).await.contains("connection: close"));
}

#[tokio::test]
async fn idle_connections_hold_nobody_up() {
    let server = Running::start(true, ListenerOptions { handshake_timeout: NEVER, ..ListenerOptions::default() }).await;
    let mut idle = Vec::new();
    for _ in 0..250 {
        idle.push(server.dial().await);
        task::yield_now().await;
    }
    ask(&mut server.dial_tls().await).await;
}

#[tokio::test]
async fn a_full_server_closes_the_connection_unused_for_longest() {
    let server = Running::start(false, ListenerOptions { max_connections: 2, ..ListenerOptions::default() }).await;
    let (mut busy, mut idle) = (server.dial().await, server.dial().await);
    ask(&mut idle).await;
    ask(&mut busy).await;
    ask(&mut server.dial().await).await;
    assert_eq!(receive(&mut idle).await, "");
    ask(&mut busy).await;
}

#[tokio::test]
async fn a_stalled_handshake_or_header_is_cut_off() {
    let server = Running::start(true, ListenerOptions { handshake_timeout: SOON, ..ListenerOptions::default() }).await;
    assert_eq!(receive(&mut server.dial().await).await, "");

    let server = Running::start(false, ListenerOptions { header_timeout: SOON, ..ListenerOptions::default() }).await;
    let mut stream = server.dial().await;
    stream.write_all(b"GET / HT").await.unwrap();
    assert_eq!(receive(&mut stream).await, "");
}

#[tokio::test]
async fn new_connections_are_served_during_the_shutdown_delay() {
    let server = Running::start(true, ListenerOptions { shutdown_delay: NEVER, ..ListenerOptions::default() }).await;
    server.stop.cancel();
    sleep(SOON).await;
    assert!(ask(&mut server.dial_tls().await).await.contains("connection: close"));
}

#[tokio::test]
async fn a_request_that_races_with_shutdown_is_answered() {
    let server = Running::start(true, ListenerOptions { linger: NEVER, ..ListenerOptions::default() }).await;
    let mut stream = server.dial_tls().await;
    ask(&mut stream).await;
    server.stop.cancel();
    sleep(SOON).await;
    assert!(ask(&mut stream).await.contains("connection: close"));
    bounded(server.task).await.unwrap();
}

#[tokio::test]
async fn draining_closes_idle_connections_and_finishes_requests() {
    let options =
        ListenerOptions { linger: SOON, drain_timeout: NEVER, handshake_timeout: NEVER, ..ListenerOptions::default() };
    let server = Running::start(true, options).await;
    let (mut silent, mut idle, mut busy) = (server.dial().await, server.dial_tls().await, server.dial_tls().await);
    send(&mut busy, "/hold").await;
    bounded(server.held.notified()).await;
    server.stop.cancel();
    assert_eq!(receive(&mut silent).await, "");
    assert_eq!(receive(&mut idle).await, "");
    server.release.notify_one();
    assert!(receive(&mut busy).await.ends_with("done"));
    bounded(server.task).await.unwrap();
}

#[tokio::test]
async fn draining_gives_up_at_its_deadline() {
    let server =
        Running::start(false, ListenerOptions { linger: SOON, drain_timeout: SOON, ..ListenerOptions::default() })
            .await;
    let mut stuck = server.dial().await;
    send(&mut stuck, "/hold").await;
    bounded(server.held.notified()).await;
    server.stop.cancel();
    bounded(server.task).await.unwrap();
    assert_eq!(receive(&mut stuck).await, "");
}
