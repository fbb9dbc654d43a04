//! What the API server does to a Pod before the scheduler sees it.

pub mod limit_range;
pub mod pod;
pub mod quota;
pub mod refusal;
