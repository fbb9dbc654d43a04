//! Autoscalers and kinds that cannot be read.

use berth::model::kind::Kind;
use berth::snapshot::Coverage;

use super::*;

#[test]
fn case_35_a_sign_leaves_open_only_what_a_new_node_could_cure() {
    let signs = [
        (full_node("n0").label("eks.amazonaws.com/compute-type", "fargate"), "Fargate"),
        (full_node("gk3-prod-1").label("cloud.google.com/gke-nodepool", "pool-1"), "Autopilot"),
        (full_node("n0").label("cloud.google.com/gke-nodepool", "nap-e2-1"), "auto-provisioning"),
        (full_node("n0").label("provisioner.cast.ai/managed-by", "cast.ai"), "Cast AI"),
        (full_node("n0").label("spotinst.io/node-lifecycle", "spot"), "Ocean"),
    ];
    for (node, sign) in signs {
        let enforcing = namespace("shop").annotation("berth.dev/mode", "enforce");
        assert_eq!(expect(&[node.clone(), enforcing], web(), UNKNOWN).says(sign).denial, None);
        expect(&[node.clone(), quota(json!({"pods": "0"}))], web(), NO);
        expect(std::slice::from_ref(&node), web().follows(term("db", HOSTNAME)), NO);
        assert!(decide_with("fixedSize: true", &[node], &web()).assessment.does_not_fit());
    }
}

#[test]
fn a_dump_with_autoscaled_nodes_and_without_their_pools_is_open() {
    let cluster = world::snapshot_of(&[full_node("n0").label("karpenter.sh/nodepool", "general")], "1.34");
    assert!(world::decide(&cluster, &Settings::default(), &web()).says("nodepools").assessment.is_unknown());
}

fn without(kind: Kind, cluster: &[Value], manifest: &Value) -> Decision {
    let mut cluster = whole_snapshot_of(cluster, "1.34");
    cluster.catalog.set_coverage(kind, Coverage::Unreadable);
    world::decide(&cluster, &Settings::default(), manifest)
}

#[test]
fn an_unreadable_kind_spoils_only_the_verdicts_that_need_it() {
    let verdict = |kind, manifest: Value| without(kind, &nodes(1), &manifest).assessment.verdict().name();
    assert_eq!([web(), web().replicas(2)].map(|manifest| verdict(Kind::NodePool, manifest)), ["fits", UNKNOWN]);
    assert_eq!([web(), web().mounts("data")].map(|manifest| verdict(Kind::StorageClass, manifest)), ["fits", UNKNOWN]);
    assert_eq!([web(), web().replicas(2)].map(|manifest| verdict(Kind::Service, manifest)), ["fits", NO]);
}

#[test]
fn max_unavailable_is_not_raised_past_budgets_that_cannot_be_read() {
    let (stored, allowing) = (web().replicas(2), namespace("shop").annotation("berth.dev/relax", "max-unavailable"));
    let cluster = [nodes(2), running(&stored, &["n0", "n1"]), vec![allowing]].concat();
    let fits_without = |kind| without(kind, &cluster, &stored.clone().image("app:2")).assessment.fits();
    assert_eq!([Kind::Service, Kind::PodDisruptionBudget].map(fits_without), [true, false]);
}
