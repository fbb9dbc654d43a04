//! What the cache keeps of workloads and of their revisions.

use crate::json::Invalid;
use crate::model::Text;
use crate::model::applied::{Applied, Authorship, authors_rules};
use crate::model::kind::Kind;
use crate::model::meta::{APPLIED, DESIRED_REPLICAS};
use crate::model::workload::Workload;
use crate::model::workload::digest::Digest;
use crate::model::workload::owner::Owner;
use crate::model::workload::shape::Replacement;

/// A workload, redacted. It is kept as text, which is several times smaller and seldom read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredWorkload {
    pub kind: Kind,
    text: Box<str>,
}

impl StoredWorkload {
    pub fn of(workload: &Workload) -> StoredWorkload {
        StoredWorkload { kind: workload.kind, text: workload.redacted().to_string().into() }
    }

    /// A quick test that spares opening it: false means that it has no such annotation.
    pub fn may_have(&self, annotation: &str) -> bool {
        self.text.contains(annotation)
    }

    pub fn open(&self) -> Result<Workload, Invalid> {
        Workload::decode(self.kind, &self.text).map(Workload::as_saved)
    }
}

/// A ReplicaSet or a ControllerRevision: one template that its workload has had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRevision {
    pub owner: Owner,
    /// The value of its pods' revision label.
    pub hash: Text,
    pub template: Digest,
    /// Of the template without its placement rules, which Berth may write differently each time.
    pub apart_from_rules: Digest,
    /// Of its placement rules as their author wrote them.
    pub authors_rules: Digest,
    pub record: Option<Digest>,
    /// Kept only while it has pods, for the pin that they carry.
    pub record_text: Option<Box<str>>,
    /// While it has pods: the Deployment's replica count when the controller last scaled it.
    pub sized_for: Option<u64>,
    pub created: i64,
}

impl StoredRevision {
    pub fn of(revision: &Workload) -> Option<StoredRevision> {
        let (meta, owner) = (&revision.meta, revision.controller()?);
        let shape = owner.known_kind()?.shape();
        if shape.revision_kind != Some(revision.kind) {
            return None;
        }
        let hash = match shape.replacement {
            Replacement::ByOrdinal => &meta.name,
            Replacement::ByNode => meta.name.rsplit('-').next()?,
            _ => revision.labels.get(shape.revision_label)?,
        };
        let record = meta.annotation(APPLIED);
        let changes = record.and_then(Applied::parse).unwrap_or_default().changes;
        let mut stored = StoredRevision {
            owner,
            hash: hash.into(),
            template: revision.revision_digest(&revision.rules),
            apart_from_rules: revision.digest(),
            authors_rules: authors_rules(&revision.rules, &changes, &Authorship::default()).digest(),
            record: record.map(|text| Digest::of(text.as_bytes())),
            record_text: None,
            sized_for: None,
            created: meta.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second()),
        };
        if revision.kind == Kind::ReplicaSet && revision.replicas() > 0 {
            stored.record_text = record.map(Box::from);
            stored.sized_for = meta.annotation(DESIRED_REPLICAS).and_then(|count| count.parse().ok());
        }
        Some(stored)
    }
}
