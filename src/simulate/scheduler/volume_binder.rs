//! Where a pod's claims let it run: bound volumes' affinity and zones, and what an unbound claim can still get.
//!
//! It mirrors `FindPodVolumes` and `AssumePodVolumes` in the scheduler's volume binder.

use std::borrow::Cow;

use foldhash::HashMap;

use super::filter::{Reason, Rejection};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::labels::{BETA_REGION, BETA_ZONE, REGION, ZONE};
use crate::model::meta::{DEFAULT_CLASS, Meta, SELECTED_NODE};
use crate::model::pod::spec::{ClaimTemplate, PodSpec};
use crate::model::quantity::Quantity;
use crate::model::selector::{Operator, Requirement};
use crate::model::storage::{Claim, PersistentVolume, StorageClass};
use crate::simulate::{Unknown, WorkLimit};
use crate::snapshot::{NodeId, NodeIndex, NodeSet, Snapshot};

/// What one pod's claims ask of a node.
#[derive(Clone, Default)]
pub struct VolumeNeeds<'a> {
    /// Each reason with the nodes that it refuses.
    pub refused: Vec<(Reason, NodeSet)>,
    unbound: Vec<Unbound<'a>>,
}

#[derive(Clone)]
struct Unbound<'a> {
    /// Its name is empty if it lives and dies with its pod.
    claim: ClaimName,
    size: Option<Quantity>,
    /// Smallest first, as the scheduler picks them, each with the nodes that reach it.
    volumes: Vec<(&'a PersistentVolume, NodeSet)>,
    class: Option<&'a StorageClass>,
    /// Where the class can make a volume.
    provisioned: NodeSet,
}

/// A claim's namespace and name.
type ClaimName = (Text, Text);

/// The bindings that a run has made.
pub struct VolumeBinder<'a> {
    cluster: &'a Snapshot,
    /// What each newly bound claim asks of a node from then on.
    bound: HashMap<ClaimName, VolumeNeeds<'a>>,
    /// The claim that got each volume, by the volume's name.
    taken: HashMap<&'a str, ClaimName>,
    /// The nodes that reach the volume made for each claim.
    provisioned: Vec<(ClaimName, Vec<Requirement>)>,
    unclaimed: Option<Vec<&'a PersistentVolume>>,
    /// Where a pod went decided which volume it got.
    pub has_chosen: bool,
}

