//! A document or a list item as text, and the objects in it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use super::fault::{Fault, parser_problem};
use super::outline;
use super::pinpoint::{line_of, with_fix, yaml_advice};
use super::type_meta::TypeMeta;
use super::window::count_lines;
use crate::json::{self, Invalid};
use crate::model::kind::{Kind, Reach};

/// The limit on an object's keys and values, five times the webhook's. A limit on its text alone does not bound memory.
const MOST_VALUES: usize = 1_000_000;
/// Only longer pieces are scanned before they are parsed. Shorter JSON cannot exceed `MOST_VALUES`, and scanning a
/// short piece to skip it costs more than it saves.
const LARGE: usize = 1 << 20;

/// The kinds whose contents the caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kinds {
    /// The kinds that Berth reads.
    Known,
    All,
}

pub struct Piece {
    text: String,
    line: usize,
    syntax: Syntax,
    part: FilePart,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
}

/// What part of the file a piece is.
pub enum FilePart {
    Document(Gap),
    Item {
        /// The item's own kind, if the splitter has read it.
        own: Option<TypeMeta>,
        /// The List's kind, if it came before the items.
        list: Option<TypeMeta>,
    },
}

/// The lines from which a document's items were cut out. The line numbers of faults after them are shifted by it.
#[derive(Clone, Copy, Default)]
pub struct Gap {
    pub from: usize,
    pub lines: usize,
}

/// One Kubernetes object.
pub struct RawObject<'a> {
    pub types: TypeMeta,
    /// May be `{}` for a kind that was not asked for.
    pub json: Cow<'a, str>,
    piece: &'a Piece,
    /// The object's path in the piece, such as `items[2]`.
    path: String,
}

impl RawObject<'_> {
    /// `None` for an object that Berth does not read. Of some kinds, such as ConfigMap, it reads only one by its name.
    pub fn kind(&self) -> Option<Kind> {
        let kind = Kind::of(&self.types.api_version, &self.types.kind)?;
        match kind.reach() {
            Reach::Named(name) if outline::json_name(&self.json).as_deref() != Some(name) => None,
            _ => Some(kind),
        }
    }

    pub(super) fn require_kind(&self) -> Result<(), Invalid> {
        if !self.types.kind.is_empty() {
            return Ok(());
        }
        Err(Invalid::new("kind", "missing; a Kubernetes object starts with apiVersion and kind"))
    }

    /// The same object with `2` for `2.0`. A JSON item is passed on as text, so this has not been done to it yet.
    pub(super) fn with_whole_numbers(&self) -> Result<RawObject<'_>, Invalid> {
        let mut object: Value = json::from_text(&self.json)?;
        drop_zero_fractions(&mut object);
        let json = object.to_string().into();
        Ok(RawObject { types: self.types.clone(), json, piece: self.piece, path: self.path.clone() })
    }

    pub fn locate(&self, fault: &Invalid) -> Fault {
        self.piece.locate(&self.path, fault)
    }
}

