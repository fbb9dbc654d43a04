//! The smallest change that the evaluator has seen make a workload fit.

use std::rc::Rc;

use super::contradiction;
use crate::decision::assessor::Assessor;
use crate::decision::choose::fresh::solve;
use crate::decision::choose::max_unavailable::{self, least};
use crate::decision::choose::relax::Search;
use crate::decision::intent::{Intent, Relation};
use crate::decision::request::{Origin, Request};
use crate::model::applied::RelaxedRule;
use crate::model::labels::is_set_by_provider;
use crate::model::pod::spec::PodSpec;
use crate::model::quantity::Quantity;
use crate::model::resources::{self, CPU};
use crate::model::taint::{self, Effect, Taint, Toleration};
use crate::model::workload::shape::Replacement;
use crate::model::workload::strategy::Strategy;
use crate::notes::{OldPodsCure, Permission, Remedy};
use crate::policy::{Mode, Policy, Relaxable};
use crate::rewrite::Draft;
use crate::simulate::{Assessment, GroupName, NoGrowth, Obstacle, Outcome, Proposal, Reason, Refusals, Revision};

const MOST_TRIED: usize = 4;

pub fn find(
    assessor: &Assessor<'_>,
    intent: &Intent,
    outcome: &Outcome<'_>,
    obstacle: Option<&Obstacle>,
) -> Option<Remedy> {
    if let Some(Obstacle::Behind(pod)) = obstacle {
        return Some(Remedy::DeletePod(pod.clone()));
    }
    if assessor.fits_after_terminations(&outcome.proposal) {
        return Some(Remedy::WaitForTerminations);
    }
    if let Some(found) = contradiction::find(&assessor.spec_with(&intent.rules), assessor.context.changing_policy()) {
        return Some(Remedy::Contradiction(found));
    }
    if let Some(remedy) = assessor.for_advice(|| by_restart(assessor, intent, outcome.assessment.is_rollout)) {
        return Some(remedy);
    }
    let advisor = Advisor { assessor, intent, outcome };
    let for_nodes = || match obstacle {
        Some(Obstacle::Nodes(refusals)) => advisor
            .for_group_limit(refusals)
            .or_else(|| advisor.for_group_taints())
            .or_else(|| advisor.for_nodes(refusals)),
        _ => None,
    };
    assessor.for_advice(|| advisor.for_old_revision().or_else(for_nodes).or_else(|| advisor.fewer_replicas()))
}

/// What Berth itself would do about it, given a new template and perhaps another strategy.
fn by_restart(assessor: &Assessor<'_>, intent: &Intent, is_rollout: bool) -> Option<Remedy> {
    let (policy, workload) = (assessor.governing_policy()?, assessor.workload());
    if assessor.request.stored.is_none() || assessor.overrides.relax == Relaxable::NONE {
        return None;
    }
    let restarted = workload.restarted("next");
    let restart = Assessor::new(Request { workload: &restarted, ..assessor.request }, assessor.context, assessor.work);
    let relaxed_with = |strategy: &Strategy| {
        let solution = solve(&restart, policy, intent, strategy);
        let helps = !solution.for_replicas.is_empty() && solution.chosen.outcome.assessment.fits();
        helps.then_some(solution.for_replicas)
    };
    if intent.relation == Relation::Same
        && let Some(rules) = relaxed_with(&intent.strategy)
    {
        let awaits_repair =
            policy.repair_after.is_some() && assessor.request.origin == Origin::Scale && !workload.is_ordered();
        return Some(Remedy::Restart { rules, awaits_repair });
    }
    if !workload.shape().has_replica_sets() {
        return None;
    }
    Some(Remedy::RecreateAndRestart { rules: relaxed_with(&Strategy::recreate())?, is_rollout })
}

/// Tries the edits that the author could make.
struct Advisor<'s, 'a> {
    assessor: &'s Assessor<'a>,
    intent: &'s Intent,
    outcome: &'s Outcome<'s>,
}

impl Advisor<'_, '_> {
    fn assess_with(&self, edit: impl FnOnce(&mut PodSpec)) -> Assessment {
        let mut proposal = Proposal { revision: Revision::New, ..self.outcome.proposal.clone() };
        edit(Rc::make_mut(&mut proposal.spec));
        self.assessor.assess(proposal).assessment
    }

    fn fits_with(&self, edit: impl FnOnce(&mut PodSpec)) -> bool {
        self.assess_with(edit).fits()
    }

