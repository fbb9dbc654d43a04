//! A cluster, a namespace and a stored workload, with just enough API server to apply a patch.

use berth::decision::{Context, Decision, FULL_WORK_LIMIT, Origin, Request, decide};
use berth::model::kind::Kind;
use berth::model::namespace::Namespace;
use berth::model::object::Object;
use berth::model::version::Version;
use berth::model::workload::Workload;
use berth::policy::{Policy, Settings};
use berth::simulate::Verdict;
use berth::snapshot::Builder;
use serde_json::{Value, json};

use crate::objects::{self, Edit};
pub use crate::objects::{HOSTNAME, PREFERRED, REQUIRED, ZONE};

/// With 4 CPUs and 4Gi.
pub fn node(name: &str, labels: Value) -> Value {
    objects::node(name).allocatable(json!({"cpu": "4", "memory": "4Gi"})).with(json!({"metadata": {"labels": labels}}))
}

pub fn web(replicas: u32, pod_spec: Value) -> Value {
    objects::deployment(replicas).image("web:1").pod(pod_spec)
}

pub fn term(key: &str) -> Value {
    objects::term("web", key)
}

pub fn apart(terms: &[Value]) -> Value {
    json!({"affinity": {"podAntiAffinity": {REQUIRED: terms}}})
}

