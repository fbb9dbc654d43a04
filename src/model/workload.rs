//! One view of Deployments, StatefulSets, DaemonSets, Jobs, CronJobs, ReplicaSets and bare Pods.

pub mod digest;
pub mod owner;
pub mod rules;
pub mod shape;
pub mod stored;
pub mod strategy;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{self, Invalid, OnlyMap};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::Labels;
use crate::model::meta::{self, Condition, Meta};
use crate::model::pod::PodClass;
use crate::model::pod::spec::{ClaimTemplate, PodSpec};
use crate::model::selector::LabelSelector;
use crate::model::workload::digest::Digest;
use crate::model::workload::owner::Owner;
use crate::model::workload::rules::{Rules, TOP_LEVEL};
use crate::model::workload::shape::{Replacement, WorkloadShape};
use crate::model::workload::strategy::Strategy;

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: Kind,
    pub meta: Meta,
    pub controls: Controls,
    /// The labels of its pods, before controllers add theirs.
    pub labels: Labels,
    pub pod: PodSpec,
    /// The placement fields of `pod`, raw.
    pub rules: Rules,
    pub status: WorkloadStatus,
    /// The object's `spec`, raw.
    spec: Value,
    digest: OnceLock<Digest>,
}

/// What a workload's spec says besides its template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a workload's spec")]
pub struct Controls {
    pub replicas: Option<u32>,
    pub selector: Option<LabelSelector>,
    pub strategy: Strategy,
    pub update_strategy: Strategy,
    pub pod_management_policy: Text,
    pub volume_claim_templates: Vec<ClaimTemplate>,
    pub ordinals: Ordinals,
    pub parallelism: Option<u32>,
    pub completions: Option<u32>,
    pub suspend: bool,
    pub paused: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    /// A StatefulSet's label value for the pods of its present template.
    pub update_revision: Text,
    /// When a Job first ran.
    pub start_time: Option<Text>,
    /// A Job's pods that have finished well, and those that have yet to finish.
    succeeded: Option<u32>,
    #[serde(deserialize_with = "count")]
    active: Option<u32>,
    #[serde(skip_serializing)]
    conditions: Vec<Condition>,
}

/// A CronJob's `active` is a list instead.
fn count<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_u64().and_then(|count| count.try_into().ok()))
}

#[derive(Deserialize)]
struct WireWorkload {
    metadata: OnlyMap<Meta>,
    #[serde(default)]
    spec: Value,
    /// A ControllerRevision has a patch here, which holds its template.
    #[serde(default)]
    data: Value,
    #[serde(default)]
    status: WorkloadStatus,
}

/// Other controllers keep what they like in a ControllerRevision.
fn is_known_revision(meta: &Meta) -> bool {
    let owner = Owner::among(&meta.owner_references).and_then(|owner| owner.known_kind());
    owner.is_some_and(|kind| kind.shape().revision_kind == Some(Kind::ControllerRevision))
}

fn spec_of_revision(meta: &Meta, data: &Value) -> Value {
    let template = &data["spec"]["template"];
    if !is_known_revision(meta) || !template["spec"].is_object() {
        return json!({"template": {"spec": {}}});
    }
    json!({"template": {"metadata": template["metadata"], "spec": template["spec"]}})
}

