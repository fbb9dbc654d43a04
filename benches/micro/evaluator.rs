//! One admission, from the review's bytes to the response's bytes.

use std::cell::LazyCell;
use std::collections::HashMap;

use berth::admission::{self, Endpoint, Review};
use berth::decision::{Context, FULL_WORK_LIMIT, QUICK_WORK_LIMIT};
use berth::model::Text;
use berth::model::kind::Kind;
use berth::model::object::{Cached, Object};
use berth::policy::{NamespacePolicy, Settings};
use berth::snapshot::{Changes, Coverage, Snapshot};
use criterion::{BatchSize, Criterion, SamplingMode};
use serde_json::{Value, json};

use crate::cache;
use crate::world::reviews::{Case, pod_spec, require, subject};
use crate::world::{Flavour, HOSTNAME, OPTED_IN, URGENT, World, ZONE};

type Cases = Vec<(String, Case)>;

struct Server {
    snapshot: Snapshot,
    namespaces: HashMap<Text, NamespacePolicy>,
    settings: Settings,
}

impl Server {
    fn of(world: World) -> Server {
        let (settings, mut namespaces) = (Settings::default(), HashMap::new());
        let objects = world.items().map(|item| cache::decode(&item)).inspect(|object| {
            if let Some(Cached::Namespace(namespace)) = &object.record {
                namespaces.insert(namespace.name.clone(), NamespacePolicy::new(*namespace.clone(), &settings));
            }
        });
        let mut builder = cache::build(objects);
        Kind::ALL.iter().for_each(|kind| builder.set_coverage(*kind, Coverage::Complete));
        Server { snapshot: builder.freeze(), namespaces, settings }
    }

