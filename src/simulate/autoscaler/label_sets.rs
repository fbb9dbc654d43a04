//! The labels that a node made to order can have: what both its pool and the pod allow.
//!
//! It mirrors `Requirements.Compatible` in Karpenter.

use std::collections::{BTreeMap, BTreeSet};

use super::cloud::{self, ALIASES};
use super::group::{Certainty, NoGrowth, Provisioner};
use crate::model::Text;
use crate::model::karpenter::{NODE_POOL, ZONE_ID};
use crate::model::labels::{HOSTNAME, INSTANCE_TYPE, Labels, OS, REGION, ZONE};
use crate::model::pod::spec::PodSpec;
use crate::model::selector::{self, NodeTerm, Operator, Requirement};

/// More combinations than this are not tried.
pub const MOST_SETS: usize = 64;
const INVENTED: &str = "new";

#[derive(Clone, Default)]
pub struct LabelSet {
    pub labels: Labels,
    /// The keys whose value is made up, and could as well be another.
    pub fresh_keys: Vec<Text>,
}

/// The keys whose every value is worth a node of its own, each with the values that the cluster knows.
pub type Domains = BTreeMap<Text, BTreeSet<Text>>;

/// What the pod asks of a node's labels under one of its node terms.
pub fn wanted_by(spec: &PodSpec, term: Option<&NodeTerm>) -> Vec<Requirement> {
    let of_term = term.into_iter().flat_map(|term| term.match_expressions.iter().cloned());
    let mut wanted: Vec<Requirement> = selector::equalities(&spec.node_selector).chain(of_term).collect();
    // A new node gets a name of its own, and the filters judge that.
    wanted.retain(|one| one.key != HOSTNAME);
    for one in &mut wanted {
        one.key = cloud::normalized(&one.key).into();
    }
    wanted
}

/// The labels less those that tell two machines of one type apart.
pub fn shape_of(labels: &Labels) -> Labels {
    labels.iter().filter(|(key, _)| ![HOSTNAME, ZONE, ZONE_ID].contains(&cloud::normalized(key))).collect()
}

pub fn with_aliases(labels: &Labels) -> Labels {
    let aliases = ALIASES.iter().filter_map(|(alias, stable)| Some((*alias, labels.get(stable)?)));
    labels.iter().chain(aliases).collect()
}

/// Whether a sure node takes this label from its machine's type, rather than from a label set.
pub fn is_of_machine_type(key: &str, pool: &Provisioner) -> bool {
    let is_chosen = [ZONE, REGION].contains(&key) || cloud::ordinary_values(key).is_some();
    let names_machine = key == INSTANCE_TYPE || key.contains("/instance-") || key.contains("/sku-");
    let is_fixed_by_pool =
        key.ends_with("nodeclass") || key == NODE_POOL || pool.labels.get(key).is_some() && !names_machine;
    !is_chosen && !is_fixed_by_pool && pool.cloud.is_some_and(|cloud| cloud.is_well_known(key))
}

/// One set for each combination of domains, up to one more than `MOST_SETS`. A sure one holds no guess.
pub fn of(
    pool: &Provisioner,
    wanted: &[Requirement],
    domains: &Domains,
    certainty: Certainty,
) -> Result<Vec<LabelSet>, NoGrowth> {
    let mut keys: BTreeSet<&str> = pool.requirements.iter().chain(wanted).map(|one| one.key.as_str()).collect();
    keys.extend(domains.keys().map(Text::as_str).chain([OS]));
    let mut sets = vec![LabelSet::default()];
    for key in keys {
        if certainty == Certainty::Sure && is_of_machine_type(key, pool) {
            continue;
        }
        let mut values = values_of(key, pool, wanted, domains.get(key), certainty);
        if values.is_empty() {
            return Err(NoGrowth::Label(key.into()));
        }
        if !domains.contains_key(key) {
            values.truncate(1);
        }
        let extended = sets.iter().flat_map(|set| values.iter().map(move |value| set.with(key, value.as_deref())));
        sets = extended.take(MOST_SETS + 1).collect();
    }
    Ok(sets)
}

