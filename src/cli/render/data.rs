//! JSON, YAML and diffs, for programs.

use std::sync::LazyLock;

use anyhow::Result;
use diffy::{DiffOptions, PatchFormatter};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use crate::cli::terminal::{self, BAD, BOLD, DIM, GOOD, PLAIN, Page, paint};
use crate::text::is_unprintable;

pub fn print_json(report: &impl Serialize) -> Result<()> {
    Ok(terminal::print_data(&escaped_json(serde_json::to_string_pretty(report)? + "\n"))?)
}

/// The same JSON, with nothing in it that acts on a terminal.
pub fn escaped_json(json: String) -> String {
    escaped(json, |c| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect())
}

/// Line feeds and tabs lay the text out, and do no harm.
fn needs_escape(c: char) -> bool {
    is_unprintable(c) && !matches!(c, '\n' | '\t')
}

/// In `text`, such characters must stand only between double quotes, where an escape means the same.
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
    Ok(escaped(yaml.replace(QUOTE_ME.as_str(), ""), |c| match u32::from(c) {
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }))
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

/// The library quotes a key only if it must, as for ": ". This makes it, and is taken out again. It is random so that
/// no input holds it.
static QUOTE_ME: LazyLock<String> = LazyLock::new(|| format!("{:032x}: ", fastrand::u128(..)));

/// One mark for each escape to come, because a long key needs another form.
fn marked(key: &str) -> String {
    QUOTE_ME.repeat(key.matches(needs_escape).count()) + key
}

/// A unified diff of the two objects' YAML.
pub fn diff(page: &mut Page, name: &str, before: &Value, after: &Value) -> Result<()> {
    if before == after {
        return Ok(());
    }
    let (before, after, mut options) = (yaml(before)?, yaml(after)?, DiffOptions::new());
    options.set_original_filename(format!("given/{name}")).set_modified_filename(format!("stored/{name}"));
    let patch = options.create_patch(&before, &after);
    let text = PatchFormatter::new().suppress_blank_empty(false).fmt_patch(&patch).to_string();
    for (at, line) in text.lines().enumerate() {
        let style = match line.as_bytes().first() {
            _ if at < 2 => BOLD,
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            Some(b'@') => DIM,
            _ => PLAIN,
        };
        page.line(&paint(style, line));
    }
    Ok(())
}
