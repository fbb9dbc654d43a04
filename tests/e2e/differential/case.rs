//! One write: Berth decides, its output is stored with no webhook, and the outcome is held against the decision.

use std::collections::{BTreeMap, BTreeSet};

use berth::decision::{self, Context, FULL_WORK_LIMIT, Origin, Request};
use berth::model::kind::Kind;
use berth::model::meta::Meta;
use berth::model::namespace::Namespace;
use berth::model::workload::Workload;
use berth::policy::{Policy, Settings};
use berth::simulate::{Assessment, Evaluator, Fit, Replay, Unknown, Verdict, WorkLimit};
use berth::snapshot::{NodeId, Snapshot};
use serde_json::{Value, json};

use super::draw::OWN;
use super::rest::{Rest, Watcher};
use super::scenario::Scenario;
use super::stage::Stage;
use crate::harness::path_of;

pub struct Report {
    /// What kind of case it was, and which checks it got.
    pub tags: BTreeSet<String>,
    pub agreement: Result<(), String>,
    pub evidence: Value,
}

pub fn play(stage: &mut Stage<'_>, scenario: &Scenario, step: usize) -> Report {
    let (api, manifest) = (stage.api, &scenario.manifests[step]);
    let (kind, path) = (scenario.kind(), path_of(manifest));
    let write = |object: &Value, query: &str| match step {
        0 => api.post(object, query).ok(),
        _ => api.request("PUT", &format!("{path}{query}"), object).ok(),
    };
    let decode = |object: &Value| Workload::decode(kind, &object.to_string()).unwrap();
    let mut changing = vec![Kind::Pod, Kind::ReplicaSet, kind];
    if step == 0 || !scenario.props.is_empty() || scenario.has_claims() {
        changing.extend([Kind::LimitRange, Kind::ResourceQuota, Kind::PersistentVolumeClaim, Kind::PersistentVolume]);
    }
    let watcher = Watcher { plane: stage.plane, path: path.clone(), has_claims: scenario.has_claims() };
    let quota = watcher.quota();
    let before = stage.snapshot(&changing);
    let (cluster_before, bystanders_before) = (stage.as_list(), bystanders(stage.listed(Kind::Pod)));
    let stored = stage.own(kind).map(decode);

    // A dry run gives the object with its defaults, as a webhook gets it.
    let mut object = write(manifest, "?dryRun=All");
    object["metadata"] = manifest["metadata"].clone();
    let namespace = Namespace::from(serde_json::from_value::<Meta>(scenario.namespace["metadata"].clone()).unwrap());
    let settings = Settings::default();
    let policy = Policy::of(&namespace, &settings);
    let context = Context {
        namespace: &namespace,
        policy: policy.as_ref(),
        cluster: Some(&before),
        settings: &settings,
        work_limit: FULL_WORK_LIMIT,
        with_diagnosis: true,
        with_layout: true,
    };
    let origin = Origin::Admission { field_manager: "kubectl-replace" };
    let decision = decision::decide(&Request { workload: &decode(&object), stored: stored.as_ref(), origin }, &context);
    json_patch::patch(&mut object, &decision.patch).unwrap();
    let foreseen = decision.assessment;
    let written = decode(&write(&object, ""));

    // Alike pods that only ever arrive all get the same answer, however early they asked.
    let is_plain = step == 0 && kind == Kind::Deployment && !scenario.has_claims();
    let can_preempt = before.pods.lowest_priority() < Some(0) || !written.pod.priority_class_name.is_empty();
    let settled = watcher.at_rest(!is_plain || can_preempt);
    let rest = settled.clone().unwrap_or_default();
    let after = stage.snapshot(if rest.refusals.is_empty() { &[Kind::Pod] } else { &changing });
    let has_evicted = bystanders(stage.listed(Kind::Pod)) < bystanders_before;

    let checks_steps =
        step == 0 && !has_evicted && kind != Kind::DaemonSet && written.controls.volume_claim_templates.is_empty();
    let checks_reasons = !rest.refusals.is_empty() && !rest.waits_below_partition && !rest.is_frozen;
    let compared = compare(&foreseen, &rest, has_evicted);
    let is_void = compared.is_err() && quota.is_some_and(|quota| watcher.has_overrun(&quota));
    let mut agreement = settled.and(if is_void { Ok(()) } else { compared });
    if checks_steps {
        agreement = agreement.and_then(|()| check_steps(&written, &namespace, &before, &rest));
    }
    if checks_reasons {
        let context = Context { cluster: Some(&after), ..context };
        agreement = agreement.and_then(|()| check_reasons(&decode(stage.own(kind).unwrap()), &context, &rest));
    }

    let marks = [
        (true, kind.name()),
        (true, foreseen.verdict().name()),
        (step > 0, "update"),
        (foreseen.is_rollout, "rollout"),
        (!decision.patch.0.is_empty(), "patched"),
        (!decision.relaxed.is_empty(), "relaxed"),
        (!written.pod.priority_class_name.is_empty(), "PriorityClass"),
        (!written.pod.runtime_class_name.is_empty(), "RuntimeClass"),
        (foreseen.depends_on_chance(), "chance: verdict"),
        (foreseen.may_vary && !foreseen.depends_on_chance(), "chance: counts"),
        (rest.is_behind_old_pod, "behind an old pod"),
        (is_void, "void: Kubernetes overran the quota"),
        (checks_steps, "checked: steps"),
        (checks_reasons, "checked: reasons"),
    ];
    let marked = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, tag)| tag);
    let tags =
        marked.chain(scenario.tags.iter().copied()).chain(stage.tags.iter().copied()).map(String::from).collect();
    let evidence = match agreement {
        Ok(()) => Value::Null,
        Err(_) => json!({"before": cluster_before, "workload": object, "after": stage.as_list()}),
    };
    Report { tags, agreement, evidence }
}

