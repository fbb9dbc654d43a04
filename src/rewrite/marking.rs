//! Puts a mark on each entry of a finished draft that is not the author's own.

use serde_json::Value;

use super::draft::{Draft, Item};
use crate::json;
use crate::model::applied::marks::{self, Mark};
use crate::model::workload::rules::Field;

/// The marks that the API server will store and admit.
#[derive(Clone, Copy)]
pub(super) struct Marking {
    pub label_keys: bool,
    pub tolerations: bool,
}

impl Draft<'_> {
    pub(super) fn mark(&mut self, marking: Marking) {
        let author = self.author();
        for field in Field::ALL {
            let list = self.list_mut(field);
            let mut is_any_marked = false;
            for item in list.iter_mut() {
                let original = item.origin.map(|(from, at)| (from, &author[from][at]));
                if original != Some((field, &item.entry)) {
                    mark_entry(field, &mut item.entry, original, marking);
                    is_any_marked = true;
                }
            }
            let has_lost_entries = list.len() < author[field].len();
            let holds_pod_terms = matches!(field, Field::RequiredAffinity | Field::RequiredAntiAffinity);
            if has_lost_entries
                && holds_pod_terms
                && !is_any_marked
                && marking.label_keys
                && let Some(first) = list.first_mut()
            {
                marks::put_on_pod_term(&mut first.entry, Mark::Kept);
            }
        }
        let tolerations = self.list_mut(Field::Tolerations);
        let added: Vec<Value> =
            tolerations.iter().filter(|item| item.origin.is_none()).map(|item| item.entry.clone()).collect();
        if marking.tolerations && !added.is_empty() {
            tolerations.push(Item::new(marks::toleration_after(&added)));
        }
    }
}

/// `original` is the author's entry that it stands for, with its list.
fn mark_entry(field: Field, entry: &mut Value, original: Option<(Field, &Value)>, marking: Marking) {
    let mark = match original {
        None => Mark::Added,
        Some((from, _)) if from == field && field != Field::Spread => Mark::Scoped,
        Some(_) => Mark::Relaxed,
    };
    match field {
        Field::NodeSelector | Field::Tolerations => {}
        Field::RequiredNodes => {
            let count = |term: &Value| json::items(&term["matchExpressions"]).len();
            let added = original.map(|(_, term)| count(entry) - count(term));
            marks::put_on_required_node_term(entry, added);
        }
        Field::PreferredNodes => marks::put_on_preferred_node_term(entry, mark),
        Field::Spread => {
            marks::put_on_constraint(entry, mark);
            if marking.label_keys && original.is_none_or(|(from, _)| from != Field::Spread) {
                marks::put_on_label_keys(entry);
            }
        }
        _ if marking.label_keys => marks::put_on_pod_term(entry, mark),
        _ => {}
    }
}
