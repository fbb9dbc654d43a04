//! The status that cluster-autoscaler writes to a ConfigMap.

use k8s_openapi::jiff::fmt::strtime;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Text;
use super::meta::{LAST_UPDATED, Meta};
use crate::{json, yaml};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a ConfigMap")]
pub struct StatusConfigMap {
    pub metadata: Meta,
    data: StatusData,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct StatusData {
    status: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AutoscalerStatus {
    /// In Unix seconds.
    pub updated: Option<i64>,
    /// False while it starts, once it has deleted its status, and if that cannot be read.
    pub is_running: bool,
    pub is_healthy: bool,
    pub groups: Vec<GroupStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupStatus {
    pub name: Text,
    pub is_healthy: bool,
    pub is_backed_off: bool,
    pub registered: u64,
    pub ready: u64,
    /// The size asked of the cloud.
    pub target: u64,
    pub max_size: u64,
}

impl From<&StatusConfigMap> for AutoscalerStatus {
    fn from(map: &StatusConfigMap) -> Self {
        let text = &map.data.status;
        // Up to 1.29 the status is prose.
        let status = match text.strip_prefix("Cluster-autoscaler status at ") {
            Some(prose) => from_prose(prose),
            None => yaml::parse(text).unwrap_or_default(),
        };
        let group = |group: &Value| {
            let (health, nodes) = (&group["health"], &group["health"]["nodeCounts"]["registered"]);
            let count = |count: &Value| count.as_u64().unwrap_or(0);
            GroupStatus {
                name: group["name"].as_str().map_or_else(|| group["name"].to_string().into(), Text::from),
                is_healthy: health["status"] == "Healthy",
                is_backed_off: group["scaleUp"]["status"] == "Backoff",
                registered: count(&nodes["total"]),
                ready: count(&nodes["ready"]),
                target: count(&health["cloudProviderTarget"]),
                max_size: count(&health["maxSize"]),
            }
        };
        AutoscalerStatus {
            updated: map.metadata.annotation(LAST_UPDATED).or(status["time"].as_str()).and_then(go_time),
            is_running: status["autoscalerStatus"] == "Running",
            is_healthy: status["clusterWide"]["health"]["status"] == "Healthy",
            groups: json::items(&status["nodeGroups"]).iter().map(group).collect(),
        }
    }
}

/// Reads `2026-03-02 09:15:07.41 +0000 UTC`, and whatever follows it.
fn go_time(text: &str) -> Option<i64> {
    let (time, _) = strtime::BrokenDownTime::parse_prefix("%Y-%m-%d %H:%M:%S%.f %z", text).ok()?;
    Some(time.to_timestamp().ok()?.as_second())
}

/// The prose, from its time onwards, in the shape of the YAML.
/// It mirrors `GetReadableString` in clusterstate/api/utils.go.
fn from_prose(text: &str) -> Value {
    let mut status = json!({});
    let mut groups: Vec<Value> = Vec::new();
    for (label, rest) in text.lines().filter_map(|line| line.trim().split_once(':')) {
        let word = rest.split_whitespace().next().unwrap_or_default();
        let number = |name: &str| {
            let mut pairs = rest.split([' ', '(', ')', ',']).filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).and_then(|(_, value)| value.parse::<u64>().ok())
        };
        match (label, groups.last_mut()) {
            ("Name", _) => groups.push(json!({"name": rest.trim()})),
            ("Health", None) => {
                status = json!({"autoscalerStatus": "Running", "clusterWide": {"health": {"status": word}}})
            }
            ("Health", Some(group)) => {
                group["health"] = json!({
                    "status": word,
                    "nodeCounts": {"registered": {"total": number("registered"), "ready": number("ready")}},
                    "cloudProviderTarget": number("cloudProviderTarget"),
                    "maxSize": number("maxSize"),
                });
            }
            ("ScaleUp", Some(group)) => group["scaleUp"] = json!({"status": word}),
            _ => {}
        }
    }
    status["time"] = text.lines().next().into();
    status["nodeGroups"] = groups.into();
    status
}

#[cfg(test)]
mod tests;
