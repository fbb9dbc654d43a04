//! A link to the API server that stops passing bytes, and closes nothing.

use std::time::Duration;
use std::{fs, io, thread};

use berth::cluster::STALE_AFTER;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::fixtures::{required, required_keys};
use crate::harness::{API_PORT, Cluster, wait_until};
use crate::objects::{Edit, HOSTNAME, ready_node};

struct Link {
    is_frozen: watch::Sender<bool>,
    _runtime: Runtime,
}

impl Link {
    /// Restarts Berth behind a link.
    fn insert(cluster: &mut Cluster) -> Link {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let address = cluster.plane.address;
        let socket = runtime.block_on(TcpListener::bind((address, 0))).unwrap();
        let path = cluster.plane.kubeconfig_of("berth-system", "berth");
        let mut config: Value = serde_json::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        config["clusters"][0]["cluster"]["server"] = json!(format!("https://{}", socket.local_addr().unwrap()));
        fs::write(path, config.to_string()).unwrap();

        let (is_frozen, state) = watch::channel(false);
        runtime.spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                let (from_client, to_client) = client.into_split();
                let (from_server, to_server) = TcpStream::connect((address, API_PORT)).await.unwrap().into_split();
                tokio::spawn(pump(from_client, to_server, state.clone()));
                tokio::spawn(pump(from_server, to_client, state.clone()));
            }
        });
        cluster.berth().restart();
        Link { is_frozen, _runtime: runtime }
    }
}

async fn pump(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut is_frozen: watch::Receiver<bool>) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let length = from.read(&mut buffer).await?;
        is_frozen.wait_for(|is_frozen| !is_frozen).await.map_err(io::Error::other)?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
    }
}

#[test]
fn behind_a_frozen_link_nothing_is_denied_or_relaxed_on_stale_data() {
    let mut cluster = Cluster::with_berth();
    cluster.add_nodes(1);
    cluster.policy("relax", "anti-affinity");
    let relaxing = required(3).in_namespace(&cluster.enter_new_namespace());
    cluster.policy("mode", "enforce");
    let enforced = required(3).in_namespace(&cluster.namespace);
    let link = Link::insert(&mut cluster);
    let api = cluster.api().clone();
    assert!(api.post(&enforced, "?dryRun=All").body.to_string().contains("denied the request"));
    assert!(required_keys(&api.post(&relaxing, "?dryRun=All").ok()).is_empty());

    link.is_frozen.send_replace(true);
    for name in ["n1", "n2", "n3"] {
        cluster.add_node(ready_node(name));
    }
    // The extra second is for bytes that had just passed the link.
    thread::sleep(STALE_AFTER + Duration::from_secs(1));
    let replica = &cluster.berth().replicas[0];
    assert!(replica.metric("berth_cache_age_seconds", &[]) >= STALE_AFTER.as_secs_f64());
    api.post(&enforced, "?dryRun=All").ok();
    assert_eq!(required_keys(&api.post(&relaxing, "?dryRun=All").ok()), [HOSTNAME]);
    assert!(replica.is_ready());

    link.is_frozen.send_replace(false);
    wait_until("every watch to work", || replica.metric("berth_cache_age_seconds", &[]) == 0.0);
    wait_until("the new nodes", || replica.metric("berth_cache_objects", &["kind=\"Node\""]) == 4.0);
    assert!(api.post(&enforced.replicas(5), "?dryRun=All").body.to_string().contains("denied the request"));
}
