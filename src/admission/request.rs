//! An AdmissionReview's envelope. Its objects stay text, so that a bad one does not cost the uid.

use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{API_VERSION, KIND};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::text::{printable, quoted, shortened};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Mutate,
    Validate,
}

/// What a review asks about, as far as Berth cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Workload(Kind),
    /// The scale subresource of this kind.
    Scale(Kind),
    /// A Pod being created, which may still be changed.
    NewPod,
    /// A Pod being created, after every mutating webhook.
    FinalPod,
    Namespace,
    /// Passes untouched.
    Other,
}

/// Not `Debug`: its objects hold pods' environments.
pub struct Review {
    pub uid: Text,
    pub subject: Subject,
    pub namespace: Text,
    /// Empty for an object with `generateName`.
    pub name: Text,
    pub is_update: bool,
    pub dry_run: bool,
    pub field_manager: Text,
    body: String,
    /// Where each is in `body`, which may be megabytes.
    object: Option<Range<usize>>,
    old_object: Option<Range<usize>>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadReview {
    #[error("the body is not an AdmissionReview: {0}")]
    Malformed(String),
    #[error("expected an {KIND} of {API_VERSION}, but got {kind} of {api_version}")]
    Unsupported { api_version: String, kind: String },
    #[error("the AdmissionReview has no {0}")]
    Missing(&'static str),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with apiVersion, kind and request")]
struct WireReview<'a> {
    api_version: Text,
    kind: Text,
    #[serde(borrow)]
    request: Option<WireRequest<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with uid, kind, operation and object")]
struct WireRequest<'a> {
    uid: Text,
    kind: WireKind,
    resource: GroupResource,
    sub_resource: Option<Text>,
    name: Option<Text>,
    namespace: Option<Text>,
    operation: Text,
    dry_run: Option<bool>,
    options: Option<Options>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map with group, version and kind")]
struct WireKind {
    group: Text,
    kind: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map with group, version and resource")]
struct GroupResource {
    group: Text,
    resource: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map of options")]
struct Options {
    field_manager: Text,
}

impl Review {
    pub fn decode(endpoint: Endpoint, body: Vec<u8>) -> Result<Review, BadReview> {
        let malformed = |cause: String| BadReview::Malformed(printable(&shortened(&cause, 200)).into_owned());
        let body = String::from_utf8(body).map_err(|error| malformed(error.to_string()))?;
        let WireReview { api_version, kind, request } =
            serde_json::from_str(&body).map_err(|error| malformed(error.to_string()))?;
        if api_version != API_VERSION || kind != KIND {
            return Err(BadReview::Unsupported { api_version: quoted(&api_version), kind: quoted(&kind) });
        }
        let request = request.ok_or(BadReview::Missing("request"))?;
        let required = [
            ("request.uid", &request.uid),
            ("request.kind", &request.kind.kind),
            ("request.operation", &request.operation),
        ];
        if let Some((field, _)) = required.iter().find(|(_, value)| value.is_empty()) {
            return Err(BadReview::Missing(field));
        }
        let place = |object: &RawValue| {
            let start = object.get().as_ptr().addr() - body.as_ptr().addr();
            start..start + object.get().len()
        };
        Ok(Review {
            subject: request.subject(endpoint),
            is_update: request.operation == "UPDATE",
            uid: request.uid,
            namespace: request.namespace.unwrap_or_default(),
            name: request.name.unwrap_or_default(),
            dry_run: request.dry_run.unwrap_or_default(),
            field_manager: request.options.unwrap_or_default().field_manager,
            object: request.object.map(place),
            old_object: request.old_object.map(place),
            body,
        })
    }

    pub fn object(&self) -> Option<&str> {
        self.body.get(self.object.clone()?)
    }

    pub fn old_object(&self) -> Option<&str> {
        self.body.get(self.old_object.clone()?)
    }
}

impl WireRequest<'_> {
    fn subject(&self, endpoint: Endpoint) -> Subject {
        let kind = Kind::named(&self.kind.kind).filter(|kind| kind.group() == self.kind.group);
        let subresource = self.sub_resource.as_deref().unwrap_or_default();
        match (endpoint, self.operation.as_str(), kind, subresource) {
            (Endpoint::Mutate, "CREATE" | "UPDATE", Some(kind), "") if kind.is_workload() => Subject::Workload(kind),
            (Endpoint::Mutate, "UPDATE", _, "scale") => self.scaled_kind().map_or(Subject::Other, Subject::Scale),
            (Endpoint::Mutate, "CREATE", Some(Kind::Pod), "") => Subject::NewPod,
            (Endpoint::Validate, "CREATE", Some(Kind::Pod), "") => Subject::FinalPod,
            (Endpoint::Validate, "CREATE" | "UPDATE", Some(Kind::Namespace), "") => Subject::Namespace,
            _ => Subject::Other,
        }
    }

    fn scaled_kind(&self) -> Option<Kind> {
        let GroupResource { group, resource } = &self.resource;
        let is_it = |kind: &Kind| kind.is_replicated() && kind.group() == group && kind.plural() == resource;
        Kind::workloads().find(is_it)
    }
}

impl Subject {
    pub fn is_pod(self) -> bool {
        matches!(self, Subject::NewPod | Subject::FinalPod)
    }

    /// Whether the answer depends on the policy of the namespace that holds the object.
    pub fn is_namespaced(self) -> bool {
        !matches!(self, Subject::Namespace | Subject::Other)
    }

    pub fn kind_name(self) -> &'static str {
        match self {
            Subject::Workload(kind) => kind.name(),
            Subject::Scale(_) => "Scale",
            Subject::NewPod | Subject::FinalPod => Kind::Pod.name(),
            Subject::Namespace => Kind::Namespace.name(),
            Subject::Other => "other",
        }
    }
}
