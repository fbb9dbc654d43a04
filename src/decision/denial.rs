//! When a write is refused, and the writes that never are.

use super::afresh::solve;
use super::explain::Report;
use super::intent::{Intent, Relation};
use super::judge::Judge;
use super::rollback::returns_to_earlier_revision;
use super::{Context, Decision, MOST_RULES, Origin, Request};
use crate::model::pod::spec::PodSpec;
use crate::model::workload::rules::{Field, Rules};
use crate::policy::{Mode, Policy};
use crate::rewrite::escaped_pin;
use crate::simulate::{Assessment, Verdict};

/// The malformed annotations of the namespace and of the workload.
pub fn problems(judge: &Judge<'_>) -> Vec<String> {
    let Some(policy) = judge.context.policy.filter(|policy| policy.mode != Mode::Off) else { return Vec::new() };
    let of_namespace = policy.problems.iter().map(|problem| format!("namespace {problem}"));
    of_namespace.chain(judge.choices.problems.iter().map(ToString::to_string)).collect()
}

/// What the in-tree admission plugins would reject a Pod for.
pub fn violation(spec: &PodSpec, policy: &Policy) -> Option<String> {
    let conflicts = |(key, value): &(&str, &str)| spec.node_selector.get(key).is_some_and(|own| own != *value);
    if let Some((key, value)) = policy.node_selector.iter().find(conflicts) {
        return Some(format!(
            "its nodeSelector conflicts with the namespace's node-selector {key}={value}. Remove {key} from it."
        ));
    }
    let toleration = policy.outside_whitelist(&spec.tolerations)?;
    Some(format!("its toleration of {toleration} is outside the namespace's tolerationsWhitelist. Remove it."))
}

pub fn in_tree_violation(judge: &Judge<'_>, rules: &Rules) -> Option<String> {
    let is_used = |policy: &&Policy| !policy.node_selector.is_empty() || !policy.toleration_whitelist.is_empty();
    let policy = judge.context.policy.filter(|policy| policy.mode != Mode::Off).filter(is_used)?;
    violation(&judge.spec_with(rules), policy)
}

pub fn deny(
    judge: &Judge<'_>,
    intent: &Intent,
    report: &Report,
    problems: &[String],
    violation: Option<&str>,
) -> Option<String> {
    let is_deniable = matches!(intent.relation, Relation::Create | Relation::New)
        && !judge.workload().kind.is_batch()
        && !report.is_earlier_revision;
    let policy = judge
        .governing_policy()
        .filter(|_| is_deniable && !returns_to_earlier_revision(&judge.request, &judge.context, &intent.rules))?;
    // Under the in-tree plugins such a template runs no pods, which is fewer than any that they would accept.
    if let Some(violation) = violation
        && judge.request.stored.is_none_or(|stored| self::violation(&stored.pod, policy).is_none())
    {
        return Some(violation.into());
    }
    let reasons: Vec<&str> = problems.iter().chain(&report.certain_failure).map(String::as_str).collect();
    let denies =
        policy.mode == Mode::Enforce && !reasons.is_empty() && is_worse_than_stored(judge, policy, &report.assessment);
    denies.then(|| reasons.join(" "))
}

/// A hotfix must get through: an update is refused only if it runs fewer replicas than a restart would.
fn is_worse_than_stored(judge: &Judge<'_>, policy: &Policy, assessment: &Assessment) -> bool {
    // Pods with no stored workload come from a snapshot that lacks it, and may have this very template.
    let Some(stored) = judge.request.stored else { return !assessment.is_rollout };
    if assessment.verdict != Verdict::DoesNotFit {
        return false;
    }
    let restarted = stored.restarted("next");
    let request = Request { workload: &restarted, stored: Some(stored), origin: Origin::Running };
    let (judge, intent) = (Judge::new(request, judge.context, judge.budget), Intent::of(&request, &judge.context));
    // The restart could be read as the template just as it is, or as today's policy would make it. Both must do better.
    judge.assess_as_is(&stored.rules, stored.strategy()).assessment().is_better_than(assessment)
        && solve(&judge, policy, &intent, &intent.strategy).chosen.judged.assessment().is_better_than(assessment)
}

/// A workload that Berth cannot change is refused if it brings new rules that escape the namespace's pin.
pub fn for_escaping_pin(request: &Request<'_>, context: &Context<'_>, fault: &str) -> Option<String> {
    let workload = request.workload;
    let keeps_rules = request.stored.is_some_and(|stored| stored.rules == workload.rules);
    let is_never_denied = keeps_rules
        || request.origin == Origin::Scale
        || workload.kind.is_batch()
        || workload.meta.controller().is_some()
        || returns_to_earlier_revision(request, context, &workload.rules);
    if is_never_denied {
        return None;
    }
    escaped_pin(workload, context.changing_policy()?)?;
    Some(format!("cannot apply the namespace's pin: {fault}"))
}

/// The quick answer for a template with more rules than Berth will work through.
pub fn past_limit(request: &Request<'_>, context: &Context<'_>) -> Option<Decision> {
    let workload = request.workload;
    let pins = context.policy.map_or(0, |policy| policy.pin.len());
    let is_berths = request.stored.is_some_and(|stored| stored.rules == workload.rules);
    let crossed = if is_berths { 0 } else { workload.rules[Field::RequiredNodes].len() * pins.saturating_sub(1) };
    if workload.rules.count() + crossed <= MOST_RULES * if is_berths { 4 } else { 1 } {
        return None;
    }
    let fault = format!("its terms, tolerations and constraints number more than the limit of {MOST_RULES}.");
    Some(Decision {
        denial: for_escaping_pin(request, context, &fault),
        warnings: vec![format!("left unchanged: {fault}")],
        assessment: Some(Assessment::unknown(workload.replicas(), fault)),
        rules: workload.rules.clone(),
        strategy: workload.strategy().clone(),
        ..Decision::default()
    })
}
