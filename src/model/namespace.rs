//! Namespaces.

use crate::model::Text;
use crate::model::labels::Labels;
use crate::model::meta::{Annotations, Meta, STRICT_LABEL};

/// What Berth keeps of a Namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub name: Text,
    pub labels: Labels,
    /// Berth's own, and those of the in-tree admission plugins.
    pub annotations: Annotations,
}

impl Namespace {
    /// As a new namespace of that name would be.
    pub fn named(name: &str) -> Namespace {
        Meta { name: name.into(), ..Meta::default() }.into()
    }

    pub fn is_strict(&self) -> bool {
        self.labels.get(STRICT_LABEL) == Some("true")
    }
}

impl From<Meta> for Namespace {
    fn from(mut meta: Meta) -> Self {
        meta.redact();
        let labels = meta.labels.with(crate::model::labels::NAMESPACE_NAME, &meta.name);
        Namespace { name: meta.name, labels, annotations: meta.annotations.unwrap_or_default() }
    }
}
