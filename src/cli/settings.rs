//! What every command needs to call the decision function: the settings, and a namespace with its policy.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::input::{self, Fault};
use crate::model::namespace::Namespace;
use crate::policy::Settings;
use crate::snapshot::Snapshot;
use crate::text::{nearest, quoted};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "settings")]
pub struct Args {
    /// The server's configuration file, for what it says of autoscalers and tolerations
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Args {
    pub fn settings(&self) -> Result<Settings> {
        read(self.config.as_deref())
    }
}

pub fn read(path: Option<&Path>) -> Result<Settings> {
    let Some(path) = path else { return Ok(Settings::default()) };
    Ok(Settings::parse(&input::text(path)?).map_err(|fault| Fault::of_file(path, fault))?)
}

/// Fails unless the cluster has a namespace of this name, or a workload in one.
pub fn require_namespace(name: &str, cluster: &Snapshot) -> Result<()> {
    let catalog = &cluster.catalog;
    if catalog.get::<Namespace>("", name).is_some() || catalog.workloads(Some(name)).next().is_some() {
        return Ok(());
    }
    Err(no_such("namespace", name, catalog.within::<Namespace>("").map(|known| known.name.as_str())))
}

pub fn no_such<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> anyhow::Error {
    let advice = nearest(name, known).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
    anyhow!("there is no {what} {}{advice}", quoted(name))
}
