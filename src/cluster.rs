//! Calls to the API server: one-off reads for the command line, the server's live cache, and writes.

mod access;
mod addresses;
mod autoscaler_status;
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
mod remote;
mod update;
mod view;
mod watch;
mod write;

pub use kube::Client;

pub use cache::Cache;
pub use call::version;
pub use connect::{connect, connect_from_pod};
pub use error::Error;
pub use fetch::{Unlisted, fetch};
pub use list::Listing;
pub use namespaces::Namespaces;
pub use remote::RemoteObject;
pub use view::{STALE_AFTER, is_essential};
pub(crate) use watch::ObjectRef;
pub use write::{FIELD_MANAGER, FetchedWorkload, RepairEvent};
