//! The controller of a pod or of a workload.

use std::fmt;

use super::shape::WorkloadShape;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::Labels;
use crate::model::meta::OwnerReference;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    Known(Kind),
    /// Its kind and group, as in `CloneSet.apps.kruise.io`. Its pods are no orphans for another workload to adopt.
    Other(Box<str>),
}

impl Owner {
    pub fn new(kind: Kind, name: &str) -> Owner {
        Owner { kind: OwnerKind::Known(kind), name: name.into() }
    }

    /// The one of `references` that is the controller.
    pub fn among(references: &[OwnerReference]) -> Option<Owner> {
        let OwnerReference { api_version, kind, name, .. } = references.iter().find(|owner| owner.controller)?;
        let kind = match (Kind::of(api_version, kind), api_version.split_once('/')) {
            (Some(known), _) => OwnerKind::Known(known),
            (None, Some((group, _))) => OwnerKind::Other(format!("{kind}.{group}").into()),
            (None, None) => OwnerKind::Other(kind.as_str().into()),
        };
        Some(Owner { kind, name: name.clone() })
    }

    pub fn known_kind(&self) -> Option<Kind> {
        match self.kind {
            OwnerKind::Known(kind) => Some(kind),
            OwnerKind::Other(_) => None,
        }
    }

    /// The kind and name of the workload whose pod has this owner and these labels.
    /// A ReplicaSet's name can be cut short, and then only the start of its Deployment's name is given.
    pub fn workload(&self, pod_labels: &Labels) -> Option<(Kind, &str)> {
        let kind = self.known_kind()?;
        let shape = WorkloadShape::ALL.iter().find(|shape| shape.pod_owner == kind)?;
        if !shape.has_replica_sets() {
            return Some((shape.kind, &self.name));
        }
        let hash = pod_labels.get(shape.revision_label)?;
        Some((shape.kind, self.name.strip_suffix(hash)?.strip_suffix('-')?))
    }
}

impl fmt::Display for OwnerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            OwnerKind::Known(kind) => kind.fmt(f),
            OwnerKind::Other(kind) => f.write_str(kind),
        }
    }
}
