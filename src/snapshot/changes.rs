//! A cluster with changes laid over it: what a run, a what-if or an applied manifest does to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::Snapshot;
use super::nodes::{NodeIndex, Slot};
use super::pods::{COHORT_SIZE, CohortId, Member};
use crate::model::Text;
use crate::model::node::Node;
use crate::model::object::Object;
use crate::model::pod::{Pod, PodClass, PodId};

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// One with the name of an existing node takes its place, and keeps its pods.
    pub nodes_added: Vec<Node>,
    pub nodes_removed: Vec<Text>,
    pub pods_added: Vec<Pod>,
    pub pods_removed: Vec<Pod>,
    /// Objects of any other kind, to add, replace or remove.
    pub objects: Vec<Object>,
}

impl Snapshot {
    /// A fork, which shares all that does not change. Selectors find the added pods like any others.
    #[must_use]
    pub fn with(&self, changes: &Changes) -> Snapshot {
        let mut fork = self.clone();
        if !changes.nodes_added.is_empty() || !changes.nodes_removed.is_empty() {
            fork.change_nodes(changes);
        }
        fork.pods.remove_all(&changes.pods_removed);
        fork.add_pods(&changes.pods_added);
        for Object { key, record } in &changes.objects {
            fork.catalog.set(key.clone(), record.clone());
        }
        fork
    }

    fn change_nodes(&mut self, changes: &Changes) {
        let before = self.nodes.clone();
        let mut changed: BTreeMap<&str, Option<(Arc<Node>, Slot)>> = BTreeMap::new();
        for node in &changes.nodes_added {
            let known =
                before.named(&node.name).map(|id| before.slot(id)).or_else(|| self.missing_nodes.remove(&node.name));
            let slot = known.unwrap_or_else(|| self.pods.add_slot());
            changed.insert(&node.name, Some((Arc::new(node.clone()), slot)));
        }
        changed.extend(changes.nodes_removed.iter().map(|name| (name.as_str(), None)));
        let mut nodes: Vec<(Arc<Node>, Slot)> = before.entries().collect();
        nodes.retain(|(node, _)| !changed.contains_key(node.name.as_str()));
        nodes.extend(changed.into_values().flatten());
        nodes.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        self.nodes = Arc::new(NodeIndex::new(nodes, &NodeIndex::default()));
        self.has_lost_nodes |= !changes.nodes_removed.is_empty();
    }

    fn add_pods(&mut self, pods: &[Pod]) {
        let mut cohorts: HashMap<*const PodClass, CohortId> = HashMap::default();
        for (number, pod) in pods.iter().enumerate() {
            let class = Arc::as_ptr(&pod.class);
            let has_room =
                |id: &CohortId| self.pods.cohort(*id).is_some_and(|cohort| cohort.members.len() < COHORT_SIZE);
            let filling = cohorts.get(&class).copied().filter(has_room);
            let cohort = filling.unwrap_or_else(|| self.pods.open(pod.class.clone(), None));
            cohorts.insert(class, cohort);
            let id = if pod.id == PodId::UNNAMED { PodId::numbered(cohort, number as u32 + 1) } else { pod.id };
            let slot = self.nodes.named(&pod.node).map(|node| self.nodes.slot(node));
            self.pods.join(cohort, Member { id, state: pod.state, slot });
        }
    }
}
