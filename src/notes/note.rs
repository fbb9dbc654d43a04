//! Everything that Berth can warn of.

use std::fmt;

use super::finding::Finding;
use super::relaxed;
use super::shortfall::Shortfall;
use super::violation::{PatchFault, Violation};
use crate::json::Invalid;
use crate::model::Text;
use crate::model::applied::RelaxedRule;
use crate::model::object::Key;
use crate::policy::Problem;
use crate::rewrite::Edit;
use crate::simulate::{Assessment, Unknown};
use crate::text::{WARNING_BYTES, counted, warning_lines};

const MOST_WARNINGS: usize = 12;
const MOST_NAMED: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Unknown(Unknown),
    DoesNotFit(Box<Shortfall>),
    NextRolloutStalls(Box<Shortfall>),
    Evictions {
        pods: usize,
        replicas: u64,
        has_new_nodes: bool,
    },
    WaitsForRetry,
    NoNodeForDaemonSet,
    /// With these rules relaxed, `placed` replicas run.
    Relaxed {
        rules: Vec<RelaxedRule>,
        as_written: Assessment,
        placed: u64,
    },
    /// The same, for a HorizontalPodAutoscaler's maximum.
    RelaxedForMaximum {
        rules: Vec<RelaxedRule>,
        as_written: Assessment,
        placed: u64,
    },
    ShortOfMaximum {
        at_maximum: Assessment,
        restart_helps: bool,
    },
    RaisedMaxUnavailable(u64),
    KeptRelaxed(RelaxedRule),
    RequiredAgain {
        rule: RelaxedRule,
        fits: bool,
    },
    RolloutStarts(RolloutCause),
    LeftUnchanged(PatchFault),
    Unreadable {
        kind: &'static str,
        fault: Invalid,
    },
    Violation(Violation),
    /// A malformed annotation of the object itself.
    BadAnnotation(Problem),
    BadNamespaceAnnotation(Problem),
    WouldEdit(Edit),
    WouldRun {
        placed: u64,
        replicas: u64,
    },
    WarnModeDropsChanges,
    TaintsPolicyInDoubt {
        key: Text,
    },
    FixedJobTemplate,
    /// Of a namespace's `total` workloads, `seen` were looked at.
    WorkloadsWouldChange {
        changing: usize,
        seen: usize,
        total: usize,
        lose_changes: bool,
    },
    WorkloadsWouldBreak(Vec<(Key, Assessment)>),
    OnRestart(Box<Note>),
    DeletePendingPod,
    Finding(Finding),
}

/// Why a write that does not change the author's template starts a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutCause {
    Repair,
    MoreReplicas,
    LostChanges,
}

