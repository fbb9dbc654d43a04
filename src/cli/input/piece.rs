//! A document or a list item as text, and the objects in it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use super::pinpoint::{line_of, with_fix};
use super::window::count_lines;
use super::{Fault, Kinds, outline};
use crate::json::{self, Invalid};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::text::shortened;

pub const CUT_SHORT: &str = "the JSON ends too early; was the file cut short?";

/// Five times what the webhook reads. It bounds memory, which the size of the text does not.
const MOST_VALUES: usize = 1_000_000;
/// Shorter JSON cannot hold too many values, and a first look at shorter text would cost more than it saves.
const LARGE: usize = 1 << 20;

pub struct Piece {
    text: String,
    line: usize,
    syntax: Syntax,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
}

pub enum Role {
    Document(Gap),
    /// Each is `None` while it is not known.
    Item {
        own: Option<Types>,
        list: Option<Types>,
    },
}

/// The lines that a document's items stood on.
#[derive(Clone, Copy, Default)]
pub struct Gap {
    pub from: usize,
    pub lines: usize,
}

#[derive(Clone, Default, Deserialize)]
#[serde(from = "GivenTypes")]
pub struct Types {
    pub api_version: Text,
    pub kind: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
struct GivenTypes {
    api_version: Option<Text>,
    kind: Option<Text>,
}

impl From<GivenTypes> for Types {
    fn from(given: GivenTypes) -> Types {
        Types { api_version: given.api_version.unwrap_or_default(), kind: given.kind.unwrap_or_default() }
    }
}

impl Types {
    /// The API server leaves the kind out of a PodList's items.
    fn or_item_of(self, list: Option<&Types>) -> Types {
        match list.filter(|_| self.kind.is_empty()) {
            Some(Types { api_version, kind }) => {
                Types { api_version: api_version.clone(), kind: kind.strip_suffix("List").unwrap_or_default().into() }
            }
            None => self,
        }
    }
}

/// One Kubernetes object.
pub struct Entry<'a> {
    pub types: Types,
    /// May be `{}` for a kind that was not asked for.
    pub json: Cow<'a, str>,
    piece: &'a Piece,
    /// Where it stands in the piece.
    path: String,
}

impl Entry<'_> {
    /// `None` for a kind that Berth does not read.
    pub fn kind(&self) -> Option<Kind> {
        Kind::of(&self.types.api_version, &self.types.kind)
    }

    pub(super) fn require_kind(&self) -> Result<(), Invalid> {
        if !self.types.kind.is_empty() {
            return Ok(());
        }
        Err(Invalid::new("kind", "missing; a Kubernetes object starts with apiVersion and kind"))
    }

    pub fn locate(&self, fault: &Invalid) -> Fault {
        self.piece.locate(&self.path, fault)
    }
}

pub fn json_fault(first_line: usize, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem);
    let problem =
        if error.is_eof() { CUT_SHORT.into() } else { format!("not valid JSON: {}", shortened(problem, 160)) };
    Fault::at(first_line + error.line().saturating_sub(1), problem)
}

