//! What requests read: the latest snapshot, how far to trust it, and each namespace's policy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use kube::Client;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::addresses::Addresses;
use super::follow::{Feed, Follower};
use super::namespaces::Namespaces;
use super::publisher::Publisher;
use super::watch::OVERDUE_AFTER;
use crate::metrics::Metrics;
use crate::model::kind::Kind;
use crate::model::version::Version;
use crate::policy::Settings;
use crate::snapshot::Snapshot;

/// Long enough to ride out a reconnection or a small relist.
pub const STALE_AFTER: Duration = Duration::from_secs(15);
const QUEUED_UPDATES: usize = 256;
const LISTS_AT_ONCE: usize = 2;

pub struct Cache {
    pub namespaces: Namespaces,
    /// Empty for a cluster that never changes.
    pub addresses: Addresses,
    /// `None` until every kind has been listed and watched.
    pub(super) view: ArcSwapOption<View>,
}

pub(super) struct View {
    pub snapshot: Arc<Snapshot>,
    /// `None` while every watch works, however long nothing happens.
    pub behind_since: Option<Instant>,
    /// The oldest of the working watches' last signs of life. `None` for a cluster that never changes.
    pub confirmed_at: Option<Instant>,
}

impl View {
    /// Silence counts by itself, so a view gets old even if nothing is left running to report a fault.
    fn age(&self) -> Duration {
        let behind = self.behind_since.map_or(Duration::ZERO, |since| since.elapsed());
        let silence = self.confirmed_at.map_or(Duration::ZERO, |at| at.elapsed());
        if silence < OVERDUE_AFTER { behind } else { behind.max(silence) }
    }
}

impl Cache {
    /// A cluster that never changes.
    pub fn fixed(snapshot: Snapshot, settings: Arc<Settings>) -> Arc<Cache> {
        let addresses = Addresses::new(settings.clone());
        let namespaces = Namespaces::fixed(&snapshot, settings);
        let view = View { snapshot: Arc::new(snapshot), behind_since: None, confirmed_at: None };
        Arc::new(Cache { namespaces, addresses, view: ArcSwapOption::from_pointee(view) })
    }

    /// Follows the cluster for as long as `tasks` lives. None of the tasks ends by itself.
    pub fn live(
        client: Client,
        version: Option<Version>,
        settings: Arc<Settings>,
        metrics: Arc<Metrics>,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Cache> {
        let addresses = Addresses::new(settings.clone());
        let namespaces = Namespaces::live(client.clone(), settings);
        let cache = Arc::new(Cache { namespaces, addresses, view: ArcSwapOption::empty() });
        let (updates, queue) = mpsc::channel(QUEUED_UPDATES);
        let lists = Semaphore::new(LISTS_AT_ONCE);
        let feed = Arc::new(Feed { client, cache: cache.clone(), metrics, updates, lists, version });
        for kind in Kind::ALL {
            tasks.spawn(Follower::new(feed.clone(), *kind).run());
        }
        let publisher = Publisher::new(cache.clone());
        tasks.spawn_blocking(|| publisher.run(queue));
        cache
    }

    pub fn is_live(&self) -> bool {
        self.namespaces.is_live()
    }

    /// Once true, it stays true.
    pub fn has_synced(&self) -> bool {
        self.view.load().is_some()
    }

    /// The snapshot to decide on. `None` while unsynced or stale.
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.view.load().as_ref().filter(|view| view.age() < STALE_AFTER).map(|view| view.snapshot.clone())
    }

    /// The latest snapshot, stale or not, and for how long it may have missed changes.
    pub fn latest(&self) -> Option<(Arc<Snapshot>, Duration)> {
        self.view.load().as_ref().map(|view| (view.snapshot.clone(), view.age()))
    }
}
