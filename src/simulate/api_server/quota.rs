//! The ResourceQuota admission plugin: how many more pods a namespace may create.

use crate::model::pod::PodClass;
use crate::model::pod::footprint::Footprint;
use crate::model::pod::spec::{PodSpec, Requirements};
use crate::model::quota::Quota;
use crate::model::resources::{self, CPU, MEMORY, STORAGE};
use crate::model::selector::{LabelSelector, Operator, Requirement};
use crate::simulate::WorkLimit;
use crate::snapshot::{Catalog, Scope, Snapshot};
use crate::text::quoted;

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

fn applies(quota: &Quota, pod: &Footprint) -> bool {
    let in_scope = |scope: &str, operator: Operator, values: &[crate::model::Text]| match scope {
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

/// A quota on CPU or memory refuses a container that does not state that amount.
pub fn check_declared(spec: &PodSpec, pod: &PodClass, catalog: &Catalog) -> Result<(), String> {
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
            return Err(format!(
                "ResourceQuota {}: every container must specify {entry}",
                quoted(&quota.metadata.name)
            ));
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

/// What is left of a namespace's quotas.
#[derive(Clone)]
pub struct Allowance<'a> {
    lines: Vec<Line<'a>>,
}

impl<'a> Allowance<'a> {
    pub fn new(cluster: &'a Snapshot, namespace: &str, work: &WorkLimit) -> Self {
        let (mut lines, mut pods) = (Vec::new(), None);
        for quota in cluster.catalog.within::<Quota>(namespace) {
            for (entry, hard) in &quota.spec.hard {
                let Some(counts) = Counts::of(entry) else { continue };
                let amount = |quantity| i128::from(resources::rounded(counts.resource(), quantity));
                let mut line = Line { quota, entry, counts, left: amount(*hard) };
                let pods = pods.get_or_insert_with(|| {
                    cluster.pods.selected(&LabelSelector::default(), Scope::Namespace(namespace))
                });
                work.spend(pods.len());
                let staying = pods.iter().filter(|pods| !pods.class.terminating);
                let seen = staying.map(|pods| line.cost(&pods.class.footprint) * pods.members.len() as i128).sum();
                // The status lags behind deletions, but knows of finished pods, which `count/pods` includes.
                let reported =
                    quota.status.used.get(entry).copied().filter(|_| entry == "count/pods" || pods.is_empty());
                line.left -= reported.map_or(0, amount).max(seen);
                lines.push(line);
            }
        }
        Allowance { lines }
    }

    /// Takes room for up to `wanted` pods, and says how many got it.
    pub fn take(&mut self, pod: &Footprint, wanted: u64) -> u64 {
        let granted = self.lines.iter().map(|line| line.room_for(pod)).fold(wanted, u64::min);
        self.lines.iter_mut().for_each(|line| line.left -= line.cost(pod) * i128::from(granted));
        granted
    }

    /// A terminating pod was never counted, since its share comes free when its grace period ends.
    pub fn give_back(&mut self, pod: &PodClass, count: u64) {
        for line in
            self.lines.iter_mut().filter(|line| !pod.terminating && line.quota.metadata.namespace == pod.namespace)
        {
            line.left += line.cost(&pod.footprint) * i128::from(count);
        }
    }

    /// Which quota has no room for one more such pod.
    pub fn exceeded_by(&self, pod: &Footprint) -> Option<String> {
        let Line { quota, entry, .. } = self.lines.iter().find(|line| line.room_for(pod) == 0)?;
        Some(format!(
            "exceeded quota: ResourceQuota {} limits {entry} to {}",
            quoted(&quota.metadata.name),
            quota.spec.hard[*entry]
        ))
    }
}
