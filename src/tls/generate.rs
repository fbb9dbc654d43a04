//! Makes a CA and a serving certificate. The CA signs once and its key is dropped, so it cannot leak.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};

use super::resolver::{Pair, PairError};

pub const LIFETIME: Duration = Duration::days(365);
/// Certificates are dated back by this much, for clients whose clocks run behind.
const CLOCK_SKEW: Duration = Duration::hours(1);

/// A serving certificate with its key and its CA, in PEM. Not `Debug`, which keeps the key out of logs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServingIdentity {
    pub ca: String,
    pub certificate: String,
    pub key: String,
    pub hosts: Vec<String>,
    /// Unix seconds.
    pub not_after: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot make a certificate: {0}")]
pub struct Error(rcgen::Error);

impl ServingIdentity {
    /// Valid for `hosts` (DNS names or IP addresses), from `now` for [`LIFETIME`].
    pub fn generate(hosts: &[String], now: OffsetDateTime) -> Result<Self, Error> {
        Self::sign(hosts, now).map_err(Error)
    }

    pub fn pair(&self) -> Result<Pair, PairError> {
        Pair::from_pem(self.certificate.as_bytes(), self.key.as_bytes())
    }

    fn sign(hosts: &[String], now: OffsetDateTime) -> Result<Self, rcgen::Error> {
        let not_after = now + LIFETIME;
        let dated = |name: String, hosts: &[String]| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = now - CLOCK_SKEW;
            params.not_after = not_after;
            Ok::<_, rcgen::Error>(params)
        };

        let mut ca = dated(format!("Berth CA {}", now.unix_timestamp()), &[])?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut serving = dated("Berth".into(), hosts)?;
        serving.is_ca = IsCa::ExplicitNoCa;
        serving.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        serving.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;

        Ok(Self {
            ca: ca.pem(),
            certificate: serving.signed_by(&key, &ca)?.pem(),
            key: key.serialize_pem(),
            hosts: hosts.to_vec(),
            not_after: not_after.unix_timestamp(),
        })
    }
}
