//! The shape of the scheduler's filters. Related ones share a file, and `compiled.rs` lists them in order.
//!
//! Each is compiled once into sets of nodes, and kept current as pods move.

pub mod exclusive_claims;
pub mod inter_pod;
pub mod node;
pub mod room;
pub mod spread;
pub mod volumes;

use super::occupancy::{ClassId, Occupancy};
use crate::model::Text;
use crate::model::pod::PodClass;
use crate::model::taint::Taint;
use crate::simulate::{PendingPod, Unknown};
use crate::snapshot::{NodeId, NodeSet};

/// Why a node cannot take a pod, in the order of the scheduler's checks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    NotNamed,
    Cordoned,
    NodeName,
    Taint(Taint),
    NodeAffinity,
    Ports,
    TooManyPods,
    Insufficient(Text),
    ExclusiveClaim,
    VolumeAffinity,
    NoVolume,
    VolumeZone,
    MissingSpreadLabel,
    Spread,
    PodAffinity,
    AntiAffinity,
    ExistingAntiAffinity,
}

/// The scheduler turns the pod down before it looks at any node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// Each node term names two different nodes.
    NamesConflict,
    ClaimNotFound(Text),
    ClaimLost {
        claim: Text,
        volume: Text,
    },
    ClaimBeingDeleted(Text),
    VolumeNotFound(Text),
    UnboundImmediateClaim,
    /// The scheduler raises this one later, in scoring.
    UnparsablePreference,
    /// The snapshot lacks the objects that would tell.
    Unknown(Unknown),
}

/// The nodes whose bits make one machine word.
pub const BLOCK: usize = usize::BITS as usize;

/// What a filter may look at while one pod is being scheduled.
pub struct Cycle<'c> {
    pub pod: &'c PendingPod,
    pub occupancy: &'c Occupancy<'c>,
    /// Each reason that the pod's claims give, with the nodes that it refuses.
    pub refused_by_volumes: &'c [(Reason, NodeSet)],
}

/// `count` pods of one class came to a node, or left it.
pub struct Move<'m> {
    pub class_id: ClassId,
    pub class: &'m PodClass,
    pub node: NodeId,
    pub count: i64,
}

/// A Filter plugin. Its constructor is its PreFilter, and runs once for all replicas.
pub trait Filter {
    /// The plugin's AddPod and RemovePod.
    fn on_move(&mut self, _pod: &PendingPod, _moved: &Move<'_>) {}

    /// The nodes of one block that it is known to refuse.
    fn blocked_in_block(&self, block: usize, cycle: &Cycle<'_>) -> usize;

    /// A check that is too expensive to keep current. It is made only on a node that no filter blocks.
    fn confirms(&mut self, _node: NodeId, _cycle: &Cycle<'_>) -> bool {
        true
    }

    /// Adds its reasons for refusing the node, if it has any.
    fn blame(&self, node: NodeId, cycle: &Cycle<'_>, reasons: &mut Vec<Reason>);
}

/// What each class of pod counts towards in one filter. It is worked out when that class first moves.
#[derive(Default)]
pub struct ByClass(Vec<Option<Vec<usize>>>);

impl ByClass {
    /// The class is known to count towards nothing.
    pub fn ignores(&self, class_id: ClassId) -> bool {
        matches!(self.0.get(class_id), Some(Some(counting)) if counting.is_empty())
    }

    pub fn get_or_insert_with(&mut self, class_id: ClassId, work_out: impl FnOnce() -> Vec<usize>) -> &[usize] {
        if self.0.len() <= class_id {
            self.0.resize(class_id + 1, None);
        }
        self.0[class_id].get_or_insert_with(work_out)
    }
}