impl Workload {
    pub fn decode(kind: Kind, text: &str) -> Result<Workload, Invalid> {
        let OnlyMap(WireWorkload { metadata: OnlyMap(meta), mut spec, data, status }) = json::from_text(text)?;
        if kind == Kind::ControllerRevision {
            spec = spec_of_revision(&meta, &data);
        }
        let mut workload = Workload {
            kind,
            labels: meta.labels.clone(),
            meta,
            status,
            spec,
            controls: Controls::default(),
            pod: PodSpec::default(),
            rules: Rules::default(),
            digest: OnceLock::new(),
        };
        let path = kind.template_path();
        let pod_path = || workload.pod_spec_path().join(".");
        if !workload.raw_pod_spec().is_object() {
            return Err(Invalid::new(&pod_path(), format!("missing; a {kind} needs a pod spec here")));
        }
        workload.pod = json::from_value(workload.raw_pod_spec()).map_err(|fault| fault.under(&pod_path()))?;
        workload.rules = Rules::read(workload.raw_pod_spec());
        if let Some((_, holder)) = path.split_last() {
            workload.controls =
                json::from_value(workload.raw(holder)).map_err(|fault| fault.under(&holder.join(".")))?;
            let labels: Option<Labels> = json::from_value(&workload.raw(path)["metadata"]["labels"])
                .map_err(|fault| fault.under(&format!("{}.metadata.labels", path.join("."))))?;
            workload.labels = labels.unwrap_or_default();
        }
        Ok(workload)
    }

    /// The part of the object at `path`, which starts with `spec`.
    pub fn raw(&self, path: &[&str]) -> &Value {
        json::at(&self.spec, path.get(1..).unwrap_or_default())
    }

