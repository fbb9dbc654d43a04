//! The nodes that each group could add for one pod: those that surely come, and all that might.

use super::daemons::DaemonSets;
use super::demand::Demand;
use super::group::{
    Certainty, Doubt, GroupKind, GroupName, NoGrowth, NodeGroup, Offer, Provisioner, Shapes, Size, Template,
};
use super::karpenter;
use super::label_sets::{self, MOST_SETS};
use super::scale_up::ScaleUp;
use crate::model::labels::ZONE;
use crate::model::node::Node;
use crate::model::selector::NodeTerm;
use crate::model::workload::Workload;
use crate::simulate::{PendingPod, WorkLimit};
use crate::snapshot::Snapshot;

/// The default of cluster-autoscaler's `--expendable-pods-priority-cutoff`.
const LEAST_PRIORITY: i32 = -10;

#[derive(Default)]
pub struct Offers {
    pub sure: Vec<Offer>,
    pub possible: Vec<Offer>,
    /// The pod's rules count domains other than hosts.
    pub has_topology_rules: bool,
    /// A group could make more kinds of node than were tried.
    pub cut_short: Option<(GroupName, Doubt)>,
    /// A node that would be sure is larger than what is left of its group's limits.
    pub is_cut_by_limit: bool,
    /// For each group, why it offers nothing.
    obstacles: Vec<Option<NoGrowth>>,
}

impl Offers {
    pub fn new(
        pod: &PendingPod,
        workload: &Workload,
        groups: &[NodeGroup],
        daemon_sets: &DaemonSets,
        cluster: &Snapshot,
        work: &WorkLimit,
    ) -> Offers {
        let demand = Demand::new(pod, workload, daemon_sets, cluster, work);
        let mut offers = Offers { has_topology_rules: !demand.topology_keys.is_empty(), ..Offers::default() };
        for (at, group) in groups.iter().enumerate() {
            let obstacle = match &group.shapes {
                _ if group.obstacle.is_some() || work.is_spent() || !demand.is_within_reach_of(group) => {
                    group.obstacle.clone()
                }
                Shapes::Choice(templates) | Shapes::AnyOne(templates) => {
                    offers.add_copies(at, group, templates, &demand).err()
                }
                Shapes::Requirements(pool) => offers.add_made_to_order(at, group, pool, &demand).err(),
            };
            offers.obstacles.push(obstacle);
        }
        if let Some(doubt) = demand.unreachable_domain(groups, &offers.sure) {
            let is_karpenters = |offer: &Offer| matches!(offer.size, Size::Picked { .. });
            offers.sure.retain(|offer| !is_karpenters(offer));
            for offer in offers.possible.iter_mut().filter(|offer| groups[offer.group].name.kind == GroupKind::NodePool)
            {
                offer.doubt = Some(doubt.clone());
            }
        }
        // What has no limit goes first, and then what serves the fewest domains, so that no limit is spent in vain.
        let count_of = |group: usize| offers.possible.iter().filter(|offer| offer.group == group).count();
        let rank: Vec<_> =
            groups.iter().enumerate().map(|(at, group)| (!group.possible_room.0.is_empty(), count_of(at))).collect();
        offers.possible.sort_by_key(|offer| rank[offer.group]);
        offers
    }

    fn add_copies(
        &mut self,
        at: usize,
        group: &NodeGroup,
        templates: &[Template],
        demand: &Demand<'_>,
    ) -> Result<(), NoGrowth> {
        let offer = |template: &Template| Offer {
            group: at,
            template: template.clone(),
            size: Size::Fixed,
            fresh_keys: Vec::new(),
            doubt: None,
        };
        let mut suiting = demand.keep_suiting(templates.iter().map(offer).collect(), |_| true)?;
        // No answer may depend on the names of the nodes that were copied.
        suiting.sort_by(|a, b| {
            let [a, b] = [a, b].map(|offer| &offer.template.node);
            let size = |node: &Node| (node.allocatable.cpu, node.allocatable.memory, node.max_pods);
            size(b).cmp(&size(a)).then_with(|| a.labels.cmp(&b.labels))
        });

        let picks_any = matches!(group.shapes, Shapes::AnyOne(_));
        let differ_in =
            |key: &str| templates.iter().any(|one| one.node.labels.get(key) != templates[0].node.labels.get(key));
        let do_differences_matter = suiting.len() < templates.len()
            || demand.topology_keys.iter().any(|key| differ_in(key))
            || demand.has_claims && differ_in(ZONE);
        let doubt = if group.doubt.is_some() {
            group.doubt.clone()
        } else if picks_any && do_differences_matter {
            Some(Doubt::MixedNodes)
        } else if picks_any && demand.pod.class.footprint.priority < LEAST_PRIORITY {
            Some(Doubt::LowPriority)
        } else {
            None
        };
        if doubt.is_none() {
            let first = if picks_any { suiting.len() - 1 } else { 0 };
            self.sure.extend_from_slice(&suiting[first..]);
        }
        self.possible.extend(suiting.into_iter().map(|offer| Offer { doubt: doubt.clone(), ..offer }));
        Ok(())
    }

