//! How much of each kind a snapshot holds. Whoever fills the snapshot says so, and nothing is inferred from its objects.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    /// It holds every object of the kind.
    Complete,
    /// The API server does not serve the kind, so there are none.
    NotInstalled,
    /// A dump left the kind out. It is taken to have none, unless something names one.
    #[default]
    Omitted,
    /// It may not be listed, or what is held is out of date. No verdict may rest on it.
    Unreadable,
}

impl Coverage {
    /// An object that the snapshot lacks does not exist.
    pub fn proves_absence(self) -> bool {
        matches!(self, Coverage::Complete | Coverage::NotInstalled)
    }
}
