//! `berth audit`'s output: the worst first, and nothing about what is sound.

use std::collections::BTreeMap;

use anstyle::Style;
use anyhow::Result;
use serde::Serialize;

use crate::cli::render::{self, data, picture};
use crate::cli::terminal::{BAD, DIM, DOUBTFUL, Page, paint};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::workload::Workload;
use crate::policy::{Relax, Settings};
use crate::scenario::audit::{Audit, Pile};
use crate::scenario::placing::lay_out;
use crate::simulate::{Assessment, Rollout, Verdict};
use crate::snapshot::Snapshot;
use crate::text::counted;

const MOST_LISTED: usize = 30;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audited {
    kind: Kind,
    namespace: Text,
    name: Text,
    verdict: Verdict,
    replicas: u64,
    placed: u64,
    running: usize,
    pending: usize,
    displaced: usize,
    new_nodes: BTreeMap<Text, Option<u64>>,
    next_rollout: Rollout,
    relaxed: Vec<Relax>,
    could_be_strict: Vec<Relax>,
    predates_policy: bool,
    only_node: Option<Text>,
    only_zone: Option<Text>,
    warnings: Vec<String>,
    codes: Vec<&'static str>,
    #[serde(skip)]
    title: String,
    #[serde(skip)]
    assessment: Assessment,
}

impl Audited {
    pub fn new(workload: &Workload, audit: Audit, displaced: usize) -> Audited {
        let assessment = audit.decision.assessment.clone();
        let (only_node, only_zone) = match audit.pile {
            Some(Pile::Node(node)) => (Some(node), None),
            Some(Pile::Zone(zone)) => (None, Some(zone)),
            None => (None, None),
        };
        Audited {
            kind: workload.kind,
            namespace: workload.meta.namespace.clone(),
            name: workload.meta.name.clone(),
            verdict: assessment.verdict(),
            replicas: assessment.replicas,
            placed: assessment.placed,
            running: audit.running,
            pending: audit.pending,
            displaced,
            new_nodes: data::new_nodes(&assessment),
            next_rollout: audit.next_rollout,
            relaxed: audit.decision.relaxed.clone(),
            could_be_strict: audit.could_be_strict,
            predates_policy: audit.predates_policy,
            only_node,
            only_zone,
            warnings: audit.decision.warnings(),
            codes: audit.decision.codes(),
            title: render::title(workload),
            assessment,
        }
    }

    pub fn is_trouble(&self) -> bool {
        self.verdict == Verdict::DoesNotFit
    }

    /// What there is to say besides the webhook's warnings.
    fn facts(&self) -> Vec<(Style, &'static str, String)> {
        let listed = |rules: &[Relax]| rules.iter().map(Relax::to_string).collect::<Vec<_>>().join(", ");
        let mut facts = Vec::new();
        if self.pending > 0 {
            let hope = if self.verdict == Verdict::Fits { ", though there is room now" } else { "" };
            facts.push((BAD, "pending", format!("{} without a node{hope}", counted(self.pending, "pod"))));
        }
        if self.next_rollout == Rollout::Stalls && self.verdict.fits() {
            facts.push((DOUBTFUL, "rollout", "the next one would stall".into()));
        }
        if !self.could_be_strict.is_empty() {
            let rules = listed(&self.could_be_strict);
            facts.push((DOUBTFUL, "relaxed", format!("{rules} could be strict again; a restart does that")));
        } else if !self.relaxed.is_empty() {
            facts.push((DIM, "relaxed", listed(&self.relaxed)));
        }
        if self.predates_policy {
            facts.push((
                DOUBTFUL,
                "policy",
                "it predates the namespace's policy, and changes at its next rollout".into(),
            ));
        }
        let places = [("on node", &self.only_node), ("in zone", &self.only_zone)];
        for (kind, place) in places.into_iter().filter_map(|(kind, place)| Some((kind, place.as_ref()?))) {
            facts.push((DOUBTFUL, "crowded", format!("all {} running replicas are {kind} {place}", self.running)));
        }
        facts
    }

    fn is_sound(&self) -> bool {
        self.verdict == Verdict::Fits && self.warnings.is_empty() && self.facts().is_empty()
    }

    fn describe(&self, page: &mut Page) {
        render::headline(page, render::verdict(self.verdict), &self.title, &render::tally(self.kind, &self.assessment));
        if self.displaced > 0 {
            render::fact(page, DIM, "moved", &format!("{} had to move", counted(self.displaced, "pod")));
        }
        self.facts().iter().for_each(|(style, label, text)| render::fact(page, *style, label, text));
        render::new_nodes(page, &self.assessment);
        render::messages(page, None, &self.warnings);
    }
}

pub fn print_json(workloads: &[Audited]) -> Result<()> {
    #[derive(Serialize)]
    struct Json<'a> {
        workloads: &'a [Audited],
    }
    data::print_json(&Json { workloads })
}

pub fn text(mut all: Vec<Audited>, is_named: bool, verbose: bool, cluster: &Snapshot, settings: &Settings) -> Page {
    all.sort_by_cached_key(|one| {
        let severity = (!one.is_trouble(), one.pending == 0, one.next_rollout != Rollout::Stalls, one.is_sound());
        (severity, one.namespace.clone(), one.name.clone())
    });
    let sound = all.iter().filter(|one| one.is_sound()).count();
    let listed = if is_named || verbose { all.len() } else { (all.len() - sound).min(MOST_LISTED) };
    let mut page = Page::default();
    for one in &all[..listed] {
        one.describe(&mut page);
        if (is_named || one.is_trouble())
            && let Some(Ok(stored)) =
                cluster.catalog.workload(one.kind, &one.namespace, &one.name).map(|one| one.open())
            && let Some(layout) = lay_out(&stored, cluster, settings).layout
        {
            picture::draw(&mut page, &layout, &one.assessment, &cluster.nodes, is_named && verbose);
        }
    }
    if let Some(hidden) = (all.len() - sound).checked_sub(listed).filter(|hidden| *hidden > 0) {
        page.blank();
        page.line(&paint(DIM, &format!("{hidden} more have findings; --verbose and -o json list them all.")));
    }
    if !is_named && !all.is_empty() {
        let count = |wanted: fn(&Audited) -> bool| all.iter().filter(|one| wanted(one)).count();
        let counts = [
            (count(Audited::is_trouble), "not fitting"),
            (count(|one| one.verdict == Verdict::Unknown), "unknown"),
            (count(|one| one.verdict != Verdict::Unknown && !one.is_trouble() && !one.is_sound()), "with findings"),
            (sound, "sound"),
            (count(|one| one.displaced > 0), "with pods to move"),
        ];
        render::totals(&mut page, all.len(), &counts);
    }
    page
}
