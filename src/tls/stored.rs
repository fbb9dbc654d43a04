//! What the replicas share through the Secret, and its format. Times are Unix seconds.

use serde::{Deserialize, Serialize};

use super::{generate::ServingIdentity, resolver::read_certificates, verify};

const VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CertificateState {
    pub serving: Option<ServingIdentity>,
    /// Replaces `serving` once API servers trust it.
    pub next: Option<ServingIdentity>,
    /// Since when every webhook entry has had the CA of `next`.
    pub next_published_at: Option<i64>,
    pub retired: Vec<Retired>,
}

/// CAs that stay trusted for a while, for replicas that have yet to switch.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub ca: String,
    pub until: i64,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

/// Carries no detail from the parser, whose messages can quote a key.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Corrupt,
    Newer { version: u32 },
}

impl CertificateState {
    pub fn decode(json: &[u8]) -> Result<Self, Unreadable> {
        let Versioned { version, contents } = serde_json::from_slice(json).map_err(|_| Unreadable::Corrupt)?;
        if version > VERSION {
            return Err(Unreadable::Newer { version });
        }
        serde_json::from_value(contents).ok().filter(Self::is_sound).ok_or(Unreadable::Corrupt)
    }

    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Versioned { version: VERSION, contents: self })
    }

    /// The `caBundle`: every CA whose certificate a replica may be serving, now or soon.
    pub fn bundle(&self) -> String {
        self.authorities().collect()
    }

    fn identities(&self) -> impl Iterator<Item = &ServingIdentity> {
        self.serving.iter().chain(&self.next)
    }

    fn authorities(&self) -> impl Iterator<Item = &str> {
        let current = self.identities().map(|identity| identity.ca.as_str());
        current.chain(self.retired.iter().map(|retired| retired.ca.as_str()))
    }

    fn is_sound(&self) -> bool {
        self.identities().next().is_some()
            && self.identities().all(is_whole)
            && self.authorities().all(|ca| read_certificates(ca.as_bytes()).is_some())
    }
}

/// Parts that each parse can still be from different pairs, and the API server would then refuse every handshake.
fn is_whole(identity: &ServingIdentity) -> bool {
    identity.pair().is_ok_and(|pair| pair.not_after == identity.not_after) && verify::is_accepted(identity)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use time::OffsetDateTime;

    use super::*;

    /// Spelt out, so that renaming a field cannot strand the Secrets already in clusters.
    fn version_1() -> Value {
        let identity = || {
            let made =
                ServingIdentity::generate(&["berth.berth-system.svc".into()], OffsetDateTime::now_utc()).unwrap();
            json!({
                "ca": made.ca, "certificate": made.certificate, "key": made.key,
                "hosts": made.hosts, "notAfter": made.not_after,
            })
        };
        json!({
            "version": 1, "serving": identity(), "next": identity(), "nextPublishedAt": 100,
            "retired": [{"ca": identity()["ca"], "until": 200}],
        })
    }

    fn decode(document: &Value) -> Result<CertificateState, Unreadable> {
        CertificateState::decode(document.to_string().as_bytes())
    }

    #[test]
    fn version_1_opens_and_is_written_back_unchanged() {
        let document = version_1();
        let state = decode(&document).unwrap();
        assert_eq!(read_certificates(state.bundle().as_bytes()).unwrap().0.len(), 3);
        assert_eq!(serde_json::from_slice::<Value>(&state.encode().unwrap()).unwrap(), document);
    }

    #[test]
    fn damage_to_any_part_is_noticed() {
        let sound = version_1();
        for (pointer, damage) in [
            ("/serving/key", sound["next"]["key"].clone()),
            ("/serving/notAfter", json!(i64::MAX)),
            ("/next/certificate", json!("")),
            ("/serving/ca", json!("text")),
            ("/serving/ca", sound["next"]["ca"].clone()),
            ("/serving/ca", sound["next"]["certificate"].clone()),
            ("/next/ca", sound["serving"]["ca"].clone()),
            ("/serving/hosts", json!(["other.berth-system.svc"])),
            ("/serving/hosts", json!([])),
            ("/retired/0/ca", json!("")),
            ("/version", json!("one")),
            ("", json!({"version": 1, "retired": []})),
        ] {
            let mut document = sound.clone();
            *document.pointer_mut(pointer).unwrap() = damage;
            assert_eq!(decode(&document).err(), Some(Unreadable::Corrupt), "{pointer}");
        }
    }

    #[test]
    fn an_expired_certificate_is_not_taken_for_damage() {
        let long_ago = OffsetDateTime::now_utc() - time::Duration::days(1000);
        let serving = ServingIdentity::generate(&["berth.berth-system.svc".into()], long_ago).unwrap();
        let state = CertificateState { serving: Some(serving), ..CertificateState::default() };
        assert!(CertificateState::decode(&state.encode().unwrap()) == Ok(state));
    }

    #[test]
    fn a_newer_format_is_not_taken_for_damage() {
        assert_eq!(decode(&json!({"version": 2, "serving": []})).err(), Some(Unreadable::Newer { version: 2 }));
    }
}
