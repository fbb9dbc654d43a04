//! Tells anti-affinity that keeps a workload's own replicas apart from anti-affinity that may be isolation.

use crate::model::labels::POD_TEMPLATE_HASH;
use crate::model::pod::affinity::PodTerm;
use crate::model::selector::{Operator, all_implied};
use crate::model::workload::Workload;
use crate::snapshot::{Scope, Snapshot};

const APP_LABELS: [&str; 3] = ["app", "k8s-app", "app.kubernetes.io/name"];

/// `None` when only the cluster could tell.
pub fn is_self_term(term: &PodTerm, workload: &Workload, cluster: Option<&Snapshot>) -> Option<bool> {
    let (namespace, labels) = (&workload.meta.namespace, workload.labels.with(POD_TEMPLATE_HASH, "own"));
    let mut term = term.clone();
    term.match_label_keys.retain(|key| key != POD_TEMPLATE_HASH);
    term.merge_label_keys(&labels);
    let stays_home = term.namespace_selector.is_none() && term.namespaces.iter().all(|name| name == namespace);
    let Some(selector) = term.label_selector.as_ref().filter(|selector| stays_home && selector.matches(&labels)) else {
        return Some(false);
    };
    let required = selector.requirements();
    if workload
        .controls
        .selector
        .as_ref()
        .is_some_and(|own| !own.is_empty() && all_implied(&own.requirements(), &required))
    {
        return Some(true);
    }
    let names_app = required
        .iter()
        .any(|one| APP_LABELS.contains(&one.key.as_str()) && one.operator == Operator::In && one.values.len() == 1);
    if !names_app {
        return Some(false);
    }
    Some(
        cluster?.pods.selected(selector, Scope::Namespace(namespace)).iter().all(|cohort| workload.owns(&cohort.class)),
    )
}
