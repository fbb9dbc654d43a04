//! `berth check`: what counts in its input, and its four outputs.

use serde_json::{Value, json};

use super::{WEB, berth, check, command, deployment, run};
use crate::objects::{
    Edit, HOSTNAME, ZONE, claim, deployment_named, global, namespace, node, reachable_from, term, volume,
};

fn plain(name: &str, replicas: u32, cpu: &str) -> String {
    deployment(name, replicas, cpu, json!({}))
}

fn shop(annotations: Value) -> String {
    // A merge patch would drop the nulls, which remove the cluster's annotations.
    let mut shop = namespace("shop");
    shop["metadata"]["annotations"] = annotations;
    shop.to_string()
}

#[test]
fn text_gives_the_verdict_then_the_changes_then_the_picture() {
    check("", WEB).exits(0).looks_like("check-relaxed.txt");
    check("--verbose", WEB).exits(0).looks_like("check-verbose.txt");
    let several = [shop(json!({"berth.dev/mode": "enforce"})), plain("large", 4, "2"), plain("api", 2, "1")];
    check("", &several.concat()).exits(1).looks_like("check-several.txt");
}

#[test]
fn text_stays_short_on_a_large_cluster() {
    let numbered = |number: usize| {
        let name = format!("ip-10-0-{}-{}.eu-west-1.compute.internal", number / 250, number % 250);
        let room = json!({"cpu": 4, "memory": "8Gi", "pods": 110});
        let node = node(&name).label(ZONE, &format!("zone-{}", number % 9)).allocatable(room);
        if number.is_multiple_of(4) { node.taint("team", &format!("t{}", number % 11), "NoSchedule") } else { node }
    };
    let nodes = json!({"kind": "List", "items": (0..5000).map(numbered).collect::<Value>()});
    berth("check -f web.yaml --snapshot -", &nodes.to_string()).exits(0).looks_like("check-large.txt");
}

#[test]
fn json_has_the_documented_keys() {
    let report = check("-o json --annotate shop:relax-", WEB).exits(1).json();
    let mut workload = report["workloads"][0].clone();
    assert!(workload["warnings"].take()[0].as_str().unwrap().starts_with("only 4 of 6 replicas fit."));
    let expected = json!({
        "kind": "Deployment", "namespace": "shop", "name": "web", "verdict": "does-not-fit", "allowed": true,
        "denial": null, "update": false, "startsRollout": false, "replicas": 6, "placed": 4,
        "feasibleNodes": ["a1", "a2", "b1", "b2"], "placement": {"a1": 1, "a2": 1, "b1": 1, "b2": 1},
        "reasons": {
            "node(s) didn't match pod anti-affinity rules": 4,
            "node(s) had untolerated taint(s)": 1,
            "node(s) were unschedulable": 1,
        },
        "rollout": "stalls", "relaxed": [], "changes": [], "patch": [], "warnings": null,
        "newNodes": {}, "codes": ["does-not-fit"],
    });
    assert_eq!(workload, expected);
}

