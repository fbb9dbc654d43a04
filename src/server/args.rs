//! The options of `berth serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::model::version::Version;
use crate::tls;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "server")]
pub struct Args {
    /// Where to serve POST /mutate and POST /validate, over HTTPS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    pub listen: SocketAddr,

    /// Where to serve /livez, /readyz and /metrics, over plain HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub admin_listen: SocketAddr,

    /// The cluster to watch [default: the pod's own cluster, then the usual kubeconfig]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// Decide on this saved cluster instead of a live one
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context", "repair"])]
    pub snapshot: Option<PathBuf>,

    /// The release whose scheduler to follow [default: the cluster's or the snapshot's, else 1.34]
    #[arg(long, value_name = "VERSION")]
    pub kubernetes_version: Option<Version>,

    /// A YAML file of settings for autoscalers, tolerations, repair and trusted callers
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Repair running workloads in namespaces that have berth.dev/repair; needs the repair permissions
    #[arg(long)]
    pub repair: bool,

    /// After SIGTERM, keep accepting connections this long, while not ready, before draining
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    pub shutdown_delay: u16,

    /// error, warn, info, or debug for a line about each review
    #[arg(long, value_name = "LEVEL", env = "BERTH_LOG_LEVEL", default_value = "info")]
    pub log_level: tracing::Level,

    #[command(flatten)]
    pub tls: tls::Args,
}
