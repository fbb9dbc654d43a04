//! Berth's keys where they have no effect: a label that was meant as an annotation, and the like.

use super::annotations::is_known_key;
use crate::model::Text;
use crate::model::meta::{PREFIX, STRICT_LABEL};
use crate::model::namespace::Namespace;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MisplacedLabel {
    MeantAsAnnotation {
        key: Text,
        value: Text,
    },
    /// The strict label has a value that counts as false.
    NotStrict {
        value: Text,
    },
    StrictWithoutPolicy,
}

/// Labels can serve others too, so none of these is refused.
pub fn misplaced_labels(namespace: &Namespace) -> impl Iterator<Item = MisplacedLabel> {
    let has_opted_in = || namespace.annotations.keys().any(|key| key.starts_with(PREFIX));
    namespace.labels.iter().filter_map(move |(key, value)| {
        if is_known_key(key) && !namespace.annotations.contains_key(key) {
            Some(MisplacedLabel::MeantAsAnnotation { key: key.into(), value: value.into() })
        } else if key == STRICT_LABEL && !["true", "false"].contains(&value) {
            Some(MisplacedLabel::NotStrict { value: value.into() })
        } else if key == STRICT_LABEL && value == "true" && !has_opted_in() {
            Some(MisplacedLabel::StrictWithoutPolicy)
        } else {
            None
        }
    })
}
