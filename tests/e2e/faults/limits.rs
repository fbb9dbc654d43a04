//! Bodies past the limits and idle connections, sent straight to Berth's port.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use k8s_openapi::ByteString;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde::Deserialize;
use serde_json::json;

use super::{MUTATING, Stream, mebibytes, relaxed};
use crate::harness::{BerthOptions, Cluster};
use crate::objects::{Edit, deployment_named};

pub type Connection = StreamOwned<ClientConnection, TcpStream>;

pub fn ca_bundle(cluster: &Cluster) -> Vec<u8> {
    ByteString::deserialize(&cluster.api().get(MUTATING)["webhooks"][0]["clientConfig"]["caBundle"]).unwrap().0
}

pub fn connect(address: SocketAddr, bundle: &[u8]) -> Connection {
    handshake(TcpStream::connect(address).unwrap(), bundle).unwrap()
}

pub fn handshake(mut socket: TcpStream, bundle: &[u8]) -> io::Result<Connection> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).map(Result::unwrap));
    let config = ClientConfig::builder_with_provider(Arc::new(berth::tls::provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let name = "berth.berth-system.svc".try_into().unwrap();
    let mut session = ClientConnection::new(Arc::new(config.with_no_client_auth()), name).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    session.complete_io(&mut socket)?;
    Ok(StreamOwned::new(session, socket))
}

/// Gives the answer's status.
fn post(mut connection: Connection, seconds: u32, declared: usize, body: &[u8]) -> u16 {
    write!(connection, "POST /mutate?timeout={seconds}s HTTP/1.1\r\nHost: berth\r\nContent-Length: {declared}\r\n\r\n")
        .unwrap();
    connection.write_all(body).unwrap();
    let mut line = String::new();
    BufReader::new(connection).read_line(&mut line).unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn bad_bodies_and_idle_connections_harm_no_other_request_and_take_little_memory() {
    let mut cluster = relaxed(&BerthOptions::default());
    let (address, bundle) = (cluster.berth().service, ca_bundle(&cluster));
    let open = || connect(address, &bundle);
    let stream = Stream::start(&cluster);
    let idle: Vec<Connection> = (0..200).map(|_| open()).collect();

    assert_eq!(post(open(), 5, 0, b""), 400);
    assert_eq!(post(open(), 5, 12, b"{\"request\":{"), 400);
    assert_eq!(post(open(), 1, 1000, b"{\"request\":{"), 408);
    assert_eq!(post(open(), 5, 4 << 20, &vec![b'['; 4 << 20]), 400);
    assert_eq!(post(open(), 5, 64 << 20, b""), 413, "refused on its length alone");

    let env = json!([{"name": "PASSWORD", "value": "hunter2".repeat(1 << 20)}]);
    let object = deployment_named("large", 1).pod(json!({"containers": [{"name": "app", "env": env}]}));
    let kind = json!({"group": "apps", "version": "v1", "kind": "Deployment"});
    let request =
        json!({"uid": "1", "kind": kind, "namespace": cluster.namespace, "operation": "CREATE", "object": object});
    let large = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(post(open(), 30, large.len(), large.as_bytes()), 200));
        }
    });
    stream.finish();
    drop(idle);

    let replica = &cluster.berth().replicas[0];
    let peak = mebibytes(replica, "VmHWM");
    eprintln!("peak: {peak:.1} MiB");
    assert!(peak < 100.0, "{peak} MiB");
    assert!(!replica.log().contains("hunter2"));
}
