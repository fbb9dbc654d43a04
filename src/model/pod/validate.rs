//! The API server's rules for placement fields. A patch that breaks one fails the write, even when failing open.

use std::collections::BTreeSet;

use crate::json::Invalid;
use crate::model::labels::{self, Labels};
use crate::model::pod::affinity::{Affinity, NodePolicy, PodAffinity, PodTerm, Spread, Unsatisfiable};
use crate::model::pod::spec::PodSpec;
use crate::model::selector::{LabelSelector, NodeTerm, Operator, Requirement};
use crate::model::taint::{Effect, Toleration, TolerationOperator};
use crate::model::workload::rules::Field;
use crate::text::quoted;

type Validity = Result<(), Invalid>;

fn require(holds: bool, path: &str, problem: &str) -> Validity {
    if holds { Ok(()) } else { Err(Invalid::new(path, problem)) }
}

fn each<T>(path: &str, items: &[T], check: impl Fn(&T) -> Validity) -> Validity {
    items
        .iter()
        .enumerate()
        .try_for_each(|(at, item)| check(item).map_err(|fault| fault.under(&format!("{path}[{at}]"))))
}

/// Like `each`, for a list under `affinity`.
fn each_of<T>(field: Field, items: &[T], check: impl Fn(&T) -> Validity) -> Validity {
    each("", items, check).map_err(|fault| fault.under(&field.path()[1..].join(".")))
}

fn key(path: &str, key: &str) -> Validity {
    require(!key.is_empty(), path, "missing; give a label key")?;
    if labels::is_valid_key(key) {
        Ok(())
    } else {
        Err(Invalid::new(path, format!("{} is not a label key", quoted(key))))
    }
}

fn value(path: &str, value: &str) -> Validity {
    if labels::is_valid_value(value) {
        return Ok(());
    }
    Err(Invalid::new(path, format!("{} is not a label value", quoted(value))))
}

pub fn label_map(path: &str, labels: &Labels) -> Validity {
    labels.iter().try_for_each(|(name, text)| key(path, name).and_then(|()| value(path, text)))
}

/// Paths in the result are relative to the pod spec.
pub fn placement(spec: &PodSpec) -> Validity {
    label_map("nodeSelector", &spec.node_selector)?;
    affinity(&spec.affinity).map_err(|fault| fault.under("affinity"))?;
    tolerations(&spec.tolerations).map_err(|fault| fault.under("tolerations"))?;
    let all = &spec.topology_spread_constraints;
    each("topologySpreadConstraints", all, |one| {
        spread(one)?;
        let twins =
            all.iter().filter(|other| other.topology_key == one.topology_key && other.is_hard() == one.is_hard());
        require(twins.count() == 1, "topologyKey", "another constraint has the same key and whenUnsatisfiable")
    })
}

pub fn tolerations(all: &[Toleration]) -> Validity {
    each("", all, |toleration| {
        let exists = toleration.operator == TolerationOperator::Exists;
        require(toleration.operator != TolerationOperator::Unknown, "operator", "use Equal or Exists")?;
        require(toleration.effect != Effect::Unknown, "effect", "use NoSchedule, PreferNoSchedule or NoExecute")?;
        if !(exists && toleration.key.is_empty()) {
            key("key", &toleration.key)?;
        }
        require(!exists || toleration.value.is_empty(), "value", "operator Exists takes no value")?;
        if toleration.operator == TolerationOperator::Equal {
            value("value", &toleration.value)?;
        }
        let timed = toleration.toleration_seconds.is_some();
        require(!timed || toleration.effect == Effect::NoExecute, "effect", "tolerationSeconds needs effect NoExecute")
    })
}

pub fn affinity(affinity: &Affinity) -> Validity {
    let nodes = &affinity.node_affinity;
    if nodes.required.is_some() && nodes.required_terms().is_empty() {
        return Err(Invalid::new(&Field::RequiredNodes.path()[1..].join("."), "give at least one term"));
    }
    each_of(Field::RequiredNodes, nodes.required_terms(), |term| {
        node_term(term)?;
        each("matchExpressions", &term.match_expressions, values)
    })?;
    each_of(Field::PreferredNodes, &nodes.preferred, |term| {
        weight(term.weight)?;
        node_term(&term.preference).map_err(|fault| fault.under("preference"))
    })?;
    pod_terms(Field::RequiredAffinity, Field::PreferredAffinity, &affinity.pod_affinity)?;
    pod_terms(Field::RequiredAntiAffinity, Field::PreferredAntiAffinity, &affinity.pod_anti_affinity)
}

