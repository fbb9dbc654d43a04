//! `--client-ca`, behind an API server that has a client certificate for its webhooks.

use std::fs;
use std::path::Path;

use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::json;

use crate::harness::{Berth, BerthOptions, Cluster, ControlPlane, Options, wait_until};
use crate::objects::{Edit, deployment_named};

const REFUSED: &str = "berth_refused_connections_total";
const FOR_THE_CERTIFICATE: &[&str] = &["reason=\"client-certificate\""];

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Writes what the API server needs to show webhooks a certificate from `ca`, and gives the flag for it.
fn admission_flag(folder: &Path, ca: &CertifiedIssuer<'_, KeyPair>) -> String {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    let user = json!({
        "client-certificate-data": ByteString(params.signed_by(&key, ca).unwrap().pem().into()),
        "client-key-data": ByteString(key.serialize_pem().into()),
    });
    let (kubeconfig, admission) = (folder.join("webhooks.kubeconfig"), folder.join("admission.json"));
    let users = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    fs::write(&kubeconfig, users.to_string()).unwrap();

    let version = "apiserver.config.k8s.io/v1";
    let webhooks =
        json!({"apiVersion": version, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": kubeconfig});
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": webhooks}));
    let configuration = json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins});
    fs::write(&admission, configuration.to_string()).unwrap();
    format!("--admission-control-config-file={}", admission.display())
}

fn requiring(client_ca: &Path) -> BerthOptions {
    BerthOptions { flags: vec![format!("--client-ca={}", client_ca.display())], ..BerthOptions::default() }
}

/// Sends writes to Berth until it has refused one, and has said so.
fn wait_for_a_refusal(plane: &ControlPlane, berth: &mut Berth, cause: &str) {
    berth.replicas[0].wait_until_ready();
    wait_until("a refusal", || {
        plane.api.post(&deployment_named("web", 1).in_namespace("default"), "?dryRun=All").ok();
        berth.metric(REFUSED, FOR_THE_CERTIFICATE) > 0.0 && berth.replicas[0].log().contains(cause)
    });
    assert_eq!(berth.metric("berth_admissions_total", &[]), 0.0);
}

#[test]
fn the_api_servers_certificate_is_accepted_only_if_one_of_the_cas_signed_it() {
    let (folder, ca) = (tempfile::tempdir().unwrap(), authority("clients"));
    let api_server_flags = vec![admission_flag(folder.path(), &ca)];
    let plane = ControlPlane::start_with(Options { api_server_flags, ..Options::default() });

    let client_ca = plane.write("client-ca.crt", &(authority("former").pem() + &ca.pem()));
    let mut berth = Berth::install(&plane, &requiring(&client_ca));
    assert!(berth.metric("berth_admissions_total", &["outcome=\"patched\""]) > 0.0);
    assert_eq!(berth.metric(REFUSED, &[]), 0.0);

    // It has the same name, or the API server would not offer its certificate.
    plane.write("client-ca.crt", &authority("clients").pem());
    berth.replicas[0].respawn();
    wait_for_a_refusal(&plane, &mut berth, "invalid peer certificate");
}

#[test]
fn an_api_server_without_a_certificate_is_refused_and_the_log_says_so() {
    let cluster = Cluster::without_berth();
    let client_ca = cluster.plane.write("client-ca.crt", &authority("clients").pem());
    Berth::apply_manifests(&cluster.plane, "manifests");
    let mut berth = Berth::spawn(&cluster.plane, &requiring(&client_ca));
    wait_for_a_refusal(&cluster.plane, &mut berth, "peer sent no certificates");
}
