//! Standard error that nobody reads, and the last words of a server that cannot start.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, iter};

use serde_json::{Value, json};

use super::limits::connect;
use crate::harness::{run, wait_for};
use crate::objects::{deployment_named, ready_node};

const PROGRAM: &str = env!("CARGO_BIN_EXE_berth");

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A server on a cluster of one node, which needs `berth certs` to have run in the folder.
fn serve(folder: &Path) -> Command {
    fs::write(folder.join("cluster.json"), ready_node("n0").to_string()).unwrap();
    let flags = "serve --snapshot=cluster.json --tls-cert=tls.crt --tls-key=tls.key --log-level=debug \
        --listen=127.0.0.1:0 --admin-listen=127.0.0.1:0";
    let mut command = Command::new(PROGRAM);
    command.args(flags.split_whitespace()).current_dir(folder).stdout(Stdio::null());
    command
}

fn get(admin: SocketAddr, path: &str) -> String {
    let mut socket = TcpStream::connect(admin).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    io::read_to_string(socket).unwrap()
}

/// Reads one response from a connection that stays open, and gives its status line.
fn read_response(connection: &mut impl BufRead) -> String {
    let lines = connection.by_ref().lines().map(Result::unwrap);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    io::copy(&mut connection.take(length.parse().unwrap()), &mut io::sink()).unwrap();
    head[0].clone()
}

#[test]
fn an_unread_standard_error_holds_up_no_review_probe_or_exit() {
    // Their lines are more than a pipe of 1 MiB and the server's queue hold together.
    const REVIEWS: usize = 5000;
    let folder = tempfile::tempdir().unwrap();
    run(Command::new(PROGRAM).args(["certs", "--out"]).arg(folder.path()), "").ok();
    let mut server = Server(serve(folder.path()).stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines();
    let mut addresses = iter::from_fn(|| {
        let line: Value = serde_json::from_str(&log.next()?.unwrap()).unwrap();
        Some(line["address"].as_str()?.parse::<SocketAddr>().unwrap())
    });
    let (webhook, admin) = (addresses.next().unwrap(), addresses.next().unwrap());

    let name = "w".repeat(250);
    let request = json!({
        "uid": "1", "kind": {"group": "apps", "version": "v1", "kind": "Deployment"}, "operation": "CREATE",
        "namespace": "shop", "name": name, "object": deployment_named("web", 1),
    });
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    let post = format!("POST /mutate HTTP/1.1\r\nHost: berth\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let mut connection = BufReader::new(connect(webhook, &fs::read(folder.path().join("ca.crt")).unwrap()));
    for _ in 0..REVIEWS {
        connection.get_mut().write_all(post.as_bytes()).unwrap();
        assert_eq!(read_response(&mut connection), "HTTP/1.1 200 OK");
    }
    assert!(get(admin, "/livez").ends_with("ok\n"));
    let metrics = get(admin, "/metrics");
    let dropped = metrics.lines().find_map(|line| line.strip_prefix("berth_dropped_log_lines_total ")).unwrap();
    assert!((1..REVIEWS).contains(&dropped.parse().unwrap()), "{dropped}");

    run(Command::new("sh").args(["-c", r#"kill "$1""#, "kill", &server.0.id().to_string()]), "").ok();
    let status = wait_for("the server to stop", || server.0.try_wait().unwrap().ok_or_else(String::new));
    assert!(status.success(), "{status}");
}

#[test]
fn a_fatal_error_is_the_last_line_after_those_that_were_queued() {
    let folder = tempfile::tempdir().unwrap();
    let stderr = run(&mut serve(folder.path()), "").exits(2).stderr;
    let lines: Vec<&str> = stderr.lines().collect();
    assert_eq!(lines.len(), 3, "{stderr}");
    assert!(lines[..2].iter().all(|line| line.contains("listening")), "{stderr}");
    assert!(lines[2].starts_with("error: cannot read \"tls.crt\""), "{stderr}");
}
