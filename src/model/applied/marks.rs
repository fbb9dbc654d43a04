//! The mark on each placement entry that Berth writes, which keeps it from ever equalling an author's.
//!
//! A mark names a label or a taint that no pod or node has, so it changes nothing for the scheduler. It also says what
//! Berth did, so that an entry can be taken out even when the record does not list it.

use serde_json::{Map, Value, json};

use super::{Change, Entry, Original};
use crate::json;
use crate::model::labels::{OS, POD_TEMPLATE_HASH};
use crate::model::workload::digest::Digest;
use crate::model::workload::rules::{Field, Rules};

/// Node terms use a well-known key, since Karpenter and GKE Autopilot refuse some others.
const NODE_KEY: &str = OS;
const NODE_VALUE_PREFIX: &str = "berth-";
/// On a constraint's `matchLabelKeys`, which may share no key with its selector.
const ADDED_KEYS: &str = "berth.dev/added-keys";
pub const TOLERATION_KEY: &str = "berth.dev/added";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The whole entry is Berth's.
    Added,
    /// It stands for a required rule of the author's.
    Relaxed,
    /// Berth made the author's term apply within one revision.
    Scoped,
    /// The author's term, in a list that another has left. A client that sets the list then always changes it.
    Kept,
}

impl Mark {
    const ALL: [Mark; 4] = [Mark::Added, Mark::Relaxed, Mark::Scoped, Mark::Kept];

    fn key(self) -> &'static str {
        match self {
            Mark::Added => "berth.dev/added",
            Mark::Relaxed => "berth.dev/relaxed",
            Mark::Scoped => "berth.dev/scoped",
            Mark::Kept => "berth.dev/kept",
        }
    }

    fn named(key: &Value) -> Option<Mark> {
        Mark::ALL.into_iter().find(|mark| key == mark.key())
    }

    /// The mark that an entry has, if it has one.
    pub fn of(field: Field, entry: &Value) -> Option<Mark> {
        match field {
            Field::NodeSelector => None,
            Field::Tolerations => (entry["key"] == TOLERATION_KEY).then_some(Mark::Added),
            Field::RequiredNodes => node_mark(entry).map(|_| Mark::Added),
            Field::PreferredNodes => {
                let (_, word) = node_mark(&entry["preference"])?;
                Some(if word == "relaxed" { Mark::Relaxed } else { Mark::Added })
            }
            Field::Spread => selector_mark(&entry["labelSelector"]).map(|(_, mark)| mark),
            _ => json::items(&pod_term(entry)["matchLabelKeys"]).iter().find_map(Mark::named),
        }
    }
}

pub fn any(rules: &Rules) -> bool {
    let is_marked = |field: &Field| rules[*field].iter().any(|entry| Mark::of(*field, entry).is_some());
    Field::ALL.iter().any(is_marked) || rules[Field::Spread].iter().any(has_added_keys)
}

/// Whether a key in a term's `matchLabelKeys` is a mark.
pub fn is_label_key(key: &str) -> bool {
    Mark::ALL.iter().any(|mark| mark.key() == key)
}

fn pod_term(entry: &Value) -> &Value {
    entry.get("podAffinityTerm").unwrap_or(entry)
}

fn pod_term_path(entry: &Value, key: &'static str) -> Vec<&'static str> {
    if entry.get("podAffinityTerm").is_some() { vec!["podAffinityTerm", key] } else { vec![key] }
}

/// For a required or a preferred term. One without a selector can have no label keys, and matches no pod anyway.
pub fn put_on_pod_term(entry: &mut Value, mark: Mark) {
    if pod_term(entry)["labelSelector"].is_object() {
        json::push(entry, &pod_term_path(entry, "matchLabelKeys"), mark.key().into());
    }
}

/// `added` is how many of the term's last expressions are Berth's, or `None` if the whole term is.
pub fn put_on_required_node_term(term: &mut Value, added: Option<usize>) {
    let word = added.map_or_else(|| "added".into(), |count| format!("added-{count}"));
    json::push(term, &["matchExpressions"], node_expression(&word));
}

pub fn put_on_preferred_node_term(entry: &mut Value, mark: Mark) {
    let word = if mark == Mark::Relaxed { "relaxed" } else { "added" };
    json::push(entry, &["preference", "matchExpressions"], node_expression(word));
}

fn node_expression(word: &str) -> Value {
    json!({"key": NODE_KEY, "operator": "NotIn", "values": [format!("{NODE_VALUE_PREFIX}{word}")]})
}

fn node_word(expression: &Value) -> Option<&str> {
    if expression["key"] != NODE_KEY || expression["operator"] != "NotIn" {
        return None;
    }
    expression["values"][0].as_str()?.strip_prefix(NODE_VALUE_PREFIX)
}

pub fn is_node_expression(expression: &Value) -> bool {
    node_word(expression).is_some()
}

/// The mark's place among a node term's expressions, and what it says.
fn node_mark(term: &Value) -> Option<(usize, &str)> {
    let mut expressions = json::items(&term["matchExpressions"]).iter().enumerate();
    expressions.find_map(|(at, expression)| Some((at, node_word(expression)?)))
}

/// Clients merge a constraint into the stored one of its key, field by field. The selector is therefore written as
/// expressions alone: whichever way authors write theirs, it then differs, and each part shows whose it is.
pub fn put_on_constraint(constraint: &mut Value, mark: Mark) {
    let selector = &constraint["labelSelector"];
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let mut expressions: Vec<Value> =
        labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})).collect();
    let own = json::items(&selector["matchExpressions"]);
    // An empty selector counts no pod, and a mark would make it count them all.
    if expressions.is_empty() && own.is_empty() {
        return;
    }
    expressions.push(json!({"key": mark.key(), "operator": "DoesNotExist"}));
    expressions.extend_from_slice(own);
    constraint["labelSelector"] = json!({"matchExpressions": expressions});
}

