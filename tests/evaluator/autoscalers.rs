//! Clusters that add nodes on demand. The numbered tests follow upstream's own, which `docs/autoscalers.md` names.

mod cluster_autoscaler;
mod karpenter;
mod signs;

use berth::decision::Decision;
use berth::policy::Settings;
use serde_json::{Value, json};

use crate::objects::*;
use crate::world::{self, whole_snapshot_of};

const NEW_NODES: &str = "fits-with-new-nodes";
const NO: &str = "does-not-fit";
const UNKNOWN: &str = "unknown";

/// One pod of 1 CPU, which no node made by `full_node` has room for.
fn web() -> Value {
    deployment(1).cpu("1")
}

fn full_node(name: &str) -> Value {
    node(name).allocatable(json!({"cpu": "10m"}))
}

fn selecting(key: &str, value: &str) -> Value {
    web().pod(json!({"nodeSelector": {key: value}}))
}

fn decide_with(settings: &str, cluster: &[Value], manifest: &Value) -> Decision {
    world::decide(&whole_snapshot_of(cluster, "1.34"), &Settings::parse(settings).unwrap(), manifest)
}

#[track_caller]
fn expect(cluster: &[Value], manifest: Value, verdict: &str) -> Decision {
    let decision = decide_with("", cluster, &manifest);
    assert_eq!(decision.assessment.verdict().name(), verdict, "{:#?}", decision.warnings());
    decision
}

trait Told {
    fn says(self, text: &str) -> Self;
    fn places(self, pods: u64) -> Self;
    fn adds(self, group: &str) -> Self;
}

impl Told for Decision {
    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.warnings().join(" ").contains(text), "no {text:?} in {:#?}", self.warnings());
        self
    }

    #[track_caller]
    fn places(self, pods: u64) -> Self {
        assert_eq!(self.assessment.placed, pods, "{:#?}", self.warnings());
        self
    }

    #[track_caller]
    fn adds(self, expected: &str) -> Self {
        assert_eq!(Vec::from_iter(self.assessment.new_nodes().iter().map(ToString::to_string)), [expected]);
        self
    }
}
