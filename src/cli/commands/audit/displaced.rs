//! Schedules again the pods whose nodes a what-if took away, so that they compete for what room is left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use crate::cli::settle::settle;
use crate::cli::{render, terminal};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::pod::{Pod, PodId, State};
use crate::model::workload::Workload;
use crate::policy::Settings;
use crate::simulate::{is_own, own_cohorts};
use crate::snapshot::{Builder, Snapshot};
use crate::text::counted;

/// Each round serves one more link of a chain of pod affinities or of preemptions.
const MOST_ROUNDS: usize = 32;

/// Returns how many pods each workload lost, to those nodes or to preemption, by its title.
pub fn find_room(
    mut homeless: Vec<Pod>,
    builder: &mut Builder,
    settings: &Settings,
) -> Result<BTreeMap<String, usize>> {
    homeless.retain(|pod| !matches!(pod.class.owner, Some((Kind::DaemonSet, _))));
    let (mut lost, mut ownerless) = (BTreeMap::<String, usize>::new(), 0);
    let (mut queue, mut turn, mut new_nodes) = (Vec::new(), 0, 0);
    for _ in 0..MOST_ROUNDS {
        homeless.retain(|pod| !pod.class.terminating);
        homeless.iter().for_each(|pod| builder.set_pod(pending(pod)));
        ownerless += homeless.len();
        for (workload, priority, count) in owners(std::mem::take(&mut homeless), &builder.freeze())? {
            ownerless -= count;
            *lost.entry(render::title(&workload)).or_default() += count;
            queue.push((Reverse(priority), workload));
        }
        queue.sort_by_key(|(priority, _)| *priority);
        let mut has_moved = false;
        for (priority, workload) in std::mem::take(&mut queue) {
            let cluster = builder.freeze();
            let Some(detail) = super::detail(&workload, &cluster, settings) else { continue };
            turn += 1;
            settle(&workload, &detail, &cluster, builder, turn);
            let aftermath = detail.layout.aftermath;
            (has_moved, new_nodes) = (has_moved || !aftermath.started.is_empty(), new_nodes + aftermath.nodes.len());
            homeless.extend(aftermath.gone.into_iter().filter(|pod| !is_own(&workload, &pod.class)));
            if !detail.assessment.verdict.fits() && !workload.pod.affinity.pod_affinity.required.is_empty() {
                queue.push((priority, workload));
            }
        }
        if !has_moved {
            break;
        }
    }
    if ownerless > 0 {
        let pods = counted(ownerless, "pod");
        terminal::note(&format!("not replaced, for lack of a workload that Berth knows: {pods}"));
    }
    if new_nodes > 0 {
        terminal::note(&format!("elastic pools are taken to add {}", counted(new_nodes, "node")));
    }
    Ok(lost)
}

/// Each workload that has some of these pods, with their priority and their number.
fn owners(pods: Vec<Pod>, cluster: &Snapshot) -> Result<Vec<(Workload, i32, usize)>> {
    let mut unclaimed: HashMap<PodId, i32> = pods.iter().map(|pod| (pod.id, pod.class.footprint.priority)).collect();
    let mut owners = Vec::new();
    for stored in cluster.catalog.workloads(None) {
        if unclaimed.is_empty() {
            break;
        }
        let workload = stored.open()?;
        let members = own_cohorts(&workload, cluster).into_iter().flat_map(|cohort| &cohort.members);
        let priorities: Vec<i32> = members.filter_map(|member| unclaimed.remove(&member.id)).collect();
        owners.extend(priorities.first().map(|priority| (workload, *priority, priorities.len())));
    }
    Ok(owners)
}

fn pending(pod: &Pod) -> Pod {
    Pod { node: Text::default(), state: State::Waiting { unschedulable_since: None }, ..pod.clone() }
}