#[test]
fn yaml_is_the_whole_input_mutated_and_needs_no_second_change() {
    let texts = [
        "yes",
        "on",
        "n",
        "~",
        "",
        "0644",
        "1e3",
        "1_000",
        "12:30",
        "2027-01-02",
        "<<",
        "\ta\nb",
        "a: b",
        " a\n  b \n\n",
        "\u{1b}",
    ];
    let data: serde_json::Map<_, _> =
        texts.iter().enumerate().map(|(at, text)| (at.to_string(), json!(text))).collect();
    let other = global("v1", "ConfigMap", "c").with(json!({"data": data}));
    let output = check("-o yaml", &format!("{other}\n{WEB}")).exits(0);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&output.stdout).unwrap();
    assert_eq!(objects[0], other);
    assert!(output.stdout.contains(r#": "\ta\nb""#), "kubectl cannot read this as a block: {}", output.stdout);
    let rules = &objects[1]["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"];
    assert_eq!(rules["preferredDuringSchedulingIgnoredDuringExecution"][0]["weight"], 100);
    assert!(output.stderr.contains("All 6 now fit"));
    assert_eq!(check("-o json", &output.stdout).each("patch"), json!([[]]));
}

#[test]
fn replicas_with_no_requests_and_no_rule_get_a_warning() {
    let careless = deployment("idle", 2, "0", json!({"containers": [{"name": "app", "image": "app"}]}));
    assert!(check("-o json", &careless).exits(0).each("warnings").to_string().contains("2 replicas have no requests"));
}

#[test]
fn diff_shows_only_what_changes() {
    let diff = check("-o diff", &format!("{}\n{WEB}", plain("same", 1, "1"))).exits(0).stdout;
    assert!(diff.starts_with("--- given/shop/deployments/web\n+++ stored/shop/deployments/web\n"), "{diff}");
    assert!(diff.contains("\n-          requiredDuring") && diff.contains("\n+          preferredDuring"), "{diff}");
}

#[test]
fn workloads_compete_for_the_same_room_in_order() {
    let report = check("-o json", &[plain("first", 2, "2"), plain("second", 2, "2")].concat()).exits(1);
    assert_eq!(report.each("placed"), json!([2, 1]));
}

#[test]
fn an_update_gives_back_the_room_of_its_old_pods() {
    let report = check("-o json", &[plain("cache", 2, "100m"), plain("large", 2, "3")].concat()).exits(0);
    assert_eq!((report.each("update"), report.each("startsRollout")), (json!([true, false]), json!([true, false])));
    assert_eq!(report.each("placement")[1], json!({"a2": 1, "b2": 1}));
    assert_eq!(check("-o json", &plain("cache", 2, "2")).exits(0).each("startsRollout"), json!([false]));
}

#[test]
fn a_workload_named_twice_does_not_compete_with_itself() {
    assert_eq!(check("-o json", &format!("{WEB}---\n{WEB}")).exits(0).each("placed"), json!([6, 6]));
}

#[test]
fn affinity_can_point_to_a_later_workload() {
    let front =
        deployment_named("front", 1).in_namespace("shop").cpu("100m").follows(term("back", HOSTNAME)).to_string();
    let report = check("-o json", &[front.clone(), plain("back", 1, "100m")].concat()).exits(0);
    assert_eq!(report.each("name"), json!(["front", "back"]));
    assert_eq!(report.each("placement")[0], report.each("placement")[1]);
    assert_eq!(check("-o json", &front).exits(1).each("placed"), json!([0]));
}

#[test]
fn a_namespace_counts_wherever_it_stands_and_is_merged_over_the_clusters() {
    let report =
        check("-o json", &format!("{WEB}---\n{}", shop(json!({"berth.dev/node-selector": "zone=a"})))).exits(0);
    assert_eq!(report.each("feasibleNodes"), json!([["a1", "a2"]]));
    assert_eq!(report.each("relaxed"), json!([["anti-affinity"]]));
    check("", &format!("{WEB}---\n{}", shop(json!({"berth.dev/relax": null})))).exits(1);

    let denied = check("-o json", &format!("{WEB}---\n{}", shop(json!({"berth.dev/mod": "warn"})))).exits(1).json();
    assert!(denied["namespaces"][0]["denial"].as_str().unwrap().contains("berth.dev/mode"), "{denied:#}");
}

#[test]
fn a_namespace_can_be_checked_alone() {
    assert!(check("", &shop(json!({"berth.dev/relx": "spread"}))).exits(1).stdout.contains("did you mean"));
    assert!(check("", &shop(json!({}))).exits(0).stdout.starts_with("allowed  Namespace shop"));
}

#[test]
fn autoscalers_and_limit_ranges_in_the_input_count() {
    let autoscaler = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\n\
        spec: {maxReplicas: 8, scaleTargetRef: {kind: Deployment, name: web}}";
    let few = WEB.replace("replicas: 6", "replicas: 2");
    assert_eq!(check("-o json", &few).each("relaxed"), json!([[]]));
    assert_eq!(
        check("-n shop -o json", &format!("{few}---\n{autoscaler}")).each("relaxed"),
        json!([["anti-affinity"]])
    );

    let limits = "apiVersion: v1\nkind: LimitRange\nmetadata: {name: l, namespace: shop}\n\
        spec: {limits: [{type: Container, defaultRequest: {memory: 5Gi}}]}";
    assert_eq!(
        check("-o json", &format!("{}\n{limits}", plain("many", 5, "100m"))).exits(1).each("placed"),
        json!([4])
    );
}

#[test]
fn a_claim_that_is_already_bound_stays_bound_when_applied_again() {
    let applied = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, namespace: shop}\nspec: {}\n";
    let bound_claim = claim("data", "local")
        .annotation("pv.kubernetes.io/bind-completed", "yes")
        .with(json!({"spec": {"volumeName": "v"}, "status": {"phase": "Bound"}}));
    let bound = json!([volume("v", "local").spec(reachable_from(HOSTNAME, "b2")), bound_claim]);
    let folder = tempfile::tempdir().unwrap();
    let db = deployment_named("db", 1).in_namespace("shop").cpu("1").mounts("data");
    std::fs::write(folder.path().join("a.json"), db.to_string()).unwrap();
    std::fs::write(folder.path().join("b.yml"), applied).unwrap();
    std::fs::write(folder.path().join("README.md"), "not: [a manifest").unwrap();
    let cluster = format!("{bound}\n{}", include_str!("../../fixtures/cli/cluster.yaml"));
    let report = berth(&format!("check -o json --snapshot - -f {}", folder.path().display()), &cluster).exits(0);
    assert_eq!(report.each("feasibleNodes"), json!([["b2"]]));
}

