//! The CAs whose client certificates may call the webhook.

use std::{fs, path::Path, sync::Arc};

use rustls::{
    RootCertStore,
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use super::{
    error::Error,
    resolver::{provider, read_certificates},
};

/// Requires a certificate from one of the file's CAs. Without a file, it asks for none.
pub fn client_verifier(path: Option<&Path>) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let Some(path) = path else { return Ok(WebPkiClientVerifier::no_client_auth()) };
    let unusable = || Error::ClientCa(path.into());
    let pem = fs::read(path).map_err(|cause| Error::Read { path: path.into(), cause })?;
    let (authorities, _) = read_certificates(&pem).ok_or_else(unusable)?;
    let mut roots = RootCertStore::empty();
    for authority in authorities {
        roots.add(authority).map_err(|_| unusable())?;
    }
    WebPkiClientVerifier::builder_with_provider(Arc::new(roots), Arc::new(provider())).build().map_err(|_| unusable())
}

#[cfg(test)]
mod tests {
    use time::OffsetDateTime;

    use super::*;
    use crate::tls::generate::ServingIdentity;

    #[test]
    fn a_file_without_whole_certificates_is_an_error_and_not_an_open_door() {
        let ServingIdentity { ca, key, .. } =
            ServingIdentity::generate(&["localhost".into()], OffsetDateTime::now_utc()).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["", "text", &key, &format!("{ca}{}", &ca[..200])] {
            fs::write(&file, text).unwrap();
            assert!(matches!(client_verifier(Some(file.path())), Err(Error::ClientCa(_))));
        }
        fs::write(&file, ca).unwrap();
        assert!(client_verifier(Some(file.path())).unwrap().client_auth_mandatory());
        assert!(matches!(client_verifier(Some(&file.path().join("missing"))), Err(Error::Read { .. })));
    }
}