/// How many pods of other workloads are there to stay.
fn bystanders(pods: &[Value]) -> usize {
    let stays =
        |pod: &&Value| pod["metadata"]["labels"][OWN].is_null() && pod["metadata"]["deletionTimestamp"].is_null();
    pods.iter().filter(stays).count()
}

fn compare(foreseen: &Assessment, rest: &Rest, has_evicted: bool) -> Result<(), String> {
    if let Fit::Unknown(reason) = &foreseen.fit {
        // Nothing else that is drawn is beyond the evaluator.
        return if *reason == Unknown::PartitionWithoutPods { Ok(()) } else { Err(format!("unknown: {reason}")) };
    }
    let placed = rest.nodes.len() as u64;
    let fits = placed == rest.wanted;
    let same_verdict = foreseen.depends_on_chance() || foreseen.verdict().fits() == fits;
    // A pod can also preempt an old one of its own workload, which leaves no trace.
    let same_evictions = !fits
        || match foreseen.verdict() {
            Verdict::Fits => !has_evicted,
            Verdict::FitsWithPreemption => has_evicted || foreseen.is_rollout,
            _ => true,
        };
    let same_counts = (foreseen.placed, foreseen.old_running) == (placed, rest.old_running) && same_evictions;
    // Behind an old pod, the counts are of what deleting that pod brings.
    let agrees = foreseen.replicas == rest.wanted
        && same_verdict
        && (same_counts || foreseen.may_vary || rest.is_behind_old_pod);
    if agrees {
        return Ok(());
    }
    let Rest { wanted, nodes, old_running, refusals, .. } = rest;
    Err(format!("{foreseen:?}, but {nodes:?} of {wanted}, {old_running} old, evicted: {has_evicted}, {refusals:?}"))
}

/// Bindings do not show their order, so some order of the real ones must be feasible at every step.
fn check_steps(workload: &Workload, home: &Namespace, before: &Snapshot, rest: &Rest) -> Result<(), String> {
    let chosen: Vec<NodeId> = rest.nodes.iter().map(|name| before.nodes.named(name).unwrap()).collect();
    let (settings, work) = (Settings::default(), WorkLimit::new(u64::MAX));
    let (mut open, mut seen) = (vec![(Vec::new(), chosen)], BTreeSet::new());
    while let Some((done, left)) = open.pop() {
        if left.is_empty() {
            return Ok(());
        }
        let evaluator = Evaluator::new(before, &settings, &work);
        let Some(mut replay) = Replay::new(workload, evaluator.neighbours(home)) else { break };
        done.iter().for_each(|node| replay.bind(*node));
        let feasible = replay.feasible().unwrap_or_default();
        for at in (0..left.len()).filter(|at| feasible.contains(&left[*at])) {
            let (mut done, mut left) = (done.clone(), left.clone());
            done.push(left.remove(at));
            if seen.insert((done[0], left.clone())) {
                open.push((done, left));
            }
        }
    }
    Err(format!("no order of {:?} is feasible", rest.nodes))
}

/// For the cluster as it came to rest, whatever chance did on the way.
fn check_reasons(stored: &Workload, context: &Context<'_>, rest: &Rest) -> Result<(), String> {
    let nodes = context.cluster.unwrap().nodes.len();
    let obstacle = decision::decide(&Request::running(stored), context).obstacle;
    let foreseen = obstacle.map(|obstacle| berth::notes::reasons_of(&obstacle, nodes)).unwrap_or_default();
    let mut real = BTreeMap::new();
    // A DaemonSet's pods each ask for one node.
    for message in rest.refusals.values().take(if stored.kind == Kind::DaemonSet { usize::MAX } else { 1 }) {
        let sentence = message.split_once(": ").unwrap().1.split(". ").next().unwrap().trim_end_matches('.');
        for reason in sentence.split(", ") {
            match reason.split_once(' ').and_then(|(count, text)| Some((count.parse::<usize>().ok()?, text))) {
                Some((_, text)) if stored.kind == Kind::DaemonSet && text.ends_with("[NodeAffinity]") => {}
                Some((count, text)) => *real.entry(text.to_string()).or_default() += count,
                None => drop(real.insert(reason.to_string(), nodes)),
            }
        }
    }
    // Berth does not know which node a Pending pod is for, so it can blame another that would stall the rollout too.
    let blames_another_node = stored.kind == Kind::DaemonSet && rest.old_running > 0 && !foreseen.is_empty();
    if foreseen == real || blames_another_node {
        Ok(())
    } else {
        Err(format!("the reasons are {real:?}, not {foreseen:?}"))
    }
}
