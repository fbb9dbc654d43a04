//! `berth check` and `berth audit`, live and on files.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::thread;

use berth::cluster::Listing;
use berth::model::kind::{Kind, Reach};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use crate::Bench;
use crate::harness::{Output, items, run};
use crate::plane::{Plane, collection, served_listings};
use crate::report::{Figure, Goal};
use crate::server::PROGRAM;
use crate::timing::{timed, turns};
use crate::world::{OPTED_IN, World, reviews};

/// A quick command runs again until this much time has passed, and its median run counts.
const REPEAT_SECONDS: f64 = 3.0;
const LIVE_ROUNDS: usize = 5;

struct Cost {
    time: Figure,
    memory: Figure,
}

pub fn live(bench: &Bench) {
    let (plane, report) = (bench.plane(), &bench.report);
    let source = format!("--kubeconfig={}", plane.kubeconfig.display());
    let (mut downloads, mut checks, mut audits) = (Vec::new(), Vec::new(), Vec::new());
    // By turns, since the API server's garbage collections come every few lists.
    for _ in 0..LIVE_ROUNDS {
        downloads.push(Figure::Seconds(timed(|| download(plane, "application/vnd.kubernetes.protobuf", 4_000)).0));
        checks.push(check(bench, &source));
        audits.push(audit(bench, &source).time);
    }
    let (check, memory) = (median(checks.iter().map(|cost| cost.time)), median(checks.iter().map(|cost| cost.memory)));
    report.compare("check, live, against downloading its lists", check, median(downloads), Goal::AtMost(1.25));
    let as_kubectl = Figure::Seconds(timed(|| download(plane, "application/json", 500)).0);
    report.compare("check, live, against downloading them as kubectl does", check, as_kubectl, Goal::None);
    report.note("check, live: peak memory", memory);
    report.compare("audit, live, against one check", median(audits), check, Goal::AtMost(2.0));
}

fn median(figures: impl IntoIterator<Item = Figure>) -> Figure {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(|a, b| a.value().total_cmp(&b.value()));
    figures[figures.len() / 2]
}

pub fn files(bench: &Bench) {
    let (folder, report) = (bench.folder.path(), &bench.report);
    write_json_dump(bench.world, &folder.join("kubectl.json"));
    cost(bench, PROGRAM, &["snapshot", "--snapshot=kubectl.json", "--output=berth.json"], |output| _ = output.ok());
    for (file, name) in [("kubectl.json", "kubectl's JSON"), ("berth.json", "berth snapshot")] {
        let source = format!("--snapshot={file}");
        let (check, jq) = (check(bench, &source), cost(bench, "jq", &["empty", file], |output| _ = output.ok()));
        report.note(&format!("{name}: size"), size_of(&folder.join(file)));
        report.compare(&format!("{name}: check, against jq"), check.time, jq.time, Goal::Smaller(2.0));
        report.compare(&format!("{name}: check's memory, against jq's"), check.memory, jq.memory, Goal::Smaller(10.0));
        let audit = audit(bench, &source);
        report.compare(&format!("{name}: audit, against one check"), audit.time, check.time, Goal::AtMost(2.0));
    }

    let tenth = World::typical(bench.world.nodes / 10, bench.world.pods / 10);
    write_json_dump(tenth, &folder.join("kubectl.json"));
    write_yaml_dump(tenth, &folder.join("kubectl.yaml"));
    let [yaml, json] = ["yaml", "json"].map(|format| check(bench, &format!("--snapshot=kubectl.{format}")));
    report.compare("A tenth of the cluster as YAML: check, against JSON", yaml.time, json.time, Goal::None);
    report.compare("A tenth of the cluster as YAML: memory, against JSON", yaml.memory, json.memory, Goal::None);
}

fn check(bench: &Bench, source: &str) -> Cost {
    fs::write(bench.folder.path().join("web.json"), reviews::named(OPTED_IN, "web", 3).to_string()).unwrap();
    cost(bench, PROGRAM, &["check", "--filename=web.json", "--output=json", source], |output| {
        assert_eq!(output.ok().json()["workloads"][0]["verdict"], "fits");
    })
}

