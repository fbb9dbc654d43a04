//! `berth serve`: starts the cache, the listeners and the repair loop, and ends them in order.

mod admin;
mod args;
mod callers;
mod intake;
pub mod listener;
mod logging;
mod refusal;
mod repair;
mod webhook;
mod workers;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use args::Args;
pub use callers::Callers;
pub use webhook::Webhook;

use crate::cluster::{self, Cache};
use crate::metrics::Metrics;
use crate::policy::Settings;
use crate::snapshot::Snapshot;
use crate::tls;
use admin::Admin;
use repair::Repairer;

/// Probes and scrapers are few, and both listeners draw on one limit of open files.
const MOST_ADMIN_CONNECTIONS: usize = 32;
/// The API server opens a connection for each concurrent review. Past tokio's default of 128, one waits a second.
const BACKLOG: u32 = 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Certificate(#[from] tls::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("a background task ended: {0}")]
    TaskEnded(String),
}

/// The webhook's routes over a cluster that never changes, for [`listener::serve`] or to call without a socket.
pub fn router(snapshot: Snapshot, settings: Settings) -> Router {
    let settings = Arc::new(settings);
    Webhook::router(Cache::fixed(snapshot, settings.clone()), settings, Arc::default())
}

/// Serves until SIGTERM or SIGINT, with JSON logs on standard error. Needs a multi-threaded runtime.
///
/// The caller reads the files: `settings` from `args.config`, and `snapshot` from `args.snapshot`.
pub async fn run(args: &Args, settings: Settings, snapshot: Option<Snapshot>) -> Result<(), Error> {
    let (dropped_log_lines, _flushes_the_log) = logging::start(args.log_level);
    let stop = stop_on_signal().map_err(Error::Signals)?;
    // None of these ends by itself. Going on without one would leave a frozen cache, or a certificate to expire.
    let mut tasks = JoinSet::new();

    let (settings, metrics) = (Arc::new(settings), Arc::new(Metrics::default()));
    let client_verifier = tls::client_verifier(args.tls.client_ca.as_deref())?;
    let (webhook_socket, admin_socket) = (bind("webhook", args.listen)?, bind("admin", args.admin_listen)?);
    let (cache, client) = match snapshot {
        Some(snapshot) => (Cache::fixed(snapshot, settings.clone()), None),
        None => {
            let client = cluster::connect_from_pod(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
            let version = args.kubernetes_version;
            (Cache::live(client.clone(), version, settings.clone(), metrics.clone(), &mut tasks), Some(client))
        }
    };

    if args.repair
        && let Some(client) = client.clone()
    {
        let repairer = Repairer { client, cache: cache.clone(), settings: settings.clone(), metrics: metrics.clone() };
        tasks.spawn(repairer.run(stop.clone()));
    }

    // The admin listener starts before the certificate is there, which may take a while. It is never stopped, so
    // that probes see a drain as not ready.
    let certificate = OnceLock::new();
    let admin = Arc::new(Admin {
        cache: cache.clone(),
        metrics: metrics.clone(),
        certificate,
        dropped_log_lines,
        stop: stop.clone(),
    });
    let options =
        listener::ListenerOptions { max_connections: MOST_ADMIN_CONNECTIONS, ..listener::ListenerOptions::default() };
    tasks.spawn(listener::serve(admin_socket, admin.clone().router(), None, options, CancellationToken::new()));

    let first_certificate = tls::start(&args.tls, client, &mut tasks)?;
    let serve = async {
        let Some(resolver) = stop.run_until_cancelled(first_certificate).await else { return Ok(()) };
        let resolver = resolver.map_err(|_| Error::TaskEnded("the one that gets the certificate".into()))?;
        let tls = admin.certificate.get_or_init(|| resolver).server_config_with(client_verifier)?;
        let shutdown_delay = Duration::from_secs(args.shutdown_delay.into());
        let callers = Some(Arc::new(Callers::new(cache.clone(), metrics.clone())));
        let options = listener::ListenerOptions { shutdown_delay, callers, ..listener::ListenerOptions::default() };
        let router = Webhook::router(cache, settings, metrics);
        listener::serve(webhook_socket, router, Some(tls), options, stop.clone()).await;
        tracing::info!("stopped");
        Ok(())
    };
    tokio::select! {
        outcome = serve => outcome,
        Some(ended) = tasks.join_next() => {
            let cause = match ended {
                Ok(()) => "it returned".into(),
                Err(error) => error.to_string(),
            };
            Err(Error::TaskEnded(cause))
        }
    }
}

fn stop_on_signal() -> io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        trigger.cancel();
    });
    Ok(stop)
}

fn bind(listener: &str, address: SocketAddr) -> Result<TcpListener, Error> {
    let failed = |cause| Error::Listen { address, cause };
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }.map_err(failed)?;
    socket.set_reuseaddr(true).and_then(|()| socket.bind(address)).map_err(failed)?;
    let socket = socket.listen(BACKLOG).map_err(failed)?;
    tracing::info!(listener, address = %socket.local_addr().map_err(failed)?, "listening");
    Ok(socket)
}
