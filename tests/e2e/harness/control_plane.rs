//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback, and their clients.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use serde_json::{Value, json};

use super::api::Api;
use super::kubelet::Kubelets;
use super::process::{Folder, Output, Process, run};
use super::wait::{wait_for, wait_until};

pub const ADMIN_TOKEN: &str = "admin";
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,cronjob,serviceaccount,garbagecollector,\
    namespace,resourcequota,disruption,persistentvolume-binder,pvc-protection,pv-protection";

// Each control plane has an address of its own, so its ports are fixed. They lie below the ephemeral range.
const CLAIM_PORT: u16 = 21000;
pub const ETCD_PORT: u16 = 21379;
const ETCD_PEER_PORT: u16 = 21380;
pub const API_PORT: u16 = 21643;
pub const SCHEDULER_PORT: u16 = 21259;

#[derive(Default)]
pub struct Options {
    pub api_server_flags: Vec<String>,
    /// Merged into the KubeSchedulerConfiguration.
    pub scheduler_config: Option<Value>,
    pub without_kubelets: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Helm {
    V3,
    V4,
}

pub struct ControlPlane {
    pub api: Api,
    /// The scheduler's own port, for `/metrics`.
    scheduler_api: Api,
    /// The administrator's.
    pub kubeconfig: PathBuf,
    /// The servers' address. Services get the rest of its /24.
    pub address: Ipv4Addr,
    _kubelets: Option<Kubelets>,
    pub scheduler: Process,
    command_of_scheduler: Command,
    /// Since the API server restarted, the other programs' watches may each still be backing off.
    pub may_lag: AtomicBool,
    pub controller_manager: Process,
    api_server: Mutex<(Command, Process)>,
    _etcd: Process,
    folder: Folder,
    _claim: TcpListener,
}

impl ControlPlane {
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Self {
        let (address, claim) = claim_address();
        let folder = Folder::new();
        let dir = &folder.path;
        let etcd = Process::spawn(&mut etcd_command(dir, address), dir.join("etcd.log"));

        let mut command = api_server_command(dir, address);
        let mut api_server = Process::spawn(command.args(&options.api_server_flags), dir.join("kube-apiserver.log"));
        wait_for("the API server's certificate", || {
            api_server.assert_running();
            // The key is written second.
            fs::metadata(dir.join("apiserver.key")).map_err(|_| api_server.log_tail())
        });
        let connect =
            |port| Api::connect(&format!("https://{address}:{port}"), &dir.join("apiserver.crt"), ADMIN_TOKEN);
        let (api, scheduler_api) = (connect(API_PORT), connect(SCHEDULER_PORT));
        wait_until_ready(&api, &mut api_server);

        let kubeconfig = write_kubeconfig(dir, address, "admin", ADMIN_TOKEN);
        let mut command_of_scheduler = scheduler_command(dir, address, &kubeconfig, options.scheduler_config);
        let mut scheduler = Process::spawn(&mut command_of_scheduler, dir.join("kube-scheduler.log"));
        let mut controller_manager =
            Process::spawn(&mut controller_manager_command(dir, &kubeconfig), dir.join("kube-controller-manager.log"));
        wait_for("the controllers", || {
            controller_manager.assert_running();
            let account = api.request("GET", "/api/v1/namespaces/default/serviceaccounts/default", &Value::Null);
            account.is_ok().then_some(()).ok_or_else(|| controller_manager.log_tail())
        });
        wait_until_ready(&scheduler_api, &mut scheduler);

        Self {
            _kubelets: (!options.without_kubelets).then(|| Kubelets::start(api.clone())),
            api_server: Mutex::new((command, api_server)),
            _etcd: etcd,
            _claim: claim,
            api,
            scheduler_api,
            kubeconfig,
            address,
            scheduler,
            command_of_scheduler,
            may_lag: AtomicBool::new(false),
            controller_manager,
            folder,
        }
    }

    pub fn kill_api_server(&self) {
        self.api_server.lock().unwrap().1.kill();
    }

