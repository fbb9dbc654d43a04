//! Asks the evaluator about one request's alternatives.

use super::{Context, Origin, Request};
use crate::model::applied::Applied;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::policy::{Mode, Policy, Relaxable, WorkloadOverrides};
use crate::rewrite::Target;
use crate::simulate::{Assessment, Evaluator, LiveWorkload, Outcome, Proposal, Revision, WorkLimit};

pub struct Judge<'a> {
    pub request: Request<'a>,
    pub context: Context<'a>,
    pub choices: WorkloadOverrides,
    pub budget: &'a WorkLimit,
    pub evaluator: Option<Evaluator<'a>>,
}

/// A proposal, and what would come of it.
pub struct Judged<'a> {
    pub proposal: Proposal,
    pub outcome: Outcome<'a>,
}

impl Judged<'_> {
    pub fn assessment(&self) -> &Assessment {
        &self.outcome.assessment
    }
}

impl<'a> Judge<'a> {
    pub fn new(request: Request<'a>, context: Context<'a>, budget: &'a WorkLimit) -> Self {
        // A Job's pods wait their turn, and a DaemonSet's have no choice of node.
        let allowed = context
            .policy
            .filter(|_| request.workload.kind.is_replicated())
            .map_or(Relaxable::NONE, |policy| policy.relax);
        let evaluator = context.cluster.map(|cluster| Evaluator::new(cluster, &context.settings.elastic_pools, budget));
        Judge { request, context, choices: WorkloadOverrides::of(&request.workload.meta, allowed), budget, evaluator }
    }

    pub fn workload(&self) -> &'a Workload {
        self.request.workload
    }

    pub fn mode(&self) -> Mode {
        self.context.policy.map_or(Mode::Off, |policy| policy.mode)
    }

    /// An operator would fight any change.
    pub fn is_changeable(&self) -> bool {
        self.workload().meta.controller().is_none() && !self.request.stored.is_some_and(Workload::is_fixed_job)
    }

    /// The policy, if Berth may change this workload by it.
    pub fn governing_policy(&self) -> Option<&'a Policy> {
        self.context.changing_policy().filter(|_| self.is_changeable())
    }

    pub fn target<'t>(&self, policy: &'t Policy, precedent: Option<&'t Applied>) -> Target<'t>
    where
        'a: 't,
    {
        Target { workload: self.workload(), policy, skip: self.choices.skip, cluster: self.context.cluster, precedent }
    }

    pub fn subject(&self) -> LiveWorkload<'a> {
        let Request { workload, stored, origin } = self.request;
        // Pods left under the name of a workload that is being created belong to one that was deleted.
        let starts_afresh = stored.is_none() && matches!(origin, Origin::Admission { .. });
        LiveWorkload { workload, stored, namespace: self.context.namespace, starts_afresh }
    }

    /// As if the workload had no pods yet.
    pub fn without_pods(&self) -> LiveWorkload<'a> {
        LiveWorkload { starts_afresh: true, ..self.subject() }
    }

    pub fn spec_with(&self, rules: &Rules) -> PodSpec {
        let workload = self.workload();
        workload.spec_with(rules).unwrap_or_else(|_| workload.pod.clone())
    }

    pub fn proposal(&self, rules: &Rules, strategy: &Strategy) -> Proposal {
        let revision =
            self.context.cluster.map_or(Revision::New, |cluster| Revision::of(&self.subject(), rules, cluster));
        Proposal {
            spec: self.spec_with(rules).into(),
            strategy: strategy.clone(),
            replicas: self.workload().replicas(),
            revision,
        }
    }

    pub fn outcome(&self, subject: LiveWorkload<'a>, proposal: &Proposal) -> Outcome<'_> {
        match &self.evaluator {
            Some(_) if self.budget.is_spent() => Outcome::unknown(Assessment::out_of_work(proposal.replicas)),
            Some(evaluator) => evaluator.assess(subject, proposal),
            None => {
                Outcome::unknown(Assessment::unknown(proposal.replicas, "Berth's view of the cluster is not current"))
            }
        }
    }

    pub fn assess(&self, proposal: Proposal) -> Judged<'_> {
        Judged { outcome: self.outcome(self.subject(), &proposal), proposal }
    }

    /// For rules that were not just drafted. In a strict namespace, their Pods still get today's pins.
    pub fn assess_as_is(&self, rules: &Rules, strategy: &Strategy) -> Judged<'_> {
        let mut proposal = self.proposal(rules, strategy);
        if let Some(policy) = self.context.strict_policy() {
            let records = self.request.stored.and_then(|stored| Applied::of(&stored.meta));
            proposal.spec = self
                .spec_with(&super::pod::repinned(rules, records.as_slice(), policy, self.choices.skip).rules)
                .into();
        }
        self.assess(proposal)
    }
}
