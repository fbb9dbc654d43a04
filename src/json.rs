//! Reading and tidying raw JSON the way the API server would.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::text::{nearest, quoted, shortened};

/// A fault in an object, and the field that has it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid {
    /// Like `spec.tolerations[0].key`; empty for the whole object.
    pub path: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(path: &str, problem: impl Into<String>) -> Self {
        Invalid { path: path.into(), problem: problem.into() }
    }

    #[must_use]
    pub fn under(mut self, parent: &str) -> Self {
        let dot = if parent.is_empty() || self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{parent}{dot}{}", self.path);
        self
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { f.write_str(&self.problem) } else { write!(f, "{}: {}", self.path, self.problem) }
    }
}

/// Serde reads a struct from a list too, and a patch for the struct would not apply to that.
pub struct OnlyMap<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OnlyMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct MapVisitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for MapVisitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_map(MapVisitor(PhantomData)).map(OnlyMap)
    }
}

/// Decodes JSON text. A null field counts as a missing one.
pub fn from_text<T: DeserializeOwned>(text: &str) -> Result<T, Invalid> {
    serde_json::from_str(text).or_else(|_| {
        from_value(&serde_json::from_str(text).map_err(|error| Invalid::new("", format!("not JSON: {error}")))?)
    })
}

/// Decodes a value. A null field counts as a missing one.
pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, Invalid> {
    // Tracking the path is slow, so it waits for a failure.
    T::deserialize(value).or_else(|_| {
        let mut value = value.clone();
        drop_nulls(&mut value);
        serde_path_to_error::deserialize(&value).map_err(|error| {
            let path = error.path().to_string();
            Invalid::new(path.trim_start_matches('.'), shortened(&error.inner().to_string(), 200))
        })
    })
}

/// Like `from_value`, but refuses a field that `T` lacks, and a list in the place of a map.
pub fn from_value_strictly<T: DeserializeOwned + Serialize>(value: &Value) -> Result<T, Invalid> {
    let decoded = from_value(value)?;
    check_shape(value, &serde_json::to_value(&decoded).unwrap_or_default())?;
    Ok(decoded)
}

fn check_shape(given: &Value, known: &Value) -> Result<(), Invalid> {
    match (given, known) {
        (Value::Object(given), Value::Object(known)) => {
            given.iter().try_for_each(|(key, value)| match known.get(key) {
                Some(known) => check_shape(value, known).map_err(|fault| fault.under(key)),
                None if value.is_null() => Ok(()),
                None => {
                    let names = || known.keys().map(String::as_str);
                    let advice = match nearest(key, names()) {
                        Some(name) => format!("did you mean {name}?"),
                        None => format!("expected {}", names().collect::<Vec<_>>().join(", ")),
                    };
                    Err(Invalid::new(&shortened(key, 64), format!("unknown field {}; {advice}", quoted(key))))
                }
            })
        }
        (Value::Array(given), Value::Array(known)) => (given.iter().zip(known).enumerate())
            .try_for_each(|(at, (given, known))| check_shape(given, known).map_err(|f| f.under(&format!("[{at}]")))),
        (Value::Array(_), Value::Object(_)) => Err(Invalid::new("", "this is a list, but a map belongs here")),
        _ => Ok(()),
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, field| !field.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Maps whose keys are data, so that an empty value in them means something.
pub fn holds_labels(key: &str) -> bool {
    matches!(key, "labels" | "annotations" | "matchLabels" | "nodeSelector")
}

/// Drops the fields that the API server would not store, so that equal meaning gives equal JSON.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, field| {
            if !holds_labels(key) {
                tidy(field);
            }
            match field {
                Value::Null | Value::Bool(false) => false,
                Value::String(text) => !text.is_empty() || key == "storageClassName",
                Value::Array(items) => !items.is_empty(),
                // An empty selector matches everything; a missing one matches nothing.
                Value::Object(map) => {
                    !map.is_empty() || matches!(key.as_str(), "labelSelector" | "namespaceSelector" | "selector")
                }
                _ => true,
            }
        }),
        Value::Array(items) => items.iter_mut().for_each(tidy),
        _ => {}
    }
}

/// `value` as the API server would store it.
pub fn tidied(value: &impl Serialize) -> Value {
    into_tidy(serde_json::to_value(value).unwrap_or_default())
}

pub fn into_tidy(mut value: Value) -> Value {
    tidy(&mut value);
    value
}

pub fn at<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |value, key| &value[key])
}

/// The items of a list that may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Sets a list, or removes it if it is empty, as the API server would.
pub fn set_list(value: &mut Value, path: &[&str], list: Vec<Value>) {
    set(value, path, if list.is_empty() { None } else { Some(list.into()) });
}

/// Appends to a list that may be absent.
pub fn push(value: &mut Value, path: &[&str], item: Value) {
    match path.iter().try_fold(&mut *value, |value, key| value.get_mut(key)).and_then(Value::as_array_mut) {
        Some(list) => list.push(item),
        None => set(value, path, Some(vec![item].into())),
    }
}

/// Sets a field, making its parents. Given `None`, removes it and the parents that this leaves empty.
pub fn set(value: &mut Value, path: &[&str], new: Option<Value>) {
    let Some((key, rest)) = path.split_first() else { return };
    if new.is_some() && !value.is_object() {
        *value = Value::Object(Map::new());
    }
    let Some(map) = value.as_object_mut() else { return };
    match (new, rest.is_empty()) {
        (Some(new), true) => drop(map.insert((*key).into(), new)),
        (None, true) => drop(map.remove(*key)),
        (Some(new), false) => set(map.entry(*key).or_insert(Value::Null), rest, Some(new)),
        (None, false) => {
            if let Some(child) = map.get_mut(*key).filter(|child| !at(child, rest).is_null()) {
                set(child, rest, None);
                if child.as_object().is_some_and(Map::is_empty) {
                    map.remove(*key);
                }
            }
        }
    }
}
