# promtool test rules manifests/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: down only once the last replica is
    interval: 1m
    input_series:
      - {series: 'up{job="berth", pod="a"}', values: 0x20}
      - {series: 'up{job="berth", pod="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 9m}
      - alertname: BerthDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Berth replica is up. New workloads get no placement, and strict namespaces cannot create pods.
  - name: a replica that never syncs
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x20}
      - {series: 'up{job="berth", instance="b"}', values: 1x20}
      - {series: 'berth_cache_objects{job="berth", instance="b", kind="Job"}', values: 0x20}
    alert_rule_test:
      - {alertname: BerthNotSynced, eval_time: 9m}
      - alertname: BerthNotSynced
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a}
            exp_annotations:
              summary: A Berth replica runs but has never become ready. Its log names the permission or call that fails.
  - name: a cache that keeps ageing
    interval: 1m
    input_series:
      - {series: 'berth_cache_age_seconds{pod="a"}', values: 0+60x20}
      - {series: 'berth_cache_age_seconds{pod="b"}', values: 60x20}
    alert_rule_test:
      - {alertname: BerthCacheStale, eval_time: 5m}
      - alertname: BerthCacheStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: Berth is not hearing from the API server. Its log names the watch that fails.
  - name: a forbidden kind, but not an absent or a stale one
    interval: 1m
    input_series:
      - {series: 'berth_cache_coverage{instance="a", kind="NodePool", coverage="unreadable"}', values: 1x20}
      - {series: 'berth_cache_coverage{instance="a", kind="NodeClass", coverage="unreadable"}', values: 0x20}
      - {series: 'berth_cache_coverage{instance="a", kind="NodeClass", coverage="not-installed"}', values: 1x20}
      - {series: 'berth_cache_age_seconds{instance="a"}', values: 0x20}
      - {series: 'berth_cache_coverage{instance="b", kind="Job", coverage="unreadable"}', values: 1x20}
      - {series: 'berth_cache_age_seconds{instance="b"}', values: 60+60x20}
    alert_rule_test:
      - {alertname: BerthCannotReadKind, eval_time: 14m}
      - alertname: BerthCannotReadKind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: NodePool}
            exp_annotations:
              summary: Berth may not read this kind, so verdicts that need it are unknown. Its log names the permission.
  - name: an undecodable object
    interval: 1m
    input_series:
      - {series: 'berth_cache_undecodable_total{kind="Pod"}', values: 0x5 1x30}
    alert_rule_test:
      - alertname: BerthCannotDecodeObjects
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Pod}
            exp_annotations:
              summary: Berth skipped objects that it cannot read, so its verdicts leave them out.
      - {alertname: BerthCannotDecodeObjects, eval_time: 30m}
  - name: answers turn slow
    interval: 1m
    input_series:
      - {series: 'berth_admission_duration_seconds_bucket{le="0.1"}', values: 0+10x20 200x20}
      - {series: 'berth_admission_duration_seconds_bucket{le="1"}', values: 0+10x40}
      - {series: 'berth_admission_duration_seconds_bucket{le="+Inf"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: BerthSlow, eval_time: 20m}
      - alertname: BerthSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Berth's slowest answers take over half a second. Check for CPU throttling.
  - name: 13 days left, and 15
    interval: 1m
    input_series:
      - {series: 'berth_certificate_expiry_timestamp_seconds{pod="a"}', values: 1123200x20}
      - {series: 'berth_certificate_expiry_timestamp_seconds{pod="b"}', values: 1296000x20}
    alert_rule_test:
      - alertname: BerthCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations:
              summary: Berth's certificate expires within 14 days and has not been renewed.
  - name: a certificate that is rejected once, and then again and again
    interval: 1m
    input_series:
      - {series: berth_certificate_rejections_total, values: 0x2 1x17 2+1x20}
    alert_rule_test:
      - {alertname: BerthCertificateRejected, eval_time: 15m}
      - alertname: BerthCertificateRejected
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A caller does not trust Berth's certificate. If it is the API server, writes get no placement. Check the caBundle.
  - name: a refused pod
    interval: 1m
    input_series:
      - {series: 'berth_refused_connections_total{reason="untrusted-pod"}', values: 0x5 1x30}
      - {series: 'berth_refused_connections_total{reason="client-certificate"}', values: 0x36}
    alert_rule_test:
      - alertname: BerthRefusesCallers
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, reason: untrusted-pod}
            exp_annotations:
              summary: Berth is refusing callers. If one is the API server or its tunnel, writes get no placement. Its log has the address.
      - {alertname: BerthRefusesCallers, eval_time: 30m}
