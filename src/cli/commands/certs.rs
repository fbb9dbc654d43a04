//! `berth certs`: a CA and a serving certificate, for running the server with files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustls::pki_types::ServerName;
use tempfile::NamedTempFile;
use time::OffsetDateTime;

use crate::cli::exit::Exit;
use crate::cli::terminal::{PLAIN, Page, paint};
use crate::tls::generate::{LIFETIME, ServingIdentity};

pub const EXAMPLES: &str = "\
Examples:
  berth certs --out certs
  berth certs --out certs --host berth.platform.svc";

const CA: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder for ca.crt, tls.crt and tls.key; made if missing
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// A DNS name or IP address that the certificate is for; repeatable
    #[arg(long = "host", value_name = "NAME", value_parser = host)]
    #[arg(default_values = ["berth.berth-system.svc", "localhost", "127.0.0.1"])]
    hosts: Vec<String>,

    /// Replace files that are already there
    #[arg(long)]
    force: bool,
}

fn host(text: &str) -> Result<String, &'static str> {
    let name = ServerName::try_from(text.strip_prefix("*.").unwrap_or(text));
    name.map(|_| text.into()).map_err(|_| "give one DNS name or IP address, without a scheme or a port")
}

pub fn run(args: &Args) -> Result<Exit> {
    let taken = [CA, CERTIFICATE, KEY].map(|name| args.out.join(name)).into_iter().find(|path| path.exists());
    if !args.force
        && let Some(path) = taken
    {
        bail!("{} is already there; --force replaces all three files", path.display());
    }
    let identity = ServingIdentity::generate(&args.hosts, OffsetDateTime::now_utc())?;
    write(&identity, &args.out)?;
    let (folder, hosts, days) = (args.out.display(), args.hosts.join(", "), LIFETIME.whole_days());
    let mut page = Page::default();
    page.hanging("", &paint(PLAIN, &format!("Wrote {CA}, {CERTIFICATE} and {KEY} to {folder}.")));
    page.hanging("", &paint(PLAIN, &format!("Valid for {days} days, for {hosts}.")));
    page.print()?;
    Ok(Exit::Fine)
}

/// Each file starts private and is renamed into place, so the key is never readable by others.
fn write(identity: &ServingIdentity, folder: &Path) -> Result<()> {
    let write_all = || -> Result<()> {
        fs::create_dir_all(folder)?;
        for (name, pem) in [(KEY, &identity.key), (CERTIFICATE, &identity.certificate), (CA, &identity.ca)] {
            let mut draft = NamedTempFile::new_in(folder)?;
            draft.write_all(pem.as_bytes())?;
            #[cfg(unix)]
            if name != KEY {
                draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            }
            draft.persist(folder.join(name))?;
        }
        Ok(())
    };
    write_all().with_context(|| format!("cannot write to {}", folder.display()))
}
