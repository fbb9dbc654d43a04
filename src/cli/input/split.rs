//! Cuts a stream into documents, and a List's items out of theirs, so that each can be parsed alone.
//!
//! YAML items are found by their indentation, and not by the YAML parser. The parser would have to read the whole List
//! on one core, its limits would count for the List and not for each item, and a fault would have no text to give it a
//! line.

use std::io::Read;

use serde::de::IgnoredAny;

use super::fault::Fault;
use super::piece::{FilePart, Gap, Piece, Syntax};
use super::type_meta::TypeMeta;
use super::window::{Window, require_small};

pub struct Splitter {
    window: Window,
    expecting: Expecting,
    /// The present document so far, without the items that were cut out.
    document: Vec<u8>,
    document_line: usize,
    gap: Gap,
    /// The document's kind, if it came before its items.
    list: Option<TypeMeta>,
}

/// What the splitter reads next.
#[derive(Clone, Copy)]
enum Expecting {
    Document,
    JsonFields,
    JsonItems {
        /// The array has no List around it, as when jq prints one.
        bare: bool,
    },
    YamlLines {
        /// The rest of the document stays in one piece. An alias cannot be parsed apart from its anchor.
        whole: bool,
    },
    YamlItems {
        indent: Option<usize>,
    },
    Nothing,
}

impl Iterator for Splitter {
    type Item = Result<Piece, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let step = match self.expecting {
                Expecting::Document => self.begin_document(),
                Expecting::JsonFields => self.json_field(),
                Expecting::JsonItems { bare } => self.json_item(bare),
                Expecting::YamlLines { whole } => self.yaml_line(whole),
                Expecting::YamlItems { indent } => self.yaml_item(indent),
                Expecting::Nothing => return None,
            };
            if step.is_err() {
                self.expecting = Expecting::Nothing;
            }
            if let Some(piece) = step.transpose() {
                return Some(piece);
            }
        }
    }
}

impl Splitter {
    pub fn new(reader: Box<dyn Read + Send>) -> Splitter {
        let window = Window::new(reader);
        Splitter {
            window,
            expecting: Expecting::Document,
            document: Vec::new(),
            document_line: 1,
            gap: Gap::default(),
            list: None,
        }
    }

    /// Moves on without giving a piece.
    fn go_to(&mut self, expecting: Expecting) -> Result<Option<Piece>, Fault> {
        self.expecting = expecting;
        Ok(None)
    }

    /// Moves the next bytes into the present document.
    fn keep(&mut self, length: usize) -> Result<(), Fault> {
        self.document.extend(self.window.take(length));
        require_small(self.document.len(), self.document_line)
    }

    fn end_document(&mut self, syntax: Syntax, next: Expecting) -> Result<Option<Piece>, Fault> {
        let line = std::mem::replace(&mut self.document_line, self.window.line);
        let piece = Piece::new(std::mem::take(&mut self.document), line, syntax, FilePart::Document(self.gap))?;
        self.expecting = next;
        self.gap = Gap::default();
        self.list = None;
        Ok(Some(piece))
    }

    /// Reads the List's kind from the text so far. `ending` closes that text, so that it can be parsed.
    fn begin_items(&mut self, syntax: Syntax, ending: &[u8]) {
        let head = Piece::new([&self.document, ending].concat(), 1, syntax, FilePart::Document(Gap::default()));
        let types = head.map(|head| head.types()).unwrap_or_default();
        self.list = if types.kind.is_empty() { None } else { Some(types) };
        self.gap = Gap { from: self.window.line, lines: 0 };
    }

    fn begin_document(&mut self) -> Result<Option<Piece>, Fault> {
        self.document_line = self.window.line;
        match self.window.token(0)? {
            None => self.go_to(Expecting::Nothing),
            Some((b'[', at)) => {
                self.window.take(at + 1);
                self.list = Some(TypeMeta::default());
                self.go_to(Expecting::JsonItems { bare: true })
            }
            Some((b'{', at)) if matches!(self.window.token(at + 1)?, Some((b'"', _))) => {
                self.keep(at + 1)?;
                self.go_to(Expecting::JsonFields)
            }
            Some(_) => self.go_to(Expecting::YamlLines { whole: false }),
        }
    }

