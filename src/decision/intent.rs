//! What the author means by a write, and how that relates to the stored workload.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::request::{Context, MOST_RULES, Origin, Request};
use super::rollback::{earlier_changes, is_rollback, may_be_undo};
use crate::json;
use crate::model::applied::{Applied, Authorship, Change, authors_rules, marks, take_out};
use crate::model::meta::APPLIED;
use crate::model::pod::validate;
use crate::model::workload::Workload;
use crate::model::workload::rules::{AFFINITY_MAPS, Rules};
use crate::model::workload::strategy::Strategy;
use crate::rewrite::escaped_pin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Create,
    /// The template of an earlier ReplicaSet, to be reused as it is.
    Rollback,
    /// A rollback that must be decided again: it escapes today's pins, or its kind keeps no records of revisions.
    RollbackDecidedAgain,
    Same,
    New,
}

pub struct Intent {
    pub relation: Relation,
    /// The rules and the strategy without Berth's changes.
    pub rules: Rules,
    pub strategy: Strategy,
    /// The stored object's record, or for a new one, the record that it brings.
    pub record: Option<Applied>,
    /// The write brings a new template or the author's whole manifest, so a rollout is no surprise.
    pub may_restart: bool,
}

impl Intent {
    pub fn of(request: &Request<'_>, context: &Context<'_>) -> Intent {
        let incoming = request.workload;
        let stored_text = request.stored.and_then(|stored| stored.meta.annotation(APPLIED));
        let foreign =
            incoming.meta.annotation(APPLIED).filter(|text| Some(*text) != stored_text).and_then(Applied::parse);
        let Some(stored) = request.stored else {
            let nobody = Authorship::default();
            let rules = without(incoming, &incoming.rules, changes(&foreign), &nobody);
            let strategy = own_strategy(incoming, &foreign, &nobody);
            return Intent { relation: Relation::Create, rules, strategy, record: foreign, may_restart: true };
        };
        let update = Update::new(request, stored, stored_text.and_then(Applied::parse), foreign);
        let (relation, rules) = update.relation(context);
        // Reading `managedFields` is dear, so it is left out where the template is new anyway.
        let may_restart = relation != Relation::Same || update.is_authors || update.authorship.is_from_manifest();
        Intent { relation, rules, strategy: update.strategy(), record: update.record, may_restart }
    }

    /// The maps that the author left empty, now or when Berth first filled them.
    pub fn empty_maps(&self, workload: &Workload) -> Vec<String> {
        let was_empty =
            |path: &[&str]| self.record.as_ref().is_some_and(|record| record.empty.contains(&path.join(".")));
        let is_empty = |path: &&[&str]| {
            json::at(workload.raw_pod_spec(), path).as_object().is_some_and(|map| map.is_empty() || was_empty(path))
        };
        AFFINITY_MAPS.into_iter().filter(is_empty).map(|path| path.join(".")).collect()
    }
}

struct Update<'a> {
    request: &'a Request<'a>,
    record: Option<Applied>,
    /// The record that the write brings, if it is not the stored one.
    foreign: Option<Applied>,
    authorship: Authorship<'a>,
    /// The write is a whole manifest in the author's own words, with nothing of Berth's merged in.
    is_authors: bool,
    /// The stored template's rules without Berth's changes, if the rest of the template is the same.
    stored_intent: Option<Rules>,
}

impl<'a> Update<'a> {
    fn new(request: &'a Request<'a>, stored: &'a Workload, record: Option<Applied>, foreign: Option<Applied>) -> Self {
        let incoming = request.workload;
        let (authorship, stored_authorship, is_manifest) = match request.origin {
            Origin::Admission { field_manager } => {
                // An object that was read from the cluster has a generation.
                let is_replaced = field_manager == "kubectl-replace" && incoming.meta.generation.is_none();
                let authorship = Authorship::of_update(incoming, stored, field_manager);
                (authorship, Authorship::of_stored(stored), is_replaced && incoming.rules != stored.rules)
            }
            Origin::Edit => (Authorship::of_update(incoming, stored, ""), Authorship::of_stored(stored), false),
            origin => (Authorship::default(), Authorship::default(), origin == Origin::Manifest),
        };
        let stored_intent = (incoming.shares_template_with(stored))
            .then(|| without(stored, &stored.rules, changes(&record), &stored_authorship));
        let is_authors = is_manifest && incoming.meta.annotation(APPLIED).is_none();
        Update { request, record, foreign, authorship, is_authors, stored_intent }
    }

    fn stored_changes(&self) -> &[Change] {
        if self.is_authors { &[] } else { changes(&self.record) }
    }