    /// Kills the API server if it runs, and starts it again on the same storage.
    pub fn restart_api_server(&self) {
        let (command, process) = &mut *self.api_server.lock().unwrap();
        process.kill();
        self.may_lag.store(true, Ordering::Relaxed);
        *process = Process::spawn(command, self.path("kube-apiserver.log"));
        wait_until_ready(&self.api, process);
    }

    pub fn restart_scheduler(&mut self) {
        self.scheduler.kill();
        self.scheduler = Process::spawn(&mut self.command_of_scheduler, self.folder.path.join("kube-scheduler.log"));
        wait_until_ready(&self.scheduler_api, &mut self.scheduler);
    }

    /// A pod keeps its last refusal while it is queued again, and while its volumes are bound, which takes a second.
    /// If it is deleted then, it holds its room until the binding fails. Only the scheduler's metrics show either.
    pub fn scheduler_is_idle(&self) -> Result<(), String> {
        const WORK: [&str; 3] = [
            r#"scheduler_goroutines{operation="binding"}"#,
            r#"scheduler_pending_pods{queue="active"}"#,
            r#"scheduler_pending_pods{queue="backoff"}"#,
        ];
        match self.scheduler_metric(|series| WORK.contains(&series)) {
            0.0 => Ok(()),
            pods => Err(format!("the scheduler is busy with {pods} pods")),
        }
    }

    /// Waits until the scheduler has handled the event, such as `NodeDelete`, that `change` causes.
    /// Nodes and pods reach it by separate watches, so it could otherwise place a later pod by the earlier nodes.
    pub fn shown_to_scheduler(&self, event: &str, change: impl FnOnce()) {
        let prefix = format!("scheduler_event_handling_duration_seconds_count{{event=\"{event}");
        let handled = || self.scheduler_metric(|series| series.starts_with(&prefix));
        let before = handled();
        change();
        wait_until("the scheduler to see a change", || handled() > before);
    }

    fn scheduler_metric(&self, is_summed: impl Fn(&str) -> bool) -> f64 {
        let metrics = self.scheduler_api.get("/metrics");
        let all = metrics.as_str().unwrap().lines().filter_map(|line| line.rsplit_once(' '));
        all.filter(|(series, _)| is_summed(series)).map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }

    /// A path in this control plane's temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// A kubeconfig with a token of this ServiceAccount.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self.api.request("POST", &path, &json!({"spec": {"expirationSeconds": 86400}})).ok();
        write_kubeconfig(&self.folder.path, self.address, account, issued["status"]["token"].as_str().unwrap())
    }

    /// A client program that sees only this control plane, and none of the user's settings.
    pub fn client(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        command.env("TMPDIR", &self.folder.path);
        command.env("HOME", &self.folder.path).env("KUBECONFIG", &self.kubeconfig).current_dir(&self.folder.path);
        command
    }

    pub fn kubectl_command(&self) -> Command {
        self.client(program("kubectl"))
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Output {
        run(self.kubectl_command().args(arguments), input)
    }

    pub fn helm(&self, version: Helm, arguments: &[&str]) -> Output {
        let program = match version {
            Helm::V3 => installed("HELM3", "helm-3/bin/helm"),
            Helm::V4 => installed("HELM4", "helm-4/bin/helm"),
        };
        run(self.client(program).args(arguments), "")
    }

    /// Creates a namespace, and waits until it can hold pods.
    pub fn create_namespace(&self, name: &str) {
        self.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}});
        let response = self.api.post(&account, "");
        assert!(response.is_ok() || response.status == 409, "{response:#?}");
    }
}

/// Where scripts/tools puts a program, unless the variable says otherwise.
fn installed(variable: &str, in_cache: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| env::home_dir().unwrap().join(".cache").join(in_cache), PathBuf::from)
}

fn program(name: &str) -> PathBuf {
    let version = env::var("KUBERNETES_VERSION").unwrap_or_else(|_| "1.34.3".into());
    installed("KUBEBUILDER_ASSETS", &format!("kubernetes-{version}/bin")).join(name)
}

