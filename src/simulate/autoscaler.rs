//! Node autoscalers: whether a workload that does not fit today runs once they have added nodes.
//!
//! Each source describes its pools as `NodeGroup`s. The workload is then played twice, with nodes added on demand.
//! If it fits with the nodes that surely come, it fits. If it fails with every node that might come, it does not.
//! Between the two, the answer is unknown.

mod cloud;
mod cluster_autoscaler;
mod daemons;
mod declared;
mod demand;
pub mod group;
pub mod karpenter;
mod label_sets;
mod membership;
mod offers;
pub mod scale_up;
mod signs;

use std::cell::OnceCell;
use std::rc::Rc;

use elsa::FrozenVec;

use self::daemons::DaemonSets;
use self::group::{Certainty, NodeGroup, Offer};
use self::offers::Offers;
use self::scale_up::{ScaleUp, Supply};
use super::run::Simulation;
use super::{Assessment, Fit, Outcome, Unknown, WorkLimit};
use crate::model::node::Node;
use crate::policy::Settings;
use crate::snapshot::{Changes, Snapshot};

/// How many nodes of each offer a run can add at first. A run that wants more is played again with more.
const FIRST_COPIES: usize = 4;

type Play<'p, 'e> = &'p dyn Fn(Simulation<'e>) -> Outcome<'e>;

pub struct Autoscalers<'a> {
    cluster: &'a Snapshot,
    settings: &'a Settings,
    work: &'a WorkLimit,
    groups: OnceCell<Vec<NodeGroup>>,
    daemon_sets: OnceCell<DaemonSets>,
    /// One request asks about the same nodes again for each alternative.
    forks: FrozenVec<Box<Fork>>,
}

struct Fork {
    of: *const Snapshot,
    nodes: Vec<Node>,
    cluster: Snapshot,
}

impl<'a> Autoscalers<'a> {
    pub fn new(cluster: &'a Snapshot, settings: &'a Settings, work: &'a WorkLimit) -> Self {
        Autoscalers {
            cluster,
            settings,
            work,
            groups: OnceCell::new(),
            daemon_sets: OnceCell::new(),
            forks: FrozenVec::new(),
        }
    }

    pub fn groups(&self) -> &[NodeGroup] {
        self.groups.get_or_init(|| {
            let (cluster, settings) = (self.cluster, self.settings);
            if settings.is_fixed_size {
                return Vec::new();
            }
            let mut groups = karpenter::groups(cluster);
            groups.extend(cluster_autoscaler::groups(cluster, settings));
            declared::add_groups(&mut groups, cluster, &settings.elastic_pools);
            groups.extend(signs::groups(cluster, settings));
            self.work.spend(groups.len() * (200 + cluster.nodes.len() / 8));
            groups
        })
    }

    /// `today` is what `play` gave on `cluster`.
    pub fn grow<'e>(&'e self, cluster: &'e Snapshot, today: Outcome<'e>, play: Play<'_, 'e>) -> Outcome<'e> {
        let simulation = match &today.played {
            Some((simulation, _)) if today.is_short_of_nodes() => simulation,
            _ => return today,
        };
        let groups = self.groups();
        if groups.is_empty() {
            return today;
        }
        let simulation = simulation.clone();
        let daemon_sets = self.daemon_sets.get_or_init(|| DaemonSets::of(self.cluster, self.work));
        let has_rivals = cluster.pods.waiting() > simulation.pending();
        let offers = Offers::new(&simulation.pod, simulation.live.workload, groups, daemon_sets, cluster, self.work);
        let play_with = |certainty: Certainty, offered: &[Offer]| {
            let supply = Supply::new(groups, offered, certainty, has_rivals);
            (!offered.is_empty()).then(|| self.play_on_demand(cluster, &simulation, supply, play))
        };

        let surely = play_with(Certainty::Sure, &offers.sure);
        let surely = match surely {
            Some(outcome) if !outcome.assessment.does_not_fit() => return outcome,
            other => other,
        };
        let sure_scale_up = surely.as_ref().and_then(Outcome::scale_up);
        let is_near_limit = offers.is_cut_by_limit || sure_scale_up.is_some_and(ScaleUp::has_reached_a_limit);
        let at_best = play_with(Certainty::Possible, &offers.possible);
        let doubt = at_best.as_ref().and_then(|outcome| {
            let scale_up = outcome.scale_up()?;
            let is_open = outcome.assessment.fits() || offers.has_topology_rules && scale_up.has_guessed_a_domain();
            if is_open { scale_up.doubt(is_near_limit) } else { None }
        });
        if let Some((group, doubt)) = doubt.or(offers.cut_short.clone()) {
            return Outcome::unknown(today.proposal, Unknown::NewNodes(group, doubt));
        }
        if self.work.is_spent() {
            return Outcome::unknown(today.proposal, Unknown::OutOfWork);
        }
        let at_best = match at_best {
            Some(outcome) if !outcome.assessment.does_not_fit() => return outcome,
            other => other,
        };

        let mut outcome = surely.filter(|surely| surely.assessment.is_better_than(&today.assessment)).unwrap_or(today);
        let best = at_best.as_ref().unwrap_or(&outcome);
        let causes = offers.causes(groups, best.scale_up(), best.is_short_of_nodes());
        let (placed_at_best, may_fit_by_chance) = (best.assessment.placed, best.assessment.depends_on_chance());
        let Assessment { fit, placed, .. } = &mut outcome.assessment;
        if let Fit::No { depends_on_chance, groups, .. } = fit {
            *depends_on_chance |= may_fit_by_chance;
            *groups = causes;
        }
        outcome.assessment.placed_at_best = placed_at_best.max(*placed);
        outcome
    }

    /// Plays on a fork that has spare copies of each offer, none of which is present until a pod needs it.
    fn play_on_demand<'e>(
        &'e self,
        cluster: &'e Snapshot,
        simulation: &Simulation<'e>,
        mut supply: Supply,
        play: Play<'_, 'e>,
    ) -> Outcome<'e> {
        let mut copies = vec![FIRST_COPIES; supply.offers.len()];
        loop {
            self.work.spend(60 * copies.iter().sum::<usize>());
            if self.work.is_spent() {
                return Outcome::unknown(simulation.proposal.clone(), Unknown::OutOfWork);
            }
            let nodes = supply.name_nodes(&copies, cluster);
            let Some(fork) = self.fork(cluster, nodes) else {
                return Outcome::unknown(simulation.proposal.clone(), Unknown::OutOfWork);
            };
            supply.locate_in(fork);
            let outcome = play(simulation.on(fork, Some(Rc::new(supply.clone()))));
            let used_up = outcome.scale_up().map(|scale_up| scale_up.used_up()).unwrap_or_default();
            if used_up.is_empty() {
                return outcome;
            }
            used_up.into_iter().for_each(|offer| copies[offer] *= 8);
        }
    }

    fn fork(&self, cluster: &Snapshot, nodes: Vec<Node>) -> Option<&Snapshot> {
        if let Some(known) = self.forks.iter().find(|fork| std::ptr::eq(fork.of, cluster) && fork.nodes == nodes) {
            return Some(&known.cluster);
        }
        self.work.spend(60 * cluster.nodes.len());
        if self.work.is_spent() {
            return None;
        }
        let changes = Changes { nodes_added: nodes, ..Changes::default() };
        let fork = Fork { of: cluster, cluster: cluster.with(&changes), nodes: changes.nodes_added };
        Some(&self.forks.push_get(Box::new(fork)).cluster)
    }
}
