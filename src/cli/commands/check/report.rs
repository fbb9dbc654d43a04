//! The four forms of `berth check`'s output.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::manifests::Manifest;
use crate::cli::render::{self, data, picture};
use crate::cli::terminal::{self, DIM, DOUBTFUL, GOOD, Page};
use crate::decision::Decision;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::notes::{self, Denial};
use crate::policy::Relax;
use crate::scenario::namespace::NamespaceReview;
use crate::scenario::sequence::Turn;
use crate::simulate::{Rollout, Verdict};
use crate::snapshot::NodeIndex;

pub struct Report {
    pub namespaces: Vec<(Text, NamespaceReview)>,
    pub workloads: Vec<Checked>,
}

pub struct Checked {
    /// Its place among the manifests.
    pub position: usize,
    pub turn: Turn,
    /// The manifest with the patch applied.
    pub mutated: Value,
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
    denial: Option<String>,
    update: bool,
    starts_rollout: bool,
    replicas: u64,
    placed: u64,
    feasible_nodes: &'a [Text],
    placement: BTreeMap<Text, u64>,
    new_nodes: BTreeMap<Text, Option<u64>>,
    reasons: BTreeMap<String, usize>,
    rollout: Rollout,
    relaxed: &'a [Relax],
    changes: Vec<String>,
    patch: &'a json_patch::Patch,
    warnings: Vec<String>,
    codes: Vec<&'static str>,
}

impl Report {
    fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.workloads.iter().map(|checked| &checked.turn)
    }

    /// Each Namespace's name, denial and warnings.
    fn reviews(&self) -> impl Iterator<Item = (&Text, Option<String>, Vec<String>)> {
        self.namespaces
            .iter()
            .map(|(name, review)| (name, review.denial.as_ref().map(Denial::to_string), notes::warnings(&review.notes)))
    }

    pub fn has_trouble(&self) -> bool {
        self.turns().any(Turn::is_trouble) || self.namespaces.iter().any(|(_, review)| review.denial.is_some())
    }

    pub fn text(&self, nodes: &NodeIndex, verbose: bool) -> Page {
        let mut page = Page::default();
        for (name, denial, warnings) in self.reviews() {
            if denial.is_some() || !warnings.is_empty() || self.workloads.is_empty() {
                let verdict = if denial.is_some() { render::DENIED } else { (GOOD, "allowed") };
                render::headline(&mut page, verdict, &format!("Namespace {name}"), "");
                render::messages(&mut page, denial.as_deref(), &warnings);
            }
        }
        self.turns().for_each(|turn| describe(turn, &mut page, nodes, verbose));
        if self.workloads.len() > 1 {
            let count = |wanted: fn(&Decision) -> bool| self.turns().filter(|turn| wanted(&turn.decision)).count();
            let counts = [
                (count(|one| one.assessment.fits()), "fitting"),
                (count(|one| one.assessment.does_not_fit()), "not fitting"),
                (count(|one| one.assessment.is_unknown()), "unknown"),
                (count(|one| !one.patch.is_empty()), "changed"),
                (count(|one| one.denial.is_some()), "denied"),
            ];
            render::totals(&mut page, self.workloads.len(), &counts);
        }
        page
    }

    pub fn print_json(&self) -> Result<()> {
        let mut namespaces = Vec::new();
        for (name, denial, warnings) in self.reviews() {
            namespaces.push(json!({"name": name, "allowed": denial.is_none(), "denial": denial, "warnings": warnings}));
        }
        data::print_json(&Json { workloads: self.turns().map(as_json).collect(), namespaces })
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
        for Checked { turn: Turn { workload, .. }, position, mutated } in &self.workloads {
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
            self.reviews().map(|(name, denial, warnings)| (format!("Namespace {name}"), denial, warnings));
        let of_workloads = self
            .turns()
            .map(|turn| (render::title(&turn.workload), turn.decision.denial_text(), turn.decision.warnings()));
        for (title, denial, warnings) in of_namespaces.chain(of_workloads) {
            if let Some(denial) = denial {
                terminal::note(&format!("{title} would be denied: {denial}"));
            }
            warnings.iter().for_each(|warning| terminal::note(&format!("{title}: {warning}")));
        }
    }
}

fn describe(turn: &Turn, page: &mut Page, nodes: &NodeIndex, verbose: bool) {
    let Turn { workload, decision, .. } = turn;
    let assessment = &decision.assessment;
    let verdict = if decision.denial.is_some() { render::DENIED } else { render::verdict(assessment.verdict()) };
    render::headline(page, verdict, &render::title(workload), &render::tally(workload.kind, assessment));
    if decision.denial.is_none() {
        decision.changes().iter().for_each(|change| render::fact(page, GOOD, "changed", change));
    }
    render::new_nodes(page, assessment);
    render::messages(page, decision.denial_text().as_deref(), &decision.warnings());
    if turn.is_update && decision.denial.is_none() {
        let (style, text) = match (decision.starts_rollout, decision.rollout) {
            (false, _) => (DIM, "the pod template stays as it is, so nothing restarts"),
            (true, _) if !assessment.is_rollout || workload.kind.is_batch() => (DIM, "the pod template changes"),
            (true, _) if turn.is_paused() => (DIM, "it is paused, and is judged as it will be once resumed"),
            (true, Rollout::Completes) => (GOOD, "starts a rollout, which completes"),
            (true, Rollout::Stalls) => (DOUBTFUL, "starts a rollout, which stalls"),
            (true, Rollout::Unknown) => (DOUBTFUL, "starts a rollout"),
        };
        render::fact(page, style, "update", text);
    }
    if let Some(layout) = &decision.layout {
        picture::draw(page, layout, assessment, nodes, verbose);
    }
}

fn as_json(turn: &Turn) -> WorkloadJson<'_> {
    let Turn { workload, decision, is_update, nodes } = turn;
    let Decision { assessment, layout, .. } = decision;
    WorkloadJson {
        kind: workload.kind,
        namespace: &workload.meta.namespace,
        name: workload.name(),
        verdict: assessment.verdict(),
        allowed: decision.denial.is_none(),
        denial: decision.denial_text(),
        update: *is_update,
        starts_rollout: decision.starts_rollout,
        replicas: assessment.replicas,
        placed: assessment.placed,
        feasible_nodes: layout.as_ref().map_or(&[], |layout| &layout.feasible),
        placement: layout.as_ref().map(|layout| layout.placement.clone()).unwrap_or_default(),
        new_nodes: data::new_nodes(assessment),
        reasons: decision.obstacle.as_ref().map(|obstacle| notes::reasons_of(obstacle, *nodes)).unwrap_or_default(),
        rollout: decision.rollout,
        relaxed: &decision.relaxed,
        changes: decision.changes(),
        patch: &decision.patch,
        warnings: decision.warnings(),
        codes: decision.codes(),
    }
}
