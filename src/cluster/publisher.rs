//! The one thread that applies updates and publishes snapshots.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::cache::{Cache, View};
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::model::version::Version;
use crate::snapshot::Builder;

/// Each snapshot makes the next changes copy what they touch, so changes that come close together share one.
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_millis(100);
/// A rest lasts this many times as long as the publishing before it.
const REST_FACTOR: u32 = 8;

pub(super) enum Update {
    BeginList(Version),
    Objects(Vec<Object>),
    EndList,
    /// The kind's watch worked at that time. Each one says so as it opens and as it ends.
    Current(Instant),
    /// Changes since then may be missing.
    Behind(Instant),
}

pub(super) struct Publisher {
    cache: Arc<Cache>,
    builder: Builder,
    /// The kinds that have not yet been both listed and watched.
    unsynced: Vec<Kind>,
    behind_since: [Option<Instant>; Kind::ALL.len()],
    confirmed_at: [Option<Instant>; Kind::ALL.len()],
}

impl Publisher {
    pub fn new(cache: Arc<Cache>) -> Publisher {
        Publisher {
            cache,
            builder: Builder::default(),
            unsynced: Kind::ALL.to_vec(),
            behind_since: Default::default(),
            confirmed_at: Default::default(),
        }
    }

    /// Blocks until every sender is gone.
    pub fn run(mut self, mut updates: mpsc::Receiver<(Kind, Update)>) {
        let mut batch = Vec::new();
        let most = updates.max_capacity();
        while updates.blocking_recv_many(&mut batch, most) > 0 {
            batch.drain(..).for_each(|(kind, update)| self.apply(kind, update));
            let started = Instant::now();
            if self.publish() {
                std::thread::sleep((started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST));
            }
        }
    }

    fn apply(&mut self, kind: Kind, update: Update) {
        match update {
            Update::BeginList(version) => {
                if kind == Kind::Pod {
                    self.builder.set_version(version);
                }
                self.builder.begin_relist(kind);
            }
            Update::Objects(objects) => objects.into_iter().for_each(|object| self.builder.apply(object)),
            Update::EndList => self.builder.end_relist(kind),
            Update::Current(at) => {
                self.confirmed_at[kind as usize] = Some(at);
                self.behind_since[kind as usize] = None;
                self.unsynced.retain(|other| *other != kind);
            }
            Update::Behind(since) => {
                self.confirmed_at[kind as usize] = None;
                self.behind_since[kind as usize] = Some(since);
            }
        }
    }

    /// Whether there was a whole snapshot to publish.
    fn publish(&mut self) -> bool {
        if !self.unsynced.is_empty() {
            return false;
        }
        let behind_since = self.behind_since.iter().flatten().min().copied();
        let last = self.cache.view.load_full();
        if self.builder.is_relisting() {
            // The last whole snapshot stays, and only gets older.
            if let Some(last) = last {
                let behind_since = behind_since.into_iter().chain(last.behind_since).min();
                let view = View { snapshot: last.snapshot.clone(), behind_since, confirmed_at: last.confirmed_at };
                self.cache.view.store(Some(Arc::new(view)));
            }
            return false;
        }
        let snapshot = Arc::new(self.builder.freeze());
        if last.is_none() {
            let (nodes, pods) = (snapshot.count(Kind::Node), snapshot.count(Kind::Pod));
            tracing::info!(nodes, pods, version = %snapshot.version, "the cache is in sync");
        }
        let confirmed_at = self.confirmed_at.iter().flatten().min().copied();
        self.cache.view.store(Some(Arc::new(View { snapshot, behind_since, confirmed_at })));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::STALE_AFTER;
    use crate::snapshot::Snapshot;

    fn synced() -> Publisher {
        let mut publisher = Publisher::new(Cache::fixed(Snapshot::default(), Arc::default()));
        Kind::ALL.iter().for_each(|kind| publisher.apply(*kind, Update::Current(Instant::now())));
        publisher
    }

    fn is_trusted_after(publisher: &mut Publisher, kind: Kind, update: Update) -> bool {
        publisher.apply(kind, update);
        publisher.publish();
        publisher.cache.snapshot().is_some()
    }

    #[test]
    fn one_kind_that_is_long_behind_makes_the_cache_stale() {
        let publisher = &mut synced();
        assert!(is_trusted_after(publisher, Kind::Node, Update::Behind(Instant::now())));
        assert!(!is_trusted_after(publisher, Kind::Job, Update::Behind(Instant::now() - STALE_AFTER)));
        assert!(publisher.cache.has_synced());
        assert!(is_trusted_after(publisher, Kind::Job, Update::Current(Instant::now())));
    }

    #[test]
    fn one_watch_that_is_long_silent_makes_the_cache_stale_with_no_report_of_a_fault() {
        let publisher = &mut synced();
        let within_a_lifetime = Instant::now() - Duration::from_secs(5);
        assert!(is_trusted_after(publisher, Kind::Node, Update::Current(within_a_lifetime)));
        assert_eq!(publisher.cache.latest().unwrap().1, Duration::ZERO);
        assert!(!is_trusted_after(publisher, Kind::Job, Update::Current(Instant::now() - STALE_AFTER)));
        assert!(publisher.cache.latest().unwrap().1 >= STALE_AFTER);
    }

    #[test]
    fn a_kind_that_catches_up_during_anothers_relist_stays_behind_until_it_is_published() {
        let publisher = &mut synced();
        assert!(!is_trusted_after(publisher, Kind::Job, Update::Behind(Instant::now() - STALE_AFTER)));
        assert!(!is_trusted_after(publisher, Kind::Node, Update::BeginList(Version::default())));
        assert!(!is_trusted_after(publisher, Kind::Job, Update::Current(Instant::now())));
        assert!(is_trusted_after(publisher, Kind::Node, Update::EndList));
    }
}
