//! How each kind of workload starts and replaces its pods.

use serde_json::{Value, json};

use super::*;
use crate::objects::*;

/// The workload as stored, with a pod on each of these nodes. An empty name is a Pending pod.
fn running(mut workload: Value, on: &[&str]) -> Vec<Value> {
    let (label, kind, name) = match workload["kind"].as_str().unwrap() {
        "Deployment" => ("pod-template-hash", "ReplicaSet".to_string(), "web-old"),
        kind => ("controller-revision-hash", kind.to_string(), "web"),
    };
    let owner = json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "controller": true}]}});
    let spec = workload.pod_spec().clone();
    let member = |(index, node): (usize, &&str)| {
        let member = pod(&format!("web-{index}"), "web", node).pod(spec.clone()).with(owner.clone());
        member.label(label, "old").label("apps.kubernetes.io/pod-index", &index.to_string())
    };
    on.iter().enumerate().map(member).chain([workload]).collect()
}

fn next(workload: Value) -> Value {
    workload.container(json!({"image": "app:2"}))
}

fn parallel(replicas: u32) -> Value {
    stateful_set(replicas).spec(json!({"podManagementPolicy": "Parallel"}))
}

#[test]
fn two_billion_replicas_cost_no_more_than_the_cluster_holds() {
    const MANY: u32 = 2_000_000_000;
    for workload in [deployment(MANY), stateful_set(MANY), parallel(MANY)] {
        check(&nodes(3), &workload, "330 run; 3 Too many pods");
        let few = running(workload.clone().spec(json!({"replicas": 2})), &["n0", "n1"]);
        check(&[nodes(3), few].concat(), &next(workload), "*3 Too many pods");
    }
    let canary = next(parallel(MANY)).spec(json!({"updateStrategy": {"rollingUpdate": {"partition": MANY - 1}}}));
    check(&[nodes(3), running(parallel(1), &["n0"])].concat(), &canary, "330 run; 3 Too many pods");
}

#[test]
fn two_billion_replicas_that_would_all_fit_spend_the_budget() {
    let cluster = snapshot_of(&[node("n0").allocatable(json!({"pods": "2147483647"}))], NEW);
    for workload in [deployment(2_000_000_000), parallel(2_000_000_000)] {
        let (assessment, _) = crate::world::assess_within(berth::decision::QUICK_WORK_LIMIT, &cluster, &workload);
        assert_eq!(assessment.fit, berth::simulate::Fit::Unknown(berth::simulate::Unknown::OutOfWork));
    }
}

#[test]
fn recreate_freezes_if_the_count_changes_while_two_revisions_have_pods() {
    let mut cluster = [nodes(1), running(deployment(1), &["n0", ""])].concat();
    let owner = json!([{"kind": "ReplicaSet", "name": "web-stuck", "controller": true}]);
    cluster[2] =
        cluster[2].clone().label("pod-template-hash", "stuck").with(json!({"metadata": {"ownerReferences": owner}}));
    let recreated = |replicas| next(deployment(replicas)).spec(json!({"strategy": {"type": "Recreate"}}));
    check(&cluster, &recreated(1), FITS);
    check(&cluster, &recreated(2), "frozen at 1");
}

#[test]
fn an_old_replica_set_that_grows_races_the_new_one_for_free_nodes() {
    let apart = |replicas| deployment(replicas).avoids(term("web", HOSTNAME));
    let cluster = snapshot_of(&[nodes(4), running(apart(1), &["n0"])].concat(), NEW);
    let (assessment, _) = assess(&cluster, &next(apart(6)));
    assert_eq!(
        (assessment.verdict(), assessment.depends_on_chance(), assessment.may_vary),
        (Verdict::DoesNotFit, false, true)
    );
}

#[test]
fn a_new_pod_can_beat_an_old_replica_set_that_grows_to_the_last_place() {
    let cluster = snapshot_of(
        &[vec![node("n0").allocatable(json!({"pods": "3"}))], running(deployment(2), &["n0", "n0"])].concat(),
        NEW,
    );
    let (assessment, _) = assess(&cluster, &next(deployment(6)));
    assert_eq!((assessment.verdict(), assessment.placed, assessment.may_vary), (Verdict::DoesNotFit, 0, true));
}

