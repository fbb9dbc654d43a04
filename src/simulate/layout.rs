//! Where replicas can go, and where they likely do.

use std::collections::BTreeMap;

use super::Reason;
use super::changes::changes_of;
use super::outcome::Outcome;
use super::scheduler::NodeChoice;
use crate::model::Text;
use crate::snapshot::{Changes, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The nodes that pass every filter for the first replica, sorted.
    pub feasible: Vec<Text>,
    /// Why each other node does not.
    pub shut_out: BTreeMap<Text, Vec<Reason>>,
    pub placement: BTreeMap<Text, u64>,
    /// What the workload's pods do to the cluster, for whatever is assessed after it.
    pub changes: Changes,
}

impl Layout {
    /// `cluster` is the one that the question was about, without the nodes that autoscalers could add.
    pub(super) fn of(outcome: &Outcome<'_>, cluster: &Snapshot) -> Layout {
        let Some((simulation, assessed)) = &outcome.played else { return Layout::default() };
        let scored = simulation.run(NodeChoice::Scored(0));
        let agrees = !simulation.neighbours.work.is_spent() && scored.at_rest.placed == assessed.at_rest.placed;
        // New nodes are counted in the run that was assessed, so the picture shows those.
        let run = if agrees && assessed.plane.autoscaler.is_none() { &scored } else { assessed };
        let (workload, nodes) = (simulation.live.workload, &simulation.cluster().nodes);
        let mut layout = Layout { changes: changes_of(run, workload, cluster), ..Layout::default() };
        for node in run.at_rest.pods.iter().filter_map(|pod| pod.node) {
            *layout.placement.entry(nodes[node].name.clone()).or_default() += 1;
        }
        if simulation.pod.refusal.is_some() {
            return layout;
        }

        let first = format!("{}-{}", workload.name(), workload.controls.ordinals.start.unwrap_or(0));
        let (mut plane, pod) = simulation.start(NodeChoice::Next);
        let Ok(needs) = plane.scheduler.pre_filter(pod, simulation.replica(&first)) else { return layout };
        for node in plane.scheduler.present().clone().ones() {
            let mut reasons = Vec::new();
            plane.scheduler.blame(pod, node, &needs, &mut reasons);
            if reasons.is_empty() {
                layout.feasible.push(nodes[node].name.clone());
            } else {
                layout.shut_out.insert(nodes[node].name.clone(), reasons);
            }
        }
        layout
    }
}
