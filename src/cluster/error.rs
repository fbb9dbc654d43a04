//! Why a call to the API server failed, in words that say what was tried.

use std::error::Error as StdError;

use kube::core::Status;

use crate::text::{printable, shortened};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Config(String),
    #[error("missing permission to {action}: {message}")]
    Forbidden { action: String, message: String },
    #[error("cannot {action}: the API server answered {}: {}", status.code, one_line(&status.message))]
    Refused { action: String, status: Box<Status> },
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

impl Error {
    pub(super) fn config(cause: impl StdError) -> Error {
        Error::Config(described(&cause))
    }

    pub(super) fn failed(action: String, cause: &dyn StdError) -> Error {
        Error::Failed { action, cause: described(cause) }
    }

    pub(super) fn refused(action: String, status: Box<Status>) -> Error {
        match status.code {
            403 => Error::Forbidden { action, message: one_line(&status.message) },
            _ => Error::Refused { action, status },
        }
    }

    /// Admission also refuses a write with 403, so the error of a write does not blame a missing permission.
    pub(crate) fn of_write(self) -> Error {
        match self {
            Error::Forbidden { action, message } => Error::Failed { action, cause: message },
            other => other,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Error::Forbidden { .. })
    }

    pub(crate) fn has_code(&self, code: u16) -> bool {
        matches!(self, Error::Refused { status, .. } if status.code == code)
    }
}

/// The error and its root cause, which is where "connection refused" is.
pub(super) fn described(error: &dyn StdError) -> String {
    let text = one_line(&error.to_string());
    let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    match root.map(|root| one_line(&root.to_string())) {
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}

/// Only the first line is kept, because later ones can quote a kubeconfig with its credentials.
fn one_line(text: &str) -> String {
    printable(&shortened(text.lines().next().unwrap_or_default(), 400)).into_owned()
}