    fn without_pods(&self) -> Assessment {
        self.assessor.assess_for(self.assessor.without_pods(), self.outcome.proposal.clone()).assessment
    }

    fn for_old_revision(&self) -> Option<Remedy> {
        if !self.outcome.assessment.is_rollout || !self.without_pods().fits() {
            return None;
        }
        let proposal = &self.outcome.proposal;
        let cure = match self.assessor.workload().shape().replacement {
            Replacement::ByReplicaSet => {
                match max_unavailable::least_needed(self.assessor, proposal, proposal.replicas.saturating_sub(1)) {
                    Some((count, raised)) if raised.assessment.waits_for_retry() => {
                        OldPodsCure::SlowMaxUnavailable(count)
                    }
                    Some((count, _)) => OldPodsCure::MaxUnavailable(count),
                    None => OldPodsCure::Recreate,
                }
            }
            Replacement::ByNode if proposal.strategy.surges() => OldPodsCure::NoSurge,
            _ => OldPodsCure::DeleteThem,
        };
        Some(Remedy::OldPodsInTheWay(cure))
    }

    fn for_group_limit(&self, refusals: &Refusals) -> Option<Remedy> {
        let causes = self.outcome.assessment.groups_without_growth();
        let is_at_limit = causes.iter().any(|(_, cause)| matches!(cause, NoGrowth::AtLimit { .. }));
        // Where the pod's own rules shut nodes out, one more node may not help.
        if !is_at_limit || refusals.counts.keys().any(is_about_rules) {
            return None;
        }
        let fewer_replicas =
            if let Some(Remedy::FewerReplicas(count)) = self.fewer_replicas() { Some(count) } else { None };
        Some(Remedy::RaiseLimit { fewer_replicas })
    }

    fn for_group_taints(&self) -> Option<Remedy> {
        let groups = self.outcome.assessment.groups_without_growth().iter().map(|(group, _)| group);
        let tainted = groups.filter(|group| taint_of(group, &self.outcome.assessment).is_some());
        tainted.take(MOST_TRIED).find_map(|group| self.for_taints_of(group))
    }

    /// A group names one taint at a time, so each toleration can bring up the next.
    fn for_taints_of(&self, group: &GroupName) -> Option<Remedy> {
        let mut taints = vec![taint_of(group, &self.outcome.assessment)?.clone()];
        while taints.len() <= MOST_TRIED {
            let tolerating = self.assess_with(|spec| spec.tolerations.extend(taints.iter().map(Toleration::of)));
            if tolerating.new_nodes().iter().any(|added| added.group == *group) {
                return Some(Remedy::TolerateForGroup { group: group.clone(), taints });
            }
            taints.push(taint_of(group, &tolerating)?.clone());
        }
        None
    }

    fn for_nodes(&self, refusals: &Refusals) -> Option<Remedy> {
        // The later a filter, the closer its nodes came to fitting.
        let mut reasons: Vec<(&Reason, &usize)> = refusals.counts.iter().rev().collect();
        reasons.retain(|(reason, _)| !matches!(reason, Reason::Taint(taint) if is_control_plane(taint)));
        // The author asked for certain nodes, so advice that gets the pods onto them comes first.
        reasons.sort_by_key(|(reason, _)| **reason == Reason::NodeAffinity);
        let (of_rules, others): (Vec<_>, Vec<_>) = reasons.into_iter().partition(|(reason, _)| is_about_rules(reason));
        let for_others =
            || others.iter().take(2 * MOST_TRIED).find_map(|(reason, nodes)| self.for_reason(reason, **nodes));
        if of_rules.is_empty() {
            for_others().or_else(|| self.softer_rules())
        } else {
            self.softer_rules().or_else(for_others)
        }
    }

    fn for_reason(&self, reason: &Reason, nodes: usize) -> Option<Remedy> {
        let fits_tolerating = |toleration: Toleration| self.fits_with(|spec| spec.tolerations.push(toleration));
        let drop_ports = |spec: &mut PodSpec| spec.all_containers_mut().for_each(|container| container.ports.clear());
        match reason {
            Reason::Insufficient(resource) => self.smaller_request(resource),
            Reason::NodeAffinity => self.without_selector_label(),
            Reason::Ports if self.fits_with(drop_ports) => Some(Remedy::RemoveHostPort),
            Reason::Taint(taint) if fits_tolerating(Toleration::of(taint)) => {
                Some(Remedy::Tolerate { taint: taint.clone(), nodes })
            }
            Reason::Cordoned if fits_tolerating(Toleration::exists(taint::UNSCHEDULABLE, Effect::NoSchedule)) => {
                Some(Remedy::Uncordon { nodes })
            }
            _ => None,
        }
    }

