//! Where a namespace's pods are once the controllers and the scheduler have nothing left to do.

use std::collections::BTreeMap;

use serde_json::Value;

use super::api::Api;
use super::api::items;
use super::control_plane::ControlPlane;
use super::wait::wait_for;

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: String,
    /// The `app` label.
    pub app: String,
    pub node: Option<String>,
    /// False for a pod of a Deployment's older ReplicaSet, or of a StatefulSet's older revision.
    pub is_current: bool,
    /// The scheduler's message, if it found no node.
    pub refusal: Option<String>,
    uid: String,
    is_replaceable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pods(pub Vec<Pod>);

impl Pods {
    /// Waits for rest. A refusal can be stale, since the scheduler may take five minutes to try a pod again. So
    /// pending pods are deleted for their controllers to replace, until that changes nothing.
    pub fn at_rest(plane: &ControlPlane, namespace: &str) -> Self {
        let mut pods = Self::settled(plane, namespace);
        for _ in 0..50 {
            let pending: Vec<&Pod> = pods.0.iter().filter(|pod| pod.node.is_none() && pod.is_replaceable).collect();
            if pending.is_empty() {
                return pods;
            }
            for pod in pending {
                plane.api.delete(&format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name));
            }
            let retried = Self::settled(plane, namespace);
            if retried.bound().eq(pods.bound()) && retried.0.len() == pods.0.len() {
                return retried;
            }
            pods = retried;
        }
        panic!("the pods never come to rest: {pods:#?}");
    }

    /// Waits until every controller has caught up and every pod is Ready or refused, and touches nothing.
    fn settled(plane: &ControlPlane, namespace: &str) -> Self {
        let mut previous = None;
        wait_for("the pods to settle", || {
            let last = previous.take();
            let pods = Observation::read(&plane.api, namespace).settled()?;
            if last.as_ref() == Some(&pods) {
                return Ok(pods);
            }
            if pods.pending() > 0 {
                plane.scheduler_is_idle()?;
            }
            previous = Some(pods);
            Err(format!("they keep changing: {previous:#?}"))
        })
    }

    /// Those of the workload `name`.
    pub fn of(&self, name: &str) -> Self {
        Self(self.0.iter().filter(|pod| pod.app == name).cloned().collect())
    }

    fn bound(&self) -> impl Iterator<Item = &Pod> {
        self.0.iter().filter(|pod| pod.node.is_some())
    }

    /// Running pods of the current revision.
    pub fn running(&self) -> usize {
        self.bound().filter(|pod| pod.is_current).count()
    }

    /// Running pods of older revisions.
    pub fn old(&self) -> usize {
        self.bound().filter(|pod| !pod.is_current).count()
    }

    pub fn pending(&self) -> usize {
        self.0.len() - self.bound().count()
    }

    pub fn by_node(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for node in self.0.iter().filter_map(|pod| pod.node.as_deref()) {
            *counts.entry(node).or_default() += 1;
        }
        counts
    }

    /// The nodes in use, sorted.
    pub fn nodes(&self) -> Vec<&str> {
        self.by_node().into_keys().collect()
    }

    /// The number of pods on each node in use, largest first.
    pub fn shape(&self) -> Vec<usize> {
        let mut counts: Vec<usize> = self.by_node().into_values().collect();
        counts.sort_by(|a, b| b.cmp(a));
        counts
    }

    /// Exactly this many run, all of the current revision, and none is pending.
    #[track_caller]
    pub fn all_run(self, replicas: usize) -> Self {
        self.are(replicas, 0)
    }

    /// This many run and this many are pending, and no older revision is left.
    #[track_caller]
    pub fn are(self, running: usize, pending: usize) -> Self {
        assert_eq!((self.running(), self.pending(), self.old()), (running, pending, 0), "{self:#?}");
        self
    }

    /// Old pods still run, and new ones cannot.
    #[track_caller]
    pub fn stalled(self) -> Self {
        assert!(self.old() > 0 && self.pending() > 0, "expected a stalled rollout: {self:#?}");
        self
    }

    /// Some run, and only on these nodes.
    #[track_caller]
    pub fn only_on(self, nodes: &[&str]) -> Self {
        let used = self.nodes();
        assert!(!used.is_empty() && used.iter().all(|node| nodes.contains(node)), "not only on {nodes:?}: {self:#?}");
        self
    }
}

struct Observation {
    deployments: Vec<Value>,
    replica_sets: Vec<Value>,
    stateful_sets: Vec<Value>,
    daemon_sets: Vec<Value>,
    jobs: Vec<Value>,
    pods: Vec<Value>,
}

impl Observation {
    /// Owners are read before what they own, so a status that agrees with the later lists was written after the
    /// controller's last step.
    fn read(api: &Api, namespace: &str) -> Self {
        let list = |group: &str, kind: &str| api.list(&format!("/{group}/v1/namespaces/{namespace}/{kind}"));
        Self {
            deployments: list("apis/apps", "deployments"),
            replica_sets: list("apis/apps", "replicasets"),
            stateful_sets: list("apis/apps", "statefulsets"),
            daemon_sets: list("apis/apps", "daemonsets"),
            jobs: list("apis/batch", "jobs"),
            pods: list("api", "pods"),
        }
    }

