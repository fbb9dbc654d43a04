//! Random histories of one Deployment, whose pods come to rest after each step.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixtures::{assert_no_duplicates, pod_spec, required, restart, template, web};
use crate::harness::{Cluster, Output};
use crate::objects::{Edit, ready_node};

const STEPS: usize = 40;
const POLICIES: [(&str, &[&str]); 6] = [
    ("relax", &["", "anti-affinity", "anti-affinity", "anti-affinity,spread,max-unavailable"]),
    ("relax-to", &["", "spread"]),
    ("node-selector", &["", "pool=a", "pool in (a,b)"]),
    ("prefer-nodes", &["", "pool=b"]),
    ("tolerations", &["", "spot", "spot,dedicated=batch:NoSchedule"]),
    ("spread", &["", "hostname", "hostname=required"]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Write {
    SameManifest,
    NewImage,
    NewCount,
    Scale,
    Restart,
    Undo,
}

struct Walk {
    cluster: Cluster,
    random: Rng,
    apply: &'static str,
    manifest: Value,
    nodes: Vec<String>,
    step: usize,
}

#[test]
fn no_surprise_rollout_duplicate_entry_or_unannounced_stall() {
    for seed in super::seeds(0..2) {
        eprintln!("== seed {seed}");
        let mut walk = Walk::start(seed);
        (0..STEPS).for_each(|_| walk.take_step());
    }
}

impl Walk {
    fn start(seed: u64) -> Self {
        let mut walk = Self {
            cluster: Cluster::with_berth(),
            random: Rng::with_seed(seed),
            apply: if seed.is_multiple_of(2) { "apply" } else { "apply --server-side --force-conflicts" },
            manifest: required(3).pod(json!({"tolerations": [{"key": "own", "operator": "Exists"}]})),
            nodes: Vec::new(),
            step: 0,
        };
        ["a", "a", "b"].into_iter().for_each(|pool| walk.add_node(pool));
        walk.cluster.policy("mode", "mutate");
        walk.cluster.policy("relax", "anti-affinity");
        walk.cluster.submit(walk.apply, &walk.manifest).ok();
        walk.cluster.pods().all_run(3);
        walk
    }

    fn add_node(&mut self, pool: &str) {
        let name = format!("{pool}{}-{}", self.step, self.nodes.len());
        self.cluster.add_node(ready_node(&name).label("pool", pool));
        self.nodes.push(name);
    }

    fn take_step(&mut self) {
        self.step += 1;
        match self.random.u8(0..12) {
            0..=1 => self.write(Write::SameManifest),
            2 => self.write(Write::NewImage),
            3 => self.write(Write::NewCount),
            4 => self.write(Write::Scale),
            5 => self.write(Write::Restart),
            6 if self.cluster.replica_sets().len() > 1 => self.write(Write::Undo),
            6..=9 => {
                let (key, values) = self.random.choice(POLICIES).unwrap();
                self.cluster.policy(key, self.random.choice(values).unwrap());
            }
            _ => self.change_nodes(),
        }
    }

    fn change_nodes(&mut self) {
        if self.random.usize(2..6) < self.nodes.len() {
            self.cluster.remove_node(&self.nodes.remove(self.random.usize(..self.nodes.len())));
        } else {
            let pool = self.random.choice(["a", "a", "b"]).unwrap();
            self.add_node(pool);
        }
        self.cluster.pods();
    }

    fn send(&mut self, write: Write) -> Output {
        let replicas = self.random.u32(1..=6);
        match write {
            Write::Scale => return self.cluster.kubectl(&format!("scale deployment/web --replicas={replicas}")),
            Write::Restart => return restart(&self.cluster),
            Write::Undo => return self.cluster.kubectl("rollout undo deployment/web"),
            Write::NewImage => self.manifest = self.manifest.clone().image(&format!("app:step{}", self.step)),
            Write::NewCount => self.manifest = self.manifest.clone().replicas(replicas),
            Write::SameManifest => {}
        }
        self.cluster.submit(self.apply, &self.manifest)
    }

    fn write(&mut self, write: Write) {
        let before = web(&self.cluster);
        let output = self.send(write).ok();
        let (pods, after) = (self.cluster.pods(), web(&self.cluster));
        let context =
            format!("step {}, {write:?}\nbefore: {:#}\nafter: {:#}", self.step, before["spec"], after["spec"]);
        eprintln!("step {}: {write:?} left {} replicas of {}", self.step, after["spec"]["replicas"], image(&after));

        let rolls = template(&before) != template(&after);
        let grows = after["spec"]["replicas"].as_u64() > before["spec"]["replicas"].as_u64();
        // After an undo, the unchanged manifest is a new template too.
        let is_new_template = matches!(write, Write::Restart | Write::Undo) || image(&before) != image(&after);
        if rolls && !is_new_template {
            assert!(
                write != Write::Scale && grows && output.has_warning(&["rollout"]),
                "a surprise rollout: {context}"
            );
        }
        if (rolls || grows) && pods.pending() > 0 {
            let shortfall = format!(" of {} ", after["spec"]["replicas"]);
            let is_announced = output.has_warning(&["stall"]) || output.has_warning(&[&shortfall, "fit"]);
            assert!(is_announced, "pods wait unannounced: {context}");
        }
        assert_no_duplicates(pod_spec(&after));
        assert!(output.warnings().iter().all(|warning| warning.chars().count() <= 256), "{output:#?}");
    }
}

fn image(workload: &Value) -> &Value {
    &pod_spec(workload)["containers"][0]["image"]
}
