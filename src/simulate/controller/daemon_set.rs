//! The DaemonSet controller: one pod on each node that the template's selector, affinity and tolerations allow.

use crate::model::kind::Kind;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::strategy::{Strategy, hundredths_of};
use crate::simulate::api_server::pod::add_tolerations;
use crate::simulate::controller::{Goal, OwnPod, Progress, Stuck};
use crate::simulate::scheduler::filter::node::NodeFilter;
use crate::simulate::scheduler::{NodeChoice, Scheduler};
use crate::snapshot::{NodeId, NodeIndex, NodeSet};

struct DaemonSet<'r, 'a> {
    scheduler: &'r mut Scheduler<'a>,
    goal: &'r Goal<'r>,
    /// The running pod of an old template on each node.
    old: Vec<Option<OwnPod>>,
    /// Nodes whose new pod the API server has not let through.
    uncreated: Vec<NodeId>,
    /// Nodes whose new pod is Pending.
    pending: Vec<NodeId>,
    started: Vec<OwnPod>,
}

/// The nodes that get a pod. What admission adds to the Pod later plays no part.
fn daemon_nodes(template: &PodSpec, nodes: &NodeIndex) -> NodeSet {
    let mut template = template.clone();
    add_tolerations(&mut template, Kind::DaemonSet);
    NodeFilter::new(&template, nodes).passing
}

pub fn converge(scheduler: &mut Scheduler<'_>, goal: &Goal<'_>, existing: Vec<OwnPod>) -> Progress {
    let nodes = &scheduler.neighbours.cluster.nodes;
    let wanted = daemon_nodes(goal.template, nodes);
    let (mut old, mut started, mut empty) = (vec![None; nodes.len()], Vec::new(), wanted.clone());
    for pod in existing {
        match pod.node {
            Some(node) if empty.contains(node) && pod.revision == 0 => started.push(pod),
            Some(node) if empty.contains(node) => old[node] = Some(pod),
            _ => scheduler.delete(pod.class_id, pod.node),
        }
        pod.node.into_iter().for_each(|node| empty.remove(node));
    }
    let (mut outdated, mut uncreated): (Vec<NodeId>, Vec<NodeId>) =
        (wanted.ones().filter(|node| old[*node].is_some()).collect(), empty.ones().collect());
    // The controller takes the nodes in no fixed order.
    if scheduler.choice != NodeChoice::Next {
        scheduler.random.shuffle(&mut outdated);
        scheduler.random.shuffle(&mut uncreated);
    }

    let (replicas, to_replace) = (wanted.count_ones(..), outdated.len());
    let at_once = replaced_at_once(goal.strategy, replicas as u64);
    let mut set = DaemonSet { scheduler, goal, old, uncreated, pending: Vec::new(), started };
    let mut was_tight = false;
    loop {
        set.start_pods();
        let waiting = set.pending.iter().chain(&set.uncreated);
        let blocking = waiting.filter(|node| !goal.strategy.surges() || set.old[**node].is_some()).count();
        was_tight |= blocking > 0;
        let batch = at_once.saturating_sub(blocking).min(outdated.len());
        if batch == 0 || set.scheduler.work.is_spent() {
            break;
        }
        for node in outdated.drain(outdated.len() - batch..) {
            if !goal.strategy.surges() {
                set.delete_old(node);
            }
            set.uncreated.push(node);
        }
    }

    let DaemonSet { old, uncreated, pending, started, .. } = set;
    // Which nodes get the pods that a quota has room for is up to chance too.
    let is_rationed = !uncreated.is_empty() && pending.len() + started.len() > 0;
    let stuck =
        (started.len() < replicas).then_some(if pending.is_empty() { Stuck::Refused } else { Stuck::OnNodes(pending) });
    Progress {
        replicas: replicas as u64,
        placed: started.len() as u64,
        pods: started,
        old_running: old.iter().flatten().count() as u64,
        is_estimate: stuck.is_some() && (to_replace > 1 || is_rationed),
        stuck,
        was_tight,
        ..Progress::default()
    }
}

/// How many nodes can be between their old pod and their new one. Percentages round up.
fn replaced_at_once(strategy: &Strategy, nodes: u64) -> usize {
    let rolling = &strategy.rolling_update;
    let amount = if strategy.surges() { &rolling.max_surge } else { &rolling.max_unavailable };
    let hundredths = amount.as_ref().and_then(|amount| hundredths_of(amount, nodes)).unwrap_or(0);
    if strategy.kind == "OnDelete" { usize::MAX } else { hundredths.div_ceil(100).max(1) as usize }
}

impl DaemonSet<'_, '_> {
    /// Goes on while any pod starts, since each can make way for another.
    fn start_pods(&mut self) {
        let plan = self.goal.plan;
        loop {
            let (before, created) = (self.started.len(), self.scheduler.create(plan, self.uncreated.len() as u64));
            self.pending.extend(self.uncreated.drain(..created as usize));
            for node in std::mem::take(&mut self.pending) {
                if self.scheduler.schedule_on(plan, node) {
                    self.started.push(OwnPod::started(self.scheduler, plan, node));
                    self.delete_old(node);
                } else {
                    self.pending.push(node);
                }
            }
            if self.started.len() == before || self.scheduler.work.is_spent() {
                return;
            }
        }
    }

    fn delete_old(&mut self, node: NodeId) {
        let evicted = &self.scheduler.evicted;
        let mut just_evicted = evicted.iter().rev().take_while(|(_, from)| *from == node);
        if let Some(old) = self.old[node].take().filter(|old| just_evicted.all(|(victim, _)| *victim != old.class_id)) {
            self.scheduler.delete(old.class_id, old.node);
        }
    }
}
