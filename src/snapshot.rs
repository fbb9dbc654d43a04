//! An immutable, indexed view of a cluster. Successive snapshots share all that did not change.

mod builder;
mod catalog;
mod changes;
mod coverage;
mod nodes;
mod pods;
mod topology;

use std::sync::Arc;

pub use builder::Builder;
pub use catalog::Catalog;
pub use changes::Changes;
pub use coverage::Coverage;
pub use nodes::{NodeId, NodeIndex, NodeSet};
pub use pods::{Cohort, Load, Member, PodIndex, Scope};
pub use topology::Topology;

use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::JOB_NAME;
use crate::model::pod::{Pod, PodClass};
use crate::model::selector::LabelSelector;
use crate::model::version::Version;
use crate::model::workload::Workload;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub version: Version,
    /// When it was current, in Unix seconds. A plain dump does not say.
    pub taken_at: Option<i64>,
    /// A what-if has taken nodes away, which the autoscalers' own counts still include.
    pub has_lost_nodes: bool,
    pub nodes: Arc<NodeIndex>,
    pub pods: PodIndex,
    pub catalog: Catalog,
    /// The nodes that pods name and the cluster lacks. One that is added gets those pods.
    missing_nodes: imbl::OrdMap<Text, nodes::Slot>,
}

impl Snapshot {
    pub fn load(&self, node: NodeId) -> &Load {
        self.pods.load(self.nodes.slot(node))
    }

    /// The node that a pod is bound to, unless that node is gone.
    pub fn node_of(&self, member: &Member) -> Option<NodeId> {
        if member.state.is_bound() { self.nodes.in_slot(member.slot?) } else { None }
    }

    /// The node of each of the cohort's pods that occupies one.
    pub fn nodes_of<'a>(&'a self, cohort: &'a Cohort) -> impl Iterator<Item = NodeId> + 'a {
        cohort.members.iter().filter_map(|member| self.node_of(member))
    }

    /// Waiting pods that the scheduler has promised a node.
    pub fn nominated(&self) -> impl Iterator<Item = (NodeId, &Arc<PodClass>)> {
        self.pods.nominated().filter_map(|(slot, class)| Some((self.nodes.in_slot(slot)?, class)))
    }

    pub fn count(&self, kind: Kind) -> usize {
        match kind {
            Kind::Node => self.nodes.len(),
            Kind::Pod => self.pods.count(),
            _ => self.catalog.count(kind),
        }
    }

    pub fn pod(&self, cohort: &Cohort, member: &Member) -> Pod {
        let node = member.slot.and_then(|slot| self.nodes.in_slot(slot));
        let node = node.map(|node| self.nodes[node].name.clone()).unwrap_or_default();
        Pod { id: member.id, class: cohort.class.clone(), node, state: member.state }
    }

    /// It looks through every pod.
    pub fn pods_where(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<Pod> {
        let mut pods = Vec::new();
        for cohort in self.pods.cohorts() {
            pods.extend(
                cohort.members.iter().filter(|member| is_wanted(member)).map(|member| self.pod(cohort, member)),
            );
        }
        pods
    }

    /// The pods that a workload has.
    pub fn cohorts_of(&self, workload: &Workload) -> Vec<&Cohort> {
        let by_job_name;
        let selector = if workload.shape().has_fixed_template {
            by_job_name = LabelSelector {
                match_labels: [(JOB_NAME, workload.name())].into_iter().collect(),
                ..Default::default()
            };
            &by_job_name
        } else if let Some(selector) = &workload.controls.selector {
            selector
        } else {
            return Vec::new();
        };
        let mut cohorts = self.pods.selected(selector, Scope::Namespace(&workload.meta.namespace));
        cohorts.retain(|cohort| workload.owns(&cohort.class));
        cohorts
    }

    /// The pods of DaemonSets and the static pods on a node, which a node like it would run too.
    pub fn daemons_on(&self, node: NodeId) -> Vec<Arc<PodClass>> {
        let is_static = |pod: &PodClass| pod.owner.as_ref().is_some_and(|owner| owner.known_kind() == Some(Kind::Node));
        let residents = self.load(node).residents.iter();
        residents.filter(|pod| !pod.terminating && (pod.is_daemon() || is_static(pod))).cloned().collect()
    }
}
