//! Writes a namespace's tolerations, preferences and spreading into a draft.

use serde::Deserialize;
use serde_json::{Value, json};

use super::draft::{Draft, Item};
use super::edit::Edit;
use super::marking::Marking;
use super::self_term::is_self_term;
use crate::json::{self, tidied};
use crate::model::applied::Applied;
use crate::model::applied::marks::{self, Mark};
use crate::model::kind::Kind;
use crate::model::labels::{HOSTNAME, POD_TEMPLATE_HASH};
use crate::model::pod::affinity::{DEFAULT_SPREADING, PodTerm, PreferredPodTerm};
use crate::model::selector;
use crate::model::taint::{self, Effect, Toleration};
use crate::model::workload::Workload;
use crate::model::workload::rules::Field;
use crate::policy::{Apart, Policy};
use crate::simulate::{eligible_nodes, preferences_stop_scale_up};
use crate::snapshot::Snapshot;

/// A workload under a policy.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub workload: &'a Workload,
    pub policy: &'a Policy,
    /// The workload opts out of everything except pins.
    pub skip: bool,
    pub cluster: Option<&'a Snapshot>,
    /// What Berth did last time. Without a cluster to look at, it does the same again.
    pub precedent: Option<&'a Applied>,
}

impl Target<'_> {
    /// Only a Deployment's revisions run side by side, and only from Kubernetes 1.33 can a term tell them apart.
    pub(super) fn has_revisions(&self) -> bool {
        self.workload.shape().has_replica_sets() && self.keeps_label_keys()
    }

    fn keeps_label_keys(&self) -> bool {
        self.cluster.is_none_or(|cluster| cluster.version.can_scope_terms())
    }

    pub(super) fn marking(&self) -> Marking {
        // The PodTolerationRestriction plugin would refuse Pods for a mark that the whitelist does not cover.
        let mark = Toleration::exists(marks::TOLERATION_KEY, Effect::NoSchedule);
        Marking { label_keys: self.keeps_label_keys(), tolerations: self.policy.outside_whitelist([&mark]).is_none() }
    }

    pub(super) fn is_self_term(&self, entry: &Value) -> bool {
        let was_scoped = || {
            self.precedent.iter().flat_map(|record| &record.changes).any(|change| {
                change.was.as_ref().is_some_and(|was| was.entry == *entry)
                    && change.now.iter().all(|now| now.mark() != Some(Mark::Kept))
            })
        };
        PodTerm::deserialize(entry)
            .is_ok_and(|term| is_self_term(&term, self.workload, self.cluster).unwrap_or_else(was_scoped))
    }

    /// A constraint on the pods that `selector` selects, per revision where there are revisions.
    pub(super) fn spread(&self, key: &str, selector: &Value, max_skew: i32, required: bool) -> Value {
        let mut spread = json!({
            "maxSkew": max_skew,
            "topologyKey": key,
            "whenUnsatisfiable": if required { "DoNotSchedule" } else { "ScheduleAnyway" },
            "labelSelector": selector,
            "nodeTaintsPolicy": "Honor",
        });
        if self.has_revisions() && !mentions_revision(selector) {
            spread["matchLabelKeys"] = json!([POD_TEMPLATE_HASH]);
        }
        spread
    }

    fn own_selector(&self) -> Option<Value> {
        self.workload.controls.selector.as_ref().filter(|selector| !selector.is_empty()).map(tidied)
    }
}

pub(super) fn mentions_revision(selector: &Value) -> bool {
    json::from_value::<selector::LabelSelector>(selector).is_ok_and(|selector| selector.mentions(POD_TEMPLATE_HASH))
}

pub(super) fn preferred(term: &Value) -> Value {
    json!({"weight": 100, "podAffinityTerm": term})
}

