//! Which required rules may be relaxed, and how a workload's own annotations narrow that.

use super::Problem;
use super::values::keyword;
use crate::model::applied::Relax;
use crate::model::meta::Meta;
use crate::model::selector_syntax::items;

pub(super) const RELAX: &str = "berth.dev/relax";
pub(super) const SKIP: &str = "berth.dev/skip";

/// A set of `Relax` values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Relaxable(u8);

impl Relaxable {
    pub const NONE: Relaxable = Relaxable(0);
    pub const ALL: Relaxable = Relaxable(u8::MAX);

    pub fn allows(self, relax: Relax) -> bool {
        self.0 & (1 << relax as u8) != 0
    }

    pub(super) fn parse(text: &str) -> Result<Relaxable, String> {
        let named = items(text).map(|item| keyword(item, &Relax::NAMES)).collect::<Result<Vec<_>, _>>()?;
        if named.contains(&None) && named.iter().any(Option::is_some) {
            return Err("none cannot stand beside other values".into());
        }
        Ok(Relaxable(named.into_iter().flatten().fold(0, |set, relax| set | 1 << relax as u8)))
    }
}

/// A workload's own two annotations, applied to its namespace's policy. They can only narrow it.
pub struct WorkloadOverrides {
    pub relax: Relaxable,
    /// It declines all but pins.
    pub skip: bool,
    pub problems: Vec<Problem>,
}

impl WorkloadOverrides {
    pub const KEYS: [&str; 2] = [RELAX, SKIP];

    pub fn of(workload: &Meta, allowed: Relaxable) -> WorkloadOverrides {
        let mut problems = Vec::new();
        let mut noted = |key: &str, example: &'static str, detail: String| {
            problems.push(Problem { key: key.into(), detail, example: Some(example) });
        };
        let skip =
            workload.annotation(SKIP).map_or(Ok(false), |text| keyword(text, &[("true", true), ("false", false)]));
        let skip = skip.map_err(|detail| noted(SKIP, "\"true\"", detail)).unwrap_or(false);
        // An author who tried to narrow the list gets no more than they can have meant.
        let own = workload.annotation(RELAX).map_or(Ok(Relaxable::ALL), Relaxable::parse);
        let own = own.map_err(|detail| noted(RELAX, "spread", detail)).unwrap_or(Relaxable::NONE);
        WorkloadOverrides { relax: if skip { Relaxable::NONE } else { Relaxable(own.0 & allowed.0) }, skip, problems }
    }
}
