//! Karpenter's NodePools.

use super::*;

const ZONE_ID: &str = "topology.k8s.aws/zone-id";
const POOL: &str = "karpenter.sh/nodepool";

trait Pool {
    fn template(self, patch: Value) -> Self;
    fn requires(self, key: &str, operator: &str, values: &[&str]) -> Self;
    fn limited(self, resource: &str, limit: u32, used: u32) -> Self;
}

impl Pool for Value {
    fn template(self, patch: Value) -> Self {
        self.spec(json!({"template": {"spec": patch}}))
    }

    fn requires(mut self, key: &str, operator: &str, values: &[&str]) -> Self {
        let requirements = self["spec"]["template"]["spec"]["requirements"].as_array_mut().unwrap();
        requirements.push(json!({"key": key, "operator": operator, "values": values}));
        self
    }

    fn limited(self, resource: &str, limit: u32, used: u32) -> Self {
        self.with(json!({"spec": {"limits": {resource: limit}}, "status": {"resources": {resource: used}}}))
    }
}

fn named(name: &str) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    global("karpenter.sh/v1", "NodePool", name)
        .template(json!({"nodeClassRef": class, "requirements": []}))
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
}

fn pool() -> Value {
    named("general")
}

fn tainted(pool: Value) -> Value {
    pool.template(json!({"taints": [{"key": "team", "value": "reports", "effect": "NoSchedule"}]}))
}

/// With a node class that has subnets in three zones.
fn with(objects: &[Value]) -> Vec<Value> {
    let subnets = [1, 2, 3].map(|at| json!({"zone": format!("z{at}"), "zoneID": format!("id{at}")}));
    let class = global("karpenter.k8s.aws/v1", "EC2NodeClass", "default").with(json!({"status": {"subnets": subnets}}));
    [objects, &[class]].concat()
}

/// A node of the pool `general` that has been launched.
fn node_claim(name: &str, cpu: &str, is_initialized: bool) -> Value {
    let size = json!({"cpu": cpu, "memory": "8Gi", "pods": "110"});
    let conditions = json!([{"type": "Initialized", "status": if is_initialized { "True" } else { "Unknown" }}]);
    let status = json!({"nodeName": name, "capacity": size, "allocatable": size, "conditions": conditions});
    global("karpenter.sh/v1", "NodeClaim", name)
        .label(POOL, "general")
        .label(ZONE, "z1")
        .with(json!({"status": status}))
}

fn wanting(key: &str, operator: &str, values: &[&str]) -> Value {
    web().node_term(expression(key, operator, values))
}

#[test]
fn a_ready_pool_grows_without_a_warning() {
    assert_eq!(expect(&with(&[pool()]), web(), NEW_NODES).adds("NodePool general adds nodes").notes, []);
    expect(&with(&[pool()]), web().replicas(3).apart(HOSTNAME), NEW_NODES).adds("NodePool general adds 3 nodes");
}

#[test]
fn cases_1_and_2_a_pool_that_is_not_ready_or_is_static_adds_nothing() {
    let not_ready = pool().with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    expect(&with(&[not_ready]), web(), NO).says("NodePool general is not ready.");
    expect(&with(&[pool().replicas(2)]), web(), NO).says("has a fixed number of replicas");
}

#[test]
fn cases_3_to_6_a_custom_label_comes_only_from_the_pool() {
    expect(&with(&[pool()]), wanting("k", "In", &["v"]), NO).says("offers no k that the pod accepts");
    expect(&with(&[pool()]), wanting("k", "Exists", &[]), NO);
    expect(&with(&[pool()]), wanting("k", "NotIn", &["v"]), NEW_NODES);
    expect(&with(&[pool()]), wanting("k", "DoesNotExist", &[]), NEW_NODES);
    expect(&with(&[pool().requires("k", "In", &["v"])]), wanting("k", "DoesNotExist", &[]), NO);
    expect(&with(&[pool().requires("team", "Exists", &[])]), selecting("team", "a"), NEW_NODES);
}

#[test]
fn cases_7_and_8_no_node_is_made_outside_the_pools_zones_or_for_a_name() {
    expect(&with(&[pool().requires(ZONE, "In", &["z1"])]), selecting(ZONE, "z2"), NO);
    expect(&with(&[pool()]), selecting(ZONE, "z4"), NO);
    expect(&with(&[pool()]), selecting(HOSTNAME, "n1"), NO).says("selects nodes by name");
}

