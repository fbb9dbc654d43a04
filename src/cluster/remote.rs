//! One named object at the API server: read it, patch it unless it has changed since, and watch it.

use std::fmt;
use std::time::{Duration, Instant};

use kube::api::{GetParams, Patch, PatchParams};
use kube::core::{Request, Status, request};
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;

use super::call::{REQUEST_TIMEOUT, WRITE_TIMEOUT, send};
use super::error::Error;
use super::list::{Listing, name_selector};
use super::watch::{EventType, Watch};
use crate::json;
use crate::model::Text;
use crate::model::object::Key;

/// The least time from the start of one watch to the start of the next.
const REWATCH_INTERVAL: Duration = Duration::from_secs(3);

pub struct RemoteObject {
    client: Client,
    collection: Request,
    /// As RBAC rules name it.
    resource: String,
    name: String,
    field_manager: &'static str,
}

impl RemoteObject {
    pub fn new(client: &Client, key: &Key, field_manager: &'static str) -> RemoteObject {
        RemoteObject {
            client: client.clone(),
            collection: Listing::within(key.kind, &key.namespace).request(),
            resource: Listing::all(key.kind).to_string(),
            name: key.name.to_string(),
            field_manager,
        }
    }

    /// For a kind that the cache does not hold.
    pub fn of<K: Resource<DynamicType = ()>>(
        client: &Client,
        namespace: Option<&str>,
        name: &str,
        field_manager: &'static str,
    ) -> RemoteObject {
        RemoteObject {
            client: client.clone(),
            collection: Request::new(K::url_path(&(), namespace)),
            resource: K::plural(&()).into(),
            name: name.into(),
            field_manager,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        match self.call("get", REQUEST_TIMEOUT, self.collection.get(&self.name, &GetParams::default())).await {
            Err(error) if error.has_code(404) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Gives the object as it was stored.
    pub async fn patch<T: DeserializeOwned>(&self, patch: &Patch<Value>) -> Result<T, Error> {
        self.send_patch(patch, false).await
    }

    /// Patches the object only if it still has the resource version at which it was read.
    /// `None` if it has been written or deleted since.
    pub async fn patch_if_unchanged<T: DeserializeOwned>(
        &self,
        resource_version: &str,
        mut patch: Patch<Value>,
        dry_run: bool,
    ) -> Result<Option<T>, Error> {
        if let Patch::Merge(body) | Patch::Strategic(body) | Patch::Apply(body) = &mut patch {
            json::set(body, &["metadata", "resourceVersion"], Some(resource_version.into()));
        }
        match self.send_patch(&patch, dry_run).await {
            Err(error) if error.has_code(409) || error.has_code(404) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Signals every change to the object, and never returns. A change can be missed, so the caller also polls.
    pub async fn notify_of_changes(&self, changed: &Notify) {
        let mut last_seen = Text::default();
        let mut was_forbidden = false;
        loop {
            let started = Instant::now();
            let error = self.watch(&mut last_seen, changed).await.err();
            let is_forbidden = error.as_ref().is_some_and(Error::is_forbidden);
            // The caller's reads meet any other fault too, and report it.
            if is_forbidden && !was_forbidden {
                tracing::warn!("missing permission to watch {self}; changes will be noticed late");
            }
            was_forbidden = is_forbidden;
            tokio::time::sleep_until((started + REWATCH_INTERVAL).into()).await;
        }
    }

    /// A watch from version 0 opens with the object as it is, which shows a change made between two watches.
    async fn watch(&self, last_seen: &mut Text, changed: &Notify) -> Result<(), Error> {
        let mut watch = Watch::open(&self.client, &self.collection, Some(name_selector(&self.name)), self, "0").await?;
        while let Some(event) = watch.next().await? {
            if event.event_type != EventType::Bookmark && event.reference.resource_version != *last_seen {
                *last_seen = event.reference.resource_version;
                changed.notify_one();
            }
        }
        Ok(())
    }

    async fn send_patch<T: DeserializeOwned>(&self, patch: &Patch<Value>, dry_run: bool) -> Result<T, Error> {
        let params = PatchParams { dry_run, field_manager: Some(self.field_manager.into()), ..PatchParams::default() };
        // Berth applies only in order to create, and RBAC then asks for that verb.
        let verb = if matches!(patch, Patch::Apply(_)) { "create" } else { "patch" };
        self.call(verb, WRITE_TIMEOUT, self.collection.patch(&self.name, &params, patch)).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        verb: &str,
        limit: Duration,
        request: Result<hyper::Request<Vec<u8>>, request::Error>,
    ) -> Result<T, Error> {
        let action = || format!("{verb} {self}");
        let text = match send(&self.client, limit, action, request).await {
            Ok(text) => text,
            Err(error) if self.resource == "secrets" => return Err(without_message(error)),
            Err(error) => return Err(error),
        };
        // The parser's own message can quote the object.
        let garbled = |_| Error::Failed { action: action(), cause: "the answer is not such an object".into() };
        serde_json::from_str(&text).map_err(garbled)
    }
}

impl fmt::Display for RemoteObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource, self.name)
    }
}

/// The API server and its webhooks can quote a patch that they refuse, and a Secret's patch holds a key.
fn without_message(error: Error) -> Error {
    let (action, code) = match error {
        Error::Forbidden { action, .. } => (action, 403),
        Error::Refused { action, status } => (action, status.code),
        other => return other,
    };
    let reason = hyper::StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason());
    Error::refused(action, Status::failure(reason.unwrap_or_default(), "").with_code(code).boxed())
}