fn weight(weight: i32) -> Validity {
    require(weight != 0, "weight", "missing; give a weight from 1 to 100")?;
    require((1..=100).contains(&weight), "weight", "must be from 1 to 100")
}

fn values(requirement: &Requirement) -> Validity {
    each("values", &requirement.values, |text| value("", text))
}

fn requirement(requirement: &Requirement) -> Validity {
    key("key", &requirement.key)?;
    let count = requirement.values.len();
    match requirement.operator {
        Operator::In | Operator::NotIn => require(count > 0, "values", "In and NotIn need at least one value"),
        Operator::Exists | Operator::DoesNotExist => require(count == 0, "values", "this operator takes no values"),
        Operator::Gt | Operator::Lt => require(count == 1, "values", "Gt and Lt take exactly one value"),
        Operator::Unknown => {
            Err(Invalid::new("operator", "use In, NotIn, Exists or DoesNotExist (for nodes, Gt or Lt too)"))
        }
    }
}

fn node_term(term: &NodeTerm) -> Validity {
    each("matchExpressions", &term.match_expressions, requirement)?;
    each("matchFields", &term.match_fields, |field| {
        require(field.key == "metadata.name", "key", "the only field is metadata.name")?;
        require(matches!(field.operator, Operator::In | Operator::NotIn), "operator", "use In or NotIn")?;
        require(field.values.len() == 1, "values", "give exactly one node name")?;
        require(
            labels::is_subdomain(&field.values[0]),
            "values[0]",
            "a node's name has only lower-case letters, digits, hyphens and dots",
        )
    })
}

fn selector(path: &str, selector: Option<&LabelSelector>) -> Validity {
    let Some(selector) = selector else { return Ok(()) };
    let checked = label_map("matchLabels", &selector.match_labels).and_then(|()| {
        each("matchExpressions", &selector.match_expressions, |expression| {
            require(
                !matches!(expression.operator, Operator::Gt | Operator::Lt),
                "operator",
                "Gt and Lt are for nodes only",
            )?;
            requirement(expression)?;
            values(expression)
        })
    });
    checked.map_err(|fault| fault.under(path))
}

fn pod_terms(required: Field, preferred: Field, terms: &PodAffinity) -> Validity {
    each_of(required, &terms.required, pod_term)?;
    each_of(preferred, &terms.preferred, |term| {
        weight(term.weight)?;
        pod_term(&term.pod_affinity_term).map_err(|fault| fault.under("podAffinityTerm"))
    })
}

fn pod_term(term: &PodTerm) -> Validity {
    key("topologyKey", &term.topology_key)?;
    selector("labelSelector", term.label_selector.as_ref())?;
    selector("namespaceSelector", term.namespace_selector.as_ref())?;
    each("namespaces", &term.namespaces, |name| require(labels::is_namespace_name(name), "", "not a namespace name"))?;
    for (path, keys) in [("matchLabelKeys", &term.match_label_keys), ("mismatchLabelKeys", &term.mismatch_label_keys)] {
        require(keys.is_empty() || term.label_selector.is_some(), path, "needs a labelSelector")?;
        each(path, keys, |name| key("", name))?;
    }
    let matched: BTreeSet<_> = term.match_label_keys.iter().collect();
    let shared = term.mismatch_label_keys.iter().any(|name| matched.contains(name));
    require(!shared, "matchLabelKeys", "shares a key with mismatchLabelKeys")
}

fn spread(spread: &Spread) -> Validity {
    require(spread.max_skew >= 1, "maxSkew", "must be 1 or more")?;
    require(!spread.topology_key.is_empty(), "topologyKey", "missing; give a label key")?;
    let known = spread.when_unsatisfiable != Unsatisfiable::Unknown;
    require(known, "whenUnsatisfiable", "use DoNotSchedule or ScheduleAnyway")?;
    let domains = spread.min_domains.is_none_or(|least| least >= 1 && spread.is_hard());
    require(domains, "minDomains", "must be 1 or more, and needs DoNotSchedule")?;
    require(spread.node_affinity_policy != Some(NodePolicy::Unknown), "nodeAffinityPolicy", "use Honor or Ignore")?;
    require(spread.node_taints_policy != Some(NodePolicy::Unknown), "nodeTaintsPolicy", "use Honor or Ignore")?;
    let keyed = spread.match_label_keys.is_empty() || spread.label_selector.is_some();
    require(keyed, "matchLabelKeys", "needs a labelSelector")?;
    selector("labelSelector", spread.label_selector.as_ref())
}
