//! Calls to the API server: one-off reads for the command line, the server's live cache, and repair's writes.

mod addresses;
mod body;
mod cache;
mod call;
mod connect;
mod error;
mod fetch;
mod follow;
mod list;
mod namespaces;
mod protobuf;
mod publisher;
mod watch;
mod write;

use std::time::Duration;

pub use kube::Client;

pub use cache::{Cache, STALE_AFTER};
pub(crate) use call::send;
pub use connect::{connect, connect_from_pod};
pub use error::Error;
pub(crate) use error::described;
pub use fetch::fetch;
pub use list::Listing;
pub use namespaces::Namespaces;
pub use write::{Event, Fresh};

use crate::model::version::Version;

/// For a request with a small answer, the client's own retries of 429, 503 and 504 included.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn version(client: &Client) -> Result<Version, Error> {
    let action = || "read the API server's version".to_string();
    let info = call::within(REQUEST_TIMEOUT, action, client.apiserver_version()).await?;
    info.git_version.parse().map_err(|cause| Error::failed(action(), &cause))
}
