//! The real control plane, loaded with a generated cluster.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fs, iter, thread};

use berth::cluster::Listing;
use berth::model::kind::Kind;
use berth::policy::Settings;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::harness::{ADMIN_TOKEN, API_PORT, Berth, ControlPlane, ETCD_PORT, Options, SCHEDULER_PORT};
use crate::http::Connection;
use crate::report::Figure;
use crate::timing::{metric, timed, wait_until};
use crate::world::{Item, OPTED_IN, World};

const LOADERS: usize = 16;
const API_SERVER_FLAGS: [&str; 2] =
    ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];

/// All that another process needs to use it.
#[derive(Serialize, Deserialize)]
pub struct Plane {
    pub world: World,
    pub kubeconfig: PathBuf,
    pub scheduler_process: u32,
    /// The shipped MutatingWebhookConfiguration.
    pub webhooks: serde_json::Value,
    address: Ipv4Addr,
    certificates: String,
}

impl Plane {
    pub fn start(world: World, leave_as_json: bool) -> (Plane, ControlPlane) {
        eprintln!("Loading {} nodes and {} pods into a new control plane...", world.nodes, world.pods);
        let api_server_flags = API_SERVER_FLAGS.map(String::from).into();
        let mut processes =
            ControlPlane::start_with(Options { api_server_flags, without_kubelets: true, ..Options::default() });
        // The generator makes the ReplicaSets and pods.
        processes.controller_manager.kill();
        processes.scheduler.kill();
        let mut shipped = Berth::manifests(&processes, "manifests").into_iter();
        let mut plane = Plane {
            world,
            kubeconfig: processes.kubeconfig.clone(),
            scheduler_process: 0,
            webhooks: shipped.find(|object| object["kind"] == "MutatingWebhookConfiguration").unwrap(),
            address: processes.address,
            certificates: fs::read_to_string(processes.path("apiserver.crt")).unwrap(),
        };
        processes.create_namespace("berth-system");
        let (seconds, ()) = timed(|| {
            plane.load(leave_as_json);
            // Its history of the load would take gigabytes.
            processes.restart_api_server();
            processes.restart_scheduler();
            plane.wait_for_scheduler();
        });
        plane.scheduler_process = processes.scheduler.id();
        eprintln!("Loaded in {}.", Figure::Seconds(seconds));
        (plane, processes)
    }

    pub fn api(&self) -> Connection {
        self.connect(API_PORT).with_header("Authorization", &format!("Bearer {ADMIN_TOKEN}"))
    }

    pub fn scheduler_metric(&self, prefix: &str, label: &str) -> f64 {
        metric(self.connect(SCHEDULER_PORT).get("/metrics"), prefix, label)
    }

    fn connect(&self, port: u16) -> Connection {
        Connection::tls(SocketAddr::from((self.address, port)), &self.certificates)
    }

    /// Writes to etcd itself, since the API server drops a new pod's status. Each object needs a revision of its own:
    /// a watch that resumes would skip the rest of a shared one.
    fn load(&self, leave_as_json: bool) {
        let etcd = || Connection::plain(SocketAddr::from((self.address, ETCD_PORT)));
        in_parallel(self.world.items(), etcd, |etcd, item| {
            let (key, value) = (ByteString(etcd_key(&item).into()), ByteString(item.text.into()));
            etcd.call("POST", "/v3/kv/put", &json!({"key": key, "value": value}).to_string());
        });
        if !leave_as_json {
            // An empty patch stores a pod as protobuf. JSON in etcd would slow every list, and so flatter Berth.
            let pods = self.world.items().filter(|item| item.kind == Kind::Pod);
            in_parallel(
                pods,
                || self.api(),
                |api, pod| {
                    api.call("PATCH", &format!("{}/{}", collection(Kind::Pod, &pod.namespace), pod.name), "{}");
                },
            );
        }
        let accounts = format!("/api/v1/namespaces/{OPTED_IN}/serviceaccounts");
        self.api().call("POST", &accounts, r#"{"metadata": {"name": "default"}}"#);
    }

    /// Deletes the pods that a measurement added.
    pub fn remove_pods(&self, selector: &str) {
        let path = format!("{}?labelSelector={selector}", collection(Kind::Pod, OPTED_IN));
        self.api().call("DELETE", &path, r#"{"gracePeriodSeconds": 0}"#);
    }

    /// Until it holds the generated cluster, and no more.
    pub fn wait_for_scheduler(&self) {
        let cached = |kind: &str| self.scheduler_metric("scheduler_cache_size", &format!("type=\"{kind}\"")) as usize;
        let pods = self.world.all_pods();
        wait_until("the scheduler to catch up", || cached("pods") == pods && cached("nodes") == self.world.nodes);
    }
}

fn in_parallel(
    items: impl Iterator<Item = Item> + Send,
    connect: impl Fn() -> Connection + Sync,
    write: impl Fn(&mut Connection, Item) + Sync,
) {
    let items = Mutex::new(items);
    let work = || {
        let mut connection = connect();
        iter::from_fn(|| items.lock().unwrap().next()).for_each(|item| write(&mut connection, item));
    };
    thread::scope(|scope| (0..LOADERS).for_each(|_| _ = scope.spawn(work)));
}

/// The lists that Berth reads from a cluster that has no custom resources.
pub fn served_listings() -> Vec<Listing> {
    let is_built_in = |kind: &&Kind| !kind.group().contains('.') || kind.group().ends_with(".k8s.io");
    Kind::ALL.iter().filter(is_built_in).flat_map(|kind| Listing::covering(*kind, &Settings::default())).collect()
}

/// An empty namespace means all of them.
pub fn collection(kind: Kind, namespace: &str) -> String {
    if namespace.is_empty() { Listing::all(kind) } else { Listing::within(kind, namespace) }.request().url_path
}

fn etcd_key(Item { kind, namespace, name, .. }: &Item) -> String {
    match kind {
        Kind::Node => format!("/registry/minions/{name}"),
        _ if kind.is_namespaced() => format!("/registry/{}/{namespace}/{name}", kind.plural()),
        _ => format!("/registry/{}/{name}", kind.plural()),
    }
}
