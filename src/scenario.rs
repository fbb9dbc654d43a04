//! Questions that take many decisions, each on the cluster as the earlier ones leave it. None has I/O or a clock.

pub mod apply;
pub mod audit;
pub mod displaced;
pub mod namespace;
pub mod placing;
pub mod repair;
pub mod sequence;
pub mod what_if;
