//! What one pod asks of a new node, and the nodes that a pool could make to order for it.

use std::collections::BTreeSet;

use super::cloud;
use super::daemons::DaemonSets;
use super::group::{Certainty, Doubt, NoGrowth, NodeGroup, Offer, Provisioner, Shapes, Sign, Size, Template};
use super::label_sets::{self, Domains, LabelSet};
use crate::model::Text;
use crate::model::karpenter::ZONE_ID;
use crate::model::labels::{HOSTNAME, Labels, OS, REGION, ZONE};
use crate::model::node::Node;
use crate::model::pod::Pod;
use crate::model::pod::affinity::NodePolicy;
use crate::model::resources::Resources;
use crate::model::selector::{self, Operator, Requirement};
use crate::model::storage::{Claim, PersistentVolume, StorageClass};
use crate::model::taint;
use crate::model::workload::Workload;
use crate::simulate::scheduler::filter::node::NodeFilter;
use crate::simulate::scheduler::filter::room;
use crate::simulate::scheduler::occupancy::Occupancy;
use crate::simulate::{PendingPod, Reason, WorkLimit};
use crate::snapshot::{Changes, Snapshot};

/// More of a resource than any pod requests, and little enough to add up.
const UNBOUNDED: i64 = i64::MAX >> 16;

/// One pod that needs a node.
pub struct Demand<'d> {
    pub pod: &'d PendingPod,
    cluster: &'d Snapshot,
    daemon_sets: &'d DaemonSets,
    pub work: &'d WorkLimit,
    pub domains: Domains,
    /// The keys other than the host name that its required rules count by.
    pub topology_keys: BTreeSet<&'d str>,
    pub has_claims: bool,
}

impl<'d> Demand<'d> {
    pub fn new(
        pod: &'d PendingPod,
        workload: &Workload,
        daemon_sets: &'d DaemonSets,
        cluster: &'d Snapshot,
        work: &'d WorkLimit,
    ) -> Self {
        let affinity = &pod.spec.affinity;
        let terms = affinity.pod_affinity.required.iter().chain(&affinity.pod_anti_affinity.required);
        let hard = pod.spec.topology_spread_constraints.iter().filter(|spread| spread.is_hard());
        let keys = terms.map(|term| &term.topology_key).chain(hard.map(|spread| &spread.topology_key));
        let topology_keys: BTreeSet<&str> =
            keys.filter(|key| *key != HOSTNAME).map(|key| cloud::normalized(key)).collect();

        // Other pods' rules can shut a zone too, so zones are always told apart.
        let known = |key: &str| (key.into(), cluster.nodes.topology(key).values().iter().cloned().collect());
        let mut domains: Domains = topology_keys.iter().copied().chain([ZONE]).map(known).collect();
        let has_claims = !pod.spec.volumes.is_empty() || !workload.controls.volume_claim_templates.is_empty();
        if has_claims {
            for (key, value) in topology_of_volumes(pod, workload, cluster, work) {
                let key = cloud::normalized(key);
                if key != HOSTNAME {
                    domains.entry(key.into()).or_default().insert(value.into());
                }
            }
        }
        Demand { pod, cluster, daemon_sets, work, domains, topology_keys, has_claims }
    }

    /// A Fargate profile selects by namespace, so its nodes say nothing of other namespaces while there are others.
    pub fn is_within_reach_of(&self, group: &NodeGroup) -> bool {
        if group.doubt != Some(Doubt::Sign(Sign::Fargate)) || group.members.is_full() {
            return true;
        }
        let mut pods = group.members.ones().flat_map(|node| &self.cluster.load(node).residents);
        pods.any(|pod| pod.namespace == self.pod.class.namespace)
    }

