//! The ResourceQuota admission plugin: how many more pods a namespace may create.

use super::refusal::PodRefusal;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::object::{Cached, Key, Object};
use crate::model::pod::footprint::Footprint;
use crate::model::pod::spec::{PodSpec, Requirements};
use crate::model::pod::{Pod, PodClass};
use crate::model::quantity::Quantity;
use crate::model::quota::Quota;
use crate::model::resources::{self, CPU, MEMORY, STORAGE};
use crate::model::selector::{LabelSelector, Operator, Requirement};
use crate::simulate::WorkLimit;
use crate::snapshot::{Catalog, Scope, Snapshot};

/// What a quota's entry counts of a pod.
#[derive(Clone, Copy)]
enum Counts<'a> {
    Pods,
    Requests(&'a str),
    Limits(&'a str),
}

impl<'a> Counts<'a> {
    fn of(entry: &'a str) -> Option<Counts<'a>> {
        let is_native = |name: &str| [CPU, MEMORY, STORAGE].contains(&name) || name.starts_with("hugepages-");
        match (entry.strip_prefix("requests."), entry.strip_prefix("limits.")) {
            _ if entry == "pods" || entry == "count/pods" => Some(Counts::Pods),
            (Some(name), _) => (name != "storage").then_some(Counts::Requests(name)),
            (_, Some(name)) => is_native(name).then_some(Counts::Limits(name)),
            _ => is_native(entry).then_some(Counts::Requests(entry)),
        }
    }

    fn resource(self) -> &'a str {
        match self {
            Counts::Pods => resources::PODS,
            Counts::Requests(name) | Counts::Limits(name) => name,
        }
    }
}

/// Mirrors `podMatchesScopeFunc`.
fn applies(quota: &Quota, pod: &Footprint) -> bool {
    let in_scope = |scope: &str, operator: Operator, values: &[Text]| match scope {
        "Terminating" => pod.has_deadline,
        "NotTerminating" => !pod.has_deadline,
        "BestEffort" => pod.is_best_effort(),
        "NotBestEffort" => !pod.is_best_effort(),
        "CrossNamespacePodAffinity" => pod.terms().any(|term| !term.is_local()),
        "PriorityClass" => Requirement { operator, values: values.to_vec(), ..Requirement::default() }
            .accepts(Some(pod.priority_class.as_str()).filter(|class| !class.is_empty())),
        _ => false,
    };
    let selected = &quota.spec.scope_selector.match_expressions;
    quota.spec.scopes.iter().all(|scope| in_scope(scope, Operator::Exists, &[]))
        && selected.iter().all(|scope| in_scope(&scope.scope_name, scope.operator, &scope.values))
}

/// A quota on CPU or memory refuses a container that does not state that amount. It mirrors `podEvaluator.Constraints`.
pub fn check_declared(spec: &PodSpec, pod: &PodClass, catalog: &Catalog) -> Result<(), PodRefusal> {
    if spec.resources != Requirements::default() {
        return Ok(());
    }
    for quota in catalog.within::<Quota>(&pod.namespace).filter(|quota| applies(quota, &pod.footprint)) {
        let is_missing = |entry: &str| {
            spec.all_containers().any(|container| match Counts::of(entry) {
                Some(Counts::Requests(name @ (CPU | MEMORY))) => !container.resources.requests.contains_key(name),
                Some(Counts::Limits(name @ (CPU | MEMORY))) => !container.resources.limits.contains_key(name),
                _ => false,
            })
        };
        if let Some(entry) = quota.spec.hard.keys().find(|entry| is_missing(entry)) {
            return Err(PodRefusal::Undeclared { quota: quota.metadata.name.clone(), entry: entry.clone() });
        }
    }
    Ok(())
}

#[derive(Clone)]
struct Line<'a> {
    quota: &'a Quota,
    entry: &'a str,
    counts: Counts<'a>,
    left: i128,
}

impl Line<'_> {
    fn cost(&self, pod: &Footprint) -> i128 {
        match self.counts {
            _ if !applies(self.quota, pod) => 0,
            Counts::Pods => 1,
            Counts::Requests(name) => pod.requests.get(name).into(),
            Counts::Limits(name) => pod.limits.get(name).into(),
        }
    }

    fn room_for(&self, pod: &Footprint) -> u64 {
        let cost = self.cost(pod);
        if cost <= 0 { u64::MAX } else { (self.left / cost).clamp(0, u64::MAX.into()) as u64 }
    }
}

/// What is left of the quotas, in each namespace that a run has touched.
pub struct Quotas<'a> {
    cluster: &'a Snapshot,
    work: &'a WorkLimit,
    by_namespace: Vec<(Text, Vec<Line<'a>>)>,
}