    fn smaller_request(&self, resource: &str) -> Option<Remedy> {
        let present = self.outcome.pod()?.class.footprint.requests.get(resource);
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
        let works = |cut| self.fits_with(|spec| request(spec, amount(cut))).then_some(());
        let (cut, ()) = least(0, steps.checked_sub(1)?, works)?;
        let has_several_containers = self.outcome.proposal.spec.all_containers().count() > 1;
        Some(Remedy::RequestLess { resource: resource.into(), amount: amount(cut), has_several_containers })
    }

    fn without_selector_label(&self) -> Option<Remedy> {
        let own = self.assessor.spec_with(&self.intent.rules).node_selector;
        let fits_without = |key: &str| self.fits_with(|spec| spec.node_selector = spec.node_selector.without(key));
        let (key, value) = own.iter().take(MOST_TRIED).find(|(key, _)| fits_without(key))?;
        // A label put on an autoscaler's node by hand goes with that node.
        let can_label_nodes = !is_set_by_provider(key) && self.outcome.assessment.groups_without_growth().is_empty();
        Some(Remedy::RemoveSelector { key: key.into(), value: value.into(), can_label_nodes })
    }

    /// Looks beyond what the namespace allows, since the author can change anything but a pin.
    fn softer_rules(&self) -> Option<Remedy> {
        let (assessor, unmanaged) = (self.assessor, Policy::default());
        let policy = assessor.governing_policy().unwrap_or(&unmanaged);
        let target = assessor.target(policy, None);
        let mut draft = Draft::new(&self.intent.rules);
        draft.inject(&target);
        let options = draft.prepare_relaxations(&target, Relaxable::ALL);
        let Proposal { strategy, replicas, .. } = &self.outcome.proposal;
        let softened = |live| {
            let search = Search { draft: &draft, target: &target, live, strategy, replicas: *replicas };
            let best = search.improve(assessor, search.attempt(assessor, Vec::new()), &options, false);
            let helps = !best.rewritten.relaxed.is_empty() && best.outcome.assessment.fits();
            helps.then_some(best.rewritten.relaxed)
        };
        if let Some(rules) = softened(assessor.live()) {
            return Some(Remedy::Soften { permission: self.permission_for(&rules, policy), rules });
        }
        let can_recreate = assessor.request.stored?.shape().has_replica_sets();
        Some(Remedy::SoftenAndReplace { rules: softened(assessor.without_pods())?, can_recreate })
    }

    fn permission_for(&self, rules: &[RelaxedRule], policy: &Policy) -> Option<Permission> {
        let assessor = self.assessor;
        let all_in = |allowed: Relaxable| rules.iter().all(|relaxed| allowed.allows(relaxed.rule));
        if all_in(assessor.overrides.relax) || !assessor.workload().kind.is_replicated() {
            return None;
        }
        if all_in(policy.relax) {
            return Some(Permission::RemoveOverride);
        }
        let is_off = assessor.context.policy.is_some_and(|policy| policy.mode == Mode::Off);
        (assessor.is_changeable() && !is_off).then_some(Permission::Allow)
    }

    fn fewer_replicas(&self) -> Option<Remedy> {
        let (kind, replicas) = (self.assessor.workload().kind, self.without_pods().placed);
        if replicas == 0 || kind.is_per_node() {
            return None;
        }
        if !self.assessor.assess(Proposal { replicas, ..self.outcome.proposal.clone() }).assessment.fits() {
            return None;
        }
        Some(if kind.is_batch() { Remedy::WaitTheirTurn } else { Remedy::FewerReplicas(replicas) })
    }
}

/// Spread and pod affinity, which come last among the filters.
fn is_about_rules(reason: &Reason) -> bool {
    *reason >= Reason::MissingSpreadLabel
}

fn is_control_plane(taint: &Taint) -> bool {
    taint::CONTROL_PLANE.contains(&taint.key.as_str())
}

fn taint_of<'t>(group: &GroupName, assessment: &'t Assessment) -> Option<&'t Taint> {
    match assessment.groups_without_growth().iter().find(|(name, _)| name == group)? {
        (_, NoGrowth::Taint(taint)) if !is_control_plane(taint) => Some(taint),
        _ => None,
    }
}