    fn is_same(&self, rules: &Rules) -> bool {
        self.stored_intent.as_ref().is_some_and(|stored| rules.means_the_same(stored))
    }

    fn sent_without(&self, changes: &[Change]) -> Rules {
        without(self.request.workload, &self.request.workload.rules, changes, &Authorship::default())
    }

    fn authors_rules(&self) -> Rules {
        let incoming = self.request.workload;
        let rules = without(incoming, &incoming.rules, self.stored_changes(), &self.authorship);
        if self.foreign.is_none() || self.is_same(&rules) {
            return rules;
        }
        // Berth's stored entries that the client did not overwrite are still in the template, so they come out too.
        let nobody = Authorship::default();
        let mut changes = changes(&self.foreign).to_vec();
        let rest = take_out(&incoming.rules, &changes, &nobody);
        changes
            .extend(self.stored_changes().iter().filter(|change| change.entries_in(&rest).next().is_some()).cloned());
        self.sent_without(&changes)
    }

    /// Also returns the author's rules, which for a rollback are those of the earlier revision.
    fn relation(&self, context: &Context<'_>) -> (Relation, Rules) {
        let (incoming, rules) = (self.request.workload, self.authors_rules());
        let (is_same, may_be_undo) = (self.is_same(&rules), may_be_undo(self.request.origin));
        if (may_be_undo || !is_same) && is_rollback(self.request, context, self.foreign.as_ref()) {
            let escapes = context.changing_policy().is_some_and(|policy| escaped_pin(incoming, policy).is_some());
            let relation = if escapes { Relation::RollbackDecidedAgain } else { Relation::Rollback };
            return (relation, self.sent_without(changes(&self.foreign)));
        }
        if is_same {
            return (Relation::Same, rules);
        }
        if may_be_undo && let Some(earlier) = earlier_changes(incoming, self.record.as_ref(), self.stored_changes()) {
            return (Relation::RollbackDecidedAgain, self.sent_without(earlier));
        }
        (if self.authorship.is_by_undo() { Relation::RollbackDecidedAgain } else { Relation::New }, rules)
    }

    fn strategy(&self) -> Strategy {
        let incoming = self.request.workload;
        match self.foreign.as_ref().and_then(|foreign| foreign.max_unavailable.as_ref()) {
            Some(_) => own_strategy(incoming, &self.foreign, &Authorship::default()),
            None if self.is_authors => incoming.strategy().clone(),
            None => own_strategy(incoming, &self.record, &self.authorship),
        }
    }
}

/// A later webhook may have changed the stored template, say to use a registry mirror, and will change this one alike.
pub fn as_it_will_be_stored(request: &Request<'_>) -> Option<Workload> {
    let (incoming, stored) = (request.workload, request.stored?);
    let text = stored.meta.annotation(APPLIED)?;
    if incoming.digest() == stored.digest() {
        return None;
    }
    let sent = incoming.digest().to_string();
    // Searching the text is far cheaper than parsing it.
    let was_sent_before = text.contains(&sent) && Applied::parse(text)?.sent? == sent;
    was_sent_before.then(|| incoming.clone().with_digest(stored.digest()))
}

fn changes(record: &Option<Applied>) -> &[Change] {
    record.as_ref().map_or(&[], |record| &record.changes)
}

/// `rules` without Berth's `changes`. A record can be forged, so a result that is not valid is discarded.
fn without(workload: &Workload, rules: &Rules, changes: &[Change], authorship: &Authorship<'_>) -> Rules {
    let changes = if changes.len() > 2 * MOST_RULES { &[] } else { changes };
    if changes.is_empty() && !marks::any(rules) {
        return rules.clone();
    }
    let intent = authors_rules(rules, changes, authorship);
    let spec = workload.spec_with(&intent);
    let is_sound =
        spec.is_ok_and(|spec| validate::placement(&spec).is_ok() || validate::placement(&workload.pod).is_err());
    if is_sound { intent } else { rules.clone() }
}

fn own_strategy(workload: &Workload, record: &Option<Applied>, authorship: &Authorship<'_>) -> Strategy {
    let strategy = workload.strategy();
    let raised = record.as_ref().and_then(|record| record.max_unavailable.as_ref()).filter(|raised| {
        workload.shape().has_replica_sets()
            && strategy.rolling_update.max_unavailable == Some(IntOrString::Int(raised.now))
            && !authorship.has_adopted_limit(raised.now, raised.was != Strategy::default().max_unavailable())
    });
    let restored = raised.map(|raised| strategy.with_max_unavailable(Some(raised.was.clone())));
    restored.filter(Strategy::is_valid).unwrap_or_else(|| strategy.clone())
}
