//! What is wrong with a file, and where.

use std::fmt;
use std::path::Path;

use crate::text::{printable, shortened};

#[derive(Debug, thiserror::Error)]
pub struct Fault {
    file: String,
    line: Option<usize>,
    problem: String,
}

impl Fault {
    pub fn of_file(path: &Path, problem: impl ToString) -> Fault {
        Fault::of_stream(problem).in_file(path)
    }

    /// A fault with no line. The caller adds the file with `in_file`.
    pub(super) fn of_stream(problem: impl ToString) -> Fault {
        Fault { file: String::new(), line: None, problem: problem.to_string() }
    }

    pub(super) fn at(line: usize, problem: impl ToString) -> Fault {
        Fault { line: Some(line), ..Fault::of_stream(problem) }
    }

    pub(super) fn json_cut_short(line: usize) -> Fault {
        Fault::at(line, "the JSON ends too early; was the file cut short?")
    }

    pub(super) fn invalid_json(line: usize, error: &serde_json::Error) -> Fault {
        if error.is_eof() {
            return Fault::json_cut_short(line);
        }
        Fault::at(line, format!("not valid JSON: {}", parser_problem(&error.to_string())))
    }

    #[must_use]
    pub fn in_file(self, path: &Path) -> Fault {
        let file = if is_dash(path) { "<stdin>".into() } else { path.display().to_string() };
        Fault { file, ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", printable(&self.file), printable(&self.problem))
    }
}

pub fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// A parser's message without its position, which counts from the start of a piece and not of the file.
pub fn parser_problem(message: &str) -> String {
    let problem = message.rsplit_once(" at line ").map_or(message, |(problem, _)| problem);
    shortened(problem, 160).to_string()
}
