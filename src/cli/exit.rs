//! How a command ended, if it could read its input.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine,
    /// Something does not fit, or would be denied.
    Trouble,
}

impl Exit {
    pub fn trouble_if(is_wrong: bool) -> Exit {
        if is_wrong { Exit::Trouble } else { Exit::Fine }
    }
}
