//! The shared vocabulary: the few facts Berth keeps about each Kubernetes object, and how to read them.

pub mod affinity;
pub mod applied;
pub mod classes;
pub mod digest;
pub mod footprint;
pub mod json;
pub mod kind;
pub mod labels;
pub mod limits;
pub mod meta;
pub mod node;
pub mod object;
pub mod pod;
pub mod pod_spec;
pub mod quantity;
pub mod resources;
pub mod rules;
pub mod selector;
pub mod selector_syntax;
pub mod storage;
pub mod stored;
pub mod strategy;
pub mod taint;
pub mod validate;
pub mod version;
pub mod wording;
pub mod workload;
pub mod yaml;

/// A name, key or value. Most are short enough to need no allocation.
pub type Text = compact_str::CompactString;