#[test]
fn cases_9_to_11_impossible_alternatives_preferences_and_startup_taints_stop_nothing() {
    expect(&with(&[pool()]), wanting(ZONE, "In", &["none"]).node_term(expression(ZONE, "In", &["z1"])), NEW_NODES);
    let preference = json!({"weight": 1, "preference": expression(ZONE, "In", &["none"])});
    expect(&with(&[pool()]), web().push(&["affinity", "nodeAffinity", PREFERRED], preference), NEW_NODES);
    let starting = pool().template(json!({"startupTaints": [{"key": "cni", "effect": "NoSchedule"}]}));
    expect(&with(&[starting]), web(), NEW_NODES);
}

#[test]
fn cases_12_to_15_limits() {
    expect(&with(&[pool().limited("cpu", 20, 100)]), web(), NO)
        .says("NodePool general is at its limit of 20 CPUs. Raise that limit.");
    expect(&with(&[pool().limited("cpu", 2, 0)]), web().cpu("2100m"), NO);
    expect(&with(&[pool().limited("cpu", 2, 0)]), web().cpu("1750m"), NEW_NODES);
    let three = web().replicas(3).apart(HOSTNAME);
    expect(&with(&[pool().limited("nodes", 2, 0)]), three, NO).places(2).says("its limit of 2 nodes");
}

#[test]
fn case_14_without_a_known_cloud_only_a_node_that_the_pool_has_made_shows_a_size() {
    let elsewhere = pool().template(json!({"nodeClassRef": {"group": "example.com", "kind": "Class"}}));
    expect(&[elsewhere.clone().limited("cpu", 2, 0)], web().cpu("1750m"), UNKNOWN);
    expect(&[elsewhere.limited("cpu", 4, 2), node_claim("a", "2", true)], web().cpu("1750m"), NEW_NODES);
}

#[test]
fn case_16_a_new_node_runs_its_daemon_sets() {
    let port = json!({"ports": [{"containerPort": 80, "hostPort": 8080}]});
    let agent = renamed(daemon_set(), "agent");
    expect(&with(&[pool(), agent.clone().container(port.clone())]), web().container(port), NO).says("same host port");
    let small = pool().requires("karpenter.k8s.aws/instance-cpu", "In", &["2"]);
    expect(&with(&[small, agent.cpu("1500m")]), web(), NO).says("has no node with enough cpu");
}

#[test]
fn cases_17_and_18_the_catalogue_is_not_known() {
    expect(&with(&[pool()]), web().cpu("10000"), UNKNOWN).says("instance type");
    let zones = json!([{"key": ZONE, "operator": "Exists", "minValues": 4}]);
    expect(&with(&[pool().template(json!({"requirements": zones}))]), web(), UNKNOWN).says("minValues");
}

#[test]
fn case_19_a_node_on_its_way_counts_even_at_the_limit() {
    let starting = ready_node("a").label(POOL, "general").taint("cni", "", "NoSchedule");
    let cluster = with(&[pool().limited("cpu", 4, 4), starting, node_claim("a", "4", false)]);
    expect(&cluster, web(), NEW_NODES).adds("NodePool general adds 1 node");
    expect(&cluster, web().replicas(5), NO).places(4);
}

#[test]
fn cases_20_to_24_zones_that_have_no_node_yet() {
    let two_zones = with(&[pool().requires(ZONE, "In", &["z1", "z2"])]);
    let layout = expect(&two_zones, web().replicas(4).spread(ZONE), NEW_NODES).layout.unwrap();
    let zones = Vec::from_iter(layout.changes.nodes_added.iter().filter_map(|node| node.labels.get(ZONE)));
    assert!(zones.contains(&"z1") && zones.contains(&"z2"), "{zones:?}");
    expect(&two_zones, web().replicas(3).spreads(term("web", ZONE).with(json!({"minDomains": 3}))), NO).places(2);

    let elsewhere = pool().requires(ZONE, "In", &["z2", "z3"]);
    let cluster = with(&[elsewhere, full_node("n1").label(ZONE, "z1"), pod("first", "web", "n1")]);
    expect(&cluster, web().replicas(10).spread(ZONE), NO).places(4);

    expect(&with(&[pool()]), web().spread("rack"), NO);
    expect(&with(&[pool()]), web().replicas(3).apart(ZONE), NEW_NODES);
    expect(&with(&[pool()]), web().replicas(4).apart(ZONE), NO).places(3);
}

