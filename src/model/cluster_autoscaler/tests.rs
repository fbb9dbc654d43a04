//! Both formats of the status, as cluster-autoscaler writes them.

use super::*;

/// 2026-03-02 09:15:07 UTC.
const WRITTEN_AT: i64 = 1_772_442_907;

const YAML: &str = "\
time: 2026-03-02 09:15:07.41 +0000 UTC
autoscalerStatus: Running
clusterWide:
  health:
    status: Healthy
    nodeCounts: {registered: {total: 3, ready: 2, notStarted: 1}, unregistered: 0}
    lastProbeTime: \"2026-03-02T09:15:07.3Z\"
  scaleUp: {status: InProgress}
nodeGroups:
- name: https://example.com/zones/a/instanceGroups/web
  health:
    status: Healthy
    nodeCounts: {registered: {total: 3, ready: 2, unready: {total: 1, resourceUnready: 0}}, unregistered: 1}
    cloudProviderTarget: 4
    minSize: 1
    maxSize: 6
  scaleUp: {status: Backoff, backoffInfo: {errorCode: QUOTA_EXCEEDED, errorMessage: no cores left}}
- name: 2024
  health: {status: Unhealthy, maxSize: 10}
  scaleUp: {status: NoActivity}
";

const PROSE: &str = "\
Cluster-autoscaler status at 2026-03-02 09:15:07.41 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=2 unready=1 (resourceUnready=0) notStarted=0 registered=3 longUnregistered=0)
               LastProbeTime:      2026-03-02 09:15:07.3 +0000 UTC m=+905.1
               LastTransitionTime: 2026-03-02 09:00:12.8 +0000 UTC m=+10.6
  ScaleUp:     InProgress (ready=2 registered=3)

NodeGroups:
  Name:        https://example.com/zones/a/instanceGroups/web
  Health:      Healthy (ready=2 unready=1 (resourceUnready=0) registered=3 cloudProviderTarget=4 (minSize=1, maxSize=6))
               LastProbeTime:      2026-03-02 09:15:07.3 +0000 UTC m=+905.1
  ScaleUp:     Backoff (ready=2 cloudProviderTarget=4)
  ScaleDown:   NoCandidates (candidates=0)

  Name:        2024
  Health:      Unhealthy (ready=0 unready=0 registered=0 cloudProviderTarget=0 (minSize=0, maxSize=10))
  ScaleUp:     NoActivity (ready=0 cloudProviderTarget=0)
";

fn read(status: &str, annotations: Value) -> AutoscalerStatus {
    let map = json!({"metadata": {"annotations": annotations}, "data": {"status": status}});
    AutoscalerStatus::from(&json::from_text::<StatusConfigMap>(&map.to_string()).unwrap())
}

#[test]
fn both_formats_say_the_same() {
    let web = GroupStatus {
        name: "https://example.com/zones/a/instanceGroups/web".into(),
        is_healthy: true,
        is_backed_off: true,
        registered: 3,
        ready: 2,
        target: 4,
        max_size: 6,
    };
    let empty = GroupStatus { name: "2024".into(), max_size: 10, ..GroupStatus::default() };
    let expected =
        AutoscalerStatus { updated: Some(WRITTEN_AT), is_running: true, is_healthy: true, groups: vec![web, empty] };
    for status in [YAML, PROSE] {
        assert_eq!(read(status, json!({})), expected);
    }
}

#[test]
fn the_annotation_gives_the_time_in_any_zone() {
    for time in ["2026-03-02 09:16:07.123456789 +0000 UTC", "2026-03-02 10:16:07 +0100 CET"] {
        for status in [YAML, PROSE] {
            assert_eq!(read(status, json!({LAST_UPDATED: time})).updated, Some(WRITTEN_AT + 60), "{time}");
        }
    }
}

#[test]
fn an_unhealthy_cluster_is_told_from_an_unhealthy_group() {
    for status in [YAML, PROSE] {
        let status = read(&status.replacen("Healthy", "Unhealthy", 1), json!({}));
        assert!(status.is_running && !status.is_healthy && status.groups[0].is_healthy);
    }
}

#[test]
fn an_autoscaler_that_is_starting_or_cannot_be_understood_is_not_running() {
    for status in [
        "time: 2026-03-02 09:15:07.41 +0000 UTC\nautoscalerStatus: Initializing\n",
        "Cluster-autoscaler status at 2026-03-02 09:15:07.41 +0000 UTC:\nInitializing",
        "",
        "plain text",
        "nodeGroups: [",
    ] {
        let read = read(status, json!({}));
        assert!(!read.is_running && read.groups.is_empty(), "{status}");
    }
}