impl<'a> Quotas<'a> {
    pub fn new(cluster: &'a Snapshot, work: &'a WorkLimit) -> Self {
        Quotas { cluster, work, by_namespace: Vec::new() }
    }

    #[inline]
    fn lines(&mut self, namespace: &Text) -> &mut [Line<'a>] {
        if self.cluster.catalog.count(Kind::ResourceQuota) == 0 {
            return &mut [];
        }
        let at = self.by_namespace.iter().position(|(known, _)| known == namespace).unwrap_or_else(|| {
            self.by_namespace.push((namespace.clone(), lines_of(self.cluster, namespace, self.work)));
            self.by_namespace.len() - 1
        });
        &mut self.by_namespace[at].1
    }

    /// Takes room for up to `wanted` pods, and says how many got it.
    pub fn take(&mut self, pod: &PodClass, wanted: u64) -> u64 {
        let lines = self.lines(&pod.namespace);
        let granted = lines.iter().map(|line| line.room_for(&pod.footprint)).fold(wanted, u64::min);
        for line in lines {
            line.left -= line.cost(&pod.footprint) * i128::from(granted);
        }
        granted
    }

    #[inline]
    pub fn give_back(&mut self, pod: &PodClass, count: u64) {
        // A terminating pod was never counted, since its share comes free when its grace period ends.
        if pod.terminating || count == 0 {
            return;
        }
        for line in self.lines(&pod.namespace) {
            line.left += line.cost(&pod.footprint) * i128::from(count);
        }
    }

    /// Which quota has no room for one more such pod.
    pub fn exceeded_by(&mut self, pod: &PodClass) -> Option<PodRefusal> {
        let Line { quota, entry, .. } =
            self.lines(&pod.namespace).iter().find(|line| line.room_for(&pod.footprint) == 0)?;
        Some(PodRefusal::ExceededQuota {
            quota: quota.metadata.name.clone(),
            entry: (*entry).into(),
            hard: quota.spec.hard[*entry],
        })
    }
}

/// The one entry that counts finished pods too, which a snapshot does not hold.
const OBJECT_COUNT: &str = "count/pods";

fn lines_of<'a>(cluster: &'a Snapshot, namespace: &str, work: &WorkLimit) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    let mut cohorts = None;
    for quota in cluster.catalog.within::<Quota>(namespace) {
        for (entry, hard) in &quota.spec.hard {
            let Some(counts) = Counts::of(entry) else { continue };
            let amount = |quantity| i128::from(resources::rounded(counts.resource(), quantity));
            let mut line = Line { quota, entry, counts, left: amount(*hard) };
            let cohorts = cohorts
                .get_or_insert_with(|| cluster.pods.selected(&LabelSelector::default(), Scope::Namespace(namespace)));
            work.spend(cohorts.len());
            let staying = cohorts.iter().filter(|cohort| !cohort.class.terminating);
            let mut used: i128 =
                staying.map(|cohort| line.cost(&cohort.class.footprint) * cohort.members.len() as i128).sum();
            // The status lags behind deletions, so it counts only where the pods cannot tell.
            if entry == OBJECT_COUNT || cohorts.is_empty() {
                used = used.max(quota.status.used.get(entry).copied().map_or(0, amount));
            }
            line.left -= used;
            lines.push(line);
        }
    }
    lines
}

/// The quotas as their controller would update them, once these pods have come and gone.
pub fn recounted(catalog: &Catalog, added: &[Pod], removed: &[Pod]) -> Vec<Object> {
    let mut namespaces: Vec<&Text> = added.iter().chain(removed).map(|pod| &pod.class.namespace).collect();
    namespaces.sort_unstable();
    namespaces.dedup();
    let recount = |quota: &Quota| {
        let is_counted =
            |pod: &&Pod| pod.class.namespace == quota.metadata.namespace && applies(quota, &pod.class.footprint);
        let more = added.iter().filter(is_counted).count() as i64 - removed.iter().filter(is_counted).count() as i64;
        let mut quota = quota.clone();
        quota.status.used.retain(|entry, _| entry == OBJECT_COUNT);
        for used in quota.status.used.values_mut() {
            *used = Quantity::from_units(used.units().saturating_add(more));
        }
        let key = Key::new(Kind::ResourceQuota, &quota.metadata.namespace, &quota.metadata.name);
        Object { key, record: Some(Cached::ResourceQuota(quota.into())) }
    };
    namespaces.into_iter().flat_map(|namespace| catalog.within::<Quota>(namespace)).map(recount).collect()
}
