# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Prometheus' alerts for what "qprnicctl metrics --listen" serves. Name this file in rule_files.
groups:
  - name: qprnic
    rules:
      - alert: QprnicLinkFlapped
        expr: increase(qprnic_link_downed_total[5m]) > 0 and qprnic_link_up == 1
        labels:
          severity: warning
        annotations:
          summary: The link of port {{ $labels.port }} went down and came back

      - alert: QprnicLinkDown
        expr: qprnic_link_up == 0 and qprnic_adapter_running == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The link of port {{ $labels.port }} is down

      - alert: QprnicAdapterFailed
        expr: qprnic_adapter_failed == 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The adapter of port {{ $labels.port }} has failed, and no driver has reset it

      # TCP also sends a segment again when an ACK is only late, so iWARP has a threshold.
      - alert: QprnicPacketLoss
        expr: >-
          sum without (error) (increase(qprnic_errors_total{error=~"packet_seq_err|implied_nak_seq_err|local_ack_timeout_err|out_of_sequence"}[5m])) > 0
          or increase(qprnic_queue_drops_total[5m]) > 0
          or sum without (error) (increase(qprnic_errors_total{kind="iwarp",error="recoverable_errors"}[5m]))
          > 10 + increase(qprnic_tx_pkts_total[5m]) / 1000
        labels:
          severity: warning
        annotations:
          summary: Packets of port {{ $labels.port }} are being lost

      - alert: QprnicPauseStorm
        expr: rate(qprnic_paused_seconds_total[1m]) > 0.1
        labels:
          severity: warning
        annotations:
          summary: Port {{ $labels.port }} was paused for more than a tenth of the last minute

      # An orderly disconnect flushes requests too.
      - alert: QprnicRequestsFailing
        expr: >-
          increase(qprnic_errors_total{error="req_cqe_error"}[5m])
          > ignoring (error) increase(qprnic_errors_total{error="req_cqe_flush_error"}[5m]) + 0.5
        labels:
          severity: warning
        annotations:
          summary: Work requests of port {{ $labels.port }} are failing
