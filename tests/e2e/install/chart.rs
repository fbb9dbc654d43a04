//! The chart's options, on control planes set up as hosted ones are.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::{Cluster, ControlPlane, Helm, Options, Output, Pods, items, run, wait_until};
use crate::objects::{Edit, ready_node};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/berth");
const NAMESPACE: &str = "berth-system";

fn helm(plane: &ControlPlane, version: Helm, command: &str, flags: &str) -> Output {
    let start = [command, "berth", CHART, "--namespace", NAMESPACE];
    plane.helm(version, &start.into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>())
}

fn add_two_nodes(plane: &ControlPlane) {
    for name in ["n0", "n1"] {
        plane.api.create(&ready_node(name).label("kubernetes.io/os", "linux"));
    }
}

fn wait_for_rollout(plane: &ControlPlane) -> Pods {
    plane.kubectl(&["--namespace", NAMESPACE, "rollout", "status", "deployment/berth", "--timeout=2m"], "").ok();
    Pods::at_rest(plane, NAMESPACE).all_run(2)
}

/// As on GKE, a pod of a system class needs a quota that covers it.
#[test]
fn either_helm_installs_critical_pods_where_a_quota_must_allow_them() {
    let classes = ["system-node-critical", "system-cluster-critical"];
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": classes});
    let version = "apiserver.config.k8s.io/v1";
    let limits = json!({
        "apiVersion": version, "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}],
    });
    let plugins = json!([{"name": "ResourceQuota", "configuration": limits}]);
    let mut file = NamedTempFile::new().unwrap();
    write!(file, "{}", json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins})).unwrap();
    let api_server_flags = vec![format!("--admission-control-config-file={}", file.path().display())];
    let plane = ControlPlane::start_with(Options { api_server_flags, ..Options::default() });
    add_two_nodes(&plane);
    let critical = r#"--overrides={"spec": {"priorityClassName": "system-cluster-critical"}}"#;
    let refusal = plane.kubectl(&["run", "other", "--image=app", critical], "").exits(1).stderr;
    assert!(refusal.contains("insufficient quota"), "{refusal}");

    let pods = || plane.api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods"));
    let policies = || plane.api.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies");
    for version in [Helm::V3, Helm::V4] {
        let flags = "--create-namespace --set image.repository=registry.example.com/berth,repair.enabled=true";
        helm(&plane, version, "install", flags).quiet();
        wait_for_rollout(&plane);
        assert!(pods().iter().all(|pod| pod["spec"]["priority"] == 2_000_000_000));

        helm(&plane, version, "upgrade", "--reset-then-reuse-values").quiet();
        let generations: Vec<Value> =
            policies().iter().map(|policy| policy["metadata"]["generation"].clone()).collect();
        assert_eq!(generations, [1, 1, 1, 1]);

        plane.helm(version, &["uninstall", "berth", "--namespace", NAMESPACE]).ok();
        assert!(policies().is_empty());
        wait_until("the pods to go", || pods().is_empty());
    }
}

#[test]
fn on_the_hosts_network_it_passes_pod_security_and_rolls_out_with_no_spare_node() {
    let plane = ControlPlane::start();
    add_two_nodes(&plane);
    for tag in ["first", "second"] {
        let flags = format!("--set createNamespace=true,hostNetwork=true,port=9443,adminPort=9480,image.tag={tag}");
        plane.kubectl(&["apply", "-f=-"], &helm(&plane, Helm::V4, "template", &flags).ok().stdout).quiet();
        assert_eq!(wait_for_rollout(&plane).shape(), [1, 1]);
    }
    for pod in plane.api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods")) {
        let container = &pod["spec"]["containers"][0];
        assert_eq!(container["image"], "berth:second");
        assert_eq!(pod["spec"]["dnsPolicy"], "ClusterFirstWithHostNet");
        let ports: Vec<&Value> = items(&container["ports"]).iter().map(|port| &port["hostPort"]).collect();
        assert_eq!(ports, [9443, 9480]);
        assert_eq!(items(&container["args"])[1..3], ["--listen=0.0.0.0:9443", "--admin-listen=0.0.0.0:9480"]);
    }
}

