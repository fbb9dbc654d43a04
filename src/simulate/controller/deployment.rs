//! The Deployment and ReplicaSet controllers: surge, unavailability, and which old pod goes first.

use super::goal::{AtRest, Goal, Stuck};
use super::own_pods::OwnPod;
use crate::model::workload::strategy::Leeway;
use crate::simulate::control_plane::ControlPlane;
use crate::simulate::scheduler::occupancy::ClassId;
use crate::simulate::scheduler::{CompiledId, Replica};

/// A ReplicaSet ranks only this many old pods beyond those that it must delete. This keeps a long rollout linear.
const RANKED: usize = 64;

struct ReplicaSet {
    /// Made when it first has a pod to schedule.
    compiled: Option<CompiledId>,
    class_id: ClassId,
    wanted: u64,
    pending: u64,
    running: Vec<OwnPod>,
    unready: u64,
}

impl ReplicaSet {
    fn of(pods: &[OwnPod], class_id: ClassId) -> ReplicaSet {
        let mut running: Vec<OwnPod> = pods.iter().filter(|pod| pod.node.is_some()).copied().collect();
        running.sort_by_key(|pod| !pod.ready);
        let unready = running.iter().filter(|pod| !pod.ready).count() as u64;
        ReplicaSet {
            compiled: None,
            class_id,
            wanted: pods.len() as u64,
            pending: (pods.len() - running.len()) as u64,
            running,
            unready,
        }
    }

    fn existing(&self) -> u64 {
        self.running.len() as u64 + self.pending
    }

    fn available(&self) -> u64 {
        self.running.len() as u64 - self.unready
    }
}

struct Deployment<'r, 'a> {
    plane: &'r mut ControlPlane<'a>,
    goal: &'r Goal<'r>,
    /// The new one, then from the oldest to the newest.
    sets: Vec<ReplicaSet>,
    /// How many of the workload's pods each node has. Empty when nothing will be deleted.
    crowding: Vec<u32>,
    evictions_seen: usize,
    has_guessed: bool,
    /// An old ReplicaSet was scaled up. Its pods nearly always reach the scheduler before the new ones.
    has_raced: bool,
}

pub fn converge(plane: &mut ControlPlane<'_>, goal: &Goal<'_>, pods: Vec<OwnPod>) -> AtRest {
    let (current, old) = pods.split_at(pods.partition_point(|pod| pod.revision == 0));
    let mut sets =
        vec![ReplicaSet { compiled: Some(goal.pod), unready: 0, ..ReplicaSet::of(current, plane.class_id(goal.pod)) }];
    // Pods of the new template that are still starting will be ready.
    sets[0].running.iter_mut().for_each(|pod| pod.ready = true);
    sets.extend(old.chunk_by(|a, b| a.revision == b.revision).map(|pods| ReplicaSet::of(pods, pods[0].class_id)));
    let mut crowding = vec![0; if pods.is_empty() { 0 } else { plane.cluster.nodes.len() }];
    pods.iter().filter_map(|pod| pod.node).for_each(|node| crowding[node] += 1);

    let evictions_seen = plane.scheduler.evicted().len();
    let mut deployment =
        Deployment { plane, goal, sets, crowding, evictions_seen, has_guessed: false, has_raced: false };
    let was_tight = match goal.strategy.deployment_leeway(goal.replicas) {
        Some(leeway) => deployment.roll(leeway),
        None if let Some(count) = deployment.frozen_at() => {
            return AtRest { stuck: Some(Stuck::Frozen(count)), ..deployment.at_rest(false) };
        }
        None => deployment.recreate(),
    };
    deployment.at_rest(was_tight)
}

impl Deployment<'_, '_> {
    /// After `isScalingEvent` the controller only scales, and `scale` does nothing for several ReplicaSets under Recreate.
    fn frozen_at(&self) -> Option<u64> {
        let catalog = &self.plane.cluster.catalog;
        let mut counts = catalog.revisions(self.goal.workload).filter_map(|set| set.sized_for).peekable();
        // A dump may have no ReplicaSets.
        let assumed = if counts.peek().is_none() { self.goal.former_replicas } else { None };
        let has_several = self.sets.iter().filter(|set| set.wanted > 0).count() > 1;
        counts.chain(assumed).find(|count| has_several && *count != self.goal.replicas)
    }

    /// Mirrors `rolloutRecreate`.
    fn recreate(&mut self) -> bool {
        (1..self.sets.len()).for_each(|at| self.resize(at, 0));
        self.resize(0, self.goal.replicas);
        // A pod that preempts one of its namespace frees quota for the next.
        let mut before = None;
        while before.replace(self.state()) != Some(self.state()) {
            self.start_pods(0, u64::MAX);
        }
        false
    }

