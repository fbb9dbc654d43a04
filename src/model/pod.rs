//! What the cache keeps of a Pod.

pub mod affinity;
mod class;
pub mod footprint;
pub mod spec;
pub mod validate;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

pub use class::PodClass;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::labels::Labels;
use crate::model::meta::{Condition, OwnerReference};
use crate::model::pod::footprint::{ContainerStatus, Footprint, Resize};
use crate::model::pod::spec::PodSpec;
use crate::model::version::Version;
use crate::model::workload::owner::Owner;

/// A keyed hash of a pod's namespace and name, which takes a tenth of their room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(u64);

impl PodId {
    /// For a pod that a simulation has started. A snapshot gives it an id of its own.
    pub const UNNAMED: PodId = PodId(0);

    pub fn numbered(cohort: u32, member: u32) -> PodId {
        PodId(u64::from(cohort) << 32 | u64::from(member))
    }

    pub fn of(namespace: &str, name: &str) -> PodId {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        PodId(KEY.hash_one((namespace, name)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub id: PodId,
    pub class: Arc<PodClass>,
    /// Where it is bound, or nominated while it waits. Empty if neither.
    pub node: Text,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// Not bound. The time is when the scheduler first refused it, in Unix seconds.
    Waiting {
        unschedulable_since: Option<u32>,
    },
    Unready,
    Ready,
}

impl Pod {
    /// A pod that a simulation has started on `node`.
    pub fn started(class: Arc<PodClass>, node: &str) -> Pod {
        Pod { id: PodId::UNNAMED, class, node: node.into(), state: State::Ready }
    }
}

impl State {
    pub fn is_bound(self) -> bool {
        matches!(self, State::Unready | State::Ready)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, expecting = "a Pod")]
pub struct WirePod {
    pub metadata: PodMeta,
    spec: PodSpec,
    status: PodStatus,
}

/// Leaves out annotations and managed fields, which are most of a Pod's bytes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodMeta {
    pub name: Text,
    pub namespace: Text,
    labels: Labels,
    deletion_timestamp: Option<Text>,
    owner_references: Vec<OwnerReference>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Text,
    nominated_node_name: Text,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

const READY: &str = "Ready";
const SCHEDULED: &str = "PodScheduled";
const RESIZE_PENDING: &str = "PodResizePending";

impl WirePod {
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn redact(&mut self) {
        self.status
            .conditions
            .retain(|condition| [READY, SCHEDULED, RESIZE_PENDING].contains(&condition.kind.as_str()));
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    fn state(&self) -> State {
        if self.spec.node_name.is_empty() {
            let refusal = self.condition(SCHEDULED).filter(|condition| condition.reason == "Unschedulable");
            let since = refusal.and_then(|refusal| refusal.last_transition_time.as_ref()?.parse::<Timestamp>().ok());
            return State::Waiting { unschedulable_since: since.and_then(|time| time.as_second().try_into().ok()) };
        }
        let ready = self.condition(READY).map_or(self.status.phase != "Pending", |ready| ready.status == "True");
        if ready { State::Ready } else { State::Unready }
    }

    pub fn into_record(self, version: Version) -> Pod {
        let sidecars = self.status.init_container_statuses.iter().filter(|status| {
            self.spec.init_containers.iter().any(|container| container.is_sidecar() && container.name == status.name)
        });
        let resize = Resize {
            statuses: self.status.container_statuses.iter().chain(sidecars).collect(),
            infeasible: self.condition(RESIZE_PENDING).is_some_and(|condition| condition.reason == "Infeasible"),
        };
        let (footprint, state) = (Footprint::of(&self.spec, &resize, version), self.state());
        let PodMeta { name, namespace, labels, deletion_timestamp, owner_references } = self.metadata;
        Pod {
            id: PodId::of(&namespace, &name),
            class: Arc::new(PodClass {
                namespace,
                labels,
                owner: Owner::among(&owner_references),
                claims: self.spec.claim_names().cloned().collect(),
                terminating: deletion_timestamp.is_some(),
                footprint: Arc::new(footprint),
            }),
            node: if state.is_bound() { self.spec.node_name } else { self.status.nominated_node_name },
            state,
        }
    }
}
