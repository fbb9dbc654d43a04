//! What one workload leaves behind for the next, in a release and in a drain.

use berth::decision::{Context, Decision};
use berth::policy::{NamespacePolicy, Settings};
use berth::scenario::audit::{Audit, audit};
use berth::scenario::{apply, displaced, sequence, what_if};
use berth::simulate::{Evaluator, Replay, WorkLimit};
use serde_json::{Value, json};

use crate::objects::*;
use crate::world::{self, kind_of, snapshot_of, workload};

fn merged(object: Value, patch: Value) -> Value {
    object.with(patch)
}

fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    namespaced(api_version, kind, name).with(fields)
}

/// Each has 4 CPUs, and a zone of its own.
fn large_nodes(count: usize) -> Vec<Value> {
    nodes(count)
        .into_iter()
        .map(|node| node.clone().label("zone", node.name()).allocatable(json!({"cpu": "4"})))
        .collect()
}

fn app(name: &str, replicas: u32, cpu: &str, pod: Value) -> Value {
    renamed(deployment(replicas), name).cpu(cpu).pod(pod)
}

fn stateful(workload: Value, spec: Value) -> Value {
    workload.with(json!({"kind": "StatefulSet", "spec": spec}))
}

fn class(provisioner: &str) -> Value {
    let zones = json!([{"matchLabelExpressions": [{"key": "zone", "values": ["n0", "n1"]}]}]);
    storage_class("disk").with(json!({"provisioner": provisioner, "allowedTopologies": zones}))
}

fn urgent(name: &str) -> Value {
    app(name, 1, "3", json!({"priorityClassName": "high", "priority": 9}))
}

fn check_with(settings: &Settings, cluster: &[Vec<Value>], input: &[Value]) -> Vec<Decision> {
    let cluster = snapshot_of(&cluster.concat(), "1.34");
    let (workloads, others): (Vec<&Value>, Vec<&Value>) =
        input.iter().partition(|one| one["kind"] == "Pod" || kind_of(one).is_workload());
    let objects = others.into_iter().map(|manifest| (world::object(manifest, cluster.version), manifest));
    let (cluster, _) = apply::apply(objects.collect(), &cluster, settings);
    let workloads = Vec::from_iter(workloads.into_iter().map(workload));
    let turns = sequence::apply(&Vec::from_iter(&workloads), &cluster, settings).unwrap();
    turns.into_iter().map(|turn| turn.decision).collect()
}

fn check(cluster: &[Vec<Value>], input: &[Value]) -> Vec<Decision> {
    check_with(&Settings::default(), cluster, input)
}

fn placed(cluster: &[Vec<Value>], input: &[Value]) -> Vec<u64> {
    check(cluster, input).iter().map(|decision| decision.assessment.placed).collect()
}

fn verdicts(decisions: &[Decision]) -> Vec<&'static str> {
    decisions.iter().map(|decision| decision.assessment.verdict().name()).collect()
}

/// Every workload's audit without these nodes, and how many pods those that lost some did lose.
fn drain(cluster: &[Vec<Value>], names: &[&str]) -> (Vec<Audit>, Vec<usize>) {
    let (cluster, settings) = (snapshot_of(&cluster.concat(), "1.34"), Settings::default());
    let mut removed = cluster.nodes.none();
    removed.extend(names.iter().map(|name| cluster.nodes.named(name).unwrap()));
    let (cluster, pods) = what_if::with_nodes(&cluster, &[], &removed);
    let after = displaced::reschedule(pods, cluster, &settings).unwrap();
    let home = NamespacePolicy::named("shop", &after.cluster, &settings);
    let context = Context::new(&home, Some(&after.cluster), &settings);
    let audits = after.cluster.catalog.workloads(None).map(|stored| audit(&stored.open().unwrap(), &context));
    (audits.collect(), after.lost.into_values().collect())
}

fn running_after(cluster: &[Vec<Value>], names: &[&str]) -> Vec<usize> {
    drain(cluster, names).0.iter().map(|audit| audit.running).collect()
}

#[test]
fn a_volume_that_one_workload_binds_is_gone_for_the_next() {
    let volume = |name| object("v1", "PersistentVolume", name, json!({"spec": {"storageClassName": "disk"}}));
    let storage = vec![class("kubernetes.io/no-provisioner"), volume("a"), volume("b"), volume("c")];
    let claims =
        json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {"storageClassName": "disk"}}]});
    let set = |name| stateful(app(name, 2, "1", json!({})), claims.clone());
    assert_eq!(placed(&[large_nodes(2), storage], &[set("first"), set("second")]), [2, 1]);
}

#[test]
fn a_shared_claim_stays_where_its_first_user_had_it_made() {
    let claim = object("v1", "PersistentVolumeClaim", "data", json!({"spec": {"storageClassName": "disk"}}));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let user = |name, node| app(name, 1, "1", json!({"volumes": volumes, "nodeSelector": {HOSTNAME: node}}));
    let input = [claim, user("first", "n0"), user("away", "n1"), user("beside", "n0")];
    assert_eq!(placed(&[large_nodes(2), vec![class("example.com/disk")]], &input), [1, 0, 1]);
}

