//! An answer to a review, and its form on the wire.

use k8s_openapi::ByteString;
use serde::Serialize;

use super::{API_VERSION, KIND};
use crate::decision::Decision;
use crate::notes::{self, Denial, Note};
use crate::policy::Relax;
use crate::simulate::{Fit, Unknown};

/// The default lets the object pass untouched.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub denial: Option<Denial>,
    pub patch: json_patch::Patch,
    pub notes: Vec<Note>,
    pub verdict: Option<&'static str>,
    pub relaxed: Vec<Relax>,
    /// The object could not be read, so nothing was decided.
    pub unreadable: bool,
    /// Answering again with a higher work limit would say more.
    pub out_of_work: bool,
}

impl From<Decision> for Answer {
    fn from(decision: Decision) -> Answer {
        let is_judged = decision.assessment.fit != Fit::Unknown(Unknown::BarePod);
        Answer {
            denial: decision.denial,
            patch: decision.patch,
            notes: decision.notes,
            verdict: is_judged.then(|| decision.assessment.verdict().name()),
            relaxed: decision.relaxed,
            unreadable: false,
            out_of_work: decision.out_of_work,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<ByteString>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<AuditAnnotations<'a>>,
}

#[derive(Serialize)]
struct Status<'a> {
    code: u16,
    reason: &'a str,
    message: String,
}

#[derive(Serialize)]
struct AuditAnnotations<'a> {
    outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<&'a str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    relaxed: String,
}

impl Answer {
    /// The most telling thing that happened, for metrics and the audit log.
    pub fn outcome(&self) -> &'static str {
        match self {
            Answer { denial: Some(_), .. } => "denied",
            Answer { unreadable: true, .. } => "unreadable",
            _ if self.patch.is_empty() && self.notes.is_empty() => "passed",
            _ if self.patch.is_empty() => "warned",
            _ if self.relaxed.is_empty() => "patched",
            _ => "relaxed",
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        notes::warnings(&self.notes)
    }

    pub fn denial_text(&self) -> Option<String> {
        self.denial.as_ref().map(Denial::to_string)
    }

    pub fn encode(&self, uid: &str) -> serde_json::Result<Vec<u8>> {
        let allowed = self.denial.is_none();
        let patch = (allowed && !self.patch.is_empty()).then(|| serde_json::to_vec(&self.patch)).transpose()?;
        let is_notable = !allowed || patch.is_some() || self.unreadable || self.verdict.is_some();
        let response = Response {
            uid,
            allowed,
            status: self.denial_text().map(|message| Status { code: 403, reason: "Forbidden", message }),
            // The API server rejects either of these without the other.
            patch_type: patch.is_some().then_some("JSONPatch"),
            patch: patch.map(ByteString),
            warnings: self.warnings(),
            audit_annotations: is_notable.then(|| AuditAnnotations {
                outcome: self.outcome(),
                verdict: self.verdict,
                relaxed: self.relaxed.iter().map(Relax::to_string).collect::<Vec<_>>().join(","),
            }),
        };
        serde_json::to_vec(&Envelope { api_version: API_VERSION, kind: KIND, response })
    }
}
