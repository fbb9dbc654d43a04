//! The kinds of object that Berth reads, and where the API serves them.

use std::fmt;

use serde::Serialize;

macro_rules! kinds {
    ($($kind:ident $api_version:literal $plural:literal $namespaced:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];

            pub fn name(self) -> &'static str {
                match self { $(Kind::$kind => stringify!($kind),)* }
            }

            pub fn api_version(self) -> &'static str {
                match self { $(Kind::$kind => $api_version,)* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Kind::$kind => $plural,)* }
            }

            pub fn is_namespaced(self) -> bool {
                match self { $(Kind::$kind => $namespaced,)* }
            }
        }
    };
}

kinds! {
    Namespace "v1" "namespaces" false,
    Node "v1" "nodes" false,
    Pod "v1" "pods" true,
    LimitRange "v1" "limitranges" true,
    ResourceQuota "v1" "resourcequotas" true,
    PersistentVolumeClaim "v1" "persistentvolumeclaims" true,
    PersistentVolume "v1" "persistentvolumes" false,
    Service "v1" "services" true,
    StorageClass "storage.k8s.io/v1" "storageclasses" false,
    PriorityClass "scheduling.k8s.io/v1" "priorityclasses" false,
    RuntimeClass "node.k8s.io/v1" "runtimeclasses" false,
    HorizontalPodAutoscaler "autoscaling/v2" "horizontalpodautoscalers" true,
    PodDisruptionBudget "policy/v1" "poddisruptionbudgets" true,
    ReplicaSet "apps/v1" "replicasets" true,
    ControllerRevision "apps/v1" "controllerrevisions" true,
    Deployment "apps/v1" "deployments" true,
    StatefulSet "apps/v1" "statefulsets" true,
    DaemonSet "apps/v1" "daemonsets" true,
    Job "batch/v1" "jobs" true,
    CronJob "batch/v1" "cronjobs" true,
}

impl Kind {
    /// The kinds whose pod template Berth decides on.
    pub const WORKLOADS: &[Kind] = &[Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet, Kind::Job, Kind::CronJob];

    pub fn named(name: &str) -> Option<Kind> {
        Kind::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    /// `None` also for another group's kind of the same name, such as Knative's Service.
    pub fn of(api_version: &str, name: &str) -> Option<Kind> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Kind::named(name).filter(|kind| api_version.is_empty() || kind.group() == group)
    }

    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_workload(self) -> bool {
        Kind::WORKLOADS.contains(&self)
    }

    /// Its pods run to completion, and wait for room by design.
    pub fn is_batch(self) -> bool {
        matches!(self, Kind::Job | Kind::CronJob)
    }

    /// It keeps a number of replicas running, so there are replicas to keep apart.
    pub fn is_replicated(self) -> bool {
        matches!(self, Kind::Deployment | Kind::StatefulSet)
    }

    /// The keys that lead from the object to its pod template, or to itself for a Pod.
    pub fn template_path(self) -> &'static [&'static str] {
        match self {
            Kind::Pod => &[],
            Kind::CronJob => &["spec", "jobTemplate", "spec", "template"],
            _ => &["spec", "template"],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
