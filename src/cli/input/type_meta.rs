//! The `apiVersion` and `kind` of an object.

use serde::Deserialize;

use crate::model::Text;

/// A field that is missing or null is empty.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "GivenTypeMeta")]
pub struct TypeMeta {
    pub api_version: Text,
    pub kind: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
struct GivenTypeMeta {
    api_version: Option<Text>,
    kind: Option<Text>,
}

impl From<GivenTypeMeta> for TypeMeta {
    fn from(given: GivenTypeMeta) -> TypeMeta {
        TypeMeta { api_version: given.api_version.unwrap_or_default(), kind: given.kind.unwrap_or_default() }
    }
}

impl TypeMeta {
    pub fn is_list(&self) -> bool {
        self.kind.ends_with("List")
    }

    /// Takes a missing kind from the list, since the API server leaves it out of the items of a PodList and the like.
    pub fn or_item_of(self, list: Option<&TypeMeta>) -> TypeMeta {
        match list {
            Some(list) if self.kind.is_empty() => {
                let kind = list.kind.strip_suffix("List").unwrap_or_default();
                TypeMeta { api_version: list.api_version.clone(), kind: kind.into() }
            }
            _ => self,
        }
    }
}
