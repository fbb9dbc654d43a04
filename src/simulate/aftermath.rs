//! What a run leaves changed in the cluster, for judging one workload after another.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::Text;
use crate::model::labels::POD_INDEX;
use crate::model::node::Node;
use crate::model::pod::{Pod, PodClass};
use crate::model::selector::LabelSelector;
use crate::model::storage::PersistentVolume;
use crate::simulate::run::Run;
use crate::snapshot::{Member, NodeId, Scope, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Aftermath {
    /// The pods that their controller deleted, or that were preempted.
    pub gone: Vec<Pod>,
    /// Each new pod with its node: those of older templates too, and the DaemonSet pods of new nodes.
    pub started: Vec<(Arc<PodClass>, Text)>,
    /// Each is now reserved for a claim.
    pub volumes: Vec<PersistentVolume>,
    /// Those that elastic pools added.
    pub nodes: Vec<Node>,
}

impl Aftermath {
    /// `today` is the cluster before any pool grew.
    pub(in crate::simulate) fn of(run: &Run<'_>, today: &Snapshot) -> Aftermath {
        let (scheduler, cluster) = (&run.scheduler, run.scheduler.neighbours.cluster);
        let mut aftermath = Aftermath { volumes: scheduler.storage.reserved_volumes(), ..Aftermath::default() };
        let mut ordinals = HashMap::<_, Vec<u64>>::default();
        for pod in &run.progress.pods {
            ordinals.entry((pod.class_id, pod.node)).or_default().extend(pod.ordinal);
        }
        let mut added = BTreeSet::new();
        for (class_id, node, count) in scheduler.occupancy.changes() {
            let (class, name) = (scheduler.occupancy.class(class_id), &cluster.nodes[node].name);
            for _ in 0..count {
                let ordinal = ordinals.get_mut(&(class_id, Some(node))).and_then(Vec::pop);
                aftermath.started.push((numbered(class, ordinal), name.clone()));
            }
            if count < 0 {
                aftermath.gone.extend(pods_like(class, node, cluster).into_iter().take(count.unsigned_abs() as usize));
            }
            added.extend(today.nodes.named(name).is_none().then_some(node));
        }
        for node in added {
            let name = &cluster.nodes[node].name;
            aftermath.started.extend(cluster.daemons_on(node).into_iter().map(|daemon| (daemon, name.clone())));
            aftermath.nodes.push(cluster.nodes[node].clone());
        }
        aftermath
    }
}

fn numbered(class: &Arc<PodClass>, ordinal: Option<u64>) -> Arc<PodClass> {
    let with = |ordinal: u64| PodClass {
        labels: class.labels.with(POD_INDEX, &ordinal.to_string()),
        ..PodClass::clone(class)
    };
    ordinal.map_or_else(|| class.clone(), |ordinal| Arc::new(with(ordinal)))
}

fn pods_like(class: &Arc<PodClass>, node: NodeId, cluster: &Snapshot) -> Vec<Pod> {
    let alike = LabelSelector { match_labels: class.labels.clone(), ..LabelSelector::default() };
    let cohorts = cluster.pods.selected(&alike, Scope::Namespace(&class.namespace));
    let members = cohorts.iter().filter(|cohort| cohort.class == *class).flat_map(|cohort| &cohort.members);
    let name = &cluster.nodes[node].name;
    let pod = |member: &Member| Pod { id: member.id, class: class.clone(), node: name.clone(), state: member.state };
    members.filter(|member| cluster.node_of(member) == Some(node)).map(pod).collect()
}
