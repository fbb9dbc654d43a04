//! The cause of a failure in the user's terms, and the smallest change that the evaluator has seen work.

use std::rc::Rc;

use super::afresh::solve;
use super::contradiction;
use super::intent::{Intent, Relation};
use super::judge::{Judge, Judged};
use super::relax::{Search, least, least_unavailable, most_unavailable, with_unavailable};
use super::{Origin, Request};
use crate::model::applied::RelaxedRule;
use crate::model::kind::Kind;
use crate::model::pod::spec::PodSpec;
use crate::model::quantity::Quantity;
use crate::model::resources::{self, CPU};
use crate::model::taint::{self, Effect, Toleration};
use crate::model::workload::strategy::Strategy;
use crate::policy::{Mode, Policy, Relax, Relaxable};
use crate::rewrite::Draft;
use crate::simulate::{Obstacle, Proposal, Reason, Refusals, Revision, Rollout, WorkLimit};
use crate::text::counted;

/// Advice is worth about a tenth of a second.
const MOST_WORK: u64 = 5_000_000;
const MOST_TRIED: usize = 4;

#[derive(Default)]
pub struct Advice {
    pub text: String,
    /// It will fit with no change at all.
    pub is_temporary: bool,
}

/// Runs `work` on its own share of the budget, so that costly advice never costs a verdict.
fn on_own_budget<T>(judge: &Judge<'_>, request: Request<'_>, work: impl FnOnce(&Judge<'_>) -> T) -> T {
    let share = judge.budget.left().min(MOST_WORK);
    let budget = WorkLimit::new(share);
    let found = work(&Judge::new(request, judge.context, &budget));
    if share < MOST_WORK {
        judge.budget.spend((share - budget.left()) as usize);
    }
    found
}

pub fn fits_after_terminations(judge: &Judge<'_>, proposal: &Proposal) -> bool {
    judge.evaluator.as_ref().is_some_and(|evaluator| {
        !evaluator.cluster.pods.terminating().is_empty()
            && evaluator.assess_after_terminations(judge.subject(), proposal).assessment.verdict.fits()
    })
}

pub fn advise(judge: &Judge<'_>, intent: &Intent, judged: &Judged<'_>, obstacle: Option<&Obstacle>) -> Advice {
    let (proposal, assessment) = (&judged.proposal, judged.assessment());
    if let Some(Obstacle::Behind(pod)) = obstacle {
        return Advice { text: format!("To go on, delete the pod {pod}."), is_temporary: true };
    }
    if fits_after_terminations(judge, proposal) {
        return Advice { text: "All fit once the pods that are terminating have gone.".into(), is_temporary: true };
    }
    let by_restart = || {
        let restarted = judge.workload().restarted("next");
        let request = Request { workload: &restarted, ..judge.request };
        on_own_budget(judge, request, |judge| after_restart(judge, intent, assessment.is_rollout))
    };
    let by_edit = || {
        on_own_budget(judge, judge.request, |judge| {
            let advisor = Advisor { judge, intent, proposal };
            let by_nodes =
                || if let Some(Obstacle::Nodes(refusals)) = obstacle { advisor.for_nodes(refusals) } else { None };
            let old_revision = || assessment.is_rollout.then(|| advisor.for_old_revision()).flatten();
            old_revision().or_else(by_nodes).or_else(|| advisor.fewer_replicas())
        })
    };
    let cause = contradiction::find(&judge.spec_with(&intent.rules), judge.context.changing_policy());
    Advice { text: cause.or_else(by_restart).or_else(by_edit).unwrap_or_default(), is_temporary: false }
}

/// What Berth itself would do about it, given a new template and perhaps another strategy.
fn after_restart(judge: &Judge<'_>, intent: &Intent, is_rollout: bool) -> Option<String> {
    let policy = judge.governing_policy()?;
    judge.request.stored.filter(|_| judge.choices.relax != Relaxable::NONE)?;
    let relaxed_by = |strategy: &Strategy| {
        let solution = solve(judge, policy, intent, strategy);
        Some(solution.for_replicas)
            .filter(|relaxed| !relaxed.is_empty() && solution.chosen.judged.assessment().verdict.fits())
    };
    let then = |relaxed: Vec<RelaxedRule>| {
        format!("kubectl rollout restart: Berth then makes {}, and all fit.", outcomes(&relaxed))
    };
    if intent.relation == Relation::Same
        && let Some(relaxed) = relaxed_by(&intent.strategy)
    {
        let repairs =
            policy.repair_after.is_some() && judge.request.origin == Origin::Scale && !judge.workload().is_ordered();
        return Some(format!("{} {}", if repairs { "Wait for the repair, or run" } else { "Run" }, then(relaxed)));
    }
    let relaxed = relaxed_by(&Strategy::recreate()).filter(|_| judge.workload().kind == Kind::Deployment)?;
    let whose = if is_rollout { "The old" } else { "The running" };
    Some(format!(
        "{whose} pods' rules are in the way. Set strategy Recreate, which stops them all first, and run {}",
        then(relaxed)
    ))
}

fn outcomes(relaxed: &[RelaxedRule]) -> String {
    relaxed
        .iter()
        .map(|relaxed_rule| format!("{relaxed_rule} {}", relaxed_rule.outcome()))
        .collect::<Vec<_>>()
        .join(" and ")
}

struct Advisor<'j, 'a> {
    judge: &'j Judge<'a>,
    intent: &'j Intent,
    proposal: &'j Proposal,
}

impl Advisor<'_, '_> {
    fn fits_with(&self, edit: impl FnOnce(&mut PodSpec)) -> bool {
        let mut proposal = Proposal { revision: Revision::New, ..self.proposal.clone() };
        edit(Rc::make_mut(&mut proposal.spec));
        self.judge.assess(proposal).assessment().verdict.fits()
    }

    fn for_old_revision(&self) -> Option<String> {
        let (judge, replicas) = (self.judge, self.proposal.replicas);
        judge.outcome(judge.without_pods(), self.proposal).assessment.verdict.fits().then_some(())?;
        let change = match (judge.workload().kind, least_unavailable(judge, self.proposal, replicas)) {
            (Kind::Deployment, Some((count, judged))) if count < replicas && !judged.assessment().waits_for_retry => {
                format!("Set maxUnavailable: {count}.")
            }
            (Kind::Deployment, Some((count, _))) if count < replicas => {
                format!("Set maxUnavailable: {count} (slow), or strategy Recreate.")
            }
            (Kind::Deployment, _) => "Set strategy Recreate, which stops them all first.".into(),
            (Kind::DaemonSet, _) if self.proposal.strategy.surges() => "Set maxSurge: 0 and maxUnavailable: 1.".into(),
            _ => "To go on, delete its old pods.".into(),
        };
        Some(format!("The old revision's pods are in the way. {change}"))
    }

    fn for_nodes(&self, refusals: &Refusals) -> Option<String> {
        // The later a filter, the closer its nodes came to fitting.
        let mut reasons: Vec<(&Reason, usize)> =
            refusals.counts.iter().map(|(reason, count)| (reason, *count)).rev().collect();
        reasons.retain(
            |(reason, _)| !matches!(reason, Reason::Taint(taint) if taint::CONTROL_PLANE.contains(&taint.key.as_str())),
        );
        // The author asked for those nodes, so a way onto them beats a way round them.
        reasons.sort_by_key(|(reason, _)| **reason == Reason::NodeAffinity);
        let by_reason = |(reason, count): &(&Reason, usize)| match reason {
            Reason::Insufficient(resource) => self.smaller_request(resource),
            Reason::Ports => {
                let drop_ports =
                    |spec: &mut PodSpec| spec.all_containers_mut().for_each(|container| container.ports.clear());
                self.fits_with(drop_ports)
                    .then(|| "A host port allows one pod a node. Remove the hostPort, or add nodes.".into())
            }
            Reason::Taint(taint) => self.fits_with(|spec| spec.tolerations.push(Toleration::of(taint))).then(|| {
                match taint.is_condition() {
                    true => format!("All fit once the taint {taint} is lifted from {}.", counted(*count, "node")),
                    false => format!(
                        "Tolerate the taint {taint}, which {} {}.",
                        counted(*count, "node"),
                        if *count == 1 { "has" } else { "have" }
                    ),
                }
            }),
            Reason::Cordoned => {
                let uncordon = |spec: &mut PodSpec| {
                    spec.tolerations.push(Toleration::exists(taint::UNSCHEDULABLE, Effect::NoSchedule))
                };
                self.fits_with(uncordon).then(|| format!("Uncordon {}.", counted(*count, "node")))
            }
            Reason::NodeAffinity => self.without_selector_label(),
            _ => None,
        };
        let is_about_rules = |(reason, _): &(&Reason, usize)| **reason >= Reason::MissingSpreadLabel;
        let rules_first = reasons.iter().any(is_about_rules);
        let by_rules = || self.softer_rules();
        let by_reasons =
            || reasons.iter().filter(|reason| !is_about_rules(reason)).take(2 * MOST_TRIED).find_map(by_reason);
        if rules_first { by_rules().or_else(by_reasons) } else { by_reasons().or_else(by_rules) }
    }

    fn smaller_request(&self, resource: &str) -> Option<String> {
        let present = self.judge.assess(self.proposal.clone()).outcome.pod()?.class.footprint.requests.get(resource);
        let is_bytes = resource != CPU && !resource.contains('/');
        let unit: i64 = if is_bytes { 1 << 20 } else { 1 };
        let steps = u64::try_from(present / unit).ok()?;
        let amount = |cut: u64| resources::quantity(resource, (steps - cut) as i64 * unit);
        let request = |spec: &mut PodSpec, amount: Quantity| {
            spec.resources.requests.remove(resource);
            spec.resources.limits.remove(resource);
            for (at, container) in spec.all_containers_mut().enumerate() {
                container.resources.requests.insert(resource.into(), if at == 0 { amount } else { Quantity::ZERO });
                container.resources.limits.entry(resource.into()).and_modify(|limit| *limit = amount.max(*limit));
            }
        };
        let (cut, ()) =
            least(0, steps.checked_sub(1)?, |cut| self.fits_with(|spec| request(spec, amount(cut))).then_some(()))?;
        let in_all = if self.proposal.spec.all_containers().count() > 1 { " in all" } else { "" };
        Some(format!("Request at most {} of {resource}{in_all}.", amount(cut)))
    }

    fn without_selector_label(&self) -> Option<String> {
        let own = self.judge.spec_with(&self.intent.rules).node_selector;
        let fits_without = |key: &str| self.fits_with(|spec| spec.node_selector = spec.node_selector.without(key));
        let (key, value) = own.iter().take(MOST_TRIED).find(|(key, _)| fits_without(key))?;
        Some(format!("Too few nodes match the nodeSelector {key}={value}. Remove it, or label more nodes."))
    }

    /// Looks beyond what the namespace allows, since the author can change anything but a pin.
    fn softer_rules(&self) -> Option<String> {
        let (judge, unmanaged) = (self.judge, Policy::default());
        let policy = judge.governing_policy().unwrap_or(&unmanaged);
        let target = judge.target(policy, None);
        let mut draft = Draft::new(&self.intent.rules);
        draft.inject(&target);
        let options = draft.prepare_relaxations(&target, Relaxable::ALL);
        let softened = |subject| {
            let search = Search {
                draft: &draft,
                target: &target,
                subject,
                strategy: &self.proposal.strategy,
                replicas: self.proposal.replicas,
            };
            let best = search.improve(judge, search.attempt(judge, Vec::new()), &options, false);
            Some(best.rewritten.relaxed)
                .filter(|relaxed| !relaxed.is_empty() && best.judged.assessment().verdict.fits())
        };
        let Some(relaxed) = softened(judge.subject()) else {
            let relaxed = judge.request.stored.and_then(|_| softened(judge.without_pods()))?;
            let then = if judge.workload().kind == Kind::Deployment {
                "with strategy Recreate"
            } else {
                "then delete its old pods"
            };
            return Some(format!(
                "The rules are too strict, and running pods hold to them. Make {}, {then}.",
                outcomes(&relaxed)
            ));
        };
        let mut values: Vec<String> = relaxed.iter().map(|relaxed_rule| relaxed_rule.rule.to_string()).collect();
        values.dedup();
        let is_denied = relaxed.iter().any(|relaxed_rule| !judge.choices.relax.allows(relaxed_rule.rule))
            && judge.workload().kind.is_replicated();
        let is_declined = relaxed.iter().all(|relaxed_rule| policy.relax.allows(relaxed_rule.rule));
        let or_allow = if is_denied && is_declined {
            ", or remove the workload's own berth.dev/skip or berth.dev/relax, which forbids that".into()
        } else if is_denied
            && judge.is_changeable()
            && judge.context.policy.is_none_or(|policy| policy.mode != Mode::Off)
        {
            format!(", or allow it with berth.dev/relax={}", values.join(","))
        } else {
            String::new()
        };
        Some(format!("The rules are too strict. Make {}{or_allow}.", outcomes(&relaxed)))
    }

    fn fewer_replicas(&self) -> Option<String> {
        let (judge, kind) = (self.judge, self.judge.workload().kind);
        let replicas = judge.outcome(judge.without_pods(), self.proposal).assessment.placed;
        if replicas == 0 || kind == Kind::DaemonSet {
            return None;
        }
        let fewer = judge.assess(Proposal { replicas, ..self.proposal.clone() });
        let advice = if kind.is_batch() {
            "The others wait their turn.".into()
        } else {
            format!("Run at most {}, or make room.", counted(replicas, "replica"))
        };
        fewer.assessment().verdict.fits().then_some(advice)
    }
}

pub enum Next {
    /// The namespace allows it, and it is enough.
    BerthRaisesTheLimit,
    Advice(String),
}

/// For a workload that fits, but whose next rollout would stall.
pub fn for_next_rollout(judge: &Judge<'_>, proposal: &Proposal) -> Next {
    on_own_budget(judge, judge.request, |judge| {
        let completes = |strategy: &Strategy| {
            let settled = judge.outcome(judge.subject(), proposal);
            judge.evaluator.as_ref().is_some_and(|evaluator| {
                evaluator.assess_next_rollout(settled, strategy).assessment.rollout == Rollout::Completes
            })
        };
        let (kind, replicas) = (judge.workload().kind, proposal.replicas);
        let Some(leeway) = proposal.strategy.deployment_leeway(replicas).filter(|_| kind == Kind::Deployment) else {
            let without_surge = kind == Kind::DaemonSet && completes(&Strategy::default());
            return Next::Advice(if without_surge { "Set maxSurge: 0 and maxUnavailable: 1." } else { "" }.into());
        };
        let may_raise = judge.governing_policy().is_some() && judge.choices.relax.allows(Relax::MaxUnavailable);
        match least(leeway.unavailable + 1, replicas, |count| {
            completes(&with_unavailable(&proposal.strategy, count)).then_some(())
        }) {
            Some((count, ())) if may_raise && count <= most_unavailable(judge, replicas) => Next::BerthRaisesTheLimit,
            Some((count, ())) if count < replicas => Next::Advice(format!("Set maxUnavailable: {count}.")),
            Some((count, ())) => Next::Advice(format!(
                "Set strategy Recreate or maxUnavailable: {count}, or make room for one more pod."
            )),
            None => Next::Advice(String::new()),
        }
    })
}
