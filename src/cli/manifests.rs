//! The objects that `berth check` was given, checked as the API server would check their placement fields.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::Value;

use super::input::{self, Entry, Fault, Input, Kinds};
use super::{fields, source, terminal};
use crate::json::{self, Invalid};
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::model::pod::validate;
use crate::model::version::Version;
use crate::model::workload::Workload;
use crate::text::{counted, nearest, quoted};

pub struct Manifest {
    /// `None` for a kind that Berth does not read.
    pub kind: Option<Kind>,
    /// Null for a kind that was not asked for.
    pub object: Value,
    /// Set for what gets a verdict: a workload, or a bare Pod that has not run yet.
    pub workload: Option<Workload>,
}

pub fn read(paths: &[PathBuf], recursive: bool, kinds: Kinds) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        let files = input::files(path, recursive)?;
        if files.is_empty() {
            let advice = if recursive { "" } else { "; -R also reads the folders in it" };
            bail!(Fault::of_file(path, format!("no .yaml, .yml or .json file in this folder{advice}")));
        }
        for file in files {
            let decode = |entry: &Entry<'_>| decode(entry, kinds);
            Input::open(&file)?.with_kinds(kinds).read(decode, |(manifest, notes)| {
                notes.into_iter().for_each(|note| terminal::note(&note.in_file(&file).to_string()));
                manifests.push(manifest);
                anyhow::Ok(())
            })?;
        }
    }
    if manifests.iter().all(|manifest| manifest.workload.is_none() && manifest.kind != Some(Kind::Namespace)) {
        bail!(
            "nothing to check: the input has {}, and no Deployment, StatefulSet, DaemonSet, Job, CronJob, Pod or Namespace",
            counted(manifests.len(), "object")
        );
    }
    Ok(manifests)
}

fn decode(entry: &Entry<'_>, kinds: Kinds) -> Result<(Manifest, Vec<Fault>), Invalid> {
    require_known_workload(&entry.types.api_version, &entry.types.kind)?;
    if kinds == Kinds::Known && entry.kind().is_none() {
        return Ok((Manifest { kind: None, object: Value::Null, workload: None }, Vec::new()));
    }
    let mut object: Value = json::from_text(&entry.json)?;
    // The items of a typed list lack these.
    json::set(&mut object, &["apiVersion"], Some(entry.types.api_version.as_str().into()));
    json::set(&mut object, &["kind"], Some(entry.types.kind.as_str().into()));
    let Some(kind) = entry.kind() else { return Ok((Manifest { kind: None, object, workload: None }, Vec::new())) };

    if let Some(name) = object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()) {
        source::namespace_name(name).map_err(|problem| Invalid::new("metadata.namespace", problem))?;
    }
    let is_judged = kind.is_workload() || (kind == Kind::Pod && object["status"]["phase"].is_null());
    let newer = if is_judged || kind != Kind::Pod { fields::check(kind, &object)? } else { Vec::new() };
    let workload = match is_judged {
        true => workload(kind, &entry.json).map(Some),
        false => Object::decode(kind, &entry.json, "", Version::default()).map(|_| None),
    };
    let manifest = Manifest { kind: Some(kind), object, workload: workload? };
    Ok((manifest, newer.iter().take(3).map(|field| entry.locate(field)).collect()))
}

/// A slip in a workload's kind or version would otherwise pass it over as somebody else's.
fn require_known_workload(api_version: &str, name: &str) -> Result<(), Invalid> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if group.contains('.') {
        return Ok(());
    }
    match nearest(name, Kind::WORKLOADS.iter().map(|kind| kind.name())).and_then(Kind::named) {
        Some(kind) if kind.name() != name => {
            Err(Invalid::new("kind", format!("unknown kind {}; did you mean {kind}?", quoted(name))))
        }
        Some(kind) if kind.api_version() != api_version => {
            Err(Invalid::new("apiVersion", format!("a {kind} needs apiVersion {}", kind.api_version())))
        }
        None if ["apps", "batch"].contains(&group) && !["ReplicaSet", "ControllerRevision"].contains(&name) => {
            Err(Invalid::new("kind", format!("{api_version} has no kind {}", quoted(name))))
        }
        _ => Ok(()),
    }
}

fn workload(kind: Kind, text: &str) -> Result<Workload, Invalid> {
    let mut workload = Workload::decode(kind, text)?;
    // An exported manifest has one, which applying drops.
    workload.status = Default::default();
    let pod_spec = workload.pod_spec_path().join(".");
    if workload.name().is_empty() {
        return Err(Invalid::new("metadata.name", "missing"));
    }
    if workload.pod.containers.is_empty() {
        return Err(Invalid::new("containers", "missing; a pod needs at least one container").under(&pod_spec));
    }
    validate::placement(&workload.pod).map_err(|fault| fault.under(&pod_spec))?;
    if kind.is_replicated() || kind == Kind::DaemonSet {
        let (field, other) =
            if kind == Kind::Deployment { ("strategy", "Recreate") } else { ("updateStrategy", "OnDelete") };
        refuse_slip(&format!("spec.{field}.type"), &workload.strategy().kind, ["RollingUpdate", other])?;
        refuse_slip(
            "spec.podManagementPolicy",
            &workload.controls.pod_management_policy,
            ["OrderedReady", "Parallel"],
        )?;
        match workload.controls.selector.as_ref().filter(|selector| !selector.is_empty()) {
            None => return Err(Invalid::new("spec.selector", "missing; give matchLabels with the template's labels")),
            Some(selector) if !selector.matches(&workload.labels) => {
                return Err(Invalid::new("spec.selector", "does not match spec.template.metadata.labels"));
            }
            Some(_) => {}
        }
    }
    Ok(workload)
}

/// A value that is nothing like these may be newer than Berth.
fn refuse_slip(path: &str, given: &str, known: [&str; 2]) -> Result<(), Invalid> {
    match nearest(given, known).filter(|near| *near != given) {
        Some(near) => Err(Invalid::new(path, format!("unknown value {}; did you mean {near}?", quoted(given)))),
        None => Ok(()),
    }
}
