//! VolumeBinding and VolumeZone. Each pod has its own claims, so `volume_binder.rs` works them out pod by pod.

use super::{Cycle, Filter, Reason};
use crate::snapshot::NodeId;

pub struct VolumeFilter;

impl Filter for VolumeFilter {
    fn blocked_in_block(&self, block: usize, cycle: &Cycle<'_>) -> usize {
        cycle.refused_by_volumes.iter().fold(0, |blocked, (_, nodes)| blocked | nodes.as_slice()[block])
    }

    fn blame(&self, node: NodeId, cycle: &Cycle<'_>, reasons: &mut Vec<Reason>) {
        let refusing = cycle.refused_by_volumes.iter().filter(|(_, nodes)| nodes.contains(node));
        reasons.extend(refusing.map(|(reason, _)| reason.clone()));
        reasons.sort();
        reasons.dedup();
        // VolumeZone comes after VolumeBinding, and is not reached if that refuses the node.
        if reasons.len() > 1 {
            reasons.retain(|reason| *reason != Reason::VolumeZone);
        }
    }
}
