//! The evaluator: what the API server, the scheduler, the controllers and the node autoscalers will do with a template.
//!
//! It has no I/O, clock or async, and its random choices are seeded, so equal inputs give equal verdicts.

mod api_server;
mod assessment;
mod autoscaler;
mod changes;
mod control_plane;
mod controller;
mod evaluator;
mod layout;
mod outcome;
mod pending_pod;
mod proposal;
mod replay;
mod run;
mod scheduler;
mod trials;
mod unknown;
mod work;

pub use api_server::refusal::{Bound, PodRefusal};
pub use assessment::{Assessment, Fit, NewNodes, Rollout, Verdict};
pub use autoscaler::group::{Doubt, GroupKind, GroupName, NODES, NoGrowth, Sign};
pub use autoscaler::karpenter::preferences_stop_scale_up;
pub use evaluator::Evaluator;
pub use layout::Layout;
pub use outcome::{Obstacle, Outcome};
pub use pending_pod::PendingPod;
pub use proposal::{LiveWorkload, Proposal, Revision};
#[doc(hidden)]
pub use replay::Replay;
pub use scheduler::filter::node::eligible_nodes;
pub use scheduler::filter::{Reason, Rejection};
pub use scheduler::neighbours::Neighbours;
pub use scheduler::refusals::Refusals;
pub use unknown::Unknown;
pub use work::WorkLimit;
