//! Which required rules could be relaxed, what each becomes, and scoping terms to the revision.

use serde_json::{Value, json};

use super::Target;
use super::draft::{Draft, Item, Rewritten};
use super::edit::Edit;
use super::inject::{mentions_revision, preferred};
use crate::json;
use crate::model::applied::{Applied, RelaxedRule};
use crate::model::labels::POD_TEMPLATE_HASH;
use crate::model::workload::rules::Field;
use crate::policy::{Relax, Relaxable};

const RELAXABLE: [Field; 4] =
    [Field::Spread, Field::RequiredAntiAffinity, Field::RequiredAffinity, Field::RequiredNodes];

/// One entry of a draft that could be relaxed. Node terms are alternatives, so they are relaxed together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relaxation {
    pub relaxed_rule: RelaxedRule,
    field: Field,
    index: usize,
}

impl Relaxation {
    pub fn is_same_entry(&self, other: &Relaxation) -> bool {
        (self.field, self.index) == (other.field, other.index)
    }
}

impl Draft<'_> {
    /// Lists what may be relaxed, mildest first. Self terms that may be relaxed later get scoped now.
    pub fn prepare_relaxations(&mut self, target: &Target<'_>, allowed: Relaxable) -> Vec<Relaxation> {
        let mut relaxations = Vec::new();
        for field in RELAXABLE {
            for (index, item) in self.list_mut(field).iter_mut().enumerate().filter(|(_, item)| !item.pin) {
                let rule = match field {
                    Field::Spread if item.entry["whenUnsatisfiable"] == "DoNotSchedule" => Relax::Spread,
                    Field::RequiredAntiAffinity if allowed == Relaxable::NONE => continue,
                    Field::RequiredAntiAffinity if target.is_self_term(&item.entry) => Relax::AntiAffinity,
                    Field::RequiredAntiAffinity => Relax::ForeignAntiAffinity,
                    Field::RequiredAffinity => Relax::PodAffinity,
                    Field::RequiredNodes if index == 0 => Relax::NodeAffinity,
                    _ => continue,
                };
                if allowed.allows(rule) {
                    item.to_scope |= rule == Relax::AntiAffinity && target.has_revisions();
                    let topology_key = item.entry["topologyKey"].as_str().unwrap_or_default().into();
                    relaxations.push(Relaxation {
                        relaxed_rule: RelaxedRule { rule, topology_key, to_spread: false },
                        field,
                        index,
                    });
                }
            }
        }
        relaxations.sort_by_key(|relaxation| relaxation.relaxed_rule.rule);
        relaxations
    }

    /// The very entries that `record` says were relaxed, whether or not they still may be.
    pub fn relaxed_before(&self, record: &Applied) -> Vec<Relaxation> {
        let mut relaxations = Vec::new();
        if record.relaxed.is_empty() {
            return relaxations;
        }
        for field in RELAXABLE {
            let items = self.list(field);
            let was_relaxed =
                |item: &Item| item.origin.is_none() && !item.pin || record.has_relaxed(field, &item.entry);
            for (index, item) in items.iter().enumerate().filter(|(_, item)| was_relaxed(item)) {
                let is_whole = field != Field::RequiredNodes || index == 0 && items.iter().all(was_relaxed);
                let relaxed_rule =
                    record.relaxed.iter().find(|relaxed_rule| is_whole && relaxed_rule.is_of(field, &item.entry));
                relaxations.extend(relaxed_rule.map(|relaxed_rule| Relaxation {
                    relaxed_rule: relaxed_rule.clone(),
                    field,
                    index,
                }));
            }
        }
        relaxations
    }

    /// The draft with `relaxations` made, its terms scoped and its nodes pinned.
    pub fn finish(&self, relaxations: &[Relaxation], target: &Target<'_>) -> Rewritten {
        let mut draft = self.clone();
        let mut relaxed = Vec::new();
        for field in RELAXABLE {
            for (index, item) in std::mem::take(draft.list_mut(field)).into_iter().enumerate() {
                let is_relaxed = |relaxation: &&Relaxation| {
                    relaxation.field == field && (relaxation.index == index || field == Field::RequiredNodes)
                };
                match relaxations.iter().find(is_relaxed) {
                    Some(relaxation) => relaxed.push(draft.relax(relaxation, &item, target)),
                    None if item.to_scope => draft.scope(item),
                    None => draft.list_mut(field).push(item),
                }
            }
        }
        relaxed.dedup();
        draft.edits.extend(relaxed.iter().cloned().map(Edit::Relaxed));
        draft.pin_nodes(target.policy);
        draft.keep_default_spreading(target);
        draft.into_rewritten(relaxed, target.marking())
    }

    fn relax(&mut self, relaxation: &Relaxation, item: &Item, target: &Target<'_>) -> RelaxedRule {
        let mut relaxed_rule = relaxation.relaxed_rule.clone();
        let key = relaxed_rule.topology_key.as_str();
        match relaxation.field {
            Field::Spread => {
                let mut soft = item.entry.clone();
                json::set(&mut soft, &["whenUnsatisfiable"], Some("ScheduleAnyway".into()));
                json::set(&mut soft, &["minDomains"], None);
                let is_twin = |own: &Value| own["topologyKey"] == key && own["whenUnsatisfiable"] == "ScheduleAnyway";
                if !self.author()[Field::Spread].iter().any(is_twin) {
                    self.add(Field::Spread, item.rewritten(soft));
                }
            }
            Field::RequiredNodes => {
                // The scheduler fails a pod whose preferred term it cannot parse.
                let term = json::from_value::<crate::model::selector::NodeTerm>(&item.entry);
                if term
                    .is_ok_and(|term| !term.is_empty() && !term.match_expressions.iter().any(|one| one.is_unparsable()))
                {
                    self.list_mut(Field::PreferredNodes)
                        .push(item.rewritten(json!({"weight": 100, "preference": item.entry})));
                }
            }
            Field::RequiredAffinity => {
                self.list_mut(Field::PreferredAffinity).push(item.rewritten(preferred(&item.entry)))
            }
            _ => {
                // A hard constraint supersedes Berth's own soft one, but never stands beside any other on its key.
                let is_own_soft =
                    |other: &Item| other.origin.is_none() && other.entry["whenUnsatisfiable"] == "ScheduleAnyway";
                let on_key = |other: &Item| other.entry["topologyKey"] == key;
                relaxed_rule.to_spread &=
                    self.list(Field::Spread).iter().filter(|other| on_key(other)).all(is_own_soft);
                if relaxed_rule.to_spread {
                    self.list_mut(Field::Spread).retain(|other| !on_key(other));
                    self.add(Field::Spread, item.rewritten(target.spread(key, &item.entry["labelSelector"], 1, true)));
                } else {
                    self.list_mut(Field::PreferredAntiAffinity).push(item.rewritten(preferred(&item.entry)));
                }
            }
        }
        relaxed_rule
    }

    /// Old pods' required terms repel new pods, whatever the new template says. A term that names its revision does not.
    fn scope(&mut self, item: Item) {
        let keys = item.entry["matchLabelKeys"].as_array().map_or(&[][..], Vec::as_slice);
        if keys.iter().any(|key| key == POD_TEMPLATE_HASH) || mentions_revision(&item.entry["labelSelector"]) {
            return self.list_mut(Field::RequiredAntiAffinity).push(item);
        }
        let mut scoped = item.entry.clone();
        json::set(
            &mut scoped,
            &["matchLabelKeys"],
            Some(keys.iter().cloned().chain([POD_TEMPLATE_HASH.into()]).collect()),
        );
        self.add(Field::RequiredAntiAffinity, item.rewritten(scoped));
        self.add(Field::PreferredAntiAffinity, Item::new(preferred(&item.entry)));
        let key = item.entry["topologyKey"].as_str().unwrap_or_default();
        self.edits.push(Edit::ScopedToRevision { key: key.into() });
    }
}
