//! Every case recorded from the real scheduler and controllers.

use std::io::{BufRead, BufReader};

use berth::policy::Settings;
use berth::simulate::{Evaluator, Obstacle, Replay, Verdict, WorkLimit};
use berth::snapshot::Snapshot;
use serde_json::Value;

use crate::objects::{Edit, namespace};
use crate::world::{assess, decide, home, snapshot_of, whole_snapshot_of, workload};

fn cases(gzipped: &[u8]) -> Vec<(Value, Snapshot)> {
    let lines = BufReader::new(flate2::read::GzDecoder::new(gzipped)).lines();
    let cases = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    cases.map(|case| (case.clone(), snapshot_of(case["cluster"]["items"].as_array().unwrap(), "1.34.3"))).collect()
}

fn placements() -> Vec<(Value, Snapshot)> {
    cases(include_bytes!("../fixtures/conformance/placement.jsonl.gz"))
}

fn rollouts() -> Vec<(Value, Snapshot)> {
    cases(include_bytes!("../fixtures/conformance/rollout.jsonl.gz"))
}

#[test]
fn feasible_sets_choices_and_reasons_equal_the_schedulers() {
    let cases = placements();
    assert_eq!(cases.len(), 518);
    for (case, cluster) in cases {
        let (name, home, budget) = (&case["name"], home(&cluster), WorkLimit::new(u64::MAX));
        let settings = Settings::default();
        let evaluator = Evaluator::new(&cluster, &settings, &budget);
        let mut replay = Replay::new(&workload(&case["workload"]), evaluator.neighbours(&home)).unwrap();
        let id = |node: &Value| cluster.nodes.named(node.as_str().unwrap()).unwrap();
        for (at, step) in case["steps"].as_array().unwrap().iter().enumerate() {
            let mut recorded: Vec<_> = step["feasible"].as_array().unwrap().iter().map(id).collect();
            recorded.sort_unstable();
            assert_eq!(replay.feasible(), Ok(recorded.clone()), "{name}, step {at}");
            assert!(replay.best(&recorded).contains(&id(&step["chosen"])), "{name}, step {at}: not a best score");
            replay.bind(id(&step["chosen"]));
        }
        if let Some(message) = case["message"].as_str() {
            let sentence = match replay.feasible() {
                Err(Obstacle::Nodes(refusals)) => refusals.to_string(),
                Err(Obstacle::Rejected(text)) => format!("0/{} nodes are available: {text}.", cluster.nodes.len()),
                other => panic!("{name}: {other:?}"),
            };
            assert!(message.starts_with(&sentence), "{name}:\n{sentence}\n{message}");
        }
    }
}

#[test]
fn verdicts_equal_the_recorded_outcomes() {
    for (case, cluster) in placements() {
        let (assessment, _) = assess(&cluster, &case["workload"]);
        let placed = case["steps"].as_array().unwrap().len() as u64;
        if case["placedWithRandomChoices"].as_array().unwrap().iter().all(|other| *other == placed) {
            assert_eq!(assessment.placed, placed, "{}", case["name"]);
        }
        let fits = case["message"].is_null();
        assert!(assessment.depends_on_chance() || (assessment.verdict() == Verdict::Fits) == fits, "{}", case["name"]);
    }
}

#[test]
fn rollouts_end_as_recorded() {
    let cases = rollouts();
    assert_eq!(cases.len(), 100);
    for (case, cluster) in cases {
        let (assessment, _) = assess(&cluster, &case["workload"]);
        let name = &case["name"];
        assert_eq!(case["completes"], assessment.verdict() == Verdict::Fits, "{name}: {assessment:?}");
        assert_eq!(
            (&case["newRunning"], &case["oldRunning"]),
            (&assessment.placed.into(), &assessment.old_running.into()),
            "{name}"
        );
        assert!(assessment.waits_for_retry() || case["waitsForRetry"] == false, "{name}: no warning of the wait");
    }
}

/// Run it with `--nocapture` for the share of each verdict.
#[test]
fn no_verdict_on_an_autoscaled_cluster_is_wrong_and_few_are_unknown() {
    let cases = cases(include_bytes!("../fixtures/conformance/autoscaled.jsonl.gz"));
    assert_eq!(cases.len(), 206);
    let relaxing = namespace("shop")
        .annotation("berth.dev/relax", "spread,anti-affinity,pod-affinity,node-affinity,max-unavailable");
    let (mut wrong, mut unknown) = (Vec::new(), Vec::new());
    for (case, cluster) in &cases {
        let (name, manifest, all_run) = (&case["name"], &case["workload"], case["allRun"] == true);
        let decision = decide(cluster, &Settings::default(), manifest);
        if decision.assessment.is_unknown() {
            unknown.push(format!("{name}: {:?}", decision.warnings()));
        } else if decision.assessment.fits() != all_run {
            wrong.push(format!("{name}: {:?} {:?}", decision.assessment, decision.warnings()));
        }
        let objects =
            [case["cluster"]["items"].as_array().unwrap().as_slice(), std::slice::from_ref(&relaxing)].concat();
        let decision = decide(&whole_snapshot_of(&objects, "1.34.3"), &Settings::default(), manifest);
        if all_run && !decision.relaxed.is_empty() {
            wrong.push(format!("{name} ran as it was: {:?}", decision.warnings()));
        }
    }
    println!("{} of {} are unknown: {unknown:#?}", unknown.len(), cases.len());
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(unknown.len() * 5 <= cases.len());
}
