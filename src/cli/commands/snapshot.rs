//! `berth snapshot`: what the evaluator reads of a cluster, as a plain List with one object a line.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::cli::exit::Exit;
use crate::cli::render::data;
use crate::cli::source::{self, Source};
use crate::cli::{input, settings};
use crate::model::object;
use crate::policy::Settings;

pub const EXAMPLES: &str = "\
Examples:
  berth snapshot -o cluster.json
  berth snapshot --context production | gzip > production.json.gz
  berth snapshot --snapshot kubectl-dump.yaml -o redacted.json";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write to this file, which is replaced only once the snapshot is whole [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The server's configuration file, for its clusterAutoscalerNamespaces
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    source: source::Args,
}

pub fn run(args: &Args) -> Result<Exit> {
    let settings = settings::read(args.config.as_deref())?;
    let source = Source::open(&args.source, &settings)?;
    match args.output.as_deref().filter(|path| !input::is_dash(path)) {
        Some(path) => save(source, &settings, path)?,
        None => write(source, &settings, io::stdout().lock())?,
    }
    Ok(Exit::Fine)
}

fn save(source: Source, settings: &Settings, path: &Path) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    // Renaming would replace a pipe, a device or a link instead of writing through it.
    if path.exists() && !path.is_file() {
        return write(source, settings, File::create(path).with_context(failed)?);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).with_context(failed)?;
    let draft = NamedTempFile::new_in(target.parent().unwrap_or(&target)).with_context(failed)?;
    write(source, settings, draft.as_file())?;
    draft.as_file().sync_all().with_context(failed)?;
    draft.persist(target).map(drop).with_context(failed)
}

fn write(source: Source, settings: &Settings, out: impl Write) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    write!(out, "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}", source.header())?;
    let redact = |kind, text: &str| {
        let object = object::redacted(kind, text)?;
        Ok(object.map(|object| data::escaped_json(object.to_string())))
    };
    let coverage = source.scan(None, redact, |line| {
        if let Some(line) = line {
            write!(out, ",\n{line}")?;
        }
        Ok(())
    })?;
    writeln!(out, ",\n{}\n]}}", source::trailer(&coverage, settings))?;
    Ok(out.flush()?)
}
