//! Tests that need no cluster.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

mod cli;
#[path = "../objects/mod.rs"]
mod objects;
mod webhook;
