//! Reads a cluster from its API server, with the user's own permissions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::runtime::Runtime;

use crate::cli::terminal;
use crate::cluster::{self, Client, Listing, Unlisted};
use crate::model::Text;
use crate::model::kind::{Kind, Reach};
use crate::policy::Settings;
use crate::snapshot::Coverage;

/// Beyond this, one list of each kind is quicker than one for each namespace.
const MOST_NAMESPACES_LISTED: usize = 8;

/// An API server, and the runtime that its client lives on.
#[derive(Clone)]
pub struct Live {
    pub runtime: Arc<Runtime>,
    pub client: Client,
}

/// Which objects to list.
pub(super) struct Selection<'a> {
    /// The namespaces in question. `None` is all of them.
    pub namespaces: Option<&'a BTreeSet<Text>>,
    pub reach: fn(Kind) -> Reach,
}

impl Selection<'_> {
    fn listings(&self, kind: Kind, settings: &Settings) -> Vec<Listing> {
        match (self.namespaces, (self.reach)(kind)) {
            (Some(few), Reach::OwnNamespace) if few.len() <= MOST_NAMESPACES_LISTED => within_each(kind, few),
            _ => Listing::covering(kind, settings),
        }
    }
}

impl Live {
    /// Hands each object's JSON to `sink`, and gives the coverage of every kind.
    pub(super) fn read(
        &self,
        selection: &Selection<'_>,
        settings: &Settings,
        mut sink: impl FnMut(Kind, &str) -> Result<()>,
    ) -> Result<BTreeMap<Kind, Coverage>> {
        let mut fetch = |wanted: Vec<Listing>| self.runtime.block_on(cluster::fetch(&self.client, wanted, &mut sink));
        let unlisted = fetch(Kind::ALL.iter().flat_map(|kind| selection.listings(*kind, settings)).collect())?;
        require_essential_kinds(&unlisted)?;

        // An update is judged against the stored workload, which the user may be allowed to list in its own namespace.
        // The kind stays unreadable, since those of other namespaces are still missing.
        for Unlisted { listing, .. } in &unlisted {
            let kind = listing.kind;
            if let Some(namespaces) = selection.namespaces
                && kind.is_workload()
                && (selection.reach)(kind) == Reach::AllNamespaces
            {
                fetch(within_each(kind, namespaces))?;
            }
        }
        report_unreadable(&unlisted);

        let mut coverage: BTreeMap<_, _> = Kind::ALL.iter().map(|kind| (*kind, Coverage::Complete)).collect();
        coverage.extend(unlisted.iter().map(|one| (one.listing.kind, one.coverage)));
        Ok(coverage)
    }
}

fn within_each(kind: Kind, namespaces: &BTreeSet<Text>) -> Vec<Listing> {
    namespaces.iter().map(|namespace| Listing::within(kind, namespace)).collect()
}

fn require_essential_kinds(unlisted: &[Unlisted]) -> Result<()> {
    let essential = unlisted.iter().filter(|one| cluster::is_essential(one.listing.kind));
    let names: Vec<&str> = essential.map(|one| one.listing.kind.plural()).collect();
    if !names.is_empty() {
        bail!("you may not list {}; ask for that permission, or for a file from `berth snapshot`", names.join(", "));
    }
    Ok(())
}

fn report_unreadable(unlisted: &[Unlisted]) {
    let mut forbidden = Vec::new();
    for Unlisted { listing, error, .. } in unlisted.iter().filter(|one| one.coverage == Coverage::Unreadable) {
        if !error.is_forbidden() {
            terminal::note(&format!("{error}; a verdict that needs them is unknown"));
            continue;
        }
        // The user may well be allowed to list these in their own namespace, so the note says where they are needed.
        forbidden.push(match listing.kind.reach() {
            Reach::Named(_) => listing.to_string(),
            Reach::AllNamespaces if listing.namespace.is_none() => format!("all {}", listing.kind.plural()),
            _ => listing.kind.plural().into(),
        });
    }
    forbidden.dedup();
    if !forbidden.is_empty() {
        terminal::note(&format!("you may not list {}; a verdict that needs them is unknown", forbidden.join(", ")));
    }
}
