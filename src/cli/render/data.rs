//! JSON, YAML and diffs, for programs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use diffy::{DiffOptions, PatchFormatter};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use crate::cli::terminal::{self, BAD, BOLD, DIM, GOOD, PLAIN, Page, paint};
use crate::model::Text;
use crate::simulate::Assessment;
use crate::text::is_unprintable;

pub fn print_json(report: &impl Serialize) -> Result<()> {
    Ok(terminal::print_data(&escaped_json(serde_json::to_string_pretty(report)? + "\n"))?)
}

/// How many nodes each group adds, where that is known.
pub fn new_nodes(assessment: &Assessment) -> BTreeMap<Text, Option<u64>> {
    assessment.new_nodes().iter().map(|added| (added.group.name.clone(), added.count)).collect()
}

/// Escapes the characters that would act on a terminal. The JSON keeps its meaning.
pub fn escaped_json(json: String) -> String {
    escaped(json, json_escape)
}

fn json_escape(c: char) -> String {
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

fn yaml_escape(c: char) -> String {
    let code = u32::from(c);
    if code <= 0xffff { format!("\\u{code:04x}") } else { format!("\\U{code:08x}") }
}

/// Line feeds and tabs lay the text out, and do no harm.
fn needs_escape(c: char) -> bool {
    is_unprintable(c) && !matches!(c, '\n' | '\t')
}

/// An escape is valid only between double quotes, so `text` must have no character that needs one anywhere else.
fn escaped(text: String, escape: impl Fn(char) -> String) -> String {
    if !text.contains(needs_escape) {
        return text;
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            safe.push_str(&escape(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Keys are sorted, as kubectl sorts them.
pub fn yaml(object: &Value) -> Result<String> {
    let options = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    let yaml = serde_saphyr::to_string_with_options(&ForKubectl(object), options)?;
    let without_marks = yaml.replace(QUOTE_ME.as_str(), "");
    Ok(escaped(without_marks, yaml_escape))
}

/// Puts text in double quotes if it needs an escape, or starts with white space, which kubectl misreads in a block.
struct ForKubectl<'a>(&'a Value);

impl Serialize for ForKubectl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, field)| (marked(key), ForKubectl(field))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(ForKubectl)),
            Value::String(text) if text.starts_with(char::is_whitespace) || text.contains(needs_escape) => {
                DoubleQuoted(text).serialize(serializer)
            }
            other => other.serialize(serializer),
        }
    }
}

/// serde-saphyr quotes a key only if it must, as when the key contains ": ". This mark is put before a key to force the
/// quotes, and is removed from the output. It is random, so that no input contains it.
static QUOTE_ME: LazyLock<String> = LazyLock::new(|| format!("{:032x}: ", fastrand::u128(..)));

/// YAML writes a long key in another form. One mark for each escape makes the key at least as long as it will be once
/// it is escaped, so serde-saphyr chooses a form that is still valid then.
fn marked(key: &str) -> String {
    QUOTE_ME.repeat(key.matches(needs_escape).count()) + key
}

/// A unified diff of the two objects' YAML.
pub fn diff(page: &mut Page, name: &str, before: &Value, after: &Value) -> Result<()> {
    if before == after {
        return Ok(());
    }
    let (before, after) = (yaml(before)?, yaml(after)?);
    let mut options = DiffOptions::new();
    options.set_original_filename(format!("given/{name}")).set_modified_filename(format!("stored/{name}"));
    let patch = options.create_patch(&before, &after);
    let text = PatchFormatter::new().suppress_blank_empty(false).fmt_patch(&patch).to_string();
    for (index, line) in text.lines().enumerate() {
        let is_file_name = index < 2;
        let style = match line.as_bytes().first() {
            _ if is_file_name => BOLD,
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            Some(b'@') => DIM,
            _ => PLAIN,
        };
        page.line(&paint(style, line));
    }
    Ok(())
}
