//! The decision function on hand-made clusters: what is stored, what is said, and what is refused.
#![allow(clippy::unwrap_used, clippy::panic)]

mod annotations;
mod explanations;
mod findings;
mod injection;
mod layering;
mod marks;
#[path = "../objects/mod.rs"]
mod objects;
mod relaxing;
mod stage;
mod updates;