#[test]
fn case_25_a_domain_of_a_pool_that_the_pod_cannot_use_leaves_it_open() {
    let cluster = with(&[pool().requires("k", "In", &["foo"]), tainted(named("other")).requires("k", "In", &["bar"])]);
    expect(&cluster, web().replicas(2).spread("k"), UNKNOWN).says("k=bar");
    expect(&cluster, web().replicas(2).spreads(term("web", "k").with(json!({"nodeTaintsPolicy": "Honor"}))), NEW_NODES);
}

#[test]
fn case_26_no_node_brings_a_missing_partner() {
    expect(&with(&[pool()]), web().follows(term("db", ZONE)), NO);
}

#[test]
fn the_toleration_that_would_bring_a_node_is_advised() {
    let cluster = with(&[tainted(named("reports")).requires("team", "In", &["reports"]), ready_node("n0")]);
    let advice = "NodePool reports would grow if the pod tolerated team=reports:NoSchedule: add that toleration.";
    assert_eq!(expect(&cluster, selecting("team", "reports"), NO).places(0).says(advice).codes(), ["does-not-fit"]);
}

#[test]
fn nobody_is_told_to_label_nodes_with_what_the_machine_is() {
    for (key, value) in [("kubernetes.io/arch", "s390x"), (ZONE, "z9"), ("karpenter.sh/capacity-type", "spot")] {
        let decision = expect(&[ready_node("n0")], selecting(key, value), NO).says("Remove it");
        assert!(!decision.warnings().join(" ").contains("label more"), "{:?}", decision.warnings());
    }
}

#[test]
fn a_label_that_only_new_nodes_have_is_no_finding() {
    let cluster = with(&[pool(), ready_node("n0").label(ZONE, "z1")]);
    assert_eq!(expect(&cluster, selecting("kubernetes.io/arch", "arm64"), NEW_NODES).notes, []);
    assert_eq!(expect(&cluster, selecting("kubernetes.io/arch", "arm64").replicas(0), "fits").notes, []);
}

#[test]
fn a_rule_that_brings_a_node_is_not_relaxed_and_sizing_counts_new_nodes() {
    let relaxing = namespace("shop").annotation("berth.dev/relax", "anti-affinity");
    let target = json!({"maxReplicas": 6, "scaleTargetRef": {"kind": "Deployment", "name": "web"}});
    let hpa = namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "web").spec(target);
    let (around, apart) = ([relaxing, hpa, ready_node("n0")], web().cpu("100m").replicas(2).apart(HOSTNAME));
    let decision = expect(&with(&[&around[..], &[pool()]].concat()), apart.clone(), NEW_NODES);
    assert_eq!((decision.relaxed, decision.notes), (vec![], vec![]));
    let limited = with(&[&around[..], &[pool().limited("nodes", 2, 0)]].concat());
    expect(&limited, apart, "fits").says("maxReplicas is 6, but only 3 of 6 would fit: made");
}

#[test]
fn a_rollout_surges_onto_a_new_node() {
    let stored = web().replicas(1).apart(HOSTNAME);
    let around = [running(&stored, &["n0"]), vec![ready_node("n0")]].concat();
    expect(&around, stored.clone().image("app:2"), NO);
    expect(&with(&[&around[..], &[pool()]].concat()), stored.image("app:2"), NEW_NODES);
}

#[test]
fn berth_adds_no_preference_that_would_stop_a_scale_up() {
    let preferring = namespace("shop").annotation("berth.dev/prefer-nodes", "zone=z2");
    let cluster = with(&[pool(), preferring]);
    let only_the_first = wanting(ZONE, "In", &["z1"]).node_term(expression("rack", "In", &["a"]));
    assert_eq!(expect(&cluster, only_the_first, NEW_NODES).edits, []);
    let the_last_too = wanting("rack", "In", &["a"]).node_term(expression(ZONE, "In", &["z1"]));
    assert_eq!(expect(&cluster, the_last_too, NEW_NODES).edits.len(), 1);
}

#[test]
fn auto_mode_and_azure_offer_ordinary_sizes_too() {
    for (group, kind) in [("eks.amazonaws.com", "NodeClass"), ("karpenter.azure.com", "AKSNodeClass")] {
        let pool = pool().template(json!({"nodeClassRef": {"group": group, "kind": kind}}));
        expect(&[pool.requires(ZONE, "In", &["z1"])], web().cpu("12"), NEW_NODES);
    }
}

#[test]
fn the_settings_can_say_that_the_cluster_does_not_grow() {
    assert!(decide_with("fixedSize: true", &with(&[pool()]), &web()).assessment.does_not_fit());
}

