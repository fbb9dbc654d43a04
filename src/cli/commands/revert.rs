//! `berth revert`: lists the workloads that carry Berth's changes, and with `--yes` takes those out.

mod write;

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::cli::exit::Exit;
use crate::cli::render;
use crate::cli::settings;
use crate::cli::source::{Connection, NamespaceArgs, Source};
use crate::cli::terminal::{self, BAD, DIM, DOUBTFUL, GOOD, PLAIN, Page, paint};
use crate::decision::{self, Decision, Origin, Request};
use crate::json;
use crate::model::Text;
use crate::model::applied::{Applied, marks};
use crate::model::kind::Kind;
use crate::model::meta::{APPLIED, REPAIR_REQUESTED, RESTARTED_AT};
use crate::model::object::Object;
use crate::model::workload::Workload;
use crate::policy::NamespacePolicy;
use crate::policy::{MODE, Mode, Policy, Settings};
use crate::scenario::repair;
use crate::simulate::Rollout;
use crate::snapshot::{Builder, Snapshot};
use crate::text::counted;

pub const EXAMPLES: &str = "\
Examples:
  berth revert -A
  berth revert -n shop --yes
  berth revert -A --yes --force";

const FIELD_MANAGER: &str = "berth-revert";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: NamespaceArgs,

    /// Set the workloads' namespaces to berth.dev/mode=off, and restart them without Berth's changes
    #[arg(long)]
    yes: bool,

    /// Revert also the workloads whose rollout would stall
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    settings: settings::Args,

    #[command(flatten)]
    connection: Connection,
}

/// How to take Berth's changes out of one workload.
struct Reversion {
    workload: Workload,
    decision: Decision,
    stored: Value,
    /// With only a new restart stamp, which is enough for a running webhook to take its changes out.
    restarted: Value,
    reverted: Value,
}

pub fn run(args: &Args) -> Result<Exit> {
    let settings = args.settings.settings()?;
    let live = args.connection.open()?;
    let source = Source::of_live(live.clone(), None, &settings)?;
    let namespace = args.scope.namespace(&source);
    let Found { cluster, marked, forbidden } =
        read(source, namespace.clone().map(|name| BTreeSet::from([name])).as_ref())?;
    namespace.iter().try_for_each(|name| settings::require_namespace(name, &cluster))?;

    let now = Timestamp::now();
    let mut reversions = Vec::new();
    for (kind, text) in marked {
        reversions.extend(Reversion::of(kind, &text, now, &cluster, &settings)?);
    }
    reversions.sort_by_cached_key(|reversion| {
        (reversion.workload.meta.namespace.clone(), render::title(&reversion.workload))
    });
    let mut page = Page::default();
    reversions.iter().for_each(|reversion| reversion.describe(&mut page));
    page.blank();
    let is_spared =
        |reversion: &&Reversion| reversion.is_possible() && reversion.rollout() == Rollout::Stalls && !args.force;
    let spared = reversions.iter().filter(is_spared).count();
    let due: Vec<&Reversion> =
        reversions.iter().filter(|reversion| reversion.is_possible() && !is_spared(reversion)).collect();
    if reversions.is_empty() && forbidden.is_empty() {
        page.line("No workload carries Berth's changes.");
    } else if !reversions.is_empty() && !args.yes {
        let restarts = counted(due.len(), "workload");
        page.hanging(
            "",
            &format!("Nothing was changed. --yes sets their namespaces to {MODE}=off and reverts {restarts}."),
        );
    }
    if spared > 0 {
        page.hanging("", &format!("{} would stall, and only --force reverts those.", counted(spared, "rollout")));
    }
    if !forbidden.is_empty() {
        let kinds: Vec<&str> = forbidden.iter().map(|kind| kind.plural()).collect();
        page.hanging("", &format!("You may not list {}, so any changes to those remain.", kinds.join(", ")));
    }
    page.print()?;
    // A Job ends by itself, and no apply can restart it.
    let is_left = |reversion: &Reversion| {
        !reversion.is_possible() && reversion.workload.kind != Kind::Job || reversion.doubt().is_some()
    };
    let changes_remain = spared > 0 || !forbidden.is_empty() || reversions.iter().any(is_left);
    if !args.yes {
        return Ok(Exit::trouble_if(changes_remain));
    }

    let namespaces: BTreeSet<&str> =
        reversions.iter().map(|reversion| reversion.workload.meta.namespace.as_str()).collect();
    for name in namespaces {
        live.runtime.block_on(write::switch_off(&live.client, name))?;
        say(&format!("Namespace {name}: {MODE}=off"))?;
    }
    let mut failed = 0;
    for reversion in due {
        let title = render::title(&reversion.workload);
        match live.runtime.block_on(write::revert(&live.client, reversion)) {
            Ok(()) => say(&format!("{title}: reverted"))?,
            Err(error) => {
                failed += 1;
                terminal::error(&format!("{title}: {error:#}"));
            }
        }
    }
    anyhow::ensure!(failed == 0, "{} could not be reverted; it is safe to run this again", counted(failed, "workload"));
    Ok(Exit::trouble_if(changes_remain))
}

