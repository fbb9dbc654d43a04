//! Pods, grouped into cohorts of identical ones, and indexed so that only the broadest selector visits every cohort.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use imbl::{OrdMap, OrdSet, Vector};

use super::nodes::Slot;
use crate::model::pod::affinity::PodTerm;
use crate::model::pod::footprint::{Footprint, HostPort};
use crate::model::pod::{Pod, PodClass, PodId, State};
use crate::model::resources::Resources;
use crate::model::selector::LabelSelector;

pub(super) type CohortId = u32;

pub(super) const COHORT_SIZE: usize = 256;

/// Pods with the same class. A large group is split, so that a change copies little.
#[derive(Clone)]
pub struct Cohort {
    pub class: Arc<PodClass>,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: PodId,
    pub state: State,
    pub(super) slot: Option<Slot>,
}

/// What is bound to one node.
#[derive(Clone, Default)]
pub struct Load {
    pub requests: Resources,
    pub scored: (i64, i64),
    pub ports: Vec<HostPort>,
    pub residents: Vec<Arc<PodClass>>,
}

impl Load {
    fn charge(&mut self, footprint: &Footprint, times: i64) {
        self.requests.add(&footprint.requests, times);
        self.scored.0 = self.scored.0.wrapping_add(footprint.scored.0.wrapping_mul(times));
        self.scored.1 = self.scored.1.wrapping_add(footprint.scored.1.wrapping_mul(times));
    }

    fn add(&mut self, class: Arc<PodClass>) {
        self.charge(&class.footprint, 1);
        self.ports.extend(class.footprint.ports.iter().cloned());
        self.residents.push(class);
    }

    fn remove(&mut self, class: &Arc<PodClass>) {
        self.charge(&class.footprint, -1);
        for port in &class.footprint.ports {
            swap_out(&mut self.ports, |taken| taken == port);
        }
        swap_out(&mut self.residents, |resident| Arc::ptr_eq(resident, class));
    }
}

