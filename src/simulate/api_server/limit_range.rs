//! The LimitRanger admission plugin: default requests and limits, and their bounds.

use super::refusal::{Bound, PodRefusal};
use crate::model::Text;
use crate::model::limit_range::{Limit, LimitRange};
use crate::model::pod::footprint::peak;
use crate::model::pod::spec::{PodSpec, Requirements};
use crate::model::quantity::Quantity;
use crate::snapshot::Catalog;

/// Mirrors `mergePodResourceRequirements`.
pub fn fill_defaults(spec: &mut PodSpec, namespace: &str, catalog: &Catalog) {
    for range in catalog.within::<LimitRange>(namespace) {
        // Within one range, the last entry wins.
        for limit in range.spec.limits.iter().rev().filter(|limit| limit.applies_to == "Container") {
            for container in spec.all_containers_mut() {
                let Requirements { requests, limits } = &mut container.resources;
                let default_limits = || limit.default.iter().chain(&limit.max);
                for (name, amount) in default_limits() {
                    limits.entry(name.clone()).or_insert(*amount);
                }
                for (name, amount) in limit.default_request.iter().chain(default_limits()).chain(&limit.min) {
                    requests.entry(name.clone()).or_insert(*amount);
                }
            }
        }
    }
}

/// Mirrors `PodValidateLimitFunc`.
pub fn check(spec: &PodSpec, namespace: &str, catalog: &Catalog) -> Result<(), PodRefusal> {
    for container in spec.all_containers() {
        let Requirements { requests, limits } = &container.resources;
        if let Some((name, limit)) = limits.iter().find(|(name, limit)| requests.get(*name) > Some(limit)) {
            return Err(PodRefusal::RequestAboveLimit {
                container: container.name.clone(),
                resource: name.clone(),
                limit: *limit,
            });
        }
    }
    for range in catalog.within::<LimitRange>(namespace) {
        let name = &range.metadata.name;
        range.spec.limits.iter().try_for_each(|limit| match limit.applies_to.as_str() {
            "Container" => spec.all_containers().try_for_each(|container| {
                let Requirements { requests, limits } = &container.resources;
                check_bounds(name, limit, |name| (requests.get(name).copied(), limits.get(name).copied()))
            }),
            "Pod" => check_bounds(name, limit, |name| {
                let total = |pick: fn(&Requirements) -> &crate::model::resources::ResourceList| {
                    let own = pick(&spec.resources).get(name).copied();
                    own.or_else(|| peak(spec, |container| pick(&container.resources).get(name).copied()))
                };
                (total(|given| &given.requests), total(|given| &given.limits))
            }),
            _ => Ok(()),
        })?;
    }
    Ok(())
}

/// `amounts` gives a resource's request and limit.
fn check_bounds(
    range: &Text,
    bounds: &Limit,
    amounts: impl Fn(&str) -> (Option<Quantity>, Option<Quantity>),
) -> Result<(), PodRefusal> {
    let refuse = |bound, resource: &Text, amount: &Quantity| {
        let (name, per) = (range.clone(), bounds.applies_to.clone());
        Err(PodRefusal::LimitRange { name, per, bound, resource: resource.clone(), amount: *amount })
    };
    for (name, least) in &bounds.min {
        let (request, limit) = amounts(name);
        if request < Some(*least) || limit.is_some_and(|limit| limit < *least) {
            return refuse(Bound::Min, name, least);
        }
    }
    for (name, most) in &bounds.max {
        let (request, limit) = amounts(name);
        if limit.is_none() || request.max(limit) > Some(*most) {
            return refuse(Bound::Max, name, most);
        }
    }
    for (name, ratio) in &bounds.max_limit_request_ratio {
        let (request, limit) = amounts(name);
        let [request, limit] = [request, limit].map(|amount| i128::from(amount.unwrap_or_default().millis()));
        if request == 0 || limit == 0 || limit * 1000 > request * i128::from(ratio.millis()) {
            return refuse(Bound::MaxRatio, name, ratio);
        }
    }
    Ok(())
}
