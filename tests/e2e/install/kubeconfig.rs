//! What kubectl takes, Berth takes too, or it names the cause.

use std::fs;
use std::process::Command;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::harness::{ADMIN_TOKEN, API_PORT, Cluster, Output, run};

/// `berth snapshot`, with the administrator's kubeconfig changed in its one user and its one cluster.
fn snapshot(cluster: &Cluster, user: Value, server: Value) -> Command {
    let mut config: Value = serde_json::from_slice(&fs::read(&cluster.plane.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = user;
    json_patch::merge(&mut config["clusters"][0]["cluster"], &server);
    let mut command = cluster.plane.client(env!("CARGO_BIN_EXE_berth"));
    command.arg("snapshot").env("KUBECONFIG", cluster.plane.write("changed.kubeconfig", &config.to_string()));
    command
}

fn admin() -> Value {
    json!({"token": ADMIN_TOKEN})
}

#[track_caller]
fn assert_connects(cluster: &Cluster, command: &mut Command) {
    // Not `run`, which clears the proxy variables.
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains(&cluster.namespace));
}

#[track_caller]
fn assert_fails(mut command: Command, words: &str) -> Output {
    let output = run(&mut command, "").exits(2);
    assert!(output.stderr.contains(words), "no {words:?} in {output:#?}");
    output
}

#[test]
fn a_missing_file_in_the_list_is_passed_over() {
    let cluster = Cluster::without_berth();
    cluster.plane.write("first", "current-context: test");
    let mut command = snapshot(&cluster, admin(), json!({}));
    assert_connects(&cluster, command.env("KUBECONFIG", "missing:first::changed.kubeconfig:also/missing"));
    command.env("KUBECONFIG", "missing");
    assert_fails(command, "there is none at [\"missing\"]");
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let cluster = Cluster::without_berth();
    let from_file = || snapshot(&cluster, json!({"tokenFile": "token", "token": "stale"}), json!({}));
    for ending in ["", "\n", "\r\n"] {
        cluster.plane.write("token", &format!("{ADMIN_TOKEN}{ending}"));
        assert_connects(&cluster, &mut from_file());
    }
    cluster.plane.write("token", "two\nlines\n");
    assert_fails(from_file(), "it must hold one line");
    let inline = assert_fails(snapshot(&cluster, json!({"token": "hidden\n"}), json!({})), "a line break");
    assert!(!inline.stderr.contains("hidden"));
}

#[test]
fn proxies_are_chosen_as_kubectl_chooses_them() {
    let cluster = Cluster::without_berth();
    let closed = format!("http://{}:1", cluster.plane.address);
    for no_proxy in [format!("{},", cluster.plane.address), String::new()] {
        let mut command = snapshot(&cluster, admin(), json!({}));
        assert_connects(&cluster, command.env("HTTPS_PROXY", &closed).env("NO_PROXY", no_proxy));
    }
    let mut command = snapshot(&cluster, admin(), json!({"proxy-url": closed}));
    command.env("NO_PROXY", "*");
    assert_fails(command, "Connection refused");
}

#[test]
fn a_server_without_a_scheme_is_named() {
    let cluster = Cluster::without_berth();
    for server in [format!("{}:{API_PORT}", cluster.plane.address), "localhost".into(), "/".into()] {
        let words = format!("server {server:?} is not a URL with a scheme");
        assert_fails(snapshot(&cluster, admin(), json!({"server": server})), &words);
    }
}

#[test]
fn an_exec_plugin_runs_once_and_again_when_its_token_expires() {
    let cluster = Cluster::without_berth();
    let version = "client.authentication.k8s.io/v1";
    // The first run's token has `expiry`, and later ones last.
    let runs = |expiry: Value| {
        for (file, expiry) in [("credential", expiry), ("later", json!("2100-01-01T00:00:00Z"))] {
            let status = json!({"token": ADMIN_TOKEN, "expirationTimestamp": expiry});
            let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
            cluster.plane.write(file, &credential.to_string());
        }
        let log = cluster.plane.write("runs", "");
        let script = r#"echo "$KUBERNETES_EXEC_INFO" >>runs; cat credential; cp later credential"#;
        let exec = json!({
            "apiVersion": version, "command": "sh", "args": ["-c", script],
            "interactiveMode": "Never", "provideClusterInfo": true,
        });
        assert_connects(&cluster, &mut snapshot(&cluster, json!({"exec": exec}), json!({})));
        let log = fs::read_to_string(log).unwrap();
        assert!(log.contains(&format!("https://{}", cluster.plane.address)), "{log}");
        log.lines().count()
    };
    assert_eq!(runs(Value::Null), 1);
    assert_eq!(runs(json!("2100-01-01T00:00:00Z")), 1);
    assert_eq!(runs(json!("2000-01-01T00:00:00Z")), 2);
}

#[test]
fn a_version_1_client_certificate_is_named() {
    const VERSION_3: [u8; 5] = [0xa0, 3, 2, 1, 2];
    let cluster = Cluster::without_berth();
    let pair = rcgen::generate_simple_self_signed(["user".into()]).unwrap();
    let mut der = pair.cert.der().to_vec();
    let at = der.windows(VERSION_3.len()).position(|bytes| bytes == VERSION_3).unwrap();
    der[at + VERSION_3.len() - 1] = 0;
    let base64 = json!(ByteString(der));
    let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", base64.as_str().unwrap());
    let user = json!({
        "client-certificate": cluster.plane.write("user.crt", &pem),
        "client-key": cluster.plane.write("user.key", &pair.signing_key.serialize_pem()),
    });
    assert_fails(snapshot(&cluster, user, json!({})), "the client certificate is X.509 v1");
}
