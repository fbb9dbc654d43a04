//! One watch request, as a series of events whose objects are still text.

use std::fmt::Display;
use std::pin::Pin;
use std::time::{Duration, Instant};

use futures_util::{AsyncBufRead, AsyncBufReadExt};
use kube::Client;
use kube::api::WatchParams;
use kube::core::Request;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::call::{self, REQUEST_TIMEOUT};
use super::error::Error;
use crate::model::Text;

/// The API server ends each watch after this long, which is the only sign of life that a quiet cluster gives.
/// One probe for all watches would not do, because each has a connection of its own that can freeze.
const LIFETIME_SECONDS: u32 = 10;
/// A watch that has not ended by then is dead. This leaves time to replace it before the cache is stale.
pub(super) const OVERDUE_AFTER: Duration = Duration::from_secs(LIFETIME_SECONDS as u64 + 2);

pub(super) struct Watch {
    /// Completes "cannot ...".
    action: String,
    body: Pin<Box<dyn AsyncBufRead + Send>>,
    line: Vec<u8>,
    opened_at: Instant,
    /// The last time at which the connection was known to work.
    pub alive_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

pub(super) struct WatchEvent<'a> {
    pub event_type: EventType,
    pub reference: ObjectRef,
    pub object: &'a str,
}

/// What can be read even of an object that does not decode.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
    pub resource_version: Text,
}

impl ObjectRef {
    pub fn of(object: &str) -> serde_json::Result<ObjectRef> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: ObjectRef,
        }
        serde_json::from_str(object).map(|Wire { metadata }| metadata)
    }
}

impl Watch {
    /// `subject` names what is watched, in errors.
    pub async fn open(
        client: &Client,
        collection: &Request,
        field_selector: Option<String>,
        subject: impl Display,
        resource_version: &str,
    ) -> Result<Watch, Error> {
        let action = format!("watch {subject}");
        // With bookmarks, a watch from version 0 counts as a streamed list, which fails on an older etcd.
        let bookmarks = resource_version != "0";
        let params =
            WatchParams { timeout: Some(LIFETIME_SECONDS), field_selector, bookmarks, ..WatchParams::default() };
        let open = async {
            let request = collection.watch(&params, resource_version).map_err(kube::Error::BuildRequest)?;
            client.request_stream(request).await
        };
        let body = Box::pin(call::within(REQUEST_TIMEOUT, || action.clone(), open).await?);
        let now = Instant::now();
        Ok(Watch { action, body, line: Vec::new(), opened_at: now, alive_at: now })
    }

    /// Whether nothing arrives for this long.
    pub async fn is_quiet_for(&mut self, time: Duration) -> bool {
        tokio::time::timeout(time, self.body.fill_buf()).await.is_err()
    }

    /// `None` when the API server has ended the watch. An event of type `Error` comes back as an error.
    pub async fn next(&mut self) -> Result<Option<WatchEvent<'_>>, Error> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            #[serde(rename = "type")]
            event_type: EventType,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let action = || self.action.clone();
        self.line.clear();
        let deadline = self.opened_at + OVERDUE_AFTER;
        let read = tokio::time::timeout_at(deadline.into(), self.body.read_until(b'\n', &mut self.line)).await;
        // What is read after the deadline may have waited for long, as when the process was paused.
        let is_overdue = Instant::now() >= deadline;
        let length = match read {
            Ok(outcome) if !is_overdue => outcome.map_err(|cause| Error::failed(action(), &cause))?,
            _ => {
                let cause = format!("the API server did not end the watch within {OVERDUE_AFTER:?}");
                return Err(Error::Failed { action: action(), cause });
            }
        };
        self.alive_at = Instant::now();
        if length == 0 {
            return Ok(None);
        }
        let garbled = |cause| Error::failed(action(), &cause);
        let Wire { event_type, object } = serde_json::from_slice(&self.line).map_err(garbled)?;
        let object = object.get();
        if event_type == EventType::Error {
            return Err(Error::refused(action(), serde_json::from_str(object).map_err(garbled)?));
        }
        Ok(Some(WatchEvent { event_type, reference: ObjectRef::of(object).map_err(garbled)?, object }))
    }
}