#[test]
fn a_new_pod_may_preempt_while_the_old_one_that_it_waits_for_terminates() {
    let web = deployment(1).spec(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}));
    for (priority, may_evict) in [(-10, true), (0, false)] {
        let full = [
            node("n0").allocatable(json!({"pods": "2"})),
            pod("other", "other", "n0").pod(json!({"priority": priority})),
        ];
        let cluster = snapshot_of(&[full.to_vec(), running(web.clone(), &["n0"])].concat(), NEW);
        let (assessment, _) = assess(&cluster, &next(web.clone()));
        assert_eq!((assessment.verdict(), assessment.may_vary), (Verdict::Fits, may_evict));
    }
}

#[test]
fn a_stall_is_not_certain_if_a_pod_can_slip_in_between_two_deletions() {
    let zoned = [("n0", "c"), ("n1", "b"), ("n2", "c")].map(|(name, zone)| node(name).label(ZONE, zone));
    let cluster = snapshot_of(&[zoned.to_vec(), running(deployment(4), &["n1", "n1", "n2", "n0"])].concat(), NEW);
    let scoped = term("web", HOSTNAME).with(json!({"matchLabelKeys": ["pod-template-hash"]}));
    let surging = json!({"strategy": {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}});
    let (assessment, _) = assess(&cluster, &deployment(3).avoids(scoped).spreads(term("web", ZONE)).spec(surging));
    assert_eq!((assessment.verdict(), assessment.depends_on_chance()), (Verdict::DoesNotFit, true));
}

#[test]
fn a_quota_leaves_to_chance_which_nodes_get_a_daemon_sets_pods() {
    let cluster = snapshot_of(&[nodes(3), vec![quota(json!({"pods": "2"}))]].concat(), NEW);
    let (assessment, _) = assess(&cluster, &daemon_set());
    assert_eq!((assessment.verdict(), assessment.placed, assessment.may_vary), (Verdict::DoesNotFit, 2, true));
}

#[test]
fn a_surge_needs_room_in_the_quota() {
    let cluster = [vec![node("n0"), quota(json!({"pods": "2"}))], running(deployment(2), &["n0", "n0"])].concat();
    check(&cluster, &next(deployment(2)), "refused: exceeded quota*");
    check(&cluster, &next(deployment(2)).spec(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}})), FITS);
}

#[test]
fn pods_that_run_stay_when_new_ones_are_refused() {
    let cluster = [
        vec![node("n0"), limit_range(json!({"min": {"cpu": "200m"}}))],
        running(deployment(4).cpu("100m"), &["n0"; 4]),
    ];
    let (cluster, same) = (cluster.concat(), deployment(4).cpu("100m"));
    check(&cluster, &same, FITS);
    check(&cluster, &deployment(5).cpu("100m"), "4 run; refused: *minimum cpu*");
    let (assessment, _) = assess(&snapshot_of(&cluster, NEW), &next(same));
    assert_eq!((assessment.placed, assessment.old_running), (0, 3));
}

#[test]
fn pending_pods_of_a_template_that_is_no_longer_stored_stay_pending() {
    let mut cluster =
        [nodes(1), running(parallel(1).cpu("1").pod(json!({"nodeSelector": {"gone": "yes"}})), &[""])].concat();
    let stored = parallel(2).cpu("1").spec(json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}));
    *cluster.last_mut().unwrap() = stored.clone().with(json!({"status": {"updateRevision": "new"}}));
    let (assessment, _) = assess(&snapshot_of(&cluster, NEW), &stored.cpu("0"));
    assert_eq!((assessment.verdict(), assessment.placed), (Verdict::DoesNotFit, 1));
}

#[test]
fn a_stateful_set_frees_a_node_before_it_needs_one() {
    let apart = stateful_set(2).avoids(term("web", HOSTNAME));
    check(&[nodes(2), running(apart.clone(), &["n0", "n1"])].concat(), &next(apart), FITS);
}

#[test]
fn an_old_pod_that_its_successor_preempts_frees_its_room_once() {
    let urgent = |workload: Value| workload.pod(json!({"priorityClassName": "high"}));
    let with = |own: Vec<Value>| [vec![node("n0"), priority_class("high", 9)], own].concat();
    let cluster = with(running(stateful_set(2).cpu("500m"), &["n0", "n0"]));
    check(&cluster, &urgent(stateful_set(2).cpu("600m")), "1 run; 1 Insufficient cpu");
    let surging = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    check(
        &with(running(daemon_set().cpu("600m"), &["n0"])),
        &urgent(daemon_set().cpu("600m")).spec(surging),
        "evicts 1",
    );
}

