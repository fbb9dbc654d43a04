//! The four forms of `berth check`'s output.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::rehearsal::Checked;
use super::scene::Review;
use crate::cli::manifests::Manifest;
use crate::cli::render::{self, data, picture};
use crate::cli::terminal::{self, DIM, DOUBTFUL, GOOD, Page};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::policy::Relax;
use crate::simulate::{Rollout, Verdict};
use crate::snapshot::NodeIndex;

pub struct Report {
    pub namespaces: Vec<Review>,
    pub workloads: Vec<Checked>,
}

#[derive(Serialize)]
struct Json<'a> {
    workloads: Vec<WorkloadJson<'a>>,
    namespaces: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadJson<'a> {
    kind: Kind,
    namespace: &'a str,
    name: &'a str,
    verdict: Verdict,
    allowed: bool,
    denial: Option<&'a str>,
    update: bool,
    starts_rollout: bool,
    replicas: u64,
    placed: u64,
    feasible_nodes: &'a [Text],
    placement: BTreeMap<Text, u64>,
    reasons: BTreeMap<String, usize>,
    rollout: Rollout,
    relaxed: &'a [Relax],
    changes: &'a [String],
    patch: &'a json_patch::Patch,
    warnings: Vec<String>,
}

impl Report {
    pub fn has_trouble(&self) -> bool {
        self.workloads.iter().any(Checked::is_trouble) || self.namespaces.iter().any(|review| review.denial.is_some())
    }

    pub fn text(&self, nodes: &NodeIndex, verbose: bool) -> Page {
        let mut page = Page::default();
        for Review { name, denial, warnings } in &self.namespaces {
            if denial.is_some() || !warnings.is_empty() || self.workloads.is_empty() {
                let verdict = if denial.is_some() { render::DENIED } else { (GOOD, "allowed") };
                render::headline(&mut page, verdict, &format!("Namespace {name}"), "");
                render::messages(&mut page, denial.as_deref(), warnings);
            }
        }
        self.workloads.iter().for_each(|checked| checked.describe(&mut page, nodes, verbose));
        if self.workloads.len() > 1 {
            let count = |wanted: fn(&Checked) -> bool| self.workloads.iter().filter(|one| wanted(one)).count();
            let counts = [
                (count(|one| one.assessment.verdict.fits()), "fitting"),
                (count(|one| one.assessment.verdict == Verdict::DoesNotFit), "not fitting"),
                (count(|one| one.assessment.verdict == Verdict::Unknown), "unknown"),
                (count(|one| !one.decision.patch.is_empty()), "changed"),
                (count(|one| one.decision.denial.is_some()), "denied"),
            ];
            render::totals(&mut page, self.workloads.len(), &counts);
        }
        page
    }

    pub fn print_json(&self) -> Result<()> {
        let namespace = |Review { name, denial, warnings }: &Review| json!({"name": name, "allowed": denial.is_none(), "denial": denial, "warnings": warnings});
        data::print_json(&Json {
            workloads: self.workloads.iter().map(Checked::json).collect(),
            namespaces: self.namespaces.iter().map(namespace).collect(),
        })
    }

    pub fn print_yaml(&self, manifests: &[Manifest]) -> Result<()> {
        let mut objects: Vec<&Value> = manifests.iter().map(|manifest| &manifest.object).collect();
        self.workloads.iter().for_each(|checked| objects[checked.position] = &checked.mutated);
        terminal::print_data(&objects.into_iter().map(data::yaml).collect::<Result<Vec<_>>>()?.join("---\n"))?;
        self.note_messages();
        Ok(())
    }

    pub fn print_diff(&self, manifests: &[Manifest]) -> Result<()> {
        let mut page = Page::default();
        for Checked { workload, position, mutated, .. } in &self.workloads {
            let name = format!("{}/{}/{}", workload.meta.namespace, workload.kind.plural(), workload.name());
            data::diff(&mut page, &name, &manifests[*position].object, mutated)?;
        }
        page.print()?;
        self.note_messages();
        Ok(())
    }

    /// For the forms that have no place for them.
    fn note_messages(&self) {
        let of_namespaces =
            self.namespaces.iter().map(|one| (format!("Namespace {}", one.name), &one.denial, one.warnings.clone()));
        let of_workloads =
            self.workloads.iter().map(|one| (render::title(&one.workload), &one.decision.denial, one.warnings()));
        for (title, denial, warnings) in of_namespaces.chain(of_workloads) {
            denial.iter().for_each(|denial| terminal::note(&format!("{title} would be denied: {denial}")));
            warnings.iter().for_each(|warning| terminal::note(&format!("{title}: {warning}")));
        }
    }
}

impl Checked {
    fn describe(&self, page: &mut Page, nodes: &NodeIndex, verbose: bool) {
        let Checked { workload, decision, assessment, .. } = self;
        let verdict = if decision.denial.is_some() { render::DENIED } else { render::verdict(assessment.verdict) };
        render::headline(page, verdict, &render::title(workload), &render::tally(workload.kind, assessment));
        if decision.denial.is_none() {
            decision.changes.iter().for_each(|change| render::fact(page, GOOD, "changed", change));
        }
        render::messages(page, decision.denial.as_deref(), &self.warnings());
        if self.is_update && decision.denial.is_none() {
            let (style, text) = match (decision.starts_rollout, assessment.rollout) {
                (false, _) => (DIM, "the pod template stays as it is, so nothing restarts"),
                (true, _) if !assessment.is_rollout || workload.kind.is_batch() => (DIM, "the pod template changes"),
                (true, _) if self.is_paused() => (DIM, "it is paused, and is judged as it will be once resumed"),
                (true, Rollout::Completes) => (GOOD, "starts a rollout, which completes"),
                (true, Rollout::Stalls) => (DOUBTFUL, "starts a rollout, which stalls"),
                (true, Rollout::Unknown) => (DOUBTFUL, "starts a rollout"),
            };
            render::fact(page, style, "update", text);
        }
        if let Some(detail) = &self.detail {
            picture::draw(page, &detail.layout, assessment, nodes, verbose);
        }
    }

    /// The webhook does not judge a bare Pod, so the cause of its verdict is added here.
    fn warnings(&self) -> Vec<String> {
        let own = self.detail.as_ref().filter(|_| self.decision.assessment.is_none());
        let cause = own.and_then(|detail| detail.obstacle.clone().or_else(|| detail.assessment.unknown.clone()));
        self.decision.warnings.iter().cloned().chain(cause).collect()
    }

    fn json(&self) -> WorkloadJson<'_> {
        let Checked { workload, decision, assessment, detail, .. } = self;
        WorkloadJson {
            kind: workload.kind,
            namespace: &workload.meta.namespace,
            name: workload.name(),
            verdict: assessment.verdict,
            allowed: decision.denial.is_none(),
            denial: decision.denial.as_deref(),
            update: self.is_update,
            starts_rollout: decision.starts_rollout,
            replicas: assessment.replicas,
            placed: assessment.placed,
            feasible_nodes: detail.as_ref().map_or(&[], |detail| &detail.layout.feasible),
            placement: detail.as_ref().map(|detail| detail.layout.placement.clone()).unwrap_or_default(),
            reasons: detail.as_ref().map(|detail| detail.reasons.clone()).unwrap_or_default(),
            rollout: assessment.rollout,
            relaxed: &decision.relaxed,
            changes: &decision.changes,
            patch: &decision.patch,
            warnings: self.warnings(),
        }
    }
}