fn audit(bench: &Bench, source: &str) -> Cost {
    cost(bench, PROGRAM, &["audit", "-A", "--output=json", source], |output| {
        let report = output.json();
        let fitting = items(&report["workloads"]).iter().filter(|workload| workload["verdict"] == "fits").count();
        assert!(fitting >= bench.world.deployments(), "only {fitting} workloads fit\n{}", output.stderr);
    })
}

/// GNU time reports the peak, which is gone from /proc once a process has ended.
fn cost(bench: &Bench, program: &str, arguments: &[&str], verify: impl Fn(Output)) -> Cost {
    let once = |_| {
        let mut command = Command::new("time");
        command.args(["--quiet", "--format=%M", "--output=peak", program]).args(arguments).current_dir(&bench.folder);
        let (seconds, output) = timed(|| run(&mut command, ""));
        verify(output);
        let kibibytes: u64 = fs::read_to_string(bench.folder.path().join("peak")).unwrap().trim().parse().unwrap();
        (Figure::Seconds(seconds), Figure::Bytes(kibibytes * 1024))
    };
    let (times, peaks): (Vec<Figure>, Vec<Figure>) = turns(REPEAT_SECONDS).take(9).map(once).unzip();
    Cost { time: median(times), memory: median(peaks) }
}

/// The lists that `check` reads for one namespace, all at once.
fn download(plane: &Plane, pods_as: &str, page: usize) {
    let list = |Listing { kind, namespace }| {
        let (namespace, selector) = match kind.reach() {
            Reach::OwnNamespace => (OPTED_IN, String::new()),
            Reach::Named(name) => (namespace.as_deref().unwrap(), format!("metadata.name%3D{name}")),
            _ if kind == Kind::Pod => ("", "status.phase!%3DSucceeded,status.phase!%3DFailed".into()),
            _ => ("", String::new()),
        };
        let media_type = if kind == Kind::Pod { pods_as } else { "application/json" };
        let (mut api, mut token) = (plane.api().with_header("Accept", media_type), String::new());
        loop {
            let path =
                format!("{}?limit={page}&fieldSelector={selector}&continue={token}", collection(kind, namespace));
            let body = api.call("GET", &path, "");
            // In either encoding the token stands near the start, as base64 of `{"v":...`.
            let head = String::from_utf8_lossy(&body[..body.len().min(512)]);
            let Some(start) = head.find("eyJ2Ijoi") else { return };
            token = head[start..].chars().take_while(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect();
        }
    };
    thread::scope(|scope| {
        for listing in served_listings() {
            scope.spawn(move || list(listing));
        }
    });
}

fn size_of(file: &Path) -> Figure {
    Figure::Bytes(fs::metadata(file).unwrap().len())
}

/// As `kubectl get` shows them, which is without managed fields.
fn shown(world: &World) -> impl Iterator<Item = Value> {
    world.items().map(|item| {
        let mut object: Value = serde_json::from_str(&item.text).unwrap();
        json_patch::merge(&mut object, &json!({"metadata": {"managedFields": null}}));
        object
    })
}

fn write_json_dump(world: World, path: &Path) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    write!(file, "{{\n    \"apiVersion\": \"v1\",\n    \"items\": [").unwrap();
    for (index, object) in shown(&world).enumerate() {
        let mut text = b"\n".to_vec();
        object.serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b"    "))).unwrap();
        let indented = String::from_utf8(text).unwrap().replace('\n', "\n        ");
        write!(file, "{}{indented}", if index == 0 { "" } else { "," }).unwrap();
    }
    writeln!(file, "\n    ],\n    \"kind\": \"List\"\n}}").unwrap();
    file.flush().unwrap();
}

fn write_yaml_dump(world: World, path: &Path) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    writeln!(file, "apiVersion: v1\nitems:").unwrap();
    for object in shown(&world) {
        writeln!(file, "- {}", serde_saphyr::to_string(&object).unwrap().trim_end().replace('\n', "\n  ")).unwrap();
    }
    writeln!(file, "kind: List").unwrap();
    file.flush().unwrap();
}
