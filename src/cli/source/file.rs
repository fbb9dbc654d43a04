//! Reads a cluster from a file: a snapshot that Berth saved, or a plain dump.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::saved::{self, FIRST_RELEASE_KINDS, HEADER, Header, TRAILER};
use crate::cli::input::{Fault, Input, RawObject};
use crate::cluster::ObjectRef;
use crate::json::Invalid;
use crate::model::kind::{Kind, Reach};
use crate::policy::Settings;
use crate::snapshot::Coverage;

pub(super) struct ClusterFile {
    input: Input,
    /// `None` for a plain dump.
    pub header: Option<Header>,
}

enum FileItem<T> {
    Decoded(Kind, T),
    Trailer(BTreeMap<Kind, Coverage>),
    Ignored,
}

impl ClusterFile {
    pub fn open(mut input: Input) -> Result<ClusterFile> {
        let decode = |first: &RawObject<'_>| {
            if !is_own_item(first, HEADER) {
                return Ok(None);
            }
            Header::decode(&first.json).map(Some).map_err(|fault| first.locate(&fault))
        };
        let header = input.peek(decode).transpose().map_err(|fault| fault.in_file(input.path()))?.flatten();
        Ok(ClusterFile { input, header })
    }

    /// Hands each object to `take`, and gives the coverage of every kind.
    pub fn read<T: Send>(
        self,
        settings: &Settings,
        decode: impl Fn(Kind, &str) -> Result<T, Invalid> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<BTreeMap<Kind, Coverage>> {
        let path = self.input.path().to_owned();
        let has_trailer = self.header.as_ref().is_some_and(|header| header.has_trailer);
        let mut coverage: BTreeMap<_, _> = Kind::ALL.iter().map(|kind| (*kind, Coverage::Omitted)).collect();
        if self.header.is_some() && !has_trailer {
            coverage
                .extend(FIRST_RELEASE_KINDS.into_iter().filter_map(Kind::named).map(|kind| (kind, Coverage::Complete)));
        }

        let decode_entry = |entry: &RawObject<'_>| {
            if has_trailer && is_own_item(entry, TRAILER) {
                return saved::decode_trailer(&entry.json, settings).map(FileItem::Trailer);
            }
            match entry.kind() {
                Some(kind) if is_read(kind, entry, settings) => Ok(FileItem::Decoded(kind, decode(kind, &entry.json)?)),
                _ => Ok(FileItem::Ignored),
            }
        };
        let mut held = BTreeSet::new();
        self.input.read(decode_entry, |item| {
            match item {
                FileItem::Decoded(kind, object) => {
                    held.insert(kind);
                    take(object)?;
                }
                FileItem::Trailer(recorded) => coverage.extend(recorded),
                FileItem::Ignored => {}
            }
            anyhow::Ok(())
        })?;

        // A cluster whose autoscaler has yet to add a node has none.
        if ![Kind::Node, Kind::NodePool, Kind::ConfigMap].iter().any(|kind| held.contains(kind)) {
            let advice = "make one with `berth snapshot` or `kubectl get ns,nodes,pods -A -o json`";
            bail!(Fault::of_file(&path, format!("this snapshot has no nodes; {advice}")));
        }
        // A file that has some objects of a kind has them all, unless it says that some could not be listed.
        for (kind, coverage) in &mut coverage {
            if held.contains(kind) && *coverage != Coverage::Unreadable {
                *coverage = Coverage::Complete;
            }
        }
        Ok(coverage)
    }
}

/// A ConfigMap from a cluster has a namespace, so none can pass for the header or the trailer.
fn is_own_item(entry: &RawObject<'_>, name: &str) -> bool {
    entry.types.kind == Kind::ConfigMap.name()
        && ObjectRef::of(&entry.json).is_ok_and(|found| found.name == name && found.namespace.is_empty())
}

/// Of a kind that is read by name, a dump can hold any tenant's objects.
fn is_read(kind: Kind, entry: &RawObject<'_>, settings: &Settings) -> bool {
    let Reach::Named(name) = kind.reach() else { return true };
    let Ok(found) = ObjectRef::of(&entry.json) else { return false };
    found.name == name && settings.autoscaler_namespaces.contains(&found.namespace)
}
