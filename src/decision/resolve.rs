//! Settles what is stored for a write, then has it explained, judged for denial and turned into a patch.

use super::afresh::solve;
use super::intent::{Intent, Relation};
use super::judge::Judge;
use super::patch::{self, Edit};
use super::resolution::Resolution;
use super::same_intent::keep_stored;
use super::{Decision, Origin, autoscaler, denial, explain, findings};
use crate::model::applied::{has_same_list_key, is_applied_constraint, marks, patches_without_trace};
use crate::model::kind::Kind;
use crate::model::workload::rules::{Field, Rules};
use crate::policy::Mode;
use crate::simulate::Verdict;
use serde_json::Value;

pub fn resolve(judge: &Judge<'_>, intent: &Intent) -> Decision {
    let (workload, stored) = (judge.workload(), judge.request.stored);
    let resolution = match (intent.relation, stored) {
        // A Scale has nothing that could be patched.
        _ if judge.request.origin == Origin::Scale => Resolution::as_sent(judge),
        (Relation::Same, Some(stored)) => keep_stored(judge, intent, stored),
        (Relation::Rollback, _) => Resolution::of_rollback(judge, intent),
        _ => decide_afresh(judge, intent).unwrap_or_else(|| Resolution::as_sent(judge)),
    };
    let record = resolution.record.clone().map(|text| patch::within_room(text, workload));
    let edit = Edit {
        rules: &resolution.rules,
        strategy: &resolution.judged.proposal.strategy,
        record: record.as_deref(),
        empty: &patch::empty_maps(workload, intent.record.as_ref()),
        stored,
    };
    let (resolution, patch, escape) = match patch::make(workload, &edit) {
        Ok(patch) => (resolution, patch, None),
        Err(fault) => {
            let unchanged =
                Resolution { warnings: vec![format!("left unchanged: {fault}")], ..Resolution::as_sent(judge) };
            (unchanged, Default::default(), denial::for_escaping_pin(&judge.request, &judge.context, &fault))
        }
    };
    let Resolution { rules, relaxed, judged, is_solved, changes, mut warnings, .. } = resolution;
    if !is_solved {
        warnings.extend(autoscaler::warning_as_is(judge, intent, &judged));
    }
    warnings.extend(doubtful_taints_policy(judge, intent));
    let strategy = judged.proposal.strategy.clone();
    let problems = denial::problems(judge);
    let violation = denial::in_tree_violation(judge, &intent.rules);
    let findings = findings::find(judge, &judged.proposal.spec);
    if judge.mode() == Mode::Warn && judge.request.origin != Origin::Scale && judge.is_changeable() {
        warnings.extend(what_would_change(judge, intent, &rules));
    }
    let report = explain::report(judge, intent, judged);
    let denial = escape.or_else(|| denial::deny(judge, intent, &report, &problems, violation.as_deref()));

    // A denial says all that its warnings would.
    let mut warnings: Vec<String> = match denial {
        Some(_) => Vec::new(),
        None => violation.into_iter().chain(problems).chain(warnings).chain(report.warnings).collect(),
    };
    warnings.extend(findings);
    Decision {
        starts_rollout: denial.is_none()
            && stored.is_some_and(|stored| rules != stored.rules || !workload.shares_template_with(stored)),
        assessment: Some(report.assessment),
        out_of_work: judge.evaluator.is_some() && judge.budget.is_spent(),
        denial,
        patch,
        warnings,
        changes,
        relaxed,
        rules,
        strategy,
    }
}

/// `None` leaves the workload as it was sent.
fn decide_afresh<'j>(judge: &'j Judge<'_>, intent: &Intent) -> Option<Resolution<'j>> {
    let stored = judge.request.stored;
    let resolution = match judge.context.changing_policy() {
        _ if !judge.is_changeable() => return None,
        Some(policy) => Resolution::of(judge, intent, solve(judge, policy, intent, &intent.strategy)),
        None if stored.is_some() && (intent.record.is_some() || marks::any(&judge.workload().rules)) => {
            Resolution::without_changes(judge, intent)
        }
        None => return None,
    };
    // Even a suspended Job's template can change only in what it says of nodes.
    let node_fields = [Field::NodeSelector, Field::RequiredNodes, Field::PreferredNodes, Field::Tolerations];
    let may_store = |job: &Rules| {
        Field::ALL.iter().all(|field| node_fields.contains(field) || resolution.rules[*field] == job[*field])
    };
    stored.filter(|stored| stored.kind == Kind::Job).is_none_or(|job| may_store(&job.rules)).then_some(resolution)
}

fn what_would_change(judge: &Judge<'_>, intent: &Intent, kept: &Rules) -> Vec<String> {
    let Some(policy) = judge.context.policy else { return Vec::new() };
    let resolution = Resolution::of(judge, intent, solve(judge, policy, intent, &intent.strategy));
    if resolution.rules == *kept && resolution.judged.proposal.strategy == intent.strategy {
        return Vec::new();
    }
    let mut warnings: Vec<String> =
        resolution.changes.iter().map(|change| format!("warn mode: Berth would have {change}.")).collect();
    let assessment = resolution.judged.assessment();
    if assessment.verdict != Verdict::Unknown
        && !warnings.is_empty()
        && (!resolution.warnings.is_empty() || !assessment.verdict.fits())
    {
        warnings.push(format!(
            "warn mode: with those changes, {} of {} replicas would run.",
            assessment.placed, assessment.replicas
        ));
    }
    warnings
}

/// A patch from Helm does not show whether the author's constraint has the very `nodeTaintsPolicy` that Berth's had.
fn doubtful_taints_policy(judge: &Judge<'_>, intent: &Intent) -> Option<String> {
    if !matches!(judge.request.origin, Origin::Admission { field_manager } if patches_without_trace(field_manager)) {
        return None;
    }
    let has_lost_it = |sent: &&Value| {
        let own = intent.rules[Field::Spread].iter().find(|own| has_same_list_key(own, sent));
        own.is_some_and(|own| own["nodeTaintsPolicy"] != sent["nodeTaintsPolicy"])
    };
    let workload = judge.workload();
    let sent = workload.rules[Field::Spread].iter().find(has_lost_it)?;
    if is_applied_constraint(workload, sent) {
        return None;
    }
    Some(format!(
        "your spread constraint on {} takes the place of Berth's, whose nodeTaintsPolicy goes with it. \
        If your chart sets nodeTaintsPolicy: Honor itself, run this upgrade once more.",
        sent["topologyKey"].as_str()?
    ))
}