    /// The offers whose node the pod passes, other pods and volumes apart, each with its DaemonSet pods.
    /// `is_certain` says whether a DaemonSet that matches such a node must run there.
    pub fn keep_suiting(
        &self,
        mut offers: Vec<Offer>,
        is_certain: impl Fn(&Workload) -> bool,
    ) -> Result<Vec<Offer>, NoGrowth> {
        self.work.spend(300 * offers.len());
        let name = |at: usize| format!("{at:08}");
        let nodes_added = offers.iter().enumerate().map(|(at, offer)| offer.template.node.renamed(&name(at))).collect();
        let empty = Snapshot::default().with(&Changes { nodes_added, ..Changes::default() });
        let mut templates: Vec<&mut Template> = offers.iter_mut().map(|offer| &mut offer.template).collect();
        self.daemon_sets.add_to(&mut templates, &empty.nodes, is_certain);
        let daemons_of = |(at, offer): (usize, &Offer)| {
            Vec::from_iter(offer.template.daemons.iter().map(|daemon| Pod::started(daemon.clone(), &name(at))))
        };
        let pods_added = offers.iter().enumerate().flat_map(daemons_of).collect();
        let probe = empty.with(&Changes { pods_added, ..Changes::default() });

        let (filter, occupancy) = (NodeFilter::new(&self.pod.spec, &probe.nodes), Occupancy::new(&probe));
        let mut closest: Option<Reason> = None;
        let mut suiting = Vec::new();
        for (node, offer) in offers.into_iter().enumerate() {
            let mut reasons = Vec::from_iter(filter.refusal(&self.pod.spec, &probe.nodes, node));
            // A pod that does not select the node is not meant for it, whatever its taints.
            if !filter.selected.contains(node) {
                reasons = vec![Reason::NotNamed];
            } else if reasons.is_empty() {
                room::refusals(&self.pod.class.footprint, node, &occupancy, &mut reasons);
            }
            match reasons.into_iter().next() {
                None => suiting.push(offer),
                reason => closest = closest.max(reason),
            }
        }
        match closest {
            _ if !suiting.is_empty() => Ok(suiting),
            Some(Reason::Taint(taint)) => Err(NoGrowth::Taint(taint)),
            Some(Reason::Ports) => Err(NoGrowth::HostPort),
            Some(Reason::TooManyPods) => Err(NoGrowth::TooSmall(crate::model::resources::PODS.into())),
            Some(Reason::Insufficient(resource)) => Err(NoGrowth::TooSmall(resource)),
            _ => Err(NoGrowth::NodeAffinity),
        }
    }

    /// For each label set, a node as large as the requirements allow.
    pub fn largest_nodes(
        &self,
        group: usize,
        pool: &Provisioner,
        wanted: &[Requirement],
        sets: Vec<LabelSet>,
    ) -> Result<Vec<Offer>, NoGrowth> {
        let bound = |key: Option<&str>, unit: i64| {
            let bound = key.and_then(|key| label_sets::upper_bound(key, pool.requirements.iter().chain(wanted)));
            bound.map_or(UNBOUNDED, |bound| bound.saturating_mul(unit).min(UNBOUNDED))
        };
        let cpu = bound(pool.cloud.map(|cloud| cloud.cpu_label), 1000);
        let memory = bound(pool.cloud.map(|cloud| cloud.memory_label), 1 << 20);
        let mut allocatable = Resources::of(cpu, memory, UNBOUNDED);
        for (name, _) in self.pod.class.footprint.requests.others() {
            allocatable.set(name, UNBOUNDED);
        }
        let offer = |LabelSet { labels, fresh_keys }| {
            let labels = label_sets::with_aliases(&labels);
            let node = Node {
                labels,
                taints: pool.taints.clone(),
                allocatable: allocatable.clone(),
                max_pods: UNBOUNDED,
                ..Node::default()
            };
            Offer {
                group,
                template: Template { node, daemons: Vec::new() },
                size: Size::Largest,
                fresh_keys,
                doubt: None,
            }
        };
        // The catalogue may offer a machine that a DaemonSet's rules on well-known labels leave out.
        let must_run = |daemon_set: &Workload| {
            let terms = daemon_set.pod.affinity.node_affinity.required_terms();
            let in_terms = terms.iter().flat_map(|term| &term.match_expressions).map(|one| one.key.as_str());
            let mut keys =
                daemon_set.pod.node_selector.iter().map(|(key, _)| key).chain(in_terms).map(cloud::normalized);
            pool.cloud.is_some_and(|cloud| keys.all(|key| key == OS || !cloud.is_well_known(key)))
        };
        self.keep_suiting(sets.into_iter().map(offer).collect(), must_run)
    }

