//! Checks a stored certificate as the API server will.

use std::{sync::Arc, time::Duration};

use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{ServerName, UnixTime},
};

use super::{
    generate::ServingIdentity,
    resolver::{provider, read_certificates},
};

/// Whether a client that trusts only the identity's CA accepts its certificate, for each of its hosts.
///
/// This is judged at the certificate's last second, so that expiry and a wrong clock are not taken for damage.
pub fn is_accepted(identity: &ServingIdentity) -> bool {
    let Some((authorities, ca_not_after)) = read_certificates(identity.ca.as_bytes()) else { return false };
    let Some((chain, not_after)) = read_certificates(identity.certificate.as_bytes()) else { return false };
    let Some((certificate, intermediates)) = chain.split_first() else { return false };
    // The API server checks a CA's own expiry, which rustls does not.
    if ca_not_after < not_after || identity.hosts.is_empty() {
        return false;
    }

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let Ok(verifier) = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::new(provider())).build()
    else {
        return false;
    };
    let last_second = UnixTime::since_unix_epoch(Duration::from_secs(not_after.try_into().unwrap_or_default()));
    identity.hosts.iter().all(|host| {
        let Ok(name) = ServerName::try_from(host.as_str()) else { return false };
        verifier.verify_server_cert(certificate, intermediates, &name, &[], last_second).is_ok()
    })
}
