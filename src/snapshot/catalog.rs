//! Every object but nodes and pods, by kind, namespace and name.

use std::sync::Arc;

use imbl::OrdMap;

use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::model::object::{Cataloged, Key, Record};
use crate::model::stored::{StoredRevision, StoredWorkload};
use crate::model::workload::Workload;

type Shelf = OrdMap<(Text, Text), Arc<Record>>;

#[derive(Clone, Default)]
pub struct Catalog {
    shelves: [Shelf; Kind::ALL.len()],
    /// The kinds that it lacked before objects from elsewhere were added.
    unsaved: [bool; Kind::ALL.len()],
}

impl Catalog {
    pub fn count(&self, kind: Kind) -> usize {
        self.shelves[kind as usize].len()
    }

    /// It may have come from a file that left this kind out. Every real cluster has two built-in PriorityClasses.
    pub fn may_lack(&self, kind: Kind) -> bool {
        self.unsaved[kind as usize] || self.count(Kind::PriorityClass) + self.count(kind) == 0
    }

    pub(super) fn remember_unsaved_kinds(&mut self) {
        Kind::ALL.iter().for_each(|kind| self.unsaved[*kind as usize] = self.may_lack(*kind));
    }

    /// `namespace` is empty for a kind without namespaces.
    pub fn get<T: Cataloged>(&self, namespace: &str, name: &str) -> Option<&T> {
        T::within(self.record(T::KIND, namespace, name)?)
    }

    /// In name order. `namespace` is empty for a kind without namespaces.
    pub fn within<'a, T: Cataloged + 'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.starting_with(T::KIND, namespace.into(), Text::default()).filter_map(T::within)
    }

    pub fn workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<&StoredWorkload> {
        as_workload(self.record(kind, namespace, name)?)
    }

    /// The workloads of one namespace or of all, by kind, namespace and name.
    pub fn workloads<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = &'a StoredWorkload> {
        Kind::WORKLOADS.iter().flat_map(move |kind| {
            let from = (Text::from(namespace.unwrap_or_default()), Text::default());
            (self.shelves[*kind as usize].range(from..))
                .take_while(move |((home, _), _)| namespace.is_none_or(|only| home == only))
                .filter_map(|(_, record)| as_workload(record))
        })
    }

    /// A Deployment's ReplicaSets, or another workload's ControllerRevisions.
    pub fn revisions<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a StoredRevision> + use<'a> {
        let Meta { namespace, name, .. } = &workload.meta;
        let kind = if workload.kind == Kind::Deployment { Kind::ReplicaSet } else { Kind::ControllerRevision };
        // The controllers cut a long name short to make room for the hash.
        let prefix = match name.get(..220) {
            Some(start) => start.into(),
            None => name.clone() + "-",
        };
        (self.starting_with(kind, namespace.clone(), prefix))
            .filter_map(StoredRevision::within)
            .filter(move |revision| revision.owner.0 == workload.kind && revision.owner.1 == name)
    }

    fn record(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Record> {
        self.shelves[kind as usize].get(&(namespace.into(), name.into())).map(Arc::as_ref)
    }

    fn starting_with(&self, kind: Kind, namespace: Text, prefix: Text) -> impl Iterator<Item = &Record> {
        (self.shelves[kind as usize].range((namespace.clone(), prefix.clone())..))
            .take_while(move |((home, name), _)| *home == namespace && name.starts_with(prefix.as_str()))
            .map(|(_, record)| record.as_ref())
    }

    pub(super) fn keys(&self, kind: Kind) -> impl Iterator<Item = Key> {
        self.shelves[kind as usize].keys().map(move |(namespace, name)| Key::new(kind, namespace, name))
    }

    pub(super) fn set(&mut self, key: Key, record: Option<Record>) {
        let (shelf, key) = (&mut self.shelves[key.kind as usize], (key.namespace, key.name));
        // A relist brings every workload again; keeping the old copy keeps it shared with older snapshots.
        match (record, shelf.get(&key).map(Arc::as_ref)) {
            (Some(Record::Workload(new)), Some(Record::Workload(old))) if new == *old => {}
            (Some(Record::ReplicaSet(new)), Some(Record::ReplicaSet(old))) if new == *old => {}
            (Some(record), _) => drop(shelf.insert(key, Arc::new(record))),
            (None, _) => drop(shelf.remove(&key)),
        }
    }
}

fn as_workload(record: &Record) -> Option<&StoredWorkload> {
    if let Record::Workload(workload) = record { Some(workload) } else { None }
}