pub fn is_in(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

pub fn on_nodes(terms: &[&[Value]]) -> Value {
    let terms: Vec<Value> = terms.iter().map(|term| json!({"matchExpressions": term})).collect();
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

pub fn merged(object: Value, patch: Value) -> Value {
    object.with(patch)
}

pub fn new_image(mut workload: Value) -> Value {
    let image = &mut workload["spec"]["template"]["spec"]["containers"][0]["image"];
    *image = format!("{}0", image.as_str().unwrap()).into();
    workload
}

pub fn decoded(object: &Value) -> Workload {
    Workload::decode(Kind::named(object["kind"].as_str().unwrap()).unwrap(), &object.to_string()).unwrap()
}

pub fn without_marks(value: &Value) -> Value {
    let is_mark = |item: &Value| {
        let names = [item, &item["key"], &item["values"][0]];
        names.iter().any(|name| name.as_str().is_some_and(|name| name.starts_with("berth")))
    };
    match value {
        Value::Array(items) => items.iter().filter(|item| !is_mark(item)).map(without_marks).collect(),
        Value::Object(map) => {
            let fields = map.iter().map(|(key, field)| (key.clone(), without_marks(field)));
            fields.filter(|(key, field)| key != "matchLabelKeys" || *field != json!([])).collect()
        }
        other => other.clone(),
    }
}

pub struct Stage {
    pub objects: Vec<Value>,
    pub namespace: Namespace,
    pub settings: Settings,
    pub synced: bool,
    /// The field manager of the requests.
    pub client: &'static str,
    pub stored: Option<Value>,
    /// The stored workload's pods.
    pods: Vec<Value>,
}

pub struct Answer {
    pub decision: Decision,
    pub object: Value,
    unmarked: Value,
    placement: Vec<String>,
}

impl Stage {
    /// With `nodes` plain nodes over three zones.
    pub fn new(nodes: usize, annotations: &[(&str, &str)]) -> Stage {
        let objects = (0..nodes).map(|at| node(&format!("n{at}"), json!({ZONE: format!("z{}", at % 3)}))).collect();
        let namespace = Namespace::named("shop");
        let mut stage = Stage {
            objects,
            namespace,
            settings: Settings::default(),
            synced: true,
            client: "",
            stored: None,
            pods: Vec::new(),
        };
        stage.annotate(annotations);
        stage
    }

    pub fn annotate(&mut self, annotations: &[(&str, &str)]) {
        let key = |key: &str| if key.contains('/') { key.into() } else { format!("berth.dev/{key}").into() };
        self.namespace.annotations = annotations.iter().map(|(name, value)| (key(name), value.to_string())).collect();
    }

    pub fn with_context<T>(&self, act: impl FnOnce(&Context<'_>) -> T) -> T {
        let mut builder = Builder::new(Version::default());
        for object in self.objects.iter().chain(&self.pods).chain(&self.stored) {
            let kind = Kind::named(object["kind"].as_str().unwrap()).unwrap();
            builder.apply(Object::decode(kind, &object.to_string(), "shop", Version::default()).unwrap());
        }
        builder.cover_kinds_held();
        let (cluster, policy) = (builder.freeze(), Policy::of(&self.namespace, &self.settings));
        let cluster = self.synced.then_some(&cluster);
        act(&Context {
            namespace: &self.namespace,
            policy: policy.as_ref(),
            cluster,
            settings: &self.settings,
            work_limit: FULL_WORK_LIMIT,
            with_diagnosis: true,
            with_layout: true,
        })
    }

    /// A dry run, which also checks that a second pass changes nothing.
    pub fn review(&self, object: &Value) -> Answer {
        let first = self.pass(object);
        if first.decision.denial.is_none() {
            assert_eq!(self.pass(&first.object).object, first.object, "a second pass changed it");
        }
        first
    }

    fn pass(&self, object: &Value) -> Answer {
        let (workload, stored) = (decoded(object), self.stored.as_ref().map(decoded));
        let request = Request {
            workload: &workload,
            stored: stored.as_ref(),
            origin: Origin::Admission { field_manager: self.client },
        };
        self.with_context(|context| {
            let decision = decide(&request, context);
            let mut object = object.clone();
            json_patch::patch(&mut object, &decision.patch).unwrap();
            let layout = decision.layout.clone().unwrap_or_default();
            let placement =
                layout.placement.iter().flat_map(|(node, count)| vec![node.to_string(); *count as usize]).collect();
            Answer { decision, unmarked: without_marks(&object), object, placement }
        })
    }

    /// Stores the result, and replaces the pods by those that the evaluator expects.
    pub fn store(&mut self, object: &Value) -> Answer {
        let answer = self.review(object);
        assert_eq!(answer.decision.denial, None);
        let generation =
            self.stored.as_ref().map_or(0, |stored| stored["metadata"]["generation"].as_i64().unwrap()) + 1;
        let stored = decoded(&answer.object);
        let hash = format!("h{}", &stored.revision_digest(&stored.rules).to_string()[..8]);
        let (label, owner) = match stored.kind {
            Kind::Deployment => ("pod-template-hash", json!({"kind": "ReplicaSet", "name": format!("web-{hash}")})),
            kind => ("controller-revision-hash", json!({"kind": kind, "name": "web"})),
        };
        let labels = stored.labels.with(label, &hash);
        let mut spec = stored.pod.clone();
        spec.affinity.pod_anti_affinity.terms_mut().for_each(|term| term.merge_label_keys(&labels));
        let pod = |(at, node): (usize, &String)| {
            let owners = [merged(owner.clone(), json!({"controller": true}))];
            let metadata = json!({"name": format!("web-{at}"), "labels": labels, "ownerReferences": owners});
            json!({"kind": "Pod", "metadata": metadata, "spec": merged(json!(spec), json!({"nodeName": node}))})
        };
        if self.synced {
            self.pods = answer.placement.iter().enumerate().map(pod).collect();
        }
        self.stored = Some(merged(answer.object.clone(), json!({"metadata": {"generation": generation}})));
        answer
    }

    pub fn current(&self) -> Value {
        self.stored.clone().unwrap()
    }
}

impl Answer {
    /// As the scheduler reads it, which is without marks.
    pub fn pod_spec(&self) -> &Value {
        &self.unmarked["spec"]["template"]["spec"]
    }

    pub fn anti_affinity(&self, strength: &str) -> &Value {
        &self.pod_spec()["affinity"]["podAntiAffinity"][strength]
    }

    pub fn required_keys(&self) -> Vec<&str> {
        self.anti_affinity(REQUIRED)
            .as_array()
            .into_iter()
            .flatten()
            .map(|term| term["topologyKey"].as_str().unwrap())
            .collect()
    }

    pub fn node_terms(&self) -> Vec<String> {
        decoded(&self.unmarked).pod.affinity.node_affinity.required_terms().iter().map(ToString::to_string).collect()
    }

    pub fn verdict(&self) -> Verdict {
        self.decision.assessment.verdict()
    }

    #[track_caller]
    pub fn warns(&self, text: &str) -> &Answer {
        let warnings = &self.decision.warnings();
        assert!(warnings.iter().any(|warning| warning.contains(text)), "no {text:?} in {warnings:#?}");
        self
    }

    #[track_caller]
    pub fn is_quiet(&self) -> &Answer {
        assert_eq!((self.decision.warnings(), self.decision.denial_text()), (Vec::new(), None));
        self
    }

    #[track_caller]
    pub fn denies(&self, text: &str) {
        assert!(self.decision.denial_text().is_some_and(|denial| denial.contains(text)), "{:#?}", self.decision);
    }
}
