//! Who may call the webhook. The API server passes over a refusal in silence, so each one is counted and some logged.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustls::AlertDescription;

use crate::cluster::Cache;
use crate::metrics::{self, Metrics};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Callers {
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    untrusted_pods: Throttle,
    client_certificates: Throttle,
    rejections: Throttle,
}

impl Callers {
    pub fn new(cache: Arc<Cache>, metrics: Arc<Metrics>) -> Callers {
        Callers {
            cache,
            metrics,
            untrusted_pods: Throttle::default(),
            client_certificates: Throttle::default(),
            rejections: Throttle::default(),
        }
    }

    /// Whether to close a connection from this address. It reports the refusal.
    pub(super) fn refuses(&self, address: IpAddr) -> bool {
        if !self.cache.addresses.is_untrusted(address) {
            return false;
        }
        self.metrics.count_refused_connection(metrics::UNTRUSTED_POD);
        if self.untrusted_pods.is_due() {
            tracing::warn!(%address, "refused a connection from a pod outside trustedCallerNamespaces");
        }
        true
    }

    /// Reports a handshake that failed over either side's certificate. Port scans and probes fail in other ways.
    pub(super) fn note_failed_handshake(&self, address: IpAddr, error: &io::Error) {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::NoCertificatesPresented | rustls::Error::InvalidCertificate(_)) => {
                self.metrics.count_refused_connection(metrics::CLIENT_CERTIFICATE);
                if self.client_certificates.is_due() {
                    tracing::warn!(%address, %error, "refused a connection without a certificate from --client-ca");
                }
            }
            // Go's TLS client sends BadCertificate for every fault that it finds in a certificate.
            Some(rustls::Error::AlertReceived(AlertDescription::BadCertificate | AlertDescription::UnknownCA)) => {
                self.metrics.count_certificate_rejection();
                if self.rejections.is_due() {
                    tracing::warn!(%address, "a caller does not trust the serving certificate; check the caBundle");
                }
            }
            _ => {}
        }
    }
}

/// Lets one line through in each interval.
#[derive(Default)]
struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    fn is_due(&self) -> bool {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due = last.is_none_or(|at| at.elapsed() >= LOG_INTERVAL);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
