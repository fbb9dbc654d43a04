//! One call to the API server, under a deadline.

use std::time::Duration;

use kube::Client;
use kube::core::request;

use super::error::Error;
use crate::model::version::Version;

/// For a request with a small answer, the client's own retries of 429, 503 and 504 included.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server gives a write 34 s, for its admission webhooks.
pub(super) const WRITE_TIMEOUT: Duration = Duration::from_secs(40);

pub async fn version(client: &Client) -> Result<Version, Error> {
    let action = || "read the API server's version".to_string();
    let info = within(REQUEST_TIMEOUT, action, client.apiserver_version()).await?;
    info.git_version.parse().map_err(|cause| Error::failed(action(), &cause))
}

/// `action` completes "cannot ...".
pub(super) async fn within<T>(
    limit: Duration,
    action: impl Fn() -> String,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    match tokio::time::timeout(limit, call).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(Error::refused(action(), status)),
        Ok(Err(cause)) => Err(Error::failed(action(), &cause)),
        Err(_) => Err(Error::Failed { action: action(), cause: format!("no answer within {limit:.1?}") }),
    }
}

/// Sends a request from one of kube's builders, and reads the whole answer.
pub(super) async fn send(
    client: &Client,
    limit: Duration,
    action: impl Fn() -> String,
    request: Result<hyper::Request<Vec<u8>>, request::Error>,
) -> Result<String, Error> {
    within(limit, action, async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await }).await
}
