//! Calls from pods. Each pod's status names an address on loopback, and the test connects from that address.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::runtime::Builder;

use super::limits::{Connection, ca_bundle, handshake};
use super::{Stream, relaxed};
use crate::harness::{BerthOptions, Cluster, path_of, wait_until};
use crate::objects::{Edit, bare_pod};

const REFUSED: &str = "berth_refused_connections_total";
const COMPLAINT: &str = "refused a connection from a pod outside trustedCallerNamespaces";

/// A would-be pod.
struct Caller {
    address: Ipv4Addr,
    berth: SocketAddr,
    bundle: Vec<u8>,
}

impl Caller {
    /// Its address is in the control plane's own range, above the Services.
    fn new(cluster: &mut Cluster, number: u8) -> Caller {
        let [a, b, c, _] = cluster.plane.address.octets();
        let address = Ipv4Addr::new(a, b, c, 200 + number);
        Caller { address, berth: cluster.berth().service, bundle: ca_bundle(cluster) }
    }

    /// Creates the pod with this address and an IPv6 one, and gives its path.
    fn run_as(&self, cluster: &Cluster, pod: Value) -> String {
        let pod = pod.pod(json!({"schedulerName": "none"}));
        cluster.api().create(&pod);
        let pod_ips = json!([{"ip": format!("2001:db8::{}", self.address.octets()[3])}, {"ip": self.address}]);
        let status = json!({"podIP": pod_ips[0]["ip"], "podIPs": pod_ips});
        cluster.api().patch(&(path_of(&pod) + "/status"), &json!({"status": status}));
        path_of(&pod)
    }

    fn connect(&self) -> io::Result<Connection> {
        let runtime = Builder::new_current_thread().enable_io().build().unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((self.address, 0).into()).unwrap();
        let socket = runtime.block_on(socket.connect(self.berth)).unwrap().into_std().unwrap();
        socket.set_nonblocking(false).unwrap();
        handshake(socket, &self.bundle)
    }

    fn is_admitted(&self) -> bool {
        self.connect().is_ok_and(|mut connection| is_answered(&mut connection))
    }
}

/// The answer to this request has no body, so one read takes it all.
fn is_answered(connection: &mut Connection) -> bool {
    let mut answer = [0; 1024];
    let sent = connection.write_all(b"GET /mutate HTTP/1.1\r\nHost: berth\r\n\r\n");
    sent.and_then(|()| connection.read(&mut answer)).is_ok() && answer.starts_with(b"HTTP/1.1 405")
}

#[test]
fn only_an_address_that_untrusted_pods_alone_have_is_refused() {
    let mut cluster = relaxed(&BerthOptions::default());
    let [unknown, agent, on_host, finished, shared, tenant] = [0, 1, 2, 3, 4, 5].map(|n| Caller::new(&mut cluster, n));
    let namespace = cluster.namespace.clone();
    let untrusted = |name| bare_pod(name).in_namespace(&namespace);
    let trusted = |name| bare_pod(name).in_namespace("kube-system");
    let mut early = tenant.connect().unwrap();
    assert!(is_answered(&mut early));

    let stream = Stream::start(&cluster);
    agent.run_as(&cluster, trusted("agent"));
    on_host.run_as(&cluster, untrusted("on-host").pod(json!({"hostNetwork": true})));
    let job = finished.run_as(&cluster, untrusted("finished"));
    cluster.api().patch(&(job + "/status"), &json!({"status": {"phase": "Succeeded"}}));
    let successor = shared.run_as(&cluster, trusted("successor"));
    shared.run_as(&cluster, untrusted("predecessor"));
    let tenants_pod = tenant.run_as(&cluster, untrusted("tenant"));
    // One watch brings the pods in order, so Berth knows the others once it knows the last.
    wait_until("the tenant to be refused", || tenant.connect().is_err());
    let admitted = || [&unknown, &agent, &on_host, &finished, &shared, &tenant].map(Caller::is_admitted);
    assert_eq!(admitted(), [true, true, true, true, true, false]);
    assert!(!is_answered(&mut early), "a connection from before the address was known is still served");
    stream.finish();

    // Now the pods come from a list, as protobuf.
    cluster.berth().restart();
    assert_eq!(admitted(), [true, true, true, true, true, false]);
    assert!((0..49).all(|_| tenant.connect().is_err()));
    let replica = &cluster.berth().replicas[0];
    assert_eq!(replica.metric(REFUSED, &["reason=\"untrusted-pod\""]), 50.0);
    let log = replica.log();
    let complaints: Vec<&str> = log.lines().filter(|line| line.contains(COMPLAINT)).collect();
    assert!((1..10).contains(&complaints.len()), "{log}");
    assert_eq!(serde_json::from_str::<Value>(complaints[0]).unwrap()["address"], json!(tenant.address));

    let snapshot = cluster.cli("snapshot", "").ok().stdout;
    assert!(snapshot.contains("\"tenant\""));
    assert!(!snapshot.contains(&tenant.address.to_string()) && !snapshot.contains("2001:db8"));

    cluster.api().delete(&successor);
    cluster.api().delete(&tenants_pod);
    wait_until("the freed address to be admitted", || tenant.is_admitted());
    assert!(!shared.is_admitted());
}

#[test]
fn the_configuration_names_the_trusted_namespaces_and_a_broken_watch_refuses_nobody() {
    let mut cluster = Cluster::without_berth();
    let config = Some(json!({"trustedCallerNamespaces": [cluster.namespace]}));
    cluster.install_berth(&BerthOptions { config, ..BerthOptions::default() });
    let [agent, other] = [0, 1].map(|number| Caller::new(&mut cluster, number));
    agent.run_as(&cluster, bare_pod("agent").in_namespace(&cluster.namespace));
    other.run_as(&cluster, bare_pod("other").in_namespace("kube-system"));
    wait_until("kube-system to be refused", || !other.is_admitted());
    assert!(agent.is_admitted());

    cluster.plane.kill_api_server();
    wait_until("an address that may have changed hands to be admitted", || other.is_admitted());
    cluster.plane.restart_api_server();
    wait_until("the address to be refused again", || !other.is_admitted());
}
