//! A real control plane on loopback, with Berth installed in it. Tests start from [`Cluster`].
//! Other targets include this module by path, so it refers to nothing outside itself but `crate::objects`.

#![allow(dead_code, unused_imports, reason = "each target that includes the harness uses a part of it")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a broken harness fails the test")]

mod api;
mod berth;
mod cluster;
mod control_plane;
mod kubelet;
mod pods;
mod process;
mod proxy;
mod wait;

pub use api::{Api, Response, items, path_of};
pub use berth::{Berth, BerthOptions, Replica};
pub use cluster::Cluster;
pub use control_plane::{ADMIN_TOKEN, API_PORT, ControlPlane, ETCD_PORT, Helm, Options, SCHEDULER_PORT};
pub use pods::{Pod, Pods};
pub use process::{Output, Process, run};
pub use wait::{wait_for, wait_until};
