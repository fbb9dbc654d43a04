//! Pins: writing them into a draft, and telling whether a pod spec holds them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::draft::{Draft, Item, Rewritten};
use super::edit::{Edit, Pin};
use super::marking::Marking;
use crate::json::{self, tidied};
use crate::model::applied::marks::Mark;
use crate::model::applied::{Applied, Authorship, Change, Entry, marks, take_out};
use crate::model::pod::affinity::PodTerm;
use crate::model::pod::spec::PodSpec;
use crate::model::pod::validate;
use crate::model::selector::{NodeTerm, Operator, Requirement};
use crate::model::workload::Workload;
use crate::model::workload::rules::{Field, Rules};
use crate::policy::Policy;

impl Draft<'_> {
    pub(super) fn pin_neighbours(&mut self, policy: &Policy) {
        let pins = [
            (Field::RequiredAffinity, &policy.affinity.pod_affinity),
            (Field::RequiredAntiAffinity, &policy.affinity.pod_anti_affinity),
        ];
        for (field, terms) in pins {
            for term in &terms.required {
                // A Pod has its template's pins, marks included.
                if self.author()[field]
                    .iter()
                    .any(|own| marks::plain_pod_term(own) == tidied(term) && Mark::of(field, own).is_some())
                {
                    continue;
                }
                if self.add(field, Item::pin(tidied(term))) {
                    let (key, is_anti) = (term.topology_key.clone(), field == Field::RequiredAntiAffinity);
                    self.edits.push(Edit::AddedPodTerm { key, is_required: true, is_anti });
                }
            }
        }
    }

    /// ANDs the pin into every node term, so that the eligible nodes only shrink.
    pub(super) fn pin_nodes(&mut self, policy: &Policy) {
        let mut pin = policy.pin.clone();
        for (key, value) in policy.node_selector.iter() {
            if self.list(Field::NodeSelector).iter().any(|item| item.entry.get(key).is_some_and(|own| own != value)) {
                // The map cannot hold both values, so the pin holds through affinity instead.
                pin.resize_with(pin.len().max(1), NodeTerm::default);
                pin.iter_mut()
                    .for_each(|term| term.match_expressions.push(Requirement::new(key, Operator::In, &[value])));
            } else if self.add(Field::NodeSelector, Item::pin(json!({ key: value }))) {
                self.edits.push(Edit::Pinned(Pin::NodeSelector([(key, value)].into_iter().collect())));
            }
        }
        if pin.is_empty() {
            return;
        }
        let mut own = std::mem::take(self.list_mut(Field::RequiredNodes));
        let mut narrowed = own.is_empty();
        if own.is_empty() {
            pin.iter().for_each(|term| _ = self.add(Field::RequiredNodes, Item::pin(tidied(term))));
        }
        for item in own.drain(..) {
            let term = NodeTerm::deserialize(&item.entry).unwrap_or_default();
            // An empty term matches no node, and adding to it would make it match some.
            if term.is_empty() || pin.iter().any(|pinned| term.implies(pinned)) {
                self.list_mut(Field::RequiredNodes).push(item);
                continue;
            }
            narrowed = true;
            for pinned in &pin {
                self.add(
                    Field::RequiredNodes,
                    Item { pin: true, ..item.rewritten(joined(&item.entry, &term, pinned)) },
                );
            }
        }
        if narrowed {
            self.edits.insert(0, Edit::Pinned(Pin::NodeTerms(pin)));
        }
    }
}

/// `entry`, which decodes to `term`, with what it lacks of `pin`.
fn joined(entry: &Value, term: &NodeTerm, pin: &NodeTerm) -> Value {
    let mut joined = entry.clone();
    let lists = [
        ("matchExpressions", &term.match_expressions, &pin.match_expressions),
        ("matchFields", &term.match_fields, &pin.match_fields),
    ];
    for (name, own, pinned) in lists {
        let lacking = pinned.iter().filter(|pinned| !own.iter().any(|own| own.implies(pinned))).map(tidied);
        json::set_list(&mut joined, &[name], json::items(&entry[name]).iter().cloned().chain(lacking).collect());
    }
    joined
}

