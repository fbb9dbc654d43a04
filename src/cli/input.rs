//! The one reader of Kubernetes objects in files: YAML or JSON, one or many, in Lists or not. It streams.

mod outline;
mod piece;
mod pinpoint;
mod split;
mod window;

use std::fs::File;
use std::io::{self, Read};
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::parallel;
use crate::json::Invalid;
use crate::text::printable;
pub use piece::Entry;
use piece::Piece;
use split::Splitter;

/// The cores are given about this much text at a time, so that large objects do not pile up in their queues.
const ROUND_BYTES: usize = 32 << 20;

/// Whose contents the caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kinds {
    /// Those that bear on placement.
    Known,
    All,
}

/// What is wrong with a file, and where.
#[derive(Debug, thiserror::Error)]
pub struct Fault {
    file: String,
    line: Option<usize>,
    problem: String,
}

impl Fault {
    fn at(line: usize, problem: impl ToString) -> Fault {
        Fault { file: String::new(), line: Some(line), problem: problem.to_string() }
    }

    pub fn of_file(path: &Path, problem: impl ToString) -> Fault {
        Fault { file: name_of(path), line: None, problem: problem.to_string() }
    }

    #[must_use]
    pub fn in_file(self, path: &Path) -> Fault {
        Fault { file: name_of(path), ..self }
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

fn name_of(path: &Path) -> String {
    if is_dash(path) { "<stdin>".into() } else { path.display().to_string() }
}

fn as_utf8(bytes: impl Read + Send + 'static) -> Box<dyn Read + Send> {
    Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// The whole of a small text file.
pub fn text(path: &Path) -> Result<String, Fault> {
    File::open(path).and_then(|file| io::read_to_string(as_utf8(file))).map_err(|error| Fault::of_file(path, error))
}

/// `path` itself, or the manifests in that folder in name order.
pub fn files(path: &Path, recursive: bool) -> Result<Vec<PathBuf>, Fault> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let listed = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = listed.map_err(|error| Fault::of_file(path, error))?;
    entries.sort();
    let mut found = Vec::new();
    for entry in entries {
        let extension = entry.extension().unwrap_or_default().to_ascii_lowercase();
        if !entry.is_dir() {
            found.extend(matches!(extension.to_str(), Some("yaml" | "yml" | "json")).then_some(entry));
        } else if recursive && !entry.is_symlink() {
            found.extend(files(&entry, recursive)?);
        }
    }
    Ok(found)
}

pub struct Input {
    path: PathBuf,
    pieces: Peekable<Splitter>,
    kinds: Kinds,
}

enum Decoded<T> {
    Objects(Vec<T>),
    /// An item that names no kind, in a list that has not named its own yet.
    Kindless(Piece),
    Document(Vec<T>, Piece),
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Input, Fault> {
        if is_dash(path) {
            return Ok(Input::new(path, io::stdin()));
        }
        Ok(Input::new(path, File::open(path).map_err(|error| Fault::of_file(path, error))?))
    }

    pub fn new(name: &Path, bytes: impl Read + Send + 'static) -> Input {
        Input { path: name.into(), pieces: Splitter::new(as_utf8(bytes)).peekable(), kinds: Kinds::Known }
    }

    pub fn with_kinds(self, kinds: Kinds) -> Input {
        Input { kinds, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Looks at the first object, and leaves it to be read. A fault in it is left for `read` too.
    pub fn peek<T>(&mut self, look: impl Fn(&Entry<'_>) -> T) -> Option<T> {
        self.pieces.peek()?.as_ref().ok()?.entries(self.kinds).ok()?.first().map(look)
    }

    /// Decodes the objects on all cores, and hands them to `take` in the order of the file.
    pub fn read<T: Send, E: From<Fault>>(
        mut self,
        decode: impl Fn(&Entry<'_>) -> Result<T, Invalid> + Sync,
        mut take: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let in_file = |fault: Fault| fault.in_file(&self.path);
        let decode_all = |entries: Vec<Entry<'_>>| -> Result<Vec<T>, Fault> {
            let one =
                |entry: &Entry<'_>| entry.require_kind().and_then(|()| decode(entry)).map_err(|f| entry.locate(&f));
            entries.iter().map(one).collect()
        };
        let work = |piece: Result<Piece, Fault>| {
            let piece = piece?;
            let entries = piece.entries(self.kinds)?;
            if piece.awaits_its_list() && entries.iter().any(|entry| entry.require_kind().is_err()) {
                return Ok(Decoded::Kindless(piece));
            }
            let objects = decode_all(entries)?;
            Ok(if piece.is_item() { Decoded::Objects(objects) } else { Decoded::Document(objects, piece) })
        };
        let mut kindless = Vec::new();
        let mut collect = |decoded: Result<Decoded<T>, Fault>| match decoded.map_err(in_file)? {
            Decoded::Objects(objects) => objects.into_iter().try_for_each(&mut take),
            Decoded::Kindless(item) => {
                kindless.push(item);
                Ok(())
            }
            Decoded::Document(objects, document) => {
                let list = if kindless.is_empty() { Default::default() } else { document.types() };
                for item in kindless.drain(..).map(|item| item.within(list.clone())) {
                    let objects = item.entries(self.kinds).and_then(decode_all).map_err(in_file)?;
                    objects.into_iter().try_for_each(&mut take)?;
                }
                objects.into_iter().try_for_each(&mut take)
            }
        };
        while self.pieces.peek().is_some() {
            parallel::map_in_order(round(&mut self.pieces), work, &mut collect)?;
        }
        Ok(())
    }
}

fn round(pieces: &mut Peekable<Splitter>) -> impl Iterator<Item = Result<Piece, Fault>> + Send {
    let mut bytes = 0;
    std::iter::from_fn(move || {
        if bytes >= ROUND_BYTES {
            return None;
        }
        let piece = pieces.next()?;
        bytes += piece.as_ref().map_or(0, Piece::size);
        Some(piece)
    })
}

#[cfg(test)]
mod tests;
