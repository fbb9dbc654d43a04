//! Makes the client, from the same files and environment variables as kubectl.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use hyper::header::{AUTHORIZATION, HeaderValue, USER_AGENT};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use kube::client::{Body, ClientBuilder, ConfigExt, RustlsTlsError};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tower::buffer::BufferLayer;
use tower::util::MapRequestLayer;

use super::error::{Error, described};
use crate::text::{printable, quoted};

/// The same as in kube's own client.
const MOST_QUEUED_REQUESTS: usize = 1024;

/// Chooses as kubectl does: the given file, or else the usual kubeconfig, or else the pod's own cluster.
/// Sends nothing yet.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, Error> {
    if let Some(path) = kubeconfig {
        return client(config(Kubeconfig::read_from(path).map_err(Error::config)?, context)?);
    }
    // kubectl passes over a listed file that does not exist.
    let (found, missing): (Vec<_>, Vec<_>) = usual_paths().into_iter().partition(|path| path.exists());
    if found.is_empty() {
        let Some(config) = own_cluster(kubeconfig, context) else {
            return Err(Error::Config(format!("there is none at {missing:?}")));
        };
        return client(config);
    }
    let merged = found.iter().try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?));
    client(config(merged.map_err(Error::config)?, context)?)
}

/// As [`connect`], but the pod's own cluster comes before the usual kubeconfig.
pub async fn connect_from_pod(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, Error> {
    match own_cluster(kubeconfig, context) {
        Some(config) => client(config),
        None => connect(kubeconfig, context).await,
    }
}

fn own_cluster(kubeconfig: Option<&Path>, context: Option<&str>) -> Option<Config> {
    if kubeconfig.is_some() || context.is_some() {
        return None;
    }
    Config::incluster().ok()
}

fn usual_paths() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<PathBuf> = env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        paths.extend(env::home_dir().map(|home| home.join(".kube").join("config")));
    }
    paths
}

/// kube's own conversion reads `NO_PROXY` itself, and fails on lists that kubectl takes.
fn config(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Config, Error> {
    let name = context.or(kubeconfig.current_context.as_deref());
    let name = name.ok_or_else(|| Error::config(KubeconfigError::CurrentContextNotSet))?;
    let context = kubeconfig.contexts.into_iter().find(|one| one.name == name).and_then(|one| one.context);
    let context = context.ok_or_else(|| Error::Config(format!("it has no context {}", quoted(name))))?;
    let cluster = kubeconfig.clusters.into_iter().find(|one| one.name == context.cluster).and_then(|one| one.cluster);
    let cluster = cluster.ok_or_else(|| Error::Config(format!("it has no cluster {}", quoted(&context.cluster))))?;
    let user = kubeconfig.auth_infos.into_iter().find(|one| context.user.as_ref() == Some(&one.name));

    let mut config = Config::new(server(&cluster)?);
    config.proxy_url = proxy(&cluster, &config.cluster_url)?;
    config.auth_info = user.and_then(|user| user.auth_info).unwrap_or_default();
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    if let Some(namespace) = context.namespace.filter(|namespace| !namespace.is_empty()) {
        config.default_namespace = namespace;
    }
    // This has the certificate authority, whether the kubeconfig holds it or names a file.
    let loaded = ExecAuthCluster::try_from(&cluster).map_err(Error::config)?;
    if let Some(pem) = &loaded.certificate_authority_data {
        let roots = CertificateDer::pem_slice_iter(pem).map(|root| root.map(|root| root.to_vec()));
        let roots: Result<Vec<_>, _> = roots.collect();
        config.root_cert = Some(roots.map_err(|cause| Error::Config(format!("certificate-authority: {cause}")))?);
    }
    if let Some(exec) = &mut config.auth_info.exec {
        exec.cluster = Some(loaded);
    }
    Ok(config)
}

fn server(cluster: &Cluster) -> Result<Uri, Error> {
    let text = cluster.server.as_deref().ok_or_else(|| Error::config(KubeconfigError::MissingClusterUrl))?;
    match text.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("https" | "http")) => Ok(url),
        _ => Err(Error::Config(format!("server {} is not a URL with a scheme; write https://HOST:PORT", quoted(text)))),
    }
}

fn proxy(cluster: &Cluster, server: &Uri) -> Result<Option<Uri>, Error> {
    let variable = |name: &str| {
        let spellings = [name.to_string(), name.to_lowercase()];
        spellings.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.is_empty()).unwrap_or_default()
    };
    let mut url = cluster.proxy_url.clone().unwrap_or_default();
    if url.is_empty() && !is_direct(server, &variable("NO_PROXY")) {
        url = variable(if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" });
    }
    if url.is_empty() {
        return Ok(None);
    }
    if !url.contains("://") {
        url.insert_str(0, "http://");
    }
    url.parse().map(Some).map_err(|cause| Error::config(KubeconfigError::ParseProxyUrl(cause)))
}