impl<'a> VolumeBinder<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        VolumeBinder {
            cluster,
            bound: HashMap::default(),
            taken: HashMap::default(),
            provisioned: Vec::new(),
            unclaimed: None,
            has_chosen: false,
        }
    }

    /// `templates` are a StatefulSet's, and `pod_name` completes their claims' names.
    pub fn needs(
        &mut self,
        namespace: &str,
        spec: &PodSpec,
        templates: &[ClaimTemplate],
        pod_name: &str,
        work: &WorkLimit,
    ) -> Result<VolumeNeeds<'a>, Rejection> {
        let catalog = &self.cluster.catalog;
        let made_from = |template: &ClaimTemplate, name: &str| Claim {
            metadata: Meta { name: name.into(), namespace: namespace.into(), ..Meta::default() },
            spec: template.spec.clone(),
            ..Claim::default()
        };
        let mut needs = VolumeNeeds::default();
        for template in templates {
            let name = format!("{}-{pod_name}", template.metadata.name);
            let claim = catalog
                .get::<Claim>(namespace, &name)
                .map_or_else(|| Cow::Owned(made_from(template, &name)), Cow::Borrowed);
            self.add(&mut needs, &claim, work)?;
        }
        for volume in
            spec.volumes.iter().filter(|volume| templates.iter().all(|template| template.metadata.name != volume.name))
        {
            if let Some(reference) = &volume.persistent_volume_claim {
                let claim = catalog
                    .get(namespace, &reference.claim_name)
                    .ok_or_else(|| self.missing(namespace, &reference.claim_name))?;
                self.add(&mut needs, claim, work)?;
            } else if let Some(ephemeral) = &volume.ephemeral {
                self.add(&mut needs, &made_from(&ephemeral.volume_claim_template, ""), work)?;
            }
        }
        needs.refuse_without_volumes(&self.cluster.nodes, work);
        Ok(needs)
    }

    fn missing(&self, namespace: &str, claim: &str) -> Rejection {
        let users = self.cluster.pods.using_claim(namespace, claim);
        if self.cluster.catalog.may_lack(Kind::PersistentVolumeClaim)
            && users.iter().any(|cohort| self.cluster.nodes_of(cohort).next().is_some())
        {
            return Rejection::Unknown(Unknown::OmittedClaim(claim.into()));
        }
        Rejection::ClaimNotFound(claim.into())
    }

    fn add(&mut self, needs: &mut VolumeNeeds<'a>, claim: &Claim, work: &WorkLimit) -> Result<(), Rejection> {
        let (nodes, name) = (&self.cluster.nodes, &claim.metadata.name);
        work.spend(40);
        if claim.status.phase == "Lost" {
            return Err(Rejection::ClaimLost { claim: name.clone(), volume: claim.spec.volume_name.clone() });
        }
        if claim.metadata.deletion_timestamp.is_some() {
            return Err(Rejection::ClaimBeingDeleted(name.clone()));
        }
        if let Some(tied) = self.bound.get(&key_of(claim)) {
            needs.refused.extend(tied.refused.iter().cloned());
        } else if !claim.is_bound() {
            return self.add_unbound(needs, claim, work);
        } else if let Some(volume) = self.cluster.catalog.get::<PersistentVolume>("", &claim.spec.volume_name) {
            needs.refuse_away_from(volume, nodes);
        } else if self.cluster.catalog.may_lack(Kind::PersistentVolume) {
            return Err(Rejection::Unknown(Unknown::OmittedVolume { claim: name.clone() }));
        } else {
            return Err(Rejection::VolumeNotFound(claim.spec.volume_name.clone()));
        }
        Ok(())
    }

    fn add_unbound(&mut self, needs: &mut VolumeNeeds<'a>, claim: &Claim, work: &WorkLimit) -> Result<(), Rejection> {
        let (cluster, nodes) = (self.cluster, &self.cluster.nodes);
        let is_default = |class: &&StorageClass| class.metadata.annotation(DEFAULT_CLASS) == Some("true");
        let class = match claim.class_name() {
            Some(name) => cluster.catalog.get::<StorageClass>("", name),
            None => (cluster.catalog.within::<StorageClass>("").filter(is_default))
                .max_by_key(|class| class.metadata.creation_timestamp.as_ref().map(|time| time.0)),
        };
        let class_name = class.map_or(claim.class_name().unwrap_or_default(), |class| &class.metadata.name);
        let unclaimed = self.unclaimed.get_or_insert_with(|| {
            work.spend(cluster.count(Kind::PersistentVolume));
            let mut volumes: Vec<&PersistentVolume> =
                cluster.catalog.within::<PersistentVolume>("").filter(|volume| volume.is_unclaimed()).collect();
            volumes.sort_by_key(|volume| volume.size());
            volumes
        });
        let is_free = |volume: &&PersistentVolume| !self.taken.contains_key(volume.metadata.name.as_str());
        let mut volumes: Vec<&PersistentVolume> =
            unclaimed.iter().copied().filter(|volume| volume.suits(claim, class_name)).filter(is_free).collect();
        let reserved = volumes.iter().copied().find(|volume| volume.is_reserved_for(claim));
        volumes.retain(|volume| reserved.is_none_or(|only| std::ptr::eq(only, *volume)));
        work.spend(unclaimed.len() + 20 * volumes.len());
        let names_volume = !claim.spec.volume_name.is_empty();
        let provisioner = class.filter(|class| class.provisions() && !names_volume);

        // A claim with the empty class needs no StorageClass, only a volume.
        let may_lack_storage = class.is_none()
            && cluster.catalog.may_lack(Kind::StorageClass)
            && (claim.class_name() != Some("") || cluster.catalog.may_lack(Kind::PersistentVolume));

        if !class.is_some_and(StorageClass::waits_for_pod) || names_volume || reserved.is_some() {
            // The volume controller binds this claim soon, wherever the pod goes.
            let is_spoken_for = |volume: &PersistentVolume| {
                needs.unbound.iter().any(|other| matches!(other.volumes[..], [(only, _)] if std::ptr::eq(only, volume)))
            };
            if let Some(volume) = volumes.into_iter().find(|volume| !is_spoken_for(volume)) {
                needs.refuse_away_from(volume, nodes);
                let volumes = vec![(volume, nodes.all())];
                needs.unbound.push(Unbound {
                    claim: key_of(claim),
                    size: None,
                    volumes,
                    class: None,
                    provisioned: nodes.none(),
                });
            } else if let Some(class) = provisioner {
                needs.refused.push((Reason::VolumeAffinity, nodes.outside(&provisioned_on(class, nodes))));
            } else if may_lack_storage {
                return Err(Rejection::Unknown(Unknown::OmittedStorage));
            } else {
                return Err(Rejection::UnboundImmediateClaim);
            }
            return Ok(());
        }
        let mut provisioned = provisioner.map_or_else(|| nodes.none(), |class| provisioned_on(class, nodes));
        if let Some(selected) = claim.metadata.annotation(SELECTED_NODE) {
            let only = nodes.named(selected).filter(|node| provisioned.contains(*node));
            provisioned.clear();
            provisioned.extend(only);
            volumes.clear();
        }
        let size = claim.spec.resources.requests.get("storage").copied();
        let volumes = volumes.into_iter().map(|volume| (volume, reach_of(volume, nodes))).collect();
        needs.unbound.push(Unbound { claim: key_of(claim), size, volumes, class: provisioner, provisioned });
        Ok(())
    }

    /// Binds the pod's unbound claims as the scheduler does when it puts the pod on `node`.
    pub fn bind(&mut self, needs: &VolumeNeeds<'a>, node: NodeId) {
        let nodes = &self.cluster.nodes;
        for (Unbound { claim, class, .. }, volume) in needs.matches_on(node) {
            let mut tied = VolumeNeeds::default();
            if let Some(volume) = volume {
                self.taken.insert(&volume.metadata.name, claim.clone());
                tied.refuse_away_from(volume, nodes);
            } else {
                // The new volume lives in this node's share of the class's topologies.
                let terms = class.iter().flat_map(|class| &class.allowed_topologies);
                let here = terms.flat_map(|term| &term.match_label_expressions).filter_map(|wanted| {
                    Some(Requirement::new(&wanted.key, Operator::In, &[nodes[node].labels.get(&wanted.key)?]))
                });
                let here: Vec<Requirement> = here.collect();
                tied.refused.push((Reason::VolumeAffinity, nodes.outside(&nodes.matching(&here))));
                self.provisioned.push((claim.clone(), here));
            }
            self.has_chosen |= tied.refused.iter().any(|(_, refused)| !refused.is_clear());
            if !claim.1.is_empty() {
                self.bound.insert(claim.clone(), tied);
            }
        }
    }

    /// The volumes that this simulation has bound or had made, each reserved for its claim.
    pub fn reserved_volumes(&self) -> Vec<PersistentVolume> {
        let catalog = &self.cluster.catalog;
        let existing = self.taken.iter().filter_map(|(volume, (namespace, claim))| {
            Some(catalog.get::<PersistentVolume>("", volume)?.clone().reserved_for(namespace, claim))
        });
        let made = self.provisioned.iter().filter_map(|((namespace, claim), reach)| {
            Some(PersistentVolume::made_for(catalog.get(namespace, claim)?, reach))
        });
        existing.chain(made).collect()
    }
}