fn swap_out<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool) -> Option<T> {
    Some(items.swap_remove(items.iter().position(is_it)?))
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Namespace(&'a str),
    Cluster,
}

/// A hashed label, a hashed namespace, and a cohort filed under them. Hashes can collide, so readers check each hit.
type Posting = (u32, u32, CohortId);
/// In place of a label: every cohort. In place of a namespace: a term that reaches beyond its own.
const ANY: u32 = 0;
/// This many cohorts are enough to tell a selective label from a common one.
const SAMPLE: usize = 48;
/// Keys that no label has, for facts that are looked up like labels.
const CLAIM: &str = " claim";
const TERMINATING: &str = " terminating";

fn hashed(key: &str, value: &str) -> u32 {
    (foldhash::quality::FixedState::default().hash_one((key, value)) as u32).max(1)
}

#[derive(Clone, Default)]
struct Postings(OrdSet<Posting>);

impl Postings {
    fn under(&self, label: u32, namespace: Option<u32>) -> impl Iterator<Item = CohortId> {
        let (first, last) = namespace.map_or((0, u32::MAX), |only| (only, only));
        let wanted = (label, first, 0)..=(label, last, u32::MAX);
        // Most labels have no posting, and one lookup costs far less than setting up a range.
        let has_any = self.0.get_next(wanted.start()).is_some_and(|next| wanted.contains(next));
        has_any.then(|| self.0.range(wanted)).into_iter().flatten().map(|posting| posting.2)
    }

    fn file(&mut self, posting: Posting, present: bool) {
        if present {
            self.0.insert(posting)
        } else {
            self.0.remove(&posting)
        };
    }

    /// Files a term under labels of which every pod that it selects has one.
    fn file_term(&mut self, term: &PodTerm, own_namespace: u32, id: CohortId, present: bool) {
        let Some(selector) = &term.label_selector else { return };
        let namespace = if term.is_local() { own_namespace } else { ANY };
        match selector.anchors().min_by_key(|(_, values)| values.len()) {
            Some((key, values)) => {
                values.iter().for_each(|value| self.file((hashed(key, value), namespace, id), present))
            }
            None => self.file((ANY, namespace, id), present),
        }
    }
}

#[derive(Clone, Default)]
pub struct PodIndex {
    cohorts: Vector<Option<Arc<Cohort>>>,
    by_label: Postings,
    /// By what their required anti-affinity selects.
    repelling: Postings,
    /// By what their other terms select.
    preferring: Postings,
    loads: Arc<Vec<Arc<Load>>>,
    nominated: Arc<Vec<(PodId, Slot, Arc<PodClass>)>>,
    bound_by_priority: OrdMap<i32, usize>,
    count: usize,
}

impl PodIndex {
    pub fn count(&self) -> usize {
        self.count
    }

    /// How many pods have no node yet.
    pub fn waiting(&self) -> usize {
        self.count - self.bound_by_priority.values().sum::<usize>()
    }

    /// Every cohort. A request must count them as work first.
    pub fn cohorts(&self) -> impl Iterator<Item = &Cohort> {
        self.cohorts.iter().filter_map(Option::as_deref)
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.bound_by_priority.get_min().map(|(priority, _)| *priority)
    }

    pub fn selected(&self, selector: &LabelSelector, scope: Scope<'_>) -> Vec<&Cohort> {
        self.selected_if(selector, scope, |_| true)
    }

    /// The same, or none if `may_check` declines the number of cohorts that the index leaves to be checked.
    pub fn selected_if(
        &self,
        selector: &LabelSelector,
        scope: Scope<'_>,
        may_check: impl FnOnce(usize) -> bool,
    ) -> Vec<&Cohort> {
        let namespace = scope.hashed();
        let hits = |(key, values): &(&str, Vec<&str>), most: usize| -> Vec<CohortId> {
            values.iter().flat_map(|value| self.by_label.under(hashed(key, value), namespace)).take(most).collect()
        };
        let wanted = |class: &PodClass| scope.holds(class) && selector.matches(&class.labels);
        let samples = selector.anchors().map(|anchor| (hits(&anchor, SAMPLE), anchor));
        let ids = match samples.min_by_key(|(sample, _)| sample.len()) {
            Some((sample, _)) if sample.len() < SAMPLE => sample,
            Some((_, anchor)) => hits(&anchor, usize::MAX),
            None if namespace.is_some() => self.by_label.under(ANY, namespace).collect(),
            None if may_check(self.cohorts.len()) => {
                return self.cohorts().filter(|cohort| wanted(&cohort.class)).collect();
            }
            None => return Vec::new(),
        };
        if may_check(ids.len()) { self.resolve(ids, wanted) } else { Vec::new() }
    }

    pub fn using_claim(&self, namespace: &str, claim: &str) -> Vec<&Cohort> {
        let ids = self.by_label.under(hashed(CLAIM, claim), Scope::Namespace(namespace).hashed()).collect();
        self.resolve(ids, |class| class.namespace == namespace && class.claims.iter().any(|name| name == claim))
    }

    pub fn terminating(&self) -> Vec<&Cohort> {
        self.resolve(self.by_label.under(hashed(TERMINATING, ""), None).collect(), |class| class.terminating)
    }

    /// Includes every cohort with a required anti-affinity term that selects `pod`.
    pub fn maybe_repelling(&self, pod: &PodClass) -> Vec<&Cohort> {
        self.seeking(&self.repelling, pod)
    }

    /// Includes every cohort with any other term that selects `pod`.
    pub fn maybe_preferring(&self, pod: &PodClass) -> Vec<&Cohort> {
        self.seeking(&self.preferring, pod)
    }

    fn seeking(&self, postings: &Postings, pod: &PodClass) -> Vec<&Cohort> {
        let labels = pod.labels.iter().map(|(key, value)| hashed(key, value)).chain([ANY]);
        let namespaces = [hashed(&pod.namespace, ""), ANY];
        let ids = labels.flat_map(|label| {
            namespaces.into_iter().flat_map(move |own_namespace| postings.under(label, Some(own_namespace)))
        });
        self.resolve(ids.collect(), |_| true)
    }

    fn resolve(&self, mut ids: Vec<CohortId>, wanted: impl Fn(&PodClass) -> bool) -> Vec<&Cohort> {
        ids.sort_unstable();
        ids.dedup();
        ids.into_iter().filter_map(|id| self.cohort(id)).filter(|cohort| wanted(&cohort.class)).collect()
    }

    pub(super) fn cohort(&self, id: CohortId) -> Option<&Cohort> {
        self.cohorts.get(id as usize)?.as_deref()
    }

    pub(super) fn load(&self, slot: Slot) -> &Load {
        &self.loads[slot as usize]
    }

    pub(super) fn nominated(&self) -> impl Iterator<Item = (Slot, &Arc<PodClass>)> {
        self.nominated.iter().map(|(_, slot, class)| (*slot, class))
    }

    pub(super) fn add_slot(&mut self) -> Slot {
        Arc::make_mut(&mut self.loads).push(Arc::default());
        self.loads.len() as Slot - 1
    }

    /// Starts an empty cohort, under the number of a closed one if given.
    pub(super) fn open(&mut self, class: Arc<PodClass>, reused: Option<CohortId>) -> CohortId {
        let id = reused.unwrap_or_else(|| {
            self.cohorts.push_back(None);
            self.cohorts.len() as CohortId - 1
        });
        self.file(&class, id, true);
        self.cohorts.set(id as usize, Some(Arc::new(Cohort { class, members: Vec::with_capacity(1) })));
        id
    }

    pub(super) fn close(&mut self, id: CohortId) {
        if let Some(cohort) = self.cohorts.set(id as usize, None) {
            self.file(&cohort.class, id, false);
        }
    }

    fn file(&mut self, class: &PodClass, id: CohortId, present: bool) {
        let own_namespace = hashed(&class.namespace, "");
        let claims = class.claims.iter().map(|claim| (CLAIM, claim.as_str()));
        let facts = class.labels.iter().chain(claims).chain(class.terminating.then_some((TERMINATING, "")));
        for label in facts.map(|(key, value)| hashed(key, value)).chain([ANY]) {
            self.by_label.file((label, own_namespace, id), present);
        }
        let footprint = &class.footprint;
        for term in &footprint.anti_affinity.required {
            self.repelling.file_term(term, own_namespace, id, present);
        }
        for term in footprint.preferences().map(|(term, _)| term).chain(&footprint.affinity.required) {
            self.preferring.file_term(term, own_namespace, id, present);
        }
    }

    pub(super) fn join(&mut self, id: CohortId, member: Member) {
        let Some(cohort) = self.cohorts[id as usize].as_mut().map(Arc::make_mut) else { return };
        cohort.members.push(member);
        self.count += 1;
        let class = cohort.class.clone();
        match member.slot {
            Some(slot) if member.state.is_bound() => {
                *self.bound_by_priority.entry(class.footprint.priority).or_default() += 1;
                self.load_mut(slot).add(class);
            }
            Some(slot) => Arc::make_mut(&mut self.nominated).push((member.id, slot, class)),
            None => {}
        }
    }

    /// For a fork, which has no map from pods to cohorts.
    pub(super) fn remove_all(&mut self, pods: &[Pod]) {
        // Pods that share their rarest label are looked for together, so that its cohorts are walked once.
        let mut by_label = HashMap::<(u32, Option<u32>), HashSet<PodId>>::default();
        for pod in pods {
            let namespace = Scope::Namespace(&pod.class.namespace).hashed();
            let labels = pod.class.labels.iter().map(|(key, value)| hashed(key, value)).chain([ANY]);
            let rarest = labels.min_by_key(|label| self.by_label.under(*label, namespace).take(SAMPLE).count());
            by_label.entry((rarest.unwrap_or(ANY), namespace)).or_default().insert(pod.id);
        }
        let mut found: Vec<(CohortId, PodId)> = Vec::new();
        for ((label, namespace), wanted) in &by_label {
            for id in self.by_label.under(*label, *namespace) {
                let members = self.cohort(id).into_iter().flat_map(|cohort| &cohort.members);
                found.extend(members.filter(|member| wanted.contains(&member.id)).map(|member| (id, member.id)));
            }
        }
        // The order of removal shows in the order of what stays, and must not depend on a hash.
        found.sort_unstable();
        for (id, pod) in found {
            self.leave(id, pod);
            if self.cohort(id).is_some_and(|cohort| cohort.members.is_empty()) {
                self.close(id);
            }
        }
    }

    pub(super) fn leave(&mut self, id: CohortId, pod: PodId) -> Option<Member> {
        let cohort = Arc::make_mut(self.cohorts[id as usize].as_mut()?);
        let member = swap_out(&mut cohort.members, |member| member.id == pod)?;
        self.count -= 1;
        let class = cohort.class.clone();
        match member.slot {
            Some(slot) if member.state.is_bound() => {
                let peers = self.bound_by_priority.entry(class.footprint.priority).or_default();
                *peers -= 1;
                if *peers == 0 {
                    self.bound_by_priority.remove(&class.footprint.priority);
                }
                self.load_mut(slot).remove(&class);
            }
            Some(_) => drop(swap_out(Arc::make_mut(&mut self.nominated), |nominee| nominee.0 == pod)),
            None => {}
        }
        Some(member)
    }

    fn load_mut(&mut self, slot: Slot) -> &mut Load {
        Arc::make_mut(&mut Arc::make_mut(&mut self.loads)[slot as usize])
    }
}

impl Scope<'_> {
    fn hashed(self) -> Option<u32> {
        match self {
            Scope::Namespace(name) => Some(hashed(name, "")),
            Scope::Cluster => None,
        }
    }

    fn holds(self, class: &PodClass) -> bool {
        !matches!(self, Scope::Namespace(name) if class.namespace != name)
    }
}
