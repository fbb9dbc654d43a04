//! The snapshot's indexes, against a fresh build and against plain scans.

use std::collections::BTreeMap;

use berth::model::kind::Kind;
use berth::model::object::{Cached, Key};
use berth::model::pod::PodClass;
use berth::model::selector::{LabelSelector, NodeTerm};
use berth::model::storage::Claim;
use berth::model::version::Version;
use berth::snapshot::{Builder, Cohort, Scope, Snapshot};
use serde_json::{Value, json};

use super::admitted;
use crate::draw::Draw;
use crate::objects::*;
use crate::world::{assess, kind_of, object, snapshot_of};

const NODES: usize = 6;

fn any_pod(draw: &mut Draw, name: &str, nodes: usize) -> Value {
    let mut pod = admitted(draw, name, nodes);
    let nominated = json!({"spec": {"nodeName": null}, "status": {"nominatedNodeName": pod["spec"]["nodeName"]}});
    let states = [nominated, json!({"spec": {"nodeName": null}}), json!({"status": {"phase": "Succeeded"}})];
    pod = draw.maybe(25, pod, |draw, pod| pod.with(draw.one(&states)));
    pod = draw.maybe(20, pod, |_, pod| pod.mounts("data"));
    pod = draw.maybe(20, pod, |draw, pod| {
        pod.push(&["affinity", "podAntiAffinity", PREFERRED], json!({"weight": 1, "podAffinityTerm": draw.term()}))
    });
    draw.maybe(10, pod, |_, pod| pod.terminating())
}

fn any_object(draw: &mut Draw) -> Value {
    let index = draw.0.usize(..NODES);
    match draw.0.u8(..10) {
        0..3 => draw.node(&format!("n{index}")),
        3 => claim(&format!("c{index}"), draw.one(&["local", "zonal"])),
        part => any_pod(draw, &format!("p{index}-{}", part % 2), NODES),
    }
}

fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

/// One line for each pod.
fn pods<'a>(cluster: &'a Snapshot, cohorts: impl IntoIterator<Item = &'a Cohort>) -> Vec<String> {
    sorted(cohorts.into_iter().flat_map(|cohort| {
        cohort.members.iter().map(|member| format!("{:?} {:?} {:?}", member.id, member.state, cluster.node_of(member)))
    }))
}

/// All that a request can read, without the numbering that depends on history.
fn contents(cluster: &Snapshot) -> Vec<String> {
    let nodes = cluster.nodes.iter().enumerate().map(|(id, node)| {
        let load = cluster.load(id);
        let ports = sorted(load.ports.iter().map(|port| format!("{port:?}")));
        let residents = sorted(load.residents.iter().map(|class| format!("{class:?}")));
        let domains = [HOSTNAME, ZONE, "rack"].map(|key| cluster.nodes.topology(key).domain_of(id));
        format!("{node:?} {:?} {:?} {ports:?} {residents:?} {domains:?}", load.requests, load.scored)
    });
    let taints = Vec::from_iter(cluster.nodes.taints().iter().map(|(taint, holders)| (taint, holders.to_string())));
    let totals = (cluster.pods.count(), cluster.pods.lowest_priority(), taints, cluster.nodes.cordoned().to_string());
    let claims = cluster.catalog.within::<Claim>("shop").map(|claim| format!("{claim:?}"));
    let nominated = sorted(cluster.nominated().map(|nominee| format!("{nominee:?}")));
    nodes
        .chain(claims)
        .chain(nominated)
        .chain(pods(cluster, cluster.pods.cohorts()))
        .chain([format!("{totals:?}")])
        .collect()
}

