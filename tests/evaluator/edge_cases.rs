//! Corners of Kubernetes' behaviour, a few rows for each. Nodes have 1 CPU and 1Gi.

mod admission;
mod controllers;
mod neighbours;
mod nodes;
mod preemption;
mod resources;
mod volumes;

use berth::simulate::{Fit, Obstacle, Verdict};
use serde_json::Value;

use crate::world::{assess, snapshot_of, whole_snapshot_of};

const OLD: &str = "1.33.4";
const NEW: &str = "1.34.3";

const FITS: &str = "fits";
const NO_CPU: &str = "1 Insufficient cpu";
const NOT_SELECTED: &str = "1 node(s) didn't match Pod's node affinity/selector";
const REPELLED: &str = "1 node(s) didn't satisfy existing pods anti-affinity rules";

/// The verdict in a few words, or how many replicas run and what stops the next.
fn outcome(version: &str, cluster: &[Value], workload: &Value) -> String {
    let (assessment, obstacle) = assess(&whole_snapshot_of(cluster, version), workload);
    let cause = match (obstacle, assessment.verdict()) {
        (None, _) if let Fit::Unknown(why) = &assessment.fit => return format!("unknown: {why}"),
        (None, Verdict::FitsWithPreemption) => return format!("evicts {}", assessment.evictions),
        (None, verdict) => return verdict.name().into(),
        (Some(Obstacle::Nodes(refusals)), _) => {
            refusals.to_string().split_once(": ").unwrap().1.trim_end_matches('.').into()
        }
        (Some(Obstacle::Refused(text)), _) => format!("refused: {text}"),
        (Some(Obstacle::Rejected(text)), _) => text.to_string(),
        (Some(Obstacle::Behind(pod)), _) => return format!("behind {pod}"),
        (Some(Obstacle::Frozen(count)), _) => return format!("frozen at {count}"),
    };
    if assessment.placed == 0 { cause } else { format!("{} run; {cause}", assessment.placed) }
}

/// Each `*` in `expected` stands for any text.
#[track_caller]
fn check_on(version: &str, cluster: &[Value], workload: &Value, expected: &str) {
    let found = outcome(version, cluster, workload);
    let mut parts = expected.split('*');
    let start = found.strip_prefix(parts.next().unwrap());
    let rest = start.and_then(|start| parts.try_fold(start, |rest, part| Some(rest.split_once(part)?.1)));
    assert!(rest.is_some_and(|rest| rest.is_empty() || expected.ends_with('*')), "{version}: {found}\nnot: {expected}");
}

#[track_caller]
fn check(cluster: &[Value], workload: &Value, expected: &str) {
    check_on(OLD, cluster, workload, expected);
    check_on(NEW, cluster, workload, expected);
}
