//! The serving certificate: where it comes from, and how it is replaced without a restart.

mod client_ca;
mod cluster;
mod files;
pub mod generate;
mod managed;
mod resolver;
mod rotation;
mod stored;
mod verify;

use std::{io, path::PathBuf, sync::Arc};

use tokio::{sync::oneshot, task::JoinSet};

pub use client_ca::client_verifier;
pub use resolver::{Pair, PairError, Resolver, provider};

/// Where `berth serve` gets its certificate.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "tls")]
#[command(next_help_heading = "Certificates")]
pub struct Args {
    /// Serve this PEM certificate chain, reloaded when it changes, instead of managing certificates
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Require of every caller of the webhook a client certificate from one of these PEM CAs, which are read once
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// The namespace of Berth's Service and Secret
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE", default_value = "berth-system")]
    pub namespace: String,

    /// The Service that a managed certificate names
    #[arg(long, value_name = "NAME", default_value = "berth")]
    pub service: String,

    /// The Secret that holds managed certificates
    #[arg(long, value_name = "NAME", default_value = "berth-tls")]
    pub tls_secret: String,

    /// The mutating and validating webhook configurations whose caBundle Berth keeps current
    #[arg(long, value_name = "NAME", default_value = "berth")]
    pub webhook_configuration: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot serve {certificate:?} with {key:?}: {cause}")]
    Unusable { certificate: PathBuf, key: PathBuf, cause: PairError },
    #[error("the certificate in {0:?} has expired")]
    Expired(PathBuf),
    #[error("cannot use {0:?} for --client-ca: it must hold X.509 certificates in PEM")]
    ClientCa(PathBuf),
    #[error("managed certificates need a cluster: pass --tls-cert and --tls-key (`berth certs` makes them)")]
    NoCluster,
}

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
