//! The pods that a simulation has added to the snapshot's nodes, or taken from them.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::pod::PodClass;
use crate::model::pod::footprint::Footprint;
use crate::snapshot::{NodeId, Snapshot};

/// The number of a `PodClass` within one run. Filters work out once what each class does to them.
pub type ClassId = usize;

struct Tally {
    class_id: ClassId,
    count: i64,
    next: u32,
}

pub struct Occupancy<'a> {
    pub cluster: &'a Snapshot,
    classes: Vec<Arc<PodClass>>,
    by_address: HashMap<*const PodClass, ClassId>,
    /// Each node's first tally, counted from 1. Linked lists keep a placement free of allocations.
    heads: Vec<u32>,
    tallies: Vec<Tally>,
    touched: Vec<NodeId>,
}

impl<'a> Occupancy<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let heads = vec![0; cluster.nodes.len()];
        Occupancy {
            cluster,
            heads,
            classes: Vec::new(),
            by_address: HashMap::default(),
            tallies: Vec::new(),
            touched: Vec::new(),
        }
    }

    pub fn class_id(&mut self, class: &Arc<PodClass>) -> ClassId {
        *self.by_address.entry(Arc::as_ptr(class)).or_insert_with(|| {
            self.classes.push(class.clone());
            self.classes.len() - 1
        })
    }

    pub fn class(&self, class_id: ClassId) -> &Arc<PodClass> {
        &self.classes[class_id]
    }

    pub fn add(&mut self, class_id: ClassId, node: NodeId, count: i64) {
        let mut link = self.heads[node];
        if link == 0 {
            self.touched.push(node);
        }
        while let Some(tally) = (link as usize).checked_sub(1).map(|at| &mut self.tallies[at]) {
            if tally.class_id == class_id {
                tally.count += count;
                return;
            }
            link = tally.next;
        }
        self.tallies.push(Tally { class_id, count, next: self.heads[node] });
        self.heads[node] = self.tallies.len() as u32;
    }

    /// How many pods of each class the node has gained, or lost.
    pub fn changes_on(&self, node: NodeId) -> impl Iterator<Item = (ClassId, i64)> {
        let follow = |link: u32| self.tallies.get((link as usize).checked_sub(1)?);
        std::iter::successors(follow(self.heads[node]), move |tally| follow(tally.next))
            .map(|tally| (tally.class_id, tally.count))
    }

    pub fn changes(&self) -> impl Iterator<Item = (ClassId, NodeId, i64)> {
        let on = |node: &NodeId| {
            let node = *node;
            self.changes_on(node).map(move |(class_id, count)| (class_id, node, count))
        };
        self.touched.iter().flat_map(on).filter(|change| change.2 != 0)
    }

    /// `base` plus an amount summed over the node's changes.
    pub fn total(&self, node: NodeId, base: i64, amount: impl Fn(&Footprint) -> i64) -> i64 {
        let each = |(class_id, count): (ClassId, i64)| amount(&self.classes[class_id].footprint).saturating_mul(count);
        self.changes_on(node).map(each).fold(base, i64::saturating_add)
    }
}
