//! The repair loop's calls: read one workload afresh, annotate it, and tell of it in an Event.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::call::{REQUEST_TIMEOUT, send};
use super::error::Error;
use super::list::Listing;
use super::watch::ObjectRef;
use crate::model::object::Key;
use crate::model::workload::Workload;
use crate::model::workload::digest::Digest;
use crate::text::shortened;

const FIELD_MANAGER: &str = "berth";
const CONTROLLER: &str = "berth.dev/berth";
/// The API server's limit.
const LONGEST_NOTE: usize = 1024;
/// The API server gives a write 34 s, for its admission webhooks.
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);

/// A workload as the API server had it a moment ago.
pub struct Fresh {
    pub workload: Workload,
    identity: ObjectRef,
}

pub struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub note: String,
}

impl Fresh {
    /// A list by name, which needs no permission beyond the cache's.
    pub async fn read(client: &Client, key: &Key) -> Result<Option<Fresh>, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Box<RawValue>>,
        }
        let listing = Listing::within(key.kind, &key.namespace);
        let action = || format!("list {listing}");
        let request = listing.request().list(&ListParams::default().fields(&format!("metadata.name={}", key.name)));
        let text = send(client, REQUEST_TIMEOUT, action, request).await?;
        let garbled = |cause| Error::failed(action(), &cause);
        let Some(object) = serde_json::from_str::<List>(&text).map_err(garbled)?.items.pop() else { return Ok(None) };
        let workload = Workload::decode(key.kind, object.get()).map_err(|fault| Error::failed(action(), &fault))?;
        Ok(Some(Fresh { workload, identity: ObjectRef::of(object.get()).map_err(garbled)? }))
    }

    /// Gives the workload as admitted and stored, or `None` if anyone has written to it since it was read.
    pub async fn annotate(&self, client: &Client, key: &str, value: &str) -> Result<Option<Workload>, Error> {
        let ObjectRef { namespace, name, resource_version, .. } = &self.identity;
        let listing = Listing::within(self.workload.kind, namespace);
        let action = || format!("patch {listing}");
        let patch = json!({"metadata": {"resourceVersion": resource_version, "annotations": {key: value}}});
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let request = listing.request().patch(name, &params, &Patch::Merge(patch));
        match send(client, WRITE_TIMEOUT, action, request).await.map_err(Error::of_write) {
            Err(error) if error.has_code(409) || error.has_code(404) => Ok(None),
            outcome => Workload::decode(listing.kind, &outcome?).map(Some).map_err(|why| Error::failed(action(), &why)),
        }
    }

    /// The Event's name comes from its reason and the workload's generation, so replicas that say the same make only
    /// one. Tells whether this call made it.
    pub async fn emit(&self, client: &Client, event: Event) -> Result<bool, Error> {
        let ObjectRef { namespace, name, uid, .. } = &self.identity;
        let kind = self.workload.kind;
        let digest = Digest::of(format!("{uid} {:?} {}", self.workload.meta.generation, event.reason).as_bytes());
        let body = json!({
            "metadata": {"name": format!("berth-{digest}")},
            "regarding": {
                "apiVersion": kind.api_version(), "kind": kind.name(), "namespace": namespace, "name": name, "uid": uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "action": "Repair",
            "reason": event.reason,
            "note": shortened(&event.note, LONGEST_NOTE),
            "eventTime": format!("{:.6}", Timestamp::now()),
            "reportingController": CONTROLLER,
            "reportingInstance": FIELD_MANAGER,
        });
        let events = Request::new(format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"));
        let request = events.create(&PostParams::default(), body.to_string().into_bytes());
        match send(client, WRITE_TIMEOUT, || "create events.events.k8s.io".into(), request)
            .await
            .map_err(Error::of_write)
        {
            Err(error) if error.has_code(409) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}
