# SPDX-License-Identifier: LGPL-2.1-or-later
# For 'promtool test rules'. A check without exp_alerts expects silence.
rule_files: [../../monitoring/nsev-alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'nsev_guests_differing{instance="a"}', values: 0 0 1 0}
    alert_rule_test:
      - {alertname: NsevGuestNotAsAsked, eval_time: 1m}
      - {alertname: NsevGuestNotAsAsked, eval_time: 3m}
      - alertname: NsevGuestNotAsAsked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "Guests on a run without all that they asked for"}

  - interval: 1m
    input_series:
      - {series: 'nsev_rehearsal{instance="a"}', values: 0 1}
      - {series: 'nsev_emulated{instance="a"}', values: 0 0}
      - {series: 'nsev_rehearsal{instance="b"}', values: 0 0}
      - {series: 'nsev_emulated{instance="b"}', values: 0 1}
    alert_rule_test:
      - {alertname: NsevNotEncrypting, eval_time: 0m}
      - alertname: NsevNotEncrypting
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a rehearses or is emulated, and protects no guest"}
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: "b rehearses or is emulated, and protects no guest"}

  - interval: 1m
    input_series:
      - {series: 'nsev_export_timestamp_seconds{instance="a"}', values: 0+60x10 600+0x10}
    alert_rule_test:
      - {alertname: NsevExportStale, eval_time: 15m}
      - alertname: NsevExportStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "nsevd on a has given no figures for five minutes"}

  - interval: 1m
    input_series:
      - {series: 'nsev_export_timestamp_seconds{instance="a"}', values: 0+60x10 stale}
      - {series: 'nsev_export_timestamp_seconds{instance="b"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: NsevExportGone, eval_time: 20m}
      - alertname: NsevExportGone
        eval_time: 21m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a had nsev's metrics, and has none now"}

  - interval: 1m
    input_series:
      - {series: 'nsev_stale{instance="a"}', values: 1 1 1 0 1+0x5}
    alert_rule_test:
      - {alertname: NsevBehindLibvirt, eval_time: 5m}
      - {alertname: NsevBehindLibvirt, eval_time: 8m}
      - alertname: NsevBehindLibvirt
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "nsevd on a cannot keep in step with libvirt"}

  - interval: 1m
    input_series:
      - {series: 'nsev_refusals_total{instance="a",error="Failed"}', values: 0+0x4 1+0x20 0+0x5}
      - {series: 'nsev_refusals_total{instance="a",error="Capacity"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: NsevAdmissionFaults, eval_time: 4m}
      - {alertname: NsevAdmissionFaults, eval_time: 30m}
      - alertname: NsevAdmissionFaults
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical, error: Failed}
            exp_annotations: {summary: "A fault on a has kept guests from starting"}

  - interval: 1m
    input_series:
      - {series: 'nsev_stale{instance="a"}', values: 0+0x30}
      - {series: 'nsev_offer{instance="a",mechanism="passthrough",variant="sev",platform="hardware"}', values: 1+0x14 stale}
    alert_rule_test:
      - {alertname: NsevOffersNothing, eval_time: 24m}
      - alertname: NsevOffersNothing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a can start no encrypted guest"}

  - interval: 1m
    input_series:
      - {series: 'nsev_guests{instance="a",state="unknown"}', values: 0 1+0x10}
      - {series: 'nsev_guests{instance="a",state="running"}', values: 5+0x11}
    alert_rule_test:
      - {alertname: NsevGuestStateUnknown, eval_time: 10m}
      - alertname: NsevGuestStateUnknown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, state: unknown}
            exp_annotations: {summary: "nsevd on a cannot tell how a launch ended"}

  - interval: 1m
    input_series:
      - {series: 'nsev_pool_overdrawn{instance="a",pool="asid-sev",unit="slots"}', values: 0 1+0x5}
    alert_rule_test:
      - {alertname: NsevPoolOverdrawn, eval_time: 5m}
      - alertname: NsevPoolOverdrawn
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, pool: asid-sev, unit: slots}
            exp_annotations: {summary: "Guests on a hold more of pool asid-sev than there is"}

  - interval: 1m
    input_series:
      - {series: 'nsev_pool_size{instance="a",pool="asid-sev",unit="slots"}', values: 100+0x70}
      - {series: 'nsev_pool_used{instance="a",pool="asid-sev",unit="slots"}', values: 90+0x39 91+0x14 100+0x15}
      - {series: 'nsev_pool_size{instance="a",pool="asid-es",unit="slots"}', values: 0+0x70}
      - {series: 'nsev_pool_used{instance="a",pool="asid-es",unit="slots"}', values: 0+0x29 1+0x40}
    alert_rule_test:
      - {alertname: NsevPoolNearlyFull, eval_time: 69m}
      - alertname: NsevPoolNearlyFull
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, pool: asid-sev, unit: slots}
            exp_annotations: {summary: "Pool asid-sev on a is over 90% full"}

  - interval: 1m
    input_series:
      - {series: 'nsev_vmsa_waits_total{instance="a"}', values: 0+30x60 2400+600x40}
    alert_rule_test:
      - {alertname: NsevVmsaPoolTooSmall, eval_time: 85m}
      - alertname: NsevVmsaPoolTooSmall
        eval_time: 95m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Passthrough vCPUs on a keep waiting for a VMSA"}

  - interval: 1m
    input_series:
      - {series: 'nsev_l1_reports_lost{instance="a"}', values: 0 1}
    alert_rule_test:
      - {alertname: NsevL1ReportsLost, eval_time: 0m}
      - alertname: NsevL1ReportsLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a can give no evidence for its passthrough guests until it reboots"}

  - interval: 4m
    input_series:
      - {series: 'nsev_cordoned{instance="a"}', values: 1+0x360}
    alert_rule_test:
      - {alertname: NsevCordonForgotten, eval_time: 23h}
      - alertname: NsevCordonForgotten
        eval_time: 24h
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a has been cordoned for a day"}
