//! The smallest JSON Patch for an edit, applied and validated before anyone sees it.

use json_patch::jsonptr::PointerBuf;
use json_patch::{Patch, PatchOperation, RemoveOperation};
use serde_json::{Value, json};

use crate::json;
use crate::model::applied::marks::Mark;
use crate::model::applied::{Applied, has_same_list_key, marks, stale_claims};
use crate::model::meta::APPLIED;
use crate::model::pod::validate;
use crate::model::workload::Workload;
use crate::model::workload::rules::{AFFINITY_MAPS, Field, Rules, TOP_LEVEL};
use crate::model::workload::strategy::{MAX_UNAVAILABLE, Strategy};
use crate::notes::PatchFault;

/// The API server's limit on an object's annotations.
const MOST_ANNOTATION_BYTES: usize = 256 << 10;

/// How the object is to be stored.
pub struct Desired<'a> {
    pub rules: &'a Rules,
    pub strategy: &'a Strategy,
    pub record: Option<&'a str>,
    pub stored: Option<&'a Workload>,
    /// The author's empty maps, which stay when Berth's entries leave them.
    pub empty: &'a [String],
}

pub fn make(workload: &Workload, desired: &Desired<'_>) -> Result<Patch, PatchFault> {
    // Even an empty `affinity: {}` makes a new revision, so stored rules are copied rather than rebuilt.
    let is_kept =
        |stored: &&Workload| *desired.rules == stored.rules && (desired.record.is_some() || marks::any(&stored.rules));
    let stored = desired.stored.filter(is_kept).map(placement_fields);
    let placement = placement_fields(workload);
    let is_unchanged = stored.as_ref().map_or(*desired.rules == workload.rules, |stored| *stored == placement);
    if is_unchanged && desired.record == workload.meta.annotation(APPLIED) && desired.strategy == workload.strategy() {
        return Ok(Patch::default());
    }
    let edited = stored.unwrap_or_else(|| {
        let mut edited = placement.clone();
        desired.rules.write(&mut edited, &workload.rules);
        for path in AFFINITY_MAPS.into_iter().filter(|path| desired.empty.contains(&path.join("."))) {
            if json::at(&edited, path).is_null() {
                json::set(&mut edited, path, Some(json!({})));
            }
        }
        edited
    });

    // Only the parts that Berth may touch are compared, so the rest cannot be harmed.
    let (mut before, mut after) = (json!({"metadata": {}, "spec": {}}), json!({"metadata": {}, "spec": {}}));
    let path = workload.pod_spec_path();
    json::set(&mut before, &path, Some(placement));
    json::set(&mut after, &path, Some(edited));
    if desired.strategy != workload.strategy() {
        let own = Some(workload.raw(&MAX_UNAVAILABLE[..2])).filter(|own| !own.is_null());
        [&mut before, &mut after].into_iter().for_each(|object| json::set(object, &MAX_UNAVAILABLE[..2], own.cloned()));
        json::set(&mut after, &MAX_UNAVAILABLE, Some(json!(desired.strategy.rolling_update.max_unavailable)));
    }
    let has_annotations = workload.meta.annotations.is_some();
    for (object, record) in [(&mut before, workload.meta.annotation(APPLIED)), (&mut after, desired.record)] {
        let annotations = record.map(|record| json!({ APPLIED: record })).or(has_annotations.then(|| json!({})));
        json::set(&mut object["metadata"], &["annotations"], annotations);
    }

    let mut patch = json_patch::diff(&before, &after);
    json_patch::patch_unsafe(&mut before, &patch).map_err(|error| PatchFault::DoesNotApply(error.to_string()))?;
    check(workload, json::at(&before, &path), desired.record)?;
    patch.0.extend(
        desired.stored.into_iter().flat_map(|stored| disown_replaced_constraints(workload, stored, desired.rules)),
    );
    Ok(patch)
}

/// When the author's spread constraint replaces Berth's, removes the `managedFields` entries that claim Berth's.
fn disown_replaced_constraints(workload: &Workload, stored: &Workload, rules: &Rules) -> Vec<PatchOperation> {
    let is_replaced = |former: &&Value| {
        let successor = rules[Field::Spread].iter().find(|new| has_same_list_key(new, former));
        successor.is_some_and(|new| new != *former && Mark::of(Field::Spread, new).is_none())
    };
    let replaced: Vec<&Value> = stored.rules[Field::Spread].iter().filter(is_replaced).collect();
    if replaced.is_empty() {
        return Vec::new();
    }
    let recorded = Applied::of(&stored.meta).unwrap_or_default().changes;
    let is_berths = |former: &&Value| {
        Mark::of(Field::Spread, former).is_some()
            || recorded.iter().flat_map(|change| &change.now).any(|now| now.entry == **former)
    };
    let claims = replaced.into_iter().filter(is_berths).flat_map(|berths| stale_claims(workload, berths));
    claims.map(|path| PatchOperation::Remove(RemoveOperation { path: PointerBuf::from_tokens(path) })).collect()
}

/// How large a record can be beside the workload's other annotations.
fn room_for_record(workload: &Workload) -> usize {
    let others = workload.meta.annotations.iter().flatten().filter(|(key, _)| *key != APPLIED);
    let taken: usize = others.map(|(key, value)| key.len() + value.len()).sum();
    MOST_ANNOTATION_BYTES.saturating_sub(taken + APPLIED.len()).min(Applied::MOST_BYTES)
}

/// Shrinks a record that is too large, by dropping what the marks in the template also tell.
pub fn within_room(text: String, workload: &Workload) -> String {
    let room = room_for_record(workload);
    if text.len() <= room {
        return text;
    }
    let Ok(mut record) = serde_json::from_str::<Applied>(&text) else { return text };
    // The annotations that controllers add later need some room too.
    record.shrink_to(room / 2);
    record.text().unwrap_or(text)
}

fn placement_fields(workload: &Workload) -> Value {
    let spec = workload.raw_pod_spec();
    Value::Object(TOP_LEVEL.into_iter().filter_map(|key| Some((key.into(), spec.get(key)?.clone()))).collect())
}

fn check(workload: &Workload, patched: &Value, record: Option<&str>) -> Result<(), PatchFault> {
    let fault = json::from_value(patched).and_then(|spec| validate::placement(&spec)).err();
    // A fault that the author brought is for the API server to judge.
    if let Some(fault) = fault
        && validate::placement(&workload.pod).is_ok()
    {
        return Err(PatchFault::Invalid(fault));
    }
    if record.is_some_and(|record| record.len() > room_for_record(workload)) {
        return Err(PatchFault::NoRoomForRecord);
    }
    Ok(())
}