#[test]
fn only_an_ordered_stateful_set_waits_for_a_pending_old_pod() {
    for (workload, expected) in [(stateful_set(2), "behind web-1"), (parallel(2), FITS)] {
        let cluster = [nodes(1), running(workload.clone().cpu("600m"), &["n0", ""])].concat();
        check(&cluster, &workload.cpu("400m"), expected);
    }
}

#[test]
fn a_parallel_stateful_set_adds_members_beyond_its_pending_old_ones() {
    let cluster = [nodes(1), running(parallel(1).cpu("2"), &[""])].concat();
    check(&cluster, &parallel(2).cpu("400m"), FITS);
    check(&cluster, &parallel(2).cpu("600m"), "1 run; 1 Insufficient cpu");
}

#[test]
fn members_below_the_partition_are_made_from_the_old_template() {
    let cluster = [nodes(1), running(stateful_set(1).cpu("600m"), &["n0"])].concat();
    let canary = |partition| {
        stateful_set(2).cpu("100m").spec(json!({"updateStrategy": {"rollingUpdate": {"partition": partition}}}))
    };
    check(&cluster, &canary(1), FITS);
    check(&cluster, &canary(2), "1 run; 1 Insufficient cpu");
    check(&[node("n0"), stateful_set(1)], &canary(1), "unknown: pods below the partition*");
}

#[test]
fn a_daemon_set_skips_tainted_nodes_but_not_cordoned_or_full_ones() {
    let cluster = [
        node("n0").tainted("NoSchedule"),
        node("n1").spec(json!({"unschedulable": true})),
        node("n2"),
        pod("p", "db", "n2").cpu("1"),
    ];
    check(&cluster, &daemon_set().cpu("100m"), "1 run; 1 Insufficient cpu");
}

#[test]
fn a_daemon_set_whose_pods_are_refused_still_wants_one_for_each_node() {
    let cluster = snapshot_of(&[nodes(3), vec![runtime_class("other")]].concat(), NEW);
    let (assessment, _) = assess(&cluster, &daemon_set().pod(json!({"runtimeClassName": "missing"})));
    assert_eq!((assessment.placed, assessment.replicas), (0, 3));
}

#[test]
fn a_daemon_sets_spread_sees_only_each_pods_own_node() {
    let cluster = [("n0", "a"), ("n1", "a"), ("n2", "a"), ("n3", "b")].map(|(name, zone)| node(name).label(ZONE, zone));
    check(&cluster, &daemon_set().spreads(term("web", ZONE)), FITS);
    let ignoring = term("web", ZONE).with(json!({"nodeAffinityPolicy": "Ignore"}));
    check(&cluster, &daemon_set().spreads(ignoring), "3 run; 1 node(s) didn't match pod topology spread constraints");
}

#[test]
fn a_daemon_sets_rollout_stops_at_its_first_stuck_nodes() {
    let cluster = [nodes(3), running(daemon_set().cpu("600m"), &["n0", "n1", "n2"])].concat();
    let rolling = |limits| next(daemon_set().cpu("600m")).spec(json!({"updateStrategy": {"rollingUpdate": limits}}));
    check(&cluster, &rolling(json!({})), FITS);
    check(&cluster, &rolling(json!({})).cpu("2"), NO_CPU);
    check(&cluster, &rolling(json!({"maxSurge": "50%", "maxUnavailable": 0})), "2 Insufficient cpu");
}

#[test]
fn a_daemon_set_that_stalled_on_its_first_node_is_not_taken_for_done() {
    let (old, new) = (running(daemon_set(), &["n0", "n1"]), running(daemon_set().cpu("2"), &["", "", ""]));
    let generation = |pod: &Value, number| pod.clone().label("pod-template-generation", number);
    let pending = generation(&new[2], "10").label("controller-revision-hash", "new");
    let cluster =
        [nodes(3), vec![generation(&old[0], "9"), generation(&old[1], "9"), pending, new[3].clone()]].concat();
    check(&cluster, &new[3], NO_CPU);
}
