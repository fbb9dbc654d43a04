//! Seeded random histories. `WALK_SEEDS=100..120` runs others than the usual few.

mod clients;
mod draw;
mod rollouts;

use std::ops::Range;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("WALK_SEEDS") else { return usual };
    let (first, end) = seeds.split_once("..").expect("WALK_SEEDS is a range, such as 100..120");
    first.parse().unwrap()..end.parse().unwrap()
}
