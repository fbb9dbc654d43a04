//! A workload that does not fit: what happens, why, and what to do.

use super::node_groups::why_none_grows;
use super::remedy::Remedy;
use crate::model::kind::Kind;
use crate::simulate::{Assessment, Obstacle};

#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub kind: Kind,
    pub assessment: Assessment,
    pub obstacle: Option<Obstacle>,
    pub remedy: Option<Remedy>,
}

impl Shortfall {
    /// Neither luck nor waiting will make it fit.
    pub fn is_certain(&self) -> bool {
        !self.assessment.depends_on_chance() && !self.remedy.as_ref().is_some_and(Remedy::is_temporary)
    }

    pub(super) fn of_this_write(&self) -> Vec<String> {
        self.parts(&self.headline())
    }

    pub(super) fn of_next_rollout(&self) -> Vec<String> {
        let will = if self.assessment.depends_on_chance() { "may" } else { "will" };
        self.parts(&format!("its next rollout {will} stall, with no room for a new pod beside the old ones."))
    }

    fn parts(&self, headline: &str) -> Vec<String> {
        let mut parts = vec![match &self.obstacle {
            Some(obstacle) => format!("{headline} {obstacle}"),
            None => headline.into(),
        }];
        parts.extend(why_none_grows(self.assessment.groups_without_growth()));
        parts.extend(self.remedy.as_ref().map(Remedy::to_string));
        parts
    }

    fn headline(&self) -> String {
        let Assessment { placed, placed_at_best, replicas, is_rollout, may_vary, .. } = self.assessment;
        let noun = if self.kind.is_replicated() { "replicas" } else { "pods" };
        let only = if placed == 0 { "" } else { "only " };
        let about = if may_vary && placed > 0 { "about " } else { "" };
        let luck = "depending on the scheduler's random choices";
        match (is_rollout, self.assessment.depends_on_chance()) {
            (true, false) if placed_at_best >= replicas => "this rollout will stall.".into(),
            (true, false) if placed_at_best > placed => {
                format!("this rollout will stall with at most {placed_at_best} of {replicas} new {noun} running.")
            }
            (true, false) => format!("this rollout will stall with {about}{placed} of {replicas} new {noun} running."),
            (true, true) => format!("this rollout may stall with {placed} of {replicas} new {noun} running, {luck}."),
            (false, false) if placed_at_best > placed => format!("at most {placed_at_best} of {replicas} {noun} fit."),
            (false, false) => format!("{only}{placed} of {replicas} {noun} fit."),
            (false, true) => format!("{only}{placed} of {replicas} {noun} may fit, {luck}."),
        }
    }
}
