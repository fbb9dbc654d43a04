//! What a run has done to the cluster, as changes that can be laid over a snapshot.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::api_server::quota;
use super::run::Run;
use super::scheduler::occupancy::ClassId;
use crate::model::labels::POD_INDEX;
use crate::model::pod::{Pod, PodClass};
use crate::model::selector::LabelSelector;
use crate::model::workload::Workload;
use crate::snapshot::{Changes, NodeId, Scope, Snapshot};

/// `cluster` is without the nodes that autoscalers could add.
pub fn changes_of(run: &Run<'_>, workload: &Workload, cluster: &Snapshot) -> Changes {
    let (scheduler, played_on) = (&run.plane.scheduler, run.plane.cluster);
    let mut ordinals = HashMap::<_, Vec<u64>>::default();
    for pod in &run.at_rest.pods {
        ordinals.entry((pod.class_id, pod.node)).or_default().extend(pod.ordinal);
    }
    let mut changes = Changes::default();
    let mut existing = HashMap::<ClassId, HashMap<NodeId, Vec<Pod>>>::default();
    for (class_id, node, count) in scheduler.occupancy().changes() {
        let class = run.plane.class(class_id);
        for _ in 0..count {
            let ordinal = ordinals.get_mut(&(class_id, Some(node))).and_then(Vec::pop);
            changes.pods_added.push(Pod::started(numbered(class, ordinal), &played_on.nodes[node].name));
        }
        if count < 0 {
            let by_node = existing.entry(class_id).or_insert_with(|| pods_by_node(class, played_on));
            changes
                .pods_removed
                .extend(by_node.remove(&node).into_iter().flatten().take(count.unsigned_abs() as usize));
        }
    }
    changes.pods_removed.extend(superseded(run, workload, &changes.pods_added, cluster));
    if let Some(autoscaler) = &run.plane.autoscaler {
        changes.nodes_added = autoscaler.added().map(|node| played_on.nodes[node].clone()).collect();
    }
    changes.objects = quota::recounted(&cluster.catalog, &changes.pods_added, &changes.pods_removed);
    changes.objects.extend(scheduler.volumes().reserved_volumes().into_iter().map(Into::into));
    changes
}

fn numbered(class: &Arc<PodClass>, ordinal: Option<u64>) -> Arc<PodClass> {
    let Some(ordinal) = ordinal else { return class.clone() };
    Arc::new(PodClass { labels: class.labels.with(POD_INDEX, &ordinal.to_string()), ..PodClass::clone(class) })
}

fn pods_by_node(class: &Arc<PodClass>, cluster: &Snapshot) -> HashMap<NodeId, Vec<Pod>> {
    let alike = LabelSelector { match_labels: class.labels.clone(), ..LabelSelector::default() };
    let mut by_node = HashMap::<NodeId, Vec<Pod>>::default();
    for cohort in cluster.pods.selected(&alike, Scope::Namespace(&class.namespace)) {
        if !Arc::ptr_eq(&cohort.class, class) {
            continue;
        }
        for member in &cohort.members {
            if let Some(node) = cluster.node_of(member) {
                by_node.entry(node).or_default().push(cluster.pod(cohort, member));
            }
        }
    }
    by_node
}

/// The workload's Pending pods that now run, or are no longer wanted.
fn superseded(run: &Run<'_>, workload: &Workload, started: &[Pod], cluster: &Snapshot) -> Vec<Pod> {
    let at_rest = &run.at_rest;
    let mut still_pending = at_rest.replicas.saturating_sub(at_rest.placed + at_rest.old_running);
    let started: HashSet<u64> = started.iter().filter_map(|pod| pod.class.ordinal()).collect();
    let mut superseded = Vec::new();
    for cohort in cluster.cohorts_of(workload) {
        let has_started = cohort.class.ordinal().is_some_and(|ordinal| started.contains(&ordinal));
        for member in cohort.members.iter().filter(|member| !member.state.is_bound()) {
            if still_pending == 0 || has_started {
                superseded.push(cluster.pod(cohort, member));
            } else {
                still_pending -= 1;
            }
        }
    }
    superseded
}
