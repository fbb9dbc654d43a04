//! The wording of warnings and denials: what happened, why, and what to do.

use super::afresh::Solution;
use super::autoscaler::Sizing;
use super::intent::Intent;
use super::judge::{Judge, Judged};
use super::{Origin, remedy};
use crate::model::applied::RelaxedRule;
use crate::model::labels::{HOSTNAME, REGION, ZONE};
use crate::policy::Relax;
use crate::simulate::{Assessment, Obstacle, Revision, Rollout, Verdict};
use crate::text::{WARNING_BYTES, counted};

pub struct Report {
    /// Its `rollout` is the next one's when this write starts none.
    pub assessment: Assessment,
    pub warnings: Vec<String>,
    /// The whole explanation, if it does not fit for a reason that neither luck nor waiting will remove.
    pub certain_failure: Option<String>,
    /// An earlier ReplicaSet has this template, so this is a rollback by some other tool.
    pub is_earlier_revision: bool,
}

pub fn report(judge: &Judge<'_>, intent: &Intent, mut judged: Judged<'_>) -> Report {
    let mut report = Report {
        assessment: judged.assessment().clone(),
        warnings: Vec::new(),
        certain_failure: None,
        is_earlier_revision: matches!(judged.proposal.revision, Revision::Earlier(_)),
    };
    let Assessment { verdict, replicas, evictions, .. } = report.assessment;
    let pools = report.assessment.pools.join(" or ");
    match verdict {
        Verdict::Fits => {}
        Verdict::Unknown => {
            let reason = report.assessment.unknown.as_deref().unwrap_or_default();
            report.warnings.push(format!("placement is unknown, so nothing was verified: {reason}."));
        }
        Verdict::FitsWithPreemption => report.warnings.push(format!(
            "fits only with preemption: about {} of lower priority will be evicted to run {}.",
            counted(evictions, "pod"),
            counted(replicas, "replica")
        )),
        Verdict::FitsWithNewNodes => report.warnings.push(format!(
            "needs new nodes: some of {} stay Pending until the elastic pool {pools} grows.",
            counted(replicas, "replica")
        )),
        Verdict::DoesNotFit => {
            let obstacle = judged.outcome.obstacle();
            let advice = remedy::advise(judge, intent, &judged, obstacle.as_ref());
            let grown = if pools.is_empty() {
                String::new()
            } else {
                format!("with the elastic pool {pools} at its largest, ")
            };
            let why = obstacle.as_ref().map(describe).unwrap_or_default();
            let what = format!("{grown}{} {why}", headline(judge, &report.assessment));
            if !report.assessment.depends_on_chance && !advice.is_temporary {
                report.certain_failure = Some(format!("{what} {}", advice.text).trim_end().into());
            }
            report.warnings.extend(in_lines(what, advice.text));
        }
    }
    if report.assessment.waits_for_retry {
        report.warnings.push(WAIT.into());
    }
    let workload = judge.workload();
    if workload.kind == crate::model::kind::Kind::DaemonSet && replicas == 0 && verdict == Verdict::Fits {
        report
            .warnings
            .push("no node takes a pod of this DaemonSet: its selector, affinity and tolerations allow none.".into());
    }
    if verdict.fits()
        && !report.assessment.is_rollout
        && !workload.kind.is_batch()
        && judge.request.origin != Origin::Scale
    {
        foresee_next_rollout(judge, judged, &mut report);
    }
    report
}

const WAIT: &str = "this rollout can pause for five minutes at a time: the scheduler does not retry a Pending pod when an old pod \
    that repels it goes. Delete the Pending pods to hurry it.";

fn foresee_next_rollout(judge: &Judge<'_>, judged: Judged<'_>, report: &mut Report) {
    let Some(evaluator) = &judge.evaluator else { return };
    let mut next = evaluator.assess_next_rollout(judged.outcome, &judged.proposal.strategy);
    report.assessment.rollout = next.assessment.rollout;
    if next.assessment.rollout != Rollout::Stalls {
        return;
    }
    match remedy::for_next_rollout(judge, &judged.proposal) {
        remedy::Next::BerthRaisesTheLimit => report.assessment.rollout = Rollout::Completes,
        remedy::Next::Advice(advice) => {
            let will = if next.assessment.depends_on_chance { "may" } else { "will" };
            let why = next.obstacle().as_ref().map(describe).unwrap_or_default();
            report.warnings.extend(in_lines(
                format!("its next rollout {will} stall, with no room for a new pod beside the old ones. {why}"),
                advice,
            ));
        }
    }
}