/// A pod whose claim is bound to this volume.
fn expect_with_volume(cluster: &[Value], volume: Value, verdict: &str) {
    let bound =
        claim("data", "").annotation("pv.kubernetes.io/bind-completed", "yes").spec(json!({"volumeName": "disk"}));
    expect(&[cluster, &[volume, bound]].concat(), web().mounts("data"), verdict);
}

#[test]
fn a_new_node_gets_every_label_that_a_volume_asks_for() {
    const REGION: &str = "topology.kubernetes.io/region";
    let disk = |labels: &[(&str, &str)]| {
        let wanted =
            Vec::from_iter(labels.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})));
        volume("disk", "")
            .spec(json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": wanted}]}}}))
    };
    let cluster = with(&[pool()]);
    expect_with_volume(&cluster, disk(&[(ZONE, "z2"), (REGION, "r")]), NEW_NODES);
    expect_with_volume(&cluster, volume("disk", "").label(ZONE, "z2__z9").label(REGION, "r"), NEW_NODES);
    expect_with_volume(&cluster, disk(&[("topology.ebs.csi.eks.amazonaws.com/zone", "z2")]), NEW_NODES);
    expect_with_volume(&cluster, disk(&[(ZONE_ID, "id2")]), NEW_NODES);
    expect_with_volume(&cluster, disk(&[(ZONE, "z9")]), NO);
    let autopilot = [full_node("gk3-prod-1").label("cloud.google.com/gke-nodepool", "pool-1")];
    expect_with_volume(&autopilot, disk(&[(ZONE, "z2"), ("topology.cinder.csi.openstack.org/zone", "nova")]), UNKNOWN);
}

#[test]
fn a_zone_id_goes_with_its_zone() {
    let cluster = with(&[pool().requires(ZONE_ID, "In", &["id1"]), node_claim("a", "4", true).label(ZONE_ID, "id1")]);
    expect(&cluster, selecting(ZONE, "z2"), NO);
    expect(&cluster, web().replicas(2).apart(ZONE), NO).places(1);
    expect(&with(&[pool()]), selecting(ZONE_ID, "id3"), NEW_NODES);
}

#[test]
fn no_workload_is_denied_for_the_sizes_that_stand_in_for_an_earlier_ones_nodes() {
    let cluster = whole_snapshot_of(&with(&[pool().limited("cpu", 16, 0)]), "1.34");
    let release = [("first", 8), ("second", 1), ("third", 20)]
        .map(|(name, replicas)| world::workload(&renamed(web(), name).replicas(replicas)));
    let turns = berth::scenario::sequence::apply(&Vec::from_iter(&release), &cluster, &Settings::default()).unwrap();
    assert_eq!(
        Vec::from_iter(turns.iter().map(|turn| turn.decision.assessment.verdict().name())),
        [NEW_NODES, UNKNOWN, NO]
    );
}

#[test]
fn a_node_whose_devices_are_not_up_yet_is_on_its_way() {
    let gpu = json!({"nvidia.com/gpu": 1});
    let claim = node_claim("a", "4", false).allocatable(gpu.clone());
    let cluster = with(&[pool().limited("cpu", 4, 4), ready_node("a").label(POOL, "general"), claim]);
    expect(&cluster, web().container(json!({"resources": {"limits": gpu}})), NEW_NODES);
}

#[test]
fn what_karpenter_may_not_do_is_not_promised() {
    expect(&with(&[pool(), renamed(daemon_set(), "agent")]), web().follows(term("agent", HOSTNAME)), UNKNOWN);
    let reserved = node_claim("a", "4", true).label("karpenter.sh/capacity-type", "reserved");
    expect(&with(&[pool().requires("karpenter.sh/capacity-type", "In", &["reserved"]), reserved]), web(), UNKNOWN);
    let windows = with(&[]).remove(0).spec(json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}));
    expect(&[pool(), windows], selecting("kubernetes.io/os", "linux"), NO);
}

#[test]
fn a_pools_own_label_in_its_clouds_domain_restricts_no_size() {
    let labels = json!({"metadata": {"labels": {"kubernetes.azure.com/ebpf-dataplane": "cilium"}}});
    let azure = pool().template(json!({"nodeClassRef": {"group": "karpenter.azure.com", "kind": "AKSNodeClass"}}));
    expect(&[azure.spec(json!({"template": labels}))], web(), NEW_NODES);
}
