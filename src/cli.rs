//! The command line: arguments, dispatch and exit codes.

mod commands;
mod exit;
mod fields;
mod input;
mod manifests;
mod parallel;
mod render;
mod settings;
mod source;
mod terminal;
mod what_if;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use self::exit::Exit;
use commands::{audit, certs, check, demo, revert, serve, snapshot};

const EXAMPLES: &str = "\
Examples:
  berth demo
  berth check -f web.yaml
  helm template shop ./chart | berth check -n shop -f -
  berth audit -A --without-nodes zone=eu-west-1a

Exit codes:
  0  nothing is wrong
  1  something does not fit, or would be denied
  2  the input or the cluster could not be read";

/// Places Kubernetes workloads, and proves that they can be scheduled and rolled out
#[derive(Debug, clap::Parser)]
#[command(name = "berth", version, after_help = EXAMPLES, max_term_width = 100)]
enum Command {
    /// Show the webhook at work on a built-in sample cluster; needs nothing else
    Demo,

    /// Give the webhook's decision for manifests, without installing or changing anything
    #[command(after_help = check::EXAMPLES)]
    Check(check::Args),

    /// Say how running workloads stand: Pending pods, the next rollout, relaxed rules
    #[command(after_help = audit::EXAMPLES)]
    Audit(audit::Args),

    /// Save what Berth reads of a cluster, without environments, commands or Secrets
    #[command(after_help = snapshot::EXAMPLES)]
    Snapshot(snapshot::Args),

    /// Run the admission webhook
    #[command(after_help = serve::EXAMPLES)]
    Serve(crate::server::Args),

    /// Take Berth's changes out of workloads, as before an uninstall
    #[command(after_help = revert::EXAMPLES)]
    Revert(revert::Args),

    /// Make a CA and a serving certificate
    #[command(after_help = certs::EXAMPLES)]
    Certs(certs::Args),

    /// Print the script that completes Berth's arguments in a shell
    #[command(after_help = "Examples:\n  source <(berth completions bash)\n  berth completions fish | source")]
    Completions {
        /// The shell to write for
        shell: clap_complete::Shell,
    },
}

/// Every command and flag, for the reference in the docs.
pub fn definition() -> clap::Command {
    Command::command()
}

pub fn main() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-berth");
    let matches = definition().bin_name(if is_plugin { "kubectl berth" } else { "berth" }).get_matches();
    match Command::from_arg_matches(&matches).map_err(anyhow::Error::from).and_then(run) {
        Ok(Exit::Fine) => ExitCode::SUCCESS,
        Ok(Exit::Trouble) => ExitCode::from(1),
        Err(error) if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Demo => demo::run(),
        Command::Check(args) => check::run(&args),
        Command::Audit(args) => audit::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Revert(args) => revert::run(&args),
        Command::Snapshot(args) => snapshot::run(&args),
        Command::Certs(args) => certs::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition(), "berth", &mut script);
            terminal::print_data(&String::from_utf8(script)?)?;
            Ok(Exit::Fine)
        }
    }
}
