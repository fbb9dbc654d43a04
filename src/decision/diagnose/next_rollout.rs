//! For a workload that fits and starts no rollout: whether its next one completes.

use crate::decision::assessor::Assessor;
use crate::decision::choose::max_unavailable;
use crate::model::workload::strategy::Strategy;
use crate::notes::{Note, OldPodsCure, Remedy, Shortfall};
use crate::policy::Relax;
use crate::simulate::{Evaluator, Outcome, Proposal, Rollout};

pub struct NextRollout {
    pub rollout: Rollout,
    pub note: Option<Note>,
}

pub fn foresee<'s>(assessor: &'s Assessor<'_>, settled: Outcome<'s>) -> NextRollout {
    let Some(evaluator) = &assessor.evaluator else { return NextRollout { rollout: Rollout::Unknown, note: None } };
    let proposal = settled.proposal.clone();
    let mut next = evaluator.assess_next_rollout(settled, &proposal.strategy);
    if !next.assessment.does_not_fit() {
        return NextRollout { rollout: next.assessment.rollout(), note: None };
    }
    let cure = assessor.for_advice(|| cure(assessor, evaluator, &proposal));
    if let Some(OldPodsCure::MaxUnavailable(count)) = cure
        && assessor.governing_policy().is_some()
        && assessor.overrides.relax.allows(Relax::MaxUnavailable)
        && count <= max_unavailable::most_allowed(assessor, proposal.replicas)
    {
        // Berth will raise the limit itself when that rollout starts.
        return NextRollout { rollout: Rollout::Completes, note: None };
    }
    let shortfall = Shortfall {
        kind: assessor.workload().kind,
        obstacle: next.obstacle(),
        assessment: next.assessment,
        remedy: cure.map(Remedy::ChangeStrategy),
    };
    NextRollout { rollout: Rollout::Stalls, note: Some(Note::NextRolloutStalls(shortfall.into())) }
}

fn cure(assessor: &Assessor<'_>, evaluator: &Evaluator<'_>, proposal: &Proposal) -> Option<OldPodsCure> {
    let completes = |strategy: &Strategy| {
        let settled = assessor.assess(proposal.clone());
        evaluator.assess_next_rollout(settled, strategy).assessment.fits()
    };
    if assessor.workload().kind.is_per_node() {
        return completes(&Strategy::default()).then_some(OldPodsCure::NoSurge);
    }
    let works = |count| completes(&max_unavailable::raised(&proposal.strategy, count)).then_some(());
    let (count, ()) =
        max_unavailable::least(max_unavailable::present(assessor, proposal)? + 1, proposal.replicas, works)?;
    Some(if count < proposal.replicas {
        OldPodsCure::MaxUnavailable(count)
    } else {
        OldPodsCure::AllUnavailable(count)
    })
}