/// Whether kubectl would go round the environment's proxy.
fn is_direct(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        return true;
    }
    // The matcher knows neither `HOST:PORT` nor `*.DOMAIN`.
    let default_port = if server.scheme_str() == Some("https") { 443 } else { 80 };
    let port = format!(":{}", server.port_u16().unwrap_or(default_port));
    let hosts = no_proxy.split(',').map(str::trim).map(|entry| entry.strip_suffix(&port).unwrap_or(entry));
    let hosts: Vec<&str> = hosts.map(|host| host.trim_matches(['[', ']']).trim_start_matches("*.")).collect();
    Matcher::builder().all("http://proxy").no(hosts.join(",")).build_lossy().intercept(server).is_none()
}

fn client(mut config: Config) -> Result<Client, Error> {
    // kube sends none, and the API server's audit log tells clients apart by it.
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("berth/", env!("CARGO_PKG_VERSION")))));
    if let Some(path) = config.auth_info.token_file.take() {
        return client_with_token_file(config, path);
    }
    require_sendable_token(&config.auth_info)?;
    // kube runs a plugin three times while it builds a client. A layer made beforehand runs it once, and again when
    // the token expires. There is no such layer for a plugin that gives a certificate.
    if config.auth_info.exec.is_some()
        && let Some(credentials) = config.auth_layer().map_err(unusable)?
    {
        config.auth_info.exec = None;
        let builder = ClientBuilder::try_from(config).map_err(unusable)?;
        return Ok(builder.with_layer(&BufferLayer::new(MOST_QUEUED_REQUESTS)).with_layer(&credentials).build());
    }
    Client::try_from(config).map_err(unusable)
}

/// The file is read here, because kube would send its final newline as part of the token.
fn client_with_token_file(mut config: Config, path: String) -> Result<Client, Error> {
    // With kubectl too, the file comes first.
    (config.auth_info.token, config.auth_info.exec) = (None, None);
    let mut header = read_token(&path)?;
    let authorize = MapRequestLayer::new(move |mut request: Request<Body>| {
        // Tokens are rotated, and the last one serves while the file is being replaced.
        if let Ok(newer) = read_token(&path) {
            header = newer;
        }
        request.headers_mut().insert(AUTHORIZATION, header.clone());
        request
    });
    Ok(ClientBuilder::try_from(config).map_err(unusable)?.with_layer(&authorize).build())
}

fn read_token(path: &str) -> Result<HeaderValue, Error> {
    let fault = |problem: &str| Error::Config(format!("tokenFile {}: {problem}", printable(path)));
    let text = fs::read_to_string(path).map_err(|cause| fault(&described(&cause)))?;
    let token = text.trim();
    if token.is_empty() {
        return Err(fault("it is empty"));
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| fault("it must hold one line"))?;
    header.set_sensitive(true);
    Ok(header)
}

/// kube panics on a token that cannot be a header. The token can be read only by serializing the user.
fn require_sendable_token(user: &AuthInfo) -> Result<(), Error> {
    let user = serde_json::to_value(user).map_err(Error::config)?;
    if HeaderValue::try_from(user["token"].as_str().unwrap_or_default()).is_err() {
        return Err(Error::Config("the token has a line break or a control character in it".into()));
    }
    Ok(())
}

/// kube reports a bad client certificate as a bad key, so this names the real cause.
fn unusable(error: kube::Error) -> Error {
    let kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(rustls::Error::InvalidCertificate(cause))) = &error
    else {
        return Error::config(error);
    };
    // rustls has no variant of its own for this.
    if format!("{cause:?}").contains("UnsupportedCertVersion") {
        let advice = "have it signed again with an extension, such as extendedKeyUsage=clientAuth";
        return Error::Config(format!("the client certificate is X.509 v1, and Berth needs v3; {advice}"));
    }
    Error::Config(format!("the client certificate is not valid: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, expected) in [
            ("https://api.example.com", "", false),
            ("https://api.example.com", ",", false),
            ("https://api.example.com", "other.example, not a host,", false),
            ("https://api.example.com", "ample.com", false),
            ("https://api.example.com", "api.example.com,", true),
            ("https://api.example.com", "a,, example.com", true),
            ("https://api.example.com", "*.example.com", true),
            ("https://api.example.com", ".example.com:443", true),
            ("https://api.example.com:6443", "api.example.com:443", false),
            ("https://192.0.2.1:6443", "192.0.2.0/24,", true),
            ("https://192.0.2.1:6443", "192.0.2.1:6443", true),
            ("https://192.0.2.1:6443", "*", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://127.0.0.1:6443", "", true),
            ("https://[::1]:6443", "", true),
            ("http://localhost:8001", "", true),
        ] {
            assert_eq!(is_direct(&server.parse().unwrap(), no_proxy), expected, "{server} with {no_proxy:?}");
        }
    }
}