    /// With a NodePool whose nodes have a label that no present node has.
    fn autoscaled(world: World) -> Server {
        let pool = json!({
            "metadata": {"name": "elastic"},
            "spec": {"template": {"metadata": {"labels": {"elastic": "yes"}}, "spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                "requirements": [{"key": ZONE, "operator": "In", "values": ["a", "b", "c"]}],
            }}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        let mut server = Server::of(world);
        let pool = Object::decode(Kind::NodePool, &pool.to_string(), "", server.snapshot.version).unwrap();
        server.snapshot = server.snapshot.with(&Changes { objects: vec![pool], ..Changes::default() });
        server
    }

    /// Like the webhook, it tries the quick work limit first.
    fn respond(&self, body: String) -> Vec<u8> {
        let review = Review::decode(Endpoint::Mutate, body.into_bytes()).unwrap();
        let context = Context::new(&self.namespaces[&review.namespace], Some(&self.snapshot), &self.settings);
        let within = |work_limit| admission::answer(&review, &Context { work_limit, ..context });
        let quick = within(QUICK_WORK_LIMIT);
        if quick.out_of_work { within(FULL_WORK_LIMIT) } else { quick }.encode(&review.uid).unwrap()
    }
}

pub fn run(criterion: &mut Criterion) {
    let full_size = |flavour| World { flavour, ..World::FULL_SIZE };
    measure(criterion, "typical", || Server::of(World::FULL_SIZE), typical().into_iter().chain(broad()).collect());
    measure(criterion, "nearly-full", || Server::of(full_size(Flavour::NearlyFull)), nearly_full());
    let plain = |replicas| (format!("create/{replicas}"), Case::plain(replicas));
    let update = ("update/100".into(), Case::update(100, &json!({})));
    let distinct = [plain(3), plain(100), update].into_iter().chain(broad()).collect();
    measure(criterion, "distinct", || Server::of(full_size(Flavour::Distinct)), distinct);
    let small = vec![plain(3), ("relaxed/5".into(), Case::relaxed(5))];
    measure(criterion, "three-nodes", || Server::of(World::typical(3, 30)), small);
    measure(criterion, "autoscaled", || Server::autoscaled(World::FULL_SIZE), autoscaled());
    measure(criterion, "autoscaled-small", || Server::autoscaled(World::typical(100, 3000)), autoscaled());
}

fn measure(criterion: &mut Criterion, name: &str, server: impl FnOnce() -> Server, cases: Cases) {
    let server = LazyCell::new(server);
    let mut group = criterion.benchmark_group(format!("evaluator/{name}"));
    group.sampling_mode(SamplingMode::Flat);
    for (name, case) in cases {
        group.bench_function(name, |bencher| {
            let server = &*server;
            let respond = |body| case.check(&server.respond(body));
            bencher.iter_batched(|| case.reviews.next(), respond, BatchSize::NumIterations(16));
        });
    }
    group.finish();
}

fn variant(name: &str, replicas: usize, verdict: &str, edit: impl FnOnce(&mut Value)) -> (String, Case) {
    let mut workload = subject(OPTED_IN, replicas);
    edit(&mut workload);
    (format!("{name}/{replicas}"), Case::create(workload, verdict))
}

fn request_cpu(workload: &mut Value, cpu: &str) {
    pod_spec(workload)["containers"][0]["resources"]["requests"]["cpu"] = json!(cpu);
}

fn without_anti_affinity(workload: &mut Value) {
    json_patch::merge(pod_spec(workload), &json!({"affinity": {"podAntiAffinity": null}}));
}

fn typical() -> Cases {
    let mut cases = vec![("pass-through".into(), Case::pass_through())];
    for replicas in World::FULL_SIZE.running_sizes() {
        let one_by_one = json!({"maxSurge": 1, "maxUnavailable": 0});
        cases.extend([
            (format!("create/{replicas}"), Case::plain(replicas)),
            (format!("relaxed/{replicas}"), Case::relaxed(replicas)),
            (format!("update/{replicas}"), Case::update(replicas, &json!({}))),
            (format!("update-surge-1/{replicas}"), Case::update(replicas, &one_by_one)),
        ]);
    }
    cases.extend([10, 100].map(|count| (format!("terms/{count}"), Case::terms(&World::FULL_SIZE, count))));
    let stateful_set = json!({"kind": "StatefulSet", "spec": {
        "strategy": null, "progressDeadlineSeconds": null, "serviceName": "web", "podManagementPolicy": "OrderedReady",
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
    }});
    let daemon_set = json!({"kind": "DaemonSet", "spec": {
        "replicas": null, "strategy": null, "progressDeadlineSeconds": null,
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        "template": {"spec": {"affinity": null, "topologySpreadConstraints": null}},
    }});
    cases.extend([
        variant("create", 10_000, "does-not-fit", |_| {}),
        ("relaxed/10000".into(), Case::relaxed(10_000)),
        variant("create", 2_000_000_000, "does-not-fit", |_| {}),
        variant("only-spread", 10_000, "fits", without_anti_affinity),
        variant("only-spread", 2_000_000_000, "does-not-fit", without_anti_affinity),
        variant("too-large", 3, "does-not-fit", |workload| request_cpu(workload, "48")),
        variant("stateful-set", 100, "fits", |workload| json_patch::merge(workload, &stateful_set)),
        variant("daemon-set", World::FULL_SIZE.nodes, "fits", |workload| json_patch::merge(workload, &daemon_set)),
    ]);
    cases
}

/// Selectors that match nearly every pod of every namespace.
fn broad() -> Cases {
    let not_in = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["other"]}]});
    let exists = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    let tier = json!({"matchLabels": {"tier": "backend"}});
    let case = |name, section, key, selector: &Value, verdict| {
        let term = json!({"topologyKey": key, "labelSelector": selector, "namespaceSelector": {}});
        variant(name, 3, verdict, |workload| require(workload, section, term))
    };
    vec![
        case("near-not-in", "podAffinity", HOSTNAME, &not_in, "fits"),
        case("near-exists", "podAffinity", HOSTNAME, &exists, "fits"),
        case("near-all-namespaces", "podAffinity", ZONE, &tier, "fits"),
        case("apart-not-in", "podAntiAffinity", HOSTNAME, &not_in, "does-not-fit"),
    ]
}

fn nearly_full() -> Cases {
    let preempt = |workload: &mut Value| {
        request_cpu(workload, "2");
        pod_spec(workload)["priorityClassName"] = json!(URGENT);
    };
    vec![
        variant("create", 3, "fits", |_| {}),
        variant("create", 100, "fits", |_| {}),
        variant("create", 1_000, "does-not-fit", |_| {}),
        variant("preempt", 3, "fits-with-preemption", preempt),
        variant("preempt", 100, "fits-with-preemption", preempt),
    ]
}

fn autoscaled() -> Cases {
    let on_new_nodes = |workload: &mut Value| {
        let rules = json!({"nodeSelector": {"elastic": "yes"}, "affinity": {"nodeAffinity": null}});
        json_patch::merge(pod_spec(workload), &rules);
    };
    let mut cases = vec![variant("create", 3, "fits", |_| {})];
    cases.extend([3, 100].map(|replicas| variant("new-nodes", replicas, "fits-with-new-nodes", on_new_nodes)));
    cases
}
