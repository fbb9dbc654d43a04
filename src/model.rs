//! The shared vocabulary: the few facts Berth keeps about each Kubernetes object, and how to read them.

pub mod applied;
pub mod classes;
pub mod cluster_autoscaler;
pub mod disruption;
pub mod hpa;
pub mod karpenter;
pub mod kind;
pub mod labels;
pub mod limit_range;
pub mod machine_group;
pub mod meta;
pub mod namespace;
pub mod node;
pub mod object;
pub mod pod;
pub mod quantity;
pub mod quota;
pub mod resources;
pub mod selector;
pub mod selector_syntax;
pub mod service;
pub mod storage;
pub mod taint;
pub mod version;
pub mod workload;

/// A name, key or value. Most are short enough to need no allocation.
pub type Text = compact_str::CompactString;
