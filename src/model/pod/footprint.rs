//! What a pod takes from its node and asks of its neighbours.

use serde::{Deserialize, Serialize};

use crate::model::Text;
use crate::model::pod::affinity::{PodAffinity, PodTerm};
use crate::model::pod::spec::{Container, PodSpec, Port, Requirements};
use crate::model::quantity::Quantity;
use crate::model::resources::{CPU, MEMORY, ResourceList, Resources};
use crate::model::version::Version;

/// Shared by all pods that agree on it, whatever their labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    pub requests: Resources,
    pub limits: Resources,
    /// CPU and memory as the scorer sees them: a container without a request counts as a small one.
    pub scored: (i64, i64),
    /// The same while it is the pod being scored, when the scheduler overlooks pod-level requests.
    pub scored_arriving: (i64, i64),
    pub ports: Vec<HostPort>,
    pub priority: i32,
    pub priority_class: Text,
    pub has_deadline: bool,
    is_best_effort: bool,
    pub affinity: PodAffinity,
    pub anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub number: i32,
    protocol: Text,
    /// Empty for every address.
    address: Text,
}

impl HostPort {
    fn of(port: &Port) -> Option<HostPort> {
        Some(HostPort {
            number: port.host_port.filter(|number| *number > 0)?,
            protocol: if port.protocol.is_empty() { "TCP".into() } else { port.protocol.clone() },
            address: if port.host_ip == "0.0.0.0" { Text::default() } else { port.host_ip.clone() },
        })
    }

    /// Mirrors `HostPortInfo.CheckConflict`.
    pub fn clashes(&self, other: &HostPort) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (self.address == other.address || self.address.is_empty() || other.address.is_empty())
    }
}

/// What the kubelet has really given a container, which lags the spec during an in-place resize.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Text,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
}

#[derive(Default)]
pub struct Resize<'a> {
    pub statuses: Vec<&'a ContainerStatus>,
    /// The kubelet refused the spec's amounts, so they do not count.
    pub infeasible: bool,
}

impl Resize<'_> {
    /// A container's requests by its spec, its status and its allocation.
    fn views<'a>(&'a self, container: &'a Container) -> [&'a ResourceList; 3] {
        let spec = &container.resources.requests;
        let status = self.statuses.iter().find(|status| status.name == container.name);
        match status.and_then(|status| Some((&status.resources.as_ref()?.requests, &status.allocated_resources))) {
            Some((actual, allocated)) => [if self.infeasible { actual } else { spec }, actual, allocated],
            None => [spec; 3],
        }
    }
}

/// One resource over the pod's life: the most that its containers need at one time.
pub fn peak(spec: &PodSpec, amount: impl Fn(&Container) -> Option<Quantity>) -> Option<Quantity> {
    let sum = |a: Option<Quantity>, b: Option<Quantity>| a.map(|a| a + b.unwrap_or_default()).or(b);
    let (mut sidecars, mut during_init) = (None, None);
    for container in &spec.init_containers {
        let with_sidecars = sum(sidecars, amount(container));
        if container.is_sidecar() {
            sidecars = with_sidecars;
        }
        during_init = during_init.max(with_sidecars);
    }
    spec.containers.iter().map(amount).fold(sidecars, sum).max(during_init)
}

impl Footprint {
    /// Mirrors `PodRequests` in component-helpers. `spec` is that of a Pod, after defaulting.
    pub fn of(spec: &PodSpec, resize: &Resize<'_>, version: Version) -> Footprint {
        let request = |name: &str, missing: Option<Quantity>| {
            let view = |container: &Container, view: usize| resize.views(container)[view].get(name).copied();
            if version.resizes_by_pod_total() {
                (0..3).filter_map(|at| peak(spec, |container| view(container, at).or(missing))).max()
            } else {
                peak(spec, |container| {
                    resize.views(container).iter().filter_map(|v| v.get(name).copied()).max().or(missing)
                })
            }
        };
        let total = |name: &str, pod_level: &ResourceList, containers: Option<Quantity>| {
            let amount = pod_level.get(name).copied().or(containers).unwrap_or_default();
            crate::model::resources::rounded(name, amount + spec.overhead.get(name).copied().unwrap_or_default())
        };

        let lists = || spec.all_containers().map(|container| &container.resources).chain([&spec.resources]);
        let states_nothing =
            |list: &ResourceList| [CPU, MEMORY].iter().all(|name| list.get(*name) <= Some(&Quantity::default()));
        let mut names: Vec<&str> =
            lists().flat_map(|list| list.requests.keys().chain(list.limits.keys())).map(Text::as_str).collect();
        names.extend(spec.overhead.keys().map(Text::as_str).chain([CPU, MEMORY]));
        names.sort_unstable();
        names.dedup();
        let (mut requests, mut limits) = (Resources::default(), Resources::default());
        for name in names {
            requests.set(name, total(name, &spec.resources.requests, request(name, None)));
            let limit = peak(spec, |container| container.resources.limits.get(name).copied());
            if limit.is_some() || spec.resources.limits.contains_key(name) {
                limits.set(name, total(name, &spec.resources.limits, limit));
            }
        }
        let scored = |name: &str, stand_in: Quantity| {
            let missing = (spec.resources.requests.is_empty() || request(name, None).is_none()).then_some(stand_in);
            total(name, &spec.resources.requests, request(name, missing))
        };

        let arriving =
            |name: &str, stand_in: Quantity| total(name, &ResourceList::new(), request(name, Some(stand_in)));
        let (small_cpu, small_memory) = (Quantity::from_millis(100), Quantity::from_units(200 << 20));

        let sidecars = spec.init_containers.iter().filter(|c| c.is_sidecar() && version.counts_sidecar_ports());
        Footprint {
            requests,
            limits,
            scored: (scored(CPU, small_cpu), scored(MEMORY, small_memory)),
            scored_arriving: (arriving(CPU, small_cpu), arriving(MEMORY, small_memory)),
            ports: spec.containers.iter().chain(sidecars).flat_map(|c| &c.ports).filter_map(HostPort::of).collect(),
            priority: spec.priority.unwrap_or(0),
            priority_class: spec.priority_class_name.clone(),
            has_deadline: spec.active_deadline_seconds.is_some(),
            is_best_effort: lists().all(|list| states_nothing(&list.requests) && states_nothing(&list.limits)),
            affinity: spec.affinity.pod_affinity.clone(),
            anti_affinity: spec.affinity.pod_anti_affinity.clone(),
        }
    }

    pub fn terms(&self) -> impl Iterator<Item = &PodTerm> {
        self.affinity.terms().chain(self.anti_affinity.terms())
    }

    /// The terms that only affect scores, each with what a match adds.
    pub fn preferences(&self) -> impl Iterator<Item = (&PodTerm, i64)> {
        let signed = [(&self.affinity, 1), (&self.anti_affinity, -1)];
        signed.into_iter().flat_map(|(terms, sign)| {
            terms.preferred.iter().map(move |term| (&term.pod_affinity_term, sign * i64::from(term.weight)))
        })
    }

    /// It states no CPU or memory, as in `ComputePodQOS`. Overhead does not count.
    pub fn is_best_effort(&self) -> bool {
        self.is_best_effort
    }
}
