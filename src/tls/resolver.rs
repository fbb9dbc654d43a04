//! Hands rustls the current certificate, which can be swapped between any two handshakes.

use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::{
    ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::CertifiedKey,
};

/// The cryptography behind every TLS connection.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube and rcgen build with")]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// A certificate chain and the key that belongs to it.
#[derive(Debug)]
pub struct Pair {
    certified: Arc<CertifiedKey>,
    pub(super) not_after: i64,
}

/// The PEM parser's own errors are left out, because they quote their input.
#[derive(Debug, thiserror::Error)]
pub enum PairError {
    #[error("the certificate is not X.509 in PEM")]
    Certificate,
    #[error("the key is not an unencrypted private key in PEM")]
    Key,
    #[error("the key does not belong to the certificate")]
    Mismatch,
    #[error("{0}")]
    Unsupported(rustls::Error),
}

impl Pair {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, PairError> {
        let (chain, not_after) = read_certificates(chain).ok_or(PairError::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| PairError::Key)?;
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(certified) => Ok(Self { certified: Arc::new(certified), not_after }),
            Err(rustls::Error::InconsistentKeys(_)) => Err(PairError::Mismatch),
            Err(error) => Err(PairError::Unsupported(error)),
        }
    }
}

/// The certificates in `pem` and the earliest of their expiries, if there are some and all are well formed.
pub(super) fn read_certificates(pem: &[u8]) -> Option<(Vec<CertificateDer<'static>>, i64)> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    let expiries: Option<Vec<_>> = chain
        .iter()
        .map(|der| Some(x509_parser::parse_x509_certificate(der).ok()?.1.validity().not_after.timestamp()))
        .collect();
    Some((chain, expiries?.into_iter().min()?))
}

#[derive(Debug)]
pub struct Resolver(ArcSwap<Pair>);

impl Resolver {
    pub fn new(pair: Pair) -> Arc<Self> {
        Arc::new(Self(ArcSwap::from_pointee(pair)))
    }

    /// When the certificate being served expires, in Unix seconds.
    pub fn expiry(&self) -> i64 {
        self.0.load().not_after
    }

    /// Asks callers for no certificate.
    pub fn server_config(self: &Arc<Self>) -> Result<Arc<ServerConfig>, rustls::Error> {
        self.server_config_with(WebPkiClientVerifier::no_client_auth())
    }

    /// Offers HTTP/1.1 alone, which is all that the API server speaks to a Service.
    pub fn server_config_with(
        self: &Arc<Self>,
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<Arc<ServerConfig>, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }

    pub(super) fn serve(&self, pair: Pair) {
        if self.0.load().certified.cert != pair.certified.cert {
            tracing::info!(not_after = pair.not_after, "serving a new certificate");
            self.0.store(Arc::new(pair));
        }
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load().certified.clone())
    }
}

#[cfg(test)]
mod tests {
    use time::OffsetDateTime;

    use super::*;
    use crate::tls::generate::ServingIdentity;

    fn identity() -> ServingIdentity {
        ServingIdentity::generate(&["localhost".into()], OffsetDateTime::now_utc()).unwrap()
    }

    #[test]
    fn expiry_is_read_from_the_certificate() {
        let identity = identity();
        assert_eq!(Resolver::new(identity.pair().unwrap()).expiry(), identity.not_after);
    }

    #[test]
    fn a_bad_pair_is_refused_with_its_cause() {
        let (one, other) = (identity(), identity());
        let refusal = |chain: &str, key: &str| Pair::from_pem(chain.as_bytes(), key.as_bytes()).unwrap_err();
        assert!(matches!(refusal("", &one.key), PairError::Certificate));
        assert!(matches!(refusal(&one.certificate[..200], &one.key), PairError::Certificate));
        assert!(matches!(refusal(&one.certificate, &one.certificate), PairError::Key));
        assert!(matches!(refusal(&one.certificate, &other.key), PairError::Mismatch));
    }
}