    /// Commas and colons are checked later, when the document is parsed.
    fn json_field(&mut self) -> Result<Option<Piece>, Fault> {
        let (token, at) = self.window.token(0)?.ok_or_else(|| self.window.cut_short())?;
        match token {
            b'}' => {
                self.keep(at + 1)?;
                self.end_document(Syntax::Json, Expecting::Document)
            }
            b',' | b':' => {
                self.keep(at + 1)?;
                Ok(None)
            }
            _ => {
                let is_items = self.window.unread()[at..].starts_with(b"[")
                    && self.document.strip_suffix(b":").is_some_and(|key| key.trim_ascii().ends_with(b"\"items\""));
                if is_items {
                    self.keep(at + 1)?;
                    self.begin_items(Syntax::Json, b"]}");
                    return self.go_to(Expecting::JsonItems { bare: false });
                }
                let (IgnoredAny, length) = self.window.json()?;
                self.keep(length)?;
                Ok(None)
            }
        }
    }

    fn json_item(&mut self, bare: bool) -> Result<Option<Piece>, Fault> {
        let (token, at) = self.window.token(0)?.ok_or_else(|| self.window.cut_short())?;
        let is_punctuation = matches!(token, b',' | b']');
        self.window.take(if is_punctuation { at + 1 } else { at });
        match token {
            b',' => Ok(None),
            b']' if bare => self.go_to(Expecting::Document),
            b']' => {
                self.gap.lines = self.window.line - self.gap.from;
                self.document.push(b']');
                self.go_to(Expecting::JsonFields)
            }
            _ => {
                let (own, length) = self.window.json()?;
                let line = self.window.line;
                let part = FilePart::Item { own, list: self.list.clone() };
                Piece::new(self.window.take(length).into(), line, Syntax::Json, part).map(Some)
            }
        }
    }

    fn yaml_line(&mut self, whole: bool) -> Result<Option<Piece>, Fault> {
        let length = self.window.line_length()?;
        let line = &self.window.unread()[..length];
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if length == 0 {
            return self.end_document(Syntax::Yaml, Expecting::Nothing);
        }
        // A directive stays with the `---` that follows it.
        let begins_document = (starts_with_word(line, b"---") || line.starts_with(b"%")) && !self.is_in_preamble();
        if begins_document {
            return self.end_document(Syntax::Yaml, Expecting::YamlLines { whole: false });
        }
        let whole = whole || may_hold_anchor(line);
        let has_items = !whole && line.strip_prefix(b"items:").is_some_and(is_blank);
        self.keep(length)?;
        if has_items {
            self.begin_items(Syntax::Yaml, b"");
            return self.go_to(Expecting::YamlItems { indent: None });
        }
        self.go_to(Expecting::YamlLines { whole })
    }

    /// Whether the document so far has only directives, comments and empty lines.
    fn is_in_preamble(&self) -> bool {
        self.document.split(|byte| *byte == b'\n').all(|line| is_blank(line) || line.starts_with(b"%"))
    }

    fn yaml_item(&mut self, mut indent: Option<usize>) -> Result<Option<Piece>, Fault> {
        let first_line = self.window.line;
        let mut text = Vec::new();
        let mut begun = false;
        loop {
            let length = self.window.line_length()?;
            let line = &self.window.unread()[..length];
            if length == 0 {
                break;
            }
            if !is_blank(line) {
                let depth = line.iter().take_while(|byte| **byte == b' ').count();
                let indent = *indent.get_or_insert(depth);
                let is_dash = depth == indent && starts_with_word(&line[depth..], b"-");
                // A line that is indented with a tab stays in the item, so that the parser reports it.
                let belongs = if begun { depth > indent || line[depth] == b'\t' } else { is_dash };
                if !belongs {
                    break;
                }
                begun = true;
            }
            text.extend(self.window.take(length));
            require_small(text.len(), first_line)?;
        }
        // The items have ended, or later ones may refer to this one. Either way the rest stays in the document.
        if !begun || may_hold_anchor(&text) {
            self.gap.lines = first_line - self.gap.from;
            self.document.extend(text);
            return self.go_to(Expecting::YamlLines { whole: true });
        }
        self.expecting = Expecting::YamlItems { indent };
        Piece::new(text, first_line, Syntax::Yaml, FilePart::Item { own: None, list: self.list.clone() }).map(Some)
    }
}

fn starts_with_word(line: &[u8], word: &[u8]) -> bool {
    line.strip_prefix(word).is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
}

/// Whether the line is empty or has only a comment.
fn is_blank(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start().first(), None | Some(b'#'))
}

/// Looks for `&name` where a value can start, and so not for the `&` in `a && b` or `?a=1&b=2`.
fn may_hold_anchor(text: &[u8]) -> bool {
    memchr::memchr_iter(b'&', text).any(|at| {
        let has_name = text.get(at + 1).is_some_and(|next| !next.is_ascii_whitespace() && !b"&>".contains(next));
        let starts_value = matches!(text[..at].trim_ascii_end().last(), None | Some(b':' | b'-' | b',' | b'[' | b'{'));
        has_name && starts_value
    })
}
