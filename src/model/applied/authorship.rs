//! What `last-applied-configuration` and `managedFields` tell about the author's manifest.
//!
//! Marks tell Berth's entries from the author's. Two questions remain, which only a client's traces answer: whether
//! the manifest still has a rule that Berth replaced, and whether it has taken over something that bears no mark
//! (`nodeSelector`, `maxUnavailable`, a constraint's `nodeTaintsPolicy`, and entries in a record without marks).
//!
//! | Client | What it sends | Its trace |
//! |---|---|---|
//! | `kubectl apply` | The stored object, with each list of the manifest set | The manifest itself |
//! | Server-side apply, Helm 4 | The same | It owns exactly the manifest's fields |
//! | Helm 3, Helm 4 with `--server-side=false` | The same | It owns the fields that it has ever changed |
//! | `kubectl replace` | The manifest alone | No generation |
//! | `kubectl edit`, `patch`, `set`, `rollout` | The stored object, edited | It owns what it changed |
//!
//! The API server works out ownership before admission, so nobody owns what Berth writes.

use std::cell::OnceCell;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::json;
use crate::model::Text;
use crate::model::meta::{APPLIED, LAST_APPLIED};
use crate::model::workload::Workload;
use crate::model::workload::rules::{Field, Rules};
use crate::model::workload::strategy::MAX_UNAVAILABLE;

const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";
/// Clients that patch from a whole manifest, and so reset every list that it has.
const RESETS_LISTS: [&str; 2] = ["helm", "helm-controller"];

/// An entry of `managedFields`.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    manager: Text,
    operation: Text,
    time: Text,
    fields_v1: Value,
}

impl Manager {
    fn fields_at<'k>(&self, path: impl IntoIterator<Item = &'k &'k str>) -> &Value {
        path.into_iter().fold(&self.fields_v1, |fields, key| &fields[(Text::from("f:") + key).as_str()])
    }

    fn applies(&self) -> bool {
        self.operation == "Apply"
    }

    fn writes_from_authors_manifest(&self) -> bool {
        let holds_record = !self.fields_at(&["metadata", "annotations", APPLIED]).is_null();
        !holds_record && (self.applies() || RESETS_LISTS.contains(&self.manager.as_str()))
    }
}

/// How `managedFields` names a spread constraint.
fn list_key(constraint: &Value) -> String {
    let key = json!({"topologyKey": constraint["topologyKey"], "whenUnsatisfiable": constraint["whenUnsatisfiable"]});
    format!("k:{key}")
}

/// The traces that clients left on one version of an object, parsed when first asked for.
struct Traces<'a> {
    workload: &'a Workload,
    manifest: OnceCell<Option<(Rules, Value)>>,
    managers: OnceCell<Vec<Manager>>,
}

impl<'a> Traces<'a> {
    fn of(workload: &'a Workload) -> Self {
        Traces { workload, manifest: OnceCell::new(), managers: OnceCell::new() }
    }

    /// An exported manifest holds Berth's entries and its record, so it does not speak for the author.
    fn last_applied(&self) -> Option<&(Rules, Value)> {
        let read = || {
            let manifest: Value = serde_json::from_str(self.workload.meta.annotation(LAST_APPLIED)?).ok()?;
            let pod_spec = json::at(&manifest, &self.workload.pod_spec_path());
            if !manifest["metadata"]["annotations"][APPLIED].is_null() || !pod_spec.is_object() {
                return None;
            }
            Some((Rules::read(pod_spec), manifest))
        };
        self.manifest.get_or_init(read).as_ref()
    }

    fn manifest(&self) -> Option<&Rules> {
        self.last_applied().map(|(rules, _)| rules)
    }

    fn managers(&self) -> &[Manager] {
        let read = || serde_json::from_str(self.workload.meta.managed_fields.as_ref()?.get()).ok();
        self.managers.get_or_init(|| read().unwrap_or_default())
    }

    /// What `manager` owns of the list, or for a spread constraint, of that entry.
    fn fields_at<'m>(&self, manager: &'m Manager, field: Field, entry: &Value) -> &'m Value {
        let list = if field == Field::RequiredNodes { &field.path()[..3] } else { field.path() };
        let fields = manager.fields_at(self.workload.pod_spec_path().iter().chain(list));
        if field == Field::Spread { &fields[list_key(entry)] } else { fields }
    }

    fn owners<'t>(&'t self, field: Field, entry: &'t Value) -> impl Iterator<Item = &'t Manager> {
        self.managers().iter().filter(move |manager| !self.fields_at(manager, field, entry).is_null())
    }

    fn is_unowned(&self, field: Field, entry: &Value) -> bool {
        !self.managers().is_empty() && self.owners(field, entry).next().is_none()
    }
}