    pub fn pod_spec_path(&self) -> Vec<&'static str> {
        [self.kind.template_path(), &["spec"]].concat()
    }

    pub fn raw_pod_spec(&self) -> &Value {
        if self.kind == Kind::Pod { &self.spec } else { &self.raw(self.kind.template_path())["spec"] }
    }

    /// Its pod spec with other placement rules.
    pub fn spec_with(&self, rules: &Rules) -> Result<PodSpec, Invalid> {
        rules.applied_to(&self.pod, &self.rules)
    }

    pub fn shape(&self) -> &'static WorkloadShape {
        self.kind.shape()
    }

    pub fn controller(&self) -> Option<Owner> {
        Owner::among(&self.meta.owner_references)
    }

    pub fn owns(&self, pod: &PodClass) -> bool {
        if pod.namespace != self.meta.namespace {
            return false;
        }
        let Some(owner) = &pod.owner else {
            // The controller adopts an orphan that its selector matches.
            let is_selected = self.controls.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
            return is_selected && pod.labels.get(self.shape().revision_label).is_some();
        };
        let Some((kind, name)) = owner.workload(&pod.labels) else { return false };
        let is_cut_short = owner.name.len() >= 253 && self.meta.name.starts_with(name);
        kind == self.kind && (name == self.meta.name || is_cut_short)
    }

    /// The same workload with other placement rules.
    pub fn with_rules(&self, rules: &Rules) -> Result<Workload, Invalid> {
        Ok(Workload { pod: self.spec_with(rules)?, rules: rules.clone(), ..self.clone() })
    }

    pub fn name(&self) -> &str {
        if self.meta.name.is_empty() { &self.meta.generate_name } else { &self.meta.name }
    }

    /// How many pods should run at once. A DaemonSet's number depends on the nodes instead.
    pub fn replicas(&self) -> u64 {
        let Controls { replicas, parallelism, completions, .. } = self.controls;
        let left = match (completions, self.status.succeeded.unwrap_or(0)) {
            (Some(all), done) => all.saturating_sub(done),
            (None, 0) => u32::MAX,
            // A work queue starts no more pods once one has succeeded.
            (None, _) => self.status.active.unwrap_or(0),
        };
        if self.kind.is_batch() { parallelism.unwrap_or(1).min(left) } else { replicas.unwrap_or(1) }.into()
    }

    pub fn strategy(&self) -> &Strategy {
        if self.shape().has_replica_sets() { &self.controls.strategy } else { &self.controls.update_strategy }
    }

    /// A StatefulSet that starts each pod only when those before it are ready.
    pub fn is_ordered(&self) -> bool {
        self.shape().replacement == Replacement::ByOrdinal && self.controls.pod_management_policy != "Parallel"
    }

    /// A Job's template is fixed once it may have run.
    pub fn is_fixed_job(&self) -> bool {
        self.shape().has_fixed_template && !(self.controls.suspend && self.status.start_time.is_none())
    }

    pub fn is_finished(&self) -> bool {
        let ends = |c: &Condition| matches!(c.kind.as_str(), "Complete" | "Failed") && c.status == "True";
        self.kind == Kind::Job && self.status.conditions.iter().any(ends)
            || self.kind == Kind::ControllerRevision && !is_known_revision(&self.meta)
    }

    /// The stamp that `kubectl rollout restart` leaves in the template.
    pub fn restarted_at(&self) -> Option<&str> {
        self.raw(self.kind.template_path())["metadata"]["annotations"][meta::RESTARTED_AT].as_str()
    }

    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| Digest::of_template(self.raw(self.kind.template_path())))
    }

    /// Takes the digest from a saved workload's annotation, since the saved template is only a part.
    /// Anyone can write that annotation, so it counts for nothing on a template that the API server has defaulted.
    #[must_use]
    pub fn as_saved(self) -> Workload {
        if !self.raw_pod_spec()["dnsPolicy"].is_null() {
            return self;
        }
        match self.meta.annotation(meta::TEMPLATE_DIGEST).and_then(|hex| hex.parse().ok()) {
            Some(digest) => self.with_digest(digest),
            None => self,
        }
    }

    #[must_use]
    pub fn with_digest(self, digest: Digest) -> Workload {
        Workload { digest: digest.into(), ..self }
    }

    pub fn has_template_of(&self, other: &Workload) -> bool {
        self.rules == other.rules && self.shares_template_with(other)
    }

    /// Whether the two templates are the same apart from their placement rules.
    pub fn shares_template_with(&self, other: &Workload) -> bool {
        self.restarted_at() == other.restarted_at() && self.digest() == other.digest()
    }

    /// Of the whole template, as a ReplicaSet would tell it from others.
    pub fn revision_digest(&self, rules: &Rules) -> Digest {
        Digest::of(&serde_json::to_vec(&(self.digest().to_string(), self.restarted_at(), rules)).unwrap_or_default())
    }

    /// As `kubectl rollout restart` would send it.
    #[must_use]
    pub fn restarted(&self, stamp: &str) -> Workload {
        let mut restarted = self.clone();
        let path = [self.kind.template_path(), &["metadata", "annotations", meta::RESTARTED_AT]].concat();
        json::set(&mut restarted.spec, &path[1..], Some(stamp.into()));
        restarted
    }

    /// What `kubectl apply` of this manifest sends: it keeps what the manifest does not mention.
    #[must_use]
    pub fn applied_over(self, stored: &Workload) -> Workload {
        let mut merged = match (self.restarted_at(), stored.restarted_at()) {
            (None, Some(stamp)) => self.restarted(stamp),
            _ => self,
        };
        merged.controls.replicas = merged.controls.replicas.or(stored.controls.replicas);
        merged.status = stored.status.clone();
        merged
    }

    /// The object with only what the evaluator reads, and a digest for the rest of the template.
    pub fn redacted(&self) -> Value {
        let mut meta = self.meta.clone();
        meta.redact();
        meta.annotations.get_or_insert_default().insert(meta::TEMPLATE_DIGEST.into(), self.digest().to_string());
        let mut pod = json::tidied(&self.pod);
        for key in TOP_LEVEL {
            json::set(&mut pod, &[key], Some(self.raw_pod_spec()[key].clone()).filter(|raw| !raw.is_null()));
        }
        let mut template = json!({"metadata": {"labels": self.labels}, "spec": pod});
        json::set(
            &mut template,
            &["metadata", "annotations", meta::RESTARTED_AT],
            self.restarted_at().map(Value::from),
        );

        let mut object = json::tidied(&json!({"metadata": meta, "status": self.status}));
        let path = self.kind.template_path();
        json::set(&mut object, &path[..path.len().saturating_sub(1)], Some(json::tidied(&self.controls)));
        json::set(&mut object, path, Some(template));
        if self.kind == Kind::ControllerRevision {
            object = json!({"metadata": object["metadata"], "data": {"spec": object["spec"]}});
        }
        object
    }
}
