//! The StatefulSet controller: pods by ordinal, each with its own claims, replaced one at a time from the highest.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::simulate::controller::{Goal, OwnPod, Progress, Stuck};
use crate::simulate::scheduler::occupancy::ClassId;
use crate::simulate::scheduler::{CompiledId, NodeChoice, Replica, Scheduler};

struct StatefulSet<'r, 'a> {
    scheduler: &'r mut Scheduler<'a>,
    goal: &'r Goal<'r>,
    /// The ordinals from the partition up, which get the new template.
    updated: Range<u64>,
    running: BTreeMap<u64, OwnPod>,
    pending: BTreeMap<u64, OwnPod>,
    /// A pod of the template that those below the partition are made from.
    former: Option<OwnPod>,
    /// By revision, made when one first has a pod to schedule.
    old_plans: BTreeMap<usize, CompiledId>,
    /// The revisions whose compiled are guesses.
    guessed: Vec<usize>,
    /// The Pending old pod that an ordered set waits for.
    behind: Option<u64>,
    refused_plan: Option<CompiledId>,
    was_tight: bool,
}

pub fn converge(scheduler: &mut Scheduler<'_>, goal: &Goal<'_>, existing: Vec<OwnPod>) -> Progress {
    let first = u64::from(goal.workload.controls.ordinals.start.unwrap_or(0));
    let ordinals = first..first + goal.replicas;
    let mut set = StatefulSet {
        scheduler,
        goal,
        updated: first + u64::from(goal.strategy.rolling_update.partition.unwrap_or(0))..ordinals.end,
        running: BTreeMap::new(),
        pending: BTreeMap::new(),
        former: existing.iter().min_by_key(|pod| pod.ordinal).copied(),
        old_plans: BTreeMap::new(),
        guessed: Vec::new(),
        behind: None,
        refused_plan: None,
        was_tight: false,
    };
    for (at, pod) in existing.into_iter().enumerate() {
        match pod.ordinal.unwrap_or(first + at as u64) {
            ordinal if !ordinals.contains(&ordinal) || set.has(ordinal) => set.scheduler.delete(pod.class_id, pod.node),
            ordinal if pod.node.is_some() => drop(set.running.insert(ordinal, pod)),
            ordinal => drop(set.pending.insert(ordinal, pod)),
        }
    }
    if set.fill(ordinals) {
        set.roll();
    }
    set.into_progress()
}

impl StatefulSet<'_, '_> {
    fn name_of(&self, ordinal: u64) -> String {
        format!("{}-{ordinal}", self.goal.workload.name())
    }

    fn has(&self, ordinal: u64) -> bool {
        self.running.contains_key(&ordinal) || self.pending.contains_key(&ordinal)
    }

    fn has_claims(&self, ordinal: u64) -> bool {
        let (workload, catalog) = (self.goal.workload, &self.scheduler.neighbours.cluster.catalog);
        workload.controls.volume_claim_templates.iter().any(|template| {
            let name = format!("{}-{}", template.metadata.name, self.name_of(ordinal));
            catalog.get::<crate::model::storage::Claim>(&workload.meta.namespace, &name).is_some()
        })
    }

    /// Gives each ordinal a pod. Returns whether the controller gets on to replacing old ones.
    fn fill(&mut self, ordinals: Range<u64>) -> bool {
        let is_ordered = self.goal.workload.is_ordered();
        let mut next = ordinals.start;
        while next < ordinals.end {
            let ordinal = next;
            next += 1;
            if self.running.contains_key(&ordinal) {
                continue;
            }
            let is_held = self.is_held_by_unknown_rules(ordinal);
            if !self.has(ordinal) && !self.create(ordinal) {
                return false;
            }
            let mut runs = !is_held && self.schedule(ordinal);
            // In order, the controller waits for this pod for ever. What follows is what deleting it brings.
            if !runs && is_ordered && self.is_outdated(ordinal) {
                self.behind = self.behind.or(Some(ordinal));
                runs = self.replace(ordinal);
            }
            if !runs && (is_ordered || self.scheduler.work.is_spent()) {
                return false;
            } else if !runs {
                next = self.next_unlike(ordinal).unwrap_or(ordinals.end);
            }
        }
        true
    }

    /// A later pod can only fare better if it exists, has claims of its own, or has another template.
    fn next_unlike(&self, ordinal: u64) -> Option<u64> {
        let next = ordinal + 1;
        let existing = [&self.running, &self.pending].map(|pods| pods.range(next..).next().map(|(at, _)| *at));
        let others = [
            (self.is_outdated(ordinal) || self.has_claims(next)).then_some(next),
            Some(self.updated.start).filter(|start| *start >= next),
        ];
        existing.into_iter().chain(others).flatten().min()
    }

    /// While nothing has moved, a Pending pod stays so, whatever a guess at its template says.
    fn is_held_by_unknown_rules(&mut self, ordinal: u64) -> bool {
        let Some(pod) = self.pending.get(&ordinal).copied() else { return false };
        self.plan_of(pod.revision, pod.class_id);
        self.scheduler.moves == 0 && self.guessed.contains(&pod.revision)
    }

    fn roll(&mut self) {
        for ordinal in self.updated.clone().rev() {
            let runs =
                if self.is_outdated(ordinal) { self.replace(ordinal) } else { self.running.contains_key(&ordinal) };
            if !runs || self.goal.workload.is_ordered() && !self.pending.is_empty() {
                return;
            }
        }
    }

