//! Gives a fault its line and its fix.

use serde_saphyr::granit_parser::{Event, Parser};

use crate::json::Invalid;

/// The line of the field at `wanted`, or of its nearest parent. JSON is YAML too.
pub fn line_of(text: &str, wanted: &str) -> usize {
    enum Open {
        Map { key: Option<String> },
        List { length: usize },
    }
    let leads_there = |path: &str| {
        path.is_empty() || wanted.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let mut open: Vec<(String, Open)> = Vec::new();
    let mut best: Option<(usize, usize)> = None;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (opened, scalar) = match &event {
            Event::MappingStart(..) => (Some(Open::Map { key: None }), ""),
            Event::SequenceStart(..) => (Some(Open::List { length: 0 }), ""),
            Event::Scalar(scalar, ..) => (None, scalar.as_ref()),
            Event::Alias(_) => (None, ""),
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let path = match open.last_mut() {
            None => String::new(),
            Some((parent, Open::List { length })) => format!("{parent}[{}]", std::mem::replace(length, *length + 1)),
            Some((parent, Open::Map { key })) => {
                key.take().unwrap_or_else(|| key.insert(Invalid::new(scalar, "").under(parent).path).clone())
            }
        };
        if leads_there(&path) && best.is_none_or(|(length, _)| path.len() > length) {
            best = Some((path.len(), span.start.line()));
        }
        open.extend(opened.map(|opened| (path, opened)));
    }
    best.map_or(1, |(_, line)| line)
}

/// Turns serde's words for the commonest YAML slips into what to do about them.
pub fn with_fix(fault: Invalid) -> Invalid {
    let Some((found, expected)) =
        fault.problem.strip_prefix("invalid type: ").and_then(|p| p.split_once(", expected "))
    else {
        return fault;
    };
    let problem = match (found.split('`').next().unwrap_or_default().trim(), expected) {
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