#[test]
fn a_bare_pod_gets_a_verdict_and_its_reason() {
    let pod = |cpu| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {{containers: [{{name: c, resources: {{requests: {{cpu: {cpu}}}}}}}]}}"
        )
    };
    assert_eq!(check("-o json", &pod(2)).exits(0).each("feasibleNodes"), json!([["a2", "b1", "b2"]]));
    assert!(check("", &pod(3)).exits(1).stdout.contains("4 Insufficient cpu"));
}

#[test]
fn what_if_takes_nodes_away_and_adds_them() {
    let feasible = |flags: &str| check(&format!("-o json {flags}"), WEB).each("feasibleNodes")[0].clone();
    assert_eq!(feasible("--without-nodes a1,b2"), json!(["a2", "b1"]));
    assert_eq!(feasible("--without-nodes zone=a --with-nodes 2:a1"), json!(["a1+1", "a1+2", "b1", "b2"]));
    assert_eq!(feasible("--annotate shop:tolerations=dedicated=db:NoSchedule"), json!(["a1", "a2", "b1", "b2", "db"]));
    check("--without-nodes a1,odl", WEB).fails_with("there is no node \"odl\"; did you mean old?");
    check("--without-nodes zone=c", WEB).fails_with("no node matches");
    check("--annotate shop:mode=strict", WEB).fails_with("annotation berth.dev/mode");
    check("--annotate shpo:mode=warn", WEB).fails_with("did you mean shop?");
}

#[test]
fn colour_is_only_for_those_who_ask_and_users_text_cannot_add_any() {
    let hostile = WEB.replacen("name: web", "name: \"web\\e[2J\"", 1);
    for format in ["text", "json", "yaml", "diff"] {
        let output = check(&format!("-o {format}"), &hostile).exits(0);
        assert!(!(output.stdout + &output.stderr).contains('\u{1b}'), "{format}");
    }
    let mut forced = command(env!("CARGO_BIN_EXE_berth"), "check -f - --snapshot cluster.yaml");
    let coloured = run(forced.env("CLICOLOR_FORCE", "1"), &hostile).stdout;
    assert!(coloured.contains("\u{1b}[32m") && !coloured.contains("\u{1b}[2J"));
    assert!(!run(forced.env("NO_COLOR", "1"), WEB).stdout.contains('\u{1b}'));
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    for (arguments, code) in [("check -f web.yaml --annotate shop:relax-", 1), ("snapshot", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut berth = command(env!("CARGO_BIN_EXE_berth"), &format!("{arguments} --snapshot cluster.yaml"));
        assert_eq!(run(berth.stdout(writer), "").exits(code).stderr, "");
    }
}
