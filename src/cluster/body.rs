//! The answer to a list request, in the encoding that the API server chose.

use std::borrow::Cow;
use std::fmt;

use http_body_util::BodyExt;
use hyper::Request;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use kube::Client;
use kube::core::Status;
use serde::Deserialize;
use serde::de::{Deserializer, Error as _, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::protobuf::{self, LIST_WITHOUT_ITEMS, POD, STATUS};
use crate::model::kind::Kind;

pub(super) struct Body {
    bytes: Vec<u8>,
    is_protobuf: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListMeta {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next: String,
}

impl Body {
    /// Give a high `size`: room that is never written to costs no memory, but a growing buffer holds two copies.
    pub async fn get(client: &Client, kind: Kind, mut request: Request<Vec<u8>>, size: usize) -> kube::Result<Body> {
        // Pods are most of a cluster, and the API server writes them in half the time as protobuf.
        if kind == Kind::Pod {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(protobuf::ACCEPTED));
        }
        let (head, mut frames) = client.send(request.map(Into::into)).await?.into_parts();
        let media_type = head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        let mut body =
            Body { bytes: Vec::with_capacity(size), is_protobuf: media_type.starts_with(protobuf::MEDIA_TYPE) };
        while let Some(frame) = frames.frame().await.transpose()? {
            if let Some(data) = frame.data_ref() {
                body.bytes.extend_from_slice(data);
            }
        }
        if head.status.is_success() {
            return Ok(body);
        }
        // A proxy can answer with plain text instead of a Status.
        let status =
            body.as_status().unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body.bytes).trim(), ""));
        Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()))
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn meta(&self) -> serde_json::Result<ListMeta> {
        let meta = leading_meta(&self.json(LIST_WITHOUT_ITEMS)?)?;
        // Anything but a list would otherwise read as an empty one.
        if meta.resource_version.is_empty() {
            Err(serde_json::Error::missing_field("resourceVersion"))
        } else {
            Ok(meta)
        }
    }

    /// Each object's JSON, without its `kind` and `apiVersion`.
    pub fn items(&self) -> serde_json::Result<Box<dyn Iterator<Item = serde_json::Result<Cow<'_, str>>> + '_>> {
        #[derive(Deserialize)]
        struct ListItems<'a> {
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        if self.is_protobuf {
            let pods = protobuf::items(self.message()?).map_err(serde_json::Error::custom)?;
            return Ok(Box::new(pods.into_iter().map(|pod| protobuf::to_json(pod, POD).map(Cow::Owned))));
        }
        let list: ListItems = serde_json::from_slice(&self.bytes)?;
        Ok(Box::new(list.items.into_iter().flatten().map(|item| Ok(item.get().into()))))
    }

    fn as_status(&self) -> serde_json::Result<Status> {
        serde_json::from_slice(&self.json(STATUS)?)
    }

    fn json(&self, fields: protobuf::Fields) -> serde_json::Result<Cow<'_, [u8]>> {
        Ok(if self.is_protobuf {
            protobuf::to_json(self.message()?, fields)?.into_bytes().into()
        } else {
            self.bytes[..].into()
        })
    }

    fn message(&self) -> serde_json::Result<&[u8]> {
        protobuf::content(&self.bytes).map_err(serde_json::Error::custom)
    }
}

/// Stops at `metadata`, which the API server writes before the items, so that the next request need not wait for them.
fn leading_meta(json: &[u8]) -> serde_json::Result<ListMeta> {
    struct Finder<'a>(&'a mut Option<ListMeta>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<&str>()? {
                if key == "metadata" {
                    *self.0 = Some(map.next_value()?);
                    return Ok(());
                }
                map.next_value::<IgnoredAny>()?;
            }
            Err(serde::de::Error::missing_field("metadata"))
        }
    }

    let mut found = None;
    // The parser reports an error for the unread rest, which does not matter once the metadata is found.
    let outcome = serde_json::Deserializer::from_slice(json).deserialize_map(Finder(&mut found));
    match found {
        Some(meta) => Ok(meta),
        None => outcome.map(|()| ListMeta::default()),
    }
}