impl Note {
    /// Programs may rely on this. The wording can change.
    pub fn code(&self) -> &'static str {
        match self {
            Note::Unknown(_) => "unknown",
            Note::DoesNotFit(_) => "does-not-fit",
            Note::NextRolloutStalls(_) => "next-rollout-stalls",
            Note::Evictions { .. } => "evicts-pods",
            Note::WaitsForRetry => "rollout-pauses",
            Note::NoNodeForDaemonSet => "runs-on-no-node",
            Note::Relaxed { .. } => "relaxed",
            Note::RelaxedForMaximum { .. } => "relaxed-for-max-replicas",
            Note::ShortOfMaximum { .. } => "short-of-max-replicas",
            Note::RaisedMaxUnavailable(_) => "raised-max-unavailable",
            Note::KeptRelaxed(_) => "kept-relaxed",
            Note::RequiredAgain { .. } => "required-again",
            Note::RolloutStarts(_) => "rollout-starts",
            Note::LeftUnchanged(_) => "left-unchanged",
            Note::Unreadable { .. } => "unreadable",
            Note::Violation(_) => "violates-pin",
            Note::BadAnnotation(_) | Note::BadNamespaceAnnotation(_) => "bad-annotation",
            Note::WouldEdit(_) | Note::WouldRun { .. } => "would-change",
            Note::WarnModeDropsChanges => "drops-changes",
            Note::TaintsPolicyInDoubt { .. } => "taints-policy-in-doubt",
            Note::FixedJobTemplate => "fixed-job-template",
            Note::WorkloadsWouldChange { .. } => "workloads-would-change",
            Note::WorkloadsWouldBreak(_) => "workloads-would-break",
            Note::OnRestart(_) => "on-restart",
            Note::DeletePendingPod => "delete-pending-pod",
            Note::Finding(finding) => finding.code(),
        }
    }

    /// Its text, cut where a line may end.
    fn parts(&self) -> Vec<String> {
        let sentence = match self {
            Note::DoesNotFit(shortfall) => return shortfall.of_this_write(),
            Note::NextRolloutStalls(shortfall) => return shortfall.of_next_rollout(),
            Note::OnRestart(note) => return note.lines().iter().map(|line| format!("on a restart: {line}")).collect(),
            Note::Unknown(why) => format!("placement is unknown, so nothing was verified: {why}."),
            Note::Evictions { pods, replicas, has_new_nodes } => format!(
                "fits {} preemption: about {} of lower priority will be evicted to run {}.",
                if *has_new_nodes { "with new nodes and" } else { "only with" },
                counted(*pods, "pod"),
                counted(*replicas, "replica")
            ),
            Note::WaitsForRetry => "this rollout can pause for five minutes at a time: the scheduler does not retry a \
                Pending pod when an old pod that repels it goes. Delete the Pending pods to hurry it."
                .into(),
            Note::NoNodeForDaemonSet => {
                "no node takes a pod of this DaemonSet: its selector, affinity and tolerations allow none.".into()
            }
            Note::Relaxed { rules, as_written, placed } => relaxed::for_replicas(rules, as_written, *placed),
            Note::RelaxedForMaximum { rules, as_written, placed } => relaxed::for_maximum(rules, as_written, *placed),
            Note::ShortOfMaximum { at_maximum, restart_helps } => {
                return short_of_maximum(at_maximum, *restart_helps);
            }
            Note::RaisedMaxUnavailable(count) => {
                format!(
                    "this rollout would stall: raised maxUnavailable to {count}, the least with which it completes."
                )
            }
            Note::KeptRelaxed(rule) => {
                format!(
                    "kept {rule} {}, as it was: there is no proof that the required rule fits again.",
                    rule.outcome()
                )
            }
            Note::RequiredAgain { rule, fits: true } => format!("{rule} is required again: there is room for it now."),
            Note::RequiredAgain { rule, fits: false } => format!("{rule} is required again."),
            Note::RolloutStarts(cause) => format!("a rollout starts: {cause}."),
            Note::LeftUnchanged(fault) => format!("left unchanged: {fault}"),
            Note::Unreadable { kind, fault } => {
                crate::text::warning_line(&format!("Berth left this {kind} alone because it cannot read it: {fault}"))
            }
            Note::Violation(violation) => violation.to_string(),
            Note::BadAnnotation(problem) => problem.to_string(),
            Note::BadNamespaceAnnotation(problem) => format!("namespace {problem}"),
            Note::WouldEdit(edit) => format!("warn mode: Berth would have {edit}."),
            Note::WouldRun { placed, replicas } => {
                format!("warn mode: with those changes, {placed} of {replicas} replicas would run.")
            }
            Note::WarnModeDropsChanges => {
                "warn mode: this new template goes without the changes that Berth made earlier.".into()
            }
            Note::TaintsPolicyInDoubt { key } => format!(
                "your spread constraint on {key} takes the place of Berth's, whose nodeTaintsPolicy goes with it. \
                If your chart sets nodeTaintsPolicy: Honor itself, run this upgrade once more."
            ),
            Note::FixedJobTemplate => {
                "the API server refuses a change to a Job's template. Delete the Job first.".into()
            }
            Note::WorkloadsWouldChange { changing, seen, total, lose_changes } => format!(
                "{changing} of {}{} would {} at the next rollout. Nothing restarts now.",
                if seen < total { "the first " } else { "" },
                counted(*seen, "workload"),
                if *lose_changes { "lose Berth's changes" } else { "change" }
            ),
            Note::WorkloadsWouldBreak(workloads) => would_break(workloads),
            Note::DeletePendingPod => "It starts pods in order, so after any change, delete its Pending pod.".into(),
            Note::Finding(finding) => finding.to_string(),
        };
        vec![sentence]
    }

    /// Parts share a line while it has room.
    fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for part in self.parts() {
            match lines.last_mut() {
                Some(line) if line.len() + 1 + part.len() <= WARNING_BYTES => *line = format!("{line} {part}"),
                _ => lines.push(part),
            }
        }
        lines
    }
}

fn short_of_maximum(at_maximum: &Assessment, restart_helps: bool) -> Vec<String> {
    let mut parts = vec![format!("{}.", relaxed::short_of_maximum(at_maximum))];
    parts.extend(super::node_groups::why_none_grows(at_maximum.groups_without_growth()));
    let advice = if restart_helps {
        "Run kubectl rollout restart: Berth then relaxes its rules."
    } else {
        "Lower maxReplicas, or add nodes."
    };
    parts.push(advice.into());
    parts
}

fn would_break(workloads: &[(Key, Assessment)]) -> String {
    let describe = |(key, Assessment { placed, replicas, .. }): &(Key, Assessment)| {
        format!("{}/{} ({placed} of {replicas})", key.kind.name().to_ascii_lowercase(), key.name)
    };
    let named: Vec<String> = workloads.iter().take(MOST_NAMED).map(describe).collect();
    let more = if workloads.len() > MOST_NAMED { ", and more" } else { "" };
    format!("{} would stop fitting: {}{more}.", counted(workloads.len(), "workload"), named.join(", "))
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().join(" "))
    }
}

impl fmt::Display for RolloutCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            RolloutCause::Repair => "its pods were unschedulable, and this repair relaxes its rules",
            RolloutCause::MoreReplicas => "the new replica count does not fit the stored rules",
            RolloutCause::LostChanges => "the stored template had lost Berth's changes and gets them back",
        })
    }
}

/// Distinct printable lines, few and short enough for the API server to pass on whole.
pub fn warnings(notes: &[Note]) -> Vec<String> {
    let mut warnings: Vec<String> = Vec::new();
    for line in notes.iter().flat_map(Note::lines).flat_map(|line| warning_lines(&line)) {
        if warnings.len() == MOST_WARNINGS {
            break;
        }
        if !warnings.contains(&line) {
            warnings.push(line);
        }
    }
    warnings
}

/// The warnings as sentences, for an Event. A warning starts in lower case, to follow "Warning: ".
pub fn prose(notes: &[Note]) -> String {
    let mut sentences = warnings(notes);
    sentences.iter_mut().filter_map(|sentence| sentence.get_mut(..1)).for_each(str::make_ascii_uppercase);
    sentences.join(" ")
}
