//! What must hold for every cluster, checked on seeded random ones.

mod cache;

use berth::decision::Decision;
use berth::model::kind::Kind;
use berth::policy::Settings;
use berth::scenario::what_if::{MoreNodes, with_nodes};
use berth::simulate::eligible_nodes;
use berth::snapshot::Snapshot;
use serde_json::{Value, json};

use crate::draw::{Draw, classes};
use crate::objects::*;
use crate::world::{self, assess, kind_of, snapshot_of, workload};

const SEEDS: u64 = 300;

fn cluster(draw: &mut Draw) -> Vec<Value> {
    let nodes = draw.0.usize(1..8);
    let mut objects = [classes(), vec![namespace("other").label("team", "data")]].concat();
    objects.extend((0..nodes).map(|index| draw.node(&format!("n{index}"))));
    objects.extend((0..draw.0.usize(..12)).map(|index| admitted(draw, &format!("p{index}"), nodes)));
    objects
}

/// With a priority, as the API server would store it.
fn admitted(draw: &mut Draw, name: &str, nodes: usize) -> Value {
    draw.occupant(name, nodes).pod(json!({"priority": draw.one(&[-10, 0, 0, 1000])}))
}

fn decide(cluster: &Snapshot, manifest: &Value) -> Decision {
    world::decide(cluster, &Settings::default(), manifest)
}

fn patched(manifest: &Value, decision: &Decision) -> Value {
    let mut patched = manifest.clone();
    json_patch::patch(&mut patched, &decision.patch).unwrap();
    patched
}

#[test]
fn a_pin_never_adds_an_eligible_node() {
    let mut narrowed = 0;
    for seed in 0..SEEDS {
        let mut draw = Draw::new(seed);
        let terms: Vec<Value> = (0..draw.0.u8(1..4)).map(|_| draw.node_term()).collect();
        let affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}).to_string();
        let pins = [("affinity", affinity.as_str()), ("node-selector", draw.one(&["disk=ssd", "!rack", "cores>4"]))];
        let (key, pin) = draw.one(&pins);
        let pinned = namespace("shop").annotation(&format!("berth.dev/{key}"), pin);
        let cluster = snapshot_of(&[cluster(&mut draw), vec![pinned]].concat(), "1.34");
        let manifest = (0..draw.0.u8(..3)).fold(draw.workload(), |manifest, _| manifest.node_term(draw.node_term()));
        let manifest = draw.maybe(20, manifest, |_, manifest| manifest.node_term(json!({})));
        let eligible = |manifest: &Value| eligible_nodes(&workload(manifest).pod, &cluster);
        let (before, after) = (eligible(&manifest), eligible(&patched(&manifest, &decide(&cluster, &manifest))));
        assert!(after.is_subset(&before), "seed {seed}");
        narrowed += u64::from(after != before);
    }
    assert!(narrowed > SEEDS / 5, "only {narrowed} pins shut a node out");
}

#[test]
fn relaxing_runs_more_replicas_or_changes_nothing() {
    let mut relaxed = 0;
    for seed in 0..SEEDS {
        let mut draw = Draw::new(seed);
        let (objects, policy, manifest) = (cluster(&mut draw), draw.policy(), draw.workload());
        let strict = policy.clone().with(json!({"metadata": {"annotations": {"berth.dev/relax": null}}}));
        let [(with, decision), (without, _)] = [policy, strict].map(|home| {
            let cluster = snapshot_of(&[&objects[..], &[home]].concat(), "1.34");
            let decision = decide(&cluster, &manifest);
            (assess(&cluster, &patched(&manifest, &decision)).0, decision)
        });
        assert_eq!(with.placed, decision.assessment.placed, "seed {seed}: the patch is not what was judged");
        let relaxes_a_rule = decision.relaxed.iter().any(|relax| *relax != berth::policy::Relax::MaxUnavailable);
        assert!(with.placed >= without.placed + u64::from(relaxes_a_rule), "seed {seed}: {with:?} {without:?}");
        relaxed += u64::from(relaxes_a_rule);
    }
    assert!(relaxed > SEEDS / 10, "only {relaxed} were relaxed");
}

/// Some pods of an earlier template, which the manifest updates.
fn predecessor(draw: &mut Draw, manifest: &Value) -> Vec<Value> {
    let mut stored = draw.needs(manifest.clone()).container(json!({"image": "app:0"}));
    let (kind, name) = match kind_of(manifest) {
        Kind::Deployment => ("ReplicaSet", "web-old"),
        other => (other.name(), "web"),
    };
    let owner = json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "controller": true}]}});
    let spec = stored.pod_spec().clone();
    let member = |index: u8| {
        let member = pod(&format!("web-{index}"), "web", &format!("n{}", draw.0.u8(..4))).pod(spec.clone());
        let labels = json!({
            crate::draw::OWN: "yes", "pod-template-hash": "old", "controller-revision-hash": "old",
            "apps.kubernetes.io/pod-index": index.to_string(),
        });
        member.with(owner.clone()).with(json!({"metadata": {"labels": labels}}))
    };
    (0..3).map(member).chain([stored]).collect()
}

