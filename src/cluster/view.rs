//! One published snapshot, and how far each of its kinds can be trusted as time passes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::watch::OVERDUE_AFTER;
use crate::model::kind::Kind;
use crate::snapshot::{Coverage, Snapshot};

/// Long enough to ride out a reconnection or a small relist.
pub const STALE_AFTER: Duration = Duration::from_secs(15);

/// Every verdict needs these kinds.
pub fn is_essential(kind: Kind) -> bool {
    matches!(kind, Kind::Namespace | Kind::Node | Kind::Pod)
}

#[derive(Clone, Copy)]
pub(super) enum Freshness {
    /// The watch works, and this was its last sign of life.
    Confirmed(Instant),
    /// Changes since then may be missing.
    Behind(Instant),
    /// The kind is unreadable, but that is the operator's choice and no fault.
    Forbidden,
}

impl Freshness {
    /// The freshness of a snapshot that has taken no change since `limit`.
    pub fn no_later_than(self, limit: Instant) -> Freshness {
        match self {
            Freshness::Confirmed(at) => Freshness::Confirmed(at.min(limit)),
            Freshness::Behind(since) => Freshness::Behind(since.min(limit)),
            Freshness::Forbidden => Freshness::Forbidden,
        }
    }

    pub fn is_stale(self, now: Instant) -> bool {
        self.stale_at().is_none_or(|at| at <= now)
    }

    /// Silence counts too, so a kind gets stale even if no task is left to report a fault.
    fn stale_at(self) -> Option<Instant> {
        match self {
            Freshness::Confirmed(at) | Freshness::Behind(at) => Some(at + STALE_AFTER),
            Freshness::Forbidden => None,
        }
    }

    fn age(self) -> Duration {
        match self {
            Freshness::Behind(since) => since.elapsed(),
            Freshness::Confirmed(at) if at.elapsed() >= OVERDUE_AFTER => at.elapsed(),
            Freshness::Confirmed(_) | Freshness::Forbidden => Duration::ZERO,
        }
    }
}

pub(super) struct View {
    /// The kinds that were stale when the view was made are already marked as unreadable.
    snapshot: Arc<Snapshot>,
    /// Empty for a cluster that never changes. A kind has one entry for each of its watches.
    freshness: Vec<(Kind, Freshness)>,
    /// Until then `snapshot` can be used as it is, so that a request reads the clock and nothing else.
    valid_until: Option<Instant>,
}

impl View {
    pub fn new(mut snapshot: Snapshot, freshness: Vec<(Kind, Freshness)>) -> View {
        let now = Instant::now();
        mark_stale_kinds(&mut snapshot, &freshness, now);
        let deadlines = freshness.iter().filter(|(kind, one)| is_essential(*kind) || !one.is_stale(now));
        let valid_until = deadlines.filter_map(|(_, one)| one.stale_at()).min();
        View { snapshot: Arc::new(snapshot), freshness, valid_until }
    }

    /// `None` if an essential kind is stale.
    pub fn trusted(&self) -> Option<Arc<Snapshot>> {
        let now = Instant::now();
        if self.valid_until.is_none_or(|until| now < until) {
            return Some(self.snapshot.clone());
        }
        if self.freshness.iter().any(|(kind, one)| is_essential(*kind) && one.is_stale(now)) {
            return None;
        }
        Some(self.latest())
    }

    /// The snapshot, with every kind that is stale by now marked as unreadable.
    pub fn latest(&self) -> Arc<Snapshot> {
        let mut snapshot = Snapshot::clone(&self.snapshot);
        mark_stale_kinds(&mut snapshot, &self.freshness, Instant::now());
        Arc::new(snapshot)
    }

    /// For how long the kind that is furthest behind may have missed changes.
    pub fn age(&self) -> Duration {
        self.freshness.iter().map(|(_, one)| one.age()).max().unwrap_or_default()
    }
}

fn mark_stale_kinds(snapshot: &mut Snapshot, freshness: &[(Kind, Freshness)], now: Instant) {
    for (kind, one) in freshness {
        if one.is_stale(now) {
            snapshot.catalog.set_coverage(*kind, Coverage::Unreadable);
        }
    }
}
