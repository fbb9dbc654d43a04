//! A write to a Namespace: refuses a bad annotation, and says what a good one will do to the workloads there.

use crate::decision::{Context, Request, decide};
use crate::model::namespace::Namespace;
use crate::model::object::Key;
use crate::notes::{Denial, Finding, Note};
use crate::policy::{Policy, Problem};

const MOST_PREVIEWED: usize = 500;
const MOST_NAMED: usize = 5;
/// Opening a workload and deciding it costs about this much even when the evaluator has little to do.
const LEAST_WORK_EACH: u64 = 20_000;

#[derive(Default)]
pub struct NamespaceReview {
    pub denial: Option<Denial>,
    pub notes: Vec<Note>,
    /// Reviewing again with a higher work limit could say more.
    pub out_of_work: bool,
}

/// The namespace and the policy of `context` are not used.
pub fn review(new: &Namespace, old: Option<&Namespace>, context: &Context<'_>) -> NamespaceReview {
    let (policy, former) = (Policy::of(new, context.settings), old.and_then(|old| Policy::of(old, context.settings)));
    // A problem that is already stored must not stand in the way of mending another.
    let is_stored = |problem: &Problem| {
        former.as_ref().is_some_and(|former| former.problems.contains(problem))
            && old.is_some_and(|old| old.annotations.get(&problem.key) == new.annotations.get(&problem.key))
    };
    let problems = policy.iter().flat_map(|policy| &policy.problems).cloned();
    let (stored, mut written): (Vec<Problem>, Vec<Problem>) = problems.partition(is_stored);
    let mut review = NamespaceReview::default();
    if !written.is_empty() {
        written.truncate(MOST_NAMED);
        review.denial = Some(Denial::BadAnnotations(written));
        return review;
    }
    review.notes.extend(stored.into_iter().map(Note::BadAnnotation));
    review.notes.extend(Finding::of_namespace(new).map(Note::Finding));
    if let Some(old) = old
        && policy != former
    {
        let before = Context { namespace: old, policy: former.as_ref(), ..*context };
        review.preview(&before, &Context { namespace: new, policy: policy.as_ref(), ..*context });
    }
    review
}

impl NamespaceReview {
    /// Decides each workload's next rollout under both policies.
    fn preview(&mut self, before: &Context<'_>, after: &Context<'_>) {
        let Some(cluster) = after.cluster else { return };
        let in_namespace = cluster.catalog.workloads(Some(&after.namespace.name));
        let all: Vec<_> = in_namespace.filter(|stored| !stored.kind.shape().has_fixed_template).collect();
        let seen = all.len().min(MOST_PREVIEWED);
        let work_limit = after.work_limit / (2 * seen.max(1)) as u64;
        if work_limit < LEAST_WORK_EACH {
            self.out_of_work = true;
            return;
        }
        let (mut changing, mut breaking) = (0, Vec::new());
        for stored in all[..seen].iter().filter_map(|stored| stored.open().ok()) {
            let restarted = stored.restarted("next");
            let [was, will] = [before, after].map(|context| {
                decide(&Request::edit(&restarted, &stored), &Context { work_limit, with_diagnosis: false, ..*context })
            });
            self.out_of_work |= was.out_of_work || will.out_of_work;
            if was.rules == will.rules {
                continue;
            }
            changing += 1;
            if was.assessment.is_better_than(&will.assessment) && will.assessment.placed < will.assessment.replicas {
                breaking.push((Key::of(&stored), will.assessment));
            }
        }
        if changing > 0 {
            let lose_changes = after.changing_policy().is_none();
            self.notes.push(Note::WorkloadsWouldChange { changing, seen, total: all.len(), lose_changes });
        }
        if !breaking.is_empty() {
            self.notes.push(Note::WorkloadsWouldBreak(breaking));
        }
    }
}
