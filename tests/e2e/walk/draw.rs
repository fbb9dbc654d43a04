//! Random manifests and policies. Many of the author's rules are the very ones that Berth would write.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::objects::{Edit, HOSTNAME, ZONE, daemon_set_named, deployment_named, stateful_set_named, term};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const ANY_RULE: &str = "anti-affinity,spread,node-affinity,max-unavailable";

/// An empty value removes the annotation.
pub const POLICIES: [(&str, &[&str]); 8] = [
    ("mode", &["enforce", "enforce", "mutate", "mutate", "mutate", "warn", ""]),
    ("node-selector", &["walk=k", "walk=k,pool=p", "walk=k", ""]),
    ("prefer-nodes", &["pool=p", ""]),
    ("tolerations", &["spot,walk", "walk", "walk,x=k:NoSchedule"]),
    ("anti-affinity", &["hostname=required", "zone", "", ""]),
    ("spread", &["zone=required", "hostname", "", ""]),
    ("relax-to", &["spread", ""]),
    ("relax", &[ANY_RULE, ANY_RULE, ANY_RULE, "anti-affinity", "spread", ""]),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub kind: &'static str,
    pub replicas: u32,
    pub image: u32,
    pub cpu: u32,
    pub rules: Value,
}

impl Manifest {
    pub fn draw(random: &mut Rng) -> Manifest {
        let kind = pick(random, &["Deployment", "Deployment", "Deployment", "StatefulSet", "StatefulSet", "DaemonSet"]);
        let cpu = pick(random, &[0, 0, 0, 1, 2, 3]);
        Manifest { kind, replicas: random.u32(1..=6), image: 1, cpu, rules: rules(random) }
    }

    pub fn workload(&self) -> Value {
        let workload = match self.kind {
            "Deployment" => deployment_named("web", self.replicas),
            "DaemonSet" => daemon_set_named("web"),
            _ => stateful_set_named("web", self.replicas).spec(json!({"podManagementPolicy": "Parallel"})),
        };
        workload.image(&format!("app:{}", self.image)).request("cpu", &self.cpu.to_string()).pod(self.rules.clone())
    }
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn is_in(key: &str, value: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]})
}

/// The placement fields of a pod spec.
pub fn rules(random: &mut Rng) -> Value {
    let mut spec = json!({});
    let topology_keys = |random: &mut Rng| pick(random, &[&[HOSTNAME][..], &[ZONE], &[HOSTNAME, ZONE]]);
    if random.f32() < 0.6 {
        let mut terms: Vec<Value> = topology_keys(random).iter().map(|key| term("web", key)).collect();
        if random.f32() < 0.2 {
            terms.push(term("db", HOSTNAME));
        }
        spec["affinity"]["podAntiAffinity"][REQUIRED] = terms.into();
    } else if random.f32() < 0.2 {
        spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([term("db", HOSTNAME)]);
    }
    if random.f32() < 0.35 {
        let term = term("web", pick(random, &[HOSTNAME, ZONE]));
        let weight = pick(random, &[50, 100, 100]);
        spec["affinity"]["podAntiAffinity"][PREFERRED] = json!([{"weight": weight, "podAffinityTerm": term}]);
    }
    if random.f32() < 0.4 {
        let choices = [&[(ZONE, "a")][..], &[(ZONE, "a"), (ZONE, "b")], &[(ZONE, "zz")], &[("walk", "k")]];
        let terms: Vec<Value> = pick(random, &choices).iter().map(|(key, value)| is_in(key, value)).collect();
        spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
    }
    if random.f32() < 0.15 {
        let (key, value) = pick(random, &[("pool", "p"), (ZONE, "zz")]);
        spec["affinity"]["nodeAffinity"][PREFERRED] = json!([{"weight": 100, "preference": is_in(key, value)}]);
    }
    if random.f32() < 0.4 {
        spec["topologySpreadConstraints"] = topology_keys(random).iter().map(|key| constraint(random, key)).collect();
    }
    if random.f32() < 0.4 {
        let keys = pick(random, &[&["mine"][..], &["spot"], &["walk"], &["spot", "walk"], &["mine", "walk"]]);
        spec["tolerations"] = keys.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect();
    }
    if random.f32() < 0.2 {
        spec["nodeSelector"] = json!({"walk": "k"});
    }
    spec
}

fn constraint(random: &mut Rng, key: &str) -> Value {
    let mut constraint = term("web", key);
    constraint["maxSkew"] = pick(random, &[1, 1, 2]).into();
    constraint["whenUnsatisfiable"] = pick(random, &["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]).into();
    if constraint["whenUnsatisfiable"] == "DoNotSchedule" && random.f32() < 0.4 {
        json_patch::merge(&mut constraint, &json!({"minDomains": 5, "maxSkew": 1}));
    }
    if random.f32() < 0.15 {
        constraint["labelSelector"] = is_in("app", "web");
    }
    if random.f32() < 0.15 {
        constraint["matchLabelKeys"] = json!(["pod-template-hash"]);
    }
    constraint
}
