//! The workload controllers: in what order each kind creates and deletes pods.

pub mod daemon_set;
mod deployment;
pub mod goal;
pub mod own_pods;
mod stateful_set;

use self::goal::{AtRest, Goal};
use self::own_pods::OwnPod;
use super::control_plane::ControlPlane;
use crate::model::workload::shape::Replacement;

/// `pods` are sorted by revision.
pub fn converge(plane: &mut ControlPlane<'_>, goal: &Goal<'_>, pods: Vec<OwnPod>) -> AtRest {
    let is_rollout = goal.replicas > 0 && pods.iter().any(|pod| pod.revision > 0);
    let (neighbours, new) = (plane.neighbours(goal.pod), &plane.pod(goal.pod).class);
    let mut old_revisions = pods.chunk_by(|a, b| a.revision == b.revision).filter(|pods| pods[0].revision > 0);
    let old_repel_new = old_revisions.any(|pods| {
        let old = plane.class(pods[0].class_id);
        old.footprint.anti_affinity.required.iter().any(|term| neighbours.is_selected_by(term, old, new))
    });
    let at_rest = match goal.workload.shape().replacement {
        Replacement::ByOrdinal => stateful_set::converge(plane, goal, pods),
        Replacement::ByNode => daemon_set::converge(plane, goal, pods),
        // A Job's pods, or one bare Pod, start all at once, as a new Deployment's do.
        Replacement::ByReplicaSet | Replacement::Never => deployment::converge(plane, goal, pods),
    };
    AtRest { is_rollout, old_repel_new, ..at_rest }
}
