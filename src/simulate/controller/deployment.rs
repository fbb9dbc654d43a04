//! The Deployment and ReplicaSet controllers: surge, unavailability, and which old pod goes first.

use crate::model::workload::strategy::Leeway;
use crate::simulate::controller::{Goal, OwnPod, Progress, Stuck};
use crate::simulate::scheduler::occupancy::ClassId;
use crate::simulate::scheduler::{CompiledId, NodeChoice, Replica, Scheduler};

/// How many more old pods than it must delete a ReplicaSet ranks. This keeps a long rollout linear.
const RANKED: usize = 64;

struct ReplicaSet {
    /// Made when it first has a pod to schedule.
    plan: Option<CompiledId>,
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
            plan: None,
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
    scheduler: &'r mut Scheduler<'a>,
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

pub fn converge(scheduler: &mut Scheduler<'_>, goal: &Goal<'_>, pods: Vec<OwnPod>) -> Progress {
    let (current, old) = pods.split_at(pods.partition_point(|pod| pod.revision == 0));
    let mut sets = vec![ReplicaSet {
        plan: Some(goal.plan),
        unready: 0,
        ..ReplicaSet::of(current, scheduler.compiled[goal.plan].class_id)
    }];
    // Pods of the new template that are still starting will be ready.
    sets[0].running.iter_mut().for_each(|pod| pod.ready = true);
    sets.extend(old.chunk_by(|a, b| a.revision == b.revision).map(|pods| ReplicaSet::of(pods, pods[0].class_id)));
    let mut crowding = vec![0; if pods.is_empty() { 0 } else { scheduler.neighbours.cluster.nodes.len() }];
    pods.iter().filter_map(|pod| pod.node).for_each(|node| crowding[node] += 1);

    let evictions_seen = scheduler.evicted.len();
    let mut deployment =
        Deployment { scheduler, goal, sets, crowding, evictions_seen, has_guessed: false, has_raced: false };
    let was_tight = match goal.strategy.deployment_leeway(goal.replicas) {
        Some(leeway) => deployment.roll(leeway),
        None if let Some(count) = deployment.frozen_at() => {
            return Progress { stuck: Some(Stuck::Frozen(count)), ..deployment.into_progress(false) };
        }
        None => deployment.recreate(),
    };
    deployment.into_progress(was_tight)
}

impl Deployment<'_, '_> {
    /// The controller shares a new count among several ReplicaSets before all else, but only in a rolling update.
    fn frozen_at(&self) -> Option<u64> {
        let catalog = &self.scheduler.neighbours.cluster.catalog;
        let mut counts = catalog.revisions(self.goal.workload).filter_map(|set| set.sized_for).peekable();
        // A snapshot file may have no ReplicaSets.
        let assumed = self.goal.former_replicas.filter(|_| counts.peek().is_none());
        let has_several = self.sets.iter().filter(|set| set.wanted > 0).count() > 1;
        counts.chain(assumed).find(|count| has_several && *count != self.goal.replicas)
    }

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

    /// Returns whether a new pod ever waited for an old one to go.
    fn roll(&mut self, leeway: Leeway) -> bool {
        let replicas = self.goal.replicas;
        let mut was_tight = self.sets.len() > 1 && self.sets[0].available() < replicas && !self.has_room_for_new();
        self.scale(leeway);
        self.has_raced = self.sets[1..].iter().any(|set| set.existing() < set.wanted);
        loop {
            let before = self.state();
            // The controllers, the scheduler and the kubelets race; a trial draws who wins.
            let is_trial = self.scheduler.choice != NodeChoice::Next && self.sets.len() > 1;
            let batch = |random: &mut fastrand::Rng| if is_trial && random.bool() { 1 } else { u64::MAX };
            // An old ReplicaSet has a head start, but makes its first pod alone.
            for at in 1..self.sets.len() {
                let is_growing = self.sets[at].existing() < self.sets[at].wanted || self.sets[at].pending > 0;
                let most = if is_growing { batch(&mut self.scheduler.random) } else { 0 };
                self.start_pods(at, most);
            }
            let room = (replicas + leeway.surge).saturating_sub(self.total());
            self.resize(0, (self.sets[0].wanted + room).min(replicas));
            if is_trial && self.scheduler.random.bool() {
                was_tight |= self.retire_old(leeway);
            }
            let most = batch(&mut self.scheduler.random);
            self.start_pods(0, most);
            was_tight |= self.retire_old(leeway);
            if self.state() == before || self.scheduler.work.is_spent() {
                return was_tight;
            }
        }
    }

    fn state(&self) -> (u64, u64, u64) {
        (self.scheduler.moves, self.sets[0].wanted, self.total())
    }

    fn total(&self) -> u64 {
        self.sets.iter().map(|set| set.wanted).sum()
    }

    /// A change of the replica count reaches the ReplicaSets that have pods before any rollout step does.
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

    /// Scales old ReplicaSets down as far as availability allows. Returns whether new pods needed that room.
    fn retire_old(&mut self, leeway: Leeway) -> bool {
        let must_stay = self.goal.replicas - leeway.unavailable;
        let new_unavailable = self.sets[0].wanted - self.sets[0].available();
        let mut allowance = self.total().saturating_sub(must_stay + new_unavailable);
        if allowance == 0 || self.total() == self.sets[0].wanted {
            return false;
        }
        let is_tight = self.sets[0].available() < self.goal.replicas && !self.has_room_for_new();
        for at in 1..self.sets.len() {
            let unhealthy = (self.sets[at].wanted - self.sets[at].available()).min(allowance);
            allowance -= unhealthy;
            self.resize(at, self.sets[at].wanted - unhealthy);
        }
        let mut surplus = self.sets.iter().map(ReplicaSet::available).sum::<u64>().saturating_sub(must_stay);
        // New pods become ready one by one, so the scheduler can get a turn between two deletions.
        if self.scheduler.choice != NodeChoice::Next && self.scheduler.random.bool() {
            surplus = surplus.min(1);
        }
        for at in 1..self.sets.len() {
            let fewer = self.sets[at].wanted.min(surplus);
            surplus -= fewer;
            self.resize(at, self.sets[at].wanted - fewer);
        }
        is_tight
    }

