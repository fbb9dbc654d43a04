//! Turns runs into an outcome. One unscored run is enough unless the scheduler's choices could matter.

use super::outcome::{Chance, Outcome};
use super::run::{Run, Simulation};
use super::scheduler::NodeChoice;
use crate::model::workload::strategy::Strategy;

const PROBES: u64 = 3;
const SCORED_WHEN_SMALL: u64 = 12;
/// For a rollout that always stalled, but at different points.
const SCORED_WHEN_IN_DOUBT: u64 = 60;
const SCORED_WHEN_LARGE: u64 = 3;

pub fn try_out(simulation: Simulation<'_>) -> Outcome<'_> {
    let (run, chance) = sample(&simulation, simulation.run(NodeChoice::Next), |choice| simulation.run(choice));
    Outcome::of(simulation, run, chance)
}

/// A restart, once `settled` has come about.
pub fn try_next_rollout<'a>(mut settled: Outcome<'a>, strategy: &Strategy) -> Outcome<'a> {
    let Some((simulation, run)) = settled.played.take() else { return settled };
    let first = simulation.run_next(run, strategy);
    let (run, chance) = sample(&simulation, first, |choice| simulation.run_next(simulation.run(choice), strategy));
    Outcome::of(simulation, run, chance)
}

fn fits(run: &Run<'_>) -> bool {
    run.at_rest.stuck.is_none()
}

/// What a user could notice of how a run ends.
fn ending(run: &Run<'_>) -> (u64, u64, bool) {
    (run.at_rest.placed, run.at_rest.old_running, run.plane.scheduler.evicted().is_empty())
}

/// The run to report, and how others differ from it.
fn sample<'a>(simulation: &Simulation<'a>, first: Run<'a>, play: impl Fn(NodeChoice) -> Run<'a>) -> (Run<'a>, Chance) {
    if !first.is_open_to_chance || simulation.neighbours.work.is_spent() {
        return (first, Chance::default());
    }
    let differs = |run: &Run<'_>| ending(run) != ending(&first);
    let probes = || (1..=PROBES).map(|seed| play(NodeChoice::Random(seed)));
    // Scoring is expensive in a large cluster, so it is done only once unscored runs disagree.
    if !simulation.is_small() && !probes().any(|probe| differs(&probe)) {
        return (first, Chance::default());
    }

    let trials = if simulation.is_small() { SCORED_WHEN_SMALL } else { SCORED_WHEN_LARGE };
    let scored: Vec<Run<'a>> = (0..trials).map(|seed| play(NodeChoice::Scored(seed))).collect();
    let mut may_vary = scored.iter().any(differs);
    let (mut fitting, mut failing): (Vec<Run<'a>>, Vec<Run<'a>>) = scored.into_iter().partition(fits);
    if failing.is_empty() {
        let slowest = fitting.iter().position(|run| run.at_rest.waits_for_retry).unwrap_or(0);
        return (fitting.swap_remove(slowest), Chance { decides_fit: false, may_vary });
    }

    // A failure counts as certain only if no other run fits.
    let others: Vec<Run<'a>> = if fitting.is_empty() { probes().collect() } else { fitting };
    may_vary |= others.iter().any(differs);
    let mut decides_fit = fits(&first) || others.iter().any(fits);
    if !decides_fit && may_vary && first.at_rest.is_rollout && simulation.is_small() {
        decides_fit = (trials..SCORED_WHEN_IN_DOUBT).any(|seed| fits(&play(NodeChoice::Scored(seed))));
    }
    failing.sort_by_key(|run| run.at_rest.placed);
    let median = failing.swap_remove(failing.len() / 2);
    (median, Chance { decides_fit, may_vary })
}
