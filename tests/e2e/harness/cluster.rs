//! One test's turn on the shared control plane: no nodes, a new namespace, and Berth if the test wants it.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use super::api::Api;
use super::berth::{self, Berth, BerthOptions};
use super::control_plane::{ControlPlane, Helm};
use super::pods::Pods;
use super::process::{Output, run};
use super::wait::wait_until;
use crate::objects::ready_node;

const NAMESPACE_PREFIX: &str = "test-";

/// Commands run in the test's namespace, after Berth has seen the earlier writes. Each is printed, so a failed test
/// shows its history.
pub struct Cluster {
    pub namespace: String,
    /// Commands run at once, as they do in a pipeline.
    pub is_hurried: bool,
    berth: Option<Berth>,
    // Last, so that Berth is gone before the next test has its turn.
    pub plane: MutexGuard<'static, ControlPlane>,
}

impl Cluster {
    pub fn without_berth() -> Self {
        static SHARED: LazyLock<Mutex<ControlPlane>> = LazyLock::new(|| Mutex::new(ControlPlane::start()));
        let mut plane = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if plane.may_lag.load(Ordering::Relaxed) || !plane.api.request("GET", "/readyz", &Value::Null).is_ok() {
            *plane = ControlPlane::start();
        }
        let mut cluster = Self { namespace: String::new(), is_hurried: false, berth: None, plane };
        cluster.reset();
        cluster.enter_new_namespace();
        cluster
    }

    pub fn with_berth() -> Self {
        Self::with_berth_options(&BerthOptions::default())
    }

    pub fn with_berth_options(options: &BerthOptions) -> Self {
        let mut cluster = Self::without_berth();
        cluster.install_berth(options);
        cluster
    }

    pub fn install_berth(&mut self, options: &BerthOptions) {
        self.berth = None;
        self.berth = Some(Berth::install(&self.plane, options));
    }

