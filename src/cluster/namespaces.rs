//! Each namespace with its parsed policy. These are published apart from snapshots, so injection waits for no pod.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use kube::Client;
use kube::api::GetParams;
use tokio::sync::Semaphore;

use super::call;
use super::error::Error;
use super::list::Listing;
use super::update::CacheUpdate;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::namespace::Namespace;
use crate::model::object::{Cataloged, Object};
use crate::model::version::Version;
use crate::policy::{NamespacePolicy, Settings};
use crate::snapshot::Snapshot;
use crate::text::quoted;

/// Covers the time from a write's admission to its watch event.
const DOUBT_TIME: Duration = Duration::from_secs(2);
const MOST_DOUBTS: usize = 1024;
const READS_AT_ONCE: usize = 16;

type ByName = imbl::HashMap<Text, Arc<NamespacePolicy>>;

pub struct Namespaces {
    /// `None` for a cluster that never changes.
    client: Option<Client>,
    settings: Arc<Settings>,
    known: ArcSwap<ByName>,
    /// The replacement for `known`, while a list is under way.
    listed: Mutex<Option<ByName>>,
    is_watched: AtomicBool,
    /// The namespaces that were just seen to change, and until when to read them from the API server.
    doubts: Mutex<Vec<(Text, Instant)>>,
    reads: Semaphore,
}

impl Namespaces {
    pub(super) fn live(client: Client, settings: Arc<Settings>) -> Namespaces {
        Namespaces::new(Some(client), settings)
    }

    pub(super) fn fixed(snapshot: &Snapshot, settings: Arc<Settings>) -> Namespaces {
        let namespaces = Namespaces::new(None, settings);
        let all = snapshot.catalog.within::<Namespace>("").map(|one| (one.name.clone(), namespaces.policy(one)));
        namespaces.known.store(Arc::new(all.collect()));
        namespaces
    }

    fn new(client: Option<Client>, settings: Arc<Settings>) -> Namespaces {
        Namespaces {
            client,
            settings,
            known: ArcSwap::default(),
            listed: Mutex::default(),
            is_watched: AtomicBool::new(false),
            doubts: Mutex::default(),
            reads: Semaphore::new(READS_AT_ONCE),
        }
    }

    pub(super) fn is_live(&self) -> bool {
        self.client.is_some()
    }

    /// What the watch last reported. It makes no call to the API server.
    pub fn last_known(&self, name: &str) -> Option<Arc<NamespacePolicy>> {
        self.known.load().get(name).cloned()
    }

    /// Asks the API server only if the watch may be behind. One that does not exist has no policy.
    pub async fn get(&self, name: &str, limit: Duration) -> Result<Arc<NamespacePolicy>, Error> {
        let is_trusted = self.is_watched.load(Ordering::Acquire) && !self.is_doubted(name);
        match self.last_known(name) {
            Some(policy) if is_trusted => Ok(policy),
            // If the read fails, an outdated policy is better than none.
            Some(policy) => Ok(self.read(name, limit).await.unwrap_or(policy)),
            None => self.read(name, limit).await,
        }
    }

    /// Asks the API server, if there is one.
    pub async fn read(&self, name: &str, limit: Duration) -> Result<Arc<NamespacePolicy>, Error> {
        let missing = || self.policy(&Namespace::named(name));
        let Some(client) = &self.client else { return Ok(self.last_known(name).unwrap_or_else(missing)) };
        let action = || format!("get namespace {}", quoted(name));
        let read = async {
            let _turn = self.reads.acquire().await;
            let request = Listing::all(Kind::Namespace).request().get(name, &GetParams::default());
            client.request_text(request.map_err(kube::Error::BuildRequest)?).await
        };
        let text = match call::within(limit, action, read).await {
            Err(error) if error.has_code(404) => return Ok(missing()),
            outcome => outcome?,
        };
        let object = Object::decode(Kind::Namespace, &text, "", Version::default());
        let record = object.map_err(|fault| Error::failed(action(), &fault))?.record;
        match record.as_ref().and_then(Namespace::within) {
            Some(namespace) => Ok(self.policy(namespace)),
            None => Ok(missing()),
        }
    }

    /// The namespace is about to change, and its next workload may arrive before the watch event does.
    pub fn doubt(&self, name: &str) {
        let now = Instant::now();
        let mut doubts = locked(&self.doubts);
        doubts.retain(|(doubted, until)| *until > now && doubted != name);
        if self.is_live() && doubts.len() < MOST_DOUBTS {
            doubts.push((name.into(), now + DOUBT_TIME));
        }
    }

    fn is_doubted(&self, name: &str) -> bool {
        locked(&self.doubts).iter().any(|(doubted, until)| doubted == name && *until > Instant::now())
    }

    /// Only the namespaces' follower calls this, so no write is lost between load and store.
    pub(super) fn note(&self, update: &CacheUpdate) {
        let mut listed = locked(&self.listed);
        match update {
            CacheUpdate::BeginList(_) => *listed = Some(ByName::new()),
            CacheUpdate::Objects(objects) => match listed.as_mut() {
                Some(listed) => self.apply(objects, listed),
                None => {
                    let mut known = ByName::clone(&self.known.load());
                    self.apply(objects, &mut known);
                    self.known.store(Arc::new(known));
                }
            },
            CacheUpdate::EndList => self.known.store(Arc::new(listed.take().unwrap_or_default())),
            CacheUpdate::Current(_) => self.is_watched.store(true, Ordering::Release),
            CacheUpdate::Behind(_) | CacheUpdate::Absent(..) | CacheUpdate::Forbidden => {
                self.is_watched.store(false, Ordering::Release)
            }
        }
    }

    fn apply(&self, objects: &[Object], by_name: &mut ByName) {
        for Object { key, record } in objects {
            match record.as_ref().and_then(Namespace::within) {
                Some(namespace) => by_name.insert(key.name.clone(), self.policy(namespace)),
                None => by_name.remove(&key.name),
            };
        }
    }

    fn policy(&self, namespace: &Namespace) -> Arc<NamespacePolicy> {
        Arc::new(NamespacePolicy::new(namespace.clone(), &self.settings))
    }
}

/// Poisoning is ignored, because a panic cannot leave these values half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
