//! The node groups in cluster-autoscaler's status.

use super::*;

const GROUP: &str = "eks-workers-50531030-68fd-2b23-11e9-97c880b0836f";

fn config_map(status: String) -> Value {
    let map = global("v1", "ConfigMap", "cluster-autoscaler-status").in_namespace("kube-system");
    map.with(json!({"data": {"status": status}}))
}

fn status_of(name: &str, health: &str, [registered, target, max]: [u32; 3]) -> Value {
    let counts = json!({"registered": {"total": registered, "ready": registered}});
    let health = json!({"status": health, "nodeCounts": counts, "cloudProviderTarget": target, "maxSize": max});
    let (whole, groups) = (json!({"health": {"status": "Healthy"}}), json!([{"name": name, "health": health}]));
    config_map(json!({"autoscalerStatus": "Running", "clusterWide": whole, "nodeGroups": groups}).to_string())
}

fn status(registered: u32, max: u32) -> Value {
    status_of(GROUP, "Healthy", [registered, registered, max])
}

/// It has 1 CPU, all of it taken.
fn with_busy(worker: Value, objects: &[Value]) -> Vec<Value> {
    let busy = pod("busy", "other", worker.name()).cpu("1");
    [objects, &[worker.label("eks.amazonaws.com/nodegroup", "workers"), busy]].concat()
}

fn with(objects: &[Value]) -> Vec<Value> {
    with_busy(node("n0"), objects)
}

#[test]
fn a_group_adds_copies_of_its_node_in_either_format() {
    let prose = format!(
        "Cluster-autoscaler status at 2026-03-02 09:15:07.41 +0000 UTC:\nCluster-wide:\n  \
        Health:      Healthy (ready=1 registered=1)\n\nNodeGroups:\n  Name:        {GROUP}\n  \
        Health:      Healthy (ready=1 unready=0 registered=1 cloudProviderTarget=1 (minSize=1, maxSize=3))\n"
    );
    for status in [status(1, 3), config_map(prose)] {
        expect(&with(std::slice::from_ref(&status)), web().replicas(2), NEW_NODES)
            .adds("Node group workers adds 2 nodes");
        expect(&with(&[status]), web().replicas(3), NO).places(2);
    }
}

#[test]
fn cases_27_to_29_a_group_that_is_too_small_full_or_unhealthy() {
    expect(&with(&[status(1, 10)]), web().cpu("5"), NO).says("Node group workers has no node with enough cpu.");
    expect(&with(&[status(1, 1)]), web(), NO).says("Node group workers is at its limit of 1 node.");
    expect(&with(&[status_of(GROUP, "Unhealthy", [1, 5, 10])]), web(), UNKNOWN).says("is unhealthy");
}

#[test]
fn case_30_pods_below_the_usual_cutoff_may_get_no_node() {
    for (priority, verdict) in [(-10, NEW_NODES), (-11, UNKNOWN)] {
        let cluster = with(&[status(1, 10), priority_class("low", priority)]);
        expect(&cluster, web().pod(json!({"priorityClassName": "low"})), verdict);
    }
}

#[test]
fn case_31_a_copy_has_no_passing_taints() {
    let passing = [
        "node.kubernetes.io/not-ready",
        "startup-taint.cluster-autoscaler.kubernetes.io/cni",
        "ToBeDeletedByClusterAutoscaler",
    ];
    let sample = passing.into_iter().fold(node("n0"), |node, key| node.taint(key, "", "NoSchedule"));
    expect(&with_busy(sample.clone(), &[status(1, 10)]), web(), NEW_NODES);
    expect(&with_busy(sample.taint("k", "v", "NoSchedule"), &[status(1, 10)]), web(), NO)
        .says("tolerated k=v:NoSchedule");
}

#[test]
fn case_32_a_zone_that_cannot_grow_caps_the_spread() {
    let cluster = with_busy(node("n0").label(ZONE, "a"), &[status(1, 10), full_node("n1").label(ZONE, "b")]);
    expect(&cluster, web().cpu("100m").replicas(8).spreads(term("web", ZONE).with(json!({"maxSkew": 2}))), NO)
        .places(2);
}

#[test]
fn case_33_annotations_describe_an_empty_cluster_api_group() {
    let status = status_of("MachineDeployment/shop/gpu", "Healthy", [0, 0, 5]);
    let capacity = |name| format!("capacity.cluster-autoscaler.kubernetes.io/{name}");
    let plain = namespaced("cluster.x-k8s.io/v1beta1", "MachineDeployment", "gpu");
    let plain = plain.annotation(&capacity("cpu"), "2").annotation(&capacity("memory"), "2048Mi");
    let manifest =
        selecting("kubernetes.io/arch", "amd64").container(json!({"resources": {"limits": {"nvidia.com/gpu": 1}}}));
    expect(&[status.clone(), plain.clone().annotation(&capacity("gpu-count"), "1")], manifest.clone(), NEW_NODES);
    expect(&[status, plain], manifest, NO);
}

#[test]
fn case_34_an_empty_group_is_open_until_the_settings_describe_it() {
    expect(&[status(0, 5)], selecting("team", "a"), UNKNOWN).says("has no node that shows what it would add");
    let pool = "elasticPools: [{name: workers, selector: team=a, maxNodes: 5, newNode: {allocatable: {cpu: 2}}}]";
    decide_with(pool, &[status(0, 5)], &selecting("team", "a")).adds("Elastic pool workers adds 1 node");
}

#[test]
fn a_status_counts_only_in_a_trusted_namespace() {
    let cluster = with(&[status(1, 10).in_namespace("tenant")]);
    expect(&cluster, web(), NO);
    assert!(decide_with("clusterAutoscalerNamespaces: [tenant]", &cluster, &web()).assessment.fits());
}

#[test]
fn a_node_on_its_way_counts_even_at_the_maximum() {
    expect(&with(&[status_of(GROUP, "Healthy", [1, 2, 2])]), web(), NEW_NODES);
}

#[test]
fn an_old_status_proves_nothing() {
    let old =
        status(1, 1).annotation("cluster-autoscaler.kubernetes.io/last-updated", "2026-03-02 09:15:07.41 +0000 UTC");
    let mut cluster = whole_snapshot_of(&with(&[old]), "1.34");
    cluster.taken_at = Some(1_800_000_000);
    world::decide(&cluster, &Settings::default(), &web()).says("the status of cluster-autoscaler is not current");
}

#[test]
fn an_empty_openshift_machine_set_has_the_labels_and_taints_of_its_template() {
    let machine = json!({"metadata": {"labels": {"team": "a"}}, "taints": [{"key": "k", "effect": "NoSchedule"}]});
    let set =
        namespaced("machine.openshift.io/v1beta1", "MachineSet", "a").spec(json!({"template": {"spec": machine}}));
    let set = set.annotation("machine.openshift.io/vCPU", "4").annotation("machine.openshift.io/memoryMb", "8192");
    let cluster = [status_of("MachineSet/shop/a", "Healthy", [0, 0, 5]), set];
    expect(&cluster, selecting("team", "a"), NO).says("would grow if the pod tolerated k");
    expect(&cluster, selecting("team", "a").pod(json!({"tolerations": [{"operator": "Exists"}]})), NEW_NODES);
}

#[test]
fn a_node_that_is_still_starting_is_no_sample() {
    let mut starting = status(1, 5);
    starting["data"]["status"] =
        starting["data"]["status"].as_str().unwrap().replace("\"ready\":1", "\"ready\":0").into();
    expect(&with(&[starting]), web().container(json!({"resources": {"limits": {"nvidia.com/gpu": 1}}})), UNKNOWN);
}
