//! A limit on work, counted in steps so that it ends the same way on every machine.

use std::cell::Cell;

/// A step is about one node looked at.
pub struct WorkLimit {
    left: Cell<u64>,
}

impl WorkLimit {
    pub fn new(steps: u64) -> WorkLimit {
        WorkLimit { left: Cell::new(steps) }
    }

    pub fn spend(&self, steps: usize) {
        self.left.set(self.left.get().saturating_sub(steps as u64));
    }

    /// Once true, every result since the last check is unreliable.
    pub fn is_spent(&self) -> bool {
        self.left.get() == 0
    }

    pub fn left(&self) -> u64 {
        self.left.get()
    }
}
