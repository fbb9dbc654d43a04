//! The serving certificate: where it comes from, and how it is replaced without a restart.

mod args;
mod client_ca;
mod error;
mod files;
pub mod generate;
mod managed;
mod objects;
mod resolver;
mod rotation;
mod stored;
mod verify;

use std::sync::Arc;

use tokio::{sync::oneshot, task::JoinSet};

pub use args::Args;
pub use client_ca::client_verifier;
pub use error::Error;
pub use resolver::{Pair, PairError, Resolver, provider};

/// Adds the task that keeps the certificate current, which never ends by itself. The receiver gets the first one.
///
/// Bad files are an error at once. Managed certificates wait for the cluster, and log what is in the way.
pub fn start(
    args: &Args,
    client: Option<kube::Client>,
    tasks: &mut JoinSet<()>,
) -> Result<oneshot::Receiver<Arc<Resolver>>, Error> {
    let (ready, first_certificate) = oneshot::channel();
    match (&args.tls_cert, &args.tls_key) {
        (Some(certificate), Some(key)) => drop(ready.send(files::start(certificate, key, tasks)?)),
        _ => managed::start(args, &client.ok_or(Error::NoCluster)?, ready, tasks),
    }
    Ok(first_certificate)
}
