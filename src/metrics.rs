//! The Prometheus metrics. Every label value is a constant of the program, so their number is bounded.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::model::kind::Kind;
use crate::snapshot::{Coverage, Snapshot};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const DURATION_BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 5.0];

/// The reasons for refusing a connection.
pub const UNTRUSTED_POD: &str = "untrusted-pod";
pub const CLIENT_CERTIFICATE: &str = "client-certificate";

/// A live cache omits no kind.
const COVERAGE_LABELS: [(Coverage, &str); 3] =
    [(Coverage::Complete, "complete"), (Coverage::NotInstalled, "not-installed"), (Coverage::Unreadable, "unreadable")];

type MetricLabels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    admissions: Family<MetricLabels<3>, Counter>,
    admission_duration: Histogram,
    cache_objects: Family<MetricLabels<1>, Gauge>,
    cache_coverage: Family<MetricLabels<2>, Gauge>,
    cache_age: Gauge<f64, AtomicU64>,
    cache_relists: Family<MetricLabels<1>, Counter>,
    cache_undecodable: Family<MetricLabels<1>, Counter>,
    /// Without labels. A family has no sample until it is set, whereas a zero would read as expired.
    certificate_expiry: Family<MetricLabels<0>, Gauge>,
    certificate_rejections: Counter,
    dropped_log_lines: Counter,
    refused_connections: Family<MetricLabels<1>, Counter>,
    repairs: Family<MetricLabels<1>, Counter>,
}

impl Default for Metrics {
    fn default() -> Metrics {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("berth");
        let admission_duration = Histogram::new(DURATION_BUCKETS);
        registry.register("admission_duration_seconds", "Time to answer a review", admission_duration.clone());
        let to = &mut registry;
        let metrics = Metrics {
            admission_duration,
            admissions: add(to, "admissions", "Reviews answered"),
            cache_objects: add(to, "cache_objects", "Objects in the cache"),
            cache_coverage: add(to, "cache_coverage", "1 for how much of each kind the cache holds, and else 0"),
            cache_age: add(to, "cache_age_seconds", "For how long the cache may have missed changes"),
            cache_relists: add(to, "cache_relists", "Whole lists read, the first included"),
            cache_undecodable: add(to, "cache_undecodable", "Objects left out because they could not be read"),
            certificate_expiry: add(to, "certificate_expiry_timestamp_seconds", "When the serving certificate ends"),
            certificate_rejections: add(to, "certificate_rejections", "Callers that did not trust the certificate"),
            dropped_log_lines: add(to, "dropped_log_lines", "Log lines lost because standard error was not read"),
            refused_connections: add(to, "refused_connections", "Connections closed because of who made them"),
            repairs: add(to, "repairs", "Repairs attempted"),
            registry,
        };
        // An alert on an increase misses a counter's first step unless it starts at zero.
        for kind in Kind::ALL {
            metrics.cache_undecodable.get_or_create(&by(*kind)).inc_by(0);
        }
        for reason in [UNTRUSTED_POD, CLIENT_CERTIFICATE] {
            metrics.refused_connections.get_or_create(&[("reason", reason)]).inc_by(0);
        }
        metrics
    }
}

impl Metrics {
    pub fn count_admission(&self, kind: &'static str, outcome: &'static str, verdict: &'static str, took: Duration) {
        self.admissions.get_or_create(&[("kind", kind), ("outcome", outcome), ("verdict", verdict)]).inc();
        self.admission_duration.observe(took.as_secs_f64());
    }

    pub fn count_list(&self, kind: Kind) {
        self.cache_relists.get_or_create(&by(kind)).inc();
    }

    pub fn count_undecodable(&self, kind: Kind) {
        self.cache_undecodable.get_or_create(&by(kind)).inc();
    }

    pub fn count_repair(&self, outcome: &'static str) {
        self.repairs.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn count_refused_connection(&self, reason: &'static str) {
        self.refused_connections.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn count_certificate_rejection(&self) {
        self.certificate_rejections.inc();
    }

    pub fn set_cache(&self, age: Duration, snapshot: &Snapshot) {
        self.cache_age.set(age.as_secs_f64());
        for kind in Kind::ALL {
            self.cache_objects.get_or_create(&by(*kind)).set(snapshot.count(*kind) as i64);
            for (coverage, label) in COVERAGE_LABELS {
                let gauge = self.cache_coverage.get_or_create(&[("kind", kind.name()), ("coverage", label)]);
                gauge.set((snapshot.catalog.coverage(*kind) == coverage).into());
            }
        }
    }

    pub fn set_certificate_expiry(&self, unix_seconds: i64) {
        self.certificate_expiry.get_or_create(&[]).set(unix_seconds);
    }

    pub fn set_dropped_log_lines(&self, total: usize) {
        self.dropped_log_lines.inner().fetch_max(total as u64, Ordering::Relaxed);
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}

fn by(kind: Kind) -> MetricLabels<1> {
    [("kind", kind.name())]
}