#[test]
fn each_option_reaches_its_object() {
    let cluster = Cluster::without_berth();
    let ca = rcgen::generate_simple_self_signed(["ca".into()]).unwrap().cert.pem();
    let values = json!({
        "port": 10250,
        "clientCA": ca,
        "config": {"trustedCallerNamespaces": ["tunnel"]},
        "podLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
        "webhook": {"annotations": {"team": "platform"}},
        "tls": {"mode": "cert-manager"},
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}, "interval": "15s"},
        "networkPolicy": {"enabled": true, "apiServerCIDRs": ["192.0.2.0/24"]},
    });
    cluster.plane.write("values.json", &values.to_string());
    let template = format!("template berth {CHART} --values values.json");
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&cluster.helm(Helm::V3, &template).ok().stdout).unwrap();
    let find = |kind: &str, name: &str| {
        objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    };

    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let expected = json!({
            "admissions.enforcer/disabled": "true",
            "cert-manager.io/inject-ca-from": format!("{}/berth-serving", cluster.namespace),
            "team": "platform",
        });
        assert_eq!(find(kind, "berth")["metadata"]["annotations"], expected);
    }

    let pod = &find("Deployment", "berth")["spec"]["template"];
    let container = &pod["spec"]["containers"][0];
    assert_eq!(pod["metadata"]["labels"], json!({"team": "platform", "app.kubernetes.io/name": "berth"}));
    assert_eq!(find("ConfigMap", "berth-client-ca")["data"]["ca.crt"], ca);
    assert_eq!(pod["spec"]["volumes"][1], json!({"name": "client-ca", "configMap": {"name": "berth-client-ca"}}));
    let folder = container["volumeMounts"][1]["mountPath"].as_str().unwrap();
    assert!(items(&container["args"]).contains(&json!(format!("--client-ca={folder}/ca.crt"))), "{container}");

    let (service, monitor) = (find("Service", "berth"), find("ServiceMonitor", "berth"));
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert_eq!(monitor["spec"]["endpoints"], json!([{"port": "admin", "path": "/metrics", "interval": "15s"}]));
    let ingress = &find("NetworkPolicy", "berth")["spec"]["ingress"];
    for (at, (name, number)) in [("webhook", 10250), ("admin", 8080)].into_iter().enumerate() {
        assert_eq!(container["ports"][at], json!({"name": name, "containerPort": number}));
        assert_eq!(service["spec"]["ports"][at]["name"], name);
        assert_eq!(service["spec"]["ports"][at]["targetPort"], name);
        assert_eq!(ingress[at]["ports"][0]["port"], number);
    }
    assert_eq!(ingress[0]["from"][2], json!({"ipBlock": {"cidr": "192.0.2.0/24"}}));
    assert_eq!(ingress[1]["from"], Value::Null);

    // This cluster has neither cert-manager's kinds nor the Prometheus Operator's.
    objects.retain(|object| !matches!(object["kind"].as_str(), Some("Issuer" | "Certificate" | "ServiceMonitor")));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    cluster.submit("apply --server-side --force-conflicts --dry-run=server", &list).ok();
}

#[test]
fn helm_refuses_what_cannot_work() {
    let cluster = Cluster::without_berth();
    for version in [Helm::V3, Helm::V4] {
        helm(&cluster.plane, version, "template", "--kube-version v1.33.5-gke.100").ok();
        for (flags, words) in [
            ("--kube-version 1.32.0", "kubeVersion"),
            ("--set port=443", "port"),
            ("--set port=8080", "port and adminPort must differ"),
            ("--set clientCA=ca.crt", "clientCA"),
        ] {
            let refusal = helm(&cluster.plane, version, "template", flags).exits(1).stderr;
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}

#[test]
fn the_documented_line_tells_whether_the_api_server_reaches_berth() {
    let mut lines = include_str!("../../../docs/operations.md").lines();
    let line = lines.find(|line| line.starts_with("kubectl") && line.contains("berth.dev/mode=ping")).unwrap();
    let mut cluster = Cluster::with_berth();
    let kubectl = cluster.plane.kubectl_command();
    let tools = Path::new(kubectl.get_program()).parent().unwrap();
    let mut shell = cluster.plane.client("sh");
    shell.args(["-c", &format!("PATH=\"$0:$PATH\"; {line}")]).arg(tools);

    assert!(run(&mut shell, "").ok().stdout.contains("denied the request"));
    cluster.berth().replicas[0].kill();
    assert_eq!(run(&mut shell, "").exits(1).stdout, "");
    assert_eq!(cluster.api().get("/api/v1/namespaces/default")["metadata"]["annotations"], Value::Null);
}
