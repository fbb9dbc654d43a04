//! Keeps one listing current: list, watch, and after a fault resume or list again.
//!
//! kube's watcher is not used, because it hides bookmarks and the ends of watches, and those are the only proof that a
//! quiet cache is still current. It also decodes each page as a whole, so one object that cannot be read would fail
//! the list. Its reflector keeps whole objects, where Berth keeps a small record of each.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use kube::Client;
use tokio::sync::{Semaphore, mpsc};

use super::addresses::Addresses;
use super::error::Error;
use super::list::{self, ListPage, Listing};
use super::namespaces::Namespaces;
use super::update::CacheUpdate;
use super::watch::{EventType, ObjectRef, Watch, WatchEvent};
use super::{access, call};
use crate::metrics::Metrics;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::object::{Key, Object};
use crate::model::pod::PodId;
use crate::model::version::Version;
use crate::snapshot::Coverage;

const LARGEST_PAGE: u32 = 1_000;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// How often to ask whether an absent kind has been installed. An answer must come before the last one is overdue.
const ABSENT_INTERVAL: Duration = Duration::from_secs(8);
/// An expired watch opens well and fails in its first event, so a resumed watch is trusted only after this long.
const SETTLING_TIME: Duration = Duration::from_millis(500);
/// A watch that ends sooner counts as a failure, even if it ends without an error.
const SOUND_LIFETIME: Duration = Duration::from_secs(1);

/// What all followers share.
pub(super) struct Feed {
    pub client: Client,
    pub namespaces: Arc<Namespaces>,
    pub addresses: Arc<Addresses>,
    pub metrics: Arc<Metrics>,
    pub updates: mpsc::Sender<(usize, CacheUpdate)>,
    /// Bounds the pages in memory.
    pub lists: Semaphore,
    /// Overrides the API server's own.
    pub version: Option<Version>,
}

pub(super) struct Follower {
    feed: Arc<Feed>,
    /// Names the listing to the publisher.
    index: usize,
    listing: Listing,
    /// Only pods are read differently by version, so only their follower asks for it.
    version: Version,
    /// `None` when the next step is a list.
    resume_from: Option<Text>,
    /// The last time at which the cache was known to be current.
    current_at: Instant,
    backoff: Duration,
    last_complaint: Option<String>,
    /// Set while an optional kind is absent or forbidden, so that this is logged once.
    unavailable: Option<Coverage>,
}

