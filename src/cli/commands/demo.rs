//! `berth demo`: the real server, over TLS on loopback, answering real reviews about a sample cluster.

mod client;

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::cli::exit::Exit;
use crate::cli::input::Input;
use crate::cli::render;
use crate::cli::source::Source;
use crate::cli::terminal::{BOLD, DIM, GOOD, Page, paint};
use crate::decision::{self, Origin, Request};
use crate::json::Invalid;
use crate::model::kind::Kind;
use crate::model::workload::Workload;
use crate::policy::NamespacePolicy;
use crate::policy::Settings;
use crate::server::{self, listener};
use crate::snapshot::Snapshot;
use crate::text::counted;
use crate::tls::{Resolver, generate::ServingIdentity};
use client::{Client, WebhookReply};

const CLUSTER: &str = include_str!("demo/cluster.yaml");
/// Each workload's `scene` annotation says what it shows.
const WORKLOADS: &str = include_str!("demo/workloads.yaml");

pub fn run() -> Result<Exit> {
    let source =
        Source::of_file(Input::new(Path::new("cluster.yaml"), CLUSTER.as_bytes()), None, &Settings::default())?;
    let cluster = source.load(None)?.freeze();
    let stored = objects("cluster.yaml", CLUSTER)?;
    let scenes = objects("workloads.yaml", WORKLOADS)?;
    let page = Runtime::new()?.block_on(play(&cluster, &scenes, &stored))?;
    page.print()?;
    Ok(Exit::Fine)
}

fn objects(name: &str, text: &'static str) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    Input::new(Path::new(name), text.as_bytes()).read(
        |entry| serde_json::from_str(&entry.json).map_err(|error| Invalid::new("", error.to_string())),
        |object| {
            all.push(object);
            anyhow::Ok(())
        },
    )?;
    Ok(all)
}

async fn play(cluster: &Snapshot, scenes: &[Value], stored: &[Value]) -> Result<Page> {
    let identity = ServingIdentity::generate(&[Ipv4Addr::LOCALHOST.to_string()], OffsetDateTime::now_utc())?;
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
    let address = socket.local_addr()?;
    let stop = CancellationToken::new();
    let tls = Resolver::new(identity.pair()?).server_config()?;
    let router = server::router(cluster.clone(), Settings::default());
    tokio::spawn(listener::serve(socket, router, Some(tls), listener::ListenerOptions::default(), stop.clone()));
    let _stops_the_server = stop.drop_guard();
    let mut client = Client::connect(address, &identity.ca).await?;

    let mut page = Page::default();
    let nodes = counted(cluster.nodes.len(), "node");
    page.line(&format!("Serving https://{address}/mutate over a sample cluster of {nodes}."));
    for (number, object) in (1..).zip(scenes) {
        let old = stored.iter().find(|other| is_same_object(object, other));
        let answer = client.send(&review(number, object, old)).await?;

        page.blank();
        let scene = object["metadata"]["annotations"]["scene"].as_str().unwrap_or_default();
        page.hanging(&paint(BOLD, &format!("{number}. ")), &paint(BOLD, scene));
        show(&mut page, object, old, &answer, cluster)?;
    }
    page.blank();
    page.line("Ask the same of your own cluster, with nothing installed: berth check -f FILE");
    Ok(page)
}

fn is_same_object(a: &Value, b: &Value) -> bool {
    ["/kind", "/metadata/namespace", "/metadata/name"].iter().all(|field| a.pointer(field) == b.pointer(field))
}

/// The AdmissionReview that the API server would send.
fn review(number: u32, object: &Value, old: Option<&Value>) -> Value {
    let request = json!({
        "uid": format!("demo-{number}"),
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "namespace": object["metadata"]["namespace"],
        "name": object["metadata"]["name"],
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "object": object,
        "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn show(page: &mut Page, object: &Value, old: Option<&Value>, answer: &WebhookReply, cluster: &Snapshot) -> Result<()> {
    let kind = object["kind"].as_str().and_then(Kind::named).context("a sample workload has an unknown kind")?;
    let decode = |object: &Value| Workload::decode(kind, &object.to_string());
    let mut patched = object.clone();
    json_patch::patch(&mut patched, &answer.patch)?;
    let workload = decode(&patched)?;
    let stored = old.map(decode).transpose()?;
    let settings = Settings::default();
    let policy = NamespacePolicy::named(&workload.meta.namespace, cluster, &settings);
    for (key, value) in &policy.namespace.annotations {
        render::fact(page, DIM, "policy", &format!("{key}: {value}"));
    }
    let (style, word) = if answer.denial.is_some() { render::DENIED } else { (GOOD, "allowed") };
    let patch = if answer.patch.is_empty() {
        "no patch".into()
    } else {
        format!("a patch of {}", counted(answer.patch.len(), "operation"))
    };
    render::fact(page, style.bold(), word, &format!("{}, with {patch}", render::title(&workload)));

    // The webhook's reply does not describe the changes or name the nodes, so the decision is made again here.
    let context = decision::Context { with_layout: true, ..decision::Context::new(&policy, Some(cluster), &settings) };
    let origin = Origin::Admission { field_manager: "" };
    let decision = decision::decide(&Request { workload: &decode(object)?, stored: stored.as_ref(), origin }, &context);
    if !answer.patch.is_empty() {
        decision.changes().iter().for_each(|change| render::fact(page, GOOD, "changed", change));
    }
    render::new_nodes(page, &decision.assessment);
    render::messages(page, answer.denial.as_deref(), &answer.warnings);
    if let Some(layout) = &decision.layout
        && answer.denial.is_none()
    {
        render::picture::draw(page, layout, &decision.assessment, &cluster.nodes, false);
    }
    Ok(())
}
