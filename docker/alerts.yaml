# Prometheus rules for nodes that are scraped under the job anp-node. docs/guides/operating.md#alerts says what to do about each.
groups:
  - name: anp-node
    rules:
      - alert: NodeDown
        expr: up{job="anp-node"} == 0 or anp_node_ready == 0
        for: 2m
        labels: { severity: page }
      - alert: QueueStuck
        expr: max by (job, offer) (anp_node_queue_oldest_seconds) > 600
        labels: { severity: page }
      - alert: NodeFailing
        expr: sum by (job) (increase(anp_node_refusals_total{code="internal"}[10m])) > 0
        labels: { severity: page }
      - alert: DiskFilling
        expr: anp_node_free_bytes < 2e9
        labels: { severity: page }
      - alert: NodeDegraded
        expr: anp_node_troubles > 0
        for: 10m
        labels: { severity: ticket }
      - alert: OutboxStuck
        expr: max by (job) (anp_node_outbox_oldest_seconds) > 3600
        labels: { severity: ticket }
      - alert: StatusListsFailing
        expr: anp_node_status_lists_failing > 0
        for: 5m
        labels: { severity: ticket }
      - alert: Overloaded
        expr: sum by (job) (rate(anp_node_refusals_total{code="rate_limited"}[5m])) > 1
        for: 15m
        labels: { severity: ticket }
      - alert: SlowCommits
        expr: histogram_quantile(0.99, sum by (job, le) (rate(anp_node_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: ticket }
      - alert: CertificateExpiring
        expr: anp_node_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: ticket }
      - alert: BackupOld
        expr: time() - max by (job) (anp_node_last_backup_timestamp_seconds) > 2 * 86400
        labels: { severity: ticket }
