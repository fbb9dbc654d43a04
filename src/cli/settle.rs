//! Leaves a copy of the cluster as one workload's pods would, for the workloads that are judged after it.

use std::collections::HashSet;

use crate::decision::Detail;
use crate::model::kind::Kind;
use crate::model::object::{Cached, Key, Object};
use crate::model::pod::{Pod, PodId, State};
use crate::model::quantity::Quantity;
use crate::model::quota::Quota;
use crate::model::workload::Workload;
use crate::simulate::{Aftermath, Assessment, own_cohorts};
use crate::snapshot::{Builder, Snapshot};

/// `cluster` is what `detail` was judged on. `turn` differs from call to call, and tells the new pods apart.
pub fn settle(workload: &Workload, detail: &Detail, cluster: &Snapshot, builder: &mut Builder, turn: usize) {
    let Aftermath { gone, started, volumes, nodes } = &detail.layout.aftermath;
    let superseded = superseded(workload, detail, cluster);
    superseded.iter().chain(gone.iter().map(|pod| &pod.id)).for_each(|id| builder.remove_pod(*id));
    nodes.iter().for_each(|node| builder.apply(node.clone().into()));
    volumes.iter().for_each(|volume| builder.apply(volume.clone().into()));
    for (number, (class, node)) in started.iter().enumerate() {
        let id = PodId::of(&class.namespace, &format!("{turn}/{number}"));
        builder.set_pod(Pod { id, class: class.clone(), node: node.clone(), state: State::Ready });
    }

    let namespace = &workload.meta.namespace;
    let more = started.iter().filter(|(class, _)| class.namespace == namespace).count();
    let fewer = superseded.len() + gone.iter().filter(|pod| pod.class.namespace == namespace).count();
    for quota in cluster.catalog.within::<Quota>(namespace).filter(|_| more + fewer > 0) {
        builder.apply(recounted(quota, more as i64 - fewer as i64));
    }
}

/// The workload's Pending pods that now run, or are no longer wanted.
fn superseded(workload: &Workload, detail: &Detail, cluster: &Snapshot) -> Vec<PodId> {
    let Assessment { replicas, placed, old_running, .. } = detail.assessment;
    let mut missing = replicas.saturating_sub(placed + old_running);
    let started: HashSet<u64> = detail.layout.aftermath.started.iter().filter_map(|(pod, _)| pod.ordinal()).collect();
    let mut superseded = Vec::new();
    for cohort in own_cohorts(workload, cluster) {
        let has_started = cohort.class.ordinal().is_some_and(|ordinal| started.contains(&ordinal));
        for member in cohort.members.iter().filter(|member| !member.state.is_bound()) {
            if missing == 0 || has_started {
                superseded.push(member.id);
            } else {
                missing -= 1;
            }
        }
    }
    superseded
}

/// The evaluator counts the pods themselves, except for `count/pods`, which includes finished ones.
fn recounted(quota: &Quota, more_pods: i64) -> Object {
    let mut quota = quota.clone();
    quota.status.used.retain(|entry, _| entry == "count/pods");
    quota
        .status
        .used
        .values_mut()
        .for_each(|used| *used = Quantity::from_units(used.units().saturating_add(more_pods)));
    let key = Key::new(Kind::ResourceQuota, &quota.metadata.namespace, &quota.metadata.name);
    Object { key, record: Some(Cached::ResourceQuota(quota.into())) }
}
