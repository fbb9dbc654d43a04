//! Schedules again the pods whose nodes a what-if took away, so that they compete for what room is left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::placing::lay_out;
use crate::json::Invalid;
use crate::model::Text;
use crate::model::object::Key;
use crate::model::pod::{Pod, PodId, State};
use crate::model::workload::Workload;
use crate::policy::Settings;
use crate::snapshot::{Changes, Snapshot};

/// A chain of pod affinities or of preemptions needs one round for each link. Longer chains stay Pending.
const MOST_ROUNDS: usize = 32;

pub struct Rescheduled {
    pub cluster: Snapshot,
    /// How many pods each workload lost, to those nodes or to preemption.
    pub lost: BTreeMap<Key, usize>,
    /// The pods of no workload that Berth knows. They stay Pending.
    pub ownerless: usize,
    pub has_new_nodes: bool,
    /// Pods were still moving after the last round.
    pub is_cut_short: bool,
}

struct Owed {
    workload: Workload,
    priority: i32,
    pods: usize,
}

/// `cluster` no longer has the `displaced` pods.
pub fn reschedule(mut displaced: Vec<Pod>, cluster: Snapshot, settings: &Settings) -> Result<Rescheduled, Invalid> {
    displaced.retain(|pod| !pod.class.is_daemon());
    let mut result =
        Rescheduled { cluster, lost: BTreeMap::new(), ownerless: 0, has_new_nodes: false, is_cut_short: true };
    let mut queue: Vec<Owed> = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let pending = displaced.drain(..).filter(|pod| !pod.class.terminating).map(without_node);
        let changes = Changes { pods_added: pending.collect(), ..Changes::default() };
        result.cluster = result.cluster.with(&changes);
        result.ownerless += changes.pods_added.len();
        for owed in owners(&changes.pods_added, &result.cluster)? {
            result.ownerless -= owed.pods;
            *result.lost.entry(Key::of(&owed.workload)).or_default() += owed.pods;
            queue.push(owed);
        }

        queue.sort_by_key(|owed| Reverse(owed.priority));
        let mut has_moved = false;
        for owed in std::mem::take(&mut queue) {
            let decision = lay_out(&owed.workload, &result.cluster, settings);
            let Some(layout) = decision.layout else { continue };
            result.cluster = result.cluster.with(&layout.changes);
            result.has_new_nodes |= !layout.changes.nodes_added.is_empty();
            has_moved |= !layout.changes.pods_added.is_empty();
            displaced.extend(layout.changes.pods_removed.into_iter().filter(|pod| !owed.workload.owns(&pod.class)));
            let may_wait_for_partners = !owed.workload.pod.affinity.pod_affinity.required.is_empty();
            if !decision.assessment.fits() && may_wait_for_partners {
                queue.push(owed);
            }
        }
        if !has_moved {
            result.is_cut_short = false;
            break;
        }
    }
    Ok(result)
}

/// Each workload that has some of these pods.
fn owners(pods: &[Pod], cluster: &Snapshot) -> Result<Vec<Owed>, Invalid> {
    let mut unclaimed: HashMap<PodId, i32> = pods.iter().map(|pod| (pod.id, pod.class.footprint.priority)).collect();
    let mut owners = Vec::new();
    for stored in cluster.catalog.workloads(None) {
        if unclaimed.is_empty() {
            break;
        }
        let workload = stored.open()?;
        let members = cluster.cohorts_of(&workload).into_iter().flat_map(|cohort| &cohort.members);
        let priorities: Vec<i32> = members.filter_map(|member| unclaimed.remove(&member.id)).collect();
        if let Some(priority) = priorities.first() {
            owners.push(Owed { workload, priority: *priority, pods: priorities.len() });
        }
    }
    Ok(owners)
}

fn without_node(pod: Pod) -> Pod {
    Pod { node: Text::default(), state: State::Waiting { unschedulable_since: None }, ..pod }
}
