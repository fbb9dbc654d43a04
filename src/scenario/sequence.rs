//! Decides manifests one after another, so that their workloads compete for the cluster's room.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::decision::{Context, Decision, Origin, Request, decide};
use crate::json::Invalid;
use crate::model::kind::Kind;
use crate::model::object::Key;
use crate::model::pod::{Pod, PodId};
use crate::model::workload::Workload;
use crate::model::workload::rules::Field;
use crate::notes::Note;
use crate::policy::{NamespacePolicy, Settings};
use crate::snapshot::{Changes, Snapshot};

/// The decision for one manifest, on the cluster as the earlier manifests left it.
pub struct Turn {
    /// As the API server would get it, merged with the stored object.
    pub workload: Workload,
    pub is_update: bool,
    pub decision: Decision,
    /// How many nodes the cluster had by then.
    pub nodes: usize,
}

/// Gives a turn for each manifest, in their order.
///
/// They are applied in that order too, except that a workload waits for those that it may have affinity to, as its
/// pods would.
pub fn apply(manifests: &[&Workload], cluster: &Snapshot, settings: &Settings) -> Result<Vec<Turn>, Invalid> {
    let last_of: BTreeMap<Key, usize> = manifests.iter().enumerate().map(|(at, given)| (Key::of(given), at)).collect();
    let mut existing_pods = existing_pods(manifests, cluster);
    let (mut cluster, mut turns) = (cluster.clone(), BTreeMap::new());
    let (mut queue, mut may_wait) = (Vec::from_iter(0..manifests.len()), true);
    while !queue.is_empty() {
        let decided_before = turns.len();
        for at in std::mem::take(&mut queue) {
            let given = manifests[at];
            // A bare Pod that exists already must not compete with itself, and stays where it is.
            let existing = existing_pods.get(&PodId::of(&given.meta.namespace, &given.meta.name));
            let stays = given.kind == Kind::Pod && existing.is_some();
            let pods_removed = if stays { Vec::from_iter(existing.cloned()) } else { Vec::new() };
            let others = cluster.with(&Changes { pods_removed, ..Changes::default() });
            let turn = Turn::of(given, &others, settings)?;
            if may_wait && turn.lacks_partners() {
                queue.push(at);
                continue;
            }
            let is_replaced_later = !given.meta.name.is_empty() && last_of[&Key::of(given)] != at;
            if let Some(layout) = &turn.decision.layout
                && turn.runs_now()
                && !is_replaced_later
                && !stays
            {
                cluster = cluster.with(&layout.changes);
                for pod in &layout.changes.pods_removed {
                    existing_pods.remove(&pod.id);
                }
            }
            turns.insert(at, turn);
        }
        may_wait = turns.len() > decided_before;
    }
    Ok(turns.into_values().collect())
}

/// The bare Pods among the manifests that the cluster has.
fn existing_pods(manifests: &[&Workload], cluster: &Snapshot) -> HashMap<PodId, Pod> {
    let bare = manifests.iter().filter(|given| given.kind == Kind::Pod);
    let named: HashSet<PodId> = bare.map(|pod| PodId::of(&pod.meta.namespace, &pod.meta.name)).collect();
    if named.is_empty() {
        return HashMap::new();
    }
    cluster.pods_where(|member| named.contains(&member.id)).into_iter().map(|pod| (pod.id, pod)).collect()
}

impl Turn {
    fn of(given: &Workload, cluster: &Snapshot, settings: &Settings) -> Result<Turn, Invalid> {
        let stored = cluster.catalog.workload(given.kind, &given.meta.namespace, &given.meta.name);
        let stored = stored.map(|stored| stored.open()).transpose()?;
        let workload = stored.as_ref().map_or_else(|| given.clone(), |stored| given.clone().applied_over(stored));
        let namespace_policy = NamespacePolicy::named(&workload.meta.namespace, cluster, settings);
        let context = Context { with_layout: true, ..Context::new(&namespace_policy, Some(cluster), settings) };
        let mut decision =
            decide(&Request { workload: &workload, stored: stored.as_ref(), origin: Origin::Manifest }, &context);
        if decision.starts_rollout && stored.as_ref().is_some_and(Workload::is_fixed_job) {
            // This is no denial, since another webhook may make the two templates alike.
            decision.notes.push(Note::FixedJobTemplate);
        }
        Ok(Turn { is_update: stored.is_some(), workload, decision, nodes: cluster.nodes.len() })
    }

    fn lacks_partners(&self) -> bool {
        let wants_partners =
            [&self.workload.rules, &self.decision.rules].iter().any(|rules| !rules[Field::RequiredAffinity].is_empty());
        wants_partners && (self.decision.assessment.does_not_fit() || !self.decision.relaxed.is_empty())
    }

    fn runs_now(&self) -> bool {
        let is_held = self.workload.shape().waits_for_schedule || self.workload.controls.suspend || self.is_paused();
        self.decision.denial.is_none() && !is_held
    }

    /// Its rollout waits for `kubectl rollout resume`.
    pub fn is_paused(&self) -> bool {
        self.workload.controls.paused && self.decision.assessment.is_rollout
    }

    pub fn is_trouble(&self) -> bool {
        self.decision.denial.is_some() || self.decision.assessment.does_not_fit()
    }
}
