# SPDX-License-Identifier: LGPL-2.1-or-later
# Prometheus alerting rules for 'nsevctl export prometheus'. docs/runbook.md has an entry for each.
groups:
  - name: nsev
    rules:
      - alert: NsevGuestNotAsAsked
        expr: nsev_guests_differing > 0
        labels: {severity: critical}
        annotations:
          summary: "Guests on {{ $labels.instance }} run without all that they asked for"

      - alert: NsevNotEncrypting
        expr: nsev_rehearsal == 1 or nsev_emulated == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} rehearses or is emulated, and protects no guest"

      - alert: NsevExportStale
        expr: time() - nsev_export_timestamp_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "nsevd on {{ $labels.instance }} has given no figures for five minutes"

      - alert: NsevExportGone
        expr: last_over_time(nsev_export_timestamp_seconds[1d]) unless nsev_export_timestamp_seconds
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} had nsev's metrics, and has none now"

      - alert: NsevBehindLibvirt
        expr: nsev_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "nsevd on {{ $labels.instance }} cannot keep in step with libvirt"

      - alert: NsevAdmissionFaults
        expr: increase(nsev_refusals_total{error="Failed"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A fault on {{ $labels.instance }} has kept guests from starting"

      - alert: NsevOffersNothing
        expr: nsev_stale == 0 unless ignoring (mechanism, variant, platform) nsev_offer
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can start no encrypted guest"

      - alert: NsevL1ReportsLost
        expr: nsev_l1_reports_lost == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can give no evidence for its passthrough guests until it reboots"

      - alert: NsevGuestStateUnknown
        expr: nsev_guests{state="unknown"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "nsevd on {{ $labels.instance }} cannot tell how a launch ended"

      - alert: NsevPoolOverdrawn
        expr: nsev_pool_overdrawn == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Guests on {{ $labels.instance }} hold more of pool {{ $labels.pool }} than there is"

      - alert: NsevPoolNearlyFull
        expr: 0.9 < nsev_pool_used / nsev_pool_size <= 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} on {{ $labels.instance }} is over 90% full"

      - alert: NsevVmsaPoolTooSmall
        expr: rate(nsev_vmsa_waits_total[10m]) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Passthrough vCPUs on {{ $labels.instance }} keep waiting for a VMSA"

      - alert: NsevCordonForgotten
        expr: nsev_cordoned == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been cordoned for a day"
