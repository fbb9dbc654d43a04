//! Fingerprints that tell whether two pod templates are the same, before or after the API server's defaulting.
//!
//! Snapshots store them, so what goes into one is part of the snapshot format.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::str::FromStr;

use ring::digest::{Context, SHA256};
use serde::Deserialize;
use serde_json::Value;

use crate::json::holds_labels;
use crate::model::labels::POD_TEMPLATE_HASH;
use crate::model::meta::RESTARTED_AT;
use crate::model::quantity::Quantity;
use crate::model::workload::rules::Field;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(u128);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        let mut context = Context::new(&SHA256);
        context.update(bytes);
        Digest::finish(context)
    }

    /// Of all in a pod template but its placement rules and its restart stamp, which are compared as they are.
    pub fn of_template(template: &Value) -> Digest {
        let mut hasher = Hasher(Context::new(&SHA256));
        // Hashing cannot fail.
        Lines::new(&mut hasher).write_all(template).ok();
        Digest::finish(hasher.0)
    }

    fn finish(context: Context) -> Digest {
        Digest(context.finish().as_ref().iter().take(16).fold(0, |sum, byte| sum << 8 | u128::from(*byte)))
    }
}

struct Hasher(Context);

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One line for each value that is not a default.
struct Lines<'a, W: Write> {
    text: BufWriter<W>,
    path: Vec<&'a str>,
    /// How much of `path` an earlier line gave. Repeating it would cost a long key's length for every value under it.
    given: usize,
}

impl<'a, W: Write> Lines<'a, W> {
    fn new(text: W) -> Self {
        Lines { text: BufWriter::with_capacity(1024, text), path: Vec::new(), given: 0 }
    }

    fn write_all(mut self, template: &'a Value) -> io::Result<()> {
        self.write(template, &Value::Null)?;
        self.text.flush()
    }

    fn write(&mut self, value: &'a Value, parent: &Value) -> io::Result<()> {
        match value {
            _ if is_left_out(&self.path) => {}
            Value::Null => {}
            Value::Object(map) => {
                for (key, field) in map {
                    self.path.push(key);
                    self.write(field, value)?;
                    self.path.pop();
                    self.given = self.given.min(self.path.len());
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.text.write_all(b"-\n")?;
                    self.write(item, value)?;
                }
            }
            _ if is_default(&self.path, value, parent) => {}
            _ => {
                let given = std::mem::replace(&mut self.given, self.path.len());
                let keys = &spelling(&self.path)[given..];
                match holds_quantity(&self.path).then(|| Quantity::deserialize(value).ok()).flatten() {
                    Some(quantity) => serde_json::to_writer(&mut self.text, &(given, keys, quantity))?,
                    None => serde_json::to_writer(&mut self.text, &(given, keys, value))?,
                }
            }
        }
        Ok(())
    }
}

/// The API server fills each of the two names of the service account from the other.
fn spelling<'a>(path: &'a [&'a str]) -> &'a [&'a str] {
    if path == ["spec", "serviceAccount"] { &["spec", "serviceAccountName"] } else { path }
}

fn is_left_out(path: &[&str]) -> bool {
    match path {
        ["metadata", "labels", POD_TEMPLATE_HASH] | ["metadata", "annotations", RESTARTED_AT] => true,
        // The API server adds these to a Job.
        ["metadata", "labels", key] => {
            matches!(key.trim_start_matches("batch.kubernetes.io/"), "controller-uid" | "job-name")
        }
        ["spec", rest @ ..] => Field::ALL.iter().any(|field| field.path() == rest),
        _ => false,
    }
}

fn holds_quantity(path: &[&str]) -> bool {
    matches!(path, [.., "requests" | "limits" | "overhead", _] | [.., "sizeLimit" | "divisor"])
}

fn is_default(path: &[&str], value: &Value, parent: &Value) -> bool {
    let is_number = |default: i64| value.as_i64() == Some(default);
    match path {
        [.., map, _] if holds_labels(map) => false,
        _ if value == "" => true,
        ["spec", "serviceAccount"] => parent["serviceAccountName"].as_str().is_some_and(|name| !name.is_empty()),
        ["spec", "restartPolicy"] => value == "Always",
        ["spec", "dnsPolicy"] => value == "ClusterFirst",
        ["spec", "schedulerName"] => value == "default-scheduler",
        ["spec", "terminationGracePeriodSeconds"] => is_number(30),
        [.., "terminationMessagePath"] => value == "/dev/termination-log",
        [.., "terminationMessagePolicy"] => value == "File",
        [.., "imagePullPolicy"] => value == default_pull_policy(&parent["image"]),
        [.., "image", "pullPolicy"] => value == default_pull_policy(&parent["reference"]),
        [.., "ports", "protocol"] => value == "TCP",
        [.., "httpGet", "path"] => value == "/",
        [.., "httpGet", "scheme"] => value == "HTTP",
        [.., "fieldRef", "apiVersion"] => value == "v1",
        [.., "volumeMode"] => value == "Filesystem",
        [.., "timeoutSeconds" | "successThreshold"] => is_number(1) || is_number(0),
        [.., "periodSeconds"] => is_number(10) || is_number(0),
        [.., "failureThreshold"] => is_number(3) || is_number(0),
        [.., "initialDelaySeconds" | "hostPort"] => is_number(0),
        [.., "defaultMode"] => is_number(0o644),
        [.., "expirationSeconds"] => is_number(3600),
        [.., "divisor"] => value == "0",
        [.., "readOnly" | "hostNetwork" | "hostPID" | "hostIPC" | "stdin" | "stdinOnce" | "tty"] => value == false,
        _ => false,
    }
}

fn default_pull_policy(image: &Value) -> &'static str {
    let image = image.as_str().unwrap_or_default();
    let (name, pinned) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if !pinned => "Always",
        _ => "IfNotPresent",
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for Digest {
    type Err = std::num::ParseIntError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(hex, 16).map(Digest)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(container: Value) -> Value {
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"serviceAccountName": "a", "containers": [container]}})
    }

    #[test]
    fn defaults_and_placement_rules_do_not_count() {
        let typed = template(json!({"image": "web:1", "resources": {"requests": {"cpu": 0.5}}}));
        let mut stored = template(json!({
            "image": "web:1", "imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "File",
            "resources": {"requests": {"cpu": "500m"}},
        }));
        stored["spec"]["serviceAccount"] = json!("a");
        stored["spec"]["securityContext"] = json!({});
        stored["spec"]["tolerations"] = json!([{"key": "spot"}]);
        assert_eq!(Digest::of_template(&typed), Digest::of_template(&stored));
    }

    #[test]
    fn a_long_key_is_hashed_once_however_many_values_it_holds() {
        let (template, mut text) = (json!({"k".repeat(10_000): vec![1; 1000]}), Vec::new());
        Lines::new(&mut text).write_all(&template).unwrap();
        assert!(text.len() < 2 * template.to_string().len(), "{}", text.len());
    }

    #[test]
    fn any_other_difference_counts() {
        let digests = [
            json!({"image": "web:1"}),
            json!({"image": "web:2"}),
            json!({"image": "web:1", "imagePullPolicy": "Always"}),
            json!({"image": "web:1", "args": ["a", "b"]}),
            json!({"image": "web:1", "args": ["b", "a"]}),
            json!({"image": "web:1", "args": ["a", "", "b"]}),
            json!({"image": "web:1", "securityContext": {"privileged": false}}),
        ]
        .map(|container| Digest::of_template(&template(container)).to_string());
        assert_eq!(digests.iter().collect::<std::collections::BTreeSet<_>>().len(), digests.len());
    }
}