impl Draft<'_> {
    /// All but the node pin and the default spreading, which depend on what gets relaxed.
    pub fn inject(&mut self, target: &Target<'_>) {
        let (policy, kind) = (target.policy, target.workload.kind);
        self.pin_neighbours(policy);
        if target.skip {
            return;
        }
        self.tolerate(policy);
        self.prefers_only_hosts = self.could_stop_scale_up(target);
        // The scheduler has no choice of node for a DaemonSet's pod.
        if !kind.is_per_node() && !self.prefers_only_hosts {
            self.prefer(policy);
        }
        let Some(selector) = target.own_selector() else { return };
        if !kind.is_replicated() {
            return;
        }
        for apart in &policy.anti_affinity {
            if self.may_add(&apart.key, apart.required) {
                self.keep_apart(apart, &selector, target);
            }
        }
        for Apart { key, required } in &policy.spread {
            if self.may_add(key, *required) && !self.spreads_over(key) {
                self.add(Field::Spread, Item::new(target.spread(key, &selector, 1, *required)));
                self.edits.push(Edit::AddedSpread { key: key.clone(), is_required: *required });
            }
        }
    }

    fn could_stop_scale_up(&self, target: &Target<'_>) -> bool {
        let has_alternatives = self.list(Field::RequiredNodes).len() > 1 || target.policy.pin.len() > 1;
        let Some(cluster) = target.cluster else { return false };
        if !has_alternatives || cluster.count(Kind::NodePool) == 0 {
            return false;
        }
        let mut pinned = self.clone();
        pinned.pin_nodes(target.policy);
        target.workload.spec_with(&pinned.rules()).is_ok_and(|spec| preferences_stop_scale_up(&spec, cluster))
    }

    fn may_add(&self, topology_key: &str, is_required: bool) -> bool {
        is_required || !self.prefers_only_hosts || topology_key == HOSTNAME
    }

    pub(super) fn spreads_over(&self, key: &str) -> bool {
        self.list(Field::Spread).iter().any(|item| item.entry["topologyKey"] == key)
    }

    pub(super) fn tolerate(&mut self, policy: &Policy) {
        if policy.tolerations.is_empty() {
            return;
        }
        let mut present: Vec<Toleration> = self.author().decoded(Field::Tolerations).unwrap_or_default();
        for toleration in &policy.tolerations {
            if !taint::is_covered(toleration, &present) {
                self.add(Field::Tolerations, Item::new(tidied(toleration)));
                self.edits.push(Edit::Tolerated(toleration.clone()));
                present.push(toleration.clone());
            }
        }
    }

    fn prefer(&mut self, policy: &Policy) {
        if !policy.prefer_nodes.is_empty() {
            let term = json!({"weight": 100, "preference": {"matchExpressions": tidied(&policy.prefer_nodes)}});
            if self.add(Field::PreferredNodes, Item::new(term)) {
                self.edits.push(Edit::PreferredLabels(policy.prefer_nodes.clone()));
            }
        }
        for term in &policy.affinity.node_affinity.preferred {
            if self.add(Field::PreferredNodes, Item::new(tidied(term))) {
                self.edits.push(Edit::PreferredNodes(term.preference.clone()));
            }
        }
        let neighbours: [(Field, &[PreferredPodTerm]); 2] = [
            (Field::PreferredAffinity, &policy.affinity.pod_affinity.preferred),
            (Field::PreferredAntiAffinity, &policy.affinity.pod_anti_affinity.preferred),
        ];
        for (field, terms) in neighbours {
            for term in terms {
                if self.add(field, Item::new(tidied(term))) {
                    let (key, is_anti) =
                        (term.pod_affinity_term.topology_key.clone(), field == Field::PreferredAntiAffinity);
                    self.edits.push(Edit::AddedPodTerm { key, is_required: false, is_anti });
                }
            }
        }
    }

    fn keep_apart(&mut self, Apart { key, required }: &Apart, selector: &Value, target: &Target<'_>) {
        let author = self.author();
        let preferences = author[Field::PreferredAntiAffinity].iter().map(|weighted| &weighted["podAffinityTerm"]);
        let mut on_key = author[Field::RequiredAntiAffinity]
            .iter()
            .chain(preferences)
            .filter(|term| term["topologyKey"] == key.as_str());
        // A term that only avoids other workloads says nothing about this one's replicas.
        if on_key.any(|term| PodTerm::deserialize(term).is_ok_and(|term| term.selects(&target.workload.labels))) {
            return;
        }
        let term = json!({"labelSelector": selector, "topologyKey": key});
        if *required {
            self.add(Field::RequiredAntiAffinity, Item { to_scope: target.has_revisions(), ..Item::new(term) });
        } else {
            self.add(Field::PreferredAntiAffinity, Item::new(preferred(&term)));
        }
        self.edits.push(Edit::AddedPodTerm { key: key.clone(), is_required: *required, is_anti: true });
    }

    /// The scheduler drops its default spreading for a pod with any constraint, so Berth's first one brings the rest along.
    pub(super) fn keep_default_spreading(&mut self, target: &Target<'_>) {
        if !self.author()[Field::Spread].is_empty() || self.list(Field::Spread).is_empty() {
            return;
        }
        let (workload, Some(selector)) = (target.workload, target.own_selector()) else { return };
        let spec = workload.spec_with(&self.rules()).ok();
        for (key, max_skew) in DEFAULT_SPREADING {
            let spread = target.spread(key, &selector, max_skew, false);
            // A node without the label would score nothing, and the replicas would crowd onto the others.
            let is_safe = match (target.cluster, &spec) {
                (Some(cluster), Some(spec)) => {
                    let eligible = eligible_nodes(spec, cluster);
                    !eligible.is_clear() && eligible.is_subset(cluster.nodes.topology(key).labelled())
                }
                _ => target
                    .precedent
                    .iter()
                    .flat_map(|record| &record.changes)
                    .flat_map(|change| &change.now)
                    .any(|now| now.entry["topologyKey"] == key && now.entry["maxSkew"] == max_skew),
            };
            if is_safe && self.may_add(key, false) && !self.spreads_over(key) {
                self.add(Field::Spread, Item::new(spread));
                self.edits.push(Edit::KeptDefaultSpreading { key: key.into() });
            }
        }
    }
}