fn say(text: &str) -> Result<()> {
    let mut page = Page::default();
    page.line(&paint(PLAIN, text));
    Ok(page.print()?)
}

struct Found {
    cluster: Snapshot,
    /// The whole text of each workload that may carry changes.
    marked: Vec<(Kind, String)>,
    /// The kinds of workload that could not be listed.
    forbidden: BTreeSet<Kind>,
}

fn read(source: Source, namespaces: Option<&BTreeSet<Text>>) -> Result<Found> {
    let version = source.version;
    let (mut builder, mut marked) = (Builder::new(version), Vec::new());
    let decode = |kind: Kind, text: &str| {
        let whole = (kind.is_workload() && text.contains("berth")).then(|| (kind, text.to_string()));
        Ok((Object::decode(kind, text, "", version)?, whole))
    };
    let coverage = source.read(namespaces, decode, |(object, whole)| {
        if object.record.is_some() {
            marked.extend(whole);
        }
        builder.apply(object);
        Ok(())
    })?;
    coverage.into_iter().for_each(|(kind, coverage)| builder.set_coverage(kind, coverage));
    let cluster = builder.freeze();
    let forbidden = Kind::workloads().filter(|kind| cluster.catalog.is_unreadable(*kind)).collect();
    Ok(Found { cluster, marked, forbidden })
}

fn carries_changes(workload: &Workload) -> bool {
    workload.meta.annotation(APPLIED).is_some() || marks::any(&workload.rules)
}

impl Reversion {
    fn of(
        kind: Kind,
        text: &str,
        now: Timestamp,
        cluster: &Snapshot,
        settings: &Settings,
    ) -> Result<Option<Reversion>> {
        let workload = Workload::decode(kind, text)?;
        // A CronJob's Jobs go by themselves.
        if !carries_changes(&workload) || kind == Kind::Job && workload.meta.controller().is_some() {
            return Ok(None);
        }
        // With the stamp of a restart in this very second, the template would count as the same one.
        let mut stamp = repair::stamp(now);
        if workload.restarted_at() == Some(&stamp) {
            stamp = repair::stamp(now + SignedDuration::from_secs(1));
        }
        let stamp = stamp.as_str();
        let namespace_policy = NamespacePolicy {
            policy: Some(Policy { mode: Mode::Off, ..Policy::default() }),
            ..NamespacePolicy::named(&workload.meta.namespace, cluster, settings)
        };
        let origin = Origin::Admission { field_manager: FIELD_MANAGER };
        let request = Request { workload: &workload.restarted(stamp), stored: Some(&workload), origin };
        let decision = decision::decide(&request, &decision::Context::new(&namespace_policy, Some(cluster), settings));

        let stored: Value = serde_json::from_str(text)?;
        let mut restarted = stored.clone();
        let stamp_path = [kind.template_path(), &["metadata", "annotations", RESTARTED_AT]].concat();
        json::set(&mut restarted, &stamp_path, Some(stamp.into()));
        json::set(&mut restarted, &["metadata", "annotations", REPAIR_REQUESTED], None);
        let mut reverted = restarted.clone();
        json_patch::patch(&mut reverted, &decision.patch)?;
        Ok(Some(Reversion { workload, decision, stored, restarted, reverted }))
    }

    fn is_possible(&self) -> bool {
        !self.decision.patch.is_empty()
    }

    /// Without a record, what bears no mark cannot be told from the author's.
    fn doubt(&self) -> Option<String> {
        let workload = &self.workload;
        let mut unmarked = Vec::new();
        if !workload.pod.node_selector.is_empty() {
            unmarked.push("nodeSelector");
        }
        if matches!(workload.controls.strategy.rolling_update.max_unavailable, Some(IntOrString::Int(_))) {
            unmarked.push("maxUnavailable");
        }
        if Applied::of(&workload.meta).is_some() || unmarked.is_empty() {
            return None;
        }
        Some(format!("its {APPLIED} cannot be read, so compare its {} with your manifest.", unmarked.join(" and ")))
    }

    fn rollout(&self) -> Rollout {
        if self.workload.kind.is_batch() { Rollout::Completes } else { self.decision.rollout }
    }

    fn describe(&self, page: &mut Page) {
        let (workload, title) = (&self.workload, render::title(&self.workload));
        if !self.is_possible() {
            let why = match (workload.kind, workload.meta.controller()) {
                (Kind::Job, _) => "a Job's template cannot change".into(),
                (_, Some(owner)) => format!("it belongs to its {}", owner.kind),
                _ => format!("its {APPLIED} cannot be read, so edit it by hand"),
            };
            return render::headline(page, (DIM, "stays"), &title, &why);
        }
        if workload.kind.is_batch() {
            return render::headline(page, (GOOD, "completes"), &title, "nothing restarts");
        }
        let verdict = match self.rollout() {
            Rollout::Completes => (GOOD, "completes"),
            Rollout::Stalls => (BAD, "stalls"),
            Rollout::Unknown => (DOUBTFUL, "unknown"),
        };
        render::headline(page, verdict, &title, &render::tally(workload.kind, &self.decision.assessment));
        let warnings: Vec<String> = self.doubt().into_iter().chain(self.decision.warnings()).collect();
        render::messages(page, None, &warnings);
    }
}
