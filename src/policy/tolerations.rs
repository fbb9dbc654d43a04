//! Tolerations in annotations: `kubectl taint` syntax, or a list in YAML or JSON.

use serde_json::Value;

use super::values::keyword;
use crate::json::{self, Invalid};
use crate::model::pod::validate;
use crate::model::selector_syntax::items;
use crate::model::taint::{Effect, Toleration, TolerationOperator};
use crate::text::quoted;
use crate::yaml;

pub fn parse(text: &str) -> Result<Vec<Toleration>, String> {
    if text.trim_start().starts_with(['[', '{', '-', '#']) {
        return yaml::parse(text).and_then(|list| decode(&list)).map_err(|fault| fault.to_string());
    }
    items(text).map(|item| taint_syntax(item).map_err(|problem| format!("in {}: {problem}", quoted(item)))).collect()
}

/// The in-tree plugin's decoder ignores the case of field names, and people rely on that.
pub fn parse_in_tree(text: &str) -> Result<Vec<Toleration>, String> {
    const FIELDS: [&str; 5] = ["key", "operator", "value", "effect", "tolerationSeconds"];
    let respelt = |(name, value): (String, Value)| {
        (FIELDS.iter().find(|field| field.eq_ignore_ascii_case(&name)).map_or(name, ToString::to_string), value)
    };
    let mut list = yaml::parse(text).map_err(|fault| fault.to_string())?;
    for entry in list.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        *entry = std::mem::take(entry).into_iter().map(respelt).collect();
    }
    decode(&list).map_err(|fault| fault.to_string())
}

fn decode(list: &Value) -> Result<Vec<Toleration>, Invalid> {
    let tolerations = json::from_value_strictly::<Option<Vec<Toleration>>>(list)?.unwrap_or_default();
    validate::tolerations(&tolerations)?;
    // Most clusters refuse these, which would fail every write in the namespace.
    match tolerations.iter().position(|one| matches!(one.operator, TolerationOperator::Gt | TolerationOperator::Lt)) {
        Some(at) => Err(Invalid::new(&format!("[{at}].operator"), "use Equal or Exists")),
        None => Ok(tolerations),
    }
}

/// `key=value:Effect`. Without a value it tolerates any value, and without an effect, any effect.
fn taint_syntax(item: &str) -> Result<Toleration, String> {
    let effects = [
        ("NoSchedule", Effect::NoSchedule),
        ("PreferNoSchedule", Effect::PreferNoSchedule),
        ("NoExecute", Effect::NoExecute),
    ];
    let (taint, effect) = match item.split_once(':') {
        Some((taint, effect)) => (taint, keyword(effect, &effects)?),
        None => (item, Effect::Any),
    };
    let toleration = match taint.split_once('=') {
        Some((key, value)) => {
            Toleration { key: key.trim().into(), value: value.trim().into(), effect, ..Toleration::default() }
        }
        None => Toleration::exists(taint.trim(), effect),
    };
    validate::tolerations(std::slice::from_ref(&toleration)).map(|()| toleration).map_err(|fault| fault.problem)
}
