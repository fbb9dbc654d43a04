//! Random histories of one workload under each client, while policies and nodes change and Berth comes and goes.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::draw::{self, Manifest, POLICIES, pick};
use crate::clients::{Client, MANIFEST_CLIENTS};
use crate::fixtures::{pod_spec, record, template};
use crate::harness::{Cluster, Helm, Output, items, path_of};
use crate::objects::{Edit, ZONE, ready_node};

const STEPS: usize = 30;
/// What clients refuse by themselves.
const HARMLESS: [&str; 4] = ["no rollout history", "within the past second", "no last revision", "has been modified"];

type Step = fn(&mut Walk<'_>) -> Result<(), String>;

const WEIGHTED_STEPS: [(usize, Step); 13] = [
    (5, |walk| walk.send_same()),
    (2, |walk| walk.send_new_image()),
    (3, |walk| walk.send_new_rules()),
    (1, |walk| walk.send_new_size()),
    (1, |walk| walk.scale()),
    (1, |walk| walk.restart()),
    (1, |walk| walk.undo()),
    (1, |walk| walk.relabel()),
    (1, |walk| walk.set_image()),
    (2, |walk| walk.roll_back()),
    (2, |walk| walk.change_policy()),
    (1, |walk| walk.change_nodes()),
    (1, |walk| walk.stop_berth()),
];

struct Walk<'c> {
    cluster: &'c mut Cluster,
    random: Rng,
    client: Client,
    /// The last one that was stored.
    manifest: Manifest,
    /// Helm's revisions, with `None` for one that failed.
    releases: Vec<Option<Manifest>>,
    /// Every entry that any manifest has had.
    ever_written: BTreeSet<String>,
    /// Nothing but the manifest has changed the template since it was sent.
    is_in_sync: bool,
    was_undone: bool,
    /// An undo brought back a spread constraint of the author's own.
    has_undone_constraint: bool,
    is_berth_up: bool,
}

