//! Keeps one kind current: list, watch, and after a fault resume or list again.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use kube::Client;
use tokio::sync::{Semaphore, mpsc};

use super::cache::Cache;
use super::error::Error;
use super::list::{self, Listing};
use super::publisher::Update;
use super::watch::{Change, Identity, Watch};
use crate::metrics::Metrics;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::object::{Key, Object};
use crate::model::pod::PodId;
use crate::model::version::Version;

const LARGEST_PAGE: u32 = 1_000;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// An expired watch opens well and fails in its first event, so a resumed one proves nothing until this has passed.
const SETTLING_TIME: Duration = Duration::from_millis(500);
/// A watch that ends sooner counts as a failure, however politely it ends.
const SOUND_LIFETIME: Duration = Duration::from_secs(1);

/// What the followers of all kinds share.
pub(super) struct Feed {
    pub client: Client,
    pub cache: Arc<Cache>,
    pub metrics: Arc<Metrics>,
    pub updates: mpsc::Sender<(Kind, Update)>,
    /// Bounds the pages in memory.
    pub lists: Semaphore,
    /// Overrides the API server's own.
    pub version: Option<Version>,
}

pub(super) struct Follower {
    feed: Arc<Feed>,
    kind: Kind,
    /// Only pods are read differently by version, so only their follower asks for it.
    version: Version,
    /// `None` when the next step is a list.
    resume_from: Option<Text>,
    /// The last time at which the cache was known to be current.
    current_at: Instant,
    backoff: Duration,
    last_complaint: Option<String>,
}

