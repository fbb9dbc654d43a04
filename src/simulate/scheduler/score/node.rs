//! The scores that depend only on the node: TaintToleration, NodeAffinity and ImageLocality.

use crate::model::node::short_hash;
use crate::model::pod::spec::PodSpec;
use crate::model::taint::{self, Effect};
use crate::simulate::WorkLimit;
use crate::snapshot::{NodeId, NodeIndex};

const TAINT_WEIGHT: i64 = 3;
const AFFINITY_WEIGHT: i64 = 2;
const MIB: i64 = 1 << 20;

#[derive(Clone, Copy, Default)]
struct Raw {
    taints: i64,
    preferred: i64,
    images: i64,
}

pub struct NodeScore(Vec<Raw>);

impl NodeScore {
    /// Mirrors `countIntolerableTaintsPreferNoSchedule`, `sumImageScores` and `calculatePriority`.
    pub fn new(spec: &PodSpec, nodes: &NodeIndex, work: &WorkLimit) -> Self {
        let preferred = &spec.affinity.node_affinity.preferred;
        let containers = spec.all_containers().count();
        work.spend(nodes.len() * (containers + preferred.len()) / 4);
        let mut raw = vec![Raw::default(); nodes.len()];
        for (taint, holders) in nodes.taints() {
            if taint.effect == Effect::PreferNoSchedule && !taint::is_tolerated(taint, &spec.tolerations) {
                holders.ones().for_each(|node| raw[node].taints += 1);
            }
        }
        for term in preferred {
            nodes.matching_term(&term.preference).ones().for_each(|node| raw[node].preferred += i64::from(term.weight));
        }
        for container in spec.all_containers() {
            let is_tagged = container.image.rfind(':') > container.image.rfind('/');
            let id = short_hash(&(container.image.clone() + if is_tagged { "" } else { ":latest" }));
            let holders: Vec<(NodeId, i64)> =
                nodes.iter().enumerate().filter_map(|(node, facts)| Some((node, facts.image_bytes(id)?))).collect();
            holders
                .iter()
                .for_each(|(node, bytes)| raw[*node].images += bytes * holders.len() as i64 / nodes.len() as i64);
        }
        let (least, most) = (23 * MIB, 1000 * MIB * containers.max(1) as i64);
        raw.iter_mut().for_each(|raw| raw.images = 100 * (raw.images.clamp(least, most) - least) / (most - least));
        NodeScore(raw)
    }

    /// Mirrors `DefaultNormalizeScore`, for taints and for node affinity.
    pub fn add_to(&self, totals: &mut [i64], feasible: &[NodeId]) {
        let most = |amount: fn(&Raw) -> i64| feasible.iter().map(|node| amount(&self.0[*node])).fold(1, i64::max);
        let (most_taints, most_preferred) = (most(|raw| raw.taints), most(|raw| raw.preferred));
        for (total, node) in totals.iter_mut().zip(feasible) {
            let Raw { taints, preferred, images } = self.0[*node];
            *total += TAINT_WEIGHT * (100 - 100 * taints / most_taints)
                + AFFINITY_WEIGHT * (100 * preferred / most_preferred)
                + images;
        }
    }
}
