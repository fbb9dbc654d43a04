//! Finds the pods that a workload already has, and sorts them into revisions.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::Text;
use crate::model::pod::{PodClass, State};
use crate::model::taint::UNREACHABLE;
use crate::model::workload::Workload;
use crate::simulate::proposal::{LiveWorkload, Revision, hash_of};
use crate::simulate::scheduler::occupancy::ClassId;
use crate::snapshot::{Cohort, NodeId, Snapshot};

/// Revision labels for templates that no controller has hashed yet. No real hash looks like these.
pub const PROPOSED: &str = "proposed";
pub const NEXT: &str = "next";

/// On a DaemonSet's pods: it rises with each change of the template.
const TEMPLATE_GENERATION: &str = "pod-template-generation";

#[derive(Clone, Copy)]
pub struct OwnPod {
    pub class_id: ClassId,
    /// `None` while it is Pending.
    pub node: Option<NodeId>,
    pub ready: bool,
    /// 0 for the proposed template, then from the oldest to the newest.
    pub revision: usize,
    pub ordinal: Option<u64>,
}

impl OwnPod {
    /// A pod of the proposed template that has found a node.
    pub fn started(class_id: ClassId, node: NodeId) -> OwnPod {
        OwnPod { class_id, node: Some(node), ready: true, revision: 0, ordinal: None }
    }
}

#[derive(Clone, Default)]
pub struct OwnPods {
    /// The label that the proposed template's pods have.
    pub proposed: Text,
    /// Each once. A run numbers its classes from these.
    pub classes: Vec<Arc<PodClass>>,
    pub staying: Vec<OwnPod>,
    /// They are on their way out already, so they delay a rollout but do not stop it.
    pub leaving: Vec<OwnPod>,
}

impl OwnPods {
    pub fn find(live: &LiveWorkload<'_>, proposed: &Revision, cluster: &Snapshot) -> OwnPods {
        let workload = live.workload;
        let label_of =
            |class: &PodClass| Text::from(class.labels.get(workload.shape().revision_label).unwrap_or_default());
        let cohorts = cluster.cohorts_of(workload);
        let mut sizes = BTreeMap::<Text, usize>::new();
        for cohort in cohorts.iter().filter(|cohort| !cohort.class.terminating) {
            *sizes.entry(label_of(&cohort.class)).or_default() += cohort.members.len();
        }
        let proposed = match (proposed, live.stored) {
            (Revision::Earlier(hash), _) => Some(hash.clone()),
            (Revision::Stored, Some(stored)) if !live.starts_without_pods => {
                stored_label(stored, &cohorts, &sizes, cluster)
            }
            _ => None,
        };
        let mut own = OwnPods { proposed: proposed.unwrap_or(PROPOSED.into()), ..OwnPods::default() };
        let mut by_age: Vec<&Text> = sizes.keys().filter(|label| **label != own.proposed).collect();
        if by_age.len() > 1 {
            let created =
                |label: &Text| Some(cluster.catalog.revisions(workload).find(|one| one.hash == label)?.created);
            by_age.sort_by_cached_key(|label| created(label));
        }

        // A large group of equal pods is split over several cohorts.
        let mut class_ids = foldhash::HashMap::default();
        for Cohort { class, members } in cohorts {
            let class_id = *class_ids.entry(Arc::as_ptr(class)).or_insert_with(|| {
                own.classes.push(class.clone());
                own.classes.len() - 1
            });
            let label = label_of(class);
            let revision = by_age.iter().position(|other| **other == label).map_or(0, |at| at + 1);
            let ordinal = class.ordinal();
            for member in members {
                let node = cluster.node_of(member);
                let pod = OwnPod { class_id, node, ready: member.state == State::Ready, revision, ordinal };
                let has_lost_node = node.is_none() && member.state.is_bound();
                // No kubelet confirms the end of a pod on an unreachable node.
                let is_stranded =
                    |node: NodeId| cluster.nodes[node].taints.iter().any(|taint| taint.key == UNREACHABLE);
                if !class.terminating && !live.starts_without_pods && !has_lost_node {
                    own.staying.push(pod);
                } else if !node.is_some_and(is_stranded) {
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
    if stored.status.update_revision.is_empty() {
        hash_of(stored, &stored.rules, cluster)
    } else {
        Some(stored.status.update_revision.clone())
    }
}

/// A dump may have no revisions. The label is then that of a DaemonSet's newest pods, or else the most common one.
fn stored_label(
    stored: &Workload,
    pods: &[&Cohort],
    sizes: &BTreeMap<Text, usize>,
    cluster: &Snapshot,
) -> Option<Text> {
    let exact = exact_label(stored, cluster);
    if exact.is_some() || stored.shape().has_replica_sets() && cluster.catalog.revisions(stored).next().is_some() {
        return exact;
    }
    let generation_and_label = |cohort: &&Cohort| {
        let labels = &cohort.class.labels;
        let generation: u64 = labels.get(TEMPLATE_GENERATION)?.parse().ok()?;
        Some((generation, Text::from(labels.get(stored.shape().revision_label)?)))
    };
    match pods.iter().filter_map(generation_and_label).max() {
        Some((_, label)) => Some(label),
        None => sizes.iter().max_by_key(|(_, size)| **size).map(|(label, _)| label.clone()),
    }
}
