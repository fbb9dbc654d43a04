//! Why the server cannot start with the certificates that it was given.

use std::{io, path::PathBuf};

use super::resolver::PairError;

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
