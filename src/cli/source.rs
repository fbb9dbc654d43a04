//! Where the cluster comes from: its API server, or a snapshot file.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::input::{Entry, Fault, Input};
use super::terminal::{self, Progress};
use crate::cluster::{self, Client, Listing};
use crate::json::Invalid;
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::model::version::Version;
use crate::snapshot::Builder;
use crate::text::quoted;

/// The ConfigMap that opens a saved List. As an item it survives tools that reorder or convert the file.
const HEADER: &str = "berth-snapshot";
const FORMAT: &str = "1";
/// Beyond this, one list of each kind is quicker than one for each namespace.
const MOST_NAMESPACES_LISTED: usize = 8;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "connection")]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Clone, Debug, clap::Args)]
#[group(id = "source")]
#[command(next_help_heading = "Cluster")]
pub struct Args {
    /// Read the cluster from this file instead of its API server; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context"])]
    pub snapshot: Option<PathBuf>,

    #[command(flatten)]
    connection: Connection,

    /// Follow this release's scheduler, such as 1.34 [default: the cluster's or the snapshot's, else 1.34]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<Version>,
}

/// An API server, and the runtime that its client lives on.
#[derive(Clone)]
pub struct Live {
    pub runtime: Arc<Runtime>,
    pub client: Client,
}

impl Connection {
    pub fn open(&self) -> Result<Live> {
        let runtime = Arc::new(Runtime::new()?);
        let client = runtime.block_on(cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref()))?;
        Ok(Live { runtime, client })
    }
}

/// kubectl's `-n` and `-A`.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "scope")]
pub struct Scope {
    /// The namespace to look in [default: the context's, or "default"]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<Text>,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl Scope {
    /// `None` for all namespaces.
    pub fn namespace(&self, source: &Source) -> Option<Text> {
        (!self.all_namespaces).then(|| self.namespace.clone().unwrap_or_else(|| source.default_namespace().into()))
    }
}

/// A namespace's name goes into request paths.
pub fn namespace_name(text: &str) -> Result<Text, &'static str> {
    if crate::model::labels::is_namespace_name(text) {
        Ok(text.into())
    } else {
        Err("a namespace's name has at most 63 lower-case letters, digits and hyphens")
    }
}

pub struct Source {
    pub version: Version,
    origin: Origin,
}

enum Origin {
    File(Box<Input>),
    Live(Live),
}

impl Source {
    pub fn open(args: &Args) -> Result<Source> {
        match &args.snapshot {
            Some(path) => Source::of_file(Input::open(path)?, args.kubernetes_version),
            None => {
                let live = args.connection.open().context("no cluster to read; give --kubeconfig or --snapshot")?;
                Source::of_live(live, args.kubernetes_version)
            }
        }
    }

    pub fn of_live(live: Live, version: Option<Version>) -> Result<Source> {
        let version = version.map_or_else(|| live.runtime.block_on(cluster::version(&live.client)), Ok)?;
        Ok(Source { version, origin: Origin::Live(live) })
    }

    pub fn of_file(mut input: Input, version: Option<Version>) -> Result<Source> {
        let saved = input.peek(|first| saved_version(first).map_err(|fault| first.locate(&fault))).transpose();
        let saved = saved.map_err(|fault| fault.in_file(input.path()))?.flatten();
        Ok(Source { version: version.or(saved).unwrap_or_default(), origin: Origin::File(input.into()) })
    }

    /// The namespace that kubectl would use without `-n`.
    pub fn default_namespace(&self) -> &str {
        match &self.origin {
            Origin::File(_) => "default",
            Origin::Live(live) => live.client.default_namespace(),
        }
    }

    /// The first item of a saved List.
    pub fn header(&self) -> Value {
        let data = json!({"format": FORMAT, "kubernetesVersion": self.version.to_string()});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": HEADER}, "data": data})
    }

    /// Every node and pod, and of the other kinds at least what `namespaces` have. `None` is all of them.
    pub fn load(self, namespaces: Option<&BTreeSet<Text>>) -> Result<Builder> {
        let version = self.version;
        let mut builder = Builder::new(version);
        self.read(
            namespaces,
            |kind, text| Object::decode(kind, text, "default", version),
            |object| {
                builder.apply(object);
                Ok(())
            },
        )?;
        builder.cover_kinds_held();
        Ok(builder)
    }

