//! Finds the pods that a workload already has, and sorts them into revisions.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::pod::{PodClass, State};
use crate::model::selector::LabelSelector;
use crate::model::taint::UNREACHABLE;
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::simulate::api_server::pod::{JOB_NAME, revision_label};
use crate::simulate::{LiveWorkload, Revision};
use crate::snapshot::{Cohort, NodeId, Scope, Snapshot};

/// Revision labels for templates that no controller has hashed yet. No real hash looks like these.
pub const PROPOSED: &str = "proposed";
pub const NEXT: &str = "next";

/// On a DaemonSet's pods: it rises with each change of the template.
const TEMPLATE_GENERATION: &str = "pod-template-generation";

pub fn is_own(workload: &Workload, pod: &PodClass) -> bool {
    let (name, revision) = (workload.meta.name.as_str(), pod.labels.get(revision_label(workload.kind)));
    let owned = match (&pod.owner, revision) {
        (Some((Kind::ReplicaSet, set)), Some(hash)) if workload.kind == Kind::Deployment => {
            let stem = set.strip_suffix(hash).and_then(|stem| stem.strip_suffix('-'));
            // The controller cuts a long name short to make room for the hash.
            stem.is_some_and(|stem| stem == name || set.len() >= 253 && name.starts_with(stem))
        }
        (Some((kind, owner)), _) => *kind == workload.kind && owner == name,
        // An orphan is adopted.
        (None, revision) => {
            revision.is_some() && workload.controls.selector.as_ref().is_some_and(|s| s.matches(&pod.labels))
        }
    };
    owned && pod.namespace == workload.meta.namespace
}

pub fn own_cohorts<'a>(workload: &Workload, cluster: &'a Snapshot) -> Vec<&'a Cohort> {
    let by_job_name =
        LabelSelector { match_labels: [(JOB_NAME, workload.name())].into_iter().collect(), ..Default::default() };
    let selector = if workload.kind == Kind::Job { Some(&by_job_name) } else { workload.controls.selector.as_ref() };
    let Some(selector) = selector else { return Vec::new() };
    let mut cohorts = cluster.pods.selected(selector, Scope::Namespace(&workload.meta.namespace));
    cohorts.retain(|cohort| is_own(workload, &cohort.class));
    cohorts
}

/// The hash of the Deployment's ReplicaSet that has this template, if there is one.
pub fn hash_of(workload: &Workload, rules: &Rules, cluster: &Snapshot) -> Option<Text> {
    let mut revisions = cluster.catalog.revisions(workload).peekable();
    revisions.peek().filter(|_| workload.kind == Kind::Deployment)?;
    let template = workload.revision_digest(rules);
    revisions
        .filter(|revision| revision.template == template)
        .min_by_key(|revision| revision.created)
        .map(|found| found.hash.clone())
}

#[derive(Clone)]
pub struct Existing {
    pub class: Arc<PodClass>,
    pub node: Option<NodeId>,
    pub ready: bool,
    /// 0 for the proposed template, then from the oldest to the newest.
    pub revision: usize,
    pub ordinal: Option<u64>,
}

#[derive(Clone, Default)]
pub struct OwnPods {
    /// The label that the proposed template's pods have.
    pub proposed: Text,
    pub staying: Vec<Existing>,
    /// Already on their way out: they delay a rollout, but do not stop it.
    pub leaving: Vec<Existing>,
}

impl OwnPods {
    pub fn find(subject: &LiveWorkload<'_>, proposed: &Revision, cluster: &Snapshot) -> OwnPods {
        let workload = subject.workload;
        let label_of =
            |class: &PodClass| Text::from(class.labels.get(revision_label(workload.kind)).unwrap_or_default());
        let cohorts = own_cohorts(workload, cluster);
        let mut sizes = BTreeMap::<Text, usize>::new();
        for cohort in cohorts.iter().filter(|cohort| !cohort.class.terminating) {
            *sizes.entry(label_of(&cohort.class)).or_default() += cohort.members.len();
        }
        let proposed = match proposed {
            Revision::Earlier(hash) => Some(hash.clone()),
            Revision::Stored if !subject.starts_afresh => {
                subject.stored.and_then(|stored| stored_label(stored, &cohorts, &sizes, cluster))
            }
            _ => None,
        };
        let mut own = OwnPods { proposed: proposed.unwrap_or(PROPOSED.into()), ..OwnPods::default() };
        let mut by_age: Vec<&Text> = sizes.keys().filter(|label| **label != own.proposed).collect();
        if by_age.len() > 1 {
            let revisions = || cluster.catalog.revisions(workload);
            by_age.sort_by_cached_key(|label| revisions().find(|set| set.hash == **label).map(|set| set.created));
        }

        for Cohort { class, members } in cohorts {
            let label = label_of(class);
            let revision = by_age.iter().position(|other| **other == label).map_or(0, |at| at + 1);
            let ordinal = class.ordinal();
            for member in members {
                let node = cluster.node_of(member);
                let pod =
                    Existing { class: class.clone(), node, ready: member.state == State::Ready, revision, ordinal };
                let is_stranded =
                    || node.is_some_and(|node| cluster.nodes[node].taints.iter().any(|taint| taint.key == UNREACHABLE));
                if !(class.terminating || subject.starts_afresh || node.is_none() && member.state.is_bound()) {
                    own.staying.push(pod);
                } else if !is_stranded() {
                    own.leaving.push(pod);
                }
            }
        }
        own.staying.sort_by_key(|pod| (pod.revision, pod.node, pod.ready));
        own
    }
}

/// The revision label of the stored template's pods, if the cluster says which it is.
pub fn exact_label(stored: &Workload, cluster: &Snapshot) -> Option<Text> {
    match stored.kind {
        Kind::StatefulSet => Some(stored.status.update_revision.clone()).filter(|label| !label.is_empty()),
        _ => hash_of(stored, &stored.rules, cluster),
    }
}

/// With no better evidence, that of a DaemonSet's newest pods, or else the most common label.
fn stored_label(
    stored: &Workload,
    pods: &[&Cohort],
    sizes: &BTreeMap<Text, usize>,
    cluster: &Snapshot,
) -> Option<Text> {
    let by_generation = || {
        let labels = pods.iter().map(|cohort| &cohort.class.labels);
        let generations = labels.filter_map(|labels| {
            Some((labels.get(TEMPLATE_GENERATION)?.parse::<u64>().ok()?, labels.get(revision_label(stored.kind))?))
        });
        generations.max().map(|(_, label)| label.into())
    };
    exact_label(stored, cluster).or_else(by_generation).or_else(|| {
        let mut revisions = cluster.catalog.revisions(stored);
        let has_revisions = stored.kind == Kind::Deployment && revisions.next().is_some();
        sizes.iter().max_by_key(|(_, size)| **size).map(|(label, _)| label.clone()).filter(|_| !has_revisions)
    })
}