#[test]
fn the_order_of_nodes_and_pods_changes_nothing() {
    for seed in 0..SEEDS {
        let mut draw = Draw::new(seed);
        let (mut objects, manifest) = (cluster(&mut draw), draw.workload());
        if seed % 2 == 0 {
            objects.extend(predecessor(&mut draw, &manifest));
        }
        let first = assess(&snapshot_of(&objects, "1.34"), &manifest);
        draw.0.shuffle(&mut objects);
        assert_eq!(assess(&snapshot_of(&objects, "1.34"), &manifest), first, "seed {seed}");
    }
}

/// Chance aside, since a seeded choice falls on another node once the nodes are in another order.
fn ending(decision: &Decision) -> Option<(bool, u64)> {
    let assessment = &decision.assessment;
    let is_certain = !assessment.may_vary && !assessment.depends_on_chance() && !assessment.is_unknown();
    is_certain.then_some((assessment.fits(), assessment.placed))
}

fn with_pool(max_nodes: usize) -> Settings {
    Settings::parse(&json!({"elasticPools": [{"name": "p", "selector": "pool=p", "maxNodes": max_nodes}]}).to_string())
        .unwrap()
}

#[test]
fn a_grown_pool_equals_the_same_nodes_added_by_hand() {
    let mut grown = 0;
    for seed in 0..SEEDS {
        let mut draw = Draw::new(seed);
        let (mut objects, manifest) = (cluster(&mut draw), draw.workload());
        objects.push(draw.node("member").label("pool", "p").spec(json!({"unschedulable": false})));
        let agent = renamed(daemon_set(), "db")
            .cpu("100m")
            .pod(json!({"nodeSelector": {"pool": "p"}, "tolerations": [{"operator": "Exists"}]}));
        objects.extend(running(&agent, &["member"]));
        let cluster = snapshot_of(&objects, "1.34");
        let by_pool = world::decide(&cluster, &with_pool(4), &manifest);
        let Some(layout) = by_pool.layout.as_ref().filter(|layout| !layout.changes.nodes_added.is_empty()) else {
            continue;
        };
        let more = MoreNodes { like: cluster.nodes.named("member").unwrap(), count: layout.changes.nodes_added.len() };
        let by_hand = decide(&with_nodes(&cluster, &[more], &cluster.nodes.none()).0, &manifest);
        if let (Some(by_pool), Some(by_hand)) = (ending(&by_pool), ending(&by_hand)) {
            assert_eq!(by_pool, by_hand, "seed {seed}");
            grown += 1;
        }
    }
    assert!(grown > SEEDS / 20, "only {grown} pools grew");
}

#[test]
fn renaming_nodes_changes_no_verdict() {
    let mut compared = 0;
    for seed in 0..SEEDS {
        let mut draw = Draw::new(seed);
        let (mut objects, manifest) = (cluster(&mut draw), draw.workload());
        for object in objects.iter_mut().filter(|object| object["kind"] == "Node").step_by(2) {
            *object = object.clone().label("pool", "p");
        }
        // The new names sort the other way round.
        let renamed = |value: Value| -> Value {
            let text = (0..8)
                .fold(value.to_string(), |text, at| text.replace(&format!("\"n{at}\""), &format!("\"m{}\"", 9 - at)));
            serde_json::from_str(&text).unwrap()
        };
        let decide = |objects: Value, manifest: Value| {
            ending(&world::decide(&snapshot_of(objects.as_array().unwrap(), "1.34"), &with_pool(6), &manifest))
        };
        let after = decide(renamed(json!(objects)), renamed(manifest.clone()));
        if let (Some(before), Some(after)) = (decide(json!(objects), manifest), after) {
            assert_eq!(before, after, "seed {seed}");
            compared += 1;
        }
    }
    assert!(compared > SEEDS / 2, "only {compared} were certain");
}

#[test]
fn a_report_agrees_with_its_decision() {
    for seed in 0..SEEDS {
        let mut draw = Draw::new(seed);
        let (mut objects, manifest) = (cluster(&mut draw), draw.workload());
        objects.extend([draw.policy(), draw.node("member").label("pool", "p")]);
        if seed % 2 == 0 {
            objects.extend(predecessor(&mut draw, &manifest));
        }
        let decision = world::decide(&snapshot_of(&objects, "1.34"), &with_pool(draw.0.usize(1..4)), &manifest);
        let Decision { assessment, layout, obstacle, .. } = &decision;
        assert_eq!(layout.is_none(), assessment.is_unknown(), "seed {seed}");
        assert_eq!(obstacle.is_some(), assessment.does_not_fit(), "seed {seed}");
        assert_eq!(decision.codes().contains(&"does-not-fit"), assessment.does_not_fit(), "seed {seed}");
        if let Some(layout) = layout {
            let drawn: u64 = layout.placement.values().sum();
            assert!(
                (assessment.placed..=assessment.placed + assessment.old_running).contains(&drawn),
                "seed {seed}: {decision:#?}"
            );
            assert!(
                !assessment.fits() || layout.changes.nodes_added.is_empty() == assessment.new_nodes().is_empty(),
                "seed {seed}"
            );
        }
    }
}