    /// Takes the webhooks out and kills the servers.
    pub fn uninstall_berth(&mut self) {
        for kind in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
            self.api().delete(&format!("/apis/admissionregistration.k8s.io/v1/{kind}"));
        }
        self.berth = None;
    }

    pub fn berth(&mut self) -> &mut Berth {
        self.berth.as_mut().expect("this test has not installed Berth")
    }

    pub fn api(&self) -> &Api {
        &self.plane.api
    }

    /// Makes another namespace the test's own, and returns the previous one.
    pub fn enter_new_namespace(&mut self) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("{NAMESPACE_PREFIX}{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.plane.create_namespace(&name);
        std::mem::replace(&mut self.namespace, name)
    }

    /// Removes what earlier tests left. Their namespaces finish terminating in the background, empty.
    fn reset(&mut self) {
        self.uninstall_berth();
        self.api().delete("/api/v1/nodes");
        self.delete_workloads();
        let api = self.api();
        api.delete("/api/v1/persistentvolumes");
        api.delete("/apis/storage.k8s.io/v1/storageclasses");
        api.delete("/apis/node.k8s.io/v1/runtimeclasses");
        api.delete(
            "/apis/scheduling.k8s.io/v1/priorityclasses?fieldSelector=\
            metadata.name!%3Dsystem-node-critical,metadata.name!%3Dsystem-cluster-critical",
        );
    }

    /// Deletes every test's namespace so far, and waits for their pods to go.
    pub fn delete_workloads(&self) {
        let api = self.api();
        let left = api.list("/api/v1/namespaces?fieldSelector=status.phase%3DActive");
        let names = left.iter().map(|namespace| namespace["metadata"]["name"].as_str().unwrap());
        for name in names.filter(|name| name.starts_with(NAMESPACE_PREFIX)) {
            api.delete(&format!("/api/v1/namespaces/{name}"));
            for kind in ["deployments", "replicasets", "statefulsets", "daemonsets"] {
                api.delete(&format!("/apis/apps/v1/namespaces/{name}/{kind}"));
            }
            for kind in ["cronjobs", "jobs"] {
                api.delete(&format!("/apis/batch/v1/namespaces/{name}/{kind}"));
            }
        }
        wait_until("earlier tests' pods to go", || !self.delete_pods(""));
    }

    /// Tells whether there were any.
    fn delete_pods(&self, field_selector: &str) -> bool {
        let pods = self.api().list(&format!("/api/v1/pods?fieldSelector={field_selector}"));
        for pod in &pods {
            let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
            self.api().delete(&format!("/api/v1/namespaces/{namespace}/pods/{name}"));
        }
        !pods.is_empty()
    }

    pub fn add_node(&self, node: Value) {
        eprintln!("+ node {}", node["metadata"]["labels"]);
        self.api().create(&node);
    }

    /// Adds the plain nodes `n0`, `n1` and so on.
    pub fn add_nodes(&self, count: usize) {
        (0..count).for_each(|index| self.add_node(ready_node(&format!("n{index}"))));
    }

    /// Removes a node with its pods.
    pub fn remove_node(&self, name: &str) {
        eprintln!("- node {name}");
        let path = format!("/api/v1/nodes/{name}");
        self.plane.shown_to_scheduler("NodeDelete", || self.api().delete(&path));
        self.evict(name);
    }

    /// Deletes a node's pods.
    pub fn evict(&self, node: &str) {
        self.delete_pods(&format!("spec.nodeName%3D{node}"));
    }

    /// Sets `berth.dev/KEY` on the namespace, or removes it for an empty value.
    #[track_caller]
    pub fn policy(&self, key: &str, value: &str) {
        eprintln!("namespace {}: berth.dev/{key}={value}", self.namespace);
        let annotations = json!({format!("berth.dev/{key}"): Some(value).filter(|value| !value.is_empty())});
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        self.api().patch(&path, &json!({"metadata": {"annotations": annotations}}));
    }

    fn run(&self, command: &mut Command, input: &str) -> Output {
        self.catch_up();
        printed(run(command, input))
    }

    pub fn catch_up(&self) {
        if let Some(berth) = self.berth.as_ref().filter(|berth| !self.is_hurried && berth.is_ready()) {
            berth.catch_up();
        }
    }

    /// The arguments are split at spaces.
    pub fn kubectl(&self, arguments: &str) -> Output {
        self.kubectl_with(arguments, |command| command, "")
    }

    /// `finish` adds what a plain string of arguments cannot say.
    pub fn kubectl_with(&self, arguments: &str, finish: impl Fn(&mut Command) -> &mut Command, input: &str) -> Output {
        let mut command = self.plane.kubectl_command();
        self.run(finish(command.args(["-n", &self.namespace]).args(arguments.split(' '))), input)
    }

    /// `kubectl ARGUMENTS -f MANIFEST`.
    pub fn submit(&self, arguments: &str, manifest: &Value) -> Output {
        self.kubectl_with(arguments, |command| command.args(["-f", "-"]), &manifest.to_string())
    }

    pub fn apply(&self, manifest: &Value) -> Output {
        self.submit("apply", manifest)
    }

    /// A server-side dry run, which prints the object that would be stored.
    pub fn dry_run(&self, manifest: &Value) -> Output {
        self.submit("apply --dry-run=server -o json", manifest)
    }

    pub fn helm(&self, version: Helm, arguments: &str) -> Output {
        self.catch_up();
        let arguments: Vec<&str> = ["-n", &self.namespace].into_iter().chain(arguments.split(' ')).collect();
        printed(self.plane.helm(version, &arguments))
    }

    /// Runs the `berth` command as the administrator, in the control plane's folder. It is given no namespace.
    pub fn cli(&self, arguments: &str, input: &str) -> Output {
        self.run(self.plane.client(berth::PROGRAM).args(arguments.split(' ')), input)
    }

    /// The stored object that this manifest names.
    #[track_caller]
    pub fn stored(&self, manifest: &Value) -> Value {
        self.api().get(&self.path_of(manifest))
    }

    pub fn has(&self, manifest: &Value) -> bool {
        self.api().request("GET", &self.path_of(manifest), &Value::Null).is_ok()
    }

    fn path_of(&self, manifest: &Value) -> String {
        let metadata = json!({"name": manifest["metadata"]["name"], "namespace": self.namespace});
        super::path_of(&json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": metadata}))
    }

    pub fn replica_sets(&self) -> Vec<Value> {
        self.api().list(&format!("/apis/apps/v1/namespaces/{}/replicasets", self.namespace))
    }

    /// The namespace's pods at rest; see [`Pods::at_rest`].
    pub fn pods(&self) -> Pods {
        let pods = Pods::at_rest(&self.plane, &self.namespace);
        eprintln!("at rest: {:?}, {} of them old, and {} pending", pods.by_node(), pods.old(), pods.pending());
        pods
    }
}

fn printed(output: Output) -> Output {
    eprint!("$ {}\n{}", output.command, output.stderr);
    output
}
