//! Every object but nodes and pods, by kind, namespace and name.

use std::borrow::Cow;
use std::sync::Arc;

use imbl::OrdMap;

use super::Coverage;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::Labels;
use crate::model::meta::Meta;
use crate::model::namespace::Namespace;
use crate::model::object::{Cached, Cataloged, Key};
use crate::model::workload::Workload;
use crate::model::workload::owner::Owner;
use crate::model::workload::stored::{StoredRevision, StoredWorkload};

type Shelf = OrdMap<(Text, Text), Arc<Cached>>;

#[derive(Clone, Default)]
pub struct Catalog {
    shelves: [Shelf; Kind::ALL.len()],
    coverage: [Coverage; Kind::ALL.len()],
}

impl Catalog {
    pub fn count(&self, kind: Kind) -> usize {
        self.shelves[kind as usize].len()
    }

    pub fn coverage(&self, kind: Kind) -> Coverage {
        self.coverage[kind as usize]
    }

    pub fn set_coverage(&mut self, kind: Kind, coverage: Coverage) {
        self.coverage[kind as usize] = coverage;
    }

    /// There may be objects of this kind that it does not hold.
    pub fn may_lack(&self, kind: Kind) -> bool {
        !self.coverage(kind).proves_absence()
    }

    pub fn is_unreadable(&self, kind: Kind) -> bool {
        self.coverage(kind) == Coverage::Unreadable
    }

    /// `namespace` is empty for a kind without namespaces.
    pub fn get<T: Cataloged>(&self, namespace: &str, name: &str) -> Option<&T> {
        self.get_of_kind(T::KIND, namespace, name)
    }

    /// For a type that several kinds are kept as.
    pub fn get_of_kind<T: Cataloged>(&self, kind: Kind, namespace: &str, name: &str) -> Option<&T> {
        T::within(self.record(kind, namespace, name)?)
    }

    /// In name order. `namespace` is empty for a kind without namespaces.
    pub fn within<'a, T: Cataloged + 'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.starting_with(T::KIND, namespace.into(), Text::default()).filter_map(T::within)
    }

    /// One that the cluster lacks is taken for a new one.
    pub fn namespace(&self, name: &str) -> Cow<'_, Namespace> {
        self.get("", name).map_or_else(|| Cow::Owned(Namespace::named(name)), Cow::Borrowed)
    }

    pub fn workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<&StoredWorkload> {
        as_workload(self.record(kind, namespace, name)?)
    }

    /// The workloads of one namespace or of all, by kind, namespace and name.
    pub fn workloads<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = &'a StoredWorkload> {
        Kind::workloads().flat_map(move |kind| self.workloads_of_kind(kind, namespace))
    }

    pub fn workloads_of_kind<'a>(
        &'a self,
        kind: Kind,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = &'a StoredWorkload> {
        let from = (Text::from(namespace.unwrap_or_default()), Text::default());
        (self.shelves[kind as usize].range(from..))
            .take_while(move |((its_namespace, _), _)| namespace.is_none_or(|only| its_namespace == only))
            .filter_map(|(_, record)| as_workload(record))
    }

    /// The workload that a pod with this owner and these labels belongs to.
    pub fn workload_of(&self, namespace: &str, owner: &Owner, labels: &Labels) -> Option<Key> {
        // A ReplicaSet names its Deployment in full, but a dump may lack it.
        if let Some(set) = self.replica_set(namespace, owner) {
            return Some(Key::new(set.owner.known_kind()?, namespace, &set.owner.name));
        }
        owner.workload(labels).map(|(kind, name)| Key::new(kind, namespace, name))
    }

    pub fn replica_set(&self, namespace: &str, owner: &Owner) -> Option<&StoredRevision> {
        if owner.known_kind() == Some(Kind::ReplicaSet) { self.get(namespace, &owner.name) } else { None }
    }

    /// A Deployment's ReplicaSets, or another workload's ControllerRevisions.
    pub fn revisions<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a StoredRevision> + use<'a> {
        let Meta { namespace, name, .. } = &workload.meta;
        let kind = workload.shape().revision_kind.unwrap_or(Kind::ControllerRevision);
        // The controllers cut a long name short to make room for the hash.
        let prefix = match name.get(..220) {
            Some(start) => start.into(),
            None => name.clone() + "-",
        };
        (self.starting_with(kind, namespace.clone(), prefix))
            .filter_map(StoredRevision::within)
            .filter(move |revision| revision.owner.known_kind() == Some(workload.kind) && revision.owner.name == name)
    }

    fn record(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Cached> {
        self.shelves[kind as usize].get(&(namespace.into(), name.into())).map(Arc::as_ref)
    }

    fn starting_with(&self, kind: Kind, namespace: Text, prefix: Text) -> impl Iterator<Item = &Cached> {
        let (shelf, start) = (&self.shelves[kind as usize], (namespace.clone(), prefix.clone()));
        let is_wanted = move |key: &(Text, Text)| key.0 == namespace && key.1.starts_with(prefix.as_str());
        // Most namespaces have none of a kind, and one lookup costs far less than setting up a range.
        let has_any = shelf.get_next(&start).is_some_and(|(key, _)| is_wanted(key));
        let from_start = has_any.then(|| shelf.range(start..)).into_iter().flatten();
        from_start.take_while(move |(key, _)| is_wanted(key)).map(|(_, record)| record.as_ref())
    }

    pub(super) fn keys(&self, kind: Kind) -> impl Iterator<Item = Key> {
        self.shelves[kind as usize].keys().map(move |(namespace, name)| Key::new(kind, namespace, name))
    }

    pub(super) fn set(&mut self, key: Key, record: Option<Cached>) {
        let (shelf, key) = (&mut self.shelves[key.kind as usize], (key.namespace, key.name));
        // A relist brings every workload again; keeping the old copy keeps it shared with older snapshots.
        match (record, shelf.get(&key).map(Arc::as_ref)) {
            (Some(Cached::Workload(new)), Some(Cached::Workload(old))) if new == *old => {}
            (Some(Cached::ReplicaSet(new)), Some(Cached::ReplicaSet(old))) if new == *old => {}
            (Some(record), _) => drop(shelf.insert(key, Arc::new(record))),
            (None, _) => drop(shelf.remove(&key)),
        }
    }
}

fn as_workload(record: &Cached) -> Option<&StoredWorkload> {
    if let Cached::Workload(workload) = record { Some(workload) } else { None }
}