#[derive(Default)]
pub struct Authorship<'a> {
    now: Option<Traces<'a>>,
    before: Option<Traces<'a>>,
    /// The request's field manager, which is empty if it names none.
    field_manager: Option<&'a str>,
    /// What the client sent has not been through Berth already.
    is_first_pass: bool,
    is_stored_template: bool,
}

impl<'a> Authorship<'a> {
    pub fn of_stored(stored: &'a Workload) -> Self {
        Authorship { now: Some(Traces::of(stored)), ..Authorship::default() }
    }

    pub fn of_update(incoming: &'a Workload, stored: &'a Workload, field_manager: &'a str) -> Self {
        // A second pass brings either the stored template or a new record. Its lists are Berth's, not the writer's.
        let is_stored_template = incoming.has_template_of(stored);
        Authorship {
            now: Some(Traces::of(incoming)),
            before: Some(Traces::of(stored)),
            field_manager: Some(field_manager),
            is_first_pass: !is_stored_template && incoming.meta.annotation(APPLIED) == stored.meta.annotation(APPLIED),
            is_stored_template,
        }
    }

    fn is_sent_by(&self, name: &str) -> bool {
        self.is_first_pass && self.field_manager == Some(name)
    }

    /// `manager` sent this request, from the author's manifest.
    fn is_writer(&self, manager: &Manager) -> bool {
        self.is_sent_by(&manager.manager) && manager.writes_from_authors_manifest()
    }

    fn former_owners<'t>(&'t self, field: Field, entry: &'t Value) -> impl Iterator<Item = &'t Manager> {
        self.before.iter().flat_map(move |before| before.owners(field, entry))
    }

    /// The write is a whole manifest, laid over the stored object.
    pub fn is_from_manifest(&self) -> bool {
        let is_it =
            |manager: &Manager| self.field_manager == Some(&manager.manager) && manager.writes_from_authors_manifest();
        self.field_manager == Some(CLIENT_SIDE_APPLY) || self.now.iter().flat_map(Traces::managers).any(is_it)
    }

    /// The client merged the manifest's spread constraints into the stored ones.
    pub fn merges_constraints(&self) -> bool {
        self.is_first_pass && self.is_from_manifest()
    }

    /// The author's manifest now has this entry of Berth's, which bears no mark.
    pub fn has_adopted(&self, field: Field, entry: &Value) -> bool {
        let Some(now) = &self.now else { return false };
        if now.manifest().is_some_and(|manifest| manifest[field].contains(entry)) {
            return true;
        }
        // Helm removes a whole map that the manifest no longer has. What outlives its required list is in the manifest.
        let required = field.required();
        if required != field
            && now.workload.rules[required].is_empty()
            && self.former_owners(required, entry).any(|owner| self.is_writer(owner) && !owner.applies())
        {
            return true;
        }
        // An apply that takes over a list which nobody owned has set all of it.
        let was_unowned = || self.before.as_ref().is_some_and(|before| before.is_unowned(field, entry));
        now.owners(field, entry).any(|owner| match field {
            Field::Spread => owner.applies() && owner.writes_from_authors_manifest(),
            _ if owner.applies() && self.is_stored_template => owner.writes_from_authors_manifest() && was_unowned(),
            // A patch merges this map key by key, so owning it says nothing about one key.
            Field::NodeSelector => owner.applies() && self.is_writer(owner),
            _ => self.is_writer(owner),
        })
    }

    /// A patch finds a spread constraint by its key alone, so one that outlives such a write is in the manifest.
    pub fn has_softened(&self, field: Field, original: &Value) -> bool {
        field == Field::Spread
            && self.former_owners(field, original).any(|owner| self.is_writer(owner) && !owner.applies())
    }

    /// The author's manifest no longer has this entry, which Berth had replaced.
    pub fn has_dropped(&self, field: Field, entry: &Value) -> bool {
        let Some(now) = &self.now else { return false };
        if now.manifest().is_some_and(|manifest| !manifest[field].contains(entry)) {
            let former_manifest = self.before.as_ref().and_then(Traces::manifest);
            // Otherwise kubectl patch or an undo may have put it there, behind the manifest's back.
            if former_manifest.is_some_and(|was| was[field].contains(entry)) || now.managers().is_empty() {
                return true;
            }
        }
        let is_disowned = self.former_owners(field, entry).any(Manager::applies) && now.is_unowned(field, entry);
        is_disowned || self.former_owners(field, entry).any(|owner| self.is_writer(owner))
    }

    /// The author's manifest now has the `maxUnavailable` that Berth set. `was_written` if it had another before.
    pub fn has_adopted_limit(&self, limit: i32, was_written: bool) -> bool {
        let Some(now) = &self.now else { return false };
        if now.last_applied().is_some_and(|(_, manifest)| *json::at(manifest, &MAX_UNAVAILABLE) == limit) {
            return true;
        }
        // Helm would have sent its own value, or removed one that the manifest no longer has.
        let sets_it = |manager: &Manager| {
            if manager.applies() { !manager.fields_at(&MAX_UNAVAILABLE).is_null() } else { was_written }
        };
        now.managers().iter().any(|manager| self.is_writer(manager) && sets_it(manager))
    }

