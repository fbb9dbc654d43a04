//! Certificates, keys and CAs that all parse, but do not belong together.

use berth::tls::generate::ServingIdentity;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::limits::ca_bundle;
use super::{MUTATING, Stream, relaxed};
use crate::harness::{Berth, BerthOptions, Cluster, wait_until};
use crate::objects::{Edit, deployment_named};

const SECRET: &str = "/api/v1/namespaces/berth-system/secrets/berth-tls";

fn stored(cluster: &Cluster) -> Value {
    let bytes = ByteString::deserialize(&cluster.api().get(SECRET)["data"]["certificates.json"]).unwrap();
    serde_json::from_slice(&bytes.0).unwrap()
}

fn store(cluster: &Cluster, changes: &Value) {
    let mut state = stored(cluster);
    json_patch::merge(&mut state, changes);
    cluster.api().patch(SECRET, &json!({"data": {"certificates.json": ByteString(state.to_string().into())}}));
}

fn identity(host: &str) -> ServingIdentity {
    ServingIdentity::generate(&[host.into()], OffsetDateTime::now_utc()).unwrap()
}

#[test]
fn parts_of_another_pair_in_the_secret_are_put_right_and_fail_no_write() {
    let cluster = relaxed(&BerthOptions::default());
    let sound = stored(&cluster)["serving"].take();
    let (other, mut misnamed) = (identity("berth.berth-system.svc"), identity("other.berth-system.svc"));
    misnamed.hosts = other.hosts.clone();

    let stream = Stream::start(&cluster);
    for damage in [json!({"ca": other.ca}), json!(misnamed)] {
        store(&cluster, &json!({"serving": damage}));
        let damaged_at = std::time::Instant::now();
        stream.wait_for_more();
        wait_until("the Secret to be restored", || stored(&cluster)["serving"] == sound);
        assert!(damaged_at.elapsed().as_secs() < 25, "only the poll, every 30 s, saw it: the watch does not work");
    }
    stream.finish();
    assert!(String::from_utf8(ca_bundle(&cluster)).unwrap().contains(sound["ca"].as_str().unwrap()));
}

#[test]
fn a_secret_of_the_first_release_is_served_and_left_as_it_is() {
    let mut cluster = Cluster::with_berth();
    cluster.berth().replicas[0].kill();
    let made = identity("berth.berth-system.svc");
    let mut released: Value = serde_json::from_str(include_str!("../../fixtures/released/certificates.json")).unwrap();
    let parts = json!({"ca": made.ca, "certificate": made.certificate, "key": made.key, "notAfter": made.not_after});
    json_patch::merge(&mut released["serving"], &parts);
    let data = json!({"certificates.json": ByteString(released.to_string().into())});
    let written = cluster.api().patch(SECRET, &json!({"data": data}));

    // The API server reaches Berth with this CA alone, so Berth serves this certificate.
    cluster.berth().restart();
    assert_eq!(ca_bundle(&cluster), made.ca.as_bytes());
    assert_eq!(cluster.api().get(SECRET)["metadata"]["resourceVersion"], written["metadata"]["resourceVersion"]);
}

#[test]
fn a_replica_that_starts_on_a_wrong_ca_makes_a_new_pair() {
    let mut cluster = Cluster::with_berth();
    cluster.berth().replicas[0].kill();
    let wrong = identity("berth.berth-system.svc").ca;
    store(&cluster, &json!({"serving": {"ca": wrong}}));

    cluster.berth().replicas[0].respawn();
    cluster.berth().replicas[0].wait_until_ready();
    assert!(!String::from_utf8(ca_bundle(&cluster)).unwrap().contains(&wrong), "the wrong CA was published");
    cluster.berth().wait_until_serving();
}

#[test]
fn a_ca_bundle_that_does_not_match_certificate_files_is_reported() {
    let cluster = Cluster::without_berth();
    let ServingIdentity { certificate, key, .. } = identity("berth.berth-system.svc");
    let (certificate, key) = (cluster.plane.write("own.crt", &certificate), cluster.plane.write("own.key", &key));
    let flags = vec![format!("--tls-cert={}", certificate.display()), format!("--tls-key={}", key.display())];
    Berth::apply_manifests(&cluster.plane, "manifests");
    let mut registration = cluster.api().get(MUTATING);
    for webhook in registration["webhooks"].as_array_mut().unwrap() {
        webhook["clientConfig"]["caBundle"] = json!(ByteString(identity("berth.berth-system.svc").ca.into()));
    }
    cluster.api().request("PUT", MUTATING, &registration).ok();

    let mut berth = Berth::spawn(&cluster.plane, &BerthOptions { flags, ..BerthOptions::default() });
    berth.replicas[0].wait_until_ready();
    wait_until("the API server's rejection to be counted and logged", || {
        cluster.api().post(&deployment_named("web", 1).in_namespace(&cluster.namespace), "?dryRun=All").ok();
        berth.metric("berth_certificate_rejections_total", &[]) > 0.0
            && berth.replicas[0].log().contains("check the caBundle")
    });
}
