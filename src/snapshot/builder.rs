//! The one writer of snapshots, fed by watches and by files alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::nodes::{NodeIndex, Slot};
use super::pods::{COHORT_SIZE, CohortId, Member};
use super::{Coverage, Snapshot};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::node::Node;
use crate::model::object::{Cached, Key, Object};
use crate::model::pod::footprint::Footprint;
use crate::model::pod::{Pod, PodClass, PodId};
use crate::model::version::Version;

#[derive(Default)]
pub struct Builder {
    next: Snapshot,
    nodes: BTreeMap<Text, (Arc<Node>, Slot)>,
    nodes_changed: bool,
    slots: Slots,
    /// Each pod's cohort, and the relist that last saw it.
    pods: HashMap<PodId, (CohortId, u32)>,
    pod_relists: u32,
    /// The cohort that the next pod with these class joins.
    filling: HashMap<Arc<PodClass>, CohortId>,
    closed: Vec<CohortId>,
    /// With the number of cohorts that use each.
    footprints: HashMap<Arc<Footprint>, u32>,
    /// For each relist under way, the objects that it has not brought yet. Pods are marked in `pods` instead.
    unseen: HashMap<Kind, HashSet<Key>>,
}

#[derive(Default)]
struct Slots {
    by_name: HashMap<Text, Slot>,
    /// Each slot's name, and how many nodes and pods hold it.
    holders: Vec<(Text, u32)>,
    free: Vec<Slot>,
}

impl Builder {
    pub fn new(version: Version) -> Builder {
        Builder { next: Snapshot { version, ..Snapshot::default() }, ..Builder::default() }
    }

    pub fn version(&self) -> Version {
        self.next.version
    }

    /// Pods decoded under the former version keep their footprints until they are listed again.
    pub fn set_version(&mut self, version: Version) {
        self.next.version = version;
    }

    /// Adds, replaces or, without a record, removes an object.
    pub fn apply(&mut self, Object { key, record }: Object) {
        if let Some(unseen) = self.unseen.get_mut(&key.kind) {
            unseen.remove(&key);
        }
        match (key.kind, record) {
            (_, Some(Cached::Pod(pod))) => self.set_pod(pod),
            (Kind::Pod, _) => self.remove_pod(PodId::of(&key.namespace, &key.name)),
            (_, Some(Cached::Node(node))) => self.set_node(*node),
            (Kind::Node, _) => self.remove_node(&key.name),
            (_, record) => self.next.catalog.set(key, record),
        }
    }

    pub fn set_coverage(&mut self, kind: Kind, coverage: Coverage) {
        self.next.catalog.set_coverage(kind, coverage);
    }

    /// For tests: marks each kind that has an object as complete, as reading a plain dump does.
    pub fn cover_kinds_held(&mut self) {
        for kind in Kind::ALL {
            if self.next.count(*kind) > 0 || *kind == Kind::Node && !self.nodes.is_empty() {
                self.set_coverage(*kind, Coverage::Complete);
            }
        }
    }

    pub fn set_taken_at(&mut self, seconds: i64) {
        self.next.taken_at = Some(seconds);
    }

    pub fn remove(&mut self, key: Key) {
        self.apply(Object { key, record: None });
    }

    /// From here to `end_relist`, `apply` every object of the kind. Starting again is harmless.
    /// Nothing is buffered, so a snapshot frozen in between is a mix of old and new: do not publish one.
    pub fn begin_relist(&mut self, kind: Kind) {
        self.pod_relists = self.pod_relists.wrapping_add((kind == Kind::Pod).into());
        let unseen = match kind {
            Kind::Node => self.nodes.keys().map(|name| Key::new(kind, "", name)).collect(),
            _ => self.next.catalog.keys(kind).collect(),
        };
        self.unseen.insert(kind, unseen);
    }

    /// Removes the objects that the relist did not bring.
    pub fn end_relist(&mut self, kind: Kind) {
        self.unseen.remove(&kind).into_iter().flatten().for_each(|key| self.remove(key));
        if kind == Kind::Pod {
            let gone: Vec<PodId> =
                self.pods.iter().filter(|(_, (_, seen))| *seen != self.pod_relists).map(|(id, _)| *id).collect();
            gone.into_iter().for_each(|id| self.remove_pod(id));
        }
    }

