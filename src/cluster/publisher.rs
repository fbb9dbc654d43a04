//! The one thread that applies updates and publishes snapshots.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::mpsc;

use super::autoscaler_status::StatusMemory;
use super::list::Listing;
use super::update::CacheUpdate;
use super::view::{Freshness, View, is_essential};
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::snapshot::{Builder, Coverage, Snapshot};

/// Each snapshot makes the next changes copy what they touch, so changes that come close together share one.
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_millis(100);
/// A rest lasts this many times as long as the publishing before it.
const REST_FACTOR: u32 = 8;

pub(super) struct Publisher {
    view: Arc<ArcSwapOption<View>>,
    builder: Builder,
    /// An update names its listing by its index here.
    followed: Vec<Followed>,
    statuses: StatusMemory,
    /// The last whole snapshot. It stays in use while an essential kind is listed again.
    published: Option<Snapshot>,
    published_at: Instant,
}

/// What is known of one listing.
struct Followed {
    listing: Listing,
    /// `None` until it has been listed and watched, or found absent or forbidden.
    coverage: Option<Coverage>,
    /// Of its objects in the builder.
    freshness: Freshness,
    /// Of its objects in the published snapshot.
    published_freshness: Freshness,
    /// The objects of a list under way, which are held back so that no snapshot has half of them.
    /// The essential kinds are too large to hold twice, so publishing waits for their lists instead.
    listed: Option<Vec<Object>>,
}

impl Followed {
    /// An optional kind is given a little time to answer, and after that the server is ready without it.
    fn holds_up_readiness(&self, now: Instant) -> bool {
        let is_given_up = self.listing.kind.is_optional() && self.freshness.is_stale(now);
        self.coverage.is_none() && !is_given_up
    }

    fn set_freshness(&mut self, freshness: Freshness, published_at: Instant) {
        self.freshness = freshness;
        // A kind that was behind in the published snapshot stays so until the next one.
        if let Freshness::Confirmed(_) = self.published_freshness {
            self.published_freshness = freshness.no_later_than(published_at);
        }
    }
}

impl Publisher {
    pub fn new(listings: Vec<Listing>, view: Arc<ArcSwapOption<View>>) -> Publisher {
        let now = Instant::now();
        let freshness = Freshness::Behind(now);
        let start =
            |listing| Followed { listing, coverage: None, freshness, published_freshness: freshness, listed: None };
        let mut builder = Builder::default();
        for kind in Kind::ALL {
            builder.set_coverage(*kind, Coverage::Complete);
        }
        Publisher {
            view,
            builder,
            followed: listings.into_iter().map(start).collect(),
            statuses: StatusMemory::default(),
            published: None,
            published_at: now,
        }
    }

    /// Blocks until every sender is gone. Each watch reports every few seconds, so the loop needs no timer.
    pub fn run(mut self, mut updates: mpsc::Receiver<(usize, CacheUpdate)>) {
        let mut batch = Vec::new();
        let most = updates.max_capacity();
        while updates.blocking_recv_many(&mut batch, most) > 0 {
            for (index, update) in batch.drain(..) {
                self.apply(index, update);
            }
            let started = Instant::now();
            if self.publish(started) {
                std::thread::sleep((started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST));
            }
        }
    }

    fn apply(&mut self, index: usize, update: CacheUpdate) {
        let followed = &mut self.followed[index];
        let kind = followed.listing.kind;
        match update {
            CacheUpdate::BeginList(version) if is_essential(kind) => {
                if kind == Kind::Pod {
                    self.builder.set_version(version);
                }
                self.builder.begin_relist(kind);
            }
            CacheUpdate::BeginList(_) => {
                followed.listed = Some(Vec::new());
                if followed.coverage == Some(Coverage::NotInstalled) {
                    followed.coverage = Some(Coverage::Unreadable);
                }
            }
            CacheUpdate::Objects(objects) => match &mut followed.listed {
                Some(listed) => listed.extend(objects),
                None => self.store(objects),
            },
            CacheUpdate::EndList => match followed.listed.take() {
                Some(objects) => self.replace(index, objects),
                None => self.builder.end_relist(kind),
            },
            CacheUpdate::Current(at) => {
                followed.coverage = Some(Coverage::Complete);
                followed.set_freshness(Freshness::Confirmed(at), self.published_at);
            }
            CacheUpdate::Behind(since) => {
                followed.listed = None;
                if !matches!(followed.freshness, Freshness::Forbidden) {
                    followed.set_freshness(Freshness::Behind(since), self.published_at);
                }
            }
            CacheUpdate::Absent(coverage, at) => {
                followed.listed = None;
                followed.coverage = Some(coverage);
                followed.set_freshness(Freshness::Confirmed(at), self.published_at);
                self.replace(index, Vec::new());
            }
            CacheUpdate::Forbidden => {
                followed.listed = None;
                followed.coverage = Some(Coverage::Unreadable);
                followed.set_freshness(Freshness::Forbidden, self.published_at);
            }
        }
    }

    fn store(&mut self, objects: Vec<Object>) {
        for mut object in objects {
            if object.key.kind == Kind::ConfigMap {
                object = self.statuses.observe(object, Instant::now());
            }
            self.builder.apply(object);
        }
    }

    /// Makes these the listing's only objects.
    fn replace(&mut self, index: usize, objects: Vec<Object>) {
        let listing = &self.followed[index].listing;
        let kind = listing.kind;
        match listing.only_key() {
            // The kind's other listings keep their objects.
            Some(key) if objects.is_empty() => self.store(vec![Object { key, record: None }]),
            Some(_) => self.store(objects),
            None => {
                self.builder.begin_relist(kind);
                self.store(objects);
                self.builder.end_relist(kind);
            }
        }
    }

    /// Whether there was a whole snapshot to publish. If not, the last one stays, and only gets older.
    fn publish(&mut self, now: Instant) -> bool {
        if self.followed.iter().any(|followed| followed.holds_up_readiness(now)) {
            return false;
        }
        let is_whole = !self.builder.is_relisting();
        if is_whole {
            self.freeze(now);
        }
        if let Some(snapshot) = &self.published {
            let freshness = self.followed.iter().map(|one| (one.listing.kind, one.published_freshness)).collect();
            self.view.store(Some(Arc::new(View::new(snapshot.clone(), freshness))));
        }
        is_whole
    }

    fn freeze(&mut self, now: Instant) {
        for key in self.statuses.expire(now) {
            self.builder.remove(key);
        }
        self.builder.set_taken_at(Timestamp::now().as_second());
        let mut snapshot = self.builder.freeze();
        for followed in &mut self.followed {
            followed.published_freshness = followed.freshness;
            // A kind is complete only if all of its listings are.
            let coverage = followed.coverage.unwrap_or(Coverage::Unreadable);
            if coverage != Coverage::Complete {
                snapshot.catalog.set_coverage(followed.listing.kind, coverage);
            }
        }
        if self.published.is_none() {
            let (nodes, pods) = (snapshot.count(Kind::Node), snapshot.count(Kind::Pod));
            tracing::info!(nodes, pods, version = %snapshot.version, "the cache is in sync");
        }
        self.published = Some(snapshot);
        self.published_at = now;
    }
}

#[cfg(test)]
mod tests;