    /// For each label set, the smallest machine that is known to exist and that holds the pod.
    pub fn sure_nodes(&self, at: usize, group: &NodeGroup, pool: &Provisioner, wanted: &[Requirement]) -> Vec<Offer> {
        let all = || pool.requirements.iter().chain(wanted);
        let ordinary = pool.cloud.iter().flat_map(|cloud| cloud.ordinary_nodes());
        let mut machines: Vec<(Node, Resources)> = pool.witnesses.iter().cloned().chain(ordinary).collect();
        machines.retain(|(node, _)| {
            let decides = |key: &str| label_sets::is_of_machine_type(key, pool) || node.labels.get(key).is_some();
            let mut of_machine = all().filter(|one| one.key != ZONE && one.key != ZONE_ID && decides(&one.key));
            of_machine.all(|one| one.accepts(node.labels.get(&one.key)))
        });
        machines.sort_by_key(|(_, capacity)| (capacity.cpu, capacity.memory));

        let daemons = match group.members.minimum() {
            Some(member) if self.daemon_sets.may_be_more => self.cluster.daemons_on(member),
            _ => Vec::new(),
        };
        let sets = label_sets::of(pool, wanted, &self.domains, Certainty::Sure).unwrap_or_default();
        let smallest = |set: &LabelSet| {
            let zone_id = set.labels.get(ZONE).and_then(|zone| pool.zone_ids.get(zone)).map(Text::as_str);
            if !all().filter(|one| one.key == ZONE_ID).all(|one| one.accepts(zone_id)) {
                return None;
            }
            let offer = |(machine, capacity): &(Node, Resources)| {
                let of_type = label_sets::shape_of(&machine.labels);
                let labels: Labels =
                    of_type.iter().chain(set.labels.iter()).chain(zone_id.map(|id| (ZONE_ID, id))).collect();
                let node =
                    Node { labels: label_sets::with_aliases(&labels), taints: pool.taints.clone(), ..machine.clone() };
                let template = Template { node, daemons: daemons.clone() };
                Offer { group: at, template, size: self.picked(capacity), fresh_keys: Vec::new(), doubt: None }
            };
            self.keep_suiting(machines.iter().map(offer).collect(), |_| true).ok()?.into_iter().next()
        };
        sets.iter().filter_map(smallest).collect()
    }

    fn picked(&self, capacity: &Resources) -> Size {
        let (spec, class) = (&self.pod.spec, &self.pod.class);
        let apart = &class.footprint.anti_affinity.required;
        let holds_one_pod = !class.footprint.ports.is_empty()
            || apart.iter().any(|term| term.is_local() && term.selects(&class.labels));
        // Karpenter rounds each domain's share up to a machine's size, which can all but double it.
        let is_shared_out = !holds_one_pod && spec.topology_spread_constraints.iter().any(|spread| spread.is_hard());
        let mut charge = capacity.clone();
        charge.add(capacity, is_shared_out.into());
        Size::Picked { capacity: capacity.clone(), charge, holds_one_pod }
    }

