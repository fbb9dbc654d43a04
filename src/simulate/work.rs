//! A limit on work, counted in steps so that it ends the same way on every machine.

use std::cell::Cell;

/// A step is about one node looked at.
///
/// A loop that can be long calls `spend`, and may stop early once `is_spent`. It need not report that:
/// `Outcome::of` turns every run that ends with the limit spent into `unknown`.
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

    pub fn is_spent(&self) -> bool {
        self.left.get() == 0
    }

    pub fn left(&self) -> u64 {
        self.left.get()
    }

    /// Runs `job` with `steps` of its own, and leaves this limit as it was. Also gives the steps that it took.
    pub fn apart<T>(&self, steps: u64, job: impl FnOnce() -> T) -> (T, u64) {
        let before = self.left.replace(steps);
        let result = job();
        (result, steps - self.left.replace(before))
    }
}
