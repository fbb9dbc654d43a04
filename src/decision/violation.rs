//! What the in-tree admission plugins PodNodeSelector and PodTolerationRestriction would refuse a Pod for.

use crate::model::pod::spec::PodSpec;
use crate::notes::Violation;
use crate::policy::Policy;

pub fn in_tree(spec: &PodSpec, policy: &Policy) -> Option<Violation> {
    let conflicts = |(key, value): &(&str, &str)| spec.node_selector.get(key).is_some_and(|own| own != *value);
    if let Some((key, value)) = policy.node_selector.iter().find(conflicts) {
        return Some(Violation::NodeSelector { key: key.into(), value: value.into() });
    }
    policy.outside_whitelist(&spec.tolerations).cloned().map(Violation::OutsideWhitelist)
}
