//! Finds the line of a fault, and says how to fix it.

use serde_saphyr::granit_parser::{Event, Parser};

use crate::json::Invalid;

/// A map or a list that the parser is inside.
enum Collection {
    Map { path: String, value_path: Option<String> },
    List { path: String, length: usize },
}

impl Collection {
    /// The path of the next node in it. A map's key has the same path as its value.
    fn next_path(&mut self, scalar: &str) -> String {
        match self {
            Collection::List { path, length } => {
                let item_path = format!("{path}[{length}]");
                *length += 1;
                item_path
            }
            Collection::Map { path, value_path } => {
                if let Some(value_path) = value_path.take() {
                    return value_path;
                }
                let key_path = Invalid::new(scalar, "").under(path).path;
                *value_path = Some(key_path.clone());
                key_path
            }
        }
    }
}

/// The line of the field at `wanted`, or of its nearest parent. The YAML parser reads JSON too.
pub fn line_of(text: &str, wanted: &str) -> usize {
    let mut open: Vec<Collection> = Vec::new();
    let mut line = 1;
    let mut longest_match = None;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let scalar = match &event {
            Event::Scalar(scalar, ..) => scalar.as_ref(),
            Event::MappingStart(..) | Event::SequenceStart(..) | Event::Alias(_) => "",
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let path = match open.last_mut() {
            Some(parent) => parent.next_path(scalar),
            None => String::new(),
        };
        if leads_to(&path, wanted) && longest_match.is_none_or(|length| path.len() > length) {
            longest_match = Some(path.len());
            line = span.start.line();
        }
        match event {
            Event::MappingStart(..) => open.push(Collection::Map { path, value_path: None }),
            Event::SequenceStart(..) => open.push(Collection::List { path, length: 0 }),
            _ => {}
        }
    }
    line
}

/// Whether `path` is `wanted` or one of its parents.
fn leads_to(path: &str, wanted: &str) -> bool {
    let Some(rest) = wanted.strip_prefix(path) else { return false };
    path.is_empty() || rest.is_empty() || rest.starts_with(['.', '['])
}

/// Rewrites serde's message for the commonest mistakes in YAML, so that it says what to do.
pub fn with_fix(fault: Invalid) -> Invalid {
    let Some(mismatch) = fault.problem.strip_prefix("invalid type: ") else { return fault };
    let Some((found, expected)) = mismatch.split_once(", expected ") else { return fault };
    // Serde puts the value in backticks after its type.
    let found_type = found.split('`').next().unwrap_or_default().trim();
    let problem = match (found_type, expected) {
        ("boolean", "a string") => "YAML reads this as a boolean, but text belongs here; put it in quotes".into(),
        ("integer" | "floating point", "a string") => {
            "YAML reads this as a number, but text belongs here; put it in quotes".into()
        }
        ("sequence", _) => format!("this is a list, but {expected} belongs here"),
        (_, "a sequence") => "a list belongs here; put the value in [ ], or start each item with \"- \"".into(),
        (_, "u32" | "i32" | "i64") => format!("found {found}, but a whole number without quotes belongs here"),
        _ => format!("found {found}, but {expected} belongs here"),
    };
    Invalid { problem, ..fault }
}

/// Names a common cause of a syntax error at this line, where the parser's message does not.
pub fn yaml_advice(text: &str, line: usize) -> Option<&'static str> {
    let text_of = |line: usize| text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    if text_of(line).contains("{{") {
        return Some("render a chart with `helm template` first");
    }
    // The parser reads these two as text, and may fail only a line or two later.
    for suspect in (line.saturating_sub(2)..=line).map(text_of) {
        if suspect.contains('\u{a0}') {
            return Some("replace the no-break space (U+00A0) on or just above this line with a plain space");
        }
        if suspect.trim_start().starts_with("//") {
            return Some("remove the // comment, which neither JSON nor YAML allows");
        }
    }
    None
}
