//! A cache in the test's own process. It meets the same faults as Berth's, and its records can be read.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use berth::cluster::{self, Cache};
use berth::model::kind::Kind;
use berth::model::namespace::Namespace;
use berth::model::object::Object;
use berth::snapshot::{Builder, Snapshot};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::fresh_list;
use crate::harness::{Api, wait_for, wait_until};

pub struct Twin {
    cache: Arc<Cache>,
    _tasks: JoinSet<()>,
    _runtime: Runtime,
}

impl Twin {
    pub fn start(kubeconfig: &Path) -> Twin {
        let (runtime, mut tasks) = (Runtime::new().unwrap(), JoinSet::new());
        let cache = runtime.block_on(async {
            let client = cluster::connect(Some(kubeconfig), None).await.unwrap();
            Cache::live(client, None, Arc::default(), Arc::default(), &mut tasks)
        });
        wait_until("the twin cache to sync", || cache.has_synced());
        Twin { cache, _tasks: tasks, _runtime: runtime }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.cache.snapshot().expect("the twin cache is stale")
    }

    pub fn assert_equals_a_fresh_list(&self, api: &Api) {
        wait_for("the cache's records to equal a fresh list's", || {
            let cached = self.cache.snapshot().ok_or("it is stale")?;
            let mut fresh = Builder::new(cached.version);
            for kind in Kind::ALL {
                for object in fresh_list(api, *kind) {
                    fresh.apply(Object::decode(*kind, &object.to_string(), "", cached.version).unwrap());
                }
            }
            let (cached, fresh) = (records(&cached), records(&fresh.freeze()));
            let differences: Vec<&String> = cached.symmetric_difference(&fresh).take(4).collect();
            differences.is_empty().then_some(()).ok_or_else(|| format!("{differences:#?}"))
        });
    }
}

fn records(cluster: &Snapshot) -> BTreeSet<String> {
    let mut records = BTreeSet::new();
    for (id, node) in cluster.nodes.iter().enumerate() {
        records.insert(format!("{node:?} {:?}", cluster.load(id).requests));
    }
    for cohort in cluster.pods.cohorts() {
        let pods = cohort.members.iter().map(|pod| (pod.id, pod.state, cluster.node_of(pod), &cohort.class));
        records.extend(pods.map(|pod| format!("{pod:?}")));
    }
    records.extend(cluster.catalog.within::<Namespace>("").map(|namespace| format!("{namespace:?}")));
    for stored in cluster.catalog.workloads(None) {
        let workload = stored.open().unwrap();
        let sets = Vec::from_iter(cluster.catalog.revisions(&workload));
        records.insert(format!("{stored:?} {sets:?}"));
    }
    records
}
