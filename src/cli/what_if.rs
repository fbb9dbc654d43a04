//! The flags that ask what would happen if the cluster were different.

use std::str::FromStr;

use anyhow::{Context, Result, bail};

use super::settings;
use crate::model::Text;
use crate::model::meta::PREFIX;
use crate::model::namespace::Namespace;
use crate::model::pod::Pod;
use crate::model::selector_syntax;
use crate::policy::{self, Policy, Settings};
use crate::scenario::what_if::{self, MoreNodes};
use crate::snapshot::{NodeIndex, NodeSet, Snapshot};
use crate::text::quoted;

/// The most nodes that Kubernetes supports.
const MOST_ADDED: usize = 5000;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "what-if")]
#[command(next_help_heading = "What if")]
pub struct Args {
    /// Take away these nodes and their pods: names (n1,n2) or a label selector (zone=b); repeatable
    #[arg(long, value_name = "NODES")]
    without_nodes: Vec<String>,

    /// Add COUNT nodes like NODE, each with its DaemonSet pods; repeatable
    #[arg(long, value_name = "COUNT:NODE")]
    with_nodes: Vec<Twins>,

    /// Set an annotation on a namespace, or remove it with KEY-; berth.dev/ can be left out; repeatable
    #[arg(long, value_name = "NAMESPACE:KEY=VALUE")]
    annotate: Vec<AnnotationFlag>,
}

#[derive(Clone, Debug)]
struct Twins {
    count: usize,
    like: String,
}

impl FromStr for Twins {
    type Err = String;

    fn from_str(text: &str) -> Result<Twins, String> {
        match text.split_once(':').map(|(count, like)| (count.parse(), like)) {
            Some((Ok(count @ 0..=MOST_ADDED), like)) => Ok(Twins { count, like: like.into() }),
            _ => Err(format!("give a count of at most {MOST_ADDED} and a node's name, such as 2:worker-1")),
        }
    }
}

#[derive(Clone, Debug)]
struct AnnotationFlag {
    namespace: Text,
    key: Text,
    value: Option<String>,
}

impl FromStr for AnnotationFlag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<AnnotationFlag, Self::Err> {
        const FORM: &str = "write it like shop:berth.dev/relax=anti-affinity, or shop:berth.dev/relax- to remove it";
        let (target, value) = match text.split_once('=') {
            Some((target, value)) => (target, Some(value.into())),
            None => (text.strip_suffix('-').ok_or(FORM)?, None),
        };
        let (namespace, key) = target.split_once(':').ok_or(FORM)?;
        let key: Text = if key.contains('/') { key.into() } else { format!("{PREFIX}{key}").into() };
        if !policy::is_policy_key(&key) {
            return Err("Berth reads no such annotation; its own start with berth.dev/");
        }
        Ok(AnnotationFlag { namespace: namespace.into(), key, value })
    }
}

impl Args {
    pub fn removes_nodes(&self) -> bool {
        !self.without_nodes.is_empty()
    }

    /// Also gives the pods that lose their node.
    pub fn apply(&self, mut cluster: Snapshot, settings: &Settings) -> Result<(Snapshot, Vec<Pod>)> {
        for annotation in &self.annotate {
            cluster =
                what_if::with_namespace(&cluster, annotation.annotated(&cluster, settings).context("--annotate")?);
        }
        let nodes = &cluster.nodes;
        let mut added = Vec::new();
        for Twins { count, like } in &self.with_nodes {
            let like = nodes.named(like).ok_or_else(|| no_such_node(nodes, like).context("--with-nodes"))?;
            added.push(MoreNodes { like, count: *count });
        }
        let mut removed = nodes.none();
        for text in &self.without_nodes {
            removed.union_with(&chosen(nodes, text).context("--without-nodes")?);
        }
        Ok(what_if::with_nodes(&cluster, &added, &removed))
    }
}

impl AnnotationFlag {
    fn annotated(&self, cluster: &Snapshot, settings: &Settings) -> Result<Namespace> {
        settings::require_namespace(&self.namespace, cluster)?;
        let mut namespace = cluster.catalog.namespace(&self.namespace).into_owned();
        match &self.value {
            Some(value) => namespace.annotations.insert(self.key.clone(), value.clone()),
            None => namespace.annotations.remove(&self.key),
        };
        let problems = Policy::of(&namespace, settings).map(|policy| policy.problems).unwrap_or_default();
        if let Some(problem) = problems.iter().find(|problem| problem.key == self.key) {
            bail!("{problem}");
        }
        Ok(namespace)
    }
}

fn no_such_node(nodes: &NodeIndex, name: &str) -> anyhow::Error {
    settings::no_such("node", name, nodes.iter().map(|node| node.name.as_str()))
}

fn chosen(nodes: &NodeIndex, text: &str) -> Result<NodeSet> {
    let names: Vec<&str> = selector_syntax::items(text).collect();
    if names.is_empty() {
        bail!("give node names or a label selector");
    }
    let Some(stranger) = names.iter().find(|name| nodes.named(name).is_none()) else {
        let mut set = nodes.none();
        set.extend(names.iter().filter_map(|name| nodes.named(name)));
        return Ok(set);
    };
    let matching = nodes.matching(&selector_syntax::parse(text)?);
    if !matching.is_clear() {
        return Ok(matching);
    }
    if text.contains(['=', '(', '!', '<', '>']) {
        bail!("no node matches {}", quoted(text));
    }
    Err(no_such_node(nodes, stranger))
}