/// Holding the listener keeps other control planes out of the address's /24.
fn claim_address() -> (Ipv4Addr, TcpListener) {
    let mut addresses = (0..=u8::MAX).map(|subnet| Ipv4Addr::new(127, 96, subnet, 254));
    let claim = addresses.find_map(|address| {
        let claim = TcpListener::bind((address, CLAIM_PORT)).ok()?;
        // The servers of a test program that has just ended outlive its claim for a moment.
        let is_free = |port: &u16| TcpListener::bind((address, *port)).is_ok();
        [ETCD_PORT, ETCD_PEER_PORT, API_PORT, SCHEDULER_PORT].iter().all(is_free).then_some((address, claim))
    });
    claim.expect("the control plane needs an address in 127.96.0.0/16")
}

fn server(name: &str, dir: &Path, flags: &str) -> Command {
    let mut command = Command::new(program(name));
    command.current_dir(dir).args(flags.split_whitespace());
    command
}

fn etcd_command(dir: &Path, address: Ipv4Addr) -> Command {
    let (client, peer) = (format!("http://{address}:{ETCD_PORT}"), format!("http://{address}:{ETCD_PEER_PORT}"));
    let flags = format!(
        "--data-dir=etcd --unsafe-no-fsync --quota-backend-bytes=8000000000
         --listen-client-urls={client} --advertise-client-urls={client}
         --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
    );
    server("etcd", dir, &flags)
}

fn api_server_command(dir: &Path, address: Ipv4Addr) -> Command {
    let key = rcgen::KeyPair::generate().unwrap();
    fs::write(dir.join("accounts.key"), key.serialize_pem()).unwrap();
    fs::write(dir.join("accounts.pub"), key.public_key_pem()).unwrap();
    fs::write(dir.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,admin,system:masters\n")).unwrap();
    let [a, b, c, _] = address.octets();
    let flags = format!(
        "--etcd-servers=http://{address}:{ETCD_PORT} --cert-dir=. --bind-address={address} --secure-port={API_PORT}
         --advertise-address={address} --endpoint-reconciler-type=none --service-cluster-ip-range={a}.{b}.{c}.0/25
         --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=https://{address}
         --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
         --disable-admission-plugins=TaintNodesByCondition"
    );
    server("kube-apiserver", dir, &flags)
}

fn scheduler_command(dir: &Path, address: Ipv4Addr, kubeconfig: &Path, overrides: Option<Value>) -> Command {
    let mut config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig, "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": false},
        "podMaxBackoffSeconds": 1,
    });
    json_patch::merge(&mut config, &overrides.unwrap_or_else(|| json!({})));
    fs::write(dir.join("scheduler.json"), config.to_string()).unwrap();
    let flags = format!(
        "--config=scheduler.json --bind-address={address} --secure-port={SCHEDULER_PORT}
         --tls-cert-file=apiserver.crt --tls-private-key-file=apiserver.key
         --authorization-always-allow-paths=/metrics,/readyz"
    );
    server("kube-scheduler", dir, &flags)
}

fn controller_manager_command(dir: &Path, kubeconfig: &Path) -> Command {
    let flags = format!(
        "--leader-elect=false --secure-port=0 --controllers={CONTROLLERS} --kube-api-qps=5000 --kube-api-burst=5000
         --flex-volume-plugin-dir=volume-plugins --pvclaimbinder-sync-period=1s"
    );
    let mut command = server("kube-controller-manager", dir, &flags);
    command.arg("--kubeconfig").arg(kubeconfig);
    command
}

fn write_kubeconfig(dir: &Path, address: Ipv4Addr, user: &str, token: &str) -> PathBuf {
    let cluster =
        json!({"server": format!("https://{address}:{API_PORT}"), "certificate-authority": dir.join("apiserver.crt")});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
    });
    let path = dir.join(format!("{user}.kubeconfig"));
    fs::write(&path, config.to_string()).unwrap();
    path
}

fn wait_until_ready(api: &Api, server: &mut Process) {
    wait_for("a control plane program to be ready", || {
        server.assert_running();
        let response = api.request("GET", "/readyz", &Value::Null);
        response.is_ok().then_some(()).ok_or_else(|| format!("{response:?}\n{}", server.log_tail()))
    });
}
