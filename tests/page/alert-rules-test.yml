# For `promtool test rules`.
rule_files: [../../config/alert-rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy node with a quiet log fires nothing, nor does a brief outage
    interval: 1m
    input_series:
      - {series: 'up{job="witness"}', values: "1x180"}
      - {series: witness_ready, values: "1x180"}
      - {series: 'witness_incidents_open{level="diverged", kind="split-view"}', values: "0x180"}
      - {series: 'witness_incidents_open{level="outage", kind="stale"}', values: "0x10 1x8 0x160"}
      - {series: 'witness_alerts_owed{channel="pager"}', values: "0x10 1x8 0x160"}
      - {series: 'witness_concern{level="outage", kind="not-polling"}', values: "1 0x180"}
      - {series: 'witness_concern{level="ok", kind="not-compared"}', values: "1x5 0x175"}
      - {series: 'witness_peer_agreement{peer="dead", agreement="not compared"}', values: "1x180"}
      - {series: 'witness_peer_optional{peer="dead"}', values: "1x180"}
      - {series: 'witness_peer_agreement{peer="bob", agreement="agrees"}', values: "1x180"}
      - {series: 'witness_peer_agreement{peer="bob", agreement="not compared"}', values: "0x180"}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: []}

  - name: evidence fires at once, and lasting faults follow
    interval: 1m
    input_series:
      - {series: 'up{job="witness"}', values: "1x180"}
      - {series: witness_ready, values: "0x180"}
      - {series: 'witness_incidents_open{level="diverged", kind="split-view"}', values: "0 1x180"}
      - {series: 'witness_incidents_open{level="suspect", kind="rollback"}', values: "0x5 1x180"}
      - {series: 'witness_incidents_open{level="outage", kind="stale"}', values: "1x180"}
      - {series: 'witness_alerts_owed{channel="pager"}', values: "1x180"}
      - {series: 'witness_concern{level="outage", kind="not-polling"}', values: "1x180"}
      - {series: 'witness_concern{level="outage", kind="not-countersigning"}', values: "1x180"}
      - {series: 'witness_concern{level="outage", kind="signing-stopped"}', values: "0x5 1x180"}
      - {series: 'witness_concern{level="ok", kind="not-compared"}', values: "1x180"}
      - {series: 'witness_peer_optional{peer="bob"}', values: "0x180"}
      - {series: 'witness_peer_agreement{peer="bob", agreement="not compared"}', values: "1x180"}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="WitnessDiverged", severity="critical"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 150m
        exp_samples:
          - {labels: '{alertname="WitnessDiverged"}', value: 1}
          - {labels: '{alertname="WitnessSuspect"}', value: 1}
          - {labels: '{alertname="WitnessOutage"}', value: 4}
          - {labels: '{alertname="WitnessPeerNotCompared"}', value: 1}
          - {labels: '{alertname="WitnessNotReady"}', value: 1}
          - {labels: '{alertname="WitnessStoppedSigning"}', value: 1}
          - {labels: '{alertname="WitnessUnchecked"}', value: 1}
          - {labels: '{alertname="WitnessAlertsUndelivered"}', value: 1}

  - name: a node that is gone fires, whether its target fails or vanishes
    interval: 1m
    input_series:
      - {series: 'up{job="witness"}', values: "1 0x10"}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="WitnessDown", alertstate="firing"})', eval_time: 7m, exp_samples: [{labels: "{}", value: 1}]}
      - {expr: 'count(ALERTS{alertname="WitnessDown", alertstate="firing"})', eval_time: 30m, exp_samples: [{labels: "{}", value: 1}]}