/// What a Pod in a strict namespace gets: today's pins in place of those that `records` tell of.
pub fn repinned(rules: &Rules, records: &[Applied], policy: &Policy, skip: bool) -> Rewritten {
    // With no readable pin to put in their place, the earlier ones stay.
    if policy.broken_pin().is_some() {
        return confine(rules, policy, skip);
    }
    let pins_of = |changes: &[Change]| changes.iter().filter(|change| change.pin).cloned().collect::<Vec<_>>();
    let recorded = records.iter().flat_map(|record| [&record.changes].into_iter().chain(&record.earlier));
    let held = recorded
        .map(|changes| pins_of(changes))
        .find(|pins| !pins.is_empty() && pins.iter().all(|pin| pin.is_in(rules)));
    let pins = held.unwrap_or_else(|| pins_of(&marks::changes(rules)));
    confine(&take_out(rules, &pins, &Authorship::default()), policy, skip)
}

/// The rules with the policy's pins and tolerations, and nothing else.
fn confine(rules: &Rules, policy: &Policy, skip: bool) -> Rewritten {
    let mut draft = Draft::new(rules);
    draft.pin_neighbours(policy);
    if !skip {
        draft.tolerate(policy);
    }
    draft.pin_nodes(policy);
    draft.into_rewritten(Vec::new(), Marking { label_keys: true, tolerations: false })
}

/// `policy` with the pins that the record tells of, in place of those whose annotations cannot be read.
/// They can only narrow what a workload may use, so a forged record gains nothing by it.
pub fn with_recorded_pins(policy: &Policy, record: &Applied) -> Policy {
    let mut pins = Rules::default();
    for change in record.changes.iter().filter(|change| change.pin) {
        let own = change.was.as_ref().map_or(&[][..], |was| json::items(&was.entry["matchExpressions"]));
        for Entry { field, mut entry } in change.now.iter().cloned() {
            if let Some(expressions) = entry.get_mut("matchExpressions").and_then(Value::as_array_mut) {
                expressions.retain(|expression| !own.contains(expression) && !marks::is_node_expression(expression));
            } else if field != Field::NodeSelector {
                entry = marks::plain_pod_term(&entry);
            }
            if !pins[field].contains(&entry) {
                pins[field].push(entry);
            }
        }
    }
    let spec = pins.applied_to(&PodSpec::default(), &Rules::default()).ok();
    let spec = spec.filter(|spec| validate::placement(spec).is_ok()).unwrap_or_default();
    let mut mended = policy.clone();
    if mended.pin.is_empty() {
        mended.pin = spec.affinity.node_affinity.required_terms().to_vec();
    }
    mended.node_selector = spec.node_selector.iter().chain(policy.node_selector.iter()).collect();
    mended.affinity.pod_affinity.required.extend(spec.affinity.pod_affinity.required);
    mended.affinity.pod_anti_affinity.required.extend(spec.affinity.pod_anti_affinity.required);
    mended
}

/// A pin that the workload or Pod does not hold.
pub fn escaped_pin(workload: &Workload, policy: &Policy) -> Option<Pin> {
    let spec = &workload.pod;
    let own = spec.affinity.node_affinity.required_terms();
    let holds = |term: &NodeTerm| term.is_empty() || policy.pin.iter().any(|pinned| term.implies(pinned));
    if !policy.pin.is_empty() && (own.is_empty() || !own.iter().all(holds)) {
        return Some(Pin::NodeTerms(policy.pin.clone()));
    }
    if !spec.node_selector.contains_all(&policy.node_selector) {
        return Some(Pin::NodeSelector(policy.node_selector.clone()));
    }
    // In a stored Pod, the API server has added the label keys to the selector.
    let is_same = |own: &PodTerm, pinned: &PodTerm| {
        let mut merged = pinned.clone();
        merged.merge_label_keys(&workload.labels);
        let mut own = own.clone();
        own.match_label_keys.retain(|key| !marks::is_label_key(key));
        own == *pinned || own == merged
    };
    let pairs = [
        (&policy.affinity.pod_affinity, &spec.affinity.pod_affinity),
        (&policy.affinity.pod_anti_affinity, &spec.affinity.pod_anti_affinity),
    ];
    let mut pinned =
        pairs.into_iter().flat_map(|(pinned, own)| pinned.required.iter().map(move |term| (term, &own.required)));
    pinned
        .find(|(term, own)| !own.iter().any(|own| is_same(own, term)))
        .map(|(term, _)| Pin::PodTerm { key: term.topology_key.clone() })
}
