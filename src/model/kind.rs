//! The kinds of object that Berth reads, and where the API serves them.

use std::fmt;

use serde::Serialize;

/// Where the objects of a kind live, and which of them bear on a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The kind has no namespaces.
    Cluster,
    /// Only those in a workload's own namespace bear on it.
    OwnNamespace,
    /// Those of every namespace do.
    AllNamespaces,
    /// Only the object of this name does, in the namespaces that the settings trust.
    Named(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Need {
    Required,
    Optional,
}

macro_rules! kinds {
    ($($kind:ident $api_version:literal $plural:literal $need:ident $reach:expr,)*) => {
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

            pub fn reach(self) -> Reach {
                use Reach::*;
                match self { $(Kind::$kind => $reach,)* }
            }

            /// The server is ready without it, whether it is not installed or forbidden.
            pub fn is_optional(self) -> bool {
                match self { $(Kind::$kind => Need::$need == Need::Optional,)* }
            }
        }
    };
}

kinds! {
    Namespace "v1" "namespaces" Required Cluster,
    Node "v1" "nodes" Required Cluster,
    Pod "v1" "pods" Required AllNamespaces,
    LimitRange "v1" "limitranges" Required OwnNamespace,
    ResourceQuota "v1" "resourcequotas" Required OwnNamespace,
    PersistentVolumeClaim "v1" "persistentvolumeclaims" Required OwnNamespace,
    PersistentVolume "v1" "persistentvolumes" Required Cluster,
    Service "v1" "services" Optional OwnNamespace,
    StorageClass "storage.k8s.io/v1" "storageclasses" Required Cluster,
    PriorityClass "scheduling.k8s.io/v1" "priorityclasses" Required Cluster,
    RuntimeClass "node.k8s.io/v1" "runtimeclasses" Required Cluster,
    HorizontalPodAutoscaler "autoscaling/v2" "horizontalpodautoscalers" Optional OwnNamespace,
    PodDisruptionBudget "policy/v1" "poddisruptionbudgets" Optional OwnNamespace,
    ReplicaSet "apps/v1" "replicasets" Required OwnNamespace,
    ControllerRevision "apps/v1" "controllerrevisions" Optional OwnNamespace,
    Deployment "apps/v1" "deployments" Required OwnNamespace,
    StatefulSet "apps/v1" "statefulsets" Required OwnNamespace,
    DaemonSet "apps/v1" "daemonsets" Required AllNamespaces,
    Job "batch/v1" "jobs" Required OwnNamespace,
    CronJob "batch/v1" "cronjobs" Required OwnNamespace,
    NodePool "karpenter.sh/v1" "nodepools" Optional Cluster,
    NodeClaim "karpenter.sh/v1" "nodeclaims" Optional Cluster,
    EC2NodeClass "karpenter.k8s.aws/v1" "ec2nodeclasses" Optional Cluster,
    NodeClass "eks.amazonaws.com/v1" "nodeclasses" Optional Cluster,
    MachineDeployment "cluster.x-k8s.io/v1beta1" "machinedeployments" Optional AllNamespaces,
    MachineSet "machine.openshift.io/v1beta1" "machinesets" Optional AllNamespaces,
    ConfigMap "v1" "configmaps" Optional Named(AUTOSCALER_STATUS),
}

pub const AUTOSCALER_STATUS: &str = "cluster-autoscaler-status";

impl Kind {
    pub fn named(name: &str) -> Option<Kind> {
        Kind::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    /// `None` also for another group's kind of the same name, such as Knative's Service.
    pub fn of(api_version: &str, name: &str) -> Option<Kind> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Kind::named(name).filter(|kind| api_version.is_empty() || kind.group() == group)
    }

    pub fn is_namespaced(self) -> bool {
        self.reach() != Reach::Cluster
    }

    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
