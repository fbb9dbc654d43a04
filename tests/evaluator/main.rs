//! The pure core against recorded and hand-made clusters. Nothing here needs a control plane.
#![allow(clippy::unwrap_used, clippy::panic)]

mod autoscalers;
mod conformance;
mod draw;
mod edge_cases;
#[path = "../objects/mod.rs"]
mod objects;
mod properties;
mod scenarios;
mod world;
