# Prometheus alert rules for witness-node. List this file under `rule_files`, and scrape each node's own
# port in a job named "witness". See docs/http.md.
#
# Labels such as `log` and `peer` hold text that others chose. Escape them where you show them.
groups:
  - name: witness-findings
    rules:
      - alert: WitnessDiverged
        expr: witness_incidents_open{level="diverged"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} holds signed evidence against a log ({{ $labels.kind }})"
          description: It has stopped signing for that registry. Keep the evidence from /v1/evidence, and follow docs/runbook.md.

      - alert: WitnessSuspect
        expr: witness_incidents_open{level="suspect"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} gets a wrong answer from a registry ({{ $labels.kind }})"
          description: That proves nothing to others, since a proxy can do the same. Run `witness incidents`.

      - alert: WitnessOutage
        expr: witness_incidents_open{level="outage"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot check or deliver something ({{ $labels.kind }})"
          description: That accuses nobody. Run `witness incidents` and `witness doctor`.

      - alert: WitnessPeerNotCompared
        expr: witness_peer_agreement{agreement="not compared"} == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has not compared its heads with a peer's for two hours"
          description: A fork between the two would go unnoticed. Run `witness peers`.

  - name: witness-health
    rules:
      - alert: WitnessDown
        expr: up{job="witness"} == 0 or absent(up{job="witness"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A witness cannot be scraped
          description: It is not running, or cannot read its store. No other alert about it can fire meanwhile.

      - alert: WitnessNotReady
        expr: witness_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot do its own work"
          description: See /healthz and its log. A full disk or a missing key does this.

      - alert: WitnessNotPolling
        expr: time() - witness_registry_polled_timestamp_seconds > 3 * witness_registry_poll_interval_seconds + 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has no recent answer from {{ $labels.registry }}"
          description: A head that is shown only meanwhile goes unseen. Run `witness doctor`.

      # An unchanged head gets a line each hour. Raise this if `poll` is longer than 30 minutes.
      - alert: WitnessNotCountersigning
        expr: time() - witness_log_countersigned_timestamp_seconds > 2 * 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has not countersigned a log of {{ $labels.registry }} for two hours"
          description: Its day files have a gap. Run `witness status`.

      # An outage's alert waits for `alert_after` on purpose, so keep `for` longer than that.
      - alert: WitnessAlertsUndelivered
        expr: witness_alerts_owed > 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot deliver alerts to {{ $labels.channel }}"
          description: They are kept, and tried again. Run `witness alerts test`.
