//! `berth serve`: reads the server's files, and runs it.

use anyhow::Result;
use tokio::runtime::Runtime;

use crate::cli::exit::Exit;
use crate::cli::input::Input;
use crate::cli::settings;
use crate::cli::source::Source;
use crate::server;

pub const EXAMPLES: &str = "\
Examples:
  berth serve --listen 0.0.0.0:8443 --admin-listen 0.0.0.0:8080
  berth serve --snapshot cluster.json \\
      --tls-cert certs/tls.crt --tls-key certs/tls.key";

pub fn run(args: &server::Args) -> Result<Exit> {
    // The allocator would hold freed list pages for a second, which at a relist is most of the peak.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    let settings = settings::read(args.config.as_deref())?;
    let mut snapshot = None;
    if let Some(path) = &args.snapshot {
        let source = Source::of_file(Input::open(path)?, args.kubernetes_version, &settings)?;
        snapshot = Some(source.load(None)?.freeze());
    }
    let runtime = Runtime::new()?;
    let outcome = runtime.block_on(server::run(args, settings, snapshot));
    // The server has drained. A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome?;
    Ok(Exit::Fine)
}
