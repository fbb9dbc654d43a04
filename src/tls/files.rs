//! Serves a certificate from files. They are polled, which sees every way to replace one, symlink swaps included.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use time::OffsetDateTime;
use tokio::task::JoinSet;

use super::{
    error::Error,
    resolver::{Pair, Resolver},
};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub fn start(certificate: &Path, key: &Path, tasks: &mut JoinSet<()>) -> Result<Arc<Resolver>, Error> {
    let files = Files { certificate: certificate.into(), key: key.into() };
    let resolver = Resolver::new(files.load()?);
    tasks.spawn(poll(files, resolver.clone()));
    Ok(resolver)
}

async fn poll(files: Files, resolver: Arc<Resolver>) {
    let mut reported = None;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let (files, resolver) = (files.clone(), resolver.clone());
        let Ok(outcome) = tokio::task::spawn_blocking(move || files.reload(&resolver)).await else { continue };
        let problem = outcome.err().map(|error| error.to_string());
        if let Some(error) = &problem
            && problem != reported
        {
            tracing::warn!(error, "keeping the last good certificate");
        }
        reported = problem;
    }
}

#[derive(Clone)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

impl Files {
    fn reload(&self, resolver: &Resolver) -> Result<(), Error> {
        self.load().map(|pair| resolver.serve(pair))
    }

    fn load(&self) -> Result<Pair, Error> {
        let read = |path: &Path| fs::read(path).map_err(|cause| Error::Read { path: path.into(), cause });
        let unusable = |cause| Error::Unusable { certificate: self.certificate.clone(), key: self.key.clone(), cause };
        let pair = Pair::from_pem(&read(&self.certificate)?, &read(&self.key)?).map_err(unusable)?;
        if pair.not_after < OffsetDateTime::now_utc().unix_timestamp() {
            return Err(Error::Expired(self.certificate.clone()));
        }
        Ok(pair)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tls::generate::ServingIdentity;

    fn aged(days: i64) -> ServingIdentity {
        ServingIdentity::generate(&["localhost".into()], OffsetDateTime::now_utc() - time::Duration::days(days))
            .unwrap()
    }

    fn write(dir: &Path, certificate: &ServingIdentity, key: &ServingIdentity) -> Files {
        let files = Files { certificate: dir.join("tls.crt"), key: dir.join("tls.key") };
        fs::write(&files.certificate, &certificate.certificate).unwrap();
        fs::write(&files.key, &key.key).unwrap();
        files
    }

    #[test]
    fn a_mismatched_expired_or_missing_pair_keeps_the_last_good_one() {
        let dir = tempfile::tempdir().unwrap();
        let (good, new, expired) = (aged(10), aged(0), aged(400));
        let files = write(dir.path(), &good, &good);
        let resolver = Resolver::new(files.load().unwrap());

        assert!(matches!(write(dir.path(), &new, &good).reload(&resolver), Err(Error::Unusable { .. })));
        assert!(matches!(write(dir.path(), &expired, &expired).reload(&resolver), Err(Error::Expired(_))));
        fs::remove_file(&files.key).unwrap();
        assert!(matches!(files.reload(&resolver), Err(Error::Read { path, .. }) if path == files.key));
        assert_eq!(resolver.expiry(), good.not_after);
    }

    #[tokio::test]
    async fn replaced_files_are_served_without_a_restart() {
        let dir = tempfile::tempdir().unwrap();
        let (old, new) = (aged(10), aged(0));
        let files = write(dir.path(), &old, &old);
        let mut tasks = JoinSet::new();
        let resolver = start(&files.certificate, &files.key, &mut tasks).unwrap();
        assert_eq!(resolver.expiry(), old.not_after);

        write(dir.path(), &new, &new);
        let reloaded = async {
            while resolver.expiry() != new.not_after {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(10), reloaded).await.unwrap();
        assert!(tasks.len() == 1 && tasks.try_join_next().is_none(), "the caller supervises the running task");
    }
}
