//! Micro-benchmarks of the evaluator and the cache, on a cluster in memory: `cargo bench --bench micro -- FILTER`.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that goes wrong stops")]

mod cache;
mod evaluator;
#[path = "../../tests/objects/mod.rs"]
mod objects;
#[path = "../world/mod.rs"]
mod world;

use std::time::Duration;

use criterion::Criterion;

/// The same as the server's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(10)
        .nresamples(2_000)
        .configure_from_args();
    evaluator::run(&mut criterion);
    cache::run(&mut criterion);
    criterion.final_summary();
}