#[test]
fn the_authors_rules_survive_and_every_fix_gets_through() {
    let mut cluster = Cluster::with_berth();
    cluster.is_hurried = true;
    let mut faults = Vec::new();
    for seed in super::seeds(0..5) {
        eprintln!("== seed {seed}");
        if let Err(fault) = Walk::new(&mut cluster, seed).run() {
            eprintln!("== seed {seed} went wrong: {fault}");
            faults.push(format!("seed {seed}: {fault}"));
        }
        cluster.delete_workloads();
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn node(at: usize) -> Value {
    let node = ready_node(&format!("n{at}")).label(ZONE, ["a", "b", "c"][at % 3]).label("pool", ["p", "q"][at % 2]);
    node.label("walk", "k").taint("walk", "", "NoSchedule")
}

/// Each placement entry of a pod spec, with the path of its list.
fn entries(spec: &Value) -> BTreeSet<String> {
    fn collect(value: &Value, path: &str, entries: &mut BTreeSet<String>) {
        match value {
            Value::Null => {}
            Value::Object(map) => map.iter().for_each(|(key, inner)| collect(inner, &format!("{path}/{key}"), entries)),
            Value::Array(list) => entries.extend(list.iter().map(|entry| format!("{path} {entry}"))),
            label => drop(entries.insert(format!("{path} {label}"))),
        }
    }
    let mut entries = BTreeSet::new();
    for field in ["affinity", "tolerations", "topologySpreadConstraints", "nodeSelector"] {
        collect(&spec[field], field, &mut entries);
    }
    entries
}

fn is_harmless(output: &Output) -> bool {
    HARMLESS.iter().any(|text| output.stderr.contains(text))
}

fn is_denied(output: &Output) -> bool {
    output.stderr.contains("denied the request")
}

impl<'c> Walk<'c> {
    fn new(cluster: &'c mut Cluster, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        cluster.enter_new_namespace();
        if !cluster.berth().is_ready() {
            cluster.berth().restart();
        }
        cluster.api().delete("/api/v1/nodes");
        (0..4).for_each(|at| cluster.add_node(node(at)));
        for (key, values) in POLICIES {
            cluster.policy(key, if key == "mode" { "mutate" } else { pick(&mut random, values) });
        }
        Walk {
            client: MANIFEST_CLIENTS[seed as usize % MANIFEST_CLIENTS.len()],
            manifest: Manifest::draw(&mut random),
            cluster,
            random,
            releases: Vec::new(),
            ever_written: BTreeSet::new(),
            is_in_sync: false,
            was_undone: false,
            has_undone_constraint: false,
            is_berth_up: true,
        }
    }

    fn run(&mut self) -> Result<(), String> {
        self.send(self.manifest.clone())?;
        self.cluster.policy("mode", pick(&mut self.random, &["enforce", "mutate"]));
        let steps: Vec<Step> = WEIGHTED_STEPS.iter().flat_map(|(weight, step)| vec![*step; *weight]).collect();
        for _ in 0..STEPS {
            let was_up = self.is_berth_up;
            pick(&mut self.random, &steps)(self)?;
            if !was_up && self.random.bool() {
                self.start_berth();
            }
        }
        self.start_berth();
        if !self.is_in_sync {
            self.send(self.manifest.clone())?;
        }
        self.revert()
    }

    fn stored(&self) -> Value {
        self.cluster.stored(&self.manifest.workload())
    }

    fn kubectl(&self, verb: &str, arguments: &str) -> Result<Output, String> {
        let output = self.cluster.kubectl(format!("{verb} {}/web {arguments}", self.manifest.kind).trim_end());
        if output.is_ok() || is_harmless(&output) { Ok(output) } else { Err(format!("refused: {output:#?}")) }
    }

    /// Takes note of a write of `manifest`. While Berth is down, only one with the same template may be refused.
    fn settle(&mut self, manifest: Manifest, output: Output) -> Result<Output, String> {
        self.ever_written.extend(entries(&manifest.rules));
        self.releases.push(output.is_ok().then(|| manifest.clone()));
        if output.is_ok() {
            self.manifest = manifest;
            self.is_in_sync = true;
            return Ok(output);
        }
        // Taking over an entry of Berth's restarts pods only to lose its mark.
        let stored = self.stored();
        let adds_no_rule = entries(&manifest.rules)
            .iter()
            .all(|entry| entries(&self.manifest.rules).contains(entry) || entries(pod_spec(&stored)).contains(entry));
        let keeps_rules = entries(&self.manifest.rules).is_subset(&entries(&manifest.rules));
        let has_same_containers = pod_spec(&stored)["containers"][0]["image"] == format!("app:{}", manifest.image);
        let may_only_undo = has_same_containers && (!self.is_in_sync || self.was_undone || adds_no_rule && keeps_rules);
        let is_unanswered = !self.is_berth_up && output.stderr.contains("placement.berth.dev");
        // Kubernetes does this without Berth too, as a test in `baseline` shows.
        let left_a_husk = self.has_undone_constraint && output.stderr.contains("maxSkew: Invalid value: 0");
        // Helm rolls back from a failed revision as if it had been stored, and so leaves the author's earlier fields.
        let left_by_helm = self.releases[..self.releases.len() - 1].iter().any(Option::is_none)
            && output.stderr.contains("can only use minDomains")
            && !pod_spec(&stored)["topologySpreadConstraints"].to_string().contains("berth");
        self.was_undone |= left_by_helm;
        if is_denied(&output) || is_harmless(&output) || left_a_husk || left_by_helm || is_unanswered && may_only_undo {
            Ok(output)
        } else {
            Err(format!("refused: {output:#?}"))
        }
    }

    fn send(&mut self, manifest: Manifest) -> Result<Output, String> {
        eprintln!("{:?} sends {manifest:?}", self.client);
        let output = self.client.deliver_by_force(self.cluster, &manifest.workload());
        self.settle(manifest, output)
    }

    fn send_same(&mut self) -> Result<(), String> {
        let (before, was_in_sync) = (self.stored(), self.is_in_sync);
        let output = self.send(self.manifest.clone())?;
        let after = self.stored();
        if was_in_sync && is_denied(&output) {
            return Err("the same manifest was denied".into());
        }
        if was_in_sync && template(&before) != template(&after) && !output.stderr.contains("a rollout starts") {
            return Err(format!("the same manifest restarted pods\nbefore: {before}\nafter: {after}"));
        }
        Ok(())
    }

    fn send_new_image(&mut self) -> Result<(), String> {
        let replicas = &self.stored()["spec"]["replicas"];
        let is_hotfix =
            self.is_in_sync && !self.was_undone && (replicas.is_null() || *replicas == self.manifest.replicas);
        let output = self.send(Manifest { image: self.manifest.image + 1, ..self.manifest.clone() })?;
        if is_hotfix && !output.is_ok() && !is_harmless(&output) {
            Err(format!("a hotfix was refused: {output:#?}"))
        } else {
            Ok(())
        }
    }

    fn send_new_rules(&mut self) -> Result<(), String> {
        let rules = draw::rules(&mut self.random);
        self.send(Manifest { rules, ..self.manifest.clone() }).map(drop)
    }

    fn send_new_size(&mut self) -> Result<(), String> {
        let mut manifest = self.manifest.clone();
        if manifest.cpu > 0 && self.random.bool() {
            manifest.cpu = self.random.u32(1..=3);
        } else {
            manifest.replicas = self.random.u32(1..=7);
        }
        self.send(manifest).map(drop)
    }

    fn scale(&mut self) -> Result<(), String> {
        let replicas = self.random.u32(0..=7);
        if self.manifest.kind != "DaemonSet" {
            self.kubectl("scale", &format!("--replicas={replicas}"))?;
        }
        Ok(())
    }

    fn restart(&mut self) -> Result<(), String> {
        self.kubectl("rollout restart", "")?;
        // A replacement drops the restart's stamp.
        self.is_in_sync &= self.client != Client::Replace;
        Ok(())
    }

    fn undo(&mut self) -> Result<(), String> {
        if self.random.bool() && self.kubectl("rollout undo", "")?.is_ok() {
            self.is_in_sync = false;
            self.was_undone = true;
            let stored = self.stored();
            let mut constraints = pod_spec(&stored)["topologySpreadConstraints"].as_array().into_iter().flatten();
            self.has_undone_constraint |= constraints.any(|one| !one.to_string().contains("berth"));
        }
        Ok(())
    }

    fn relabel(&mut self) -> Result<(), String> {
        let mut edited = self.stored();
        let before = template(&edited);
        edited["metadata"]["labels"]["edited"] = self.random.u32(..).to_string().into();
        edited["metadata"]["resourceVersion"] = Value::Null;
        let path = path_of(&edited) + "?fieldManager=kubectl-edit";
        let after = self.cluster.api().request("PUT", &path, &edited).ok();
        if template(&after) == before { Ok(()) } else { Err(format!("a new label restarted pods: {after}")) }
    }

    fn set_image(&mut self) -> Result<(), String> {
        let image = self.random.u32(..);
        self.is_in_sync = false;
        self.kubectl("set image", &format!("app=hot:{image}")).map(drop)
    }

    fn roll_back(&mut self) -> Result<(), String> {
        let Client::Helm(version) = self.client else { return Ok(()) };
        // Helm and the controllers both keep ten revisions.
        let recent = self.releases.iter().enumerate().rev().take(8);
        let good: Vec<(usize, Manifest)> = recent.filter_map(|(at, one)| Some((at + 1, one.clone()?))).collect();
        let Some((revision, manifest)) = self.random.choice(good) else { return Ok(()) };
        let force = if version == Helm::V4 { " --force-conflicts" } else { "" };
        let output = self.cluster.helm(version, &format!("rollback web {revision}{force}"));
        let output = self.settle(manifest, output)?;
        if is_denied(&output) { Err(format!("a rollback was denied: {output:#?}")) } else { Ok(()) }
    }

    fn change_policy(&mut self) -> Result<(), String> {
        for _ in 0..2 {
            let (key, values) = pick(&mut self.random, &POLICIES);
            self.cluster.policy(key, pick(&mut self.random, values));
        }
        Ok(())
    }

    fn change_nodes(&mut self) -> Result<(), String> {
        let node = node(self.random.usize(2..=5));
        let name = node["metadata"]["name"].as_str().unwrap().to_string();
        if items(&self.cluster.api().get("/api/v1/nodes")["items"]).iter().any(|one| one["metadata"]["name"] == name) {
            self.cluster.remove_node(&name);
        } else {
            self.cluster.add_node(node);
        }
        Ok(())
    }

    fn stop_berth(&mut self) -> Result<(), String> {
        eprintln!("Berth is down");
        self.cluster.berth().replicas[0].kill();
        self.is_berth_up = false;
        Ok(())
    }

    fn start_berth(&mut self) {
        if !std::mem::replace(&mut self.is_berth_up, true) {
            self.cluster.berth().restart();
            eprintln!("Berth is up");
        }
    }

    fn revert(&mut self) -> Result<(), String> {
        let before = self.stored();
        let output = self.cluster.cli(&format!("revert -n {} --yes --force", self.cluster.namespace), "");
        let after = self.stored();
        if record(&after).is_some() || pod_spec(&after).to_string().contains("berth") {
            return Err(format!("revert left changes: {output:#?}\n{after}"));
        }
        let (found, wanted) = (entries(pod_spec(&after)), entries(&self.manifest.rules));
        // After an undo, Kubernetes itself leaves entries and fields of the author's earlier manifests behind.
        let is_earlier = |entry: &String| self.ever_written.contains(entry) || entry.starts_with("topologySpread");
        let is_kept = |entry: &String| found.contains(entry) || entry.starts_with("topologySpread");
        let is_whole =
            if self.was_undone { wanted.iter().all(is_kept) && found.iter().all(is_earlier) } else { found == wanted };
        if self.is_in_sync && !is_whole {
            let difference = json!({"lost": Vec::from_iter(wanted.difference(&found)), "left": Vec::from_iter(found.difference(&wanted))});
            return Err(format!("revert did not give the manifest back: {difference:#}\nbefore: {before}"));
        }
        Ok(())
    }
}
