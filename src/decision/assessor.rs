//! Asks the evaluator about one request's alternatives.

use super::request::{Context, Origin, Request};
use crate::model::applied::Applied;
use crate::model::kind::Kind;
use crate::model::pod::spec::PodSpec;
use crate::model::workload::Workload;
use crate::model::workload::rules::Rules;
use crate::model::workload::strategy::Strategy;
use crate::policy::{Mode, Policy, Relaxable, WorkloadOverrides};
use crate::rewrite::{Target, repinned};
use crate::simulate::{Evaluator, LiveWorkload, Outcome, Proposal, Revision, Unknown, WorkLimit};

pub struct Assessor<'a> {
    pub request: Request<'a>,
    pub context: Context<'a>,
    pub overrides: WorkloadOverrides,
    pub work: &'a WorkLimit,
    pub evaluator: Option<Evaluator<'a>>,
}

impl<'a> Assessor<'a> {
    pub fn new(request: Request<'a>, context: Context<'a>, work: &'a WorkLimit) -> Self {
        // Only replicated kinds are relaxed: a Job's pods can wait for room, and a DaemonSet's have no choice of node.
        let allowed = match context.policy {
            Some(policy) if request.workload.kind.is_replicated() => policy.relax,
            _ => Relaxable::NONE,
        };
        let evaluator = context.cluster.map(|cluster| Evaluator::new(cluster, context.settings, work));
        Assessor {
            request,
            context,
            overrides: WorkloadOverrides::of(&request.workload.meta, allowed),
            work,
            evaluator,
        }
    }

    pub fn workload(&self) -> &'a Workload {
        self.request.workload
    }

    pub fn mode(&self) -> Mode {
        self.context.policy.map_or(Mode::Off, |policy| policy.mode)
    }

    pub fn cannot_read(&self, kind: Kind) -> bool {
        self.context.cluster.is_some_and(|cluster| cluster.catalog.is_unreadable(kind))
    }

    /// False for a workload with a controller, which would undo any change, and for a Job that may have run.
    pub fn is_changeable(&self) -> bool {
        self.workload().meta.controller().is_none() && !self.request.stored.is_some_and(Workload::is_fixed_job)
    }

    /// The policy, if Berth may change this workload by it.
    pub fn governing_policy(&self) -> Option<&'a Policy> {
        if self.is_changeable() { self.context.changing_policy() } else { None }
    }

    pub fn target<'t>(&self, policy: &'t Policy, precedent: Option<&'t Applied>) -> Target<'t>
    where
        'a: 't,
    {
        Target {
            workload: self.workload(),
            policy,
            skip: self.overrides.skip,
            cluster: self.context.cluster,
            precedent,
        }
    }

    pub fn live(&self) -> LiveWorkload<'a> {
        let Request { workload, stored, origin } = self.request;
        // Pods left under the name of a workload that is being created belong to one that was deleted.
        let starts_without_pods = stored.is_none() && matches!(origin, Origin::Admission { .. });
        LiveWorkload { workload, stored, namespace: self.context.namespace, starts_without_pods }
    }

    /// As if the workload had no pods yet.
    pub fn without_pods(&self) -> LiveWorkload<'a> {
        LiveWorkload { starts_without_pods: true, ..self.live() }
    }

    pub fn spec_with(&self, rules: &Rules) -> PodSpec {
        let workload = self.workload();
        workload.spec_with(rules).unwrap_or_else(|_| workload.pod.clone())
    }

    pub fn proposal(&self, rules: &Rules, strategy: &Strategy) -> Proposal {
        Proposal {
            spec: self.spec_with(rules).into(),
            strategy: strategy.clone(),
            replicas: self.workload().replicas(),
            revision: self.context.cluster.map_or(Revision::New, |cluster| Revision::of(&self.live(), rules, cluster)),
        }
    }

    pub fn assess(&self, proposal: Proposal) -> Outcome<'_> {
        self.assess_for(self.live(), proposal)
    }

    pub fn assess_for(&self, live: LiveWorkload<'a>, proposal: Proposal) -> Outcome<'_> {
        match &self.evaluator {
            None => Outcome::unknown(proposal, Unknown::StaleCache),
            Some(_) if self.work.is_spent() => Outcome::unknown(proposal, Unknown::OutOfWork),
            Some(evaluator) => evaluator.assess(live, proposal),
        }
    }

    /// For rules that were not just drafted. In a strict namespace, their Pods still get today's pins.
    pub fn assess_as_is(&self, rules: &Rules, strategy: &Strategy) -> Outcome<'_> {
        let mut proposal = self.proposal(rules, strategy);
        if let Some(policy) = self.context.strict_policy() {
            let record = self.request.stored.and_then(|stored| Applied::of(&stored.meta));
            let pinned = repinned(rules, record.as_slice(), policy, self.overrides.skip);
            proposal.spec = self.spec_with(&pinned.rules).into();
        }
        self.assess(proposal)
    }

    pub fn fits_after_terminations(&self, proposal: &Proposal) -> bool {
        self.evaluator.as_ref().is_some_and(|evaluator| evaluator.fits_after_terminations(self.live(), proposal))
    }

    /// Runs `job` on a share of the work limit, so that costly advice never costs a verdict.
    pub fn for_advice<T>(&self, job: impl FnOnce() -> T) -> T {
        // About a tenth of a second of work.
        const MOST_STEPS: u64 = 5_000_000;
        let share = self.work.left().min(MOST_STEPS);
        let (found, spent) = self.work.apart(share, job);
        // Under the quick limit the advice is charged to the request, so that running out leads to a second decision
        // with the full limit.
        if share < MOST_STEPS {
            self.work.spend(spent as usize);
        }
        found
    }
}
