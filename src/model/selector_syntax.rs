//! kubectl's selector syntax: `pool=batch,disktype in (ssd,nvme),!spot,cores>8`.

use crate::model::labels;
use crate::model::selector::{Operator, Requirement};
use crate::text::quoted;

/// Says which item is wrong, and how.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("in {item}: {problem}")]
pub struct BadSelector {
    item: String,
    problem: String,
}

/// The items of a comma-separated list. Line breaks separate too, except inside parentheses.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut nested = false;
    let separates = move |c: char| {
        nested = (nested || c == '(') && c != ')';
        !nested && (c == ',' || c == '\n')
    };
    list.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

/// `hostname`, `zone` and `region` stand for the well-known labels.
pub fn label_key(key: &str) -> Result<&str, String> {
    let aliases = [("hostname", labels::HOSTNAME), ("zone", labels::ZONE), ("region", labels::REGION)];
    match aliases.into_iter().find(|(alias, _)| alias.eq_ignore_ascii_case(key)) {
        Some((_, label)) => Ok(label),
        None if labels::is_valid_key(key) => Ok(key),
        None => Err(format!("{} is not a label key", quoted(key))),
    }
}

pub fn parse(selector: &str) -> Result<Vec<Requirement>, BadSelector> {
    items(selector)
        .map(|item| requirement(item).map_err(|problem| BadSelector { item: quoted(item), problem }))
        .collect()
}

fn requirement(item: &str) -> Result<Requirement, String> {
    if let Some(key) = item.strip_prefix('!') {
        return Ok(Requirement::new(label_key(key.trim())?, Operator::DoesNotExist, &[]));
    }
    let key_end = item.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(item.len());
    let (key, rest) = (label_key(&item[..key_end])?, item[key_end..].trim_start());
    let signs =
        [("==", Operator::In), ("=", Operator::In), ("!=", Operator::NotIn), (">", Operator::Gt), ("<", Operator::Lt)];
    let signed = signs.into_iter().find_map(|(sign, operator)| Some((operator, vec![rest.strip_prefix(sign)?.trim()])));
    let (operator, values) = match signed {
        Some(found) => found,
        None if rest.is_empty() => (Operator::Exists, Vec::new()),
        None => set(rest)?,
    };
    let requirement = Requirement::new(key, operator, &values);
    match values.iter().find(|value| !labels::is_valid_value(value)) {
        Some(value) => Err(format!("{} is not a label value", quoted(value))),
        None if requirement.is_unparsable() => Err("> and < need a whole number".into()),
        None => Ok(requirement),
    }
}

fn set(text: &str) -> Result<(Operator, Vec<&str>), String> {
    let (word, list) = text.split_once('(').unwrap_or((text, ""));
    let operator = match word.trim().to_ascii_lowercase().as_str() {
        "in" => Operator::In,
        "notin" => Operator::NotIn,
        _ => return Err("expected =, !=, >, <, in (...) or notin (...) after the key".into()),
    };
    let values: Vec<&str> = items(list.strip_suffix(')').ok_or("the values need ( and ) around them")?).collect();
    if values.is_empty() { Err("the list of values is empty".into()) } else { Ok((operator, values)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::selector::describe;

    #[test]
    fn spaces_case_and_trailing_separators_do_not_matter() {
        let parsed = parse(" pool == batch , disk IN ( ssd,\n nvme, ),! spot,cores>8,Zone!=a\r\ngpu,\n").unwrap();
        assert_eq!(describe(&parsed), "pool=batch,disk in (ssd,nvme),!spot,cores>8,topology.kubernetes.io/zone!=a,gpu");
    }

    #[test]
    fn errors_name_the_item_and_the_cause() {
        for (text, cause) in [
            ("a=b,c in (d", "\"c in (d\": the values need"),
            ("cores>1.5", "whole number"),
            ("cores>=8", "\"=8\" is not a label value"),
            ("pool: batch", "\"pool:\" is not a label key"),
            ("=x", "\"\" is not a label key"),
            ("a in ()", "empty"),
            ("a b", "expected ="),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
