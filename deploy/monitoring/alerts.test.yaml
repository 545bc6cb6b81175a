rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a blocked deletion alerts across a change of cause and leader; a healed or held one does not
    interval: 1m
    input_series:
      - series: 'downshift_cluster_deleting_seconds{hosted_cluster="clusters/stuck", cause="ProviderGated", pod="a"}'
        values: 0+60x15 stale
      - series: 'downshift_cluster_deleting_seconds{hosted_cluster="clusters/stuck", cause="CloudDeleteFailing", pod="b"}'
        values: _x15 900+60x45
      - series: 'downshift_cluster_deleting_seconds{hosted_cluster="clusters/healed", cause="ProviderGated", pod="a"}'
        values: 0+60x5 stale
      - series: 'downshift_cluster_deleting_seconds{hosted_cluster="clusters/migrated", cause="Held", pod="a"}'
        values: 0+60x60
    alert_rule_test:
      - { eval_time: 29m, alertname: HostedClusterDeletionBlocked, exp_alerts: [] }
      - eval_time: 31m
        alertname: HostedClusterDeletionBlocked
        exp_alerts:
          - exp_labels: { severity: warning, hosted_cluster: clusters/stuck }
            exp_annotations:
              summary: "The deletion of clusters/stuck has been blocked for 30 minutes"
              description: "No safe remedy has worked. `downshift explain` gives the cause and the next step."

  - name: a slow deletion
    interval: 1m
    input_series:
      - series: 'downshift_cluster_deleting_seconds{hosted_cluster="clusters/slow", cause="None", pod="a"}'
        values: 6000+60x60
    alert_rule_test:
      - { eval_time: 25m, alertname: HostedClusterDeletionSlow, exp_alerts: [] }
      - eval_time: 35m
        alertname: HostedClusterDeletionSlow
        exp_alerts:
          - exp_labels: { severity: info, hosted_cluster: clusters/slow }
            exp_annotations:
              summary: "clusters/slow has been deleting for over two hours"

  - name: two shards count one ledger once
    interval: 1m
    input_series:
      - series: 'downshift_open_leaks{state="Present", job="a"}'
        values: 2x70
      - series: 'downshift_open_leaks{state="Present", job="b"}'
        values: 2x70
      - series: 'downshift_open_leaks{state="Unverified", job="a"}'
        values: 1x70
    alert_rule_test:
      - { eval_time: 59m, alertname: DownshiftOpenLeaks, exp_alerts: [] }
      - eval_time: 61m
        alertname: DownshiftOpenLeaks
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Cloud resources have outlived their objects: 3"
              description: "`downshift leaks list` says which, and why they are still open."

  - name: an orphaned machine
    interval: 1m
    input_series:
      - series: 'downshift_actions_total{rung="Force", action="release_finalizer"}'
        values: 0x10 1x80
      - series: 'downshift_actions_total{rung="Finish", action="release_finalizer"}'
        values: 0+1x90
    alert_rule_test:
      - { eval_time: 9m, alertname: DownshiftOrphanedMachines, exp_alerts: [] }
      - eval_time: 12m
        alertname: DownshiftOrphanedMachines
        exp_alerts:
          - exp_labels: { severity: info }
            exp_annotations:
              summary: "--orphan-after has released machines into the ledger"
      - { eval_time: 80m, alertname: DownshiftOrphanedMachines, exp_alerts: [] }

  - name: one failure is not an alert, and one at each retry is
    interval: 1m
    input_series:
      - series: 'downshift_runs_total{result="Failed"}'
        values: 0 1x59 2x9 3x9 4x9 5x9
    alert_rule_test:
      - { eval_time: 45m, alertname: DownshiftRemediesFailing, exp_alerts: [] }
      - eval_time: 95m
        alertname: DownshiftRemediesFailing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The controller's work keeps failing"
              description: "The RemedyFailed Events say why. The usual cause is a missing permission."

  - name: not found is a good answer
    interval: 1m
    input_series:
      - series: 'downshift_cloud_calls_total{cloud="azure", method="GET", outcome="forbidden"}'
        values: 0+9x40
      - series: 'downshift_cloud_calls_total{cloud="azure", method="GET", outcome="ok"}'
        values: 0+1x40
      - series: 'downshift_cloud_calls_total{cloud="aws", method="GET", outcome="not_found"}'
        values: 0+9x40
    alert_rule_test:
      - eval_time: 35m
        alertname: DownshiftCloudCallsFailing
        exp_alerts:
          - exp_labels: { severity: warning, cloud: azure }
            exp_annotations:
              summary: "Most calls to azure are failing"

  - name: an unreadable record
    interval: 1m
    input_series:
      - series: 'downshift_unreadable_kinds'
        values: 0x30
      - series: 'downshift_unreadable_records'
        values: 0x5 1x25
    alert_rule_test:
      - { eval_time: 15m, alertname: DownshiftCannotRead, exp_alerts: [] }
      - eval_time: 25m
        alertname: DownshiftCannotRead
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The controller cannot read a kind or a ledger record"
              description: "The clusters concerned get no conditions and no remedies. See /readyz and the log."

  - name: a takeover is not an alert; standbys alone, or no replica, are
    interval: 1m
    input_series:
      - series: 'downshift_leader{job="downshift", pod="a"}'
        values: 1x5 stale
      - series: 'downshift_leader{job="downshift", pod="b"}'
        values: 0x6 1x10 0x10 stale
    alert_rule_test:
      - { eval_time: 12m, alertname: DownshiftNoLeader, exp_alerts: [] }
      - eval_time: 25m
        alertname: DownshiftNoLeader
        exp_alerts:
          - exp_labels: { severity: warning, job: downshift }
            exp_annotations:
              summary: "No controller is leading"
      - eval_time: 40m
        alertname: DownshiftNoLeader
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "No controller is leading"
