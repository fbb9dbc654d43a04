//! The MachineDeployments of Cluster API and the MachineSets of OpenShift, as far as they describe a node.

use serde::{Deserialize, Serialize};

use super::Text;
use super::karpenter::TemplateMeta;
use super::labels::{ARCH, Labels, OS};
use super::meta::{CAPACITY_PREFIX, Meta, OPENSHIFT_CAPACITY};
use super::node::Node;
use super::quantity::Quantity;
use super::resources::{CPU, MEMORY, PODS, ResourceList, STORAGE};
use super::taint::{Effect, Taint};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a Kubernetes object")]
pub struct MachineGroup {
    pub metadata: Meta,
    spec: MachineGroupSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct MachineGroupSpec {
    template: MachineTemplate,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct MachineTemplate {
    spec: MachineSpec,
}

/// What OpenShift puts on the machine's node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct MachineSpec {
    metadata: TemplateMeta,
    taints: Vec<Taint>,
}

impl MachineGroup {
    /// Mirrors `TemplateNodeInfo` in cluster-autoscaler's provider for Cluster API. `None` without CPU and memory.
    pub fn template_node(&self) -> Option<Node> {
        let text = |name: &str| self.metadata.annotation(&format!("{CAPACITY_PREFIX}{name}"));
        let [cpus, mebibytes, gpus, pods] = OPENSHIFT_CAPACITY.map(|key| self.metadata.annotation(key));
        let amount = |text: Option<&str>| text?.parse::<Quantity>().ok();
        let in_mebibytes = mebibytes.map(|count| format!("{count}Mi"));

        let mut allocatable = ResourceList::new();
        allocatable.insert(CPU.into(), amount(text("cpu").or(cpus))?);
        allocatable.insert(MEMORY.into(), amount(text("memory").or(in_mebibytes.as_deref()))?);
        allocatable.insert(PODS.into(), amount(text("maxPods").or(pods)).unwrap_or(Quantity::from_units(110)));
        allocatable.extend(amount(text("ephemeral-disk")).map(|disk| (STORAGE.into(), disk)));
        let gpu_type = text("gpu-type").unwrap_or("nvidia.com/gpu");
        allocatable.extend(amount(text("gpu-count").or(gpus)).map(|count| (gpu_type.into(), count)));

        let items = |name: &str| text(name).unwrap_or_default().split(',').map(str::trim);
        let machine = &self.spec.template.spec;
        let own = items("labels").filter_map(|label| label.split_once('='));
        let labels: Labels =
            [(OS, "linux"), (ARCH, "amd64")].into_iter().chain(machine.metadata.labels.iter()).chain(own).collect();
        let taints = machine.taints.iter().cloned().chain(items("taints").filter_map(taint));
        Some(Node::new(Text::default(), labels, taints.collect(), &allocatable))
    }
}

/// `key=value:Effect`
fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let effect: Effect = serde_json::from_value(effect.into()).ok()?;
    Some(Taint { key: key.into(), value: value.into(), effect })
}
