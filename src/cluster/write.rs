//! The repair loop's calls: read one workload again, annotate it, and tell of it in an Event.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PostParams};
use kube::core::Request;
use kube::{Client, Resource};
use serde_json::json;
use serde_json::value::RawValue;

use super::call::{WRITE_TIMEOUT, send};
use super::error::Error;
use super::list;
use super::remote::RemoteObject;
use super::watch::ObjectRef;
use crate::model::kind::Kind;
use crate::model::object::Key;
use crate::model::workload::Workload;
use crate::model::workload::digest::Digest;
use crate::text::shortened;

/// Owns the fields that the server writes.
pub const FIELD_MANAGER: &str = "berth";
const CONTROLLER: &str = "berth.dev/berth";
/// The API server's limit.
const LONGEST_NOTE: usize = 1024;

/// A workload as the API server had it a moment ago.
pub struct FetchedWorkload {
    pub workload: Workload,
    reference: ObjectRef,
}

pub struct RepairEvent {
    pub is_warning: bool,
    pub reason: &'static str,
    pub note: String,
}

impl FetchedWorkload {
    pub async fn read(client: &Client, key: &Key) -> Result<Option<FetchedWorkload>, Error> {
        match list::by_name(client, key).await? {
            Some(text) => FetchedWorkload::decode(key.kind, &text).map(Some),
            None => Ok(None),
        }
    }

    fn decode(kind: Kind, text: &str) -> Result<FetchedWorkload, Error> {
        let action = || format!("decode a {kind}");
        Ok(FetchedWorkload {
            workload: Workload::decode(kind, text).map_err(|fault| Error::failed(action(), &fault))?,
            reference: ObjectRef::of(text).map_err(|cause| Error::failed(action(), &cause))?,
        })
    }

    /// Gives the workload as admitted and stored, or `None` if anyone has written to it since it was read.
    pub async fn annotate(&self, client: &Client, key: &str, value: &str) -> Result<Option<Workload>, Error> {
        let (kind, ObjectRef { namespace, name, resource_version, .. }) = (self.workload.kind, &self.reference);
        let remote = RemoteObject::new(client, &Key::new(kind, namespace, name), FIELD_MANAGER);
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        let stored = remote.patch_if_unchanged::<Box<RawValue>>(resource_version, patch, false).await;
        match stored.map_err(Error::of_write)? {
            Some(stored) => Ok(Some(FetchedWorkload::decode(kind, stored.get())?.workload)),
            None => Ok(None),
        }
    }

    /// Tells whether this call made the Event. Replicas that report the same thing make only one between them.
    pub async fn emit(&self, client: &Client, event: RepairEvent) -> Result<bool, Error> {
        let action = || "create events.events.k8s.io".to_string();
        let body = serde_json::to_vec(&self.event(&event)).map_err(|cause| Error::failed(action(), &cause))?;
        let events = Request::new(Event::url_path(&(), Some(&self.reference.namespace)));
        match send(client, WRITE_TIMEOUT, action, events.create(&PostParams::default(), body)).await {
            Ok(_) => Ok(true),
            Err(error) if error.has_code(409) => Ok(false),
            Err(error) => Err(error.of_write()),
        }
    }

    /// Its name comes from the reason and the workload's generation, so a second one is refused as a duplicate.
    fn event(&self, RepairEvent { is_warning, reason, note }: &RepairEvent) -> Event {
        let (kind, ObjectRef { namespace, name, uid, .. }) = (self.workload.kind, &self.reference);
        let digest = Digest::of(format!("{uid} {:?} {reason}", self.workload.meta.generation).as_bytes());
        let regarding = ObjectReference {
            api_version: Some(kind.api_version().into()),
            kind: Some(kind.name().into()),
            namespace: Some(namespace.to_string()),
            name: Some(name.to_string()),
            uid: Some(uid.to_string()),
            ..ObjectReference::default()
        };
        Event {
            metadata: ObjectMeta { name: Some(format!("berth-{digest}")), ..ObjectMeta::default() },
            regarding: Some(regarding),
            type_: Some(if *is_warning { "Warning" } else { "Normal" }.into()),
            action: Some("Repair".into()),
            reason: Some(reason.to_string()),
            note: Some(shortened(note, LONGEST_NOTE).to_string()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(CONTROLLER.into()),
            reporting_instance: Some(FIELD_MANAGER.into()),
            ..Event::default()
        }
    }
}
