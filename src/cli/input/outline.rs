//! Finds a large piece's kind and counts its values without building them, which can take 100 times the text's size.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Parser};

use super::type_meta::TypeMeta;
use crate::model::Text;

/// `None` unless the text is well formed, and is one object with no `items`.
pub fn json_types(text: &str) -> Option<TypeMeta> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Head {
        api_version: Option<Text>,
        kind: Option<Text>,
        items: Option<IgnoredAny>,
    }
    let head: Head = serde_json::from_str(text).ok()?;
    if head.items.is_some() {
        return None;
    }
    Some(TypeMeta { api_version: head.api_version.unwrap_or_default(), kind: head.kind.unwrap_or_default() })
}

/// The `metadata.name` of an object.
pub fn json_name(text: &str) -> Option<Text> {
    #[derive(Deserialize)]
    struct KindOnly {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: Text,
    }
    let object: KindOnly = serde_json::from_str(text).ok()?;
    Some(object.metadata.name)
}

/// As [`json_types`]. A List's item still has its dash, so the object may stand alone in a sequence.
pub fn yaml_types(text: &str) -> Option<TypeMeta> {
    let mut found: Option<TypeMeta> = None;
    // This counts the open maps and lists. The object itself is at depth 1.
    let mut depth = 0usize;
    let mut key: Option<String> = None;
    for event in Parser::new_from_str(text) {
        let (event, _) = event.ok()?;
        let (scalar, opens) = match &event {
            Event::Scalar(scalar, ..) => (Some(scalar.as_ref()), false),
            Event::Alias(_) => (None, false),
            Event::MappingStart(..) | Event::SequenceStart(..) => (None, true),
            Event::MappingEnd | Event::SequenceEnd => {
                depth = depth.saturating_sub(1);
                continue;
            }
            _ => continue,
        };
        match (depth, &mut found) {
            (0, None) if matches!(event, Event::SequenceStart(..)) => continue,
            (0, None) if opens => found = Some(TypeMeta::default()),
            // The text is a bare scalar, or has a second object.
            (0, _) => return None,
            // Keys and values alternate in the object.
            (1, Some(types)) => match key.take().as_deref() {
                None => key = Some(scalar?.into()),
                Some("apiVersion") => types.api_version = scalar?.into(),
                Some("kind") => types.kind = scalar?.into(),
                // A merge key can bring in any field.
                Some("items" | "<<") => return None,
                Some(_) => {}
            },
            _ => {}
        }
        if opens {
            depth += 1;
        }
    }
    found
}

/// Keys count too, as they do in the YAML parser's limit.
pub fn count_json_values(text: &str) -> usize {
    let mut count = 1;
    let mut is_in_string = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => {
                // The escaped character cannot end the string.
                bytes.next();
            }
            b'{' | b'[' | b':' | b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}
