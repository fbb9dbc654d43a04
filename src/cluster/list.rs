//! Paged lists. The next page downloads while the caller decodes this one.

use std::fmt;
use std::time::Duration;

use futures_util::{Stream, stream};
use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use tokio_util::task::AbortOnDropHandle;

use super::body::{Body, ListMeta};
use super::call::{self, REQUEST_TIMEOUT};
use super::error::Error;
use crate::model::Text;
use crate::model::kind::{Kind, Reach};
use crate::model::object::Key;
use crate::policy::Settings;

/// Pages grow to a quarter of the list so far, so that a small cluster never needs room for a large one.
const FIRST_PAGE_SIZE: u32 = 64;
/// The API server gives up on a request after as long.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The waits before each further try of a later page, whose failure would waste the pages before it.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

/// The objects of one kind that Berth reads, in one namespace or in all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub kind: Kind,
    /// `None` for all namespaces. It is always so for a kind without namespaces.
    pub namespace: Option<Text>,
}

impl Listing {
    pub fn all(kind: Kind) -> Listing {
        Listing { kind, namespace: None }
    }

    pub fn within(kind: Kind, namespace: &str) -> Listing {
        Listing { kind, namespace: kind.is_namespaced().then(|| namespace.into()) }
    }

    /// The listings that together give all that Berth reads of a kind.
    pub fn covering(kind: Kind, settings: &Settings) -> Vec<Listing> {
        match kind.reach() {
            Reach::Named(_) => settings.autoscaler_namespaces.iter().map(|name| Listing::within(kind, name)).collect(),
            _ => vec![Listing::all(kind)],
        }
    }

    pub fn request(&self) -> Request {
        let root = if self.kind.group().is_empty() { "api" } else { "apis" };
        let (api_version, plural) = (self.kind.api_version(), self.kind.plural());
        Request::new(match &self.namespace {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
            None => format!("/{root}/{api_version}/{plural}"),
        })
    }

    /// The one object that it can give, for a kind that is read by name.
    pub(super) fn only_key(&self) -> Option<Key> {
        let Reach::Named(name) = self.kind.reach() else { return None };
        Some(Key::new(self.kind, self.namespace.as_ref()?, name))
    }

    pub(super) fn field_selector(&self) -> Option<String> {
        match (self.kind, self.kind.reach()) {
            (Kind::Pod, _) => Some("status.phase!=Succeeded,status.phase!=Failed".into()),
            // With this selector, an RBAC rule with `resourceNames` allows a list and a watch.
            (_, Reach::Named(name)) => Some(name_selector(name)),
            _ => None,
        }
    }

    fn action(&self) -> String {
        format!("list {self}")
    }
}

/// As RBAC rules and `kubectl auth can-i` name it.
impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.plural())?;
        if !self.kind.group().is_empty() {
            write!(f, ".{}", self.kind.group())?;
        }
        if let Some(name) = &self.namespace {
            write!(f, " in namespace {name:?}")?;
        }
        Ok(())
    }
}

pub(super) struct ListPage {
    pub meta: ListMeta,
    listing: Listing,
    body: Body,
    paging: Paging,
}

/// How far a list has come.
#[derive(Clone, Copy)]
struct Paging {
    largest_page: u32,
    /// The sum of the limits of the pages so far.
    asked: u32,
    last_bytes: usize,
}

impl Paging {
    fn limit(self) -> u32 {
        (self.asked / 4).clamp(FIRST_PAGE_SIZE, self.largest_page)
    }
}

impl ListPage {
    /// Hands over each object's JSON, without its `kind` and `apiVersion`.
    pub fn try_for_each<E: From<Error>>(&self, mut take: impl FnMut(&str) -> Result<(), E>) -> Result<(), E> {
        let garbled = |cause| Error::failed(self.listing.action(), &cause);
        self.body.items().map_err(garbled)?.try_for_each(|text| take(&text.map_err(garbled)?))
    }
}

