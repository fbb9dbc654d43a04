//! Whose an address is, as pods come and go.

use serde_json::{Value, json};

use super::*;
use crate::model::version::Version;

fn watched() -> Addresses {
    let addresses = Addresses::new(Arc::default());
    addresses.note(&CacheUpdate::Current(Instant::now()));
    addresses
}

fn pod(namespace: &str, name: &str, addresses: &[&str]) -> Value {
    let pod_ips: Vec<Value> = addresses.iter().map(|ip| json!({"ip": ip})).collect();
    json!({"metadata": {"namespace": namespace, "name": name}, "status": {"podIPs": pod_ips}})
}

fn add(addresses: &Addresses, namespace: &str, name: &str, pod_ips: &[&str]) {
    addresses.set(&pod(namespace, name, pod_ips).to_string());
}

fn is_untrusted(addresses: &Addresses, address: &str) -> bool {
    addresses.is_untrusted(address.parse().unwrap())
}

#[test]
fn both_families_are_known_however_they_are_written() {
    let addresses = &watched();
    add(addresses, "shop", "dual", &["2001:db8:0::A", "192.0.2.1"]);
    add(addresses, "shop", "mapped", &["not an address", "::ffff:192.0.2.2"]);
    for known in ["2001:db8::a", "192.0.2.1", "::ffff:192.0.2.1", "192.0.2.2"] {
        assert!(is_untrusted(addresses, known), "{known}");
    }
    for unknown in ["2001:db8::b", "192.0.2.3", "::192.0.2.1"] {
        assert!(!is_untrusted(addresses, unknown), "{unknown}");
    }
}

#[test]
fn a_reused_address_is_untrusted_while_only_untrusted_pods_have_it() {
    let addresses = &watched();
    add(addresses, "shop", "old", &["192.0.2.1"]);
    add(addresses, "shop", "new", &["192.0.2.1"]);
    addresses.remove(PodId::of("shop", "old"));
    assert!(is_untrusted(addresses, "192.0.2.1"));

    add(addresses, "kube-system", "agent", &["192.0.2.1"]);
    add(addresses, "shop", "new", &["192.0.2.1"]);
    assert!(!is_untrusted(addresses, "192.0.2.1"));
    addresses.remove(PodId::of("kube-system", "agent"));
    assert!(is_untrusted(addresses, "192.0.2.1"));

    addresses.remove(PodId::of("shop", "new"));
    let index = addresses.index.read().unwrap();
    assert!(index.v4.by_pod.is_empty() && index.v4.counts.is_empty());
}

#[test]
fn a_pod_with_a_new_address_gives_up_its_former_ones() {
    let addresses = &watched();
    add(addresses, "shop", "web", &["192.0.2.1", "2001:db8::1"]);
    add(addresses, "shop", "web", &["192.0.2.2"]);
    let answers = ["192.0.2.1", "2001:db8::1", "192.0.2.2"].map(|address| is_untrusted(addresses, address));
    assert_eq!(answers, [false, false, true]);
}

#[test]
fn a_host_network_pods_address_is_trusted_whoever_else_has_it() {
    let addresses = &watched();
    let mut on_host = pod("shop", "exporter", &["192.0.2.1"]);
    on_host["spec"] = json!({"hostNetwork": true});
    addresses.set(&on_host.to_string());
    add(addresses, "shop", "web", &["192.0.2.1"]);
    assert!(!is_untrusted(addresses, "192.0.2.1"));
}

#[test]
fn no_address_is_untrusted_while_the_watch_is_broken_silent_or_listing() {
    let addresses = &watched();
    add(addresses, "shop", "web", &["192.0.2.1"]);
    for doubt in [CacheUpdate::Behind(Instant::now()), CacheUpdate::Current(Instant::now() - OVERDUE_AFTER)] {
        addresses.note(&doubt);
        assert!(!is_untrusted(addresses, "192.0.2.1"));
        addresses.note(&CacheUpdate::Current(Instant::now()));
        assert!(is_untrusted(addresses, "192.0.2.1"));
    }

    addresses.note(&CacheUpdate::BeginList(Version::default()));
    add(addresses, "shop", "other", &["192.0.2.2"]);
    assert!(!is_untrusted(addresses, "192.0.2.2"), "a trusted pod with this address may be on the next page");
    addresses.note(&CacheUpdate::Current(Instant::now()));
    assert_eq!(["192.0.2.1", "192.0.2.2"].map(|address| is_untrusted(addresses, address)), [false, true]);
}
