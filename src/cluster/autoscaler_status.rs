//! Remembers the status of cluster-autoscaler, which deletes its ConfigMap whenever it stops.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::cluster_autoscaler::AutoscalerStatus;
use crate::model::object::{Cached, Key, Object};

/// An autoscaler that has been away for longer is taken to be uninstalled.
pub(super) const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct StatusMemory {
    statuses: BTreeMap<Key, Remembered>,
}

struct Remembered {
    status: Box<AutoscalerStatus>,
    deleted_at: Option<Instant>,
}

impl StatusMemory {
    /// Takes a change of a ConfigMap, and gives what the snapshot should hold for it.
    pub fn observe(&mut self, mut object: Object, now: Instant) -> Object {
        if let Some(Cached::ConfigMap(status)) = &object.record {
            self.statuses.insert(object.key.clone(), Remembered { status: status.clone(), deleted_at: None });
        } else if let Some(remembered) = self.statuses.get_mut(&object.key) {
            remembered.status.is_running = false;
            // Each relist reports the deletion again.
            remembered.deleted_at.get_or_insert(now);
            object.record = Some(Cached::ConfigMap(remembered.status.clone()));
        }
        object
    }

    /// Forgets the statuses that were deleted long ago, and gives their keys.
    pub fn expire(&mut self, now: Instant) -> Vec<Key> {
        let is_expired = |_: &Key, one: &mut Remembered| one.deleted_at.is_some_and(|at| at + REMEMBERED_FOR <= now);
        self.statuses.extract_if(.., is_expired).map(|(key, _)| key).collect()
    }
}
