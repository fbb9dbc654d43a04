//! The repair loop. It only asks, by an annotation; the webhook verifies again and makes the change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::cluster::{self, Cache, Client, FetchedWorkload, RepairEvent};
use crate::decision::Context;
use crate::metrics::Metrics;
use crate::model::meta::REPAIR_REQUESTED;
use crate::model::object::Key;
use crate::model::workload::Workload;
use crate::notes;
use crate::policy::Settings;
use crate::scenario::repair::{self, Cure};
use crate::snapshot::Snapshot;

const INTERVAL: Duration = Duration::from_secs(3);
/// Finding that nothing helps can take a whole work limit, so it is not done again at every turn.
const REST_AFTER_VAIN_LOOK: Duration = Duration::from_secs(30);

pub struct Repairer {
    pub client: Client,
    pub cache: Arc<Cache>,
    pub settings: Arc<Settings>,
    pub metrics: Arc<Metrics>,
}

/// What this replica remembers of a workload for as long as it stays due.
#[derive(Default)]
struct Memory {
    resting_until: Option<Instant>,
    /// The generation that got advice. Events expire, so their names alone would not stop a repeat.
    advised: Option<i64>,
}

impl Repairer {
    /// Never returns. After `stop` it starts nothing more.
    pub async fn run(self, stop: CancellationToken) {
        let mut memories = HashMap::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Some(cluster) = self.cache.snapshot()
                && !stop.is_cancelled()
            {
                memories = self.take_turn(&cluster, memories).await;
            }
        }
    }

    async fn take_turn(&self, cluster: &Snapshot, mut earlier: HashMap<Key, Memory>) -> HashMap<Key, Memory> {
        let repair_after = |name: &str| self.cache.namespaces.last_known(name)?.policy.as_ref()?.repair_after;
        let (due, mut room) = block_in_place(|| {
            let due = repair::due(cluster, Timestamp::now(), repair_after);
            let in_flight = if due.is_empty() { 0 } else { repair::in_flight(cluster, Timestamp::now()) };
            (due, self.settings.max_concurrent_repairs.saturating_sub(in_flight))
        });
        let mut memories = HashMap::new();
        for key in due {
            let mut memory = earlier.remove(&key).unwrap_or_default();
            if memory.resting_until.is_none_or(|until| until <= Instant::now()) {
                self.attend(&key, cluster, &mut memory, &mut room).await;
            }
            memories.insert(key, memory);
        }
        memories
    }

    async fn attend(&self, key: &Key, cluster: &Snapshot, memory: &mut Memory, room: &mut usize) {
        let cached = cluster.catalog.workload(key.kind, &key.namespace, &key.name);
        let Some(cached) = cached.and_then(|stored| stored.open().ok()) else { return };
        let is_pointless = if cached.is_ordered() { memory.advised == cached.meta.generation } else { *room == 0 };
        if is_pointless {
            return;
        }
        let Some(cure) = self.cure(&cached, cluster) else {
            memory.resting_until = Some(Instant::now() + REST_AFTER_VAIN_LOOK);
            return;
        };
        // Replicas go in the same order. Counting a workload that the other got to first keeps both within one limit.
        *room -= usize::from(matches!(cure, Cure::Request(_)));
        let (kind, Key { namespace, name, .. }) = (key.kind.name(), key);
        let outcome = self.treat(key, cluster, memory).await.unwrap_or_else(|error| {
            tracing::error!(kind, %namespace, %name, %error, "cannot finish a repair");
            memory.resting_until = Some(Instant::now() + REST_AFTER_VAIN_LOOK);
            "failed"
        });
        tracing::info!(kind, %namespace, %name, outcome, "attended to unschedulable pods");
        self.metrics.count_repair(outcome);
    }

    /// Decides again on the workload as it is now, and gives the outcome.
    async fn treat(&self, key: &Key, cluster: &Snapshot, memory: &mut Memory) -> Result<&'static str, cluster::Error> {
        const OVERTAKEN: &str = "overtaken";
        let Some(fresh) = FetchedWorkload::read(&self.client, key).await? else { return Ok(OVERTAKEN) };
        match self.cure(&fresh.workload, cluster) {
            None => Ok(OVERTAKEN),
            Some(Cure::Advise(notes)) => {
                let note = notes::prose(&notes);
                let is_first =
                    fresh.emit(&self.client, RepairEvent { is_warning: true, reason: "RepairNeeded", note }).await?;
                memory.advised = fresh.workload.meta.generation;
                Ok(if is_first { "advised" } else { OVERTAKEN })
            }
            Some(Cure::Request(notes)) => {
                let stamp = repair::stamp(Timestamp::now());
                match fresh.annotate(&self.client, REPAIR_REQUESTED, &stamp).await? {
                    None => Ok(OVERTAKEN),
                    Some(stored) if stored.rules == fresh.workload.rules => Ok("declined"),
                    Some(_) => {
                        let event = RepairEvent { is_warning: false, reason: "Repaired", note: notes::prose(&notes) };
                        fresh.emit(&self.client, event).await.map(|_| "repaired")
                    }
                }
            }
        }
    }

    fn cure(&self, workload: &Workload, cluster: &Snapshot) -> Option<Cure> {
        let policy = self.cache.namespaces.last_known(&workload.meta.namespace)?;
        let context = Context::new(&policy, Some(cluster), &self.settings);
        // The webhook never sees a workload that is being deleted.
        if workload.meta.deletion_timestamp.is_some() {
            return None;
        }
        block_in_place(|| repair::cure(workload, &context, Timestamp::now()))
    }
}
