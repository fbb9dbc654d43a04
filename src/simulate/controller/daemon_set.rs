//! The DaemonSet controller: one pod on each node that the template's selector, affinity and tolerations allow.

use super::goal::{AtRest, Goal, Stuck};
use super::own_pods::OwnPod;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::strategy::{Strategy, hundredths_of};
use crate::simulate::control_plane::ControlPlane;
use crate::simulate::pending_pod::add_daemon_tolerations;
use crate::simulate::scheduler::filter::node::NodeFilter;
use crate::snapshot::{NodeId, NodeIndex, NodeSet};

struct DaemonSet<'r, 'a> {
    plane: &'r mut ControlPlane<'a>,
    goal: &'r Goal<'r>,
    /// The running pod of an old template on each node.
    old: Vec<Option<OwnPod>>,
    /// Nodes whose new pod the API server has not let through.
    uncreated: Vec<NodeId>,
    /// Nodes whose new pod is Pending.
    pending: Vec<NodeId>,
    started: Vec<OwnPod>,
}

/// Mirrors `NodeShouldRunDaemonPod`. What admission adds to the Pod later plays no part.
pub fn daemon_nodes(template: &PodSpec, nodes: &NodeIndex) -> NodeSet {
    let mut template = template.clone();
    add_daemon_tolerations(&mut template);
    NodeFilter::new(&template, nodes).passing
}

/// Mirrors `manage` and `rollingUpdate`.
pub fn converge(plane: &mut ControlPlane<'_>, goal: &Goal<'_>, existing: Vec<OwnPod>) -> AtRest {
    let nodes = &plane.cluster.nodes;
    let wanted = daemon_nodes(goal.template, nodes);
    let (mut old, mut started, mut empty) = (vec![None; nodes.len()], Vec::with_capacity(nodes.len()), wanted.clone());
    for pod in existing {
        match pod.node {
            Some(node) if empty.contains(node) && pod.revision == 0 => started.push(pod),
            Some(node) if empty.contains(node) => old[node] = Some(pod),
            _ => plane.delete(pod.class_id, pod.node),
        }
        if let Some(node) = pod.node {
            empty.remove(node);
        }
    }
    let mut outdated: Vec<NodeId> = wanted.ones().filter(|node| old[*node].is_some()).collect();
    let mut uncreated: Vec<NodeId> = empty.ones().collect();
    // The controller takes the nodes in no fixed order.
    plane.shuffle(&mut outdated);
    plane.shuffle(&mut uncreated);

    let (replicas, to_replace) = (wanted.count_ones(..), outdated.len());
    let at_once = replaced_at_once(goal.strategy, replicas as u64);
    let mut set = DaemonSet { plane, goal, old, uncreated, pending: Vec::new(), started };
    let mut was_tight = false;
    loop {
        set.start_pods();
        let waiting = set.pending.iter().chain(&set.uncreated);
        let blocking = waiting.filter(|node| !goal.strategy.surges() || set.old[**node].is_some()).count();
        was_tight |= blocking > 0;
        let batch = at_once.saturating_sub(blocking).min(outdated.len());
        if batch == 0 || set.plane.work.is_spent() {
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
    AtRest {
        replicas: replicas as u64,
        placed: started.len() as u64,
        pods: started,
        old_running: old.iter().flatten().count() as u64,
        is_estimate: stuck.is_some() && (to_replace > 1 || is_rationed),
        stuck,
        was_tight,
        ..AtRest::default()
    }
}

/// How many nodes can be between their old pod and their new one. Percentages round up.
fn replaced_at_once(strategy: &Strategy, nodes: u64) -> usize {
    let rolling = &strategy.rolling_update;
    let amount = if strategy.surges() { &rolling.max_surge } else { &rolling.max_unavailable };
    let hundredths = amount.as_ref().and_then(|amount| hundredths_of(amount, nodes)).unwrap_or(0);
    if strategy.is_on_delete() { usize::MAX } else { hundredths.div_ceil(100).max(1) as usize }
}

impl DaemonSet<'_, '_> {
    /// Goes on while any pod starts, since each can make way for another.
    fn start_pods(&mut self) {
        let compiled = self.goal.pod;
        loop {
            let (before, created) = (self.started.len(), self.plane.create(compiled, self.uncreated.len() as u64));
            self.pending.extend(self.uncreated.drain(..created as usize));
            for node in std::mem::take(&mut self.pending) {
                if self.plane.schedule_on(compiled, node) {
                    self.started.push(OwnPod::started(self.plane.class_id(compiled), node));
                    self.delete_old(node);
                } else {
                    self.pending.push(node);
                }
            }
            if self.started.len() == before || self.plane.work.is_spent() {
                return;
            }
        }
    }

    fn delete_old(&mut self, node: NodeId) {
        let evicted = self.plane.scheduler.evicted();
        let mut just_evicted = evicted.iter().rev().take_while(|(_, from)| *from == node);
        if let Some(old) = self.old[node].take().filter(|old| just_evicted.all(|(victim, _)| *victim != old.class_id)) {
            self.plane.delete(old.class_id, old.node);
        }
    }
}
