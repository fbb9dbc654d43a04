//! Changes to the cluster that exist only for one answer.

use std::str::FromStr;

use anyhow::{Context, Result, bail};

use super::judging;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::meta::PREFIX;
use crate::model::object::{Key, Object};
use crate::model::pod::{Pod, PodId, State};
use crate::model::selector_syntax;
use crate::policy::NamespacePolicy;
use crate::policy::{self, Policy, Settings};
use crate::snapshot::{Builder, NodeIndex, NodeSet, Snapshot};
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
    annotate: Vec<Annotation>,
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
struct Annotation {
    namespace: Text,
    key: Text,
    value: Option<String>,
}

impl FromStr for Annotation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Annotation, Self::Err> {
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
        Ok(Annotation { namespace: namespace.into(), key, value })
    }
}

impl Args {
    pub fn removes_nodes(&self) -> bool {
        !self.without_nodes.is_empty()
    }

    /// Returns the pods that lost their node.
    pub fn apply(&self, builder: &mut Builder, settings: &Settings) -> Result<Vec<Pod>> {
        for annotation in &self.annotate {
            annotation.apply(builder, settings)?;
        }
        let before = builder.freeze();
        for (batch, twins) in self.with_nodes.iter().enumerate() {
            twins.add(batch, builder, &before)?;
        }
        let mut gone = before.nodes.none();
        for text in &self.without_nodes {
            gone.union_with(&chosen(&before.nodes, text).context("--without-nodes")?);
        }
        Ok(if gone.is_clear() { Vec::new() } else { remove(&gone, builder, &before) })
    }
}

impl Annotation {
    fn apply(&self, builder: &mut Builder, settings: &Settings) -> Result<()> {
        let cluster = builder.freeze();
        judging::require_namespace(&self.namespace, &cluster).context("--annotate")?;
        let mut namespace = NamespacePolicy::named(&self.namespace, &cluster, settings).namespace;
        match &self.value {
            Some(value) => namespace.annotations.insert(self.key.clone(), value.clone()),
            None => namespace.annotations.remove(&self.key),
        };
        let problems = Policy::of(&namespace, settings).map(|policy| policy.problems).unwrap_or_default();
        if let Some(problem) = problems.iter().find(|problem| problem.key == self.key) {
            bail!("--annotate: {problem}");
        }
        builder.apply(namespace.into());
        Ok(())
    }
}

impl Twins {
    fn add(&self, batch: usize, builder: &mut Builder, before: &Snapshot) -> Result<()> {
        let model = before.nodes.named(&self.like);
        let model = model.ok_or_else(|| no_such_node(&before.nodes, &self.like).context("--with-nodes"))?;
        let daemons = before.daemons_on(model);
        for number in 1..=self.count {
            // No real node has a `+` in its name.
            let name = format!("{}{}{number}", self.like, "+".repeat(batch + 1));
            builder.apply(Object::from(before.nodes[model].twin(&name)));
            for (at, class) in daemons.iter().enumerate() {
                let id = PodId::of(&class.namespace, &format!("{name}/{at}"));
                builder.set_pod(Pod { id, class: class.clone(), node: name.as_str().into(), state: State::Ready });
            }
        }
        Ok(())
    }
}

fn no_such_node(nodes: &NodeIndex, name: &str) -> anyhow::Error {
    judging::no_such("node", name, nodes.iter().map(|node| node.name.as_str()))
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

fn remove(gone: &NodeSet, builder: &mut Builder, before: &Snapshot) -> Vec<Pod> {
    let mut displaced = Vec::new();
    for cohort in before.pods.cohorts() {
        for member in &cohort.members {
            if let Some(node) = before.node_of(member).filter(|node| gone.contains(*node)) {
                builder.remove_pod(member.id);
                let node = before.nodes[node].name.clone();
                displaced.push(Pod { id: member.id, class: cohort.class.clone(), node, state: member.state });
            }
        }
    }
    gone.ones().for_each(|node| builder.remove(Key::new(Kind::Node, "", &before.nodes[node].name)));
    displaced
}
