//! Random workloads and updates, each foreseen by the library and then played out by the real control plane.
//!
//! `DIFFERENTIAL_SEED` is the first cluster's seed, and `DIFFERENTIAL_CASES` how many writes to judge.

#[path = "../evaluator/draw.rs"]
mod draw;

mod case;
mod rest;
mod scenario;
mod stage;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use self::draw::Draw;
use self::scenario::Scenario;
use self::stage::Stage;
use crate::harness::Cluster;
use crate::objects;

/// Making nodes and their pods costs more than a case does, so several workloads take turns on them.
const SCENARIOS_PER_CLUSTER: usize = 6;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn the_evaluator_foresees_what_the_control_plane_does() {
    let (first_seed, wanted) = (setting("DIFFERENTIAL_SEED", 0), setting("DIFFERENTIAL_CASES", 150));
    let cluster = Cluster::without_berth();
    let mut stage = Stage::new(&cluster.plane);
    let (mut tally, mut cases, mut disagreements) = (BTreeMap::<String, u64>::new(), 0, Vec::new());
    let start = Instant::now();
    for seed in first_seed.. {
        let mut draw = Draw::new(seed);
        stage.set_cluster(&mut draw, seed);
        for turn in 0..SCENARIOS_PER_CLUSTER {
            let scenario = Scenario::draw(&mut draw, &format!("w{seed}-{turn}"), stage.nodes);
            stage.add(&scenario.props);
            for step in 0..scenario.manifests.len() {
                let report = case::play(&mut stage, &scenario, step);
                cases += 1;
                report.tags.into_iter().for_each(|tag| *tally.entry(tag).or_default() += 1);
                if let Err(fault) = report.agreement {
                    let name = format!("differential-{}-{seed}-{turn}-{step}.json", stage.version);
                    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
                    fs::write(&path, report.evidence.to_string()).unwrap();
                    eprintln!("DISAGREES {}: {fault}", path.display());
                    disagreements.push(fault);
                    break;
                }
            }
            stage.remove(&scenario);
        }
        eprintln!("seed {seed}: {cases} cases, {} disagreements, {:.0?}", disagreements.len(), start.elapsed());
        if cases >= wanted {
            break;
        }
    }
    eprintln!("Kubernetes {}, {cases} cases: {tally:#?}", stage.version);
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}
