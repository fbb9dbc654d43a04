//! Placement rules being edited. Each entry tracks whether it is the author's or Berth's, and the record is built from
//! that.

use serde_json::Value;

use super::edit::Edit;
use super::marking::Marking;
use crate::model::applied::{Change, Entry, Original, RelaxedRule};
use crate::model::workload::rules::{Field, Rules};

#[derive(Clone)]
pub(super) struct Item {
    pub entry: Value,
    /// The author's entry that it stands for.
    pub origin: Option<(Field, usize)>,
    /// The namespace demands it, so nothing may relax it.
    pub pin: bool,
    /// A required anti-affinity term that is to apply within a revision only.
    pub to_scope: bool,
}

#[derive(Clone)]
pub struct Draft<'a> {
    author: &'a Rules,
    lists: [Vec<Item>; Field::ALL.len()],
    pub(super) edits: Vec<Edit>,
    /// A preference on anything but the host could keep Karpenter from adding a node.
    pub(super) prefers_only_hosts: bool,
}

/// The finished rules, and how they differ from the author's.
#[derive(Clone, Default)]
pub struct Rewritten {
    pub rules: Rules,
    pub changes: Vec<Change>,
    pub relaxed: Vec<RelaxedRule>,
    pub edits: Vec<Edit>,
}

impl Item {
    pub fn new(entry: Value) -> Item {
        Item { entry, origin: None, pin: false, to_scope: false }
    }

    pub fn pin(entry: Value) -> Item {
        Item { pin: true, ..Item::new(entry) }
    }

    pub fn rewritten(&self, entry: Value) -> Item {
        Item { origin: self.origin, ..Item::new(entry) }
    }
}

impl<'a> Draft<'a> {
    pub fn new(author: &'a Rules) -> Self {
        let items = |field: Field| {
            let item = |(at, entry): (usize, &Value)| Item { origin: Some((field, at)), ..Item::new(entry.clone()) };
            author[field].iter().enumerate().map(item).collect()
        };
        Draft { author, lists: Field::ALL.map(items), edits: Vec::new(), prefers_only_hosts: false }
    }

    pub(super) fn author(&self) -> &'a Rules {
        self.author
    }

    pub(super) fn list(&self, field: Field) -> &Vec<Item> {
        &self.lists[field as usize]
    }

    pub(super) fn list_mut(&mut self, field: Field) -> &mut Vec<Item> {
        &mut self.lists[field as usize]
    }

    /// Appends, unless an equal entry is there or will be. Says whether it did.
    pub(super) fn add(&mut self, field: Field, item: Item) -> bool {
        if let Some(equal) = self.list_mut(field).iter_mut().find(|known| known.entry == item.entry) {
            equal.pin |= item.pin;
            return false;
        }
        // While a list is rebuilt, the author's own equal entry may still be to come.
        let is_authors =
            |(at, entry): (usize, &Value)| *entry == item.entry && item.origin.is_some_and(|own| own != (field, at));
        if self.author[field].iter().enumerate().any(is_authors) {
            return false;
        }
        self.list_mut(field).push(item);
        true
    }

    pub(super) fn rules(&self) -> Rules {
        let mut rules = Rules::default();
        for field in Field::ALL {
            rules[field] = self.list(field).iter().map(|item| item.entry.clone()).collect();
        }
        rules
    }

    pub(super) fn into_rewritten(mut self, relaxed: Vec<RelaxedRule>, marking: Marking) -> Rewritten {
        self.mark(marking);
        let mut replacements: [Vec<Vec<(Field, &Item)>>; Field::ALL.len()] =
            Field::ALL.map(|field| vec![Vec::new(); self.author[field].len()]);
        let mut added = Vec::new();
        // They share one mark, and so are one change.
        let mut tolerations = Vec::new();
        for (field, item) in
            Field::ALL.into_iter().flat_map(|field| self.list(field).iter().map(move |item| (field, item)))
        {
            match item.origin {
                Some((from, at)) => replacements[from as usize][at].push((field, item)),
                None if field == Field::Tolerations => tolerations.push((field, item)),
                None => added.push(change(None, &[(field, item)])),
            }
        }
        if !tolerations.is_empty() {
            added.push(change(None, &tolerations));
        }
        let mut changes = Vec::new();
        for field in Field::ALL {
            for (index, (entry, now)) in self.author[field].iter().zip(&replacements[field as usize]).enumerate() {
                if !matches!(now[..], [(to, item)] if to == field && item.entry == *entry) {
                    changes.push(change(Some(Original { field, index, entry: entry.clone() }), now));
                }
            }
        }
        changes.extend(added);
        Rewritten { rules: self.rules(), changes, relaxed, edits: self.edits }
    }
}

fn change(was: Option<Original>, now: &[(Field, &Item)]) -> Change {
    Change {
        was,
        pin: now.iter().any(|(_, item)| item.pin),
        now: now.iter().map(|(field, item)| Entry { field: *field, entry: item.entry.clone() }).collect(),
    }
}
