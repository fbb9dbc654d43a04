//! `berth check`: the webhook's decision for manifests.

mod report;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::cli::exit::Exit;
use crate::cli::manifests::Manifest;
use crate::cli::source::{self, Source};
use crate::cli::{input, manifests, render, settings, terminal, what_if};
use crate::model::Text;
use crate::model::kind::Kind;
use crate::model::namespace::Namespace;
use crate::model::object::Object;
use crate::policy::Settings;
use crate::scenario::what_if::with_namespace;
use crate::scenario::{apply, sequence};
use crate::snapshot::Snapshot;
use report::Checked;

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
    settings: settings::Args,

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

pub fn run(args: &Args) -> Result<Exit> {
    if args.files.iter().chain(&args.source.snapshot).filter(|path| input::is_dash(path)).count() > 1 {
        bail!("standard input can be read only once");
    }
    let settings = args.settings.settings()?;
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

    // The process ends with the report, and taking a large cluster apart is slow.
    let loaded = Box::leak(Box::new(source.load(Some(&listed))?)).freeze();
    let mut objects = Vec::new();
    for Manifest { kind, object, .. } in manifests.iter().filter(|manifest| manifest.workload.is_none()) {
        if let Some(kind) = kind {
            objects.push((Object::decode(*kind, &object.to_string(), &fallback, loaded.version)?, object));
        }
    }
    let (mut cluster, reviews) = apply::apply(objects, &loaded, &settings);
    for name in &namespaces {
        if cluster.catalog.get::<Namespace>("", name).is_none() {
            terminal::note(&format!("there is no namespace {name} yet, so it is taken to have no annotations"));
            cluster = with_namespace(&cluster, Namespace::named(name));
        }
    }
    let (cluster, _) = args.what_if.apply(cluster, &settings)?;
    let report = report::Report { namespaces: reviews, workloads: check_all(&manifests, &cluster, &settings)? };

    match args.output {
        Format::Text => report.text(&cluster.nodes, args.verbose).print()?,
        Format::Json => report.print_json()?,
        Format::Yaml => report.print_yaml(&manifests)?,
        Format::Diff => report.print_diff(&manifests)?,
    }
    Ok(Exit::trouble_if(report.has_trouble()))
}

fn check_all(manifests: &[Manifest], cluster: &Snapshot, settings: &Settings) -> Result<Vec<Checked>> {
    let numbered = manifests.iter().enumerate().filter_map(|(at, manifest)| Some((at, manifest.workload.as_ref()?)));
    let (positions, workloads): (Vec<usize>, Vec<_>) = numbered.unzip();
    let mut all = Vec::new();
    for (position, turn) in positions.into_iter().zip(sequence::apply(&workloads, cluster, settings)?) {
        if !turn.is_update && turn.decision.assessment.is_rollout {
            let (title, kind) = (render::title(&turn.workload), turn.workload.kind);
            terminal::note(&format!(
                "the cluster has the pods of {title} but not the {kind} itself, so its template is taken to be new"
            ));
        }
        let mut mutated = manifests[position].object.clone();
        json_patch::patch(&mut mutated, &turn.decision.patch)?;
        all.push(Checked { position, turn, mutated });
    }
    Ok(all)
}
