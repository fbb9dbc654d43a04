//! `berth audit`: how the workloads that already run stand.

mod report;

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::cli::exit::Exit;
use crate::cli::settings;
use crate::cli::source::{self, NamespaceArgs, Source};
use crate::cli::{parallel, terminal, what_if};
use crate::decision::Context;
use crate::model::kind::Kind;
use crate::model::object::Key;
use crate::model::workload::stored::StoredWorkload;
use crate::policy::NamespacePolicy;
use crate::scenario::audit::audit;
use crate::scenario::displaced::{Rescheduled, reschedule};
use crate::text::{counted, quoted};
use report::Audited;

pub const EXAMPLES: &str = "\
Examples:
  berth audit -A
  berth audit -n shop deployment/web
  berth audit -A --without-nodes worker-3
  berth audit -A --without-nodes zone=east --with-nodes 2:worker-1
  berth audit -n shop --annotate shop:node-selector=pool=web -o json";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this workload, as NAME or KIND/NAME
    #[arg(value_name = "WORKLOAD", value_parser = Wanted::parse)]
    wanted: Option<Wanted>,

    #[command(flatten)]
    scope: NamespaceArgs,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// In text, list sound workloads too; for a named one, show every node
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
}

#[derive(Clone, Debug)]
struct Wanted {
    kind: Option<Kind>,
    name: String,
}

impl Wanted {
    fn parse(text: &str) -> Result<Wanted, String> {
        let Some((typed, name)) = text.split_once('/') else { return Ok(Wanted { kind: None, name: text.into() }) };
        // kubectl's spellings: deploy, deployments, deployment.apps.
        let word = typed.split('.').next().unwrap_or_default().to_ascii_lowercase();
        let is_meant = |kind: &Kind| {
            word == kind.shape().short_name || word == kind.plural() || word.eq_ignore_ascii_case(kind.name())
        };
        match Kind::workloads().find(is_meant) {
            Some(kind) => Ok(Wanted { kind: Some(kind), name: name.into() }),
            None => Err(format!("{} is not deployment, statefulset, daemonset, job or cronjob", quoted(typed))),
        }
    }

    fn pick<'a>(&self, all: Vec<&'a StoredWorkload>) -> Result<Vec<&'a StoredWorkload>> {
        let of_kind = all.into_iter().filter(|stored| self.kind.is_none_or(|kind| kind == stored.kind));
        let named: Vec<_> = of_kind.map(|stored| Ok((stored.open()?.meta.name, stored))).collect::<Result<_>>()?;
        let found: Vec<_> = named.iter().filter(|(name, _)| *name == self.name).map(|(_, stored)| *stored).collect();
        if found.is_empty() {
            let what = self.kind.map_or("workload", Kind::name);
            bail!(settings::no_such(what, &self.name, named.iter().map(|(name, _)| name.as_str())));
        }
        Ok(found)
    }
}

pub fn run(args: &Args) -> Result<Exit> {
    let settings = args.settings.settings()?;
    let source = Source::open(&args.source, &settings)?;
    let namespace = args.scope.namespace(&source);
    // The pods that lose their node compete for room across namespaces.
    let needed = if args.what_if.removes_nodes() { None } else { namespace.clone().map(|name| BTreeSet::from([name])) };
    // The process ends with the report, and taking a large cluster apart is slow.
    let builder = Box::leak(Box::new(source.load(needed.as_ref())?));
    let before = builder.freeze();
    namespace.iter().try_for_each(|name| settings::require_namespace(name, &before))?;
    if args.source.snapshot.is_some() && before.catalog.workloads(None).next().is_none() {
        bail!("this snapshot has no workloads to audit; `berth snapshot` saves them");
    }
    let (changed, displaced) = args.what_if.apply(before, &settings)?;
    let Rescheduled { cluster, lost, ownerless, has_new_nodes, is_cut_short } =
        reschedule(displaced, changed, &settings)?;
    if ownerless > 0 {
        terminal::note(&format!(
            "not replaced, for lack of a workload that Berth knows: {}",
            counted(ownerless, "pod")
        ));
    }
    if has_new_nodes {
        terminal::note("autoscalers are taken to add nodes for some of the pods");
    }
    if is_cut_short {
        terminal::note("the pods had not come to rest when Berth stopped moving them, so more of them may find room");
    }

    let mut chosen: Vec<&StoredWorkload> = cluster.catalog.workloads(namespace.as_deref()).collect();
    let place = namespace.as_ref().map_or("any namespace".into(), |name| format!("namespace {name}"));
    if let Some(wanted) = &args.wanted {
        chosen = wanted.pick(chosen).map_err(|error| error.context(format!("in {place}")))?;
    } else if chosen.is_empty() {
        terminal::note(&format!("no workloads in {place}"));
    }
    let audit_one = |stored: &StoredWorkload| {
        let workload = stored.open()?;
        let namespace_policy = NamespacePolicy::named(&workload.meta.namespace, &cluster, &settings);
        let audit = audit(&workload, &Context::new(&namespace_policy, Some(&cluster), &settings));
        let displaced = lost.get(&Key::of(&workload)).copied().unwrap_or(0);
        anyhow::Ok(Audited::new(&workload, audit, displaced))
    };
    let mut all = Vec::with_capacity(chosen.len());
    parallel::map_in_order(chosen.into_iter(), audit_one, |audited| audited.map(|audited| all.push(audited)))?;

    let exit = Exit::trouble_if(all.iter().any(Audited::is_trouble));
    match args.output {
        Format::Json => report::print_json(&all)?,
        Format::Text => report::text(all, args.wanted.is_some(), args.verbose, &cluster, &settings).print()?,
    }
    Ok(exit)
}