fn key_of(claim: &Claim) -> ClaimName {
    (claim.metadata.namespace.clone(), claim.metadata.name.clone())
}

impl<'a> VolumeNeeds<'a> {
    /// The existing volume that each unbound claim gets on `node`. No two get the same.
    fn matches_on(&self, node: NodeId) -> impl Iterator<Item = (&Unbound<'a>, Option<&'a PersistentVolume>)> {
        let mut chosen: Vec<&Text> = Vec::new();
        self.unbound.iter().map(move |claim| {
            let mut reachable =
                claim.volumes.iter().filter(|(_, reach)| reach.contains(node)).map(|(volume, _)| *volume);
            let volume = reachable.find(|volume| !chosen.contains(&&volume.metadata.name));
            chosen.extend(volume.map(|volume| &volume.metadata.name));
            (claim, volume)
        })
    }

    /// Refuses the nodes on which some unbound claim can get no volume.
    fn refuse_without_volumes(&mut self, nodes: &NodeIndex, work: &WorkLimit) {
        if self.unbound.is_empty() {
            return;
        }
        // The scheduler serves the smallest claim first.
        self.unbound.sort_by_key(|claim| claim.size);
        let mut served = nodes.all();
        for claim in &self.unbound {
            let mut possible = claim.provisioned.clone();
            claim.volumes.iter().for_each(|(_, reach)| possible.union_with(reach));
            served.intersect_with(&possible);
        }
        let may_compete = self.unbound.iter().filter(|claim| !claim.volumes.is_empty()).count() > 1;
        if may_compete {
            let volumes: usize = self.unbound.iter().map(|claim| claim.volumes.len()).sum();
            work.spend(served.count_ones(..) * (1 + volumes / 16));
            let is_served = |node: &NodeId| {
                self.matches_on(*node).all(|(claim, volume)| volume.is_some() || claim.provisioned.contains(*node))
            };
            for node in served.clone().ones() {
                if work.is_spent() {
                    break;
                }
                served.set(node, is_served(&node));
            }
        }
        self.refused.push((Reason::NoVolume, nodes.outside(&served)));
    }

