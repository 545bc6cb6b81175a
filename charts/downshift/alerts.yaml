# Every shard reports the whole ledger, and the leader changes, so the rules take a max over replicas.
groups:
  - name: downshift
    rules:
      - alert: HostedClusterDeletionBlocked
        expr: max by (hosted_cluster) (downshift_cluster_deleting_seconds{cause!~"None|Held"})
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The deletion of {{ $labels.hosted_cluster }} has been blocked for 30 minutes"
          description: No safe remedy has worked. `downshift explain` gives the cause and the next step.
      - alert: HostedClusterDeletionSlow
        expr: max by (hosted_cluster) (downshift_cluster_deleting_seconds{cause="None"}) > 2 * 3600
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.hosted_cluster }} has been deleting for over two hours"
      - alert: DownshiftOpenLeaks
        expr: sum(max by (state) (downshift_open_leaks)) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Cloud resources have outlived their objects: {{ $value }}"
          description: "`downshift leaks list` says which, and why they are still open."
      - alert: DownshiftOrphanedMachines
        expr: sum(increase(downshift_actions_total{rung="Force"}[1h])) > 0
        labels:
          severity: info
        annotations:
          summary: --orphan-after has released machines into the ledger
      - alert: DownshiftRemediesFailing
        expr: sum(increase(downshift_runs_total{result="Failed"}[15m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The controller's work keeps failing
          description: The RemedyFailed Events say why. The usual cause is a missing permission.
      - alert: DownshiftCloudCallsFailing
        expr: |
          sum by (cloud) (rate(downshift_cloud_calls_total{outcome!~"ok|not_found"}[15m]))
            / sum by (cloud) (rate(downshift_cloud_calls_total[15m])) > 0.5
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Most calls to {{ $labels.cloud }} are failing"
      - alert: DownshiftCannotRead
        expr: max(downshift_unreadable_kinds) > 0 or max(downshift_unreadable_records) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The controller cannot read a kind or a ledger record
          description: The clusters concerned get no conditions and no remedies. See /readyz and the log.
      - alert: DownshiftNoLeader
        expr: max by (job) (downshift_leader) == 0 or absent(downshift_leader)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No controller is leading