impl Piece {
    pub fn new(bytes: Vec<u8>, line: usize, syntax: Syntax, role: Role) -> Result<Piece, Fault> {
        let text = String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            Fault::at(line + count_lines(good), "not UTF-8 text; save the file as UTF-8, or unpack it")
        })?;
        Ok(Piece { text, line, syntax, role })
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn is_item(&self) -> bool {
        matches!(self.role, Role::Item { .. })
    }

    pub fn awaits_its_list(&self) -> bool {
        matches!(self.role, Role::Item { list: None, .. })
    }

    pub fn within(self, list: Types) -> Piece {
        Piece { role: Role::Item { own: None, list: Some(list) }, ..self }
    }

    /// Empty if the piece does not say.
    pub fn types(&self) -> Types {
        self.values().ok().and_then(|values| Types::deserialize(values.first()?).ok()).unwrap_or_default()
    }

    pub fn entries(&self, kinds: Kinds) -> Result<Vec<Entry<'_>>, Fault> {
        let (own, list) = match &self.role {
            Role::Item { own, list } => (own.as_ref(), list.as_ref()),
            Role::Document(_) => (None, None),
        };
        let only = |types: Types, json| Entry { types: types.or_item_of(list), json, piece: self, path: String::new() };
        if kinds == Kinds::Known
            && self.size() > LARGE
            && let Some(types) = self.outline()
        {
            let entry = only(types, "{}".into());
            if entry.kind().is_none() && !entry.types.kind.ends_with("List") {
                return Ok(vec![entry]);
            }
        }
        if let Some(own) = own.filter(|own| !own.kind.ends_with("List")) {
            self.require_few_json_values()?;
            return Ok(vec![only(own.clone(), self.text.as_str().into())]);
        }
        let mut entries = Vec::new();
        for mut value in self.values()? {
            drop_zero_fractions(&mut value);
            self.flatten(value, String::new(), list, &mut entries)?;
        }
        Ok(entries)
    }

    fn outline(&self) -> Option<Types> {
        match self.syntax {
            Syntax::Json => outline::json_types(&self.text),
            Syntax::Yaml => outline::yaml_types(&self.text),
        }
    }

    fn require_few_json_values(&self) -> Result<(), Fault> {
        if self.size() > LARGE && outline::count_json_values(&self.text) > MOST_VALUES {
            return Err(self.too_many_values());
        }
        Ok(())
    }

    fn too_many_values(&self) -> Fault {
        Fault::at(self.line, format!("this object has more than the limit of {MOST_VALUES} keys and values"))
    }

    fn flatten<'a>(
        &'a self,
        mut value: Value,
        path: String,
        list: Option<&Types>,
        entries: &mut Vec<Entry<'a>>,
    ) -> Result<(), Fault> {
        match value {
            Value::Null => {}
            Value::Array(items) => {
                for (at, item) in items.into_iter().enumerate() {
                    self.flatten(item, format!("{path}[{at}]"), list, entries)?;
                }
            }
            Value::Object(ref fields) if fields.is_empty() => {}
            Value::Object(_) => {
                let types: Types = json::from_value(&value).map_err(|fault| self.locate(&path, &fault))?;
                match value.get_mut("items").filter(|items| items.is_array() || types.kind.ends_with("List")) {
                    Some(items) => {
                        self.flatten(items.take(), Invalid::new("items", "").under(&path).path, Some(&types), entries)?;
                    }
                    None => {
                        let json = value.to_string().into();
                        entries.push(Entry { types: types.or_item_of(list), json, piece: self, path });
                    }
                }
            }
            _ => {
                let problem = "this is plain text, but a Kubernetes object with apiVersion and kind belongs here";
                return Err(self.locate(&path, &Invalid::new("", problem)));
            }
        }
        Ok(())
    }

    fn values(&self) -> Result<Vec<Value>, Fault> {
        if self.syntax == Syntax::Json {
            self.require_few_json_values()?;
            return serde_json::from_str(&self.text).map(|value| vec![value]).map_err(|error| Fault {
                line: Some(self.line_in_file(error.line())),
                ..json_fault(self.line, &error)
            });
        }
        // As kubectl reads YAML. The splitter bounds the size, and the library's other limits bound aliases.
        let options = serde_saphyr::options! {
            with_snippet: false,
            legacy_octal_numbers: true,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            budget: serde_saphyr::budget! {
                max_nodes: MOST_VALUES,
                max_events: 10 * MOST_VALUES,
                max_depth: 100,
                enforce_alias_anchor_ratio: false,
            },
        };
        serde_saphyr::from_multiple_with_options(&self.text, options).map_err(|error| {
            if matches!(error, serde_saphyr::Error::Budget { breach: BudgetBreach::Nodes { .. }, .. }) {
                return self.too_many_values();
            }
            let message = error.render_with_formatter(&UserMessageFormatter);
            let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem);
            let line = error.location().map_or(1, |location| location.line() as usize);
            let is_template = self.text.lines().nth(line.saturating_sub(1)).is_some_and(|text| text.contains("{{"));
            let advice = if is_template { "; render a chart with `helm template` first" } else { "" };
            Fault::at(self.line_in_file(line), format!("not valid YAML: {}{advice}", shortened(problem, 160)))
        })
    }

    fn line_in_file(&self, line: usize) -> usize {
        let line = self.line + line.saturating_sub(1);
        match self.role {
            Role::Document(gap) if line >= gap.from => line + gap.lines,
            _ => line,
        }
    }

    fn locate(&self, object: &str, fault: &Invalid) -> Fault {
        Fault::at(self.line_in_file(line_of(&self.text, &fault.clone().under(object).path)), with_fix(fault.clone()))
    }
}

/// kubectl sends `2.0` as `2`.
fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}