    fn refuse_away_from(&mut self, volume: &PersistentVolume, nodes: &NodeIndex) {
        self.refused.push((Reason::VolumeAffinity, nodes.outside(&reach_of(volume, nodes))));
        let successors = [(ZONE, ZONE), (REGION, REGION), (BETA_ZONE, ZONE), (BETA_REGION, REGION)];
        for (key, successor) in successors {
            let Some(values) = volume.labels().get(key) else { continue };
            let values: Vec<&str> = values.split("__").collect();
            let mut inside = nodes.matching(&[Requirement::new(key, Operator::In, &values)]);
            let by_successor = [
                Requirement::new(key, Operator::DoesNotExist, &[]),
                Requirement::new(successor, Operator::In, &values),
            ];
            inside.union_with(&nodes.matching(&by_successor));
            // A node with none of these labels passes.
            inside.union_with(
                &nodes.matching(&successors.map(|(key, _)| Requirement::new(key, Operator::DoesNotExist, &[]))),
            );
            self.refused.push((Reason::VolumeZone, nodes.outside(&inside)));
        }
    }
}

/// The scheduler tests a volume's affinity on labels alone, so its `matchFields` always pass.
fn reach_of(volume: &PersistentVolume, nodes: &NodeIndex) -> NodeSet {
    let Some(required) = &volume.spec.node_affinity.required else { return nodes.all() };
    let mut reach = nodes.none();
    for term in required.node_selector_terms.iter().filter(|term| !term.is_empty()) {
        reach.union_with(&nodes.matching(&term.match_expressions));
    }
    reach
}

fn provisioned_on(class: &StorageClass, nodes: &NodeIndex) -> NodeSet {
    let mut allowed = if class.allowed_topologies.is_empty() { nodes.all() } else { nodes.none() };
    for term in class.allowed_topologies.iter().filter(|term| !term.match_label_expressions.is_empty()) {
        let wanted = (term.match_label_expressions.iter()).map(|wanted| Requirement {
            key: wanted.key.clone(),
            operator: Operator::In,
            values: wanted.values.clone(),
        });
        allowed.union_with(&nodes.matching(&wanted.collect::<Vec<_>>()));
    }
    allowed
}
