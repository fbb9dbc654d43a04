//! The cluster as it would be with its elastic pools grown to their limits.

use foldhash::HashSet;

use crate::model::Text;
use crate::model::labels::ZONE;
use crate::model::node::ElasticPool;
use crate::model::pod::spec::PodSpec;
use crate::model::taint::Taint;
use crate::simulate::{WorkLimit, eligible_nodes};
use crate::snapshot::Snapshot;

/// `None` if no pool can grow.
pub fn grow(cluster: &Snapshot, pools: &[ElasticPool], work: &WorkLimit) -> Option<Snapshot> {
    let mut added = Vec::new();
    for (number, pool) in pools.iter().enumerate() {
        let members = cluster.nodes.matching(&pool.selector);
        let mut zones = HashSet::default();
        // New nodes come in turn to each zone that the pool has now.
        let mut models: Vec<_> = (members.ones().filter(|node| zones.insert(cluster.nodes[*node].labels.get(ZONE))))
            .map(|node| (cluster.nodes[node].clone(), cluster.daemons_on(node)))
            .collect();
        // A taint that only some of the pool's nodes have was put on them later.
        let is_shared = |taint: &Taint| members.ones().all(|node| cluster.nodes[node].taints.contains(taint));
        models.iter_mut().for_each(|(model, _)| model.taints.retain(is_shared));
        if models.is_empty() {
            models.extend(pool.new_node.iter().map(|node| (node.clone(), Vec::new())));
        }
        let room = pool.max_nodes.saturating_sub(members.count_ones(..));
        // An earlier workload in one check may have added some.
        let names = (0..).map(|at| format!("new-{}-{number}-{at}", pool.name));
        let names = names.filter(|name| cluster.nodes.named(name).is_none());
        let twins = models.iter().cycle().take(room).zip(names);
        added.extend(twins.map(|((model, daemons), name)| (model.twin(&name), daemons.clone())));
    }
    if added.is_empty() {
        return None;
    }
    work.spend(60 * (cluster.nodes.len() + added.len()));
    // The caller sees the spent work, and concludes nothing from the cluster as it is.
    Some(if work.is_spent() { cluster.clone() } else { cluster.with_nodes(added) })
}

/// The pools that `grown` has more nodes of for this pod than `today` has.
pub fn serving(pod: &PodSpec, pools: &[ElasticPool], today: &Snapshot, grown: &Snapshot) -> Vec<Text> {
    let eligible = [today, grown].map(|cluster| (cluster, eligible_nodes(pod, cluster)));
    let grows = |pool: &&ElasticPool| {
        let [before, after] = eligible
            .each_ref()
            .map(|(cluster, nodes)| cluster.nodes.matching(&pool.selector).intersection_count(nodes));
        after > before
    };
    pools.iter().filter(grows).map(|pool| pool.name.clone()).collect()
}
