//! Liveness, readiness and metrics.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use tokio_util::sync::CancellationToken;
use tracing_appender::non_blocking::ErrorCounter;

use crate::cluster::Cache;
use crate::metrics::{self, Metrics};
use crate::tls::Resolver;

pub struct Admin {
    pub cache: Arc<Cache>,
    pub metrics: Arc<Metrics>,
    /// Set once the webhook serves.
    pub certificate: OnceLock<Arc<Resolver>>,
    pub dropped_log_lines: ErrorCounter,
    pub stop: CancellationToken,
}

impl Admin {
    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/livez", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}

/// A stale cache leaves Berth ready: it still injects, and every replica would turn unready at once.
async fn readiness(State(admin): State<Arc<Admin>>) -> (StatusCode, &'static str) {
    let obstacle = if admin.stop.is_cancelled() {
        "shutting down\n"
    } else if admin.certificate.get().is_none() {
        "waiting for a certificate\n"
    } else if !admin.cache.has_synced() {
        "waiting for the cache to sync\n"
    } else {
        return (StatusCode::OK, "ok\n");
    };
    (StatusCode::SERVICE_UNAVAILABLE, obstacle)
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Result<impl IntoResponse, StatusCode> {
    if let Some((snapshot, age)) = admin.cache.latest() {
        admin.metrics.set_cache(age, &snapshot);
    }
    if let Some(resolver) = admin.certificate.get() {
        admin.metrics.set_certificate_expiry(resolver.expiry());
    }
    admin.metrics.set_dropped_log_lines(admin.dropped_log_lines.dropped_lines());
    let text = admin.metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}