    /// Mirrors `rolloutRolling`. Returns whether a new pod ever waited for an old one to go.
    fn roll(&mut self, leeway: Leeway) -> bool {
        let replicas = self.goal.replicas;
        let mut was_tight =
            self.sets.len() > 1 && self.sets[0].available() < replicas && !self.plane.scheduler.has_room(self.goal.pod);
        self.scale(leeway);
        self.has_raced = self.sets[1..].iter().any(|set| set.existing() < set.wanted);
        loop {
            let before = self.state();
            // An old ReplicaSet has a head start, but makes its first pod alone.
            for at in 1..self.sets.len() {
                let is_growing = self.sets[at].existing() < self.sets[at].wanted || self.sets[at].pending > 0;
                let most = if is_growing { self.batch() } else { 0 };
                self.start_pods(at, most);
            }
            let room = (replicas + leeway.surge).saturating_sub(self.total());
            self.resize(0, (self.sets[0].wanted + room).min(replicas));
            if self.sets.len() > 1 && self.plane.wins_race() {
                was_tight |= self.retire_old(leeway);
            }
            let most = self.batch();
            self.start_pods(0, most);
            was_tight |= self.retire_old(leeway);
            if self.state() == before || self.plane.work.is_spent() {
                return was_tight;
            }
        }
    }

    /// How many pods the scheduler binds before a controller acts again.
    fn batch(&mut self) -> u64 {
        if self.sets.len() > 1 && self.plane.wins_race() { 1 } else { u64::MAX }
    }

    fn state(&self) -> (u64, u64, u64) {
        (self.plane.moves, self.sets[0].wanted, self.total())
    }

    fn total(&self) -> u64 {
        self.sets.iter().map(|set| set.wanted).sum()
    }

    /// Mirrors `scale`. A change of the replica count reaches the ReplicaSets that have pods before any rollout step does.
    fn scale(&mut self, leeway: Leeway) {
        let (replicas, total) = (self.goal.replicas, self.total());
        let mut active: Vec<usize> = (0..self.sets.len()).filter(|at| self.sets[*at].wanted > 0).collect();
        if let [only] = active[..] {
            return self.resize(only, replicas);
        }
        let Some(former) = self.goal.former_replicas.filter(|former| *former != replicas) else { return };
        let allowed = if replicas == 0 { 0 } else { replicas + leeway.surge };
        let formerly_allowed =
            (former + self.goal.strategy.deployment_leeway(former).map_or(0, |was| was.surge)).max(total);
        active.sort_by_key(|at| self.sets[*at].wanted);
        let mut left = allowed;
        for (rank, at) in active.iter().enumerate() {
            let share = (self.sets[*at].wanted as f64 * allowed as f64 / formerly_allowed as f64).round() as u64;
            let share = if rank + 1 == active.len() { left } else { share.min(left) };
            left -= share;
            self.resize(*at, share);
        }
    }

    /// Mirrors `reconcileOldReplicaSets`. Returns whether new pods needed that room.
    fn retire_old(&mut self, leeway: Leeway) -> bool {
        let must_stay = self.goal.replicas - leeway.unavailable;
        let new_unavailable = self.sets[0].wanted - self.sets[0].available();
        let mut allowance = self.total().saturating_sub(must_stay + new_unavailable);
        if allowance == 0 || self.total() == self.sets[0].wanted {
            return false;
        }
        let is_tight = self.sets[0].available() < self.goal.replicas && !self.plane.scheduler.has_room(self.goal.pod);
        for at in 1..self.sets.len() {
            let unhealthy = (self.sets[at].wanted - self.sets[at].available()).min(allowance);
            allowance -= unhealthy;
            self.resize(at, self.sets[at].wanted - unhealthy);
        }
        let mut surplus = self.sets.iter().map(ReplicaSet::available).sum::<u64>().saturating_sub(must_stay);
        // New pods become ready one by one, so the scheduler can get a turn between two deletions.
        if self.plane.wins_race() {
            surplus = surplus.min(1);
        }
        for at in 1..self.sets.len() {
            let fewer = self.sets[at].wanted.min(surplus);
            surplus -= fewer;
            self.resize(at, self.sets[at].wanted - fewer);
        }
        is_tight
    }

