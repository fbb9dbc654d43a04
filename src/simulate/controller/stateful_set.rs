//! The StatefulSet controller: pods by ordinal, each with its own claims, replaced one at a time from the highest.

use std::collections::BTreeMap;
use std::ops::Range;

use super::goal::{AtRest, Goal, Stuck};
use super::own_pods::OwnPod;
use crate::simulate::control_plane::ControlPlane;
use crate::simulate::scheduler::occupancy::ClassId;
use crate::simulate::scheduler::{CompiledId, Replica};

struct StatefulSet<'r, 'a> {
    plane: &'r mut ControlPlane<'a>,
    goal: &'r Goal<'r>,
    /// The ordinals from the partition up, which get the new template.
    updated: Range<u64>,
    running: BTreeMap<u64, OwnPod>,
    pending: BTreeMap<u64, OwnPod>,
    /// A pod of the template that those below the partition are made from.
    former: Option<OwnPod>,
    /// By revision, made when one first has a pod to schedule.
    old_compiled: BTreeMap<usize, CompiledId>,
    /// The revisions whose templates are guesses.
    guessed: Vec<usize>,
    /// The Pending old pod that an ordered set waits for.
    behind: Option<u64>,
    refused: Option<CompiledId>,
    was_tight: bool,
}

/// Mirrors `updateStatefulSet`.
pub fn converge(plane: &mut ControlPlane<'_>, goal: &Goal<'_>, existing: Vec<OwnPod>) -> AtRest {
    let first = u64::from(goal.workload.controls.ordinals.start.unwrap_or(0));
    let ordinals = first..first + goal.replicas;
    let mut set = StatefulSet {
        plane,
        goal,
        updated: first + u64::from(goal.strategy.rolling_update.partition.unwrap_or(0))..ordinals.end,
        running: BTreeMap::new(),
        pending: BTreeMap::new(),
        former: existing.iter().min_by_key(|pod| pod.ordinal).copied(),
        old_compiled: BTreeMap::new(),
        guessed: Vec::new(),
        behind: None,
        refused: None,
        was_tight: false,
    };
    for (at, pod) in existing.into_iter().enumerate() {
        match pod.ordinal.unwrap_or(first + at as u64) {
            ordinal if !ordinals.contains(&ordinal) || set.has(ordinal) => set.plane.delete(pod.class_id, pod.node),
            ordinal if pod.node.is_some() => drop(set.running.insert(ordinal, pod)),
            ordinal => drop(set.pending.insert(ordinal, pod)),
        }
    }
    if set.fill(ordinals) {
        set.roll();
    }
    set.at_rest()
}

impl StatefulSet<'_, '_> {
    fn name_of(&self, ordinal: u64) -> String {
        format!("{}-{ordinal}", self.goal.workload.name())
    }

    fn has(&self, ordinal: u64) -> bool {
        self.running.contains_key(&ordinal) || self.pending.contains_key(&ordinal)
    }

    fn has_claims(&self, ordinal: u64) -> bool {
        let (workload, catalog) = (self.goal.workload, &self.plane.cluster.catalog);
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
            // With `OrderedReady` the controller waits for this pod for ever. The run goes on as if a user deleted it.
            if !runs && is_ordered && self.is_outdated(ordinal) {
                self.behind = self.behind.or(Some(ordinal));
                runs = self.replace(ordinal);
            }
            if !runs && (is_ordered || self.plane.work.is_spent()) {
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

    /// Whether a Pending pod's template is only a guess. The real scheduler refused it, so it stays Pending until some
    /// pod moves.
    fn is_held_by_unknown_rules(&mut self, ordinal: u64) -> bool {
        let Some(pod) = self.pending.get(&ordinal).copied() else { return false };
        self.compile(pod.revision, pod.class_id);
        self.plane.moves == 0 && self.guessed.contains(&pod.revision)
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
        self.plane.delete(old.class_id, old.node);
        // Pending pods race the new one for the freed room, and have a head start.
        let is_first = old.node.is_none() || self.plane.wins_race();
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
        let former = if ordinal < self.updated.start { self.former } else { None };
        let compiled = former.map_or(self.goal.pod, |pod| self.compile(pod.revision, pod.class_id));
        let is_created = self.plane.create(compiled, 1) == 1;
        if is_created {
            let (class_id, revision) = (self.plane.class_id(compiled), former.map_or(0, |pod| pod.revision));
            self.pending
                .insert(ordinal, OwnPod { class_id, node: None, ready: true, revision, ordinal: Some(ordinal) });
        } else {
            self.refused = Some(compiled);
        }
        is_created
    }

    fn compile(&mut self, revision: usize, like: ClassId) -> CompiledId {
        let (goal, plane) = (self.goal, &mut *self.plane);
        if revision == 0 {
            return goal.pod;
        }
        *self.old_compiled.entry(revision).or_insert_with(|| {
            let Some(old) = (goal.old_pod)(plane.class(like)) else { return goal.pod };
            self.guessed.extend(old.is_guess.then_some(revision));
            plane.scheduler.compile(old.pod, plane.neighbours(goal.pod))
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
        let (compiled, name) = (self.compile(pod.revision, pod.class_id), self.name_of(ordinal));
        let member = Replica { claim_templates: &self.goal.workload.controls.volume_claim_templates, name: &name };
        let evictions = self.plane.scheduler.evicted().len();
        let Some(node) = self.plane.schedule(compiled, member) else {
            self.was_tight = true;
            return false;
        };
        for (victim, _) in &self.plane.scheduler.evicted()[evictions..] {
            self.plane.work.spend(self.running.len() / 8);
            let is_victim = |_: &u64, pod: &mut OwnPod| (pod.class_id, pod.node) == (*victim, Some(node));
            evicted.extend(self.running.extract_if(.., is_victim).next().map(|(ordinal, _)| ordinal));
        }
        self.pending.remove(&ordinal);
        self.running
            .insert(ordinal, OwnPod { revision: pod.revision, ..OwnPod::started(self.plane.class_id(compiled), node) });
        true
    }

    fn at_rest(self) -> AtRest {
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
        AtRest {
            replicas: self.goal.replicas,
            placed: pods.len() as u64,
            old_running: (self.running.len() - pods.len()) as u64,
            stuck_pod: waiting.map_or(self.refused, |(_, pod)| self.old_compiled.get(&pod.revision).copied()),
            was_tight: self.was_tight,
            is_estimate: !self.guessed.is_empty() && self.plane.moves > 0,
            pods,
            stuck,
            ..AtRest::default()
        }
    }
}