    pub fn is_relisting(&self) -> bool {
        !self.unseen.is_empty()
    }

    pub fn freeze(&mut self) -> Snapshot {
        if std::mem::take(&mut self.nodes_changed) {
            self.next.nodes = Arc::new(NodeIndex::new(self.nodes.values().cloned().collect(), &self.next.nodes));
        }
        self.next.clone()
    }

    fn set_node(&mut self, node: Node) {
        let slot = match self.nodes.get(&node.name) {
            Some((known, _)) if **known == node => return,
            Some((_, slot)) => *slot,
            None => self.hold_slot(&node.name),
        };
        self.next.missing_nodes.remove(&node.name);
        self.nodes.insert(node.name.clone(), (Arc::new(node), slot));
        self.nodes_changed = true;
    }

    fn remove_node(&mut self, name: &str) {
        if let Some((_, slot)) = self.nodes.remove(name) {
            self.next.missing_nodes.insert(name.into(), slot);
            self.release_slot(slot);
            self.nodes_changed = true;
        }
    }

    fn set_pod(&mut self, pod: Pod) {
        let member =
            Member { id: pod.id, state: pod.state, slot: (!pod.node.is_empty()).then(|| self.hold_slot(&pod.node)) };
        if let Some((id, seen)) = self.pods.get_mut(&pod.id)
            && self
                .next
                .pods
                .cohort(*id)
                .is_some_and(|known| known.members.contains(&member) && known.class == pod.class)
        {
            *seen = self.pod_relists;
            if let Some(slot) = member.slot {
                self.release_slot(slot);
            }
            return;
        }
        self.remove_pod(pod.id);
        let id = self.cohort_for(pod.class);
        self.next.pods.join(id, member);
        self.pods.insert(pod.id, (id, self.pod_relists));
    }

    fn remove_pod(&mut self, pod: PodId) {
        let Some((id, _)) = self.pods.remove(&pod) else { return };
        if let Some(slot) = self.next.pods.leave(id, pod).and_then(|member| member.slot) {
            self.release_slot(slot);
        }
        let Some(emptied) = self.next.pods.cohort(id).filter(|cohort| cohort.members.is_empty()) else { return };
        if self.filling.get(&emptied.class) == Some(&id) {
            self.filling.remove(&emptied.class);
        }
        match self.footprints.get_mut(&emptied.class.footprint) {
            Some(users) if *users > 1 => *users -= 1,
            _ => drop(self.footprints.remove(&emptied.class.footprint)),
        }
        self.next.pods.close(id);
        self.closed.push(id);
    }

    fn cohort_for(&mut self, mut class: Arc<PodClass>) -> CohortId {
        if let Some((known, id)) = self.filling.get_key_value(&class) {
            if self.next.pods.cohort(*id).is_some_and(|cohort| cohort.members.len() < COHORT_SIZE) {
                return *id;
            }
            class = known.clone();
        }
        let shared = self.footprints.entry(class.footprint.clone());
        if !Arc::ptr_eq(shared.key(), &class.footprint) {
            Arc::make_mut(&mut class).footprint = shared.key().clone();
        }
        *shared.or_default() += 1;
        let id = self.next.pods.open(class.clone(), self.closed.pop());
        self.filling.insert(class, id);
        id
    }

    fn hold_slot(&mut self, name: &Text) -> Slot {
        let Slots { by_name, holders, free } = &mut self.slots;
        let slot = by_name.get(name).copied().unwrap_or_else(|| {
            let slot = free.pop().unwrap_or_else(|| {
                holders.push(Default::default());
                self.next.pods.add_slot()
            });
            holders[slot as usize].0 = name.clone();
            by_name.insert(name.clone(), slot);
            self.next.missing_nodes.insert(name.clone(), slot);
            slot
        });
        holders[slot as usize].1 += 1;
        slot
    }

    fn release_slot(&mut self, slot: Slot) {
        let (name, holders) = &mut self.slots.holders[slot as usize];
        *holders -= 1;
        if *holders == 0 {
            self.slots.by_name.remove(name);
            self.next.missing_nodes.remove(name);
            self.slots.free.push(slot);
        }
    }
}
