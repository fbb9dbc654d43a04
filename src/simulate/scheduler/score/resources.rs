//! The scores for free CPU and memory, and for keeping the two in balance.

use crate::model::pod::footprint::Footprint;
use crate::simulate::scheduler::occupancy::Occupancy;
use crate::snapshot::NodeId;

/// Mirrors `leastResourceScorer` and `balancedResourceScorer`.
pub fn score(pod: &Footprint, node: NodeId, occupancy: &Occupancy<'_>) -> i64 {
    let (cluster, load) = (occupancy.cluster, occupancy.cluster.load(node));
    let (cpu, memory) = (cluster.nodes[node].allocatable.cpu, cluster.nodes[node].allocatable.memory);
    let before = |base: i64, amount: fn(&Footprint) -> i64| occupancy.total(node, base, amount);

    let scored = [
        (cpu, before(load.scored.0, |pod| pod.scored.0).saturating_add(pod.scored_arriving.0)),
        (memory, before(load.scored.1, |pod| pod.scored.1).saturating_add(pod.scored_arriving.1)),
    ];
    let free = scored
        .into_iter()
        .filter(|(all, _)| *all > 0)
        .map(|(all, used)| all.saturating_sub(used).clamp(0, all).saturating_mul(100) / all);
    let least_allocated = free.sum::<i64>() / (i64::from(cpu > 0) + i64::from(memory > 0)).max(1);
    if pod.requests.cpu == 0 && pod.requests.memory == 0 {
        return least_allocated;
    }

    let balance = |used_cpu: i64, used_memory: i64| {
        let share = |used: i64, all: i64| (used as f64 / all as f64).min(1.0);
        let gap = if cpu > 0 && memory > 0 { (share(used_cpu, cpu) - share(used_memory, memory)).abs() } else { 0.0 };
        ((1.0 - gap / 2.0) * 100.0) as i64
    };
    let used =
        (before(load.requests.cpu, |pod| pod.requests.cpu), before(load.requests.memory, |pod| pod.requests.memory));
    let after = balance(used.0.saturating_add(pod.requests.cpu), used.1.saturating_add(pod.requests.memory));
    if cluster.version.scores_balance_by_change() {
        return least_allocated + 50 + (50 + after - balance(used.0, used.1)) / 2;
    }
    least_allocated + after
}
