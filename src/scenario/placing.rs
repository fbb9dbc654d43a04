//! Where a running workload's replicas are, and where the missing ones would go.

use crate::decision::{Context, Decision, Request, decide};
use crate::model::workload::Workload;
use crate::policy::{NamespacePolicy, Settings};
use crate::snapshot::Snapshot;

pub fn lay_out(stored: &Workload, cluster: &Snapshot, settings: &Settings) -> Decision {
    let namespace_policy = NamespacePolicy::named(&stored.meta.namespace, cluster, settings);
    let context = Context {
        with_diagnosis: false,
        with_layout: true,
        ..Context::new(&namespace_policy, Some(cluster), settings)
    };
    decide(&Request::running(stored), &context)
}