fn headline(judge: &Judge<'_>, assessment: &Assessment) -> String {
    let Assessment { placed, replicas, .. } = assessment;
    let noun = if judge.workload().kind.is_replicated() { "replicas" } else { "pods" };
    let only = if *placed == 0 { "" } else { "only " };
    let about = if assessment.may_vary && *placed > 0 { "about " } else { "" };
    match (assessment.is_rollout, assessment.depends_on_chance) {
        (true, false) if placed >= replicas => "this rollout will stall.".into(),
        (true, false) => format!("this rollout will stall with {about}{placed} of {replicas} new {noun} running."),
        (true, true) => format!(
            "this rollout may stall with {placed} of {replicas} new {noun} running, depending on the scheduler's random choices."
        ),
        (false, false) => format!("{only}{placed} of {replicas} {noun} fit."),
        (false, true) => {
            format!("{only}{placed} of {replicas} {noun} may fit, depending on the scheduler's random choices.")
        }
    }
}

pub fn describe(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Refused(reason) => format!("The API server will refuse its pods: {reason}."),
        Obstacle::Rejected(reason) => format!("The scheduler will say: {reason}."),
        Obstacle::Frozen(count) => format!(
            "With strategy Recreate, a Deployment freezes if its replica count changes while two revisions have pods. \
            Set replicas to {count} until the rollout ends."
        ),
        Obstacle::Nodes(refusals) => refusals.to_string(),
        Obstacle::Behind(pod) => {
            format!("The StatefulSet waits for its Pending pod {pod}, which has the old template.")
        }
    }
}

/// One warning if both parts fit in it.
fn in_lines(what: String, advice: String) -> Vec<String> {
    match advice.len() {
        0 => vec![what],
        more if what.len() + 1 + more <= WARNING_BYTES => vec![format!("{what} {advice}")],
        _ => vec![what, advice],
    }
}

pub fn made(relaxed: &[RelaxedRule]) -> String {
    relaxed
        .iter()
        .map(|relaxed_rule| format!("made {relaxed_rule} {}", relaxed_rule.outcome()))
        .collect::<Vec<_>>()
        .join(", and ")
}

/// Every relaxation is announced, and so is every rule that returns.
pub fn relaxations(solution: &Solution<'_>) -> Vec<String> {
    let Solution { chosen, strict, for_replicas, sizing, returned } = solution;
    let (now, replicas) = (chosen.judged.assessment(), strict.replicas);
    let mut warnings = Vec::new();
    let result = if now.placed >= replicas {
        format!("All {replicas} now fit.")
    } else {
        format!("{} of {replicas} now fit.", now.placed)
    };
    match for_replicas.as_slice() {
        [] => {}
        [RelaxedRule { rule: Relax::AntiAffinity, topology_key, .. }]
            if !strict.is_rollout && !strict.depends_on_chance && strict.placed > 0 =>
        {
            let domain = match topology_key.as_str() {
                HOSTNAME => "node",
                ZONE => "zone",
                REGION => "region",
                _ => "domain",
            };
            warnings.push(format!(
                "{replicas} replicas, but only {} can take one each: {}. {result}",
                counted(strict.placed, domain),
                made(for_replicas)
            ));
        }
        _ => warnings.push(format!(
            "as written, {} of {replicas} replicas would run: {}. {result}",
            strict.placed,
            made(for_replicas)
        )),
    }
    if let Some(count) = chosen.raised {
        warnings.push(format!(
            "this rollout would stall: raised maxUnavailable to {count}, the least with which it completes."
        ));
    }
    let sized = sizing.as_ref().map_or(&[][..], |sizing| &sizing.relaxed);
    warnings.extend(sizing.as_ref().map(Sizing::warning));
    for relaxed_rule in chosen
        .rewritten
        .relaxed
        .iter()
        .filter(|relaxed_rule| !for_replicas.contains(relaxed_rule) && !sized.contains(relaxed_rule))
    {
        warnings.push(format!(
            "kept {relaxed_rule} {}, as it was: there is no proof that the required rule fits again.",
            relaxed_rule.outcome()
        ));
    }
    let why = if now.verdict.fits() { ": there is room for it now" } else { "" };
    warnings.extend(returned.iter().map(|relaxed_rule| format!("{relaxed_rule} is required again{why}.")));
    warnings
}
