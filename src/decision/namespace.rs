//! A write to a Namespace: refuses a bad annotation, and says what a good one will do to the workloads there.

use super::{Context, Decision, as_warnings, at_restart};
use crate::model::namespace::Namespace;
use crate::policy::{Mode, Policy, Problem, misplaced_labels};
use crate::simulate::Verdict;
use crate::text::{counted, printable};

const MOST_PREVIEWED: usize = 500;
const MOST_NAMED: usize = 5;

/// The denial, and the warnings. Of `context`, only the cluster, the settings and the budget count.
pub fn review_namespace(
    new: &Namespace,
    old: Option<&Namespace>,
    context: &Context<'_>,
) -> (Option<String>, Vec<String>) {
    let (policy, former) = (Policy::of(new, context.settings), old.and_then(|old| Policy::of(old, context.settings)));
    // One that is already stored must not stand in the way of mending another.
    let is_stored = |problem: &&Problem| {
        former.as_ref().is_some_and(|former| former.problems.contains(problem))
            && old.is_some_and(|old| old.annotations.get(&problem.key) == new.annotations.get(&problem.key))
    };
    let (stored, written): (Vec<&Problem>, Vec<&Problem>) =
        policy.iter().flat_map(|policy| &policy.problems).partition(is_stored);
    if !written.is_empty() {
        let lines: Vec<String> = written.iter().take(MOST_NAMED).map(ToString::to_string).collect();
        return (Some(printable(&lines.join("; ")).into_owned()), Vec::new());
    }
    let mut warnings: Vec<String> = stored.iter().map(ToString::to_string).collect();
    warnings.extend(misplaced_labels(new));
    if let Some(old) = old.filter(|_| policy != former) {
        let before = Context { namespace: old, policy: former.as_ref(), ..*context };
        warnings.extend(preview(&before, &Context { namespace: new, policy: policy.as_ref(), ..*context }));
    }
    (None, as_warnings(warnings))
}

fn preview(before: &Context<'_>, after: &Context<'_>) -> Vec<String> {
    let Some(cluster) = after.cluster else { return Vec::new() };
    let all: Vec<_> = cluster
        .catalog
        .workloads(Some(&after.namespace.name))
        .filter(|stored| stored.kind != crate::model::kind::Kind::Job)
        .collect();
    let seen = all.len().min(MOST_PREVIEWED);
    let budget = after.budget / (2 * seen.max(1)) as u64;
    let (mut changing, mut breaking) = (0, Vec::new());
    for workload in all[..seen].iter().filter_map(|stored| stored.open().ok()) {
        let (was, will) = (
            at_restart(&workload, &Context { budget, ..*before }),
            at_restart(&workload, &Context { budget, ..*after }),
        );
        if was.rules == will.rules {
            continue;
        }
        changing += 1;
        let placed = |decision: &Decision| {
            decision
                .assessment
                .as_ref()
                .filter(|one| one.verdict != Verdict::Unknown)
                .map(|one| (one.placed, one.replicas))
        };
        if let (Some((before, _)), Some((placed, replicas))) = (placed(&was), placed(&will))
            && placed < before.min(replicas)
        {
            breaking.push(format!(
                "{}/{} ({placed} of {replicas})",
                workload.kind.name().to_ascii_lowercase(),
                workload.name()
            ));
        }
    }
    let mut warnings = Vec::new();
    if changing > 0 {
        let of = if seen < all.len() {
            format!("the first {}", counted(seen, "workload"))
        } else {
            counted(seen, "workload")
        };
        let how = if after.policy.is_none_or(|policy| matches!(policy.mode, Mode::Off | Mode::Warn)) {
            "lose Berth's changes"
        } else {
            "change"
        };
        warnings.push(format!("{changing} of {of} would {how} at the next rollout. Nothing restarts now."));
    }
    if !breaking.is_empty() {
        let more = if breaking.len() > MOST_NAMED { ", and more" } else { "" };
        let named = breaking[..breaking.len().min(MOST_NAMED)].join(", ");
        warnings.push(format!("{} would stop fitting: {named}{more}.", counted(breaking.len(), "workload")));
    }
    warnings
}