    fn settled(&self) -> Result<Pods, String> {
        let busy = |objects: &[Value], is_idle: fn(&Self, &Value) -> bool| {
            objects
                .iter()
                .find(|object| !is_idle(self, object))
                .map_or(Ok(()), |object| Err(format!("{} is busy: {:#}", object["metadata"]["name"], object["status"])))
        };
        busy(&self.pods, |_, pod| {
            pod["metadata"]["deletionTimestamp"].is_null() && (is_running(pod) || refusal(pod).is_some())
        })?;
        busy(&self.replica_sets, Self::replica_set_is_idle)?;
        busy(&self.deployments, Self::deployment_is_idle)?;
        busy(&self.stateful_sets, Self::stateful_set_is_idle)?;
        busy(&self.daemon_sets, Self::daemon_set_is_idle)?;
        busy(&self.jobs, |seen, job| seen.pod_counts(job).0 == number(job, "/spec/parallelism"))?;
        Ok(Pods(self.pods.iter().map(|pod| self.describe(pod)).collect()))
    }

    /// All of the owner's pods, and the running ones.
    fn pod_counts(&self, owner: &Value) -> (usize, usize) {
        let pods = owned(&self.pods, owner);
        (pods.len(), pods.into_iter().filter(|pod| is_running(pod)).count())
    }

    fn replica_set_is_idle(&self, set: &Value) -> bool {
        let (pods, running) = self.pod_counts(set);
        is_observed(set)
            && (pods == number(set, "/spec/replicas") || condition(set, "ReplicaFailure").is_some())
            && (pods, running) == (number(set, "/status/replicas"), number(set, "/status/availableReplicas"))
    }

    fn deployment_is_idle(&self, deployment: &Value) -> bool {
        let sets = owned(&self.replica_sets, deployment);
        let total = |field| sets.iter().map(|set| number(set, field)).sum::<usize>();
        let Some(current) = sets.iter().find(|set| revision(set) == revision(deployment)) else { return false };
        let replicas = number(deployment, "/spec/replicas");
        let is_complete = total("/spec/replicas") == replicas && number(current, "/spec/replicas") == replicas;
        let is_blocked = total("/status/availableReplicas") < total("/spec/replicas");
        is_observed(deployment)
            && (is_complete || (is_blocked && total("/spec/replicas") >= replicas))
            && number(deployment, "/status/updatedReplicas") == number(current, "/status/replicas")
            && ["/status/replicas", "/status/availableReplicas"].iter().all(|f| number(deployment, f) == total(f))
    }

    fn stateful_set_is_idle(&self, set: &Value) -> bool {
        let (pods, running) = self.pod_counts(set);
        let replicas = number(set, "/spec/replicas");
        let updated = owned(&self.pods, set).into_iter().filter(|pod| self.is_current(pod)).count();
        let held_back = number(set, "/spec/updateStrategy/rollingUpdate/partition");
        let is_blocked = running < pods && (pods == replicas || set["spec"]["podManagementPolicy"] != "Parallel");
        is_observed(set)
            && (pods, running) == (number(set, "/status/replicas"), number(set, "/status/readyReplicas"))
            && (is_blocked || (pods == replicas && updated + held_back >= replicas))
    }

    fn daemon_set_is_idle(&self, set: &Value) -> bool {
        let (pods, running) = self.pod_counts(set);
        is_observed(set)
            && (pods, running) == (number(set, "/status/desiredNumberScheduled"), number(set, "/status/numberReady"))
            && (running < pods || pods == number(set, "/status/updatedNumberScheduled"))
    }

    fn is_current(&self, pod: &Value) -> bool {
        if let Some(set) = self.stateful_sets.iter().find(|set| owns(set, pod)) {
            return pod["metadata"]["labels"]["controller-revision-hash"] == set["status"]["updateRevision"];
        }
        let Some(set) = self.replica_sets.iter().find(|set| owns(set, pod)) else { return true };
        self.deployments.iter().all(|deployment| !owns(deployment, set) || revision(deployment) == revision(set))
    }

    fn describe(&self, pod: &Value) -> Pod {
        let text = |pointer| pod.pointer(pointer).and_then(Value::as_str).map(String::from);
        // A Job would count a deleted pod as a failure.
        let replacing = ["ReplicaSet", "StatefulSet", "DaemonSet"];
        Pod {
            name: text("/metadata/name").unwrap(),
            uid: text("/metadata/uid").unwrap(),
            app: text("/metadata/labels/app").unwrap_or_default(),
            node: text("/spec/nodeName"),
            is_current: self.is_current(pod),
            refusal: refusal(pod).map(String::from),
            is_replaceable: text("/metadata/ownerReferences/0/kind").is_some_and(|kind| replacing.contains(&&*kind)),
        }
    }
}

fn number(object: &Value, pointer: &str) -> usize {
    object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0) as usize
}

fn owns(owner: &Value, object: &Value) -> bool {
    object["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
}

fn owned<'a>(objects: &'a [Value], owner: &Value) -> Vec<&'a Value> {
    objects.iter().filter(|object| owns(owner, object)).collect()
}

fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

fn revision(object: &Value) -> &Value {
    &object["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

/// A nominated pod is only waiting for its victims to leave.
fn refusal(pod: &Value) -> Option<&str> {
    let is_waiting = pod["spec"]["nodeName"].is_null() && pod["status"]["nominatedNodeName"].is_null();
    condition(pod, "PodScheduled").filter(|_| is_waiting)?["message"].as_str()
}
