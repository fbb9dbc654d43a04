//! How far a Deployment's `maxUnavailable` must rise for its rollout to complete, and how far it may.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::decision::assessor::Assessor;
use crate::model::disruption::DisruptionBudget;
use crate::model::kind::Kind;
use crate::model::workload::strategy::Strategy;
use crate::simulate::{Outcome, Proposal};

/// The most that is within every disruption budget, and leaves one pod up.
pub fn most_safe(assessor: &Assessor<'_>, replicas: u64) -> u64 {
    let (workload, mut most) = (assessor.workload(), replicas.saturating_sub(1));
    let Some(cluster) = assessor.context.cluster else { return most };
    for budget in cluster.catalog.within::<DisruptionBudget>(&workload.meta.namespace) {
        if budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&workload.labels)) {
            most = most.min(budget.spec.allowance(replicas));
        }
    }
    most
}

/// As far as Berth may raise it.
pub fn most_allowed(assessor: &Assessor<'_>, replicas: u64) -> u64 {
    if assessor.cannot_read(Kind::PodDisruptionBudget) { 0 } else { most_safe(assessor, replicas) }
}

pub fn raised(strategy: &Strategy, count: u64) -> Strategy {
    strategy.with_max_unavailable(Some(IntOrString::Int(count.try_into().unwrap_or(i32::MAX))))
}

/// `None` for a workload that has no such limit to raise.
pub fn present(assessor: &Assessor<'_>, proposal: &Proposal) -> Option<u64> {
    if !assessor.workload().shape().has_replica_sets() {
        return None;
    }
    Some(proposal.strategy.deployment_leeway(proposal.replicas)?.unavailable)
}

/// The least, up to `most`, with which the rollout completes.
pub fn least_needed<'o>(assessor: &'o Assessor<'_>, proposal: &Proposal, most: u64) -> Option<(u64, Outcome<'o>)> {
    least(present(assessor, proposal)? + 1, most, |count| {
        let outcome = assessor.assess(Proposal { strategy: raised(&proposal.strategy, count), ..proposal.clone() });
        outcome.assessment.fits().then_some(outcome)
    })
}

/// The least number in `low..=high` that works, where all above it work too.
pub fn least<T>(mut low: u64, high: u64, works: impl Fn(u64) -> Option<T>) -> Option<(u64, T)> {
    if low > high {
        return None;
    }
    // The lowest usually works.
    if let Some(found) = works(low) {
        return Some((low, found));
    }
    if low == high {
        return None;
    }
    low += 1;
    let mut best = (high, works(high)?);
    while low < best.0 {
        let middle = low + (best.0 - low) / 2;
        match works(middle) {
            Some(found) => best = (middle, found),
            None => low = middle + 1,
        }
    }
    Some(best)
}
