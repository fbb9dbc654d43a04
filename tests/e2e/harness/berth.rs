//! Berth as it is installed: the shipped manifests, and `berth serve` behind their Service.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, thread};

use serde_json::{Value, json};

use super::api::{Api, RUNTIME};
use super::control_plane::ControlPlane;
use super::process::Process;
use super::proxy::{Endpoint, Proxy, http_get};
use super::wait::{wait_for, wait_until};
use crate::objects::{Edit, deployment_named};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_berth");
const NAMESPACE: &str = "berth-system";
const PROBE_NAMESPACE: &str = "probe";
const UNPRIVILEGED_SERVICE_PORT: u16 = 21443;
const FIRST_WEBHOOK_PORT: u16 = 21500;
const FIRST_ADMIN_PORT: u16 = 21550;

#[derive(Clone)]
pub struct BerthOptions {
    pub replicas: u16,
    /// Also installs manifests/repair.
    pub repair: bool,
    /// The contents of the configuration file.
    pub config: Option<Value>,
    pub flags: Vec<String>,
}

impl Default for BerthOptions {
    fn default() -> Self {
        Self { replicas: 1, repair: false, config: None, flags: Vec::new() }
    }
}

/// Dropping it kills the servers, and leaves the manifests installed.
pub struct Berth {
    pub replicas: Vec<Replica>,
    /// Where the API server dials. A single replica listens there itself.
    pub service: SocketAddr,
    api: Api,
    _proxy: Option<Proxy>,
}

impl Berth {
    /// Applies the manifests, starts the servers, and waits until the API server gets answers from them.
    pub fn install(plane: &ControlPlane, options: &BerthOptions) -> Self {
        Self::apply_manifests(plane, "manifests");
        if options.repair {
            Self::apply_manifests(plane, "manifests/repair");
        }
        let mut berth = Self::spawn(plane, options);
        berth.wait_until_serving();
        berth
    }