    /// Returns the kinds that the caller may not list.
    pub fn read<T: Send>(
        self,
        namespaces: Option<&BTreeSet<Text>>,
        decode: impl Fn(Kind, &str) -> Result<T, Invalid> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<BTreeSet<Kind>> {
        let mut progress = Progress::start();
        let mut take = |object| {
            progress.advance();
            take(object)
        };
        match self.origin {
            Origin::File(input) => read_file(*input, decode, take).map(|()| BTreeSet::new()),
            Origin::Live(Live { runtime, client }) => {
                let sink = |kind: Kind, text: &str| match decode(kind, text) {
                    Ok(object) => take(object),
                    Err(fault) => {
                        let meta = &serde_json::from_str::<Value>(text).unwrap_or_default()["metadata"];
                        terminal::note(&format!("left out the {kind} {}: {fault}", meta["name"]));
                        Ok(())
                    }
                };
                let forbidden = runtime.block_on(cluster::fetch(&client, listings(namespaces), sink))?;
                report_forbidden(&forbidden)?;
                Ok(forbidden.iter().map(|listing| listing.kind).collect())
            }
        }
    }
}

fn saved_version(first: &Entry<'_>) -> Result<Option<Version>, Invalid> {
    if first.types.kind != "ConfigMap" {
        return Ok(None);
    }
    let object: Value = serde_json::from_str(&first.json).unwrap_or_default();
    if object["metadata"]["name"] != HEADER {
        return Ok(None);
    }
    let field = |key: &str| object["data"][key].as_str().map_or_else(|| object["data"][key].to_string(), String::from);
    if field("format") != FORMAT {
        let problem =
            format!("this Berth reads format {FORMAT}, not {}; take a new snapshot", quoted(&field("format")));
        return Err(Invalid::new("data.format", problem));
    }
    let version = field("kubernetesVersion").parse::<Version>();
    version.map(Some).map_err(|error| Invalid::new("data.kubernetesVersion", error.to_string()))
}

fn read_file<T: Send>(
    input: Input,
    decode: impl Fn(Kind, &str) -> Result<T, Invalid> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let (path, mut has_nodes) = (input.path().to_owned(), false);
    input.read(
        |entry| entry.kind().map(|kind| Ok((kind, decode(kind, &entry.json)?))).transpose(),
        |found| {
            let Some((kind, object)) = found else { return Ok(()) };
            has_nodes |= kind == Kind::Node;
            take(object)
        },
    )?;
    if !has_nodes {
        let advice = "make one with `berth snapshot` or `kubectl get ns,nodes,pods -A -o json`";
        bail!(Fault::of_file(&path, format!("this snapshot has no nodes; {advice}")));
    }
    Ok(())
}

fn listings(namespaces: Option<&BTreeSet<Text>>) -> Vec<Listing> {
    let few = namespaces.filter(|namespaces| namespaces.len() <= MOST_NAMESPACES_LISTED);
    let of_kind = |kind: &Kind| match few {
        // Pods take room and repel others across namespaces.
        Some(few) if kind.is_namespaced() && *kind != Kind::Pod => {
            few.iter().map(|namespace| Listing::within(*kind, namespace)).collect()
        }
        _ => vec![Listing::all(*kind)],
    };
    Kind::ALL.iter().flat_map(of_kind).collect()
}

fn report_forbidden(forbidden: &[Listing]) -> Result<()> {
    let names = forbidden.iter().map(Listing::to_string).collect::<Vec<_>>().join(", ");
    if forbidden.iter().any(|listing| matches!(listing.kind, Kind::Namespace | Kind::Node | Kind::Pod)) {
        bail!("you may not list {names}; ask for that permission, or for a file from `berth snapshot`");
    }
    if !forbidden.is_empty() {
        terminal::note(&format!("you may not list {names}, so the answer is for a cluster without them"));
    }
    Ok(())
}