impl Follower {
    pub fn new(feed: Arc<Feed>, index: usize, listing: Listing) -> Follower {
        Follower {
            version: feed.version.unwrap_or_default(),
            feed,
            index,
            listing,
            resume_from: None,
            current_at: Instant::now(),
            backoff: FIRST_BACKOFF,
            last_complaint: None,
            unavailable: None,
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        loop {
            let pause = match self.follow().await {
                Ok(()) => self.fall_behind().await,
                Err(error) => self.recover(&error).await,
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Reports what an error means for the cache, and gives the time to wait.
    async fn recover(&mut self, error: &Error) -> Duration {
        let mut coverage = None;
        if self.listing.kind.is_optional() {
            coverage = access::coverage_after(&self.feed.client, &self.listing, error).await;
        }
        let Some(coverage) = coverage else {
            self.complain(error);
            return self.fall_behind().await;
        };
        let is_news = self.unavailable.replace(coverage) != Some(coverage);
        let kind = self.listing.kind.name();
        if coverage == Coverage::Unreadable {
            if is_news {
                tracing::warn!(kind, %error, "going on without this kind; verdicts that need it are unknown");
            }
            self.send(CacheUpdate::Forbidden).await;
            return self.next_backoff();
        }
        let was_followed = self.resume_from.take().is_some();
        if was_followed {
            tracing::info!(kind, "this kind is no longer served");
        }
        self.current_at = Instant::now();
        self.backoff = FIRST_BACKOFF;
        self.send(CacheUpdate::Absent(coverage, self.current_at)).await;
        ABSENT_INTERVAL
    }

    async fn fall_behind(&mut self) -> Duration {
        self.send(CacheUpdate::Behind(self.current_at)).await;
        self.next_backoff()
    }

    fn next_backoff(&mut self) -> Duration {
        let pause = self.backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.backoff = LONGEST_BACKOFF.min(self.backoff * 2);
        pause
    }

    /// Returns when there is reason to back off.
    async fn follow(&mut self) -> Result<(), Error> {
        if self.follows_version() {
            let version = call::version(&self.feed.client).await?;
            if version != self.version {
                self.version = version;
                self.resume_from = None;
            }
        }
        // An optional kind is tried before it queues for a list, so that it neither waits for others nor delays them.
        if self.resume_from.is_some() || self.listing.kind.is_optional() {
            let latest = list::latest_version(&self.feed.client, &self.listing).await?;
            if self.resume_from.as_ref().is_some_and(|from| is_in_the_future(from, &latest)) {
                tracing::warn!(kind = self.listing.kind.name(), "the cluster has gone back in time; listing again");
                self.resume_from = None;
            }
        }
        let mut settling_time = SETTLING_TIME;
        if self.resume_from.is_none() {
            self.resume_from = Some(self.list().await?);
            settling_time = Duration::ZERO;
        }
        loop {
            let started = Instant::now();
            let outcome = self.watch(settling_time).await;
            let was_sound = self.current_at.saturating_duration_since(started) >= SOUND_LIFETIME;
            if was_sound {
                self.backoff = FIRST_BACKOFF;
            }
            if has_expired(&outcome) {
                self.resume_from = None;
            }
            if outcome.is_err() || !was_sound || self.was_upgraded().await {
                return outcome;
            }
        }
    }

    fn follows_version(&self) -> bool {
        self.listing.kind == Kind::Pod && self.feed.version.is_none()
    }

    /// A rolling upgrade of the API servers breaks no watch, so the version is read after each one. An older version
    /// is ignored, since old and new servers answer by turns for a while, and each change costs a list of all pods.
    async fn was_upgraded(&self) -> bool {
        self.follows_version() && call::version(&self.feed.client).await.is_ok_and(|version| version > self.version)
    }

    /// Gives the version to watch from.
    async fn list(&mut self) -> Result<Text, Error> {
        let (feed, kind, version) = (self.feed.clone(), self.listing.kind, self.version);
        // Injection needs only the namespaces, so they wait for no other kind.
        let _turn = if kind == Kind::Namespace { None } else { feed.lists.acquire().await.ok() };
        let started = Instant::now();
        let mut pages = pin!(list::pages(feed.client.clone(), self.listing.clone(), LARGEST_PAGE));
        // Later pages can be newer than the first, if a token expired on the way.
        let mut first_version = None;
        while let Some(page) = pages.try_next().await? {
            if first_version.is_none() {
                first_version = Some(Text::from(&page.meta.resource_version));
                self.send(CacheUpdate::BeginList(version)).await;
            }
            let feed = feed.clone();
            let decoding = tokio::task::spawn_blocking(move || feed.decode_page(kind, &page, version));
            let objects = decoding.await.map_err(|cause| Error::failed(format!("decode {}", kind.plural()), &cause))?;
            self.send(CacheUpdate::Objects(objects?)).await;
        }
        self.send(CacheUpdate::EndList).await;
        self.current_at = started;
        feed.metrics.count_list(kind);
        Ok(first_version.unwrap_or_default())
    }

    async fn watch(&mut self, settling_time: Duration) -> Result<(), Error> {
        let (listing, from) = (&self.listing, self.resume_from.as_deref().unwrap_or_default());
        let mut watch =
            Watch::open(&self.feed.client, &listing.request(), listing.field_selector(), listing, from).await?;
        let mut is_current = settling_time.is_zero() || watch.is_quiet_for(settling_time).await;
        if is_current {
            self.caught_up(watch.alive_at).await;
        }
        let mut has_events = false;
        let outcome = loop {
            match watch.next().await {
                Ok(Some(event)) => self.take(event).await,
                Ok(None) => break Ok(()),
                Err(error) => break Err(error),
            }
            has_events = true;
            if !is_current {
                is_current = true;
                self.caught_up(watch.alive_at).await;
            }
        };
        if is_current && outcome.is_ok() {
            self.caught_up(watch.alive_at).await;
        }
        // A watch that had expired before it opened may have missed every change since the list began.
        if is_current && (has_events || !has_expired(&outcome)) {
            self.current_at = watch.alive_at;
        }
        outcome
    }

    async fn take(&mut self, event: WatchEvent<'_>) {
        let kind = self.listing.kind;
        let ObjectRef { namespace, name, resource_version, .. } = event.reference;
        let gone = || Object { key: Key::new(kind, &namespace, &name), record: None };
        match event.event_type {
            EventType::Added | EventType::Modified => {
                let object = self.feed.decode(kind, event.object, self.version).unwrap_or_else(gone);
                self.send(CacheUpdate::Objects(vec![object])).await;
            }
            EventType::Deleted => {
                if kind == Kind::Pod {
                    self.feed.addresses.remove(PodId::of(&namespace, &name));
                }
                self.send(CacheUpdate::Objects(vec![gone()])).await;
            }
            EventType::Bookmark | EventType::Error => {}
        }
        self.resume_from = Some(resource_version);
    }

    async fn caught_up(&mut self, at: Instant) {
        let kind = self.listing.kind.name();
        let had_complained = self.last_complaint.take().is_some();
        if self.unavailable.take().is_some() {
            tracing::info!(kind, "this kind can now be read");
        } else if had_complained {
            tracing::info!(kind, "watching again");
        }
        self.send(CacheUpdate::Current(at)).await;
    }

    /// A lasting fault is logged once, and then at each try once the backoff is at its longest.
    fn complain(&mut self, error: &Error) {
        let (kind, complaint) = (self.listing.kind.name(), error.to_string());
        if self.last_complaint.as_ref() != Some(&complaint) || self.backoff == LONGEST_BACKOFF {
            match error {
                Error::Forbidden { .. } => tracing::error!(kind, %error, "a permission is missing; will try again"),
                _ if error.has_code(410) => tracing::info!(kind, "the watch expired; listing again"),
                _ => tracing::warn!(kind, %error, "cannot follow the cluster; will try again"),
            }
        }
        self.last_complaint = Some(complaint);
    }

    async fn send(&self, update: CacheUpdate) {
        match self.listing.kind {
            Kind::Namespace => self.feed.namespaces.note(&update),
            Kind::Pod => self.feed.addresses.note(&update),
            _ => {}
        }
        // The send fails only if the publisher has ended, and then the process ends too.
        self.feed.updates.send((self.index, update)).await.ok();
    }
}

impl Feed {
    fn decode_page(&self, kind: Kind, page: &ListPage, version: Version) -> Result<Vec<Object>, Error> {
        let mut objects = Vec::new();
        page.try_for_each(|text| {
            objects.extend(self.decode(kind, text, version));
            Ok::<(), Error>(())
        })?;
        Ok(objects)
    }

    /// An object that does not decode is logged and left out. A pod's address is noted either way.
    fn decode(&self, kind: Kind, text: &str, version: Version) -> Option<Object> {
        if kind == Kind::Pod {
            self.addresses.set(text);
        }
        match Object::decode(kind, text, "", version) {
            Ok(object) => Some(object),
            Err(fault) => {
                self.metrics.count_undecodable(kind);
                let ObjectRef { namespace, name, .. } = ObjectRef::of(text).unwrap_or_default();
                let kind = kind.name();
                tracing::warn!(kind, %namespace, %name, %fault, "leaving out an object that cannot be read");
                None
            }
        }
    }
}

/// Whether the cluster has yet to reach this resource version, as after a restore of etcd.
/// A watch from such a version reports no error: it drops every event until the cluster gets there.
fn is_in_the_future(version: &str, latest: &str) -> bool {
    match (version.parse::<u64>(), latest.parse::<u64>()) {
        (Ok(version), Ok(latest)) => version > latest,
        _ => false,
    }
}

/// 410: the events are no longer kept. 504: the API server gave up waiting to reach the version.
fn has_expired(watch: &Result<(), Error>) -> bool {
    watch.as_ref().is_err_and(|error| error.has_code(410) || error.has_code(504))
}