#[test]
fn a_cache_fed_event_by_event_equals_one_built_at_once() {
    for seed in 0..30 {
        let (mut draw, version) = (Draw::new(seed), Version::default());
        let (mut builder, mut truth) = (Builder::new(version), BTreeMap::<Key, Value>::new());
        let mut published: Vec<(Snapshot, Vec<String>)> = Vec::new();
        for step in 1..=150 {
            let value = any_object(&mut draw);
            let (kind, event) = (kind_of(&value), object(&value, version));
            match draw.0.u8(..20) {
                0..13 => {
                    truth.insert(event.key.clone(), value);
                    builder.apply(event);
                }
                13..19 => {
                    truth.remove(&event.key);
                    builder.remove(event.key);
                }
                // The watch missed some changes, and its first relist broke off.
                _ => {
                    builder.begin_relist(kind);
                    builder.apply(event);
                    truth.retain(|key, _| key.kind != kind || draw.percent(80));
                    builder.begin_relist(kind);
                    let listed = truth.values().filter(|value| kind_of(value) == kind);
                    listed.for_each(|value| builder.apply(object(value, version)));
                    builder.end_relist(kind);
                }
            }
            if step % 25 == 0 {
                let (live, fresh) = (builder.freeze(), snapshot_of(&Vec::from_iter(truth.values().cloned()), "1.34"));
                assert_eq!(contents(&live), contents(&fresh), "seed {seed}, step {step}");
                check_pod_lookups(&mut draw, &live);
                let manifest = draw.rules(deployment(3).cpu("500m"));
                assert_eq!(assess(&live, &manifest), assess(&fresh, &manifest), "seed {seed}, step {step}");
                published.push((live, contents(&fresh)));
            }
        }
        assert!(published.iter().all(|(earlier, then)| contents(earlier) == *then), "seed {seed}: a snapshot changed");
    }
}

fn check_pod_lookups(draw: &mut Draw, cluster: &Snapshot) {
    let scan = |wanted: &dyn Fn(&PodClass) -> bool| {
        pods(cluster, cluster.pods.cohorts().filter(|cohort| wanted(&cohort.class)))
    };
    let selector: LabelSelector = serde_json::from_value(draw.pod_selector()).unwrap();
    let found = |scope| pods(cluster, cluster.pods.selected(&selector, scope));
    assert_eq!(found(Scope::Cluster), scan(&|pod| selector.matches(&pod.labels)));
    assert_eq!(found(Scope::Namespace("shop")), scan(&|pod| pod.namespace == "shop" && selector.matches(&pod.labels)));
    assert_eq!(pods(cluster, cluster.pods.terminating()), scan(&|pod| pod.terminating));
    let users = pods(cluster, cluster.pods.using_claim("shop", "data"));
    assert_eq!(users, scan(&|pod| pod.namespace == "shop" && !pod.claims.is_empty()));

    let Some(Cached::Pod(incoming)) = object(&draw.occupant("incoming", 1), cluster.version).record else { panic!() };
    let incoming = &incoming.class;
    let aims = |owner: &PodClass, term: &berth::model::pod::affinity::PodTerm| {
        term.selects(&incoming.labels) && (!term.is_local() || owner.namespace == incoming.namespace)
    };
    let repels = |owner: &PodClass| owner.footprint.anti_affinity.required.iter().any(|term| aims(owner, term));
    let prefers = |owner: &PodClass| {
        let preferences = owner.footprint.preferences().map(|(term, _)| term);
        preferences.chain(&owner.footprint.affinity.required).any(|term| aims(owner, term))
    };
    let found = cluster.pods.maybe_repelling(incoming).into_iter().filter(|cohort| repels(&cohort.class));
    assert_eq!(pods(cluster, found), scan(&repels));
    let found = cluster.pods.maybe_preferring(incoming).into_iter().filter(|cohort| prefers(&cohort.class));
    assert_eq!(pods(cluster, found), scan(&prefers));
}

/// Large enough that domains get bit sets, labels outgrow their samples, and a group of alike pods is split.
#[test]
fn indexed_lookups_equal_a_scan() {
    let mut draw = Draw::new(0);
    let mut objects: Vec<Value> = (0..150).map(|index| draw.node(&format!("n{index}"))).collect();
    objects.extend((0..600).map(|index| any_pod(&mut draw, &format!("p{index}"), 150)));
    objects.extend((0..300).map(|index| pod(&format!("alike-{index}"), "db", "n0")));
    let cluster = snapshot_of(&objects, "1.34");
    assert_eq!(cluster.count(Kind::Pod), pods(&cluster, cluster.pods.cohorts()).len());
    for _ in 0..60 {
        check_pod_lookups(&mut draw, &cluster);
        let term: NodeTerm = serde_json::from_value(draw.node_term().with(draw.node_term())).unwrap();
        let scanned = (0..cluster.nodes.len()).filter(|id| {
            let node = &cluster.nodes[*id];
            term.match_expressions.iter().all(|wanted| wanted.accepts(node.labels.get(&wanted.key)))
                && term.match_fields.iter().all(|wanted| wanted.accepts(Some(&node.name)))
        });
        assert!(cluster.nodes.matching_term(&term).ones().eq(scanned), "{term:?}");
    }
}
