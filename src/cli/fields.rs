//! Finds the misspelt and misplaced fields that would silently drop a rule.

mod schema;

use serde_json::Value;

use crate::json::Invalid;
use crate::model::kind::Kind;
use crate::model::workload::rules::{PREFERRED, REQUIRED};
use crate::text::{nearest, shortened};

/// The fields whose contents are checked: those that can change a verdict, and those that lead to them.
#[rustfmt::skip]
const CHECKED: &[&str] = &[
    "metadata", "spec", "template", "jobTemplate", "selector", "strategy", "updateStrategy", "rollingUpdate",
    "containers", "initContainers", "resources", "ports", "limits",
    "volumes", "persistentVolumeClaim", "volumeClaimTemplates",
    "taints", "tolerations", "topologySpreadConstraints",
    "affinity", "nodeAffinity", "podAffinity", "podAntiAffinity", REQUIRED, PREFERRED, "required",
    "nodeSelectorTerms", "preference", "podAffinityTerm",
    "labelSelector", "namespaceSelector", "matchExpressions", "matchFields",
];

/// The exceptions to `CHECKED`, as a kind and a path in it. `[]` stands for any item of a list.
const UNCHECKED: &[(&str, &str)] = &[
    ("Namespace", "spec"),
    ("StorageClass", "metadata"),
    ("PriorityClass", "metadata"),
    ("RuntimeClass", "metadata"),
    ("Job", "spec.selector"),
    ("CronJob", "spec.jobTemplate.spec.selector"),
    ("PersistentVolumeClaim", "spec.selector"),
    ("StatefulSet", "spec.volumeClaimTemplates[].spec.selector"),
];

/// Fields that are often indented wrongly, and where they go.
const HOMES: [(&[&str], &str); 11] = [
    (
        &["affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "priorityClassName", "containers"],
        "in the pod's spec",
    ),
    (&["nodeAffinity", "podAffinity", "podAntiAffinity"], "directly under affinity"),
    (&[REQUIRED, PREFERRED], "directly under nodeAffinity, podAffinity or podAntiAffinity"),
    (&["nodeSelectorTerms"], "directly under nodeAffinity's required rule"),
    (&["matchLabels"], "under a pod label selector; node terms take matchExpressions"),
    (&["matchExpressions"], "under labelSelector, preference or an item of nodeSelectorTerms"),
    (&["labelSelector", "topologyKey"], "in a required term, a podAffinityTerm or a spread constraint"),
    (&["weight", "podAffinityTerm", "preference"], "directly in a preferred term"),
    (&["requests", "limits"], "under resources"),
    (&["cpu", "memory"], "under requests or limits"),
    (&["replicas"], "directly under the workload's spec"),
];

/// Fails on a field that looks like a mistake. Returns the other unknown fields, which may be newer than Berth.
pub fn check(kind: Kind, object: &Value) -> Result<Vec<Invalid>, Invalid> {
    let mut walk = FieldWalk { kind, unknown: Vec::new() };
    if let Some(schema) = schema::of_kind(kind, object["apiVersion"].as_str().unwrap_or_default()) {
        walk.check_map(schema, object, "")?;
    }
    Ok(walk.unknown)
}

/// Whether the API gives this kind's `spec` such a field.
pub fn spec_has(kind: Kind, field: &str) -> bool {
    let schema = schema::of_kind(kind, kind.api_version());
    schema.is_some_and(|schema| schema["properties"]["spec"]["properties"].get(field).is_some())
}

struct FieldWalk {
    kind: Kind,
    unknown: Vec<Invalid>,
}

impl FieldWalk {
    fn check_map(&mut self, schema: &Value, value: &Value, path: &str) -> Result<(), Invalid> {
        // A map with free keys, such as a container's limits, has no names to check.
        let Some(known) = schema["properties"].as_object() else { return Ok(()) };
        if value.is_array() {
            return Err(Invalid::new(path, "this is a list, but a map belongs here; remove the leading \"- \""));
        }
        let Some(fields) = value.as_object() else { return Ok(()) };
        for (key, field) in fields {
            if field.is_null() || key == "apiVersion" || key == "kind" {
                continue;
            }
            let path = Invalid::new(&shortened(key, 64), "").under(path).path;
            if let Some(field_schema) = known.get(key) {
                if self.looks_inside(key, &path) {
                    self.check_field(field_schema, field, &path)?;
                }
                continue;
            }
            let absent: Vec<&str> =
                known.keys().map(String::as_str).filter(|name| !fields.contains_key(*name)).collect();
            if let Some(hint) = hint(key, &absent) {
                return Err(Invalid::new(&path, hint));
            }
            self.unknown.push(Invalid::new(&path, "Berth does not know this field, and leaves it as it is"));
        }
        Ok(())
    }

    fn check_field(&mut self, schema: &Value, value: &Value, path: &str) -> Result<(), Invalid> {
        let Some(item_schema) = schema.get("items") else { return self.check_map(schema, value, path) };
        if value.is_object() {
            return Err(Invalid::new(path, "this is a map, but a list belongs here; start each item with \"- \""));
        }
        let Some(items) = value.as_array() else { return Ok(()) };
        for (index, item) in items.iter().enumerate() {
            self.check_map(item_schema, item, &format!("{path}[{index}]"))?;
        }
        Ok(())
    }

    fn looks_inside(&self, key: &str, path: &str) -> bool {
        if !CHECKED.contains(&key) {
            return false;
        }
        let without_indexes = path.replace(|c: char| c.is_ascii_digit(), "");
        !UNCHECKED.contains(&(self.kind.name(), &without_indexes))
    }
}

/// What the author probably meant by an unknown key. `absent` are the known fields that the map does not have.
fn hint(key: &str, absent: &[&str]) -> Option<String> {
    // A volume's node affinity has the short name.
    if key == REQUIRED && absent.contains(&"required") {
        return Some("unknown field; did you mean required?".into());
    }
    if let Some((_, home)) = HOMES.iter().find(|(keys, _)| keys.contains(&key)) {
        return Some(format!("unknown field here; it belongs {home}"));
    }
    // People shorten and reword these two long names in more ways than an edit distance finds.
    let with_same_start =
        [REQUIRED, PREFERRED].into_iter().find(|name| absent.contains(name) && key.starts_with(&name[..7]));
    let meant = nearest(key, absent.iter().copied()).or(with_same_start)?;
    Some(format!("unknown field; did you mean {meant}?"))
}

#[cfg(test)]
mod tests;
