//! `berth check`: the webhook's decision for manifests.

mod rehearsal;
mod report;
mod scene;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::cli::source::{self, Source};
use crate::cli::{Outcome, input, judging, manifests, what_if};
use crate::model::Text;
use crate::model::kind::Kind;
use rehearsal::Rehearsal;

pub const EXAMPLES: &str = "\
Examples:
  berth check -f web.yaml
  helm template shop ./chart | berth check -n shop -f -
  berth check -f manifests/ --snapshot cluster.json -o json
  berth check -f web.yaml --without-nodes zone=east
  berth check -f web.yaml --annotate shop:relax=anti-affinity -o diff";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A manifest file, a folder of them, or - for standard input; repeatable
    #[arg(short, long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,

    /// Also read the folders inside a folder
    #[arg(short = 'R', long)]
    recursive: bool,

    /// The namespace of objects that name none [default: the context's, or "default"]
    #[arg(short, long, value_name = "NAME", value_parser = source::namespace_name)]
    namespace: Option<Text>,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// In text, show every node and why it is shut out
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    judging: judging::Args,

    #[command(flatten)]
    source: source::Args,

    #[command(flatten)]
    what_if: what_if::Args,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Diff,
}

pub fn run(args: &Args) -> Result<Outcome> {
    if args.files.iter().chain(&args.source.snapshot).filter(|path| input::is_dash(path)).count() > 1 {
        bail!("standard input can be read only once");
    }
    let settings = args.judging.settings()?;
    // Only YAML output gives the whole input back.
    let kinds = if matches!(args.output, Format::Yaml) { input::Kinds::All } else { input::Kinds::Known };
    let mut manifests = manifests::read(&args.files, args.recursive, kinds)?;
    let source = Source::open(&args.source, &settings)?;
    let fallback = args.namespace.clone().unwrap_or_else(|| source.default_namespace().into());
    let mut namespaces = BTreeSet::new();
    for workload in manifests.iter_mut().filter_map(|manifest| manifest.workload.as_mut()) {
        if workload.meta.namespace.is_empty() {
            workload.meta.namespace = fallback.clone();
        }
        namespaces.insert(workload.meta.namespace.clone());
    }
    // A Namespace's review previews its workloads.
    let reviewed = manifests.iter().filter(|manifest| manifest.kind == Some(Kind::Namespace));
    let names =
        reviewed.filter_map(|manifest| source::namespace_name(manifest.object["metadata"]["name"].as_str()?).ok());
    let listed = names.chain(namespaces.clone()).collect();

    let mut rehearsal = Rehearsal { builder: source.load(Some(&listed))?, settings: &settings };
    let reviews = rehearsal.set_the_scene(&manifests, &fallback, &namespaces)?;
    args.what_if.apply(&mut rehearsal.builder, &settings)?;
    let report = report::Report { namespaces: reviews, workloads: rehearsal.judge_all(&manifests)? };
    let nodes = rehearsal.builder.freeze().nodes;
    // The process is about to end, and taking a large cluster apart is slow.
    std::mem::forget(rehearsal);

    match args.output {
        Format::Text => report.text(&nodes, args.verbose).print()?,
        Format::Json => report.print_json()?,
        Format::Yaml => report.print_yaml(&manifests)?,
        Format::Diff => report.print_diff(&manifests)?,
    }
    Ok(Outcome::trouble_if(report.has_trouble()))
}