impl LabelSet {
    fn with(&self, key: &str, value: Option<&str>) -> LabelSet {
        let Some(value) = value else { return self.clone() };
        let mut set = LabelSet { labels: self.labels.with(key, value), fresh_keys: self.fresh_keys.clone() };
        if value == INVENTED {
            set.fresh_keys.push(key.into());
        }
        set
    }
}

/// The values of one label that both sides accept, the likeliest first. `None` is a node without the label.
fn values_of(
    key: &str,
    pool: &Provisioner,
    wanted: &[Requirement],
    known: Option<&BTreeSet<Text>>,
    certainty: Certainty,
) -> Vec<Option<Text>> {
    let of_pool: Vec<&Requirement> = pool.requirements.iter().filter(|one| one.key == key).collect();
    let all: Vec<&Requirement> = of_pool.iter().copied().chain(wanted.iter().filter(|one| one.key == key)).collect();
    let listed_by = |side: &[&Requirement]| -> Vec<Text> {
        side.iter().filter(|one| one.operator == Operator::In).flat_map(|one| one.values.iter().cloned()).collect()
    };
    let ordinary = cloud::ordinary_values(key).unwrap_or_default().iter().map(|value| Text::from(*value));
    let witnessed = pool.witnesses.iter().filter_map(|(node, _)| node.labels.get(key)).map(Text::from);
    let is_well_known = pool.cloud.is_some_and(|cloud| cloud.is_well_known(key));
    let is_defined = !of_pool.is_empty();

    let mut values: Vec<Text> = Vec::new();
    match certainty {
        Certainty::Sure if is_well_known || !is_defined => {
            if pool.cloud.is_some() {
                values.extend(ordinary);
            }
            if is_well_known || pool.cloud.is_none() {
                values.extend(witnessed);
            }
            // The pool's word is enough for where it runs and what it is called, but not for what it can buy.
            if cloud::ordinary_values(key).is_none() {
                values.extend(listed_by(&of_pool));
            }
            if key == REGION {
                values.extend(known.into_iter().flatten().cloned());
            }
        }
        Certainty::Sure => {
            values.extend(listed_by(&all));
            // A label that the pool leaves open gives Karpenter no domains.
            if known.is_none() {
                values.extend(numbers_within(&all).chain([INVENTED.into()]));
            }
        }
        Certainty::Possible if is_defined || is_well_known || pool.cloud.is_none() => {
            values.extend(ordinary.chain(listed_by(&all)).chain(known.into_iter().flatten().cloned()));
            values.extend(numbers_within(&all).chain([INVENTED.into()]));
        }
        // No node gets a label of the user's own that its pool does not define.
        Certainty::Possible => {}
    }
    let mut seen = BTreeSet::new();
    values.retain(|value| all.iter().all(|one| one.accepts(Some(value))) && seen.insert(value.clone()));
    let may_lack = all.iter().all(|one| one.accepts(None));
    if may_lack && (values.is_empty() || known.is_none() && !is_well_known && key != OS) {
        return vec![None];
    }
    values.into_iter().map(Some).collect()
}

/// The numbers next to each bound.
fn numbers_within<'r>(requirements: &'r [&Requirement]) -> impl Iterator<Item = Text> + 'r {
    let next_to = |one: &&Requirement| match one.operator {
        Operator::Gt => one.bound()?.checked_add(1),
        Operator::Lt => one.bound()?.checked_sub(1),
        _ => None,
    };
    requirements.iter().filter_map(next_to).map(|number| number.to_string().into())
}

/// The most that a numeric label can be, if the requirements set a bound.
pub fn upper_bound<'r>(key: &str, requirements: impl Iterator<Item = &'r Requirement> + Clone) -> Option<i64> {
    let on_key = requirements.filter(|one| one.key == key);
    let accepts = |value: &&Text| on_key.clone().all(|one| one.accepts(Some(value)));
    let bound = |one: &Requirement| match one.operator {
        Operator::In => one.values.iter().filter(accepts).filter_map(|value| value.parse().ok()).max(),
        Operator::Lt => one.bound()?.checked_sub(1),
        _ => None,
    };
    on_key.clone().filter_map(bound).min()
}
