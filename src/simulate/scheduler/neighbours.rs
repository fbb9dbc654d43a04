//! Which pods an affinity term selects, across namespaces.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use crate::model::labels::Labels;
use crate::model::namespace::Namespace;
use crate::model::pod::PodClass;
use crate::model::pod::affinity::PodTerm;
use crate::model::selector::LabelSelector;
use crate::simulate::WorkLimit;
use crate::snapshot::{Cohort, NodeId, Scope, Snapshot};

/// The cluster's pods as seen by a pod that comes into the namespace `own_namespace`.
#[derive(Clone, Copy)]
pub struct Neighbours<'a> {
    pub cluster: &'a Snapshot,
    pub own_namespace: &'a Namespace,
    pub work: &'a WorkLimit,
    pub memo: &'a Memo,
}

/// How many pods each node has, for the nodes that have any.
pub type Census = Rc<[(NodeId, i64)]>;

/// The answers to broad terms. One request asks each again for every alternative and every trial.
#[derive(Default)]
pub struct Memo(RefCell<HashMap<(*const Snapshot, Vec<PodTerm>), Census>>);

/// A term that selects fewer cohorts is quicker to look up again than to remember.
const BROAD: usize = 64;
const STEPS_PER_COHORT: usize = 8;

impl<'a> Neighbours<'a> {
    /// Whether one of the incoming pod's terms selects `other`.
    pub fn selects(&self, term: &PodTerm, other: &PodClass) -> bool {
        term.selects(&other.labels) && self.reaches(term, &other.namespace)
    }

    /// Whether one of `owner`'s terms selects the incoming pod.
    pub fn is_selected_by(&self, term: &PodTerm, owner: &PodClass, incoming: &PodClass) -> bool {
        let by_label =
            || term.namespace_selector.as_ref().is_some_and(|selector| selector.matches(&self.own_namespace.labels));
        let reaches = if term.is_local() {
            owner.namespace == self.own_namespace.name
        } else {
            term.namespaces.contains(&self.own_namespace.name) || by_label()
        };
        reaches && term.selects(&incoming.labels)
    }

    /// The running pods that all of these terms of the incoming pod select.
    pub fn census(&self, terms: &[PodTerm]) -> Census {
        let key = || (std::ptr::from_ref(self.cluster), terms.to_vec());
        let has_answers = !self.memo.0.borrow().is_empty();
        let remembered = if has_answers { self.memo.0.borrow().get(&key()).cloned() } else { None };
        if let Some(census) = remembered {
            self.work.spend(census.len() / 2);
            return census;
        }
        let mut cohorts = terms.first().map(|first| self.selected_by(first)).unwrap_or_default();
        if terms.len() > 1 {
            self.work.spend(cohorts.len() * terms.len());
            cohorts.retain(|cohort| {
                !self.work.is_spent() && terms[1..].iter().all(|term| self.selects(term, &cohort.class))
            });
        }
        self.work.spend(cohorts.iter().map(|cohort| cohort.members.len()).sum::<usize>() / 2);
        let nodes = cohorts.iter().flat_map(|cohort| self.cluster.nodes_of(cohort));
        if cohorts.len() < BROAD {
            return nodes.map(|node| (node, 1)).collect();
        }
        let mut counts = vec![0; self.cluster.nodes.len()];
        nodes.for_each(|node| counts[node] += 1);
        let census: Census = counts.into_iter().enumerate().filter(|(_, count)| *count > 0).collect();
        if !self.work.is_spent() {
            self.memo.0.borrow_mut().insert(key(), census.clone());
        }
        census
    }

    /// The pods that one of the incoming pod's terms selects.
    pub fn selected_by(&self, term: &PodTerm) -> Vec<&'a Cohort> {
        let Some(selector) = &term.label_selector else { return Vec::new() };
        if term.is_local() {
            return self.at_home(selector);
        }
        if term.namespace_selector.is_none() {
            let mut names: Vec<&str> = term.namespaces.iter().map(|name| name.as_str()).collect();
            names.sort_unstable();
            names.dedup();
            return names.into_iter().flat_map(|name| self.selected(selector, Scope::Namespace(name))).collect();
        }
        let mut reached = HashMap::default();
        let mut cohorts = self.selected(selector, Scope::Cluster);
        if term.namespace_selector.as_ref().is_some_and(LabelSelector::is_empty) {
            return cohorts;
        }
        cohorts.retain(|cohort| {
            let namespace = cohort.class.namespace.as_str();
            *reached.entry(namespace).or_insert_with(|| self.reaches(term, namespace))
        });
        cohorts
    }

    pub fn at_home(&self, selector: &LabelSelector) -> Vec<&'a Cohort> {
        self.selected(selector, Scope::Namespace(&self.own_namespace.name))
    }

    /// The work is counted before the search, so that a broad selector cannot overrun a small limit.
    fn selected(&self, selector: &LabelSelector, scope: Scope<'_>) -> Vec<&'a Cohort> {
        self.cluster.pods.selected_if(selector, scope, |cohorts| {
            self.work.spend(10 + cohorts * (STEPS_PER_COHORT + selector.match_expressions.len()));
            !self.work.is_spent()
        })
    }

    fn reaches(&self, term: &PodTerm, namespace: &str) -> bool {
        if term.is_local() {
            return namespace == self.own_namespace.name;
        }
        let by_label = |selector: &LabelSelector| {
            let misread =
                self.cluster.version.misreads_negative_namespace_selectors() && selector.matches(&Labels::default());
            misread
                || selector.is_empty()
                || match self.cluster.catalog.get::<Namespace>("", namespace) {
                    _ if namespace == self.own_namespace.name => selector.matches(&self.own_namespace.labels),
                    Some(known) => selector.matches(&known.labels),
                    None => selector.matches(&Namespace::named(namespace).labels),
                }
        };
        term.namespaces.iter().any(|name| name == namespace) || term.namespace_selector.as_ref().is_some_and(by_label)
    }
}