    fn add_made_to_order(
        &mut self,
        at: usize,
        group: &NodeGroup,
        pool: &Provisioner,
        demand: &Demand<'_>,
    ) -> Result<(), NoGrowth> {
        let spec = &demand.pod.spec;
        if pool.is_karpenter && karpenter::ignores(spec) {
            return Err(NoGrowth::NamesNodes);
        }
        let terms = spec.affinity.node_affinity.required_terms();
        let terms: Vec<Option<&NodeTerm>> =
            if terms.is_empty() { vec![None] } else { terms.iter().map(Some).collect() };
        let mut result = Err(NoGrowth::NodeAffinity);
        for (number, term) in terms.iter().enumerate() {
            if demand.work.is_spent() {
                break;
            }
            let wanted = label_sets::wanted_by(spec, *term);
            demand.work.spend(50 * (wanted.len() + pool.requirements.len()));
            let largest = label_sets::of(pool, &wanted, &demand.domains, Certainty::Possible).and_then(|sets| {
                if sets.len() > MOST_SETS {
                    self.cut_short = Some((group.name.clone(), group.doubt.clone().unwrap_or(Doubt::InstanceTypes)));
                }
                demand.largest_nodes(at, pool, &wanted, sets)
            });
            let largest = match largest {
                Ok(largest) => largest,
                Err(obstacle) => {
                    result = result.map_err(|_| obstacle);
                    continue;
                }
            };
            result = Ok(());

            let mut doubt = group.doubt.clone();
            if doubt.is_none() && number + 1 < terms.len() && karpenter::has_binding_preference(spec) {
                doubt = Some(Doubt::Preferences);
            }
            if doubt.is_none() && pool.is_karpenter && karpenter::must_share_node(spec, &demand.pod.class.labels) {
                doubt = Some(Doubt::MustShareNode);
            }
            if doubt.is_none() {
                let sure = demand.sure_nodes(at, group, pool, &wanted);
                doubt = sure.is_empty().then_some(Doubt::InstanceTypes);
                for offer in sure {
                    match &offer.size {
                        Size::Picked { capacity, .. } if group.sure_room.passed_by(1, capacity).is_some() => {
                            self.is_cut_by_limit = true
                        }
                        _ => self.sure.push(offer),
                    }
                }
            }
            self.possible.extend(largest.into_iter().map(|offer| Offer { doubt: doubt.clone(), ..offer }));
        }
        result
    }

    /// Why each named group adds no node or too few, given the run with every node that might come.
    pub fn causes(
        &self,
        groups: &[NodeGroup],
        at_best: Option<&ScaleUp>,
        is_short_of_nodes: bool,
    ) -> Vec<(GroupName, NoGrowth)> {
        let cause = |(at, group): (usize, &NodeGroup)| {
            let is_on_its_way = group.name.kind == GroupKind::NodePool && group.incoming > 0;
            if !is_short_of_nodes || is_on_its_way || group.name.kind == GroupKind::Unreadable {
                return None;
            }
            let at_limit = || at_best?.limit_reached_by(at);
            Some((group.name.clone(), self.obstacles[at].clone().or_else(at_limit).unwrap_or(NoGrowth::OtherRules)))
        };
        groups.iter().enumerate().filter_map(cause).collect()
    }
}
