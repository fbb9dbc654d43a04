//! Writes without pause, on another thread, and checks each result.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::fixtures::{required, template, toleration_keys, web};
use crate::harness::{Cluster, path_of, wait_until};
use crate::objects::{Edit, deployment_named};

#[derive(Default)]
struct Shared {
    rounds: AtomicUsize,
    is_over: AtomicBool,
    turn: Mutex<()>,
}

pub struct Stream {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
}

impl Stream {
    /// Each round takes both ways to Berth: a creation, which fails open and must carry the namespace's toleration,
    /// and a replacement of `web` by its manifest, which fails closed and must keep the stored template.
    pub fn start(cluster: &Cluster) -> Stream {
        let (api, stored) = (cluster.api().clone(), template(&web(cluster)));
        let [new, manifest] = [deployment_named("new", 1), required(5)].map(|w| w.in_namespace(&cluster.namespace));
        let shared = Arc::new(Shared::default());
        let own = shared.clone();
        let writer = thread::spawn(move || {
            while !own.is_over.load(SeqCst) {
                thread::sleep(Duration::from_millis(20));
                let _turn = own.turn.lock().unwrap();
                assert_eq!(toleration_keys(&api.post(&new, "?dryRun=All").ok()), ["streamed"]);
                assert_eq!(template(&api.request("PUT", &path_of(&manifest), &manifest).ok()), stored);
                own.rounds.fetch_add(1, SeqCst);
            }
        });
        let stream = Stream { shared, writer: Some(writer) };
        stream.wait_for_more();
        stream
    }

    /// For while the API server itself is away.
    pub fn paused(&self, action: impl FnOnce()) {
        let _turn = self.shared.turn.lock().unwrap();
        action();
    }

    pub fn wait_for_more(&self) {
        let goal = self.shared.rounds.load(SeqCst) + 10;
        wait_until("more writes", || {
            assert!(!self.writer.as_ref().unwrap().is_finished(), "a write went wrong");
            self.shared.rounds.load(SeqCst) >= goal
        });
    }

    pub fn finish(mut self) {
        self.wait_for_more();
        self.shared.is_over.store(true, SeqCst);
        self.writer.take().unwrap().join().unwrap();
        eprintln!("{} rounds of two writes, all right", self.shared.rounds.load(SeqCst));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
    }
}
