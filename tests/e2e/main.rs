//! Berth behind a real API server, judged by where the real scheduler puts the pods.
//! Run with `cargo test --test e2e`, once `scripts/tools` has installed the control plane.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

mod fixtures;
mod harness;
#[path = "../objects/mod.rs"]
mod objects;
mod other_webhook;

mod baseline;
mod clients;
mod commands;
mod day_two_commands;
mod differential;
mod encodings;
mod faults;
mod install;
mod kinds;
mod modes;
mod outage;
mod placement;
mod policy_changes;
mod record;
mod relaxing;
mod repair;
mod revert;
mod rollouts;
mod scaling;
mod strict;
mod walk;