    /// Karpenter spreads over the domains of every pool. An empty one that the pod cannot reach stops it.
    pub fn unreachable_domain(&self, groups: &[NodeGroup], sure: &[Offer]) -> Option<Doubt> {
        let spec = &self.pod.spec;
        let pools = groups.iter().filter(|group| group.obstacle.is_none()).filter_map(|group| match &group.shapes {
            Shapes::Requirements(pool) if pool.is_karpenter => Some(pool),
            _ => None,
        });
        let eligible = NodeFilter::new(spec, &self.cluster.nodes);
        let own_rules = label_sets::wanted_by(spec, spec.affinity.node_affinity.required_terms().first());
        for spread in
            spec.topology_spread_constraints.iter().filter(|one| one.is_hard() && one.topology_key != HOSTNAME)
        {
            let key = cloud::normalized(&spread.topology_key);
            let topology = self.cluster.nodes.topology(&spread.topology_key);
            let is_reached = |value: &str| {
                topology.domain_named(value).is_some_and(|domain| topology.meets(domain, &eligible.passing))
                    || sure.iter().any(|offer| offer.template.node.labels.get(key) == Some(value))
            };
            let honours_taints = spread.node_taints_policy == Some(NodePolicy::Honor);
            for pool in pools.clone() {
                if honours_taints
                    && pool.taints.iter().any(|one| one.blocks() && !taint::is_tolerated(one, &spec.tolerations))
                {
                    continue;
                }
                let on_key: Vec<Requirement> =
                    pool.requirements.iter().chain(&own_rules).filter(|one| one.key == key).cloned().collect();
                let listed = pool.requirements.iter().filter(|one| one.key == key && one.operator == Operator::In);
                let is_allowed =
                    |value: &&Text| selector::all_match(&on_key, &[(key, value.as_str())].into_iter().collect());
                if let Some(value) =
                    listed.flat_map(|one| &one.values).filter(is_allowed).find(|value| !is_reached(value))
                {
                    return Some(Doubt::UnreachableDomain { key: key.into(), value: value.clone() });
                }
            }
        }
        None
    }
}

/// The node labels that the pod's volumes may ask for. A volume can tie it to a zone that has no node.
/// Mirrors `VolumeTopology.GetRequirements` in Karpenter.
fn topology_of_volumes<'c>(
    pod: &PendingPod,
    workload: &Workload,
    cluster: &'c Snapshot,
    work: &WorkLimit,
) -> Vec<(&'c str, &'c str)> {
    let catalog = &cluster.catalog;
    let templates = workload.controls.volume_claim_templates.iter();
    let prefixes: Vec<String> =
        templates.map(|template| format!("{}-{}-", template.metadata.name, workload.name())).collect();
    let is_own =
        |name: &Text| pod.class.claims.contains(name) || prefixes.iter().any(|prefix| name.starts_with(prefix));
    let mut wanted: Vec<(&Text, &[Text])> = Vec::new();
    let mut pairs = Vec::new();
    for claim in catalog.within::<Claim>(&pod.class.namespace) {
        work.spend(10);
        let Some(volume) = catalog.get::<PersistentVolume>("", &claim.spec.volume_name) else { continue };
        if !is_own(&claim.metadata.name) {
            continue;
        }
        let terms = volume.spec.node_affinity.required.iter().flat_map(|required| &required.node_selector_terms);
        wanted.extend(terms.flat_map(|term| &term.match_expressions).map(|one| (&one.key, one.values.as_slice())));
        for (key, values) in volume.labels().iter().filter(|(key, _)| [ZONE, REGION].contains(&cloud::normalized(key)))
        {
            pairs.extend(values.split("__").map(|value| (key, value)));
        }
    }
    let allowed = catalog.within::<StorageClass>("").flat_map(|class| &class.allowed_topologies);
    wanted.extend(allowed.flat_map(|term| &term.match_label_expressions).map(|one| (&one.key, one.values.as_slice())));
    for (key, values) in wanted {
        pairs.extend(values.iter().map(|value| (key.as_str(), value.as_str())));
    }
    pairs
}
