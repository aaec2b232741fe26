# Prometheus alert rules for witness-node. List this file under `rule_files`, and scrape each node's own
# port in a job named "witness". See docs/reference/http.md.
#
# The node judges its own health, and these rules only repeat that: they have no thresholds of their own.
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
          description: It has stopped signing for that registry. Keep the evidence from /v1/evidence, and follow docs/witness/runbook.md.

      - alert: WitnessSuspect
        expr: witness_incidents_open{level="suspect"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} gets a wrong answer from a registry, or has waited too long for one ({{ $labels.kind }})"
          description: That proves nothing to others, since a proxy can do the same. Run `witness incidents`.

      - alert: WitnessOutage
        expr: witness_incidents_open{level="outage"} > 0 or witness_concern{level="outage"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot check or deliver something ({{ $labels.kind }})"
          description: That accuses nobody. Run `witness status` and `witness doctor`.

      - alert: WitnessStoppedSigning
        expr: witness_concern{kind="signing-stopped"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has stopped signing and publishing"
          description: Only its operator can end that. Run `witness status`, and follow docs/witness/runbook.md.

      - alert: WitnessUnchecked
        expr: witness_concern{level="ok"} > 0
        for: 2h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has found no fault, but leaves something unchecked ({{ $labels.kind }})"
          description: Run `witness status`. A log that is compared with nobody can be shown to others differently.

      - alert: WitnessPeerNotCompared
        expr: witness_peer_agreement{agreement="not compared"} == 1 unless ignoring (agreement) witness_peer_optional == 1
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

      # An outage's alert waits for `alert_after` on purpose, so keep `for` longer than that.
      - alert: WitnessAlertsUndelivered
        expr: witness_alerts_owed > 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot deliver alerts to {{ $labels.channel }}"
          description: They are kept, and tried again. Run `witness alerts test`.
