//! Tells a list that is forbidden from one that has nothing to list.

use kube::Client;

use super::call::{self, REQUEST_TIMEOUT};
use super::error::Error;
use super::list::{self, Listing};
use crate::model::kind::Kind;
use crate::model::object::Key;
use crate::snapshot::Coverage;

/// What a refused list or watch says of its kind. `None` for an error that is a fault.
///
/// The API server authorizes a request before it looks for the resource, so it answers 403 even where the kind or the
/// namespace does not exist. In a namespace that does not exist there are no objects, and so none is missing.
pub(super) async fn coverage_after(client: &Client, listing: &Listing, error: &Error) -> Option<Coverage> {
    let kind = listing.kind;
    if kind.is_optional() && error.has_code(404) {
        return Some(Coverage::NotInstalled);
    }
    if !error.is_forbidden() {
        return None;
    }
    if kind.is_optional() && matches!(is_served(client, kind).await, Ok(false)) {
        return Some(Coverage::NotInstalled);
    }
    if let Some(namespace) = &listing.namespace
        && matches!(list::by_name(client, &Key::new(Kind::Namespace, "", namespace)).await, Ok(None))
    {
        return Some(Coverage::Complete);
    }
    Some(Coverage::Unreadable)
}

/// Asks discovery, which every user may read.
async fn is_served(client: &Client, kind: Kind) -> Result<bool, Error> {
    if kind.group().is_empty() {
        return Ok(true);
    }
    let action = || format!("discover {}", kind.api_version());
    match call::within(REQUEST_TIMEOUT, action, client.list_api_group_resources(kind.api_version())).await {
        Ok(group) => Ok(group.resources.iter().any(|resource| resource.name == kind.plural())),
        Err(error) if error.has_code(404) => Ok(false),
        Err(error) => Err(error),
    }
}