#[test]
fn pods_that_an_update_does_not_replace_keep_their_room() {
    let (large, small) = (app("web", 2, "3", json!({})), app("web", 2, "1", json!({})));
    let next = app("next", 2, "3", json!({}));
    let canary = stateful(small.clone(), json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}));
    let cluster = [large_nodes(2), running(&stateful(large.clone(), json!({})), &["n0", "n1"])];
    assert_eq!(placed(&cluster, &[canary, next.clone()]), [2, 1]);
    let paused = merged(small, json!({"spec": {"paused": true}}));
    assert_eq!(placed(&[large_nodes(2), running(&large, &["n0", "n1"])], &[paused, next]), [2, 0]);
}

#[test]
fn a_preempted_pod_gives_up_its_room() {
    let cluster = [large_nodes(1), vec![priority_class("high", 9)], running(&app("low", 1, "3", json!({})), &["n0"])];
    let input = [urgent("high"), app("small", 1, "1", json!({}))];
    assert_eq!(verdicts(&check(&cluster, &input)), ["fits-with-preemption", "fits"]);
}

#[test]
fn workloads_share_a_quota_and_what_one_frees_of_it() {
    let quota = |used: &str| {
        vec![object(
            "v1",
            "ResourceQuota",
            "q",
            json!({"spec": {"hard": {"pods": "4"}}, "status": {"used": {"pods": used}}}),
        )]
    };
    let plain = |name, replicas| app(name, replicas, "1", json!({}));
    let finished = json!({"spec": {"hard": {"count/pods": "10"}}, "status": {"used": {"count/pods": "7"}}});
    let cluster = [large_nodes(2), vec![object("v1", "ResourceQuota", "q", finished)]];
    assert_eq!(placed(&cluster, &[plain("a", 2), plain("b", 2)]), [2, 1]);
    assert_eq!(placed(&[large_nodes(2), quota("0")], &[plain("a", 3), plain("b", 3)]), [3, 1]);
    let cluster = [large_nodes(2), quota("3"), running(&plain("a", 3), &["n0", "n0", "n1"])];
    assert_eq!(placed(&cluster, &[plain("a", 0), plain("b", 3)]), [0, 3]);
}

#[test]
fn a_bare_pod_that_already_runs_does_not_compete_with_itself() {
    let pod = object("v1", "Pod", "p", app("p", 1, "3", json!({}))["spec"]["template"].take());
    let stored = merged(pod.clone(), json!({"spec": {"nodeName": "n0"}}));
    let (cluster, web) = ([large_nodes(1), vec![stored]], app("web", 2, "1", json!({})));
    assert_eq!(placed(&cluster, &[pod.clone(), web.clone()]), [1, 1]);
    assert_eq!(placed(&cluster, &[merged(pod, json!({"spec": {"schedulerName": "other"}})), web]), [0, 1]);
}

#[test]
fn a_node_in_the_input_keeps_what_its_manifest_does_not_mention() {
    let labelled = object("v1", "Node", "n0", json!({"metadata": {"labels": {"pool": "x"}}, "status": {}}));
    let web = app("web", 1, "3", json!({"nodeSelector": {"pool": "x", "zone": "n0"}}));
    assert_eq!(placed(&[large_nodes(1)], &[labelled.clone(), web.clone()]), [1]);
    assert_eq!(placed(&[large_nodes(1)], &[merged(labelled, json!({"spec": {"unschedulable": true}})), web]), [0]);
}

#[test]
fn a_drain_finds_room_for_a_pod_after_its_partner_whatever_their_names() {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}});
    let follows = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let pods = [app("api", 1, "2", follows.clone()), app("app", 1, "2", follows), app("db", 1, "1", json!({}))];
    let cluster = [large_nodes(2), pods.iter().flat_map(|workload| running(workload, &["n0"])).collect()];
    assert_eq!(running_after(&cluster, &["n0"]), [1, 0, 1]);
}

#[test]
fn a_drain_evicts_a_victim_once_and_reports_the_victim() {
    let cluster = [
        large_nodes(3),
        vec![priority_class("high", 9)],
        running(&urgent("a"), &["n0"]),
        running(&urgent("b"), &["n1"]),
        running(&app("low", 1, "3", json!({})), &["n2"]),
    ];
    let (audits, lost) = drain(&cluster, &["n0", "n1"]);
    let decisions = Vec::from_iter(audits.into_iter().map(|audit| audit.decision));
    assert_eq!((verdicts(&decisions), lost), (vec!["fits", "does-not-fit", "does-not-fit"], vec![1, 1, 1]));
}

