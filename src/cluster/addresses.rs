//! Which addresses belong to pods that may not call the webhook. They are kept apart from snapshots, and never saved.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Instant;

use serde::Deserialize;

use super::update::CacheUpdate;
use super::watch::OVERDUE_AFTER;
use crate::model::Text;
use crate::model::pod::PodId;
use crate::policy::Settings;

/// Read apart from the rest of the Pod, so that one which the cache cannot decode is still known by its address.
#[derive(Deserialize)]
struct AddressedPod {
    metadata: PodName,
    #[serde(default)]
    spec: NetworkSpec,
    #[serde(default)]
    status: NetworkStatus,
}

#[derive(Deserialize)]
struct PodName {
    namespace: Text,
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkSpec {
    host_network: bool,
}

/// The API server copies `podIP` into `podIPs`, which holds at most one address of each family.
#[derive(Default, Deserialize)]
#[serde(default)]
struct NetworkStatus {
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: Text,
}

/// Holds only unfinished pods, since a pod that finishes leaves the watch as if it were deleted.
pub struct Addresses {
    settings: Arc<Settings>,
    index: RwLock<AddressIndex>,
}

#[derive(Default)]
struct AddressIndex {
    v4: Family<Ipv4Addr>,
    v6: Family<Ipv6Addr>,
    /// The last sign of life of the pods' watch. `None` while it is broken, or a list is under way.
    confirmed_at: Option<Instant>,
}

/// B-trees take less room than hash tables here, and never hold two copies while they grow.
struct Family<A> {
    by_pod: BTreeMap<PodId, HeldAddress<A>>,
    /// How many pods hold each address. A reused address has two until the first pod's end is reported.
    counts: BTreeMap<HeldAddress<A>, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeldAddress<A> {
    address: A,
    is_trusted: bool,
}

impl Addresses {
    pub(super) fn new(settings: Arc<Settings>) -> Addresses {
        Addresses { settings, index: RwLock::default() }
    }

    /// Whether only untrusted pods have this address. It is never so while the pods' watch may be behind, since the
    /// address could have passed to the API server's tunnel.
    pub fn is_untrusted(&self, address: IpAddr) -> bool {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        let is_current = index.confirmed_at.is_some_and(|at| at.elapsed() < OVERDUE_AFTER);
        if !is_current {
            return false;
        }
        // A listener on `[::]` sees IPv4 callers as `::ffff:a.b.c.d`.
        match address.to_canonical() {
            IpAddr::V4(address) => index.v4.is_untrusted(address),
            IpAddr::V6(address) => index.v6.is_untrusted(address),
        }
    }

    /// Takes a Pod's JSON. One without a name or a namespace cannot have come from an API server, and is ignored.
    pub(super) fn set(&self, pod: &str) {
        let Ok(AddressedPod { metadata, spec, status }) = serde_json::from_str(pod) else { return };
        // A host-network pod has its node's address, which the API server may share.
        let is_trusted = spec.host_network || self.settings.trusted_caller_namespaces.contains(&metadata.namespace);
        let (mut v4, mut v6) = (None, None);
        for address in status.pod_ips.iter().filter_map(|entry| entry.ip.parse::<IpAddr>().ok()) {
            match address.to_canonical() {
                IpAddr::V4(address) => v4 = Some(HeldAddress { address, is_trusted }),
                IpAddr::V6(address) => v6 = Some(HeldAddress { address, is_trusted }),
            }
        }
        self.replace(PodId::of(&metadata.namespace, &metadata.name), v4, v6);
    }

    pub(super) fn remove(&self, pod: PodId) {
        self.replace(pod, None, None);
    }

    pub(super) fn note(&self, update: &CacheUpdate) {
        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        match update {
            CacheUpdate::BeginList(_) => *index = AddressIndex::default(),
            CacheUpdate::Current(at) => index.confirmed_at = Some(*at),
            CacheUpdate::Behind(_) | CacheUpdate::Absent(..) | CacheUpdate::Forbidden => index.confirmed_at = None,
            CacheUpdate::Objects(_) | CacheUpdate::EndList => {}
        }
    }

    fn replace(&self, pod: PodId, v4: Option<HeldAddress<Ipv4Addr>>, v6: Option<HeldAddress<Ipv6Addr>>) {
        let mut index = self.index.write().unwrap_or_else(PoisonError::into_inner);
        index.v4.replace(pod, v4);
        index.v6.replace(pod, v6);
    }
}

impl<A> Default for Family<A> {
    fn default() -> Self {
        Family { by_pod: BTreeMap::new(), counts: BTreeMap::new() }
    }
}

impl<A: Copy + Ord> Family<A> {
    fn is_untrusted(&self, address: A) -> bool {
        let is_held = |is_trusted| self.counts.contains_key(&HeldAddress { address, is_trusted });
        is_held(false) && !is_held(true)
    }

    fn replace(&mut self, pod: PodId, held: Option<HeldAddress<A>>) {
        if let Some(former) = self.by_pod.remove(&pod) {
            match self.counts.get_mut(&former) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.counts.remove(&former)),
            }
        }
        if let Some(held) = held {
            self.by_pod.insert(pod, held);
            *self.counts.entry(held).or_default() += 1;
        }
    }
}

#[cfg(test)]
mod tests;
