//! `berth audit`: how the workloads that already run stand.

mod displaced;
mod report;

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::cli::judging;
use crate::cli::source::{self, Scope, Source};
use crate::cli::{Outcome, parallel, render, terminal, what_if};
use crate::decision::{self, Detail, Origin, Request};
use crate::model::kind::Kind;
use crate::model::workload::Workload;
use crate::model::workload::stored::StoredWorkload;
use crate::policy::NamespacePolicy;
use crate::policy::Settings;
use crate::snapshot::Snapshot;
use crate::text::quoted;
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
    scope: Scope,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// In text, list sound workloads too; for a named one, show every node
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
        let mut kinds = Kind::WORKLOADS.iter().zip(["deploy", "sts", "ds", "job", "cj"]);
        match kinds
            .find(|(kind, short)| word == *short || word == kind.plural() || word.eq_ignore_ascii_case(kind.name()))
        {
            Some((kind, _)) => Ok(Wanted { kind: Some(*kind), name: name.into() }),
            None => Err(format!("{} is not deployment, statefulset, daemonset, job or cronjob", quoted(typed))),
        }
    }

    fn pick<'a>(&self, all: Vec<&'a StoredWorkload>) -> Result<Vec<&'a StoredWorkload>> {
        let of_kind = all.into_iter().filter(|stored| self.kind.is_none_or(|kind| kind == stored.kind));
        let named: Vec<_> = of_kind.map(|stored| Ok((stored.open()?.meta.name, stored))).collect::<Result<_>>()?;
        let found: Vec<_> = named.iter().filter(|(name, _)| *name == self.name).map(|(_, stored)| *stored).collect();
        if found.is_empty() {
            let what = self.kind.map_or("workload", Kind::name);
            bail!(judging::no_such(what, &self.name, named.iter().map(|(name, _)| name.as_str())));
        }
        Ok(found)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let settings = args.judging.settings()?;
    let source = Source::open(&args.source, &settings)?;
    let namespace = args.scope.namespace(&source);
    // The pods that lose their node compete for room across namespaces.
    let needed = namespace.clone().filter(|_| !args.what_if.removes_nodes()).map(|name| BTreeSet::from([name]));
    // The process ends with the report, and taking a large cluster apart is slow.
    let builder = Box::leak(Box::new(source.load(needed.as_ref())?));
    let before = builder.freeze();
    namespace.iter().try_for_each(|name| judging::require_namespace(name, &before))?;
    if args.source.snapshot.is_some() && before.catalog.workloads(None).next().is_none() {
        bail!("this snapshot has no workloads to audit; `berth snapshot` saves them");
    }
    let displaced = args.what_if.apply(builder, &settings)?;
    let moved = displaced::find_room(displaced, builder, &settings)?;
    let cluster = builder.freeze();

    let mut chosen: Vec<&StoredWorkload> = cluster.catalog.workloads(namespace.as_deref()).collect();
    let place = namespace.as_ref().map_or("any namespace".into(), |name| format!("namespace {name}"));
    if let Some(wanted) = &args.wanted {
        chosen = wanted.pick(chosen).map_err(|error| error.context(format!("in {place}")))?;
    } else if chosen.is_empty() {
        terminal::note(&format!("no workloads in {place}"));
    }
    let audit_one = |stored: &StoredWorkload| {
        let workload = stored.open()?;
        let home = NamespacePolicy::named(&workload.meta.namespace, &cluster, &settings);
        let audit = decision::audit(&workload, &decision::Context::new(&home, &cluster, &settings));
        let displaced = moved.get(&render::title(&workload)).copied().unwrap_or(0);
        anyhow::Ok(Audited::new(&workload, audit, displaced))
    };
    let mut all = Vec::with_capacity(chosen.len());
    parallel::map_in_order(chosen.into_iter(), audit_one, |audited| audited.map(|audited| all.push(audited)))?;

    let outcome = Outcome::trouble_if(all.iter().any(Audited::is_trouble));
    match args.output {
        Format::Json => report::print_json(&all)?,
        Format::Text => report::text(all, args.wanted.is_some(), args.verbose, &cluster, &settings).print()?,
    }
    Ok(outcome)
}

/// Where a running workload's replicas are, and where the missing ones would go.
fn detail(workload: &Workload, cluster: &Snapshot, settings: &Settings) -> Option<Detail> {
    let home = NamespacePolicy::named(&workload.meta.namespace, cluster, settings);
    let request = Request { workload, stored: Some(workload), origin: Origin::Running };
    let as_it_is = decision::Decision {
        rules: workload.rules.clone(),
        strategy: workload.strategy().clone(),
        ..Default::default()
    };
    decision::detail(&request, &decision::Context::new(&home, cluster, settings), &as_it_is)
}
