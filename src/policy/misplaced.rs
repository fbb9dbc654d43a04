//! Berth's keys where they have no effect: a label that was meant as an annotation, and the like.

use super::annotations::is_known_key;
use crate::model::meta::{PREFIX, STRICT_LABEL};
use crate::model::namespace::Namespace;
use crate::text::quoted;

/// What to tell the owner of the namespace. Labels can serve others too, so none of this is refused.
pub fn misplaced_labels(namespace: &Namespace) -> Vec<String> {
    let name = &namespace.name;
    let has_opted_in = namespace.annotations.keys().any(|key| key.starts_with(PREFIX));
    let mut messages = Vec::new();
    for (key, value) in namespace.labels.iter() {
        if is_known_key(key) && !namespace.annotations.contains_key(key) {
            messages.push(format!(
                "namespace {name} has {key} as a label, which has no effect. Run: kubectl annotate namespace {name} {key}={value}"
            ));
        } else if key == STRICT_LABEL && !["true", "false"].contains(&value) {
            let value = quoted(value);
            messages.push(format!("namespace {name} is not strict: its label {key} is {value}, and only true counts."));
        } else if key == STRICT_LABEL && value == "true" && !has_opted_in {
            messages.push(format!(
                "namespace {name} has the label {key} but no {PREFIX} annotation, so its Pods depend on Berth and gain nothing."
            ));
        }
    }
    messages
}
