# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Prometheus' alerts for what "qprnicctl metrics --listen" serves. Name this file in rule_files.
groups:
  - name: qprnic
    rules:
      # The exporter fails its scrapes while qprnicd is out of reach. A job of another name is
      # known by the metrics that it gave within the last day.
      - alert: QprnicDown
        expr: >-
          up{job="qprnic"} == 0
          or (up == 0 and on (job, instance) last_over_time(qprnic_start_time_seconds[1d]))
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: qprnicd at {{ $labels.instance }} or its exporter is down

      - alert: QprnicRestarted
        expr: changes(qprnic_start_time_seconds[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: qprnicd at {{ $labels.instance }} has started again, so its guests lost their cards

      # Each reset of a card takes its link down once. Unlike increase(), delta() scales both
      # counters by the same factor, so that they can be compared.
      - alert: QprnicLinkFlapped
        expr: >-
          increase(qprnic_link_downed_total[5m]) > 0 and qprnic_link_up == 1
          unless (delta(qprnic_card_resets_total[5m]) > 0) >= delta(qprnic_link_downed_total[5m])
        labels:
          severity: warning
        annotations:
          summary: >-
            The link of {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            went down and came back

      - alert: QprnicLinkDown
        expr: qprnic_link_up == 0 and qprnic_adapter_running == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            The link of {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            is down

      - alert: QprnicAdapterFailed
        expr: qprnic_adapter_failed == 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: >-
            The adapter of {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            has failed, and no driver has reset it

      - alert: QprnicCardReset
        expr: increase(qprnic_card_resets_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            The card of {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            was reset, and has lost its RDMA connections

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
          summary: >-
            Packets of {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            are being lost

      - alert: QprnicPauseStorm
        expr: >-
          topk without (by) (1, rate(qprnic_paused_by_seconds_total[1m]))
          and ignoring (by) rate(qprnic_paused_seconds_total[1m]) > 0.1
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            was paused for more than a tenth of the last minute, mostly by {{ $labels.by }}

      # A receive that is late once is a race, which RNR retries are there for.
      - alert: QprnicReceiverStalled
        expr: rate(qprnic_errors_total{error="out_of_buffer"}[1m]) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            A receiver of {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            keeps having no receive posted

      # An orderly disconnect flushes requests too.
      - alert: QprnicRequestsFailing
        expr: >-
          increase(qprnic_errors_total{error="req_cqe_error"}[5m])
          > ignoring (error) increase(qprnic_errors_total{error="req_cqe_flush_error"}[5m]) + 0.5
        labels:
          severity: warning
        annotations:
          summary: >-
            Work requests of {{ or $labels.name (print "port " $labels.port) }} at {{ $labels.instance }}
            are failing
