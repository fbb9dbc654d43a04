//! Where the cluster comes from: its API server, or a snapshot file.

mod file;
mod live;
mod saved;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tokio::runtime::Runtime;

pub use live::Live;
pub use saved::trailer;

use super::input::Input;
use super::terminal::{self, Progress};
use crate::cluster::{self, ObjectRef};
use crate::json::Invalid;
use crate::model::Text;
use crate::model::kind::{Kind, Reach};
use crate::model::object::Object;
use crate::model::version::Version;
use crate::policy::Settings;
use crate::snapshot::{Builder, Coverage};
use crate::text::quoted;
use file::ClusterFile;
use live::Selection;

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
pub struct NamespaceArgs {
    /// The namespace to look in [default: the context's, or "default"]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<Text>,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl NamespaceArgs {
    /// `None` for all namespaces.
    pub fn namespace(&self, source: &Source) -> Option<Text> {
        if self.all_namespaces {
            return None;
        }
        Some(self.namespace.clone().unwrap_or_else(|| source.default_namespace().into()))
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
    /// A plain dump does not say.
    pub taken_at: Option<Timestamp>,
    settings: Settings,
    backend: Backend,
}

enum Backend {
    File(Box<ClusterFile>),
    Live(Live),
}

impl Source {
    pub fn open(args: &Args, settings: &Settings) -> Result<Source> {
        match &args.snapshot {
            Some(path) => Source::of_file(Input::open(path)?, args.kubernetes_version, settings),
            None => {
                let live = args.connection.open().context("no cluster to read; give --kubeconfig or --snapshot")?;
                Source::of_live(live, args.kubernetes_version, settings)
            }
        }
    }

    pub fn of_live(live: Live, version: Option<Version>, settings: &Settings) -> Result<Source> {
        let version = match version {
            Some(version) => version,
            None => live.runtime.block_on(cluster::version(&live.client))?,
        };
        Ok(Source {
            version,
            taken_at: Some(Timestamp::now()),
            settings: settings.clone(),
            backend: Backend::Live(live),
        })
    }

    pub fn of_file(input: Input, version: Option<Version>, settings: &Settings) -> Result<Source> {
        let file = ClusterFile::open(input)?;
        let header = file.header.as_ref();
        Ok(Source {
            version: version.or(header.map(|header| header.version)).unwrap_or_default(),
            taken_at: header.and_then(|header| header.taken_at),
            settings: settings.clone(),
            backend: Backend::File(file.into()),
        })
    }

    /// The namespace that kubectl would use without `-n`.
    pub fn default_namespace(&self) -> &str {
        match &self.backend {
            Backend::File(_) => "default",
            Backend::Live(live) => live.client.default_namespace(),
        }
    }

    /// The first item of a saved List.
    pub fn header(&self) -> Value {
        saved::header(self.version, self.taken_at)
    }

    /// At least all that bears on the workloads of `namespaces`. `None` is all of them.
    pub fn load(self, namespaces: Option<&BTreeSet<Text>>) -> Result<Builder> {
        let version = self.version;
        let mut builder = Builder::new(version);
        if let Some(time) = self.taken_at {
            builder.set_taken_at(time.as_second());
        }
        let decode = |kind, text: &str| Object::decode(kind, text, "default", version);
        let coverage = self.scan(namespaces, decode, |object| {
            builder.apply(object);
            Ok(())
        })?;
        for (kind, coverage) in coverage {
            builder.set_coverage(kind, coverage);
        }
        Ok(builder)
    }

    /// Hands over what [`Source::load`] would hold, which includes the DaemonSets of other namespaces.
    /// Returns the coverage of every kind.
    pub fn scan<T: Send>(
        self,
        namespaces: Option<&BTreeSet<Text>>,
        decode: impl Fn(Kind, &str) -> Result<T, Invalid> + Sync,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<BTreeMap<Kind, Coverage>> {
        self.read_selection(&Selection { namespaces, reach: Kind::reach }, decode, take)
    }

    /// As [`Source::scan`], for a caller that acts on each workload: DaemonSets too are listed only in `namespaces`.
    pub fn read<T: Send>(
        self,
        namespaces: Option<&BTreeSet<Text>>,
        decode: impl Fn(Kind, &str) -> Result<T, Invalid> + Sync,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<BTreeMap<Kind, Coverage>> {
        let reach = |kind: Kind| if kind.is_workload() { Reach::OwnNamespace } else { kind.reach() };
        self.read_selection(&Selection { namespaces, reach }, decode, take)
    }

    fn read_selection<T: Send>(
        self,
        selection: &Selection<'_>,
        decode: impl Fn(Kind, &str) -> Result<T, Invalid> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<BTreeMap<Kind, Coverage>> {
        let mut progress = Progress::start();
        let mut take = |object| {
            progress.advance();
            take(object)
        };
        match self.backend {
            Backend::File(file) => file.read(&self.settings, decode, take),
            Backend::Live(live) => live.read(selection, &self.settings, |kind, text| match decode(kind, text) {
                Ok(object) => take(object),
                Err(fault) => {
                    let name = ObjectRef::of(text).unwrap_or_default().name;
                    terminal::note(&format!("left out the {kind} {}: {fault}", quoted(&name)));
                    Ok(())
                }
            }),
        }
    }
}

#[cfg(test)]
mod tests;
