//! Preemption: making room on one node by evicting pods of lower priority.

use std::cmp::Reverse;
use std::ops::Range;

use super::filter::room;
use super::occupancy::ClassId;
use super::volume_binder::VolumeNeeds;
use super::{CompiledId, NodeChoice, Scheduler};
use crate::snapshot::NodeId;

/// How many nodes `calculateNumCandidates` compares in all but the largest clusters.
const CANDIDATES: usize = 100;

impl Scheduler<'_> {
    /// Whether the pod may preempt, and the cluster has any pod that it outranks.
    pub fn can_preempt(&self, id: CompiledId) -> bool {
        let (pod, lowest) = (&self.compiled[id].pod, self.cluster.pods.lowest_priority());
        pod.spec.preemption_policy != "Never" && lowest.is_some_and(|lowest| lowest < pod.class.footprint.priority)
    }

    /// Evicts the victims on one of `nodes`, and returns that node.
    pub(super) fn preempt(&mut self, id: CompiledId, needs: &VolumeNeeds<'_>, nodes: Range<NodeId>) -> Option<NodeId> {
        if !self.can_preempt(id) {
            return None;
        }
        let priority = self.compiled[id].pod.class.footprint.priority;
        let wanted = if matches!(self.choice, NodeChoice::Scored(_)) { CANDIDATES } else { 1 };
        let start =
            if self.choice == NodeChoice::Next { nodes.start } else { self.random.usize(nodes.start..=nodes.end) };
        let mut candidates = Vec::new();
        // Eviction seldom lifts a rule, so when any node will do, those that only lack room come first.
        let passes: &[Option<bool>] = if wanted == 1 { &[Some(false), Some(true)] } else { &[None] };
        for (ruled_out, node) in
            passes.iter().flat_map(|pass| (start..nodes.end).chain(nodes.start..start).map(move |node| (pass, node)))
        {
            if candidates.len() == wanted || self.work.is_spent() {
                break;
            }
            let current = &self.compiled[id];
            if current.is_ever_possible(node)
                && !current.beyond_preemption.contains(node)
                && ruled_out.is_none_or(|ruled_out| ruled_out == current.is_ruled_out(node))
            {
                candidates.extend(self.victims_on(id, node, needs, priority).map(|victims| (node, victims)));
            }
        }
        // This mirrors `pickOneNodeForPreemption`.
        let (node, victims) = candidates.into_iter().min_by_key(|(_, victims)| {
            let priorities = || victims.iter().map(|victim| self.priority_of(*victim));
            // The offset makes each further victim cost more than any difference in priority.
            (
                priorities().max(),
                priorities().map(|priority| i64::from(priority) + (1 << 31)).sum::<i64>(),
                victims.len(),
            )
        })?;
        for victim in victims {
            self.shift(victim, node, -1);
            self.evicted.push((victim, node));
        }
        Some(node)
    }

    fn priority_of(&self, class_id: ClassId) -> i32 {
        self.occupancy.class(class_id).footprint.priority
    }

    /// Mirrors `SelectVictimsOnNode`: all pods of lower priority go, then each comes back if it can.
    fn victims_on(
        &mut self,
        id: CompiledId,
        node: NodeId,
        needs: &VolumeNeeds<'_>,
        priority: i32,
    ) -> Option<Vec<ClassId>> {
        let residents = &self.cluster.load(node).residents;
        self.work.spend(1 + residents.len());
        let lower = residents.iter().filter(|resident| resident.footprint.priority < priority);
        let mut lower: Vec<ClassId> = lower.map(|resident| self.occupancy.class_id(resident)).collect();
        for (class_id, count) in
            self.occupancy.changes_on(node).filter(|(class_id, _)| self.priority_of(*class_id) < priority)
        {
            let present = lower.iter().filter(|other| **other == class_id).count() as i64 + count;
            lower.retain(|other| *other != class_id);
            lower.extend((0..present).map(|_| class_id));
        }
        // Pods of equal priority are sorted by size and labels, so that the order of a list changes no answer.
        lower.sort_by_key(|class_id| {
            let class = self.occupancy.class(*class_id);
            (Reverse(class.footprint.priority), class.footprint.scored, &class.namespace, &class.labels)
        });

        lower.iter().for_each(|class_id| self.shift(*class_id, node, -1));
        let helps = !lower.is_empty() && self.passes(id, node, needs);
        let has_room = room::fits(&self.compiled[id].pod.class.footprint, node, &self.occupancy);
        self.compiled[id].beyond_preemption.set(node, lower.is_empty() || !has_room);
        lower.retain(|class_id| {
            self.shift(*class_id, node, 1);
            let is_victim = helps && !self.passes(id, node, needs);
            if is_victim {
                self.shift(*class_id, node, -1);
            }
            is_victim
        });
        lower.iter().for_each(|class_id| self.shift(*class_id, node, 1));
        helps.then_some(lower)
    }
}
