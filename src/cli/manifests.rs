//! The objects that `berth check` was given, checked as the API server would check their placement fields.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::Value;

use super::input::{self, Fault, Input, Kinds, RawObject};
use super::{fields, source, terminal};
use crate::json::{self, Invalid};
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::model::pod::validate;
use crate::model::version::Version;
use crate::model::workload::Workload;
use crate::text::{counted, nearest, quoted};

/// At most this many unknown fields of one object get a note.
const MOST_NOTES: usize = 3;

pub struct Manifest {
    /// `None` for a kind that Berth does not read.
    pub kind: Option<Kind>,
    /// Null for a kind that was not asked for.
    pub object: Value,
    /// It is set if the object gets a verdict, as a workload does, and a bare Pod that has not run yet.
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
            let decode = |entry: &RawObject<'_>| decode(entry, kinds);
            Input::open(&file)?.with_kinds(kinds).read(decode, |(manifest, notes)| {
                for note in notes {
                    terminal::note(&note.in_file(&file).to_string());
                }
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

fn decode(entry: &RawObject<'_>, kinds: Kinds) -> Result<(Manifest, Vec<Fault>), Invalid> {
    require_known_workload(&entry.types.api_version, &entry.types.kind)?;
    if kinds == Kinds::Known && entry.kind().is_none() {
        return Ok((Manifest { kind: None, object: Value::Null, workload: None }, Vec::new()));
    }
    let mut object: Value = json::from_text(&entry.json)?;
    // The items of a typed list, such as a PodList, have no apiVersion or kind of their own.
    json::set(&mut object, &["apiVersion"], Some(entry.types.api_version.as_str().into()));
    json::set(&mut object, &["kind"], Some(entry.types.kind.as_str().into()));
    let Some(kind) = entry.kind() else { return Ok((Manifest { kind: None, object, workload: None }, Vec::new())) };

    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    if !namespace.is_empty() {
        source::namespace_name(namespace).map_err(|problem| Invalid::new("metadata.namespace", problem))?;
    }
    // A Pod with a phase was exported from a cluster. It takes room, and gets no verdict.
    let is_exported_pod = kind == Kind::Pod && !object["status"]["phase"].is_null();
    let unknown_fields = if is_exported_pod { Vec::new() } else { fields::check(kind, &object)? };
    let notes = unknown_fields.iter().take(MOST_NOTES).map(|field| entry.locate(field)).collect();

    let gets_verdict = kind.is_workload() || (kind == Kind::Pod && !is_exported_pod);
    let workload = if gets_verdict {
        Some(workload(kind, &entry.json, &object)?)
    } else {
        // Decoding it now gives a fault its file and line.
        Object::decode(kind, &entry.json, "", Version::default())?;
        None
    };
    Ok((Manifest { kind: Some(kind), object, workload }, notes))
}

/// Without this check, a workload with a misspelt kind or version would be skipped as a kind that Berth does not read.
fn require_known_workload(api_version: &str, name: &str) -> Result<(), Invalid> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    // Only the built-in groups have no dot. A custom resource can have any kind.
    if group.contains('.') {
        return Ok(());
    }
    match nearest(name, Kind::workloads().map(Kind::name)).and_then(Kind::named) {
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

fn workload(kind: Kind, text: &str, object: &Value) -> Result<Workload, Invalid> {
    let mut workload = Workload::decode(kind, text)?;
    // An exported manifest has a status, which the API server ignores when it is applied.
    workload.status = Default::default();
    let pod_spec = workload.pod_spec_path().join(".");
    if workload.name().is_empty() {
        return Err(Invalid::new("metadata.name", "missing"));
    }
    if workload.pod.containers.is_empty() {
        return Err(Invalid::new("containers", "missing; a pod needs at least one container").under(&pod_spec));
    }
    validate::placement(&workload.pod).map_err(|fault| fault.under(&pod_spec))?;
    if kind.is_workload() && !kind.is_batch() {
        check_rollout_values(kind, &object["spec"])?;
        check_selector(&workload)?;
    }
    Ok(workload)
}

fn check_rollout_values(kind: Kind, spec: &Value) -> Result<(), Invalid> {
    for (field, types) in
        [("strategy", ["RollingUpdate", "Recreate"]), ("updateStrategy", ["RollingUpdate", "OnDelete"])]
    {
        if fields::spec_has(kind, field) {
            refuse_misspelt(&format!("spec.{field}.type"), &spec[field]["type"], types)?;
        }
    }
    refuse_misspelt("spec.podManagementPolicy", &spec["podManagementPolicy"], ["OrderedReady", "Parallel"])
}

/// A value that is far from every known one passes, since it may be newer than Berth.
fn refuse_misspelt(path: &str, given: &Value, known: [&str; 2]) -> Result<(), Invalid> {
    let Some(given) = given.as_str() else { return Ok(()) };
    match nearest(given, known) {
        Some(meant) if meant != given => {
            Err(Invalid::new(path, format!("unknown value {}; did you mean {meant}?", quoted(given))))
        }
        _ => Ok(()),
    }
}

fn check_selector(workload: &Workload) -> Result<(), Invalid> {
    let selector = match &workload.controls.selector {
        Some(selector) if !selector.is_empty() => selector,
        _ => return Err(Invalid::new("spec.selector", "missing; give matchLabels with the template's labels")),
    };
    if !selector.matches(&workload.labels) {
        return Err(Invalid::new("spec.selector", "does not match spec.template.metadata.labels"));
    }
    Ok(())
}
