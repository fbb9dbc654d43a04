//! Calls to the API server: one-off reads for the command line, the server's live cache, and repair's writes.

mod addresses;
mod body;
mod cache;
mod call;
mod error;
mod fetch;
mod follow;
mod list;
mod namespaces;
mod protobuf;
mod publisher;
mod watch;
mod write;

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use hyper::header::{HeaderValue, USER_AGENT};
pub use kube::Client;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

pub use cache::{Cache, STALE_AFTER};
pub(crate) use call::send;
pub use error::Error;
pub(crate) use error::described;
pub use fetch::fetch;
pub use list::Listing;
pub use namespaces::{Namespaces, Tenant};
pub use write::{Event, Fresh};

use crate::model::version::Version;

/// For a request with a small answer, the client's own retries of 429, 503 and 504 included.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Chooses as kubectl does: the given file, or else the usual kubeconfig, or else the pod's own cluster.
/// Sends nothing yet.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, Error> {
    let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let is_absent = match &file {
        Err(KubeconfigError::ReadConfig(cause, _)) => cause.kind() == ErrorKind::NotFound,
        other => matches!(other, Err(KubeconfigError::FindPath)),
    };
    if is_absent && let Some(config) = own_cluster(kubeconfig, context) {
        return client(config);
    }
    let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    client(Config::from_custom_kubeconfig(file.map_err(Error::config)?, &options).await.map_err(Error::config)?)
}

/// As [`connect`], but the pod's own cluster comes before the usual kubeconfig.
pub async fn connect_from_pod(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, Error> {
    match own_cluster(kubeconfig, context) {
        Some(config) => client(config),
        None => connect(kubeconfig, context).await,
    }
}

fn own_cluster(kubeconfig: Option<&Path>, context: Option<&str>) -> Option<Config> {
    (kubeconfig.is_none() && context.is_none()).then(Config::incluster)?.ok()
}

fn client(mut config: Config) -> Result<Client, Error> {
    // kube sends none, and the API server's audit log tells clients apart by it.
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("berth/", env!("CARGO_PKG_VERSION")))));
    Client::try_from(config).map_err(Error::config)
}

pub async fn version(client: &Client) -> Result<Version, Error> {
    let action = || "read the API server's version".to_string();
    let info = call::within(REQUEST_TIMEOUT, action, client.apiserver_version()).await?;
    info.git_version.parse().map_err(|cause| Error::failed(action(), &cause))
}