impl Follower {
    pub fn new(feed: Arc<Feed>, kind: Kind) -> Follower {
        Follower {
            version: feed.version.unwrap_or_default(),
            feed,
            kind,
            resume_from: None,
            current_at: Instant::now(),
            backoff: FIRST_BACKOFF,
            last_complaint: None,
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.follow().await {
                self.complain(&error);
            }
            self.send(Update::Behind(self.current_at)).await;
            tokio::time::sleep(self.backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            self.backoff = LONGEST_BACKOFF.min(self.backoff * 2);
        }
    }

    /// Returns when there is reason to back off.
    async fn follow(&mut self) -> Result<(), Error> {
        if self.follows_version() {
            let version = super::version(&self.feed.client).await?;
            if std::mem::replace(&mut self.version, version) != version {
                self.resume_from = None;
            }
        }
        if let Some(from) = &self.resume_from
            && list::is_in_the_future(&self.feed.client, &Listing::all(self.kind), from).await?
        {
            tracing::warn!(kind = self.kind.name(), "the cluster has gone back in time; listing again");
            self.resume_from = None;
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
        self.kind == Kind::Pod && self.feed.version.is_none()
    }

    /// A rolling upgrade of the API servers breaks no watch. An older answer is ignored, since both kinds serve
    /// for a while and each change costs a list of all pods.
    async fn was_upgraded(&self) -> bool {
        self.follows_version() && super::version(&self.feed.client).await.is_ok_and(|version| version > self.version)
    }

    /// Gives the version to watch from.
    async fn list(&mut self) -> Result<Text, Error> {
        let (feed, kind, version) = (self.feed.clone(), self.kind, self.version);
        // Injection needs only the namespaces, so they wait for no other kind.
        let _turn = if kind == Kind::Namespace { None } else { feed.lists.acquire().await.ok() };
        let started = Instant::now();
        let mut pages = pin!(list::pages(feed.client.clone(), Listing::all(kind), LARGEST_PAGE));
        // Later pages can be newer than the first, if a token expired on the way.
        let mut first_version = None;
        while let Some(page) = pages.try_next().await? {
            if first_version.is_none() {
                first_version = Some(Text::from(&page.meta.resource_version));
                self.send(Update::BeginList(version)).await;
            }
            let (cache, metrics) = (feed.cache.clone(), feed.metrics.clone());
            let decoding = tokio::task::spawn_blocking(move || {
                let mut objects = Vec::new();
                let keep = |text: &str| {
                    if kind == Kind::Pod {
                        cache.addresses.set(text);
                    }
                    objects.extend(decode(kind, text, version, &metrics));
                    Ok::<(), Error>(())
                };
                page.try_for_each(keep).map(|()| objects)
            });
            let objects = decoding.await.map_err(|cause| Error::failed(format!("decode {}", kind.plural()), &cause))?;
            self.send(Update::Objects(objects?)).await;
        }
        self.send(Update::EndList).await;
        self.current_at = started;
        feed.metrics.count_list(kind);
        Ok(first_version.unwrap_or_default())
    }

    async fn watch(&mut self, settling_time: Duration) -> Result<(), Error> {
        let from = self.resume_from.as_deref().unwrap_or_default();
        let mut watch = Watch::open(&self.feed.client, Listing::all(self.kind), from).await?;
        let mut is_current = settling_time.is_zero() || watch.is_quiet_for(settling_time).await;
        if is_current {
            self.caught_up(watch.alive_at).await;
        }
        let mut has_events = false;
        let outcome = loop {
            let event = match watch.next().await {
                Ok(Some(event)) => event,
                end => break end.map(drop),
            };
            has_events = true;
            let Identity { namespace, name, resource_version, .. } = event.identity;
            if self.kind == Kind::Pod {
                let addresses = &self.feed.cache.addresses;
                match event.change {
                    Change::Added | Change::Modified => addresses.set(event.object),
                    Change::Deleted => addresses.remove(PodId::of(&namespace, &name)),
                    Change::Bookmark | Change::Error => {}
                }
            }
            if event.change != Change::Bookmark {
                let kept = (event.change != Change::Deleted)
                    .then(|| decode(self.kind, event.object, self.version, &self.feed.metrics));
                let gone = || Object { key: Key::new(self.kind, &namespace, &name), record: None };
                self.send(Update::Objects(vec![kept.flatten().unwrap_or_else(gone)])).await;
            }
            self.resume_from = Some(resource_version);
            if !std::mem::replace(&mut is_current, true) {
                self.caught_up(watch.alive_at).await;
            }
        };
        if is_current && outcome.is_ok() {
            self.caught_up(watch.alive_at).await;
        }
        // A watch that had expired before it opened says nothing of the time since the list began.
        if is_current && (has_events || !has_expired(&outcome)) {
            self.current_at = watch.alive_at;
        }
        outcome
    }

    async fn caught_up(&mut self, at: Instant) {
        if self.last_complaint.take().is_some() {
            tracing::info!(kind = self.kind.name(), "watching again");
        }
        self.send(Update::Current(at)).await;
    }

    /// A lasting fault is logged once, until the backoff is at its longest.
    fn complain(&mut self, error: &Error) {
        let (kind, complaint) = (self.kind.name(), error.to_string());
        if self.last_complaint.as_ref() != Some(&complaint) || self.backoff == LONGEST_BACKOFF {
            match error {
                Error::Forbidden { .. } => tracing::error!(kind, %error, "a permission is missing; will try again"),
                _ if error.has_code(410) => tracing::info!(kind, "the watch expired; listing again"),
                _ => tracing::warn!(kind, %error, "cannot follow the cluster; will try again"),
            }
        }
        self.last_complaint = Some(complaint);
    }

    async fn send(&self, update: Update) {
        match self.kind {
            Kind::Namespace => self.feed.cache.namespaces.note(&update),
            Kind::Pod => self.feed.cache.addresses.note(&update),
            _ => {}
        }
        // Without a publisher the process is ending anyway.
        self.feed.updates.send((self.kind, update)).await.ok();
    }
}

/// 410: the events are no longer kept. 504: the API server gave up waiting to reach the version.
fn has_expired(watch: &Result<(), Error>) -> bool {
    watch.as_ref().is_err_and(|error| error.has_code(410) || error.has_code(504))
}

/// An object that does not decode is left out, and costs no other.
fn decode(kind: Kind, text: &str, version: Version, metrics: &Metrics) -> Option<Object> {
    let report = |fault: &_| {
        metrics.count_undecodable(kind);
        let Identity { namespace, name, .. } = Identity::of(text).unwrap_or_default();
        tracing::warn!(kind = kind.name(), %namespace, %name, %fault, "leaving out an object that cannot be read");
    };
    Object::decode(kind, text, "", version).inspect_err(report).ok()
}
