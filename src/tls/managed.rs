//! The loop behind managed certificates. Every replica runs it; there is no leader, since a stale write is refused.

use std::{sync::Arc, time::Duration};

use time::OffsetDateTime;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinSet,
};

use super::{
    args::Args,
    generate::{self, ServingIdentity},
    objects::{self, ManagedObjects, StoredConfiguration},
    resolver::{PairError, Resolver},
    rotation::{Facts, RotationStep},
    stored::{CertificateState, Unreadable},
};

/// Bounds how late a renewal starts, and how long a dead watch hides a change.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);
const BUSY_INTERVAL: Duration = Duration::from_secs(1);
/// Limits the calls to the API server while another writer keeps changing the caBundle back.
const LEAST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Objects(#[from] objects::Error),
    #[error(transparent)]
    Generate(#[from] generate::Error),
    #[error(transparent)]
    Pair(#[from] PairError),
    #[error(transparent)]
    Encode(#[from] serde_json::Error),
    #[error("{secret} has format {version}, from a newer Berth: upgrade, or delete it to start again")]
    Newer { secret: String, version: u32 },
}

pub fn start(args: &Args, client: &kube::Client, ready: oneshot::Sender<Arc<Resolver>>, tasks: &mut JoinSet<()>) {
    let objects = ManagedObjects::new(args, client);
    let hosts = vec![format!("{}.{}.svc", args.service, args.namespace)];
    tasks.spawn(async move {
        let changed = Notify::new();
        let reconciler = Reconciler { objects: &objects, hosts, last_seen: None, resolver: None };
        tokio::join!(objects.watch(&changed), reconciler.run(&changed, ready));
    });
}

struct Reconciler<'a> {
    objects: &'a ManagedObjects,
    hosts: Vec<String>,
    /// Restores a Secret that is deleted or damaged.
    last_seen: Option<CertificateState>,
    resolver: Option<Arc<Resolver>>,
}

impl Reconciler<'_> {
    async fn run(mut self, changed: &Notify, ready: oneshot::Sender<Arc<Resolver>>) {
        let mut ready = Some(ready);
        let mut backoff = BUSY_INTERVAL;
        loop {
            let pause = match self.reconcile().await {
                Ok(pause) => {
                    backoff = BUSY_INTERVAL;
                    if let Some(resolver) = &self.resolver
                        && let Some(ready) = ready.take()
                    {
                        ready.send(resolver.clone()).ok();
                    }
                    pause
                }
                Err(Error::Objects(objects::Error::Conflict)) => Duration::ZERO,
                Err(error) => {
                    tracing::error!(%error, "cannot manage certificates; will try again");
                    backoff = IDLE_INTERVAL.min(backoff * 2);
                    backoff
                }
            };
            tokio::time::sleep(LEAST_INTERVAL).await;
            tokio::time::timeout(pause, changed.notified()).await.ok();
        }
    }

    /// Takes at most one step, and says how long the next one can wait.
    async fn reconcile(&mut self) -> Result<Duration, Error> {
        // The configurations are read first, so that a bundle made from an outdated Secret meets a conflict
        // instead of replacing a newer bundle.
        let configurations = self.objects.read_configurations().await?;
        let secret = self.objects.read_secret().await?;

        let now = OffsetDateTime::now_utc();
        let bundles: Vec<_> = configurations.iter().flat_map(StoredConfiguration::bundles).collect();
        let facts = Facts {
            now: now.unix_timestamp(),
            hosts: &self.hosts,
            rotation_requested: secret.rotation_requested,
            bundles: &bundles,
        };
        let stored = self.open(secret.state.as_deref())?;
        let mut state = match stored.as_ref().or(self.last_seen.as_ref()) {
            Some(known) => known.clone(),
            None => CertificateState::inheriting(&facts),
        };
        let step = state.step(&facts);
        if let Some(step) = step {
            state.take(step, facts.now, || ServingIdentity::generate(&self.hosts, now))?;
        }
        if stored.as_ref() != Some(&state) {
            self.objects.write_secret(&secret, state.encode()?, step == Some(RotationStep::Issue)).await?;
            let restored = stored.is_none() && self.last_seen.is_some();
            tracing::info!(step = step.map(tracing::field::debug), restored, "stored the certificates");
        }

        self.adopt(&state)?;
        for configuration in &configurations {
            configuration.publish(&state.bundle()).await?;
        }
        Ok(if state.next.is_some() { BUSY_INTERVAL } else { IDLE_INTERVAL })
    }

    fn open(&self, json: Option<&[u8]>) -> Result<Option<CertificateState>, Error> {
        let secret = &self.objects.secret;
        match json.map(CertificateState::decode).transpose() {
            Ok(state) => Ok(state),
            Err(Unreadable::Newer { version }) => Err(Error::Newer { secret: secret.to_string(), version }),
            Err(Unreadable::Corrupt) => {
                tracing::warn!(%secret, "replacing damaged certificates");
                Ok(None)
            }
        }
    }

    fn adopt(&mut self, state: &CertificateState) -> Result<(), PairError> {
        self.last_seen = Some(state.clone());
        let Some(serving) = &state.serving else { return Ok(()) };
        match &self.resolver {
            Some(resolver) => resolver.serve(serving.pair()?),
            None => self.resolver = Some(Resolver::new(serving.pair()?)),
        }
        Ok(())
    }
}
