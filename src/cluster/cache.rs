//! What requests read: the latest snapshot, how far to trust it, and each namespace's policy.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use kube::Client;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::addresses::Addresses;
use super::follow::{Feed, Follower};
use super::list::Listing;
use super::namespaces::Namespaces;
use super::publisher::Publisher;
use super::view::View;
use crate::metrics::Metrics;
use crate::model::kind::Kind;
use crate::model::version::Version;
use crate::policy::Settings;
use crate::snapshot::Snapshot;

const QUEUED_UPDATES: usize = 256;
const LISTS_AT_ONCE: usize = 2;

pub struct Cache {
    pub namespaces: Arc<Namespaces>,
    /// Empty for a cluster that never changes.
    pub addresses: Arc<Addresses>,
    /// `None` until every required kind has been listed and watched.
    view: Arc<ArcSwapOption<View>>,
}

impl Cache {
    /// A cluster that never changes.
    pub fn fixed(snapshot: Snapshot, settings: Arc<Settings>) -> Arc<Cache> {
        let addresses = Arc::new(Addresses::new(settings.clone()));
        let namespaces = Arc::new(Namespaces::fixed(&snapshot, settings));
        let view = Arc::new(ArcSwapOption::from_pointee(View::new(snapshot, Vec::new())));
        Arc::new(Cache { namespaces, addresses, view })
    }

    /// Follows the cluster for as long as `tasks` lives. None of the tasks ends by itself.
    pub fn live(
        client: Client,
        version: Option<Version>,
        settings: Arc<Settings>,
        metrics: Arc<Metrics>,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Cache> {
        let cache = Cache {
            namespaces: Arc::new(Namespaces::live(client.clone(), settings.clone())),
            addresses: Arc::new(Addresses::new(settings.clone())),
            view: Arc::default(),
        };
        let (updates, queue) = mpsc::channel(QUEUED_UPDATES);
        let feed = Arc::new(Feed {
            client,
            namespaces: cache.namespaces.clone(),
            addresses: cache.addresses.clone(),
            metrics,
            updates,
            lists: Semaphore::new(LISTS_AT_ONCE),
            version,
        });
        let listings: Vec<Listing> = Kind::ALL.iter().flat_map(|kind| Listing::covering(*kind, &settings)).collect();
        for (index, listing) in listings.iter().enumerate() {
            tasks.spawn(Follower::new(feed.clone(), index, listing.clone()).run());
        }
        let publisher = Publisher::new(listings, cache.view.clone());
        tasks.spawn_blocking(|| publisher.run(queue));
        Arc::new(cache)
    }

    pub fn is_live(&self) -> bool {
        self.namespaces.is_live()
    }

    /// Once true, it stays true.
    pub fn has_synced(&self) -> bool {
        self.view.load().is_some()
    }

    /// The snapshot to decide on. `None` while unsynced, and while Namespaces, Nodes or Pods are stale.
    /// Any other kind that is stale is unreadable in it.
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.view.load().as_ref()?.trusted()
    }

    /// The latest snapshot, stale or not, and for how long any of its kinds may have missed changes.
    pub fn latest(&self) -> Option<(Arc<Snapshot>, Duration)> {
        self.view.load().as_ref().map(|view| (view.latest(), view.age()))
    }
}
