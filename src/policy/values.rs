//! The small grammars of annotation values.

use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;

use super::Apart;
use crate::model::labels::Labels;
use crate::model::pod::validate;
use crate::model::selector_syntax::{items, label_key};
use crate::text::{nearest, quoted};

fn bare(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == ',')
}

pub fn keyword<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let (word, names) = (bare(text), || choices.iter().map(|(name, _)| *name));
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, choice)| *choice).ok_or_else(|| {
        match nearest(word, names()) {
            Some(name) => format!("unknown value {}; did you mean {name}?", quoted(word)),
            None => format!("unknown value {}; use {}", quoted(word), names().collect::<Vec<_>>().join(", ")),
        }
    })
}

/// `hostname=required,zone`
pub fn apart(text: &str) -> Result<Vec<Apart>, String> {
    let mut keys: Vec<Apart> = Vec::new();
    for item in items(text) {
        let (key, strength) = item.split_once('=').unwrap_or((item, "preferred"));
        let within = |problem: String| format!("in {}: {problem}", quoted(item));
        let required = keyword(strength, &[("required", true), ("preferred", false)]).map_err(within)?;
        let key = label_key(key.trim()).map_err(within)?;
        if ["required", "preferred", "true", "false"].iter().any(|word| word.eq_ignore_ascii_case(key)) {
            return Err(within("a node label belongs here".into()));
        }
        match keys.iter().find(|known| known.key == key) {
            Some(known) if known.required != required => {
                return Err(within("this key is both required and preferred".into()));
            }
            Some(_) => {}
            None => keys.push(Apart { key: key.into(), required }),
        }
    }
    Ok(keys)
}

/// `key=value` pairs only, with no short names, as the PodNodeSelector plugin reads them.
pub fn equalities(text: &str) -> Result<Labels, String> {
    let pairs = items(text).map(|item| match item.split_once('=') {
        Some((key, value)) => Ok((key.trim(), value.trim())),
        None => Err(format!("in {}: expected key=value", quoted(item))),
    });
    let labels = pairs.collect::<Result<Labels, String>>()?;
    validate::label_map("", &labels).map(|()| labels).map_err(|fault| fault.to_string())
}

/// `90s`, `5m`, `1h30m`, or `off`.
pub fn duration(text: &str) -> Result<Option<Duration>, String> {
    let text = bare(text).to_ascii_lowercase();
    if text == "off" {
        return Ok(None);
    }
    let parsed = text.parse::<SignedDuration>().ok().filter(|span| span.is_positive() && !text.contains(':'));
    parsed
        .map(|span| Some(span.unsigned_abs()))
        .ok_or_else(|| format!("{} is not a time above zero, with a unit", quoted(&text)))
}