    fn has_room_for_new(&mut self) -> bool {
        let (plan, scheduler) = (self.goal.plan, &mut *self.scheduler);
        let start = scheduler.compiled[plan].cursor;
        scheduler
            .pre_filter(plan, Replica::default())
            .is_ok_and(|needs| !scheduler.feasible(plan, &needs, start, 1).is_empty())
    }

    /// Pending pods go first, then unready ones, then those that share a node with the most others.
    fn resize(&mut self, at: usize, wanted: u64) {
        let (set, scheduler) = (&mut self.sets[at], &mut *self.scheduler);
        set.wanted = wanted;
        let dropped = set.existing().saturating_sub(wanted).min(set.pending);
        set.pending -= dropped;
        scheduler.quota.give_back(scheduler.occupancy.class(set.class_id), dropped);

        let kept = set.running.len().min(wanted as usize);
        let first_ranked = kept.saturating_sub(RANKED);
        if kept > 0 && kept < set.running.len() && !self.crowding.is_empty() {
            let ranked = &mut set.running[first_ranked..];
            scheduler.work.spend(ranked.len() / 4);
            if scheduler.choice != NodeChoice::Next {
                scheduler.random.shuffle(ranked);
            }
            ranked.sort_by_key(|pod| (!pod.ready, pod.node.map(|node| self.crowding[node])));
        }
        for pod in set.running.drain(kept..) {
            set.unready -= u64::from(!pod.ready);
            pod.node.and_then(|node| self.crowding.get_mut(node)).into_iter().for_each(|count| *count -= 1);
            scheduler.delete(pod.class_id, pod.node);
        }
    }

    /// Creates the set's missing pods, and schedules up to `most`.
    fn start_pods(&mut self, at: usize, most: u64) {
        let (set, scheduler) = (&mut self.sets[at], &mut *self.scheduler);
        if set.running.len() as u64 == set.wanted {
            return;
        }
        if set.plan.is_none() {
            // What keeps its pods Pending may be the very rule that a guess lacks.
            let old = (self.goal.old_pod)(scheduler, set.class_id).filter(|old| !old.is_guess || set.pending == 0);
            self.has_guessed |= old.as_ref().is_some_and(|old| old.is_guess);
            set.plan = old.map(|old| scheduler.plan(old.pod));
        }
        let Some(plan) = set.plan else { return };
        set.pending += scheduler.create(plan, set.wanted - set.existing());
        for _ in 0..set.pending.min(most) {
            let Some(node) = scheduler.schedule(plan, Replica::default()) else { break };
            set.pending -= 1;
            set.running.push(OwnPod::started(scheduler, plan, node));
            self.crowding.get_mut(node).into_iter().for_each(|count| *count += 1);
        }
        self.forget_evicted();
    }

    /// New pods of a higher priority can preempt the workload's own old ones.
    fn forget_evicted(&mut self) {
        for &(class_id, node) in &self.scheduler.evicted[self.evictions_seen..] {
            for set in &mut self.sets {
                if let Some(at) = set.running.iter().position(|pod| pod.class_id == class_id && pod.node == Some(node))
                {
                    set.unready -= u64::from(!set.running.remove(at).ready);
                    self.crowding[node] -= 1;
                }
            }
        }
        self.evictions_seen = self.scheduler.evicted.len();
    }

    /// A deletion wakes a Pending pod only if that pod's own anti-affinity terms all select the deleted one.
    fn sleeps_through_deletions(&self) -> bool {
        let (neighbours, new) = (self.scheduler.neighbours, &self.scheduler.compiled[self.goal.plan].pod.class);
        let own_terms = &new.footprint.anti_affinity.required;
        self.sets[1..].iter().map(|set| self.scheduler.occupancy.class(set.class_id)).any(|old| {
            let repels =
                old.footprint.anti_affinity.required.iter().any(|term| neighbours.is_selected_by(term, old, new));
            let selected = own_terms.iter().filter(|term| neighbours.selects(term, old)).count();
            (repels || selected > 0) && (own_terms.is_empty() || selected < own_terms.len())
        })
    }

    fn into_progress(mut self, was_tight: bool) -> Progress {
        let (replicas, placed) = (self.goal.replicas, self.sets[0].running.len() as u64);
        let is_refused = self.sets[0].pending == 0 && self.sets[0].existing() < self.sets[0].wanted;
        let stuck = (placed < replicas).then(|| if is_refused { Stuck::Refused } else { Stuck::NoNode(String::new()) });
        // An old pod holds its room while it terminates, and a new one that could preempt does not wait for that.
        let may_evict = was_tight && stuck.is_none() && self.scheduler.can_preempt(self.goal.plan);
        let is_estimate = self.has_guessed || may_evict || self.has_raced && stuck.is_some();
        Progress {
            waits_for_retry: was_tight && stuck.is_none() && self.sleeps_through_deletions(),
            old_running: self.sets[1..].iter().map(|set| set.running.len() as u64).sum(),
            pods: std::mem::take(&mut self.sets[0].running),
            replicas,
            placed,
            stuck,
            was_tight,
            is_estimate,
            ..Progress::default()
        }
    }
}
