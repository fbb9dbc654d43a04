//! Holds the next part of a stream in a slice, since parsers are several times faster on slices than on readers.

use std::io::Read;

use serde::de::DeserializeOwned;

use super::fault::Fault;

const CHUNK: usize = 1 << 20;
/// This is twenty times the largest object that the API server accepts.
const MOST_OBJECT_BYTES: usize = 64 << 20;

pub struct Window {
    reader: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    start: usize,
    /// The line that `unread` starts on.
    pub line: usize,
}

pub fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

pub fn require_small(bytes: usize, line: usize) -> Result<(), Fault> {
    if bytes <= MOST_OBJECT_BYTES {
        return Ok(());
    }
    Err(Fault::at(line, format!("this object is larger than the limit of {} MiB", MOST_OBJECT_BYTES >> 20)))
}

impl Window {
    pub fn new(reader: Box<dyn Read + Send>) -> Window {
        Window { reader, buffer: Vec::new(), start: 0, line: 1 }
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn take(&mut self, length: usize) -> &[u8] {
        let taken = &self.buffer[self.start..self.start + length];
        self.start += length;
        self.line += count_lines(taken);
        taken
    }

    /// Reads more of the stream. Returns `false` at its end.
    fn widen(&mut self) -> Result<bool, Fault> {
        require_small(self.unread().len(), self.line)?;
        self.buffer.drain(..std::mem::take(&mut self.start));
        let more = self.buffer.len().max(CHUNK) as u64;
        let read = self.reader.by_ref().take(more).read_to_end(&mut self.buffer);
        Ok(read.map_err(Fault::of_stream)? > 0)
    }

    /// The first byte from `offset` on that is not white space, and its own offset.
    pub fn token(&mut self, offset: usize) -> Result<Option<(u8, usize)>, Fault> {
        loop {
            if let Some(at) = self.unread()[offset..].iter().position(|byte| !byte.is_ascii_whitespace()) {
                return Ok(Some((self.unread()[offset + at], offset + at)));
            }
            if !self.widen()? {
                return Ok(None);
            }
        }
    }

    /// The length of the next line, with its end. Zero at the end of the stream.
    pub fn line_length(&mut self) -> Result<usize, Fault> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', self.unread()) {
                return Ok(at + 1);
            }
            if !self.widen()? {
                return Ok(self.unread().len());
            }
        }
    }

    /// The next JSON value and its length.
    pub fn json<T: DeserializeOwned>(&mut self) -> Result<(T, usize), Fault> {
        let mut last_problem = None;
        loop {
            let mut values = serde_json::Deserializer::from_slice(self.unread()).into_iter();
            let value = values.next();
            let length = values.byte_offset();
            let problem = match &value {
                Some(Err(error)) => Some(error.to_string()),
                _ => None,
            };
            // The end of the window can cut a number short. So a value counts only if more text follows it, and an
            // error only if it comes again with a wider window.
            let is_final = if problem.is_some() { problem == last_problem } else { length < self.unread().len() };
            if is_final || !self.widen()? {
                return match value {
                    Some(Ok(value)) => Ok((value, length)),
                    Some(Err(error)) => Err(Fault::invalid_json(self.line + error.line().saturating_sub(1), &error)),
                    None => Err(self.cut_short()),
                };
            }
            last_problem = problem;
        }
    }

    pub fn cut_short(&self) -> Fault {
        Fault::json_cut_short(self.line)
    }
}
