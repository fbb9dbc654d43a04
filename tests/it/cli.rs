//! The binary, run as a user runs it, against snapshots.

mod audit;
mod check;
mod commands;
mod errors;
mod escapes;
mod large;
mod one_model;
mod reference;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;

use crate::objects::{Edit, deployment_named};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cli");
const WEB: &str = include_str!("../fixtures/cli/web.yaml");

#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

/// Runs in the fixtures' folder, with no cluster within reach.
fn command(program: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(arguments.split_whitespace()).current_dir(FIXTURES).env_clear().env("KUBECONFIG", "no-such-file");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(command: &mut Command, input: &str) -> Run {
    let mut child = command.spawn().unwrap();
    let _may_exit_unread = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn berth(arguments: &str, input: &str) -> Run {
    run(&mut command(env!("CARGO_BIN_EXE_berth"), arguments), input)
}

fn check(flags: &str, manifests: &str) -> Run {
    berth(&format!("check -f - --snapshot cluster.yaml {flags}"), manifests)
}

impl Run {
    #[track_caller]
    fn exits(self, code: i32) -> Run {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    fn fails_with(self, words: &str) {
        assert!(self.code == 2 && self.stdout.is_empty() && self.stderr.contains(words), "no {words:?} in {self:#?}");
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// One key of each workload in a JSON report.
    fn each(&self, key: &str) -> Value {
        self.json()["workloads"].as_array().unwrap().iter().map(|workload| workload[key].clone()).collect()
    }

    #[track_caller]
    fn looks_like(&self, golden: &str) {
        assert!(self.stdout.lines().all(|line| line.chars().count() <= 80), "{}", self.stdout);
        assert_file(&Path::new(FIXTURES).join("golden").join(golden), &self.stdout);
    }
}

#[track_caller]
fn assert_file(path: &Path, actual: &str) {
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(path, actual).unwrap();
    }
    let expected = fs::read_to_string(path).unwrap_or_default();
    let diff = diffy::create_patch(&expected, actual);
    assert!(expected == actual, "{} is out of date; UPDATE_GOLDEN=1 rewrites it\n{diff}", path.display());
}

/// A Deployment in shop as JSON text, with the image that those in cluster.yaml have. `pod` is merged into its pod spec.
fn deployment(name: &str, replicas: u32, cpu: &str, pod: Value) -> String {
    deployment_named(name, replicas).in_namespace("shop").image("example/app").cpu(cpu).pod(pod).to_string()
}
