//! The options of `berth serve` that concern certificates.

use std::path::PathBuf;

/// Where `berth serve` gets its certificate.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "tls")]
#[command(next_help_heading = "Certificates")]
pub struct Args {
    /// Serve this PEM certificate chain, reloaded when it changes, instead of managing certificates
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Require of every caller of the webhook a client certificate from one of these PEM CAs, which are read once
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// The namespace of Berth's Service and Secret
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE", default_value = "berth-system")]
    pub namespace: String,

    /// The Service that a managed certificate names
    #[arg(long, value_name = "NAME", default_value = "berth")]
    pub service: String,

    /// The Secret that holds managed certificates
    #[arg(long, value_name = "NAME", default_value = "berth-tls")]
    pub tls_secret: String,

    /// The mutating and validating webhook configurations whose caBundle Berth keeps current
    #[arg(long, value_name = "NAME", default_value = "berth")]
    pub webhook_configuration: String,
}
