//! Requests and allocatable amounts as the integers that the scheduler compares.

use std::collections::BTreeMap;

use crate::model::Text;
use crate::model::quantity::Quantity;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const STORAGE: &str = "ephemeral-storage";
pub const PODS: &str = "pods";

/// Exact amounts by resource name, as manifests give them.
pub type ResourceList = BTreeMap<Text, Quantity>;

/// CPU in millicores, everything else in whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub storage: i64,
    /// Sorted by name, without zeros.
    others: Vec<(Text, i64)>,
}

/// `amount` in the unit that `Resources` uses for `name`.
pub fn rounded(name: &str, amount: Quantity) -> i64 {
    if name == CPU { amount.millis() } else { amount.units() }
}

/// The inverse of `rounded`.
pub fn quantity(name: &str, amount: i64) -> Quantity {
    if name == CPU { Quantity::from_millis(amount) } else { Quantity::from_units(amount) }
}

impl Resources {
    pub fn of(cpu: i64, memory: i64, storage: i64) -> Resources {
        Resources { cpu, memory, storage, others: Vec::new() }
    }

    pub fn get(&self, name: &str) -> i64 {
        match name {
            CPU => self.cpu,
            MEMORY => self.memory,
            STORAGE => self.storage,
            _ => self.others.iter().find(|(other, _)| other == name).map_or(0, |(_, amount)| *amount),
        }
    }

    /// The resources with an amount above zero, in the order of the scheduler's checks.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [(CPU, self.cpu), (MEMORY, self.memory), (STORAGE, self.storage)]
            .into_iter()
            .chain(self.others())
            .filter(|(_, amount)| *amount > 0)
    }

    /// Extended resources and huge pages.
    pub fn others(&self) -> impl Iterator<Item = (&str, i64)> {
        self.others.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    /// Adds `other`, `times` over. It wraps, so that taking the same amounts off again is exact.
    pub fn add(&mut self, other: &Resources, times: i64) {
        self.cpu = self.cpu.wrapping_add(other.cpu.wrapping_mul(times));
        self.memory = self.memory.wrapping_add(other.memory.wrapping_mul(times));
        self.storage = self.storage.wrapping_add(other.storage.wrapping_mul(times));
        for (name, amount) in &other.others {
            self.set(name, self.get(name).wrapping_add(amount.wrapping_mul(times)));
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            CPU => self.cpu = amount,
            MEMORY => self.memory = amount,
            STORAGE => self.storage = amount,
            _ => match (self.others.binary_search_by(|(other, _)| other.as_str().cmp(name)), amount) {
                (Ok(at), 0) => drop(self.others.remove(at)),
                (Ok(at), _) => self.others[at].1 = amount,
                (Err(_), 0) => {}
                (Err(at), _) => self.others.insert(at, (name.into(), amount)),
            },
        }
    }
}

impl From<&ResourceList> for Resources {
    fn from(list: &ResourceList) -> Self {
        let mut resources = Resources::default();
        for (name, amount) in list.iter().filter(|(name, _)| *name != PODS) {
            resources.set(name, rounded(name, *amount));
        }
        resources
    }
}
