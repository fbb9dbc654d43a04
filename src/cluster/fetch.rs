//! A one-off read of the cluster, for the command line.

use futures_util::{StreamExt, stream};
use kube::Client;

use super::access;
use super::error::Error;
use super::list::{self, Listing};
use crate::model::kind::Kind;
use crate::snapshot::Coverage;

const LISTS_AT_ONCE: usize = 6;
const LARGEST_PAGE: u32 = 4_000;

/// A listing that could not be read, or whose kind is not installed.
#[derive(Debug)]
pub struct Unlisted {
    pub listing: Listing,
    pub coverage: Coverage,
    pub error: Error,
}

/// Hands each object's JSON to `sink`, with the kinds interleaved, and returns what it could not list, by kind.
/// The JSON has no `kind` or `apiVersion`. Finished pods are left out.
///
/// A missing permission is no error, and neither is any failure of an optional kind.
/// On a multi-threaded runtime the downloads carry on while `sink` works.
pub async fn fetch<E: From<Error>>(
    client: &Client,
    wanted: impl IntoIterator<Item = Listing>,
    mut sink: impl FnMut(Kind, &str) -> Result<(), E>,
) -> Result<Vec<Unlisted>, E> {
    let mut pages = stream::iter(wanted).flat_map_unordered(LISTS_AT_ONCE, |listing| {
        list::pages(client.clone(), listing.clone(), LARGEST_PAGE).map(move |page| (listing.clone(), page)).boxed()
    });
    let mut failures = Vec::new();
    while let Some((listing, page)) = pages.next().await {
        match page {
            Ok(page) => page.try_for_each(|text| sink(listing.kind, text))?,
            Err(error) if listing.kind.is_optional() || error.is_forbidden() => failures.push((listing, error)),
            Err(error) => return Err(error.into()),
        }
    }
    failures.sort_by_key(|(listing, _)| (listing.kind, listing.namespace.clone()));

    let explained = stream::iter(failures).map(async |(listing, error)| {
        let coverage = access::coverage_after(client, &listing, &error).await.unwrap_or(Coverage::Unreadable);
        Unlisted { listing, coverage, error }
    });
    let mut unlisted: Vec<Unlisted> = explained.buffered(LISTS_AT_ONCE).collect().await;
    unlisted.retain(|one| one.coverage != Coverage::Complete);
    Ok(unlisted)
}