    /// The list that this write brings is not the stored one.
    pub fn changes_list(&self, field: Field) -> bool {
        let (Some(now), Some(before)) = (&self.now, &self.before) else { return false };
        now.workload.rules[field] != before.workload.rules[field]
    }

    /// The client sent this list in place of the stored one, rather than an edit of it.
    pub fn has_replaced_list(&self, field: Field) -> bool {
        let (Some(now), Some(before)) = (&self.now, &self.before) else { return false };
        let (sent, stored) = (&now.workload.rules[field], &before.workload.rules[field]);
        let is_edit = self.is_sent_by("kubectl-edit") || self.is_sent_by("kubectl-patch") && stored.is_empty();
        field != Field::Spread && sent != stored && !is_edit
    }

    /// Puts the manifest's own constraints on `key` in place of the merged ones, if this write brings the manifest.
    /// `replaced` is the author's constraint on that key, if Berth relaxed one.
    pub fn restore_from_manifest(&self, constraints: &mut Vec<Value>, key: &Value, replaced: Option<&Value>) {
        if self.field_manager != Some(CLIENT_SIDE_APPLY) {
            return;
        }
        let Some(manifest) = self.now.as_ref().and_then(Traces::manifest) else { return };
        let on_key = |one: &Value| one["topologyKey"] == *key;
        let mut own: Vec<Value> = manifest[Field::Spread].iter().filter(|one| on_key(one)).cloned().collect();
        // An unchanged manifest leaves alone the fields that an undo or an edit has added to its constraint.
        if let ([only], Some(replaced)) = (own.as_mut_slice(), replaced) {
            let former_manifest = self.before.as_ref().and_then(Traces::manifest);
            let mut merged = replaced.clone();
            json_patch::merge(&mut merged, only);
            if merged == *replaced && former_manifest.is_some_and(|former| former[Field::Spread].contains(only)) {
                *only = merged;
            }
        }
        if !own.is_empty() {
            let at = constraints.iter().position(on_key).unwrap_or(constraints.len());
            constraints.retain(|one| !on_key(one));
            constraints.splice(at..at, own);
        }
    }

    /// The author's manifest is known to set this field of a spread constraint.
    pub fn sets(&self, constraint: &Value, field: &str) -> bool {
        let Some(now) = &self.now else { return false };
        let in_manifest = |own: &Value| own["topologyKey"] == constraint["topologyKey"] && !own[field].is_null();
        let applies_it = |owner: &Manager| {
            owner.applies() && !now.fields_at(owner, Field::Spread, constraint)[format!("f:{field}")].is_null()
        };
        now.manifest().is_some_and(|manifest| manifest[Field::Spread].iter().any(in_manifest))
            || now.managers().iter().any(applies_it)
    }

    /// `kubectl rollout undo` is the one verb of kubectl that writes under the program's bare name.
    pub fn is_by_undo(&self) -> bool {
        fn entry<'t>(traces: &'t Option<Traces<'_>>) -> Option<&'t Manager> {
            traces.as_ref()?.managers().iter().find(|one| one.manager == "kubectl" && !one.applies())
        }
        self.field_manager == Some("") && entry(&self.now).is_some_and(|now| Some(now) != entry(&self.before))
    }
}

/// Whether a server-side apply has set this spread constraint.
pub fn is_applied_constraint(workload: &Workload, constraint: &Value) -> bool {
    Traces::of(workload).owners(Field::Spread, constraint).any(Manager::applies)
}

/// Unless it applies server-side, this client leaves no copy of its manifest on the object.
pub fn patches_without_trace(field_manager: &str) -> bool {
    RESETS_LISTS.contains(&field_manager)
}

/// The paths in `managedFields` at which an edit or an undo owns a constraint of Berth's that an apply now takes over.
/// Left there, they would keep a husk of the constraint alive when the author drops it.
pub fn stale_claims(incoming: &Workload, berths: &Value) -> Vec<Vec<String>> {
    if !is_applied_constraint(incoming, berths) {
        return Vec::new();
    }
    let traces = Traces::of(incoming);
    let path_in = |at: usize| {
        let fields = incoming.pod_spec_path().into_iter().chain(Field::Spread.path().iter().copied());
        let entry = ["metadata", "managedFields", &at.to_string(), "fieldsV1"].map(String::from);
        entry.into_iter().chain(fields.map(|field| format!("f:{field}"))).chain([list_key(berths)]).collect()
    };
    let is_stale =
        |manager: &Manager| !manager.applies() && !traces.fields_at(manager, Field::Spread, berths).is_null();
    traces.managers().iter().enumerate().filter(|(_, manager)| is_stale(manager)).map(|(at, _)| path_in(at)).collect()
}
