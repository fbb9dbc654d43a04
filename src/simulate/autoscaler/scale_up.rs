//! Adds nodes during a run, one for each pod that finds none, within each group's limits.

use std::rc::Rc;

use super::group::{Certainty, Doubt, GroupName, NODES, NoGrowth, NodeGroup, Offer, Room, Size};
use crate::model::Text;
use crate::model::node::{Node, NodeOrigin};
use crate::model::resources::Resources;
use crate::simulate::NewNodes;
use crate::simulate::scheduler::occupancy::Occupancy;
use crate::simulate::scheduler::{CompiledId, Replica, Scheduler};
use crate::snapshot::{NodeId, NodeSet, Snapshot};

/// The nodes that a run can add. They are in its snapshot from the start, but not present.
#[derive(Clone)]
pub struct Supply {
    /// In the order in which groups are asked.
    pub offers: Vec<Offer>,
    /// The nodes that the cluster has.
    pub present: NodeSet,
    groups: Vec<(GroupName, Room)>,
    /// For each offer, its copies.
    names: Vec<Vec<Text>>,
    copies: Vec<Vec<NodeId>>,
}

impl Supply {
    /// With `has_rivals`, other pods wait for the nodes that are on their way.
    pub fn new(groups: &[NodeGroup], offers: &[Offer], certainty: Certainty, has_rivals: bool) -> Supply {
        let room_of = |group: &NodeGroup| {
            if certainty == Certainty::Possible {
                return group.possible_room.clone();
            }
            let mut room = group.sure_room.clone();
            for allowance in room.0.iter_mut().filter(|allowance| !has_rivals && allowance.resource == NODES) {
                allowance.left += group.incoming as i64;
            }
            room
        };
        let groups = groups.iter().map(|group| (group.name.clone(), room_of(group))).collect();
        Supply { offers: offers.to_vec(), present: NodeSet::new(), groups, names: Vec::new(), copies: Vec::new() }
    }

    /// This many copies of each offer, with names that `cluster` does not have.
    pub fn name_nodes(&mut self, counts: &[usize], cluster: &Snapshot) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.names.clear();
        for (at, offer) in self.offers.iter().enumerate() {
            let group = &self.groups[offer.group].0.name;
            let names = (0..).map(|number| Text::from(format!("new-{group}-{at}-{number}")));
            let names: Vec<Text> = names.filter(|name| cluster.nodes.named(name).is_none()).take(counts[at]).collect();
            let capacity =
                if let Size::Picked { capacity, .. } = &offer.size { capacity.clone() } else { Resources::default() };
            for name in &names {
                let mut node = offer.template.node.renamed(name);
                node.origin = NodeOrigin::AddedBy((group.clone(), capacity.clone()).into());
                for key in &offer.fresh_keys {
                    node.labels = super::label_sets::with_aliases(&node.labels.with(key, name));
                }
                nodes.push(node);
            }
            self.names.push(names);
        }
        nodes
    }

    pub fn locate_in(&mut self, fork: &Snapshot) {
        let located = |names: &Vec<Text>| names.iter().filter_map(|name| fork.nodes.named(name)).collect();
        self.copies = self.names.iter().map(located).collect();
        self.present = fork.nodes.all();
        self.copies.iter().flatten().for_each(|node| self.present.remove(*node));
    }
}

pub struct ScaleUp {
    supply: Rc<Supply>,
    /// For each offer, how many copies have joined.
    joined: Vec<usize>,
    /// For each offer, whether a pod found no copy left.
    is_used_up: Vec<bool>,
    /// For each group, the limit that kept it from adding a node.
    limits_reached: Vec<Option<NoGrowth>>,
}

impl ScaleUp {
    pub fn new(supply: Rc<Supply>) -> ScaleUp {
        let offers = supply.offers.len();
        ScaleUp {
            joined: vec![0; offers],
            is_used_up: vec![false; offers],
            limits_reached: vec![None; supply.groups.len()],
            supply,
        }
    }

    fn nodes_of(&self, group: usize) -> impl Iterator<Item = (&Offer, NodeId)> {
        let offers = self.supply.offers.iter().enumerate().filter(move |(_, offer)| offer.group == group);
        offers.flat_map(|(at, offer)| self.supply.copies[at][..self.joined[at]].iter().map(move |node| (offer, *node)))
    }

    /// How many nodes the group has added, and what they count as against its limits.
    fn usage(&self, group: usize, occupancy: &Occupancy<'_>) -> (usize, Resources) {
        let (mut nodes, mut capacity) = (0, Resources::default());
        for (offer, node) in self.nodes_of(group) {
            nodes += 1;
            capacity.add(&charge(offer, requested_on(node, occupancy)), 1);
        }
        (nodes, capacity)
    }