/// Ends after the first error. Nothing is sent until the stream is polled.
///
/// For each page etcd counts all the objects after it, so larger pages trade memory for time.
pub(super) fn pages(
    client: Client,
    listing: Listing,
    largest_page: u32,
) -> impl Stream<Item = Result<ListPage, Error>> + Send {
    enum NextPage {
        First,
        Downloading(AbortOnDropHandle<Result<ListPage, Error>>),
        Done,
    }
    stream::try_unfold(NextPage::First, move |next| {
        let (client, listing) = (client.clone(), listing.clone());
        async move {
            let page = match next {
                NextPage::First => {
                    download(&client, &listing, None, Paging { largest_page, asked: 0, last_bytes: 0 }).await?
                }
                NextPage::Downloading(task) => {
                    task.await.map_err(|cause| Error::failed(listing.action(), &cause))??
                }
                NextPage::Done => return Ok(None),
            };
            if page.meta.next.is_empty() {
                return Ok(Some((page, NextPage::Done)));
            }
            let task = tokio::spawn(later_page(client, listing, page.meta.next.clone(), page.paging));
            Ok(Some((page, NextPage::Downloading(AbortOnDropHandle::new(task)))))
        }
    })
}

/// The cluster's present resource version, from the shortest list.
pub(super) async fn latest_version(client: &Client, listing: &Listing) -> Result<String, Error> {
    // With the pods' selector, the API server would search for an unfinished pod.
    let field_selector = listing.only_key().map(|key| name_selector(&key.name));
    let params = ListParams { limit: Some(1), field_selector, ..ListParams::default() };
    let (meta, _) = call::within(REQUEST_TIMEOUT, || listing.action(), read(client, listing, &params, 0)).await?;
    Ok(meta.resource_version)
}

/// One object's JSON, if it exists. It comes from a list, which needs no permission beyond the cache's.
pub(super) async fn by_name(client: &Client, key: &Key) -> Result<Option<String>, Error> {
    let listing = Listing::within(key.kind, &key.namespace);
    let params = ListParams::default().fields(&name_selector(&key.name));
    let (_, body) = call::within(REQUEST_TIMEOUT, || listing.action(), read(client, &listing, &params, 0)).await?;
    let garbled = |cause| Error::failed(listing.action(), &cause);
    let first = body.items().map_err(garbled)?.next().transpose().map_err(garbled)?;
    Ok(first.map(String::from))
}

pub(super) fn name_selector(name: &str) -> String {
    format!("metadata.name={name}")
}

async fn later_page(
    client: Client,
    listing: Listing,
    mut token: String,
    mut paging: Paging,
) -> Result<ListPage, Error> {
    for delay in RETRY_DELAYS {
        match download(&client, &listing, Some(&token), paging).await {
            // An expired token comes with one that carries on from the same key, among newer objects.
            Err(Error::Refused { status, action }) if status.code == 410 => {
                let offered = status.metadata.as_ref().and_then(|meta| meta.continue_.clone());
                match offered {
                    Some(offered) if !offered.is_empty() => token = offered,
                    _ => return Err(Error::Refused { status, action }),
                }
            }
            Err(error) if matches!(error, Error::Failed { .. }) || error.has_code(500) => {
                // The page may be too large for a slow link, or for a proxy.
                paging.largest_page = (paging.limit() / 4).max(FIRST_PAGE_SIZE);
                tokio::time::sleep(delay).await;
            }
            outcome => return outcome,
        }
    }
    download(&client, &listing, Some(&token), paging).await
}

async fn download(client: &Client, listing: &Listing, token: Option<&str>, paging: Paging) -> Result<ListPage, Error> {
    let limit = paging.limit();
    let likely_size = (3 * paging.last_bytes).max(1 << 20);
    let params = ListParams {
        limit: Some(limit),
        continue_token: token.map(String::from),
        field_selector: listing.field_selector(),
        ..ListParams::default()
    };
    let (meta, body) =
        call::within(PAGE_TIMEOUT, || listing.action(), read(client, listing, &params, likely_size)).await?;
    let paging = Paging { asked: paging.asked.saturating_add(limit), last_bytes: body.size(), ..paging };
    Ok(ListPage { listing: listing.clone(), meta, body, paging })
}

async fn read(client: &Client, listing: &Listing, params: &ListParams, size: usize) -> kube::Result<(ListMeta, Body)> {
    let request = listing.request().list(params).map_err(kube::Error::BuildRequest)?;
    let body = Body::get(client, listing.kind, request, size).await?;
    Ok((body.meta().map_err(kube::Error::SerdeError)?, body))
}
