//! Spreads work over the cores, keeping its order and only a little of it in memory.

use std::num::NonZero;
use std::sync::mpsc::sync_channel;
use std::thread;

const BATCH: usize = 64;
const BATCHES_QUEUED: usize = 4;
/// One thread hands out the work and one collects it. They cannot keep more workers than this busy.
const MOST_WORKERS: usize = 6;

/// Gives `collect` the result of `work` for each item in turn, until it fails.
pub fn map_in_order<T: Send, U: Send, E>(
    mut items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> U + Sync,
    mut collect: impl FnMut(U) -> Result<(), E>,
) -> Result<(), E> {
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_WORKERS);
    thread::scope(|scope| {
        let mut inboxes = Vec::new();
        let mut outboxes = Vec::new();
        for _ in 0..workers {
            let (inbox, batches) = sync_channel::<Vec<T>>(BATCHES_QUEUED);
            let (results, outbox) = sync_channel::<Vec<U>>(BATCHES_QUEUED);
            let work = &work;
            scope.spawn(move || {
                for batch in batches {
                    if results.send(batch.into_iter().map(work).collect()).is_err() {
                        break;
                    }
                }
            });
            inboxes.push(inbox);
            outboxes.push(outbox);
        }
        scope.spawn(move || {
            for inbox in inboxes.iter().cycle() {
                let batch: Vec<T> = items.by_ref().take(BATCH).collect();
                if batch.is_empty() || inbox.send(batch).is_err() {
                    break;
                }
            }
        });
        // Batches are collected from the workers in the order in which they were handed out.
        for outbox in outboxes.iter().cycle() {
            let Ok(results) = outbox.recv() else { break };
            for result in results {
                collect(result)?;
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_and_a_failure_stops_endless_work() {
        let mut seen = Vec::new();
        let outcome = map_in_order(
            0..,
            |number: u64| number * 2,
            |double| {
                seen.push(double);
                if double < 2000 { Ok(()) } else { Err(double) }
            },
        );
        assert_eq!(outcome, Err(2000));
        assert_eq!(seen, (0..=1000).map(|number| number * 2).collect::<Vec<_>>());
    }
}
