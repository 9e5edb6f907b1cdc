# Example alert rules for Prometheus. See docs/monitoring.md.
groups:
  # These need rotaprom.Cluster, or "rota monitor --metrics", and still work when every node is down.
  - name: rota-cluster
    rules:
      - alert: RotaNotWatched
        expr: absent(rota_cluster_up)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Nothing exports Rota's cluster metrics.}
      - alert: RotaEtcdUnreachable
        expr: rota_cluster_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Namespace {{ $labels.rota_namespace }} cannot be read from etcd."}
      - alert: RotaNoNodes
        expr: rota_cluster_nodes == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Namespace {{ $labels.rota_namespace }} has no live node."}
      # Keep the "for": a shard can show as overdue for an instant while it changes owner.
      - alert: RotaJobOverdue
        expr: rota_job_health{health="overdue"} > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.rota_job }} has an overdue run or task."}
      - alert: RotaShardsParkedOrStuck
        expr: rota_job_health{health=~"parked|stuck"} > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.rota_job }} has a {{ $labels.health }} run or task."}
      - alert: RotaJobBlocked
        expr: rota_job_blocked == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.rota_job }} is blocked and needs an operator. Run `rota why` to see the cause."}
      - alert: RotaJobInvalid
        expr: rota_job_invalid == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.rota_job }} is corrupt or can never run."}
      - alert: RotaWindowsOpen
        expr: rota_job_open_windows > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.rota_job }} has {{ $value }} failed windows to rerun or dismiss."}
      # The second half is for broadcasts and Supersede jobs, where a later success closes a failure.
      - alert: RotaJobFailed
        expr: rota_job_failed_shards > 0 or rota_job_failures > min_over_time(rota_job_failures[15m])
        labels: {severity: warning}
        annotations: {summary: "A run of {{ $labels.rota_job }} has failed or is lost."}
      # Write one like this for each job that has a deadline.
      - alert: RotaSettlementStale
        expr: time() - (rota_job_last_success_timestamp_seconds{rota_job="settle"} > 0) > 26 * 3600
        labels: {severity: critical}
        annotations: {summary: "A shard of {{ $labels.rota_job }} has not succeeded for 26 hours."}
      - alert: RotaTasksFailed
        expr: rota_queue_tasks{state="failed"} > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.rota_job }} holds {{ $value }} failed tasks."}
      - alert: RotaQueueUnserved
        expr: rota_queue_tasks{state="pending"} > 0 and ignoring (state) rota_job_shards{state="no node"} > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.rota_job }} holds tasks, and some partitions have no node."}

  # These need rotaprom.Events and rotaprom.Health on each node.
  - name: rota-node
    rules:
      - alert: RotaNodeUnhealthy
        expr: rota_node_healthy == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot run jobs. Its log says why."}
      - alert: RotaWritesFailing
        expr: rota_node_writes_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write to etcd, which may be full."}
      - alert: RotaLeaseFlapping
        expr: increase(rota_node_lease_losses_total[30m]) > 2
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps losing its lease."}
      # Lateness includes a job's Jitter, so leave out jobs that have more than this.
      - alert: RotaRunsLate
        expr: histogram_quantile(0.9, sum by (rota_job, le) (rate(rota_run_lateness_seconds_bucket[10m]))) > 15
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "At least 10% of the runs of {{ $labels.rota_job }} start over 15 s late."}
