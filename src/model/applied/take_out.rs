//! Takes Berth's entries out of placement rules, whether a client sent back none, some or all of them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::marks::{self, Mark};
use super::{Authorship, Change, Entry, Original};
use crate::json;
use crate::model::workload::rules::{Field, Rules};

/// The rules without anything of Berth's: the `recorded` changes, and any other entry that has a mark.
pub fn authors_rules(rules: &Rules, recorded: &[Change], authorship: &Authorship<'_>) -> Rules {
    let mut rules = rules.clone();
    unblend(&mut rules[Field::Spread], recorded, authorship);
    if !recorded.is_empty() {
        rules = take_out(&rules, recorded, authorship);
    }
    let unrecorded = marks::changes(&rules);
    if unrecorded.is_empty() { rules } else { take_out(&rules, &unrecorded, authorship) }
}

/// The rules without `changes`.
pub fn take_out(rules: &Rules, changes: &[Change], authorship: &Authorship<'_>) -> Rules {
    let lists_with_berths: BTreeSet<Field> =
        changes.iter().flat_map(|change| change.entries_in(rules)).map(|entry| entry.field).collect();
    let mut intent = rules.clone();
    let mut originals: Vec<&Original> = Vec::new();
    for change in changes {
        let missing = change.was.as_ref().filter(|was| !rules[was.field].contains(&was.entry));
        let is_adopted = |now: &&Entry| {
            let is_softened = || missing.is_some_and(|was| authorship.has_softened(was.field, &was.entry));
            !change.is_marked() && (is_softened() || authorship.has_adopted(now.field, &now.entry))
        };
        let (adopted, berths): (Vec<&Entry>, Vec<&Entry>) = change.entries_in(rules).partition(is_adopted);
        for Entry { field, entry } in &berths {
            if let Some(at) = intent[*field].iter().rposition(|known| known == entry) {
                intent[*field].remove(at);
            }
        }
        let Some(was) = missing else { continue };
        let stands_in = adopted.is_empty() && (change.now.is_empty() || !berths.is_empty());
        let is_replaced = authorship.has_replaced_list(was.field)
            || !authorship.changes_list(was.field) && has_lost_its_marks(was.field, rules, changes);
        let is_superseded = is_replaced && !lists_with_berths.contains(&was.field);
        if stands_in && !is_superseded && !authorship.has_dropped(was.field, &was.entry) {
            originals.push(was);
        }
    }
    for change in changes.iter().filter(|change| change.pin && !change.is_in(rules)) {
        unpin_edited_terms(&mut intent[Field::RequiredNodes], change, changes, authorship);
    }

    originals.sort_by_key(|was| was.index);
    for Original { field, index, entry } in originals {
        let list = &mut intent[*field];
        if *field != Field::Spread || !list.iter().any(|other| has_same_list_key(other, entry)) {
            list.insert(list.len().min(*index), entry.clone());
        }
    }
    intent
}

/// Berth left a mark in this list and none is there now, so a client replaced the list while Berth was down.
fn has_lost_its_marks(field: Field, rules: &Rules, changes: &[Change]) -> bool {
    let had_a_mark =
        changes.iter().flat_map(|change| &change.now).any(|now| now.field == field && now.mark().is_some());
    let has_none = !rules[field].is_empty() && rules[field].iter().all(|entry| Mark::of(field, entry).is_none());
    field != Field::Spread && had_a_mark && has_none
}

/// Whether server-side apply takes two spread constraints for one.
pub fn has_same_list_key(one: &Value, other: &Value) -> bool {
    ["topologyKey", "whenUnsatisfiable"].iter().all(|key| one[key] == other[key])
}

/// The author's spread constraint that `change` relaxed.
fn replaced_constraint(change: &Change) -> Option<&Value> {
    change.was.as_ref().filter(|was| was.field == Field::Spread).map(|was| &was.entry)
}

/// Clients merge the author's spread constraint into Berth's on the same key. This takes Berth's fields out again.
fn unblend(constraints: &mut Vec<Value>, recorded: &[Change], authorship: &Authorship<'_>) {
    let written = || recorded.iter().flat_map(|change| change.now.iter().map(move |now| (change, now)));
    let written_on =
        |key: &Value| written().find(|(_, now)| now.field == Field::Spread && now.entry["topologyKey"] == *key);
    for (change, now) in written().filter(|(_, now)| now.field == Field::Spread) {
        authorship.restore_from_manifest(constraints, &now.entry["topologyKey"], replaced_constraint(change));
    }
    for constraint in constraints {
        let berths = written_on(&constraint["topologyKey"]);
        if berths.is_some_and(|(_, now)| now.entry == *constraint) {
            continue;
        }
        let has_marked_selector = Mark::of(Field::Spread, constraint).is_some();
        let is_merged = berths.is_some() && authorship.merges_constraints();
        if has_marked_selector {
            let has_authors_labels = constraint["labelSelector"]["matchLabels"].is_object();
            let has_no_selector = is_merged && !authorship.sets(constraint, "labelSelector");
            if !has_authors_labels && !has_no_selector {
                // It is Berth's own, edited or from another revision.
                continue;
            }
            // A patch leaves alone the expressions that the author had, even if its manifest no longer shows them.
            let replaced = berths.and_then(|(change, _)| replaced_constraint(change));
            let own = match replaced {
                Some(was) if has_authors_labels => json::items(&was["labelSelector"]["matchExpressions"]).to_vec(),
                _ => Vec::new(),
            };
            json::set_list(constraint, &["labelSelector", "matchExpressions"], own);
        }
        let has_added_keys = marks::has_added_keys(constraint);
        let is_invented = berths.is_some_and(|(change, _)| replaced_constraint(change).is_none());
        for field in ["matchLabelKeys", "nodeTaintsPolicy"] {
            let is_left_over = match berths {
                Some((_, now)) if is_invented => {
                    (is_merged || has_marked_selector || has_added_keys) && now.entry[field] == constraint[field]
                }
                _ => has_added_keys,
            };
            if is_left_over && !authorship.sets(constraint, field) {
                json::set(constraint, &[field], None);
            }
        }
    }
}

/// Someone edited a pinned node term in place, so it no longer equals the record's. The pin is still in it.
fn unpin_edited_terms(terms: &mut Vec<Value>, change: &Change, all: &[Change], authorship: &Authorship<'_>) {
    let expressions = |term: &Value| json::items(&term["matchExpressions"]).to_vec();
    // If the author's own term came back, the client sent its own list.
    if change.was.as_ref().is_some_and(|was| terms.contains(&was.entry)) {
        return;
    }
    let authors = change.was.as_ref().map(|was| expressions(&was.entry)).unwrap_or_default();
    let is_authors = |term: &Value| {
        all.iter().filter_map(|change| change.was.as_ref()).any(|was| was.entry == *term)
            || !change.is_marked() && authorship.has_adopted(Field::RequiredNodes, term)
    };
    for pinned in change.now.iter().filter(|now| now.field == Field::RequiredNodes) {
        let pin: Vec<Value> = expressions(&pinned.entry).into_iter().filter(|one| !authors.contains(one)).collect();
        terms.retain_mut(|term| {
            let mut own = expressions(term);
            if pin.is_empty() || !pin.iter().all(|one| own.contains(one)) || is_authors(term) {
                return true;
            }
            own.retain(|one| !pin.contains(one));
            json::set_list(term, &["matchExpressions"], own);
            term.as_object().is_some_and(|fields| !fields.is_empty())
        });
    }
}