/// For a constraint whose `matchLabelKeys` are not the author's.
pub fn put_on_label_keys(constraint: &mut Value) {
    json::push(constraint, &["matchLabelKeys"], ADDED_KEYS.into());
}

pub fn has_added_keys(constraint: &Value) -> bool {
    json::items(&constraint["matchLabelKeys"]).iter().any(|key| key == ADDED_KEYS)
}

fn selector_mark(selector: &Value) -> Option<(usize, Mark)> {
    let mut expressions = json::items(&selector["matchExpressions"]).iter().enumerate();
    expressions.find_map(|(at, expression)| Some((at, Mark::named(&expression["key"])?)))
}

/// The selector that `put_on_constraint` was given.
fn plain_selector(selector: &Value) -> Value {
    let expressions = json::items(&selector["matchExpressions"]);
    let Some((at, _)) = selector_mark(selector) else { return selector.clone() };
    let as_label = |expression: &Value| Some((expression["key"].as_str()?.into(), expression["values"][0].clone()));
    let labels: Map<String, Value> = expressions[..at].iter().filter_map(as_label).collect();
    json::into_tidy(json!({"matchLabels": labels, "matchExpressions": expressions[at + 1..]}))
}

/// A toleration has no room for a mark, so one more follows those that Berth added. It counts and identifies them.
pub fn toleration_after(added: &[Value]) -> Value {
    let digest = Digest::of(&serde_json::to_vec(added).unwrap_or_default()).to_string();
    json!({"key": TOLERATION_KEY, "value": format!("{}-{}", added.len(), &digest[..6]), "effect": "NoSchedule"})
}

/// A pod term, required or preferred, without its mark.
pub fn plain_pod_term(entry: &Value) -> Value {
    without_label_keys(entry, is_label_key)
}

fn without_label_keys(entry: &Value, is_unwanted: impl Fn(&str) -> bool) -> Value {
    let mut keys = json::items(&pod_term(entry)["matchLabelKeys"]).to_vec();
    keys.retain(|key| !key.as_str().is_some_and(&is_unwanted));
    let mut plain = entry.clone();
    json::set_list(&mut plain, &pod_term_path(entry, "matchLabelKeys"), keys);
    plain
}

/// The changes that the marks in `rules` tell of. They lack only what a relaxed constraint had to give up.
pub fn changes(rules: &Rules) -> Vec<Change> {
    let mut changes: Vec<Change> = Vec::new();
    for field in Field::ALL {
        for (index, entry) in rules[field].iter().enumerate() {
            let Some(mark) = Mark::of(field, entry) else { continue };
            let mut first = index;
            if field == Field::Tolerations {
                let count = entry["value"].as_str().and_then(|value| value.split('-').next()?.parse().ok());
                first = index.saturating_sub(count.unwrap_or(0));
            }
            let now = rules[field][first..=index].iter().map(|entry| Entry { field, entry: entry.clone() });
            let was = original(field, entry, mark).map(|(field, entry)| Original { field, index, entry });
            // A pin of several terms makes as many of each of the author's.
            let is_same_term = |change: &&mut Change| {
                field == Field::RequiredNodes
                    && change.was.as_ref().zip(was.as_ref()).is_some_and(|(one, other)| one.entry == other.entry)
            };
            match changes.last_mut().filter(is_same_term) {
                Some(change) => change.now.extend(now),
                None => changes.push(Change { was, now: now.collect(), pin: field == Field::RequiredNodes }),
            }
        }
    }
    changes
}

/// The author's entry that a marked one stands for, and its list.
fn original(field: Field, entry: &Value, mark: Mark) -> Option<(Field, Value)> {
    let without_expressions = |term: &Value, berths: std::ops::RangeInclusive<usize>| {
        let mut expressions = json::items(&term["matchExpressions"]).to_vec();
        expressions.drain(berths);
        let mut term = term.clone();
        json::set_list(&mut term, &["matchExpressions"], expressions);
        term
    };
    match (field, mark) {
        (Field::RequiredNodes, _) => {
            let (at, word) = node_mark(entry)?;
            let added: usize = word.strip_prefix("added-")?.parse().ok()?;
            Some((field, without_expressions(entry, at.saturating_sub(added)..=at)))
        }
        (_, Mark::Added) => None,
        (Field::PreferredNodes, _) => {
            let (at, _) = node_mark(&entry["preference"])?;
            Some((Field::RequiredNodes, without_expressions(&entry["preference"], at..=at)))
        }
        (Field::Spread, _) => {
            let selector = plain_selector(&entry["labelSelector"]);
            if entry["whenUnsatisfiable"] == "DoNotSchedule" {
                let term = json!({"labelSelector": selector, "topologyKey": entry["topologyKey"]});
                return Some((Field::RequiredAntiAffinity, term));
            }
            let mut hard = entry.clone();
            hard["labelSelector"] = selector;
            hard["whenUnsatisfiable"] = "DoNotSchedule".into();
            Some((field, hard))
        }
        (_, Mark::Scoped) => {
            Some((field, without_label_keys(entry, |key| is_label_key(key) || key == POD_TEMPLATE_HASH)))
        }
        _ => Some((field.required(), plain_pod_term(pod_term(entry)))),
    }
}
