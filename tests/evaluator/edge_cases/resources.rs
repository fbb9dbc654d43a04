//! Host ports and resources.

use berth::simulate::{Evaluator, Replay, WorkLimit};
use serde_json::{Value, json};

use super::*;
use crate::objects::*;
use crate::world::{home, workload};

const PORT_TAKEN: &str = "1 node(s) didn't have free ports for the requested pod ports";

fn port_80(details: Value) -> Value {
    json!({"ports": [json!({"containerPort": 80, "hostPort": 80}).with(details)]})
}

fn with_port_taken() -> [Value; 2] {
    [node("n0"), pod("p", "db", "n0").container(port_80(json!({"hostIP": "127.0.0.1"})))]
}

fn init(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn sidecar(name: &str, cpu: &str) -> Value {
    init(name, cpu).with(json!({"restartPolicy": "Always"}))
}

fn with_resources(resources: Value) -> Value {
    deployment(1).container(json!({"resources": resources}))
}

#[test]
fn ports_clash_by_protocol_and_address_and_only_ipv4_has_a_wildcard() {
    for (details, expected) in
        [(json!({}), PORT_TAKEN), (json!({"hostIP": "::"}), FITS), (json!({"protocol": "UDP"}), FITS)]
    {
        check(&with_port_taken(), &deployment(1).container(port_80(details)), expected);
    }
}

#[test]
fn host_network_makes_container_ports_host_ports() {
    let workload = deployment(1).container(port_80(json!({"hostPort": null})));
    check(&with_port_taken(), &workload, FITS);
    check(&with_port_taken(), &workload.pod(json!({"hostNetwork": true})), PORT_TAKEN);
}

#[test]
fn sidecars_ports_count_from_1_34_and_init_containers_never() {
    let with = |container: Value| deployment(1).push(&["initContainers"], container.with(port_80(json!({}))));
    check_on(OLD, &with_port_taken(), &with(sidecar("s", "0")), FITS);
    check_on(NEW, &with_port_taken(), &with(sidecar("s", "0")), PORT_TAKEN);
    check(&with_port_taken(), &with(init("i", "0")), FITS);
}

#[test]
fn one_node_gives_every_resource_that_it_lacks() {
    let cluster = [node("n0").allocatable(json!({"pods": "1"})), pod("p", "db", "n0")];
    let workload = with_resources(json!({"requests": {"cpu": "2", "memory": "2Gi"}}));
    check(&cluster, &workload, "1 Insufficient cpu, 1 Insufficient memory, 1 Too many pods");
}

#[test]
fn an_init_container_runs_beside_the_sidecars_declared_before_it() {
    let with = |containers: [Value; 2]| deployment(1).cpu("100m").pod(json!({"initContainers": containers}));
    check(&nodes(1), &with([sidecar("s", "400m"), init("i", "700m")]), NO_CPU);
    check(&nodes(1), &with([init("i", "700m"), sidecar("s", "400m")]), FITS);
}

#[test]
fn a_limit_becomes_the_request_unless_that_is_given() {
    let limited = with_resources(json!({"limits": {"cpu": "2"}}));
    check(&nodes(1), &limited, NO_CPU);
    check(&nodes(1), &limited.cpu("0"), FITS);
}

fn with_pod_level_limit() -> Value {
    deployment(1).pod(json!({"resources": {"limits": {"cpu": "2"}}}))
}

#[test]
fn a_pod_level_limit_becomes_the_request_from_1_34_unless_a_container_has_one() {
    check_on(OLD, &nodes(1), &with_pod_level_limit(), FITS);
    check_on(NEW, &nodes(1), &with_pod_level_limit(), NO_CPU);
    check(&nodes(1), &with_pod_level_limit().cpu("100m"), FITS);
}

#[test]
fn pod_level_requests_are_defaulted_after_limit_ranges_from_1_37() {
    let cluster = [node("n0"), limit_range(json!({"defaultRequest": {"cpu": "100m"}}))];
    check_on("1.36", &cluster, &with_pod_level_limit(), NO_CPU);
    check_on("1.37", &cluster, &with_pod_level_limit(), FITS);
}

#[test]
fn each_amount_rounds_up_to_a_thousandth_and_the_total_to_a_unit() {
    let with = |name: &str, amounts: [&str; 2]| {
        let containers = amounts.map(|amount| json!({"name": amount, "resources": {"requests": {name: amount}}}));
        deployment(1).pod(json!({"containers": containers}))
    };
    check(&nodes(1), &with("cpu", ["0.4995", "0.5005"]), NO_CPU);
    check(&nodes(1), &with("memory", ["1073741823500m", "500m"]), FITS);
}

#[test]
fn an_overcommitted_resource_blocks_only_pods_that_ask_for_it() {
    check(&[node("n0"), pod("p", "db", "n0").cpu("2")], &with_resources(json!({"requests": {"memory": "1Mi"}})), FITS);
}

#[test]
fn an_extended_resource_that_the_node_lacks_is_zero_or_from_1_36_perhaps_a_drivers() {
    let with = |amount: &str| with_resources(json!({"limits": {"example.com/gpu": amount}}));
    check(&nodes(1), &with("0"), FITS);
    check(&nodes(1), &with("1"), "1 Insufficient example.com/gpu");
    check_on("1.35", &nodes(1), &with("1"), "1 Insufficient example.com/gpu");
    check_on("1.36", &nodes(1), &with("1"), "unknown: no node advertises example.com/gpu*");
}

#[test]
fn a_terminating_pod_holds_its_room_and_a_finished_one_does_not() {
    let (large, workload) = (pod("p", "db", "n0").cpu("900m"), deployment(1).cpu("500m"));
    check(&[node("n0"), large.clone().terminating()], &workload, NO_CPU);
    check(&[node("n0"), large.with(json!({"status": {"phase": "Succeeded"}}))], &workload, FITS);
}

fn with_statuses(pod: Value, statuses: &[Value]) -> [Value; 2] {
    [node("n0"), pod.with(json!({"status": {"containerStatuses": statuses}}))]
}

#[test]
fn a_resizing_pod_is_charged_its_larger_size_unless_that_was_refused() {
    let workload = deployment(1).cpu("500m");
    check(&with_statuses(pod("p", "db", "n0").cpu("100m"), &[init("app", "900m")]), &workload, NO_CPU);
    let refusal = json!({"status": {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}});
    check(&with_statuses(pod("p", "db", "n0").cpu("9").with(refusal), &[init("app", "100m")]), &workload, FITS);
}

#[test]
fn containers_that_trade_resources_are_charged_once_from_1_37() {
    let trading = pod("p", "db", "n0").pod(json!({"containers": [init("a", "400m"), init("b", "100m")]}));
    let cluster = with_statuses(trading, &[init("a", "100m"), init("b", "400m")]);
    check_on("1.36", &cluster, &deployment(1).cpu("500m"), NO_CPU);
    check_on("1.37", &cluster, &deployment(1).cpu("500m"), FITS);
}

#[test]
fn balance_is_scored_by_what_the_pod_changes_from_1_36() {
    // The pod leaves n0 nearly even, and makes the lopsided n1 less so.
    let holding = |node, cpu, memory| {
        pod(node, "db", node).container(json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}}))
    };
    let objects = [node("n0"), node("n1"), holding("n0", "300m", "307Mi"), holding("n1", "0", "614Mi")];
    for (version, best) in [("1.35", 0), ("1.36", 1)] {
        let (cluster, budget) = (snapshot_of(&objects, version), WorkLimit::new(u64::MAX));
        let namespace = home(&cluster);
        let settings = berth::policy::Settings::default();
        let evaluator = Evaluator::new(&cluster, &settings, &budget);
        let mut replay = Replay::new(&workload(&deployment(1).cpu("200m")), evaluator.neighbours(&namespace)).unwrap();
        assert_eq!(replay.best(&[0, 1]), [best], "{version}");
    }
}
