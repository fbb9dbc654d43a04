//! The question that the evaluator answers.

use std::rc::Rc;

use crate::model::Text;
use crate::model::namespace::Namespace;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::snapshot::Snapshot;

/// The workload in question, and what the cluster already has of it.
#[derive(Clone, Copy)]
pub struct LiveWorkload<'a> {
    pub workload: &'a Workload,
    pub namespace: &'a Namespace,
    pub stored: Option<&'a Workload>,
    /// Its present pods are on their way out, so it starts from none.
    pub starts_without_pods: bool,
}

/// One way that the workload could be stored.
#[derive(Clone)]
pub struct Proposal {
    pub spec: Rc<PodSpec>,
    pub strategy: Strategy,
    pub replicas: u64,
    pub revision: Revision,
}

/// Which of the running pods already have the proposed template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revision {
    New,
    Stored,
    /// Those of an earlier revision, by its hash.
    Earlier(Text),
}

impl Revision {
    pub fn of(live: &LiveWorkload<'_>, rules: &Rules, cluster: &Snapshot) -> Revision {
        let Some(stored) = live.stored else { return Revision::New };
        if *rules == stored.rules && live.workload.shares_template_with(stored) {
            return Revision::Stored;
        }
        hash_of(live.workload, rules, cluster).map_or(Revision::New, Revision::Earlier)
    }
}

/// The hash of the workload's revision that has this template. It mirrors `FindNewReplicaSet`, which takes the oldest.
pub fn hash_of(workload: &Workload, rules: &Rules, cluster: &Snapshot) -> Option<Text> {
    let mut revisions = cluster.catalog.revisions(workload).peekable();
    revisions.peek()?;
    let template = workload.revision_digest(rules);
    let oldest = revisions.filter(|revision| revision.template == template).min_by_key(|revision| revision.created)?;
    Some(oldest.hash.clone())
}
