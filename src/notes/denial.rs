//! Why a write is refused.

use std::fmt;

use super::note::Note;
use super::violation::{PatchFault, Violation};
use crate::json::Invalid;
use crate::policy::Problem;
use crate::text::printable;

#[derive(Clone, Debug, PartialEq)]
pub enum Denial {
    /// What would be warnings in a milder mode.
    Notes(Vec<Note>),
    CannotPin(PatchFault),
    /// Of a Namespace.
    BadAnnotations(Vec<Problem>),
    StrictPod(Violation),
    StrictWithBrokenPin(Problem),
    StrictAndUnreadable(Invalid),
}

impl Denial {
    pub fn codes(&self) -> Vec<&'static str> {
        match self {
            Denial::Notes(notes) => notes.iter().map(Note::code).collect(),
            Denial::CannotPin(_) => vec!["cannot-pin"],
            Denial::BadAnnotations(_) | Denial::StrictWithBrokenPin(_) => vec!["bad-annotation"],
            Denial::StrictPod(_) => vec!["violates-pin"],
            Denial::StrictAndUnreadable(_) => vec!["unreadable"],
        }
    }
}

/// One printable line.
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Denial::Notes(notes) => notes.iter().map(Note::to_string).collect::<Vec<_>>().join(" "),
            Denial::CannotPin(fault) => format!("cannot apply the namespace's pin: {fault}"),
            Denial::BadAnnotations(problems) => problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "),
            Denial::StrictPod(violation) => format!("this namespace is strict, and {violation}"),
            Denial::StrictWithBrokenPin(problem) => {
                format!("this namespace is strict, and its pin cannot be read: {problem}")
            }
            Denial::StrictAndUnreadable(fault) => {
                crate::text::warning_line(&format!("this namespace is strict, and Berth cannot read this Pod: {fault}"))
            }
        };
        f.write_str(&printable(&text))
    }
}
