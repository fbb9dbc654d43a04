//! `berth revert` exits with 0 only when nothing of Berth's remains.

use serde_json::json;

use crate::fixtures::{RECORD, cluster_of, operator_owned, placement_fields, plain, record, required, restart, web};
use crate::harness::{Cluster, Output, wait_until};
use crate::objects::{Edit, deployment_named};

fn revert(cluster: &Cluster, flags: &str) -> Output {
    cluster.cli(format!("revert -n {} --yes {flags}", cluster.namespace).trim_end(), "")
}

#[test]
fn it_works_in_the_same_second_as_a_restart() {
    let mut cluster = cluster_of(1, "tolerations", "spot");
    for _ in 0..3 {
        cluster.enter_new_namespace();
        cluster.policy("tolerations", "spot");
        cluster.apply(&plain(1)).ok();
        cluster.is_hurried = true;
        restart(&cluster).ok();
        revert(&cluster, "").ok();
        cluster.is_hurried = false;
        assert_eq!((record(&web(&cluster)), placement_fields(&web(&cluster))), (None, placement_fields(&plain(1))));
    }
}

#[test]
fn a_damaged_record_leaves_the_marks_to_go_by() {
    let mut cluster = cluster_of(3, "tolerations", "spot");
    cluster.policy("relax", "anti-affinity");
    let selecting = deployment_named("selecting", 0).pod(json!({"nodeSelector": {"pool": "a"}}));
    cluster.apply(&required(2)).ok();
    cluster.apply(&selecting).ok();
    cluster.uninstall_berth();
    let damage = |name: &str| format!("annotate --overwrite deployment/{name} {RECORD}={{");
    wait_until("the registration to go", || cluster.kubectl(&damage("web")).is_ok());
    cluster.kubectl(&damage("selecting")).ok();

    let output = revert(&cluster, "").exits(1);
    assert!(output.stdout.contains("nodeSelector"), "{output:#?}");
    assert_eq!((record(&web(&cluster)), placement_fields(&web(&cluster))), (None, placement_fields(&required(2))));
    revert(&cluster, "").ok();
}

#[test]
fn what_it_may_not_list_or_cannot_change_remains() {
    let cluster = cluster_of(1, "tolerations", "spot");
    cluster.apply(&plain(1)).ok();
    let name = &cluster.namespace;
    cluster.kubectl("create serviceaccount viewer").ok();
    cluster.kubectl(&format!("create clusterrole {name} --verb=list --resource=namespaces,nodes,pods")).ok();
    cluster
        .kubectl(&format!("create clusterrolebinding {name} --clusterrole={name} --serviceaccount={name}:viewer"))
        .ok();
    let kubeconfig = cluster.plane.kubeconfig_of(name, "viewer");
    let output = revert(&cluster, &format!("--kubeconfig {}", kubeconfig.display())).exits(1);
    assert!(output.stdout.contains("may not list deployments"), "{output:#?}");

    cluster.apply(&operator_owned(&cluster, deployment_named("owned", 0).annotation(RECORD, "{\"version\":1}"))).ok();
    let output = revert(&cluster, "").exits(1);
    assert!(output.stdout.contains("belongs to"), "{output:#?}");
    assert_eq!(record(&web(&cluster)), None);
}
