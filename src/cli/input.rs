//! Reads Kubernetes objects from a stream of YAML or JSON, whether or not they are in Lists.

mod fault;
mod outline;
mod piece;
mod pinpoint;
mod split;
mod type_meta;
mod window;

use std::fs::{self, File};
use std::io::{self, Read};
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::parallel;
use crate::json::Invalid;
pub use fault::{Fault, is_dash};
use piece::Piece;
pub use piece::{Kinds, RawObject};
use split::Splitter;

/// The cores are given about this much text at a time, so that large objects do not pile up in their queues.
const ROUND_BYTES: usize = 32 << 20;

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
    let mut found = Vec::new();
    for child in sorted_children(path).map_err(|error| Fault::of_file(path, error))? {
        if child.is_dir() {
            if recursive && !child.is_symlink() {
                found.extend(files(&child, recursive)?);
            }
        } else if has_manifest_extension(&child) {
            found.push(child);
        }
    }
    Ok(found)
}

fn sorted_children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut children = Vec::new();
    for entry in fs::read_dir(folder)? {
        children.push(entry?.path());
    }
    children.sort();
    Ok(children)
}

fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    matches!(extension.to_str(), Some("yaml" | "yml" | "json"))
}

pub struct Input {
    path: PathBuf,
    pieces: Peekable<Splitter>,
    kinds: Kinds,
}

/// What a worker makes of one piece.
enum Decoded<T> {
    /// The objects of a List's item.
    Item(Vec<T>),
    /// An item with no kind, in a List that gives its own kind only after its items. It waits for its document.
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

    /// Looks at the first object without consuming it. If it has a fault, this gives `None` and `read` reports it.
    pub fn peek<T>(&mut self, look: impl Fn(&RawObject<'_>) -> T) -> Option<T> {
        let Some(Ok(piece)) = self.pieces.peek() else { return None };
        let entries = piece.entries(self.kinds).ok()?;
        entries.first().map(look)
    }

    /// Decodes the objects on all cores, and hands them to `take` in the order of the file.
    pub fn read<T: Send, E: From<Fault>>(
        mut self,
        decode: impl Fn(&RawObject<'_>) -> Result<T, Invalid> + Sync,
        mut take: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let in_file = |fault: Fault| fault.in_file(&self.path);
        let decode_all = |entries: Vec<RawObject<'_>>| -> Result<Vec<T>, Fault> {
            let mut objects = Vec::with_capacity(entries.len());
            for entry in &entries {
                entry.require_kind().map_err(|fault| entry.locate(&fault))?;
                // Rewriting the numbers is slow and seldom needed, so it waits for a failure.
                let object = decode(entry).or_else(|_| decode(&entry.with_whole_numbers()?));
                objects.push(object.map_err(|fault| entry.locate(&fault))?);
            }
            Ok(objects)
        };
        let work = |piece: Result<Piece, Fault>| {
            let piece = piece?;
            let entries = piece.entries(self.kinds)?;
            if piece.awaits_its_list() && entries.iter().any(|entry| entry.require_kind().is_err()) {
                return Ok(Decoded::Kindless(piece));
            }
            let objects = decode_all(entries)?;
            Ok(if piece.is_item() { Decoded::Item(objects) } else { Decoded::Document(objects, piece) })
        };
        let mut kindless = Vec::new();
        let mut collect = |decoded: Result<Decoded<T>, Fault>| match decoded.map_err(in_file)? {
            Decoded::Item(objects) => objects.into_iter().try_for_each(&mut take),
            Decoded::Kindless(item) => {
                kindless.push(item);
                Ok(())
            }
            Decoded::Document(objects, document) => {
                if !kindless.is_empty() {
                    let list = document.types();
                    for item in kindless.drain(..) {
                        let item = item.within(list.clone());
                        let objects = item.entries(self.kinds).and_then(decode_all).map_err(in_file)?;
                        objects.into_iter().try_for_each(&mut take)?;
                    }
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

/// The next pieces, up to about `ROUND_BYTES` of text.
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
