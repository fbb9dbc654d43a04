//! The OpenAPI schemas of the kinds that people write, as k8s-openapi has them.

use std::sync::LazyLock;

use k8s_openapi::Resource;
use k8s_openapi::api::{apps, autoscaling, batch, core, node, policy, scheduling, storage};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::model::kind::Kind;

struct KindSchema {
    kind: &'static str,
    api_version: &'static str,
    /// It is built on first use, so the server never builds one.
    schema: LazyLock<Value>,
}

/// A kind is left out if people do not write it, or if a misspelt field in it changes no verdict.
/// The preferred version of a kind comes first.
static SCHEMAS: [KindSchema; 18] = [
    KindSchema::of::<apps::v1::Deployment>(),
    KindSchema::of::<apps::v1::StatefulSet>(),
    KindSchema::of::<apps::v1::DaemonSet>(),
    KindSchema::of::<batch::v1::Job>(),
    KindSchema::of::<batch::v1::CronJob>(),
    KindSchema::of::<core::v1::Pod>(),
    KindSchema::of::<core::v1::Namespace>(),
    KindSchema::of::<core::v1::Node>(),
    KindSchema::of::<core::v1::LimitRange>(),
    KindSchema::of::<core::v1::ResourceQuota>(),
    KindSchema::of::<core::v1::PersistentVolumeClaim>(),
    KindSchema::of::<core::v1::PersistentVolume>(),
    KindSchema::of::<storage::v1::StorageClass>(),
    KindSchema::of::<scheduling::v1::PriorityClass>(),
    KindSchema::of::<node::v1::RuntimeClass>(),
    KindSchema::of::<policy::v1::PodDisruptionBudget>(),
    KindSchema::of::<autoscaling::v2::HorizontalPodAutoscaler>(),
    KindSchema::of::<autoscaling::v1::HorizontalPodAutoscaler>(),
];

impl KindSchema {
    const fn of<T: Resource + JsonSchema>() -> KindSchema {
        KindSchema { kind: T::KIND, api_version: T::API_VERSION, schema: LazyLock::new(generate::<T>) }
    }
}

/// Nested types are written in place, so that a walk has no `$ref` to follow.
fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    T::json_schema(&mut settings.into_generator()).to_value()
}

/// The schema of this version of the kind, or else that of its preferred version.
pub fn of_kind(kind: Kind, api_version: &str) -> Option<&'static Value> {
    let versions = || SCHEMAS.iter().filter(|known| known.kind == kind.name());
    let found = versions().find(|known| known.api_version == api_version).or_else(|| versions().next())?;
    Some(&found.schema)
}