    fn is_outdated(&self, ordinal: u64) -> bool {
        let pod = self.running.get(&ordinal).or(self.pending.get(&ordinal));
        self.updated.contains(&ordinal) && pod.is_some_and(|pod| pod.revision > 0)
    }

    /// Returns whether the pod that takes its place runs.
    fn replace(&mut self, ordinal: u64) -> bool {
        let Some(old) = self.running.remove(&ordinal).or_else(|| self.pending.remove(&ordinal)) else { return false };
        self.scheduler.delete(old.class_id, old.node);
        // Pending pods race the new one for the freed room, and have a head start.
        let is_first = old.node.is_none() || self.scheduler.choice != NodeChoice::Next && self.scheduler.random.bool();
        if !is_first {
            self.retry_pending();
        }
        if self.create(ordinal) && self.schedule(ordinal) && old.node.is_some() {
            self.retry_pending();
        }
        self.running.contains_key(&ordinal)
    }

    fn retry_pending(&mut self) {
        for ordinal in Vec::from_iter(self.pending.keys().copied()) {
            self.schedule(ordinal);
        }
    }

    /// Returns whether the API server lets it through.
    fn create(&mut self, ordinal: u64) -> bool {
        let former = self.former.filter(|_| ordinal < self.updated.start);
        let plan = former.map_or(self.goal.plan, |pod| self.plan_of(pod.revision, pod.class_id));
        let is_created = self.scheduler.create(plan, 1) == 1;
        if is_created {
            let (class_id, revision) = (self.scheduler.compiled[plan].class_id, former.map_or(0, |pod| pod.revision));
            self.pending
                .insert(ordinal, OwnPod { class_id, node: None, ready: true, revision, ordinal: Some(ordinal) });
        } else {
            self.refused_plan = Some(plan);
        }
        is_created
    }

    fn plan_of(&mut self, revision: usize, like: ClassId) -> CompiledId {
        let (goal, scheduler) = (self.goal, &mut *self.scheduler);
        if revision == 0 {
            return goal.plan;
        }
        *self.old_plans.entry(revision).or_insert_with(|| {
            let Some(old) = (goal.old_pod)(scheduler, like) else { return goal.plan };
            self.guessed.extend(old.is_guess.then_some(revision));
            scheduler.plan(old.pod)
        })
    }

    /// Returns whether the Pending pod of that ordinal found a node.
    fn schedule(&mut self, ordinal: u64) -> bool {
        // A pod of a higher priority can preempt the set's own old ones, which the controller then makes anew.
        let mut evicted = Vec::new();
        let runs = self.bind(ordinal, &mut evicted);
        while let Some(ordinal) = evicted.pop() {
            if self.create(ordinal) {
                self.bind(ordinal, &mut evicted);
            }
        }
        runs
    }

    fn bind(&mut self, ordinal: u64, evicted: &mut Vec<u64>) -> bool {
        let Some(pod) = self.pending.get(&ordinal).copied() else { return false };
        let (plan, name) = (self.plan_of(pod.revision, pod.class_id), self.name_of(ordinal));
        let member = Replica { claim_templates: &self.goal.workload.controls.volume_claim_templates, name: &name };
        let evictions = self.scheduler.evicted.len();
        let Some(node) = self.scheduler.schedule(plan, member) else {
            self.was_tight = true;
            return false;
        };
        for (victim, _) in &self.scheduler.evicted[evictions..] {
            self.scheduler.work.spend(self.running.len() / 8);
            let is_victim = |_: &u64, pod: &mut OwnPod| (pod.class_id, pod.node) == (*victim, Some(node));
            evicted.extend(self.running.extract_if(.., is_victim).next().map(|(ordinal, _)| ordinal));
        }
        self.pending.remove(&ordinal);
        self.running.insert(ordinal, OwnPod { revision: pod.revision, ..OwnPod::started(self.scheduler, plan, node) });
        true
    }

    fn into_progress(self) -> Progress {
        // Pods below the partition keep their template by design, so they count as placed.
        let is_done = |(ordinal, _): &(&u64, &OwnPod)| !self.is_outdated(**ordinal);
        let done = self.running.iter().filter(is_done);
        let pods: Vec<OwnPod> = done.map(|(ordinal, pod)| OwnPod { ordinal: Some(*ordinal), ..*pod }).collect();
        let waiting = self.pending.iter().find(is_done);
        let stuck = match waiting {
            Some((ordinal, _)) => Some(Stuck::NoNode(self.name_of(*ordinal))),
            None if (pods.len() as u64) < self.goal.replicas => Some(Stuck::Refused),
            None => self.behind.map(|ordinal| Stuck::Behind(self.name_of(ordinal))),
        };
        Progress {
            replicas: self.goal.replicas,
            placed: pods.len() as u64,
            old_running: (self.running.len() - pods.len()) as u64,
            stuck_plan: waiting.map_or(self.refused_plan, |(_, pod)| self.old_plans.get(&pod.revision).copied()),
            was_tight: self.was_tight,
            is_estimate: !self.guessed.is_empty() && self.scheduler.moves > 0,
            pods,
            stuck,
            ..Progress::default()
        }
    }
}