impl Piece {
    pub fn new(bytes: Vec<u8>, line: usize, syntax: Syntax, part: FilePart) -> Result<Piece, Fault> {
        let text = String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            Fault::at(line + count_lines(good), "not UTF-8 text; save the file as UTF-8, or unpack it")
        })?;
        Ok(Piece { text, line, syntax, part })
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn is_item(&self) -> bool {
        matches!(self.part, FilePart::Item { .. })
    }

    pub fn awaits_its_list(&self) -> bool {
        matches!(self.part, FilePart::Item { list: None, .. })
    }

    pub fn within(self, list: TypeMeta) -> Piece {
        Piece { part: FilePart::Item { own: None, list: Some(list) }, ..self }
    }

    /// The result is empty if the piece gives no kind, or cannot be parsed.
    pub fn types(&self) -> TypeMeta {
        let values = self.values().unwrap_or_default();
        let Some(first) = values.first() else { return TypeMeta::default() };
        TypeMeta::deserialize(first).unwrap_or_default()
    }

    pub fn entries(&self, kinds: Kinds) -> Result<Vec<RawObject<'_>>, Fault> {
        let (own, list) = match &self.part {
            FilePart::Item { own, list } => (own.as_ref(), list.as_ref()),
            FilePart::Document(_) => (None, None),
        };
        let whole_piece =
            |types: TypeMeta, json| RawObject { types: types.or_item_of(list), json, piece: self, path: String::new() };
        // A large object of a kind that is not needed is skipped without building its values. That includes
        // every large ConfigMap, since the API server stores none with more than 1 MiB of data.
        if kinds == Kinds::Known
            && self.size() > LARGE
            && let Some(types) = self.outline()
        {
            let entry = whole_piece(types, "{}".into());
            if entry.kind().is_none() && !entry.types.is_list() {
                return Ok(vec![entry]);
            }
        }
        // A JSON item whose kind is known is passed on as text, which saves parsing it here.
        if let Some(own) = own
            && !own.is_list()
        {
            self.require_few_json_values()?;
            return Ok(vec![whole_piece(own.clone(), self.text.as_str().into())]);
        }
        let mut entries = Vec::new();
        for mut value in self.values()? {
            drop_zero_fractions(&mut value);
            self.flatten(value, String::new(), list, &mut entries)?;
        }
        Ok(entries)
    }

    fn outline(&self) -> Option<TypeMeta> {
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

    /// Adds the objects in `value` to `entries`, however deep its Lists and arrays nest.
    fn flatten<'a>(
        &'a self,
        mut value: Value,
        path: String,
        list: Option<&TypeMeta>,
        entries: &mut Vec<RawObject<'a>>,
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
                let types: TypeMeta = json::from_value(&value).map_err(|fault| self.locate(&path, &fault))?;
                if let Some(items) = value.get_mut("items")
                    && (items.is_array() || types.is_list())
                {
                    let items_path = Invalid::new("items", "").under(&path).path;
                    self.flatten(items.take(), items_path, Some(&types), entries)?;
                } else {
                    let json = value.to_string().into();
                    entries.push(RawObject { types: types.or_item_of(list), json, piece: self, path });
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
        match self.syntax {
            Syntax::Json => Ok(vec![self.json_value()?]),
            Syntax::Yaml => self.yaml_values(),
        }
    }

    fn json_value(&self) -> Result<Value, Fault> {
        self.require_few_json_values()?;
        serde_json::from_str(&self.text).map_err(|error| Fault::invalid_json(self.line_in_file(error.line()), &error))
    }

    fn yaml_values(&self) -> Result<Vec<Value>, Fault> {
        // These options read YAML as kubectl does. The splitter limits the size, and serde-saphyr's defaults limit aliases.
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
        serde_saphyr::from_multiple_with_options(&self.text, options).map_err(|error| self.yaml_fault(&error))
    }

    fn yaml_fault(&self, error: &serde_saphyr::Error) -> Fault {
        if matches!(error, serde_saphyr::Error::Budget { breach: BudgetBreach::Nodes { .. }, .. }) {
            return self.too_many_values();
        }
        let problem = parser_problem(&error.render_with_formatter(&UserMessageFormatter));
        let line = error.location().map_or(1, |location| location.line() as usize);
        let advice = yaml_advice(&self.text, line).map(|advice| format!("; {advice}")).unwrap_or_default();
        Fault::at(self.line_in_file(line), format!("not valid YAML: {problem}{advice}"))
    }

    fn line_in_file(&self, line: usize) -> usize {
        let line = self.line + line.saturating_sub(1);
        match self.part {
            FilePart::Document(gap) if line >= gap.from => line + gap.lines,
            _ => line,
        }
    }

    fn locate(&self, object: &str, fault: &Invalid) -> Fault {
        let path_in_piece = fault.clone().under(object).path;
        let line = self.line_in_file(line_of(&self.text, &path_in_piece));
        Fault::at(line, with_fix(fault.clone()))
    }
}

/// Turns `2.0` into `2`, as kubectl does before it sends an object.
fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < 1e15
            {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
}
