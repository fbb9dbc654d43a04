//! Announces relaxations, with what they gain.

use std::fmt;

use crate::model::applied::{Relax, RelaxedRule};
use crate::model::labels::{HOSTNAME, REGION, ZONE};
use crate::simulate::Assessment;
use crate::text::counted;

/// The rule's name.
impl fmt::Display for RelaxedRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.topology_key;
        match self.rule {
            Relax::Spread => write!(f, "topology spread on {key}"),
            Relax::AntiAffinity => write!(f, "pod anti-affinity on {key}"),
            Relax::PodAffinity => write!(f, "pod affinity on {key}"),
            Relax::ForeignAntiAffinity => write!(f, "anti-affinity to other pods on {key}"),
            Relax::NodeAffinity => f.write_str("node affinity"),
            Relax::MaxUnavailable => f.write_str("maxUnavailable"),
        }
    }
}

impl RelaxedRule {
    /// What it becomes: "made {self} {outcome}".
    pub fn outcome(&self) -> &'static str {
        match self.rule {
            Relax::Spread => "preferred (ScheduleAnyway)",
            _ if self.to_spread => "an even spread",
            _ => "preferred",
        }
    }
}

/// Like "pod affinity on zone preferred and node affinity preferred".
pub fn outcomes(rules: &[RelaxedRule], separator: &str) -> String {
    let each: Vec<String> = rules.iter().map(|rule| format!("{rule} {}", rule.outcome())).collect();
    each.join(separator)
}

fn gain(rules: &[RelaxedRule], placed: u64, replicas: u64) -> String {
    let made = outcomes(rules, ", and made ");
    if placed >= replicas {
        format!("made {made}. All {replicas} now fit.")
    } else {
        format!("made {made}. {placed} of {replicas} now fit.")
    }
}

pub fn for_replicas(rules: &[RelaxedRule], as_written: &Assessment, placed: u64) -> String {
    let (before, replicas) = (as_written.placed, as_written.replicas);
    let gain = gain(rules, placed, replicas);
    let is_plain = !as_written.is_rollout && !as_written.depends_on_chance() && before > 0;
    match rules {
        [RelaxedRule { rule: Relax::AntiAffinity, topology_key, .. }] if is_plain => {
            let domain = match topology_key.as_str() {
                HOSTNAME => "node",
                ZONE => "zone",
                REGION => "region",
                _ => "domain",
            };
            format!("{replicas} replicas, but only {} can take one each: {gain}", counted(before, domain))
        }
        _ => format!("as written, {before} of {replicas} replicas would run: {gain}"),
    }
}

pub fn short_of_maximum(Assessment { placed, replicas, .. }: &Assessment) -> String {
    format!("its autoscaler's maxReplicas is {replicas}, but only {placed} of {replicas} would fit")
}

pub fn for_maximum(rules: &[RelaxedRule], as_written: &Assessment, placed: u64) -> String {
    format!("{}: {}", short_of_maximum(as_written), gain(rules, placed, as_written.replicas))
}
