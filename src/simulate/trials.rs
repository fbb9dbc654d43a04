//! Turns runs into a verdict. One unscored run is enough unless the scheduler's choices could matter.

use crate::model::workload::strategy::Strategy;
use crate::simulate::assessment::Outcome;
use crate::simulate::run::{Run, Simulation};
use crate::simulate::scheduler::NodeChoice;

const PROBES: u64 = 3;
const SCORED_WHEN_SMALL: u64 = 12;
/// For a rollout that always stalled, but at different points.
const SCORED_WHEN_IN_DOUBT: u64 = 60;
const SCORED_WHEN_LARGE: u64 = 3;

pub fn judge(simulation: Simulation<'_>) -> Outcome<'_> {
    let (run, chance) = settle(&simulation, simulation.run(NodeChoice::Next), |choice| simulation.run(choice));
    Outcome::of(simulation, run, chance)
}

pub fn judge_next<'a>(settled: Outcome<'a>, strategy: &Strategy) -> Outcome<'a> {
    let Outcome { simulation: Some(simulation), run: Some(run), .. } = settled else { return settled };
    let first = simulation.run_next(run, strategy);
    let (run, chance) = settle(&simulation, first, |choice| simulation.run_next(simulation.run(choice), strategy));
    Outcome::of(simulation, run, chance)
}

/// How much of an outcome is up to the scheduler's choices and the controllers' races.
#[derive(Clone, Copy, Default)]
pub struct Chance {
    pub depends_on_chance: bool,
    pub may_vary: bool,
}

/// The run to report, and how others differ from it.
fn settle<'a>(simulation: &Simulation<'a>, first: Run<'a>, play: impl Fn(NodeChoice) -> Run<'a>) -> (Run<'a>, Chance) {
    if !first.is_open_to_chance || simulation.work.is_spent() {
        return (first, Chance::default());
    }
    let fits = |run: &Run<'_>| run.progress.stuck.is_none();
    let ending = |run: &Run<'_>| (run.progress.placed, run.progress.old_running, run.scheduler.evicted.is_empty());
    let probes = || (1..=PROBES).map(|seed| play(NodeChoice::Random(seed)));
    // Scores are dear in a large cluster, so they wait until unscored runs disagree.
    if !simulation.is_small() && probes().all(|probe| ending(&probe) == ending(&first)) {
        return (first, Chance::default());
    }
    let trials = if simulation.is_small() { SCORED_WHEN_SMALL } else { SCORED_WHEN_LARGE };
    let scored: Vec<Run<'a>> = (0..trials).map(|seed| play(NodeChoice::Scored(seed))).collect();
    let may_vary = scored.iter().any(|run| ending(run) != ending(&first));
    let (mut fitting, mut failing): (Vec<Run<'a>>, Vec<Run<'a>>) = scored.into_iter().partition(fits);
    if failing.is_empty() {
        let slowest = fitting.iter().position(|run| run.progress.waits_for_retry).unwrap_or(0);
        return (fitting.swap_remove(slowest), Chance { depends_on_chance: false, may_vary });
    }
    let others: Vec<Run<'a>> = if fitting.is_empty() { probes().collect() } else { fitting };
    let may_vary = may_vary || others.iter().any(|run| ending(run) != ending(&first));
    let is_in_doubt = may_vary && first.progress.is_rollout && simulation.is_small();
    let fits_rarely = || (trials..SCORED_WHEN_IN_DOUBT).any(|seed| fits(&play(NodeChoice::Scored(seed))));
    let depends_on_chance = fits(&first) || others.iter().any(fits) || is_in_doubt && fits_rarely();
    failing.sort_by_key(|run| run.progress.placed);
    (failing.swap_remove(failing.len() / 2), Chance { depends_on_chance, may_vary })
}
