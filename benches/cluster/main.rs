//! Berth beside its peers, on a real control plane that this program loads. Run it with `scripts/bench`.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that goes wrong stops")]

mod constant_webhook;
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod http;
#[path = "../../tests/objects/mod.rs"]
mod objects;
mod plane;
mod report;
mod rows;
mod server;
mod stand_in;
mod timing;
#[path = "../world/mod.rs"]
mod world;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use clap::{Parser, ValueEnum};
use tempfile::TempDir;

use harness::ControlPlane;
use plane::Plane;
use report::Report;
use rows::Group;
use server::Server;
use world::World;

const PODS_PER_NODE: usize = World::FULL_SIZE.pods / World::FULL_SIZE.nodes;

/// Measures Berth against kube-scheduler, the API server and jq
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Args {
    /// The cluster's size; each node runs 30 pods
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(500..))]
    nodes: u16,

    /// Measure only these groups of rows, separated by commas
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    only: Vec<Group>,

    /// Measure nothing: load the control plane, and keep it this long for runs with --attach
    #[arg(long, value_name = "MINUTES", conflicts_with = "only", value_parser = clap::value_parser!(u64).range(1..=480))]
    hold: Option<u64>,

    /// Load minutes sooner, at the price of slower lists, which spoil the live and start-up rows
    #[arg(long, conflicts_with = "attach")]
    quick_load: bool,

    /// Use the control plane that --hold keeps
    #[arg(long, value_name = "FILE", conflicts_with_all = ["nodes", "hold"])]
    attach: Option<PathBuf>,

    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

/// What the rows share. The costly parts start when a row first asks for them.
struct Bench {
    world: World,
    quick_load: bool,
    report: Report,
    folder: TempDir,
    live: OnceCell<Server>,
    plane: OnceCell<(Plane, Option<ControlPlane>)>,
}

impl Bench {
    fn plane(&self) -> &Plane {
        let start = || {
            let (plane, processes) = Plane::start(self.world, self.quick_load);
            (plane, Some(processes))
        };
        &self.plane.get_or_init(start).0
    }

    /// The Berth that watches the real API server.
    fn live(&self) -> &Server {
        self.live.get_or_init(|| Server::start(&self.plane().kubeconfig))
    }
}

fn main() {
    let args = Args::parse();
    if !args.bench {
        return;
    }
    let attached: Option<Plane> = args.attach.map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap());
    let nodes = usize::from(args.nodes);
    let world = attached.as_ref().map_or(World::typical(nodes, nodes * PODS_PER_NODE), |plane| plane.world);
    if let Some(minutes) = args.hold {
        return hold(world, args.quick_load, minutes);
    }
    let bench = Bench {
        world,
        quick_load: args.quick_load,
        report: Report::default(),
        folder: TempDir::with_prefix("berth-bench-").unwrap(),
        live: OnceCell::new(),
        plane: attached.map_or_else(OnceCell::new, |plane| (plane, None).into()),
    };
    for group in Group::value_variants().iter().filter(|group| args.only.is_empty() || args.only.contains(group)) {
        group.measure(&bench);
    }
    let cores = thread::available_parallelism().unwrap();
    println!("\n{} nodes, {} pods, {} Deployments; {cores} cores.", world.nodes, world.pods, world.deployments());
    if world.nodes != World::FULL_SIZE.nodes {
        println!("The goals are set for {} nodes.", World::FULL_SIZE.nodes);
    }
    println!("\n{}", bench.report);
}

fn hold(world: World, quick_load: bool, minutes: u64) {
    let (plane, processes) = Plane::start(world, quick_load);
    let file = processes.write("bench.json", &serde_json::to_string(&plane).unwrap());
    println!("scripts/bench --attach {}", file.display());
    println!("export KUBECONFIG={}", plane.kubeconfig.display());
    println!("It ends in {minutes} minutes, or with: kill {}", std::process::id());
    thread::sleep(Duration::from_secs(minutes * 60));
}
