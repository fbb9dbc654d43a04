//! What goes wrong in production, mostly under a steady stream of writes that must all come out right.

mod callers;
mod certificates;
mod client_ca;
mod coverage;
mod frozen_link;
mod limits;
mod logs;
mod optional_kinds;
mod registrations;
mod relay;
mod stream;
mod twin;

use berth::cluster::Listing;
use berth::model::kind::{Kind, Reach};
use berth::policy::Settings;
use serde_json::{Value, json};

use crate::fixtures::{assert_no_rollout, record, required, required_keys, web};
use crate::harness::{Api, BerthOptions, Cluster, Output, Replica, items, wait_for, wait_until};
use crate::objects::{Edit, HOSTNAME, bare_pod, deployment_named, ready_node};
use relay::Relay;
use stream::Stream;
use twin::Twin;

const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/berth";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/berth";

/// Three nodes, and five running replicas of `web` whose anti-affinity Berth has relaxed.
fn relaxed(options: &BerthOptions) -> Cluster {
    let cluster = Cluster::with_berth_options(options);
    cluster.add_nodes(3);
    cluster.policy("relax", "anti-affinity");
    cluster.policy("tolerations", "streamed");
    cluster.apply(&required(5)).warns(&["preferred"]);
    cluster.pods().all_run(5);
    cluster
}

fn two_replicas() -> BerthOptions {
    BerthOptions { replicas: 2, flags: vec!["--shutdown-delay=1".into()], ..BerthOptions::default() }
}

/// The paths of the lists that Berth reads of a kind. There are none if the kind is not installed.
fn served_paths(api: &Api, kind: Kind) -> Vec<String> {
    let paths = Listing::covering(kind, &Settings::default()).into_iter().map(|listing| listing.request().url_path);
    paths.filter(|path| api.request("GET", &format!("{path}?limit=1"), &Value::Null).status != 404).collect()
}

fn fresh_list(api: &Api, kind: Kind) -> Vec<Value> {
    let mut objects: Vec<Value> = served_paths(api, kind).iter().flat_map(|path| api.list(path)).collect();
    if let Reach::Named(name) = kind.reach() {
        objects.retain(|object| object["metadata"]["name"] == name);
    }
    objects
}

/// Every running replica holds as many objects of each kind as a fresh list has, and sees a node's present labels.
fn assert_cache_is_whole(cluster: &mut Cluster) {
    let api = cluster.api().clone();
    for replica in cluster.berth().replicas.iter().filter(|replica| replica.is_ready()) {
        for kind in Kind::ALL {
            wait_for("the cache to equal a fresh list", || {
                let listed = fresh_list(&api, *kind).len() as f64;
                let cached = replica.metric("berth_cache_objects", &[&format!("kind=\"{kind}\"")]);
                (cached == listed).then_some(()).ok_or_else(|| format!("{kind}: {cached} cached, {listed} listed"))
            });
        }
        wait_until("every watch to work", || replica.metric("berth_cache_age_seconds", &[]) == 0.0);
    }
    let probe = deployment_named("probe", 1).pod(json!({"nodeSelector": {"seen": "yes"}}));
    for (label, fits) in [(json!("yes"), true), (Value::Null, false)] {
        api.patch("/api/v1/nodes/n0", &json!({"metadata": {"labels": {"seen": label}}}));
        wait_until("the answer to follow the label", || cluster.dry_run(&probe).ok().warnings().is_empty() == fits);
    }
}

