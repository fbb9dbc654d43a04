//! Writes text for people. It is wrapped, has its control characters escaped, and is coloured only on a terminal.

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

/// Styles `text`, and escapes the characters in it that would act on a terminal.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

pub fn width_of(painted: &str) -> usize {
    textwrap::core::display_width(painted)
}

pub fn padded(painted: &str, width: usize) -> String {
    format!("{painted}{}", " ".repeat(width.saturating_sub(width_of(painted))))
}

/// Lines of output. It escapes nothing, so text from users must go through `paint` first.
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
        ignore_broken_pipe(anstream::stdout().lock().write_all(self.0.as_bytes()))
    }
}

/// Prints output for programs, with no wrapping or escaping.
pub fn print_data(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    ignore_broken_pipe(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

/// A reader such as `head` closes the pipe when it has seen enough, and that is not an error.
fn ignore_broken_pipe(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn note(text: &str) {
    print_to_stderr(&paint(DOUBTFUL.bold(), "note: "), text);
}

pub fn error(text: &str) {
    print_to_stderr(&paint(BAD.bold(), "error: "), text);
}

/// A message is wrapped only on a terminal, so that it stays on one line in a log.
fn print_to_stderr(lead: &str, text: &str) {
    let mut page = Page::default();
    if io::stderr().is_terminal() {
        page.hanging(lead, &printable(text));
    } else {
        page.line(&format!("{lead}{}", printable(text)));
    }
    // If standard error cannot be written, there is nowhere to report that.
    let _ = anstream::stderr().write_all(page.0.as_bytes());
}

/// Counts objects on standard error, if that is a terminal. The count appears after a second, and is erased on drop.
pub struct Progress {
    objects: usize,
    /// `None` if standard error is not a terminal.
    next_draw: Option<Instant>,
    drawn_width: usize,
}

impl Progress {
    pub fn start() -> Progress {
        let next_draw = io::stderr().is_terminal().then(|| Instant::now() + Duration::from_secs(1));
        Progress { objects: 0, next_draw, drawn_width: 0 }
    }

    pub fn advance(&mut self) {
        self.objects += 1;
        if self.next_draw.is_some_and(|next| Instant::now() >= next) {
            self.next_draw = Some(Instant::now() + Duration::from_millis(100));
            let line = format!("Reading the cluster: {} objects", self.objects);
            self.drawn_width = line.len();
            let _ = write!(io::stderr(), "{line}\r");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn_width > 0 {
            let _ = write!(io::stderr(), "{}\r", " ".repeat(self.drawn_width));
        }
    }
}