    /// Adds a node for the pod and binds it there. Within a group, the offer that has been used least goes first.
    pub fn add_node(&mut self, scheduler: &mut Scheduler<'_>, id: CompiledId, replica: Replica<'_>) -> Option<NodeId> {
        let needs = scheduler.pre_filter(id, replica).ok()?;
        if scheduler.fails_in_scoring(id, &needs) {
            return None;
        }
        let (supply, pod) = (self.supply.clone(), scheduler.compiled(id).pod.clone());
        let work = scheduler.compiled(id).neighbours.work;
        let numbers: Vec<usize> = (0..supply.offers.len()).collect();
        for of_group in numbers.chunk_by(|a, b| supply.offers[*a].group == supply.offers[*b].group) {
            let group = supply.offers[of_group[0]].group;
            let (nodes, capacity) = self.usage(group, scheduler.occupancy());
            work.spend(of_group.len() + nodes);
            let mut by_use = of_group.to_vec();
            by_use.sort_by_key(|at| self.joined[*at]);
            for at in by_use.into_iter() {
                if work.is_spent() {
                    break;
                }
                let offer = &supply.offers[at];
                let mut requested = pod.class.footprint.requests.clone();
                offer.template.daemons.iter().for_each(|daemon| requested.add(&daemon.footprint.requests, 1));
                let mut with_node = capacity.clone();
                with_node.add(&charge(offer, requested), 1);
                if let Some(passed) = supply.groups[group].1.passed_by(nodes + 1, &with_node) {
                    self.limits_reached[group] =
                        Some(NoGrowth::AtLimit { resource: passed.resource.clone(), limit: passed.limit });
                    continue;
                }
                let Some(node) = supply.copies[at].get(self.joined[at]).copied() else {
                    self.is_used_up[at] = true;
                    return None;
                };
                if scheduler.schedule_on_new_node(id, &needs, node, &offer.template.daemons) {
                    self.joined[at] += 1;
                    return Some(node);
                }
            }
        }
        None
    }

    /// A node of the largest size grows with its pods, so it is full once its group's limits would be passed.
    pub fn enforce_limits(&self, scheduler: &mut Scheduler<'_>, id: CompiledId) {
        let pod = scheduler.compiled(id).pod.clone();
        for (group, (_, room)) in self.supply.groups.iter().enumerate().filter(|(_, (_, room))| !room.0.is_empty()) {
            let mut growing = self.nodes_of(group).filter(|(offer, _)| matches!(offer.size, Size::Largest)).peekable();
            if growing.peek().is_none() {
                continue;
            }
            let (nodes, capacity) = self.usage(group, scheduler.occupancy());
            scheduler.compiled(id).neighbours.work.spend(4 * nodes);
            for (offer, node) in growing {
                let mut requested = requested_on(node, scheduler.occupancy());
                let mut with_pod = capacity.clone();
                with_pod.add(&charge(offer, requested.clone()), -1);
                requested.add(&pod.class.footprint.requests, 1);
                with_pod.add(&charge(offer, requested), 1);
                scheduler.set_full(id, node, room.passed_by(nodes, &with_pod).is_some());
            }
        }
    }

    pub fn added(&self) -> impl Iterator<Item = NodeId> {
        self.supply.copies.iter().zip(&self.joined).flat_map(|(copies, joined)| copies[..*joined].iter().copied())
    }

    fn used_offers(&self) -> impl Iterator<Item = (&Offer, usize)> {
        self.supply.offers.iter().zip(self.joined.iter().copied()).filter(|(_, joined)| *joined > 0)
    }

    pub fn new_nodes(&self) -> Vec<NewNodes> {
        let mut all: Vec<NewNodes> = Vec::new();
        for (offer, joined) in self.used_offers() {
            let is_exact = matches!(offer.size, Size::Fixed | Size::Picked { holds_one_pod: true, .. });
            let (group, count) = (&self.supply.groups[offer.group].0, is_exact.then_some(joined as u64));
            match all.iter_mut().find(|known| known.group == *group) {
                Some(known) => known.count = known.count.zip(count).map(|(earlier, more)| earlier + more),
                None => all.push(NewNodes { group: group.clone(), count }),
            }
        }
        all
    }

    /// The offers of which the run wanted more copies than it had.
    pub fn used_up(&self) -> Vec<usize> {
        if !self.is_used_up.contains(&true) {
            return Vec::new();
        }
        (0..self.joined.len()).filter(|at| self.joined[*at] == self.supply.copies[*at].len()).collect()
    }

    pub fn has_reached_a_limit(&self) -> bool {
        self.limits_reached.iter().any(Option::is_some)
    }

    pub fn limit_reached_by(&self, group: usize) -> Option<NoGrowth> {
        self.limits_reached[group].clone()
    }

    /// A group that could have put its few nodes in any domain has run out of them.
    pub fn has_guessed_a_domain(&self) -> bool {
        let may_be_anywhere =
            |group| self.supply.offers.iter().any(|offer| offer.group == group && !offer.fresh_keys.is_empty());
        self.used_offers().any(|(offer, _)| self.limits_reached[offer.group].is_some() && may_be_anywhere(offer.group))
    }

    /// Why the nodes that were added are not sure to come. `None` if there are none.
    pub fn doubt(&self, is_near_limit: bool) -> Option<(GroupName, Doubt)> {
        let (offer, _) = self.used_offers().min_by_key(|(offer, _)| offer.doubt.is_none())?;
        let (name, _) = &self.supply.groups[offer.group];
        let otherwise = if is_near_limit { Doubt::NearLimit } else { Doubt::InstanceTypes };
        Some((name.clone(), offer.doubt.clone().unwrap_or(otherwise)))
    }
}

fn requested_on(node: NodeId, occupancy: &Occupancy<'_>) -> Resources {
    let mut requested = Resources::default();
    for (class_id, count) in occupancy.changes_on(node) {
        requested.add(&occupancy.class(class_id).footprint.requests, count);
    }
    requested
}

/// What a node of this offer counts as against its group's limits, when its pods request this much.
fn charge(offer: &Offer, mut requested: Resources) -> Resources {
    match &offer.size {
        Size::Fixed => Resources::default(),
        Size::Picked { charge, .. } => charge.clone(),
        Size::Largest => {
            // A machine has a whole number of CPUs.
            requested.cpu = (requested.cpu.saturating_add(999) / 1000).max(1) * 1000;
            requested
        }
    }
}
