//! Which running workloads are due for repair, and whether an allowed relaxation cures them.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::decision::{Context, Request, decide};
use crate::model::meta::REPAIR_REQUESTED;
use crate::model::object::Key;
use crate::model::pod::{PodClass, State};
use crate::model::workload::Workload;
use crate::notes::Note;
use crate::snapshot::Snapshot;

/// The least time between two repair requests for one workload, however short its `repair_after` is.
const LEAST_PAUSE: Duration = Duration::from_secs(60);
/// A repair that has not finished by now no longer holds others back. It is a Deployment's default progress deadline.
const LONGEST_ROLLOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq)]
pub enum Cure {
    /// Set `berth.dev/repair-requested` to `stamp(now)`. The notes say what the webhook will then do.
    Request(Vec<Note>),
    /// Only a person can do it. The notes say what.
    Advise(Vec<Note>),
}

/// The value for `berth.dev/repair-requested`. Later ones sort higher.
pub fn stamp(now: Timestamp) -> String {
    now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

fn has_passed(span: Duration, since: i64, now: Timestamp) -> bool {
    u64::try_from(now.as_second() - since).is_ok_and(|seconds| Duration::from_secs(seconds) >= span)
}

fn requested_within(span: Duration, workload: &Workload, now: Timestamp) -> bool {
    let requested = workload.meta.annotation(REPAIR_REQUESTED).and_then(|text| text.parse::<Timestamp>().ok());
    requested.is_some_and(|then| then.as_second().abs_diff(now.as_second()) < span.as_secs())
}

/// The workloads with a pod that has been unschedulable for its namespace's time, longest waiting first.
pub fn due(cluster: &Snapshot, now: Timestamp, repair_after: impl Fn(&str) -> Option<Duration>) -> Vec<Key> {
    let mut waiting = BTreeMap::<Key, u32>::new();
    for cohort in cluster.pods.cohorts().filter(|cohort| !cohort.class.terminating) {
        let since = cohort.members.iter().filter_map(|member| match member.state {
            State::Waiting { unschedulable_since } => unschedulable_since,
            _ => None,
        });
        let is_due = |since: &u32| {
            repair_after(&cohort.class.namespace).is_some_and(|after| has_passed(after, (*since).into(), now))
        };
        if let Some(since) = since.min().filter(is_due)
            && let Some(key) = workload_of(&cohort.class, cluster)
        {
            waiting.entry(key).and_modify(|known| *known = since.min(*known)).or_insert(since);
        }
    }
    let mut due: Vec<(Key, u32)> = waiting.into_iter().collect();
    due.sort_by_key(|(_, since)| *since);
    due.into_iter().map(|(key, _)| key).collect()
}

fn workload_of(pod: &PodClass, cluster: &Snapshot) -> Option<Key> {
    let key = cluster.catalog.workload_of(&pod.namespace, pod.owner.as_ref()?, &pod.labels)?;
    key.kind.is_replicated().then_some(key)
}

/// How many repairs are still rolling out. Every replica of Berth counts the same ones.
pub fn in_flight(cluster: &Snapshot, now: Timestamp) -> usize {
    let requested = cluster
        .catalog
        .workloads(None)
        .filter(|stored| stored.may_have(REPAIR_REQUESTED))
        .filter_map(|stored| stored.open().ok());
    let is_rolling = |workload: &Workload| {
        let cohorts = cluster.cohorts_of(workload);
        let revision = |class: &PodClass| class.labels.get(workload.shape().revision_label).map(String::from);
        let is_mixed = cohorts.windows(2).any(|pair| revision(&pair[0].class) != revision(&pair[1].class));
        is_mixed || cohorts.iter().flat_map(|cohort| &cohort.members).any(|member| member.state != State::Ready)
    };
    requested.filter(|workload| requested_within(LONGEST_ROLLOUT, workload, now) && is_rolling(workload)).count()
}

/// `stored` is due. `None` if nothing allowed cures it, or if it was tried a moment ago.
pub fn cure(stored: &Workload, context: &Context<'_>, now: Timestamp) -> Option<Cure> {
    let (policy, cluster) = (context.changing_policy()?, context.cluster?);
    if stored.controls.paused
        || stored.meta.controller().is_some()
        || requested_within(policy.repair_after?.max(LEAST_PAUSE), stored, now)
    {
        return None;
    }
    if stored.is_ordered() {
        let mut decision = decide(&Request::running(stored), context);
        decision.notes.push(Note::DeletePendingPod);
        return decision.assessment.does_not_fit().then_some(Cure::Advise(decision.notes));
    }
    let mut requested = stored.clone();
    requested.meta.annotations.get_or_insert_default().insert(REPAIR_REQUESTED.into(), stamp(now));
    let decision = decide(&Request::edit(&requested, stored), context);
    // If someone rolled back from this very template, a repair would undo their rollback.
    let template = stored.revision_digest(&decision.rules);
    let was_undone = cluster.catalog.revisions(stored).any(|set| set.template == template);
    let cures = decision.starts_rollout && decision.assessment.fits() && !was_undone;
    cures.then_some(Cure::Request(decision.notes))
}
