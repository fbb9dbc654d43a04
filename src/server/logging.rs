//! JSON lines on standard error, written by a thread of their own so that a stalled reader holds up no request.

use std::io;

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Lines past these are dropped. The library's default would hold tens of MiB.
const QUEUED_LINES: usize = 2048;

/// Gives the count of dropped lines, and a guard that waits a second for the queued ones when it is dropped.
pub fn start(level: tracing::Level) -> (ErrorCounter, WorkerGuard) {
    let (writer, guard) =
        NonBlockingBuilder::default().lossy(true).buffered_lines_limit(QUEUED_LINES).finish(io::stderr());
    let dropped = writer.error_counter();
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(writer);
    // Libraries log whole responses when they cannot decode one, pods' environments included.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // This fails only if the caller has set up logging already.
    tracing_subscriber::registry().with(lines).with(own).try_init().ok();
    (dropped, guard)
}
