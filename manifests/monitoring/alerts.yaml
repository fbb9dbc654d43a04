# Example Prometheus rules. They expect /metrics on each pod's `admin` port to be scraped as job="berth".
# For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: absent(up{job="berth"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Berth replica is up. New workloads get no placement, and strict namespaces cannot create pods.
      - alert: BerthNotSynced
        expr: up{job="berth"} == 1 unless on (instance) berth_cache_objects
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Berth replica runs but has never become ready. Its log names the permission or call that fails.
      - alert: BerthCacheStale
        expr: berth_cache_age_seconds > 180
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Berth is not hearing from the API server. Its log names the watch that fails.
      - alert: BerthCannotReadKind
        expr: max by (kind) (berth_cache_coverage{coverage="unreadable"} == 1 unless on (instance) berth_cache_age_seconds > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Berth may not read this kind, so verdicts that need it are unknown. Its log names the permission.
      - alert: BerthCannotDecodeObjects
        expr: sum by (kind) (increase(berth_cache_undecodable_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Berth skipped objects that it cannot read, so its verdicts leave them out.
      - alert: BerthSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_admission_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Berth's slowest answers take over half a second. Check for CPU throttling.
      - alert: BerthCertificateExpiring
        expr: berth_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Berth's certificate expires within 14 days and has not been renewed.
      - alert: BerthCertificateRejected
        expr: sum(increase(berth_certificate_rejections_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A caller does not trust Berth's certificate. If it is the API server, writes get no placement. Check the caBundle.
      - alert: BerthRefusesCallers
        expr: sum by (reason) (increase(berth_refused_connections_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Berth is refusing callers. If one is the API server or its tunnel, writes get no placement. Its log has the address.
