//! The Deployment `web`, in no namespace, with each form of anti-affinity to its own pods.

use serde_json::{Value, json};

use super::{Edit, HOSTNAME, deployment_named, term};

/// With no rules.
pub fn plain(replicas: u32) -> Value {
    deployment_named("web", replicas)
}

/// One replica a node.
pub fn required(replicas: u32) -> Value {
    plain(replicas).apart(HOSTNAME)
}

pub fn preferred(replicas: u32) -> Value {
    plain(replicas).preferably_apart(HOSTNAME)
}

/// One replica of each revision a node.
pub fn scoped(replicas: u32) -> Value {
    plain(replicas).avoids(term("web", HOSTNAME).with(json!({"matchLabelKeys": ["pod-template-hash"]})))
}
