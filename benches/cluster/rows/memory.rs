//! The server's start-up time and peak resident memory.

use crate::plane::served_listings;
use crate::report::{Figure, Goal};
use crate::server::Server;
use crate::stand_in::StandIn;
use crate::timing::{peak_memory, wait_until};
use crate::world::reviews::Case;
use crate::world::{Flavour, World};
use crate::{Bench, PODS_PER_NODE};

pub fn measure(bench: &Bench) {
    let (report, live) = (&bench.report, bench.live());
    let scheduler = peak_memory(bench.plane().scheduler_process);
    report.note("Start-up to ready (API server)", live.start_up);
    report.compare(
        "Peak memory (API server), against the scheduler",
        live.peak_memory(),
        scheduler,
        Goal::Smaller(20.0),
    );

    let (start_up, peak) = with_a_relist(bench.world);
    report.note("Start-up to ready (stand-in)", start_up);
    report.compare("Peak memory with a relist (stand-in), against the scheduler", peak, scheduler, Goal::Smaller(20.0));

    let (_, peak) = with_a_relist(World { flavour: Flavour::Distinct, ..bench.world });
    report.compare("The same when every pod has labels of its own", peak, scheduler, Goal::Smaller(20.0));

    let (start_up, peak) = with_a_relist(World::typical(10, 10 * PODS_PER_NODE));
    report.note("10 nodes: start-up to ready (stand-in)", start_up);
    report.limit("10 nodes: peak memory with a relist (stand-in)", peak, Figure::Bytes(20 << 20));
}

fn with_a_relist(world: World) -> (Figure, Figure) {
    let stand_in = StandIn::start(world);
    let server = Server::start(&stand_in.kubeconfig);
    server.medians([&Case::plain(3)]);
    stand_in.expire_watches();
    wait_until("a relist", || server.metric("berth_cache_relists_total", "") as usize >= 2 * served_listings().len());
    server.medians([&Case::plain(3)]);
    (server.start_up, server.peak_memory())
}
