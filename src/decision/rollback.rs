//! Recognises a rollback, which brings back a template that Berth has already decided.

use super::request::{Context, Origin, Request};
use crate::model::applied::{Applied, Change};
use crate::model::meta::{APPLIED, REVISION};
use crate::model::workload::Workload;
use crate::model::workload::digest::Digest;
use crate::model::workload::rules::Rules;

/// Whether the write can be an undo. Clients that apply manifests always send a field manager.
pub fn may_be_undo(origin: Origin<'_>) -> bool {
    matches!(origin, Origin::Admission { field_manager: "" | "kubectl-rollout" })
}

/// `kubectl rollout undo` brings back a ReplicaSet's template and annotations, but keeps the revision number.
pub fn is_rollback(request: &Request<'_>, context: &Context<'_>, foreign: Option<&Applied>) -> bool {
    let (incoming, Some(stored), Origin::Admission { .. }) = (request.workload, request.stored, request.origin) else {
        return false;
    };
    let (record, is_merged) = (incoming.meta.annotation(APPLIED), incoming.meta.annotation(REVISION).is_some());
    let is_stored_template = || incoming.has_template_of(stored);
    if !incoming.shape().has_replica_sets() || record.is_none() && !is_merged {
        return false;
    }
    let Some(cluster) = context.cluster else {
        let is_older =
            |record: &Applied| record.generation < stored.meta.generation && record.describes(&incoming.rules);
        let lost_record = record.is_none() && stored.meta.annotation(APPLIED).is_some();
        return is_merged && (lost_record || foreign.is_some_and(is_older)) && !is_stored_template();
    };
    let record = record.map(|text| Digest::of(text.as_bytes()));
    let mut revisions = cluster.catalog.revisions(incoming).filter(|set| set.record == record).peekable();
    revisions.peek().is_some() && !is_stored_template() && {
        let template = incoming.revision_digest(&incoming.rules);
        revisions.any(|set| set.template == template)
    }
}

/// The changes of an earlier revision, if the template has them all and that explains more of it than today's do.
pub fn earlier_changes<'r>(incoming: &Workload, record: Option<&'r Applied>, today: &[Change]) -> Option<&'r [Change]> {
    let explained = |changes: &[Change]| changes.iter().filter(|change| change.is_in(&incoming.rules)).count();
    let whole = record?
        .earlier
        .iter()
        .filter(|earlier| explained(earlier) == earlier.len() && earlier.len() > explained(today));
    whole.max_by_key(|earlier| earlier.len()).map(Vec::as_slice)
}

/// The write goes back to an earlier revision's images and the like, or to its rules, as `helm rollback` does.
/// Berth may well write those rules differently today.
pub fn may_return_to_earlier_revision(request: &Request<'_>, context: &Context<'_>, authors_rules: &Rules) -> bool {
    let (incoming, Some(stored), Some(cluster)) = (request.workload, request.stored, context.cluster) else {
        return false;
    };
    if incoming.shape().revision_kind.is_some_and(|kind| cluster.catalog.is_unreadable(kind)) {
        return true;
    }
    let changes_only_rules = incoming.digest() == stored.digest();
    let authors_rules = authors_rules.digest();
    let mut revisions = cluster.catalog.revisions(incoming);
    revisions.any(|revision| {
        revision.apart_from_rules == incoming.digest()
            && (!changes_only_rules || revision.authors_rules == authors_rules)
    })
}
