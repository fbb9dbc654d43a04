//! What a follower tells the parts of the cache.

use std::time::Instant;

use crate::model::object::Object;
use crate::model::version::Version;
use crate::snapshot::Coverage;

pub(super) enum CacheUpdate {
    BeginList(Version),
    Objects(Vec<Object>),
    EndList,
    /// The watch worked at that time. Each one says so as it opens and as it ends.
    Current(Instant),
    /// Changes since then may be missing.
    Behind(Instant),
    /// At that time there was nothing to list, because the kind or the namespace did not exist.
    Absent(Coverage, Instant),
    /// Berth may not list or watch this optional kind.
    Forbidden,
}
