//! Accepts connections and serves a router on them over HTTP/1.1, with or without TLS, until it has drained.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use futures_util::{FutureExt, TryFutureExt};
use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::{self, AbortHandle, JoinSet},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::callers::Callers;

const MAX_HEADER_BYTES: usize = 32 * 1024;
const FIRST_ACCEPT_BACKOFF: Duration = Duration::from_millis(5);
const MAX_ACCEPT_BACKOFF: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ListenerOptions {
    /// `None` admits every caller.
    pub callers: Option<Arc<Callers>>,
    /// One more closes the connection that has gone unused the longest, so idle clients cannot lock others out.
    pub max_connections: usize,
    pub handshake_timeout: Duration,
    /// Also runs between requests. It exceeds the API server's 90 s idle time, so that the client hangs up first.
    pub header_timeout: Duration,
    /// How long new connections are still accepted after `stop`, while the Service stops sending them.
    pub shutdown_delay: Duration,
    /// How long idle connections stay open after that, for requests already on their way.
    pub linger: Duration,
    /// How long unfinished requests get after that.
    pub drain_timeout: Duration,
}

impl Default for ListenerOptions {
    fn default() -> Self {
        Self {
            callers: None,
            max_connections: 900, // Leaves room under the common limit of 1,024 open files.
            handshake_timeout: Duration::from_secs(10),
            header_timeout: Duration::from_secs(120),
            shutdown_delay: Duration::ZERO,
            linger: Duration::from_secs(1),
            drain_timeout: Duration::from_secs(10),
        }
    }
}

/// Serves until `stop`, then drains. From `stop` on, each response carries `Connection: close`: a client that
/// hangs up by itself cannot send a request into a connection that is closing.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    tls: Option<Arc<ServerConfig>>,
    options: ListenerOptions,
    stop: CancellationToken,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(options.header_timeout).max_header_size(MAX_HEADER_BYTES);
    let server = Arc::new(Server {
        // `with_state` builds the routes once, not on every request.
        router: TowerToHyperService::new(router.with_state(())),
        tls: tls.map(TlsAcceptor::from),
        http,
        options: options.clone(),
        stop,
        hang_up: CancellationToken::new(),
        clock: AtomicU64::new(0),
    });
    let mut connections = Connections::default();

    let mut delay_over = pin!(server.stop.cancelled().then(|()| sleep(options.shutdown_delay)));
    loop {
        tokio::select! {
            (stream, peer) = accept(&listener) => connections.open(&server, stream, peer),
            () = &mut delay_over => break,
        }
    }
    // Closing the socket would reset connections that the kernel has accepted already.
    for _ in 0..options.max_connections {
        let Some(Ok((stream, peer))) = task::unconstrained(listener.accept()).now_or_never() else { break };
        connections.open(&server, stream, peer);
    }
    drop(listener);

    timeout(options.linger, connections.closed()).await.ok();
    server.hang_up.cancel();
    if timeout(options.drain_timeout, connections.closed()).await.is_err() {
        tracing::warn!(connections = connections.tasks.len(), "closing connections with unfinished requests");
    }
}

async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut backoff = FIRST_ACCEPT_BACKOFF;
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        sleep(backoff).await;
        backoff = MAX_ACCEPT_BACKOFF.min(backoff * 2);
    }
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<task::Id, OpenConnection>,
}

struct OpenConnection {
    task: AbortHandle,
    last_used: Arc<AtomicU64>,
}

impl Connections {
    fn open(&mut self, server: &Arc<Server>, stream: TcpStream, peer: SocketAddr) {
        let peer = peer.ip().to_canonical();
        // This comes first, so that a refused caller costs no handshake and displaces no connection.
        if server.refuses(peer) {
            return;
        }
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        }
        if self.open.len() >= server.options.max_connections {
            self.close_least_recently_used();
        }
        let last_used = Arc::new(AtomicU64::new(server.tick()));
        let served = server.clone().connect(stream, peer, last_used.clone());
        let task = self.tasks.spawn(served.unwrap_or_else(|error| tracing::debug!(%error, "connection failed")));
        self.open.insert(task.id(), OpenConnection { task, last_used });
    }

    fn close_least_recently_used(&mut self) {
        let oldest = self.open.values().min_by_key(|connection| connection.last_used.load(Relaxed));
        if let Some(task) = oldest.map(|connection| connection.task.clone()) {
            task.abort();
            self.open.remove(&task.id());
        }
    }

    async fn closed(&mut self) {
        while self.tasks.join_next().await.is_some() {}
    }
}

struct Server {
    router: TowerToHyperService<Router>,
    tls: Option<TlsAcceptor>,
    http: http1::Builder,
    options: ListenerOptions,
    stop: CancellationToken,
    /// Closes each connection as soon as it has no request in progress.
    hang_up: CancellationToken,
    /// Counts connections and requests, to order them by use.
    clock: AtomicU64,
}

impl Server {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    fn refuses(&self, peer: IpAddr) -> bool {
        self.options.callers.as_ref().is_some_and(|callers| callers.refuses(peer))
    }

    async fn connect(self: Arc<Self>, stream: TcpStream, peer: IpAddr, last_used: Arc<AtomicU64>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return self.answer(stream, peer, &last_used).await };
        let handshake = timeout(self.options.handshake_timeout, tls.accept(stream));
        let Some(outcome) = self.hang_up.run_until_cancelled(handshake).await else { return Ok(()) };
        let outcome = outcome?;
        if let (Err(error), Some(callers)) = (&outcome, &self.options.callers) {
            callers.note_failed_handshake(peer, error);
        }
        self.answer(outcome?, peer, &last_used).await
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: IpAddr,
        last_used: &AtomicU64,
    ) -> io::Result<()> {
        let service = service_fn(|request| async move {
            // A new pod can connect before its address is reported, and keep that connection.
            if self.refuses(peer) {
                return Err(io::Error::from(io::ErrorKind::PermissionDenied));
            }
            last_used.store(self.tick(), Relaxed);
            let Ok(mut response) = self.router.call(request).await;
            if self.stop.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response)
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        // Polling a token takes its lock, so each connection has its own.
        let hang_up = self.hang_up.child_token();
        tokio::select! {
            biased;
            outcome = &mut connection => outcome,
            () = hang_up.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
        .map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests;
