//! The DaemonSet pods that a new node would run.

use std::sync::Arc;

use super::group::Template;
use crate::model::kind::Kind;
use crate::model::pod::PodClass;
use crate::model::pod::footprint::Footprint;
use crate::model::workload::Workload;
use crate::simulate::controller::daemon_set::daemon_nodes;
use crate::simulate::controller::own_pods::PROPOSED;
use crate::simulate::{PendingPod, WorkLimit};
use crate::snapshot::{NodeIndex, Snapshot};

pub struct DaemonSets {
    all: Vec<(Workload, Arc<PodClass>)>,
    /// The snapshot may have their pods without the DaemonSets themselves.
    pub may_be_more: bool,
}

impl DaemonSets {
    pub fn of(cluster: &Snapshot, work: &WorkLimit) -> DaemonSets {
        let kinds = || Kind::workloads().filter(|kind| kind.is_per_node());
        let stored = kinds().flat_map(|kind| cluster.catalog.workloads_of_kind(kind, None));
        let with_pod = |daemon_set: Workload| {
            work.spend(2000);
            // A running pod shows what admission adds to the template.
            let running = cluster.cohorts_of(&daemon_set).into_iter().find(|cohort| !cohort.class.terminating);
            let class = match running {
                Some(cohort) => cohort.class.clone(),
                None => PendingPod::of(&daemon_set, &daemon_set.pod, PROPOSED, cluster).ok()?.class,
            };
            Some((daemon_set, class))
        };
        DaemonSets {
            all: stored.filter_map(|stored| stored.open().ok()).filter_map(with_pod).collect(),
            may_be_more: kinds().any(|kind| cluster.catalog.may_lack(kind)),
        }
    }

    /// Adds to each template the DaemonSets that would run there. `nodes` has the templates' nodes, in their order.
    ///
    /// Where `is_certain` cannot tell from a DaemonSet's node rules that it must run, its pod takes no room.
    pub fn add_to(&self, templates: &mut [&mut Template], nodes: &NodeIndex, is_certain: impl Fn(&Workload) -> bool) {
        for (daemon_set, class) in &self.all {
            for node in daemon_nodes(&daemon_set.pod, nodes).ones() {
                let daemons = &mut templates[node].daemons;
                if daemons.iter().any(|known| daemon_set.owns(known)) {
                    continue;
                }
                if is_certain(daemon_set) {
                    daemons.push(class.clone());
                } else {
                    daemons
                        .push(Arc::new(PodClass { footprint: Arc::<Footprint>::default(), ..PodClass::clone(class) }));
                }
            }
        }
    }
}
