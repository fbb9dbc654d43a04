//! `snapshot`, `certs`, `demo`, `completions`, and running as a kubectl plugin.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{WEB, berth, check, command, run};

#[test]
fn a_snapshot_leaves_out_secrets_and_gives_the_same_answers() {
    let saved = berth("snapshot --snapshot cluster.yaml", "").exits(0);
    assert_eq!(saved.json()["kind"], "List");
    assert!(!saved.stdout.contains("swordfish"));
    assert_eq!(berth("check -o json -f web.yaml --snapshot -", &saved.stdout).stdout, check("-o json", WEB).stdout);
    let audit = |source| berth(&format!("audit -A -o json --snapshot {source}"), &saved.stdout).exits(0).stdout;
    assert_eq!(audit("-"), audit("cluster.yaml"));
}

#[test]
fn a_snapshot_remembers_its_version() {
    let saved = berth("snapshot --snapshot cluster.yaml --kubernetes-version 1.33", "").exits(0).stdout;
    let names_the_taint = |flags: &str| {
        let report = berth(&format!("check -o json -f web.yaml --annotate shop:relax- --snapshot - {flags}"), &saved);
        report.exits(1).stdout.contains("{dedicated: db}")
    };
    assert!(names_the_taint("") && !names_the_taint("--kubernetes-version 1.35"));
    let future = saved.replace(r#""format":"1""#, r#""format":"2""#);
    berth("check -f web.yaml --snapshot -", &future).fails_with("<stdin>:2: data.format");
}

#[test]
fn a_failed_snapshot_leaves_the_earlier_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cluster.json");
    let save = |source| berth(&format!("snapshot --snapshot {source} -o {}", path.display()), "{\"items\": [");
    save("cluster.yaml").exits(0);
    let saved = fs::read_to_string(&path).unwrap();
    assert!(saved.ends_with("]}\n"));
    save("-").fails_with("ends too early");
    assert_eq!((fs::read_to_string(&path).unwrap(), fs::read_dir(folder.path()).unwrap().count()), (saved, 1));
}

#[test]
fn certs_keeps_the_key_private_and_overwrites_only_by_force() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("new");
    let certs = |flags| berth(&format!("certs --out {} {flags}", out.display()), "");
    let read = |name| fs::read(out.join(name)).unwrap();
    certs("--host https://berth").fails_with("without a scheme");
    certs("--host berth.test").exits(0);
    let key = read("tls.key");
    assert!(berth::tls::Pair::from_pem(&read("tls.crt"), &key).is_ok() && read("ca.crt") != read("tls.crt"));
    certs("").fails_with("--force");
    assert_eq!(read("tls.key"), key);

    fs::set_permissions(out.join("tls.key"), PermissionsExt::from_mode(0o644)).unwrap();
    certs("--force").exits(0);
    assert_ne!(read("tls.key"), key);
    assert_eq!(fs::metadata(out.join("tls.key")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_demo_shows_a_relaxation_a_pin_a_denial_a_stall_and_new_nodes() {
    let mut demo = berth("demo", "").exits(0);
    let is_steady = |line: &&str| !line.contains("127.0.0.1");
    demo.stdout = demo.stdout.lines().filter(is_steady).map(|line| format!("{line}\n")).collect();
    demo.looks_like("demo.txt");
}

#[test]
fn it_answers_to_kubectl_berth_and_completes_its_flags() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-berth");
    symlink(env!("CARGO_BIN_EXE_berth"), &plugin).unwrap();
    assert!(run(&mut command(plugin, "check --help"), "").exits(0).stdout.contains("Usage: kubectl berth check"));
    assert!(berth("completions bash", "").exits(0).stdout.contains("--without-nodes"));
}
