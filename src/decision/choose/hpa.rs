//! Sizes a workload for its HorizontalPodAutoscaler's maximum.

use super::relax::{Attempt, Search};
use crate::decision::assessor::Assessor;
use crate::model::applied::RelaxedRule;
use crate::model::hpa::Hpa;
use crate::model::kind::Kind;
use crate::notes::Note;
use crate::policy::Relax;
use crate::rewrite::Relaxation;
use crate::simulate::Assessment;

/// How the maximum fits, where that is more than fits as written.
pub struct Sizing {
    before: Assessment,
    pub after: Assessment,
    pub relaxed: Vec<RelaxedRule>,
}

impl Sizing {
    pub fn note(&self) -> Note {
        if self.relaxed.is_empty() {
            return Note::ShortOfMaximum { at_maximum: self.before.clone(), restart_helps: false };
        }
        Note::RelaxedForMaximum {
            rules: self.relaxed.clone(),
            as_written: self.before.clone(),
            placed: self.after.placed,
        }
    }
}

/// `None` unless it is above today's replicas.
pub fn max_replicas(assessor: &Assessor<'_>) -> Option<u64> {
    if assessor.cannot_read(Kind::HorizontalPodAutoscaler) {
        return None;
    }
    let workload = assessor.workload();
    let in_namespace = assessor.context.cluster?.catalog.within::<Hpa>(&workload.meta.namespace);
    let own = in_namespace.map(|hpa| &hpa.spec).filter(|spec| {
        spec.scale_target_ref.name == workload.meta.name && spec.scale_target_ref.kind == workload.kind.name()
    });
    own.map(|spec| u64::from(spec.max_replicas)).max().filter(|most| *most > workload.replicas())
}

/// Scaling does not change the template, so its rules must already allow the HPA's maximum.
pub fn size<'s, 'a>(
    assessor: &'s Assessor<'a>,
    search: Search<'_, 'a>,
    options: &[Relaxation],
    chosen: &mut Attempt<'s>,
) -> Option<Sizing> {
    if chosen.outcome.assessment.is_unknown() {
        return None;
    }
    let at_maximum = Search { replicas: max_replicas(assessor)?, live: assessor.without_pods(), ..search };
    let start = at_maximum.attempt(assessor, chosen.relaxations.clone());
    let before = start.outcome.assessment.clone();
    if !before.does_not_fit() {
        return None;
    }
    // Replicas that may never come justify only the mild kinds.
    let is_open = |option: &&Relaxation| option.relaxed_rule.rule <= Relax::AntiAffinity && !chosen.relaxes(option);
    let open: Vec<Relaxation> = options.iter().filter(is_open).cloned().collect();
    let mut sized = at_maximum.improve(assessor, start, &open, false);
    if sized.outcome.assessment.does_not_fit() && sized.relaxations.iter().any(|made| made.relaxed_rule.to_spread) {
        // A hard spread that suits today's replicas can be too strict for the maximum.
        let mut relaxations = sized.relaxations.clone();
        relaxations.iter_mut().for_each(|relaxation| relaxation.relaxed_rule.to_spread = false);
        let preferred = at_maximum.attempt(assessor, relaxations);
        if preferred.outcome.assessment.is_better_than(&sized.outcome.assessment) {
            sized = preferred;
        }
    }

    let mut sizing = Sizing { after: before.clone(), before, relaxed: Vec::new() };
    if sized.relaxations != chosen.relaxations {
        let strategy = chosen.outcome.proposal.strategy.clone();
        let today = Search { strategy: &strategy, ..search }.attempt(assessor, sized.relaxations.clone());
        let (now, was) = (&today.outcome.assessment, &chosen.outcome.assessment);
        if !now.is_unknown() && !was.is_better_than(now) && !now.is_held_by_old_rules() {
            let is_new = |rule: &&RelaxedRule| !chosen.rewritten.relaxed.contains(rule);
            sizing.relaxed = today.rewritten.relaxed.iter().filter(is_new).cloned().collect();
            sizing.after = sized.outcome.assessment;
            *chosen = Attempt { raised: chosen.raised, ..today };
        }
    }
    Some(sizing)
}
