//! All that the command line writes for people: wrapped, harmless, and coloured only on a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter};

use crate::text::printable;

pub const WIDTH: usize = 80;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Anyone's text, safe to put in a line.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

pub fn width_of(painted: &str) -> usize {
    textwrap::core::display_width(painted)
}

pub fn padded(painted: &str, width: usize) -> String {
    format!("{painted}{}", " ".repeat(width.saturating_sub(width_of(painted))))
}

/// Lines of output. What it is given has been through `paint`.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn blank(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn line(&mut self, painted: &str) {
        self.0.push_str(painted.trim_end());
        self.0.push('\n');
    }

    /// Wraps `painted` beside `lead`. A word is never broken, so that names and paths can be copied.
    pub fn hanging(&mut self, lead: &str, painted: &str) {
        let indent = " ".repeat(width_of(lead));
        let options = Options::new(WIDTH).initial_indent(lead).subsequent_indent(&indent);
        self.line(&textwrap::fill(painted, options.break_words(false).word_splitter(WordSplitter::NoHyphenation)));
    }

    pub fn print(&self) -> io::Result<()> {
        quietly(anstream::stdout().lock().write_all(self.0.as_bytes()))
    }
}

/// Output for programs, which passes through unchanged.
pub fn print_data(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    quietly(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

/// A reader that has seen enough, such as `head`, is no fault.
fn quietly(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

pub fn note(text: &str) {
    aside(&paint(DOUBTFUL.bold(), "note: "), text);
}

pub fn error(text: &str) {
    aside(&paint(BAD.bold(), "error: "), text);
}

/// In a log, each stays on one line.
fn aside(lead: &str, text: &str) {
    let mut page = Page::default();
    if io::stderr().is_terminal() {
        page.hanging(lead, &printable(text));
    } else {
        page.line(&format!("{lead}{}", printable(text)));
    }
    let _nowhere_to_say_so = anstream::stderr().write_all(page.0.as_bytes());
}

/// A count on a terminal's standard error, which appears once a read is slow and is wiped when it ends.
pub struct Progress {
    objects: usize,
    next: Option<Instant>,
    shown: usize,
}

impl Progress {
    pub fn start() -> Progress {
        let next = io::stderr().is_terminal().then(|| Instant::now() + Duration::from_secs(1));
        Progress { objects: 0, next, shown: 0 }
    }

    pub fn advance(&mut self) {
        self.objects += 1;
        if self.next.is_some_and(|next| Instant::now() >= next) {
            self.next = Some(Instant::now() + Duration::from_millis(100));
            let line = format!("Reading the cluster: {} objects", self.objects);
            self.shown = line.len();
            let _nowhere_to_say_so = write!(io::stderr(), "{line}\r");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown > 0 {
            let _nowhere_to_say_so = write!(io::stderr(), "{}\r", " ".repeat(self.shown));
        }
    }
}