/// `field` is one of the kernel's, such as `VmRSS`.
fn mebibytes(replica: &Replica, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", replica.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

#[test]
fn an_api_server_restart_loses_no_write_and_no_change() {
    let mut cluster = relaxed(&BerthOptions::default());
    cluster.add_node(ready_node("doomed").taint("doomed", "", "NoSchedule"));
    let (twin, stream) = (Twin::start(&cluster.plane.kubeconfig), Stream::start(&cluster));
    stream.paused(|| {
        // Frozen, Berth misses a deletion that only a relist can show it.
        cluster.berth().replicas[0].signal("STOP");
        cluster.plane.restart_api_server();
        cluster.api().delete("/api/v1/nodes/doomed");
        cluster.plane.restart_api_server();
        cluster.berth().replicas[0].signal("CONT");
    });
    assert_cache_is_whole(&mut cluster);
    stream.finish();
    twin.assert_equals_a_fresh_list(cluster.api());
    assert!(cluster.berth().metric("berth_cache_relists_total", &["kind=\"Node\""]) > 1.0);
}

#[test]
fn expired_watches_lose_nothing_and_memory_stays_flat_over_twenty_relists() {
    let mut cluster = relaxed(&BerthOptions::default());
    for index in 0..600 {
        let pod = bare_pod(&format!("filler-{index}")).in_namespace(&cluster.namespace);
        cluster.api().create(&pod.pod(json!({"schedulingGates": [{"name": "example.com/never"}]})));
    }
    // An API server that has run since the cluster began still has every event, and no watch expires.
    cluster.plane.restart_api_server();
    let relay = Relay::insert(&mut cluster);
    let stream = Stream::start(&cluster);
    let mut resident = Vec::new();
    for _ in 0..20 {
        relay.expire_watches(&cluster.berth().replicas[0]);
        resident.push(mebibytes(&cluster.berth().replicas[0], "VmRSS"));
    }
    assert_cache_is_whole(&mut cluster);
    stream.finish();

    eprintln!("resident MiB after each relist: {resident:.1?}");
    let least = |part: &[f64]| part.iter().copied().fold(f64::MAX, f64::min);
    assert!(least(&resident[15..]) < least(&resident[4..9]) + 8.0, "{resident:.1?}");
}

#[test]
fn a_rotation_of_the_ca_and_a_graceful_stop_of_one_replica_fail_no_write() {
    let mut cluster = relaxed(&two_replicas());
    let stream = Stream::start(&cluster);
    let expiry = |replica: &Replica| replica.metric("berth_certificate_expiry_timestamp_seconds", &[]);
    let (bundle, first_expiry) = (limits::ca_bundle(&cluster), expiry(&cluster.berth().replicas[0]));
    wait_until("a new certificate to have a later expiry", || {
        time::OffsetDateTime::now_utc().unix_timestamp() as f64 + 365.0 * 86400.0 > first_expiry + 1.0
    });
    cluster.plane.kubectl(&["-n", "berth-system", "annotate", "secret", "berth-tls", "berth.dev/rotate=now"], "").ok();
    wait_until("both replicas to serve a new certificate", || {
        cluster.berth().replicas.iter().all(|replica| expiry(replica) > first_expiry)
    });
    assert_ne!(limits::ca_bundle(&cluster), bundle);

    // In turn, so that one of them holds the API server's connections, and new ones meet the new certificate.
    for index in [0, 1] {
        let replica = &mut cluster.berth().replicas[index];
        assert!(replica.stop().success());
        stream.wait_for_more();
        replica.respawn();
        replica.wait_until_ready();
    }
    assert_cache_is_whole(&mut cluster);
    stream.finish();
}

#[test]
fn with_berth_killed_writes_pass_except_those_that_would_undo_its_work() {
    let mut cluster = relaxed(&BerthOptions::default());
    cluster.berth().replicas[0].kill();
    let unreachable = |entry: &str, output: Output| {
        assert!(output.exits(1).stderr.contains(&format!("failed calling webhook \"{entry}.berth.dev\"")));
    };
    assert_no_rollout(&cluster, || {
        unreachable("placement", cluster.apply(&required(5)));
        unreachable("placement", cluster.submit("replace", &required(5)));
        cluster.kubectl("annotate deployment/web note=passes").ok();
        cluster.kubectl("scale deployment/web --replicas=6").ok();
    });
    cluster.kubectl("set image deployment/web app=app:2").ok();
    cluster.pods().all_run(6);
    assert!(record(&web(&cluster)).is_some());
    assert!(record(&cluster.dry_run(&deployment_named("new", 1)).ok().json()).is_none());

    cluster.kubectl(&format!("label namespace {} berth.dev/strict=true", cluster.namespace)).ok();
    wait_until("the label to count", || !cluster.dry_run(&bare_pod("bare")).stderr.is_empty());
    unreachable("strict", cluster.apply(&bare_pod("bare")));

    cluster.berth().restart();
    assert_cache_is_whole(&mut cluster);
}

fn may(api: &Api, verb: &str, kind: Kind) -> bool {
    let attributes = json!({"verb": verb, "group": kind.group(), "resource": kind.plural()});
    let spec = json!({"user": "system:serviceaccount:berth-system:berth", "resourceAttributes": attributes});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    api.create(&review)["status"]["allowed"] == true
}

#[test]
fn a_missing_permission_for_a_required_kind_is_named_and_keeps_berth_unready() {
    let mut cluster = Cluster::with_berth();
    let (api, rules) = (cluster.api().clone(), cluster.api().get(ROLE)["rules"].take());
    let storage = items(&rules).iter().position(|rule| rule["apiGroups"][0] == "storage.k8s.io").unwrap();
    let replica = &mut cluster.berth().replicas[0];
    for (granted, missing) in [("watch", "list"), ("list", "watch")] {
        let mut narrowed = rules.clone();
        narrowed[storage]["verbs"] = json!([granted]);
        api.patch(ROLE, &json!({"rules": narrowed}));
        wait_until("the narrowed role to count", || {
            !may(&api, missing, Kind::StorageClass) && may(&api, granted, Kind::StorageClass)
        });
        replica.respawn();
        let complaint = format!("missing permission to {missing} storageclasses.storage.k8s.io");
        wait_until("the log to name the permission", || replica.log().contains(&complaint));
        wait_until("the other kinds", || replica.metric("berth_cache_relists_total", &[]) >= 18.0);
        assert!(!replica.is_ready());
    }
    api.patch(ROLE, &json!({"rules": rules}));
    replica.wait_until_ready();
    assert!(replica.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{}", replica.log());
}

#[test]
fn two_replicas_keep_to_one_limit_of_repairs_at_once() {
    let config = Some(json!({"maxConcurrentRepairs": 1}));
    let cluster = Cluster::with_berth_options(&BerthOptions { repair: true, config, ..two_replicas() });
    cluster.add_nodes(3);
    cluster.policy("relax", "anti-affinity");
    cluster.policy("repair", "1s");
    // A rollout of these does not end until the wait is taken away.
    let slow = ["a", "b"].map(|name| deployment_named(name, 3).apart(HOSTNAME));
    for workload in &slow {
        cluster.apply(&workload.clone().spec(json!({"minReadySeconds": 500}))).ok();
    }
    cluster.kubectl("scale deployment/a deployment/b --replicas=5").ok();

    let repaired = || slow.iter().filter(|workload| required_keys(&cluster.stored(workload)).is_empty()).count();
    wait_until("the first repair", || repaired() > 0);
    std::thread::sleep(std::time::Duration::from_secs(7)); // Two turns of each replica.
    assert_eq!(repaired(), 1);
    cluster.kubectl("patch deployment/a deployment/b -p {\"spec\":{\"minReadySeconds\":0}}").ok();
    wait_until("the second repair", || repaired() == 2);
}
