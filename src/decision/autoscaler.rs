//! Sizes a workload for its autoscaler's maximum, or warns that it is not.

use super::Origin;
use super::afresh::solve;
use super::explain::made;
use super::intent::Intent;
use super::judge::{Judge, Judged};
use super::relax::{Attempt, Search};
use crate::model::applied::RelaxedRule;
use crate::model::hpa::Hpa;
use crate::policy::Relax;
use crate::rewrite::Relaxation;
use crate::simulate::{Assessment, Proposal, Verdict};

const BY_HAND: &str = "Lower maxReplicas, or add nodes.";

/// An autoscaler's maximum, where that is more than fits as written.
pub struct Sizing {
    pub before: Assessment,
    pub after: Assessment,
    pub relaxed: Vec<RelaxedRule>,
}

fn maximum(judge: &Judge<'_>) -> Option<u64> {
    let workload = judge.workload();
    let autoscalers =
        judge.context.cluster?.catalog.within::<Hpa>(&workload.meta.namespace).map(|autoscaler| &autoscaler.spec);
    let own = autoscalers.filter(|spec| {
        spec.scale_target_ref.name == workload.meta.name && spec.scale_target_ref.kind == workload.kind.name()
    });
    own.map(|spec| u64::from(spec.max_replicas)).max().filter(|most| *most > workload.replicas())
}

/// Scaling does not pass through the template, so the rules must already allow the most replicas that can come.
pub fn size<'j, 'a>(
    judge: &'j Judge<'a>,
    search: Search<'_, 'a>,
    options: &[Relaxation],
    chosen: &mut Attempt<'j>,
) -> Option<Sizing> {
    let replicas = maximum(judge).filter(|_| chosen.judged.assessment().verdict != Verdict::Unknown)?;
    let at_most = Search { replicas, subject: judge.without_pods(), ..search };
    let start = at_most.attempt(judge, chosen.relaxations.clone());
    let before = Some(start.judged.assessment().clone()).filter(|before| before.verdict == Verdict::DoesNotFit)?;
    let is_open = |relaxation: &&Relaxation| {
        relaxation.relaxed_rule.rule <= Relax::AntiAffinity
            && !chosen.relaxations.iter().any(|made| made.is_same_entry(relaxation))
    };
    let mut sized = at_most.improve(judge, start, &options.iter().filter(is_open).cloned().collect::<Vec<_>>(), false);
    if sized.judged.assessment().verdict == Verdict::DoesNotFit
        && sized.relaxations.iter().any(|relaxation| relaxation.relaxed_rule.to_spread)
    {
        // The spread that serves today's replicas may cap tomorrow's.
        let mut relaxations = sized.relaxations.clone();
        relaxations.iter_mut().for_each(|relaxation| relaxation.relaxed_rule.to_spread = false);
        let preferred = at_most.attempt(judge, relaxations);
        if preferred.judged.assessment().is_better_than(sized.judged.assessment()) {
            sized = preferred;
        }
    }

    let mut sizing = Sizing { after: before.clone(), before, relaxed: Vec::new() };
    if sized.relaxations != chosen.relaxations {
        let strategy = chosen.judged.proposal.strategy.clone();
        let today = Search { strategy: &strategy, ..search }.attempt(judge, sized.relaxations.clone());
        let (now, was) = (today.judged.assessment(), chosen.judged.assessment());
        if now.verdict != Verdict::Unknown && !was.is_better_than(now) && !now.is_held_by_old_rules {
            let is_new = |relaxed_rule: &&RelaxedRule| !chosen.rewritten.relaxed.contains(relaxed_rule);
            sizing.relaxed = today.rewritten.relaxed.iter().filter(is_new).cloned().collect();
            sizing.after = sized.judged.assessment().clone();
            *chosen = Attempt { raised: chosen.raised, ..today };
        }
    }
    Some(sizing)
}

impl Sizing {
    pub fn warning(&self) -> String {
        let Sizing { before, after, relaxed } = self;
        let (start, most) = (shortfall(before), before.replicas);
        match (relaxed.is_empty(), after.placed >= most) {
            (true, _) => format!("{start}. {BY_HAND}"),
            (false, true) => format!("{start}: {}. All {most} now fit.", made(relaxed)),
            (false, false) => format!("{start}: {}. {} of {most} now fit.", made(relaxed), after.placed),
        }
    }
}

/// For a template that stays as it is, since an autoscaler is no reason to restart pods.
pub fn warning_as_is(judge: &Judge<'_>, intent: &Intent, judged: &Judged<'_>) -> Option<String> {
    let replicas =
        maximum(judge).filter(|_| judge.request.origin != Origin::Scale && judged.assessment().verdict.fits())?;
    let at_most = judge.outcome(judge.without_pods(), &Proposal { replicas, ..judged.proposal.clone() }).assessment;
    if at_most.verdict != Verdict::DoesNotFit {
        return None;
    }
    let restarted = judge.governing_policy().map(|policy| solve(judge, policy, intent, &intent.strategy));
    let sizing = restarted.and_then(|solution| solution.sizing).filter(|sizing| sizing.after.is_better_than(&at_most));
    let advice = if sizing.is_some() { "Run kubectl rollout restart: Berth then relaxes its rules." } else { BY_HAND };
    Some(format!("{}. {advice}", shortfall(&at_most)))
}

fn shortfall(Assessment { placed, replicas, .. }: &Assessment) -> String {
    format!("its autoscaler's maxReplicas is {replicas}, but only {placed} of {replicas} would fit")
}
