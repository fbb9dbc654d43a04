//! From the author's placement rules to Berth's. `model::applied` leads back again.

mod draft;
mod edit;
mod inject;
mod marking;
mod pin;
mod relaxation;
mod self_term;

pub use draft::{Draft, Rewritten};
pub use edit::{Edit, Pin};
pub use inject::Target;
pub use pin::{escaped_pin, repinned, with_recorded_pins};
pub use relaxation::Relaxation;
