//! Berth: a placement webhook for Kubernetes that proves its result can be scheduled.

pub mod admission;
pub mod cli;
pub mod cluster;
pub mod decision;
pub mod json;
pub mod metrics;
pub mod model;
pub mod notes;
pub mod policy;
pub mod rewrite;
pub mod scenario;
pub mod server;
pub mod simulate;
pub mod snapshot;
pub mod text;
pub mod tls;
pub mod yaml;