    /// Mirrors `getPodsToDelete`. Pending pods go first, then unready ones, then those that share a node with the most others.
    fn resize(&mut self, at: usize, wanted: u64) {
        let (set, plane) = (&mut self.sets[at], &mut *self.plane);
        set.wanted = wanted;
        let dropped = set.existing().saturating_sub(wanted).min(set.pending);
        set.pending -= dropped;
        plane.delete_pending(set.class_id, dropped);

        let kept = set.running.len().min(wanted as usize);
        let first_ranked = kept.saturating_sub(RANKED);
        if kept > 0 && kept < set.running.len() && !self.crowding.is_empty() {
            let ranked = &mut set.running[first_ranked..];
            plane.work.spend(ranked.len() / 4);
            plane.shuffle(ranked);
            ranked.sort_by_key(|pod| (!pod.ready, pod.node.map(|node| self.crowding[node])));
        }
        for pod in set.running.drain(kept..) {
            set.unready -= u64::from(!pod.ready);
            if let Some(count) = pod.node.and_then(|node| self.crowding.get_mut(node)) {
                *count -= 1;
            }
            plane.delete(pod.class_id, pod.node);
        }
    }

    /// Creates the set's missing pods, and schedules up to `most`.
    fn start_pods(&mut self, at: usize, most: u64) {
        let (set, plane) = (&mut self.sets[at], &mut *self.plane);
        if set.running.len() as u64 == set.wanted {
            return;
        }
        if set.compiled.is_none() {
            // A guess at the template may lack the rule that keeps its pods Pending, so it must not schedule them.
            let old = (self.goal.old_pod)(plane.class(set.class_id)).filter(|old| !old.is_guess || set.pending == 0);
            self.has_guessed |= old.as_ref().is_some_and(|old| old.is_guess);
            set.compiled = old.map(|old| plane.scheduler.compile(old.pod, plane.neighbours(self.goal.pod)));
        }
        let Some(compiled) = set.compiled else { return };
        set.pending += plane.create(compiled, set.wanted - set.existing());
        for _ in 0..set.pending.min(most) {
            let Some(node) = plane.schedule(compiled, Replica::default()) else { break };
            set.pending -= 1;
            set.running.push(OwnPod::started(plane.class_id(compiled), node));
            if let Some(count) = self.crowding.get_mut(node) {
                *count += 1;
            }
        }
        self.forget_evicted();
    }

    /// New pods of a higher priority can preempt the workload's own old ones.
    fn forget_evicted(&mut self) {
        for &(class_id, node) in &self.plane.scheduler.evicted()[self.evictions_seen..] {
            for set in &mut self.sets {
                if let Some(at) = set.running.iter().position(|pod| pod.class_id == class_id && pod.node == Some(node))
                {
                    set.unready -= u64::from(!set.running.remove(at).ready);
                    self.crowding[node] -= 1;
                }
            }
        }
        self.evictions_seen = self.plane.scheduler.evicted().len();
    }

    /// Mirrors InterPodAffinity's `isSchedulableAfterPodChange`. A deletion wakes a Pending pod
    /// only if that pod's own anti-affinity terms all select the deleted one.
    fn sleeps_through_deletions(&self) -> bool {
        let (neighbours, new) = (self.plane.neighbours(self.goal.pod), &self.plane.pod(self.goal.pod).class);
        let own_terms = &new.footprint.anti_affinity.required;
        self.sets[1..].iter().map(|set| self.plane.class(set.class_id)).any(|old| {
            let repels =
                old.footprint.anti_affinity.required.iter().any(|term| neighbours.is_selected_by(term, old, new));
            let selected = own_terms.iter().filter(|term| neighbours.selects(term, old)).count();
            (repels || selected > 0) && (own_terms.is_empty() || selected < own_terms.len())
        })
    }

    fn at_rest(mut self, was_tight: bool) -> AtRest {
        let (replicas, placed) = (self.goal.replicas, self.sets[0].running.len() as u64);
        let is_refused = self.sets[0].pending == 0 && self.sets[0].existing() < self.sets[0].wanted;
        let stuck = (placed < replicas).then(|| if is_refused { Stuck::Refused } else { Stuck::NoNode(String::new()) });
        // An old pod holds its room while it terminates, and a new one that could preempt does not wait for that.
        let may_evict = was_tight && stuck.is_none() && self.plane.scheduler.can_preempt(self.goal.pod);
        let is_estimate = self.has_guessed || may_evict || self.has_raced && stuck.is_some();
        AtRest {
            waits_for_retry: was_tight && stuck.is_none() && self.sleeps_through_deletions(),
            old_running: self.sets[1..].iter().map(|set| set.running.len() as u64).sum(),
            pods: std::mem::take(&mut self.sets[0].running),
            replicas,
            placed,
            stuck,
            was_tight,
            is_estimate,
            ..AtRest::default()
        }
    }
}
