//! What Berth tells its users. A message is a value with a stable code, and its English stands only in this module.

mod denial;
mod edit;
mod finding;
mod node_groups;
mod note;
mod relaxed;
mod remedy;
mod scheduler;
mod shortfall;
mod unknown;
mod violation;

pub use denial::Denial;
pub use finding::Finding;
pub use note::{Note, RolloutCause, prose, warnings};
pub use remedy::{Contradiction, OldPodsCure, Permission, Remedy};
pub use scheduler::reasons_of;
pub use shortfall::Shortfall;
pub use violation::{PatchFault, Violation};
