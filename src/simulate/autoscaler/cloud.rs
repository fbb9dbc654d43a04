//! The clouds that Karpenter runs on, and the one assumption that Berth makes about their catalogues.

use crate::model::karpenter::{CAPACITY_TYPE, NODE_POOL};
use crate::model::labels::{ARCH, BETA_REGION, BETA_ZONE, INSTANCE_TYPE, Labels, OS, REGION, ZONE};
use crate::model::node::Node;
use crate::model::resources::Resources;

pub struct Cloud {
    /// The API group of its node class.
    pub class_group: &'static str,
    /// Any label under these may be one that its catalogue decides.
    domains: &'static [&'static str],
    pub cpu_label: &'static str,
    /// In MiB.
    pub memory_label: &'static str,
    /// What tells its general-purpose machines of a current generation.
    ordinary_labels: &'static [(&'static str, &'static str)],
}

pub const CLOUDS: [Cloud; 3] = [
    Cloud {
        class_group: "karpenter.k8s.aws",
        domains: &["karpenter.k8s.aws/", "topology.k8s.aws/"],
        cpu_label: "karpenter.k8s.aws/instance-cpu",
        memory_label: "karpenter.k8s.aws/instance-memory",
        ordinary_labels: &[
            ("karpenter.k8s.aws/instance-category", "m"),
            ("karpenter.k8s.aws/instance-generation", "6"),
            ("karpenter.k8s.aws/instance-hypervisor", "nitro"),
        ],
    },
    Cloud {
        class_group: "eks.amazonaws.com",
        domains: &["eks.amazonaws.com/", "topology.k8s.aws/"],
        cpu_label: "eks.amazonaws.com/instance-cpu",
        memory_label: "eks.amazonaws.com/instance-memory",
        ordinary_labels: &[
            ("eks.amazonaws.com/instance-category", "m"),
            ("eks.amazonaws.com/instance-generation", "6"),
            ("eks.amazonaws.com/instance-hypervisor", "nitro"),
            ("eks.amazonaws.com/compute-type", "auto"),
        ],
    },
    Cloud {
        class_group: "karpenter.azure.com",
        domains: &["karpenter.azure.com/", "kubernetes.azure.com/"],
        cpu_label: "karpenter.azure.com/sku-cpu",
        memory_label: "karpenter.azure.com/sku-memory",
        ordinary_labels: &[("karpenter.azure.com/sku-family", "D")],
    },
];

/// Labels that nodes carry with the same value as a well-known one. It mirrors Karpenter's `NormalizedLabels`.
pub const ALIASES: [(&str, &str); 9] = [
    (BETA_ZONE, ZONE),
    (BETA_REGION, REGION),
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("topology.ebs.csi.aws.com/zone", ZONE),
    ("topology.ebs.csi.eks.amazonaws.com/zone", ZONE),
    ("topology.disk.csi.azure.com/zone", ZONE),
    ("topology.gke.io/zone", ZONE),
];

pub fn normalized(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, stable)| stable)
}

/// The assumption: in each of its zones, a cloud offers Linux machines of these values and of the sizes below.
pub fn ordinary_values(key: &str) -> Option<&'static [&'static str]> {
    match key {
        OS => Some(&["linux"]),
        ARCH => Some(&["amd64", "arm64"]),
        CAPACITY_TYPE => Some(&["on-demand", "spot"]),
        _ => None,
    }
}

/// CPUs, and the fewest pods that a machine of that size holds.
const ORDINARY_SIZES: [(i64, i64); 5] = [(2, 29), (4, 58), (8, 58), (16, 110), (32, 110)];
const MIB_PER_CPU: i64 = 4096;

impl Cloud {
    pub fn is_well_known(&self, key: &str) -> bool {
        let everywhere =
            [NODE_POOL, CAPACITY_TYPE, ZONE, REGION, ARCH, OS, INSTANCE_TYPE, "node.kubernetes.io/windows-build"];
        everywhere.contains(&key) || self.domains.iter().any(|domain| key.starts_with(domain))
    }

    /// From small to large, each with its capacity. What is reserved is at least what the clouds reserve by default.
    pub fn ordinary_nodes(&self) -> impl Iterator<Item = (Node, Resources)> {
        ORDINARY_SIZES.into_iter().map(|(cpus, max_pods)| {
            let mebibytes = cpus * MIB_PER_CPU;
            let size = [(self.cpu_label, cpus.to_string()), (self.memory_label, mebibytes.to_string())];
            let others = self.ordinary_labels.iter().map(|(key, value)| (*key, value.to_string()));
            let labels: Labels = size.into_iter().chain(others).collect();
            let capacity = Resources::of(cpus * 1000, mebibytes << 20, 20 << 30);
            let allocatable = Resources::of(cpus * 990 - 100, (mebibytes * 925 / 1000 - 1600) << 20, 16 << 30);
            (Node { labels, allocatable, max_pods, ..Node::default() }, capacity)
        })
    }
}
