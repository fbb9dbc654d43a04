//! The two ConfigMaps with which `berth snapshot` describes its List. As items they survive tools that convert the
//! file, and a reader that does not know them ignores them.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::json::Invalid;
use crate::model::Text;
use crate::model::kind::{Kind, Reach};
use crate::model::version::Version;
use crate::policy::Settings;
use crate::snapshot::Coverage;
use crate::text::quoted;

pub(super) const HEADER: &str = "berth-snapshot";
/// It closes the List, because what was forbidden is known only once every list has ended.
pub(super) const TRAILER: &str = "berth-snapshot-coverage";
const FORMAT: &str = "1";
const TRUSTED_NAMESPACES: &str = "clusterAutoscalerNamespaces";

const COVERAGE_NAMES: [(Coverage, &str); 4] = [
    (Coverage::Complete, "Complete"),
    (Coverage::NotInstalled, "NotInstalled"),
    (Coverage::Omitted, "Omitted"),
    (Coverage::Unreadable, "Unreadable"),
];

/// What a snapshot holds if its header announces no trailer.
pub(super) const FIRST_RELEASE_KINDS: [&str; 19] = [
    "Namespace",
    "Node",
    "Pod",
    "LimitRange",
    "ResourceQuota",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Service",
    "StorageClass",
    "PriorityClass",
    "RuntimeClass",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "ReplicaSet",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
];

/// The first item.
pub(super) struct Header {
    pub version: Version,
    pub taken_at: Option<Timestamp>,
    pub has_trailer: bool,
}

impl Header {
    pub fn decode(json: &str) -> Result<Header, Invalid> {
        let data = data_of(json);
        let format = text_of(&data["format"]);
        if format != FORMAT {
            let problem = format!("this Berth reads format {FORMAT}, not {}; take a new snapshot", quoted(&format));
            return Err(Invalid::new("data.format", problem));
        }
        let version = text_of(&data["kubernetesVersion"]).parse::<Version>();
        let taken_at = data.get("takenAt").map(|time| text_of(time).parse::<Timestamp>()).transpose();
        Ok(Header {
            version: version.map_err(|error| Invalid::new("data.kubernetesVersion", error.to_string()))?,
            taken_at: taken_at.map_err(|_| Invalid::new("data.takenAt", "write a time as 2026-03-02T09:15:07Z"))?,
            has_trailer: data["coverage"] == TRAILER,
        })
    }
}

pub(super) fn header(version: Version, taken_at: Option<Timestamp>) -> Value {
    let mut data = json!({"format": FORMAT, "kubernetesVersion": version.to_string(), "coverage": TRAILER});
    if let Some(time) = taken_at {
        data["takenAt"] = format!("{time:.0}").into();
    }
    config_map(HEADER, data)
}

/// The last item of a saved List.
pub fn trailer(coverage: &BTreeMap<Kind, Coverage>, settings: &Settings) -> Value {
    let mut data = Map::new();
    for (kind, coverage) in coverage {
        let name = COVERAGE_NAMES.iter().find(|(known, _)| known == coverage).map(|(_, name)| *name);
        data.insert(kind.name().into(), name.into());
    }
    data.insert(TRUSTED_NAMESPACES.into(), settings.autoscaler_namespaces.join(",").into());
    config_map(TRAILER, data.into())
}

/// The coverage that a trailer records. It passes over kinds that only a later Berth knows.
pub(super) fn decode_trailer(json: &str, settings: &Settings) -> Result<BTreeMap<Kind, Coverage>, Invalid> {
    let data = data_of(json);
    let listed: Vec<Text> = text_of(&data[TRUSTED_NAMESPACES]).split(',').map(Text::from).collect();
    let has_every_trusted_namespace = settings.autoscaler_namespaces.iter().all(|name| listed.contains(name));
    let mut recorded = BTreeMap::new();
    for kind in Kind::ALL {
        let Some(given) = data.get(kind.name()) else { continue };
        let Some((mut coverage, _)) = COVERAGE_NAMES.into_iter().find(|(_, name)| given == name) else {
            return Err(Invalid::new(&format!("data.{kind}"), "use Complete, NotInstalled, Omitted or Unreadable"));
        };
        if matches!(kind.reach(), Reach::Named(_)) && coverage == Coverage::Complete && !has_every_trusted_namespace {
            coverage = Coverage::Omitted;
        }
        recorded.insert(*kind, coverage);
    }
    Ok(recorded)
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn data_of(config_map: &str) -> Value {
    serde_json::from_str::<Value>(config_map).unwrap_or_default()["data"].clone()
}

/// A conversion to YAML can turn `"1"` into a number.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
