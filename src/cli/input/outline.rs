//! What a large piece is, and how much it holds, found without building its values. Those can take 100 times its text.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Parser};

use super::piece::Types;
use crate::model::Text;

/// `None` unless the text is well formed, and is one object with no `items`.
pub fn json_types(text: &str) -> Option<Types> {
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
    Some(Types { api_version: head.api_version.unwrap_or_default(), kind: head.kind.unwrap_or_default() })
}

/// As [`json_types`]. A List's item still has its dash, so the object may stand alone in a sequence.
pub fn yaml_types(text: &str) -> Option<Types> {
    let mut found: Option<Types> = None;
    // How many maps and lists are open, from the object inwards.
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
            (0, None) if opens => found = Some(Types::default()),
            (0, _) => return None,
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
        depth += usize::from(opens);
    }
    found
}

/// Keys count too, as they do in the YAML parser's limit.
pub fn count_json_values(text: &str) -> usize {
    let (mut count, mut is_in_string) = (1, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            b'{' | b'[' | b':' | b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}