#[test]
fn a_drain_ends_when_new_pods_outrank_those_that_they_replace() {
    let default = merged(priority_class("later", 9), json!({"globalDefault": true}));
    let pods = [("a", "n0"), ("b", "n1")].map(|(name, node)| running(&app(name, 1, "3", json!({})), &[node]));
    assert_eq!(running_after(&[large_nodes(2), vec![default], pods.concat()], &["n0"]), [1, 0]);
}

#[test]
fn a_drain_strands_the_member_whose_volume_was_on_that_node() {
    let bound = |(ordinal, node): (usize, &str)| {
        let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
        let volume = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
        let claim = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": format!("v{ordinal}")}});
        [
            object("v1", "PersistentVolume", &format!("v{ordinal}"), volume),
            object("v1", "PersistentVolumeClaim", &format!("data-db-{ordinal}"), claim),
        ]
    };
    let spec = json!({"podManagementPolicy": "Parallel", "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    let pods = running(&stateful(app("db", 2, "1", json!({})), spec), &["n0", "n0"]);
    for homes in [["n0", "n1"], ["n1", "n0"]] {
        let cluster = [large_nodes(2), homes.into_iter().enumerate().flat_map(bound).collect(), pods.clone()];
        let audit = drain(&cluster, &["n0"]).0.remove(0);
        assert_eq!((audit.running, audit.pending), (1, 1));
    }
}

#[test]
fn a_job_wants_only_the_pods_that_it_has_left_to_run() {
    for completions in [json!(10), Value::Null] {
        let manifest = job("once", 3).in_namespace("shop").cpu("3").spec(json!({"completions": completions}));
        let stored = manifest.clone().with(json!({"status": {"succeeded": 9, "active": 1}}));
        let cluster = [large_nodes(1), running(&stored, &["n0"])];
        assert_eq!(drain(&cluster, &[]).0[0].decision.assessment.replicas, 1);
        assert_eq!(check(&cluster, std::slice::from_ref(&manifest))[0].notes, []);
        assert!(
            check(&cluster, &[manifest.pod(json!({"hostname": "other"}))])[0].codes().contains(&"fixed-job-template")
        );
    }
}

#[test]
fn an_autoscaler_that_a_running_workload_cannot_serve_is_warned_of() {
    let web = app("web", 1, "1", json!({}));
    let target = json!({"spec": {"maxReplicas": 6, "scaleTargetRef": {"kind": "Deployment", "name": "web"}}});
    let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", target);
    let cluster = [large_nodes(1), running(&web, &["n0"]), vec![hpa]];
    for decision in [drain(&cluster, &[]).0.remove(0).decision, check(&cluster, &[web]).remove(0)] {
        assert!(decision.warnings()[0].contains("maxReplicas is 6, but only 4 of 6 would fit"));
    }
}

#[test]
fn workloads_share_an_elastic_pool() {
    let settings = Settings::parse("elasticPools: [{name: all, selector: hostname, maxNodes: 3}]").unwrap();
    let input = ["a", "b", "c", "d"].map(|name| app(name, 1, "3", json!({})));
    let decisions = check_with(&settings, &[large_nodes(1)], &input);
    assert_eq!(verdicts(&decisions), ["fits", "fits-with-new-nodes", "fits-with-new-nodes", "does-not-fit"]);
}

#[test]
fn one_run_places_the_pods_of_several_namespaces() {
    let (cluster, settings, work) =
        (snapshot_of(&large_nodes(2), "1.34"), Settings::default(), WorkLimit::new(u64::MAX));
    let evaluator = Evaluator::new(&cluster, &settings, &work);
    let (shop, other) = (cluster.catalog.namespace("shop"), cluster.catalog.namespace("other"));
    let feasible_in_other = |manifest: Value| {
        let mut replay = Replay::new(&workload(&deployment(1).cpu("3")), evaluator.neighbours(&shop)).unwrap();
        replay.bind(0);
        let mut second = workload(&manifest);
        second.meta.namespace = "other".into();
        replay.then(&second, evaluator.neighbours(&other)).unwrap().feasible().unwrap()
    };
    assert_eq!(feasible_in_other(deployment(1).cpu("3")), [1]);
    assert_eq!(feasible_in_other(deployment(1).avoids(term("web", HOSTNAME))), [0, 1]);
    assert_eq!(
        feasible_in_other(deployment(1).avoids(term("web", HOSTNAME).with(json!({"namespaces": ["shop"]})))),
        [1]
    );
}

#[test]
fn two_manifests_for_one_node_both_count() {
    let cordoned = global("v1", "Node", "n0").spec(json!({"unschedulable": true}));
    let labelled = global("v1", "Node", "n0").label("pool", "x");
    assert_eq!(placed(&[large_nodes(1)], &[cordoned, labelled, deployment(1)]), [0]);
}

#[test]
fn a_node_that_is_added_gets_the_pods_that_name_it() {
    let cluster = [vec![node("small").allocatable(json!({"cpu": "10m"})), pod("early", "other", "n0").cpu("3500m")]];
    assert_eq!(placed(&cluster, &[large_nodes(1).remove(0), deployment(2).cpu("500m")]), [1]);
}
