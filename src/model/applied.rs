//! `berth.dev/applied`: what Berth added to a workload and what it replaced. docs/updates.md has the format.
//!
//! Anyone can edit it, so it is never used to grant what the author could not have written.

mod authorship;
pub mod marks;
mod relaxed;
mod take_out;

use std::collections::BTreeSet;

pub use authorship::{Authorship, is_applied_constraint, patches_without_trace, stale_claims};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
pub use relaxed::{Relax, RelaxedRule};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use take_out::{authors_rules, has_same_list_key, take_out};

use self::marks::Mark;
use crate::model::meta::{APPLIED, Meta};
use crate::model::workload::rules::{Field, Rules};

const VERSION: u32 = 1;
const MOST_EARLIER: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    version: u32,
    /// The generation that the update replaced. The webhook's match conditions rely on these two coming first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// The digest of the template as its author sent it, before any later webhook changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<String>,
    /// It leaves out changes that their marks tell of, for lack of room.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    #[serde(default)]
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relaxed: Vec<RelaxedRule>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<RaisedLimit>,
    /// The author's empty maps that Berth filled, as paths like `affinity.nodeAffinity`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty: Vec<String>,
    /// For kinds whose rollback brings an old template without its record. Newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Vec<Change>>,
}

/// Entries that Berth wrote, in place of one of the author's or of none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<Original>,
    pub now: Vec<Entry>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pin: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub field: Field,
    pub index: usize,
    pub entry: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub field: Field,
    pub entry: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaisedLimit {
    pub was: IntOrString,
    pub now: i32,
}

impl Entry {
    pub fn mark(&self) -> Option<Mark> {
        Mark::of(self.field, &self.entry)
    }

    pub fn is_in(&self, rules: &Rules) -> bool {
        rules[self.field].contains(&self.entry)
    }
}

impl Change {
    pub fn is_in(&self, rules: &Rules) -> bool {
        self.now.iter().all(|entry| entry.is_in(rules))
    }

    /// Its entries cannot be an author's. Some cannot bear a mark, and records of the first release have none.
    pub fn is_marked(&self) -> bool {
        self.now.iter().any(|now| now.mark().is_some())
    }

    /// Its entries that are in `rules`. Tolerations share one mark, without which they are the author's.
    pub fn entries_in<'c>(&'c self, rules: &Rules) -> impl Iterator<Item = &'c Entry> {
        let is_lost_mark = |now: &Entry| now.field == Field::Tolerations && now.mark().is_some() && !now.is_in(rules);
        let entries = if self.now.iter().any(is_lost_mark) { &[] } else { &self.now[..] };
        entries.iter().filter(move |entry| entry.is_in(rules))
    }

    /// A client can also bring the author's entry back and leave Berth's beside it.
    pub fn is_in_force(&self, rules: &Rules) -> bool {
        self.is_in(rules) && self.was.as_ref().is_none_or(|was| !rules[was.field].contains(&was.entry))
    }
}

impl Applied {
    /// Half of what all of an object's annotations may total.
    pub const MOST_BYTES: usize = 128 << 10;

    pub fn new(changes: Vec<Change>, relaxed: Vec<RelaxedRule>, max_unavailable: Option<RaisedLimit>) -> Applied {
        Applied { version: VERSION, changes, relaxed, max_unavailable, ..Applied::default() }
    }

    /// One that cannot be read counts as missing.
    pub fn parse(text: &str) -> Option<Applied> {
        let readable = Some(text).filter(|text| text.len() <= Applied::MOST_BYTES)?;
        serde_json::from_str::<Applied>(readable).ok().filter(|record| record.version == VERSION)
    }

    pub fn of(meta: &Meta) -> Option<Applied> {
        Applied::parse(meta.annotation(APPLIED)?)
    }

    pub fn is_empty(&self) -> bool {
        !self.partial && self.changes.is_empty() && self.max_unavailable.is_none()
    }

    /// `None` if there is nothing to record.
    pub fn text(&self) -> Option<String> {
        if self.is_empty() { None } else { serde_json::to_string(self).ok() }
    }

    /// Leaves out what marks can tell, the largest first, until its text takes at most `room` bytes.
    pub fn shrink_to(&mut self, room: usize) {
        self.earlier.clear();
        self.partial = true;
        let size = |change: &Change| serde_json::to_vec(change).map_or(0, |text| text.len());
        let mut excess = self.text().map_or(0, |text| text.len()).saturating_sub(room);
        let mut marked: Vec<(usize, usize)> = self
            .changes
            .iter()
            .enumerate()
            .filter(|(_, one)| one.is_marked())
            .map(|(at, one)| (size(one), at))
            .collect();
        marked.sort_unstable();
        let mut left_out = BTreeSet::new();
        while excess > 0
            && let Some((size, at)) = marked.pop()
        {
            excess = excess.saturating_sub(size);
            left_out.insert(at);
        }
        let changes = std::mem::take(&mut self.changes).into_iter().enumerate();
        self.changes = changes.filter(|(at, _)| !left_out.contains(at)).map(|(_, change)| change).collect();
    }

    pub fn relaxed_kinds(&self) -> Vec<Relax> {
        let raised = self.max_unavailable.as_ref().map(|_| Relax::MaxUnavailable);
        self.relaxed.iter().map(|relaxed| relaxed.rule).chain(raised).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn describes(&self, rules: &Rules) -> bool {
        self.changes.iter().all(|change| change.is_in(rules))
    }

    /// Keeps, of the changes that are no longer in force, only the claim to entries that are still there.
    pub fn forget_lost(&mut self, rules: &Rules) {
        let mut undone = Vec::new();
        for change in self.changes.iter_mut().filter(|change| !change.is_in_force(rules)) {
            undone.extend(change.was.take());
            change.now = change.entries_in(rules).cloned().collect();
        }
        self.changes.retain(|change| change.was.is_some() || !change.now.is_empty());
        self.relaxed.retain(|relaxed| !undone.iter().any(|was| relaxed.is_of(was.field, &was.entry)));
    }

    /// Whether Berth made this entry of the author's soft.
    pub fn has_relaxed(&self, field: Field, entry: &Value) -> bool {
        self.changes.iter().any(|Change { was, now, .. }| {
            was.as_ref().is_some_and(|was| was.field == field && was.entry == *entry)
                && (field == Field::Spread || now.iter().all(|now| now.field != field))
        })
    }

    pub fn remember(&mut self, former: &Applied) {
        for changes in [&former.changes].into_iter().chain(&former.earlier) {
            if self.earlier.len() < MOST_EARLIER && *changes != self.changes && !self.earlier.contains(changes) {
                self.earlier.push(changes.clone());
            }
        }
    }
}
