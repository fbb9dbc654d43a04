//! The server's configuration file: what only the cluster's operators decide.

use serde::{Deserialize, Serialize};

use crate::json::{self, Invalid};
use crate::model::Text;
use crate::model::labels::{Labels, is_namespace_name};
use crate::model::node::{ElasticPool, Node};
use crate::model::pod::validate;
use crate::model::quantity::Quantity;
use crate::model::resources::{PODS, ResourceList};
use crate::model::selector::{self, Operator, Requirement};
use crate::model::selector_syntax;
use crate::model::taint::{self, Taint, Toleration};
use crate::text::quoted;
use crate::yaml;

/// The most nodes that Kubernetes supports.
const MOST_NODES: usize = 5000;

#[derive(Clone, Debug)]
pub struct Settings {
    grantable_tolerations: Option<Vec<Toleration>>,
    pub elastic_pools: Vec<ElasticPool>,
    pub max_concurrent_repairs: usize,
    /// Where the status of cluster-autoscaler is believed. Any tenant can make a ConfigMap of its name.
    pub autoscaler_namespaces: Vec<Text>,
    /// The operator says that no node is ever added for a pod, whatever the cluster shows.
    pub is_fixed_size: bool,
    /// GKE may make new node pools, and shows no sign of that before the first.
    pub may_auto_provision: bool,
    /// Pods there may call the webhook, as the control plane's tunnel agents do.
    pub trusted_caller_namespaces: Vec<Text>,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            grantable_tolerations: None,
            elastic_pools: Vec::new(),
            max_concurrent_repairs: 3,
            autoscaler_namespaces: vec!["kube-system".into(), "openshift-machine-api".into()],
            is_fixed_size: false,
            may_auto_provision: true,
            trusted_caller_namespaces: vec!["kube-system".into()],
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map of settings")]
struct File {
    grantable_tolerations: Option<Vec<Toleration>>,
    elastic_pools: Vec<PoolEntry>,
    max_concurrent_repairs: Option<usize>,
    trusted_caller_namespaces: Option<Vec<Text>>,
    cluster_autoscaler_namespaces: Option<Vec<Text>>,
    fixed_size: bool,
    node_auto_provisioning: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map with name, selector and maxNodes")]
struct PoolEntry {
    name: Text,
    selector: String,
    max_nodes: usize,
    new_node: Option<NodeEntry>,
}

#[derive(Serialize, Deserialize)]
struct NodeEntry {
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    taints: Vec<Taint>,
    allocatable: ResourceList,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Settings, Invalid> {
        let file = json::from_value_strictly::<Option<File>>(&yaml::parse(text)?)?.unwrap_or_default();
        validate::tolerations(file.grantable_tolerations.as_deref().unwrap_or_default())
            .map_err(|fault| fault.under("grantableTolerations"))?;
        check_namespaces("trustedCallerNamespaces", &file.trusted_caller_namespaces)?;
        check_namespaces("clusterAutoscalerNamespaces", &file.cluster_autoscaler_namespaces)?;
        if file.fixed_size && !file.elastic_pools.is_empty() {
            return Err(Invalid::new("fixedSize", "a cluster with elasticPools grows; remove one of the two"));
        }
        let defaults = Settings::default();
        let pools = (file.elastic_pools.into_iter().enumerate())
            .map(|(at, entry)| entry.into_pool().map_err(|fault| fault.under(&format!("elasticPools[{at}]"))));
        Ok(Settings {
            grantable_tolerations: file.grantable_tolerations,
            elastic_pools: pools.collect::<Result<_, _>>()?,
            max_concurrent_repairs: file.max_concurrent_repairs.unwrap_or(defaults.max_concurrent_repairs),
            autoscaler_namespaces: file.cluster_autoscaler_namespaces.unwrap_or(defaults.autoscaler_namespaces),
            is_fixed_size: file.fixed_size,
            may_auto_provision: file.node_auto_provisioning.unwrap_or(defaults.may_auto_provision),
            trusted_caller_namespaces: file.trusted_caller_namespaces.unwrap_or(defaults.trusted_caller_namespaces),
        })
    }

    pub(super) fn may_grant(&self, toleration: &Toleration) -> bool {
        match &self.grantable_tolerations {
            Some(grantable) => taint::is_covered(toleration, grantable),
            None => !toleration.key.is_empty() && !taint::CONTROL_PLANE.contains(&toleration.key.as_str()),
        }
    }
}

fn check_namespaces(key: &str, names: &Option<Vec<Text>>) -> Result<(), Invalid> {
    match names.iter().flatten().enumerate().find(|(_, name)| !is_namespace_name(name)) {
        Some((at, name)) => {
            Err(Invalid::new(&format!("{key}[{at}]"), format!("{} is not a namespace's name", quoted(name))))
        }
        None => Ok(()),
    }
}

impl PoolEntry {
    fn into_pool(self) -> Result<ElasticPool, Invalid> {
        let selector =
            selector_syntax::parse(&self.selector).map_err(|error| Invalid::new("selector", error.to_string()))?;
        if self.max_nodes > MOST_NODES {
            return Err(Invalid::new("maxNodes", format!("above the limit of {MOST_NODES}")));
        }
        let new_node = self
            .new_node
            .map(|entry| entry.into_node(&selector).map_err(|fault| fault.under("newNode")))
            .transpose()?;
        Ok(ElasticPool { name: self.name, selector, max_nodes: self.max_nodes, new_node })
    }
}

impl NodeEntry {
    /// The labels that the pool's selector names go without saying, and so does the kubelet's default pod limit.
    fn into_node(mut self, selector: &[Requirement]) -> Result<Node, Invalid> {
        let named = selector.iter().filter(|wanted| wanted.operator == Operator::In && wanted.values.len() == 1);
        let labels: Labels =
            named.map(|wanted| (wanted.key.as_str(), wanted.values[0].as_str())).chain(self.labels.iter()).collect();
        if !selector::all_match(selector, &labels) {
            return Err(Invalid::new("labels", "these do not match the pool's selector"));
        }
        if let Some(at) =
            self.taints.iter().position(|one| matches!(one.effect, taint::Effect::Any | taint::Effect::Unknown))
        {
            return Err(Invalid::new(&format!("taints[{at}].effect"), "use NoSchedule, PreferNoSchedule or NoExecute"));
        }
        self.allocatable.entry(PODS.into()).or_insert(Quantity::from_units(110));
        Ok(Node::new(Text::default(), labels, self.taints, &self.allocatable))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trusted_caller_namespaces_replace_the_default_and_must_be_names() {
        let trusted = |text| Settings::parse(text).map(|settings| settings.trusted_caller_namespaces);
        assert_eq!(trusted("maxConcurrentRepairs: 1").unwrap(), ["kube-system"]);
        assert_eq!(trusted("trustedCallerNamespaces: [tunnel]").unwrap(), ["tunnel"]);
        assert!(trusted("trustedCallerNamespaces: []").unwrap().is_empty());
        let message = trusted("trustedCallerNamespaces: [tunnel, 'kube-*']").unwrap_err().to_string();
        assert_eq!(message, "trustedCallerNamespaces[1]: \"kube-*\" is not a namespace's name");
    }
}
