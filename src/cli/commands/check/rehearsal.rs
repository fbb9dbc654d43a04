//! Applies manifests to a copy of the cluster, one workload after another, so that they compete for its room.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use crate::cli::manifests::Manifest;
use crate::cli::settle::settle;
use crate::cli::{render, terminal};
use crate::decision::{self, Context, Decision, Detail, Origin, Request};
use crate::model::kind::Kind;
use crate::model::pod::PodId;
use crate::model::workload::Workload;
use crate::model::workload::rules::Field;
use crate::policy::NamespacePolicy;
use crate::policy::Settings;
use crate::simulate::{Assessment, Verdict};
use crate::snapshot::{Builder, Snapshot};

pub struct Rehearsal<'a> {
    pub builder: Builder,
    pub settings: &'a Settings,
}

pub struct Checked {
    /// Its place among the manifests.
    pub position: usize,
    pub workload: Workload,
    pub is_update: bool,
    pub decision: Decision,
    pub assessment: Assessment,
    /// `None` when the verdict is unknown.
    pub detail: Option<Detail>,
    /// The manifest with the patch applied.
    pub mutated: Value,
}

impl Rehearsal<'_> {
    /// In input order, except that a workload waits for those that it may have affinity to, as its pods would.
    pub fn judge_all(&mut self, manifests: &[Manifest]) -> Result<Vec<Checked>> {
        let given =
            || manifests.iter().enumerate().filter_map(|(at, manifest)| Some((at, manifest.workload.as_ref()?)));
        let last_of: BTreeMap<String, usize> = given().map(|(at, workload)| (render::title(workload), at)).collect();
        let (mut queue, mut done, mut may_wait): (Vec<_>, Vec<Checked>, _) = (given().collect(), Vec::new(), true);
        while !queue.is_empty() {
            let (mut waiting, before) = (Vec::new(), done.len());
            for (at, workload) in queue {
                // A bare Pod that exists already must not compete with itself, and stays where it is.
                let id = PodId::of(&workload.meta.namespace, &workload.meta.name);
                let existing = self.builder.pod(id).filter(|_| workload.kind == Kind::Pod);
                existing.iter().for_each(|pod| self.builder.remove_pod(pod.id));
                let cluster = self.builder.freeze();
                let checked = self.judge(at, workload, &manifests[at].object, &cluster)?;
                let stays = existing.map(|pod| self.builder.set_pod(pod)).is_some();
                if may_wait && checked.lacks_partners() {
                    waiting.push((at, workload));
                    continue;
                }
                // A later manifest of the same name replaces this one.
                let is_last = workload.meta.name.is_empty() || last_of[&render::title(workload)] == at;
                if let Some(detail) = checked.detail.as_ref().filter(|_| is_last && !stays && checked.runs_now()) {
                    settle(&checked.workload, detail, &cluster, &mut self.builder, at);
                }
                done.push(checked);
            }
            (queue, may_wait) = (waiting, done.len() > before);
        }
        done.sort_by_key(|checked| checked.position);
        Ok(done)
    }

    fn judge(&self, position: usize, given: &Workload, manifest: &Value, cluster: &Snapshot) -> Result<Checked> {
        let stored = cluster.catalog.workload(given.kind, &given.meta.namespace, &given.meta.name);
        let stored = stored.map(|stored| stored.open()).transpose()?;
        let workload = stored.as_ref().map_or_else(|| given.clone(), |stored| given.clone().applied_over(stored));
        let home = NamespacePolicy::named(&workload.meta.namespace, cluster, self.settings);
        let context = decision::Context::new(&home, cluster, self.settings);
        let request = Request { workload: &workload, stored: stored.as_ref(), origin: Origin::Manifest };
        let mut decision = decision::decide(&request, &context);
        let mut mutated = manifest.clone();
        json_patch::patch(&mut mutated, &decision.patch)?;
        if workload.kind == Kind::Pod {
            finish_pod(&mut decision, &mutated, &context)?;
        }
        let is_unknown = decision.assessment.as_ref().is_some_and(|assessment| assessment.verdict == Verdict::Unknown);
        let detail = if is_unknown { None } else { decision::detail(&request, &context, &decision) };
        // The webhook gives a bare Pod no verdict.
        let assessment = decision.assessment.clone().or_else(|| Some(detail.as_ref()?.assessment.clone()));
        let assessment = assessment.unwrap_or_else(|| Assessment::out_of_work(workload.replicas()));
        if stored.is_none() && assessment.is_rollout {
            let title = render::title(&workload);
            terminal::note(&format!(
                "the cluster has the pods of {title} but not the {} itself, so its template is taken to be new",
                workload.kind
            ));
        }
        if decision.starts_rollout && stored.as_ref().is_some_and(Workload::is_fixed_job) {
            // Only a warning: another webhook may make the two alike.
            decision.warnings.push("the API server refuses a change to a Job's template. Delete the Job first.".into());
        }
        Ok(Checked { position, is_update: stored.is_some(), workload, decision, assessment, detail, mutated })
    }
}

/// A bare Pod is mutated and then validated, in two reviews.
fn finish_pod(decision: &mut Decision, mutated: &Value, context: &Context<'_>) -> Result<()> {
    let pod = Workload::decode(Kind::Pod, &mutated.to_string())?;
    decision.denial = decision::validate_pod(&pod, context);
    decision.rules = pod.rules;
    Ok(())
}

impl Checked {
    fn lacks_partners(&self) -> bool {
        let wants_partners = !self.workload.pod.affinity.pod_affinity.required.is_empty()
            || !self.decision.rules[Field::RequiredAffinity].is_empty();
        wants_partners && (self.assessment.verdict == Verdict::DoesNotFit || !self.decision.relaxed.is_empty())
    }

    fn runs_now(&self) -> bool {
        let is_held = self.workload.kind == Kind::CronJob || self.workload.controls.suspend || self.is_paused();
        self.decision.denial.is_none() && !is_held
    }

    /// Its rollout waits for `kubectl rollout resume`.
    pub fn is_paused(&self) -> bool {
        self.workload.controls.paused && self.assessment.is_rollout
    }

    pub fn is_trouble(&self) -> bool {
        self.decision.denial.is_some() || self.assessment.verdict == Verdict::DoesNotFit
    }
}
