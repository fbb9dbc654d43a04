//! Child processes and folders that never outlive the tests, and commands run to their end.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::Value;

use super::wait::wait_for;

/// A shell that cleans up if this process ends without running destructors, as it does for statics and on a signal.
/// It waits on a pipe that only this process holds open.
struct Watchdog(Child);

impl Watchdog {
    fn arm(cleanup: &str, subject: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {cleanup}"), "watchdog", subject]).process_group(0);
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary folder.
pub struct Folder {
    pub path: PathBuf,
    _watchdog: Watchdog,
}

impl Folder {
    pub fn new() -> Self {
        let path = tempfile::Builder::new().prefix("berth-e2e-").tempdir().unwrap().keep();
        // The pause lets the other watchdogs end the processes that write here.
        Self { _watchdog: Watchdog::arm(r#"sleep 1; rm -rf "$1""#, path.to_str().unwrap()), path }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// A server, killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Both output streams are appended to `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        without_proxies(command).stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| cannot_run(command, &error));
        let watchdog = Some(Watchdog::arm(r#"kill -KILL "$1""#, &child.id().to_string()));
        Self { child, log, watchdog }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        format!("the end of {}:\n{}", self.log.display(), lines[lines.len().saturating_sub(25)..].join("\n"))
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap()?;
        self.watchdog = None;
        Some(status)
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("a server ended with {status}; {}", self.log_tail());
        }
    }

    /// Sends a signal by name, such as `TERM` or `STOP`.
    pub fn signal(&mut self, name: &str) {
        self.assert_running();
        run(Command::new("sh").args(["-c", r#"kill -s "$1" "$2""#, "kill", name, &self.id().to_string()]), "").ok();
    }

    /// Sends SIGTERM and waits for the end.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal("TERM");
        wait_for("a server to stop", || self.exit_status().ok_or_else(|| self.log_tail()))
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.watchdog = None;
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn without_proxies(command: &mut Command) -> &mut Command {
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command
}

fn cannot_run(command: &Command, error: &std::io::Error) -> ! {
    panic!("cannot run {}: {error}. scripts/tools installs what the tests need.", command.get_program().display())
}

/// Runs a command to its end, with `input` as its standard input.
pub fn run(command: &mut Command, input: &str) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let output = without_proxies(command).stdin(stdin).output().unwrap_or_else(|error| cannot_run(command, &error));
    let program = Path::new(command.get_program()).file_name().unwrap();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    Output {
        command: words.join(" "),
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// What a command printed. The assertions return it, so that they chain.
#[derive(Debug)]
pub struct Output {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn is_ok(&self) -> bool {
        self.code == Some(0)
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// A webhook refused the request, in a message with all these words.
    #[track_caller]
    pub fn denied(self, words: &[&str]) -> Self {
        let refused = self.code != Some(0) && has_all(&self.stderr, &["denied the request"]);
        assert!(refused && has_all(&self.stderr, words), "expected a denial with {words:?}: {self:#?}");
        self
    }

    /// The command succeeded, and one of its warnings has all these words, in any letter case.
    #[track_caller]
    pub fn warns(self, words: &[&str]) -> Self {
        assert!(self.has_warning(words), "expected a warning with {words:?}: {self:#?}");
        self.ok()
    }

    /// The command succeeded without a warning.
    #[track_caller]
    pub fn quiet(self) -> Self {
        assert!(self.warnings().is_empty(), "expected no warning: {self:#?}");
        self.ok()
    }

    pub fn has_warning(&self, words: &[&str]) -> bool {
        self.warnings().iter().any(|warning| has_all(warning, words))
    }

    /// The warnings, as kubectl prints them.
    pub fn warnings(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix("Warning: ")).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

fn has_all(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(&word.to_lowercase()))
}
