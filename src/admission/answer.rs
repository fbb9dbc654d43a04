//! Takes each subject to the decision that it needs.

use serde::Deserialize;

use super::{Answer, Review, Subject};
use crate::decision::{self, Context, Origin, Request};
use crate::json::{self, Invalid};
use crate::model::kind::Kind;
use crate::model::meta::{self, Meta};
use crate::model::namespace::Namespace;
use crate::model::workload::Workload;
use crate::notes::{Denial, Finding, Note};
use crate::scenario;

/// Decoded JSON can take a hundred times the room of its text, so its parts are limited as well as its bytes.
const MOST_MAPS_AND_LISTS: usize = 40_000;
const MOST_FIELDS_AND_ITEMS: usize = 200_000;

/// `context` is of the namespace that holds the object. Its name and policy are unused if there is none.
pub fn answer(review: &Review, context: &Context) -> Answer {
    let is_strict = context.namespace.is_strict();
    let outcome = match review.subject {
        Subject::Workload(kind) => workload(review, kind, context),
        Subject::Scale(kind) => scale(review, kind, context),
        Subject::NewPod if is_strict => workload(review, Kind::Pod, context),
        Subject::FinalPod if is_strict => final_pod(review, context),
        Subject::Namespace => namespace(review, context),
        _ => Ok(Answer::default()),
    };
    outcome.unwrap_or_else(|fault| unreadable(review.subject, fault))
}

/// The API server's own validation comes next, and says more. But a strict namespace lets no unchecked Pod in.
fn unreadable(subject: Subject, fault: Invalid) -> Answer {
    let (kind, mut answer) = (subject.kind_name(), Answer { unreadable: true, ..Answer::default() });
    if subject.is_pod() {
        answer.denial = Some(Denial::StrictAndUnreadable(fault));
    } else {
        answer.notes.push(Note::Unreadable { kind, fault });
    }
    answer
}

fn workload(review: &Review, kind: Kind, context: &Context) -> Result<Answer, Invalid> {
    // Without a policy only Berth's own annotations matter, and looking for their name is far cheaper than decoding.
    let names_berth = |text: &str| text.contains(meta::PREFIX.trim_end_matches('/'));
    let untouched =
        || Answer { notes: Finding::of_namespace(context.namespace).map(Note::Finding).collect(), ..Answer::default() };
    if context.policy.is_none() && !review.object().into_iter().chain(review.old_object()).any(names_berth) {
        return Ok(untouched());
    }
    let (mut workload, stored) = objects(review, |text| decode_workload(review, kind, text))?;
    // The API server drops the status that a client sends, but only after this.
    workload.status = stored.as_ref().map(|stored| stored.status.clone()).unwrap_or_default();
    let old_meta = stored.as_ref().map(|stored| &stored.meta);
    if old_meta.is_some_and(is_being_deleted) || !decision::concerns(context.policy, old_meta) {
        return Ok(untouched());
    }
    let origin = Origin::Admission { field_manager: &review.field_manager };
    Ok(decision::decide(&Request { workload: &workload, stored: stored.as_ref(), origin }, context).into())
}

fn final_pod(review: &Review, context: &Context) -> Result<Answer, Invalid> {
    if context.policy.is_none() {
        return Ok(Answer::default());
    }
    let (pod, _) = objects(review, |text| decode_workload(review, Kind::Pod, text))?;
    Ok(Answer { denial: decision::validate_pod(&pod, context), ..Answer::default() })
}

/// A Scale holds only a number, so the rest comes from the cache.
fn scale(review: &Review, kind: Kind, context: &Context) -> Result<Answer, Invalid> {
    #[derive(Default, Deserialize)]
    #[serde(default, expecting = "a Scale")]
    struct Scale {
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, expecting = "a map with replicas")]
    struct Spec {
        /// Left out when it is zero.
        replicas: u32,
    }

    if context.active_policy().is_none() {
        return Ok(Answer::default());
    }
    let cached = context.cluster.and_then(|cluster| cluster.catalog.workload(kind, &review.namespace, &review.name));
    let Some(cached) = cached else { return Ok(Answer::default()) };
    let (new, old) = objects(review, json::from_text::<Scale>)?;
    let mut stored = cached.open()?;
    if is_being_deleted(&stored.meta) {
        return Ok(Answer::default());
    }
    let mut workload = stored.clone();
    workload.controls.replicas = Some(new.spec.replicas);
    // The cache may not have seen the last change of scale yet.
    stored.controls.replicas = old.map(|old| old.spec.replicas);
    let decision =
        decision::decide(&Request { workload: &workload, stored: Some(&stored), origin: Origin::Scale }, context);
    // A patch would be for the workload, and one that does not apply fails the request whatever the failure policy.
    Ok(Answer { patch: Default::default(), denial: None, ..decision.into() })
}

fn namespace(review: &Review, context: &Context) -> Result<Answer, Invalid> {
    #[derive(Default, Deserialize)]
    #[serde(default, expecting = "a Namespace")]
    struct Wire {
        metadata: Meta,
    }

    let (new, old) = objects(review, |text| json::from_text(text).map(|Wire { metadata }| metadata))?;
    if old.as_ref().is_some_and(is_being_deleted) {
        return Ok(Answer::default());
    }
    let (new, old) = (Namespace::from(new), old.map(Namespace::from));
    let review = scenario::namespace::review(&new, old.as_ref(), context);
    Ok(Answer { denial: review.denial, notes: review.notes, out_of_work: review.out_of_work, ..Answer::default() })
}

/// Ask this of the old object: on a new one the API server drops the timestamp only after admission.
fn is_being_deleted(meta: &Meta) -> bool {
    meta.deletion_timestamp.is_some()
}

fn decode_workload(review: &Review, kind: Kind, text: &str) -> Result<Workload, Invalid> {
    let mut workload = Workload::decode(kind, text)?;
    workload.meta.namespace = review.namespace.clone();
    Ok(workload)
}

/// The object and, for an update, the old one.
fn objects<T>(review: &Review, decode: impl Fn(&str) -> Result<T, Invalid>) -> Result<(T, Option<T>), Invalid> {
    let read = |text: Option<&str>| decode(within_limits(text.ok_or_else(|| Invalid::new("", "missing"))?)?);
    let new =
        read(review.object()).map_err(|fault| if fault.path.is_empty() { fault.under("object") } else { fault })?;
    let old = review.is_update.then(|| read(review.old_object()).map_err(|fault| fault.under("oldObject")));
    Ok((new, old.transpose()?))
}

/// Counts punctuation, inside strings too, which can only overestimate.
fn within_limits(text: &str) -> Result<&str, Invalid> {
    let exceeds = |marks: &[u8], most| text.len() > most && text.bytes().filter(|b| marks.contains(b)).count() > most;
    if exceeds(b"{[", MOST_MAPS_AND_LISTS) {
        return Err(Invalid::new("", format!("above the limit of {MOST_MAPS_AND_LISTS} maps and lists")));
    }
    if exceeds(b",", MOST_FIELDS_AND_ITEMS) {
        return Err(Invalid::new("", format!("above the limit of {MOST_FIELDS_AND_ITEMS} fields and items")));
    }
    Ok(text)
}