    /// The objects in a folder of the repository, fitted to a cluster that runs no containers and may lack root.
    pub fn manifests(plane: &ControlPlane, folder: &str) -> Vec<Value> {
        let port = match TcpListener::bind((plane.address, 443)) {
            Ok(_) => 443,
            Err(_) => UNPRIVILEGED_SERVICE_PORT,
        };
        let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
        files.sort();
        let documents = |file| serde_saphyr::from_multiple::<Value>(&fs::read_to_string(file).unwrap()).unwrap();
        let mut objects: Vec<Value> = files.iter().flat_map(documents).filter(Value::is_object).collect();
        for object in &mut objects {
            match object["kind"].as_str().unwrap() {
                "Deployment" => object["spec"]["replicas"] = json!(0),
                "Service" => {
                    let ports = object["spec"]["ports"].as_array_mut().unwrap();
                    ports.iter_mut().find(|entry| entry["port"] == 443).unwrap()["port"] = json!(port);
                }
                "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
                    for webhook in object["webhooks"].as_array_mut().unwrap() {
                        webhook["clientConfig"]["service"]["port"] = json!(port);
                    }
                }
                _ => {}
            }
        }
        objects
    }

    pub fn apply_manifests(plane: &ControlPlane, folder: &str) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Self::manifests(plane, folder)});
        plane.kubectl(&["apply", "-f", "-"], &list.to_string()).ok();
    }

    /// Starts the servers of an installed Berth, and waits for nothing.
    pub fn spawn(plane: &ControlPlane, options: &BerthOptions) -> Self {
        let spec = &plane.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/services/berth"))["spec"];
        let has_port = |port: u16| super::items(&spec["ports"]).iter().any(|entry| entry["port"] == port);
        let port = if has_port(443) { 443 } else { UNPRIVILEGED_SERVICE_PORT };
        let service = SocketAddr::new(spec["clusterIP"].as_str().unwrap().parse().unwrap(), port);

        let mut flags: Vec<OsString> = vec!["--kubeconfig".into(), plane.kubeconfig_of(NAMESPACE, "berth").into()];
        if let Some(config) = &options.config {
            flags.extend(["--config".into(), plane.write("berth-config.yaml", &config.to_string()).into()]);
        }
        flags.extend(options.repair.then(|| "--repair".into()));
        flags.extend(options.flags.iter().map(OsString::from));

        let behind_proxy = options.replicas > 1;
        let own = |port| SocketAddr::new(IpAddr::V4(plane.address), port);
        let endpoints: Vec<Endpoint> = (0..options.replicas)
            .map(|index| Endpoint {
                webhook: if behind_proxy { own(FIRST_WEBHOOK_PORT + index) } else { service },
                admin: own(FIRST_ADMIN_PORT + index),
            })
            .collect();
        Self {
            replicas: endpoints.iter().map(|endpoint| Replica::spawn(plane, *endpoint, &flags)).collect(),
            _proxy: behind_proxy.then(|| Proxy::start(service, endpoints)),
            api: plane.api.clone(),
            service,
        }
    }

    pub fn wait_until_serving(&mut self) {
        self.replicas.iter_mut().for_each(Replica::wait_until_ready);
        self.catch_up();
    }

    /// Kills every replica that runs, starts them all again, and waits until they serve.
    pub fn restart(&mut self) {
        self.replicas.iter_mut().for_each(Replica::respawn);
        self.wait_until_serving();
    }

    /// Waits until Berth has seen the writes made so far. It changes a namespace, and looks for that in a dry run.
    /// Namespaces pass the snapshots by, so it also adds or removes a Service, and waits for each replica to count that.
    pub fn catch_up(&self) {
        static MARKS: AtomicU32 = AtomicU32::new(0);
        let mark = format!("mark-{}", MARKS.fetch_add(1, Ordering::Relaxed));
        self.api.post(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": PROBE_NAMESPACE}}), "");
        let patch = json!({"metadata": {"annotations": {"berth.dev/prefer-nodes": mark}}});
        wait_for("Berth to accept a namespace's annotation", || {
            let response = self.api.request("PATCH", &format!("/api/v1/namespaces/{PROBE_NAMESPACE}"), &patch);
            response.is_ok().then_some(()).ok_or_else(|| format!("{response:?}\n{}", self.log_tails()))
        });
        let (path, metadata) = (
            format!("/api/v1/namespaces/{PROBE_NAMESPACE}/services/mark"),
            json!({"name": "mark", "namespace": PROBE_NAMESPACE}),
        );
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}});
        if !self.api.post(&service, "").is_ok() {
            self.api.delete(&path);
        }
        wait_until("Berth to publish a snapshot", || {
            let services = self.api.list("/api/v1/services").len() as f64;
            let mut ready = self.replicas.iter().filter(|replica| replica.is_ready());
            ready.all(|replica| replica.metric("berth_cache_objects", &["kind=\"Service\""]) == services)
        });
        let probe = deployment_named("probe", 1).in_namespace(PROBE_NAMESPACE);
        wait_for("Berth to patch a dry run", || {
            let response = self.api.post(&probe, "?dryRun=All");
            let patched = response.body["spec"]["template"]["spec"]["affinity"].to_string().contains(&mark);
            patched.then_some(()).ok_or_else(|| format!("{response:?}\n{}", self.log_tails()))
        });
    }

    pub fn is_ready(&self) -> bool {
        self.replicas.iter().any(Replica::is_ready)
    }

    /// The sum over all replicas; see [`Replica::metric`].
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        self.replicas.iter().map(|replica| replica.metric(name, labels)).sum()
    }

    fn log_tails(&self) -> String {
        self.replicas.iter().map(|replica| replica.log_tail()).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Berth {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.log_tails());
        }
    }
}

/// One `berth serve`. As a [`Process`], it can be stopped and killed, and has a log.
pub struct Replica {
    pub webhook: SocketAddr,
    pub admin: SocketAddr,
    process: Process,
    command: Command,
    log: PathBuf,
}

impl Replica {
    fn spawn(plane: &ControlPlane, Endpoint { webhook, admin }: Endpoint, flags: &[OsString]) -> Self {
        let mut command = plane.client(PROGRAM);
        command.env_remove("KUBECONFIG").arg("serve").args(flags);
        command.args([format!("--listen={webhook}"), format!("--admin-listen={admin}")]);
        let log = plane.write(&format!("berth-{}.log", admin.port() - FIRST_ADMIN_PORT), "");
        Self { webhook, admin, process: Process::spawn(&mut command, log.clone()), command, log }
    }

    /// Kills the server if it runs, and starts it again. The log goes on.
    pub fn respawn(&mut self) {
        self.process.kill();
        self.process = Process::spawn(&mut self.command, self.log.clone());
    }

    pub fn is_ready(&self) -> bool {
        matches!(RUNTIME.block_on(http_get(self.admin, "/readyz")), Ok((200, _)))
    }

    pub fn wait_until_ready(&mut self) {
        wait_for("Berth to be ready", || {
            self.assert_running();
            self.is_ready().then_some(()).ok_or_else(|| self.log_tail())
        });
    }

    pub fn metrics(&self) -> String {
        RUNTIME.block_on(http_get(self.admin, "/metrics")).unwrap().1
    }

    /// The sum of the series with this name that have all the labels, each written as `kind="pods"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let metrics = self.metrics();
        let series = metrics.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let chosen = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        chosen.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Replica {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
