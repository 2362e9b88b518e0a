# For `promtool test rules`. Each alert has a series that fires it, and one that stays quiet.
rule_files: [../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'correlator_findings_raised_total{instance="risen", level="confirmed", rule="ghost_call"}', values: "0x55 1x70" }
      - { series: 'correlator_findings_raised_total{instance="new", level="confirmed", rule="ghost_call"}', values: "_x55 1x70" }
      - { series: 'correlator_findings_raised_total{instance="restarted", level="confirmed", rule="ghost_call"}', values: "3x55 1x70" }
      - { series: 'correlator_findings_raised_total{instance="quiet", level="confirmed", rule="old"}', values: "1x125" }
      - { series: 'correlator_findings_raised_total{instance="quiet", level="confirmed", rule="ghost_call"}', values: "3x55 0x70" }
      - { series: 'correlator_findings_raised_total{instance="quiet", level="suspected"}', values: "0+1x125" }
      - { series: 'correlator_suspect_calls_total{instance="a", rule="ghost_call"}', values: "0+1x125" }
      - { series: 'correlator_suspect_calls_total{instance="quiet"}', values: "0x55 1x70" }
      - { series: 'correlator_gaps_total{instance="a", reason="tls"}', values: "_x55 1x70" }
      - { series: 'correlator_gaps_total{instance="quiet"}', values: "1x125" }
      - { series: 'correlator_evictions_total{instance="a", table="traces"}', values: "0+1x125" }
      - { series: 'correlator_evictions_total{instance="quiet"}', values: "9x125" }
      - { series: 'correlator_export_dropped_total{instance="a"}', values: "0x55 1x70" }
      - { series: 'correlator_json_dropped_total{instance="b"}', values: "0x55 1x70" }
      - { series: 'correlator_recording_dropped_total{instance="c"}', values: "0x55 1x70" }
      - { series: 'correlator_export_dropped_total{instance="quiet"}', values: "0x125" }
      - { series: 'correlator_calls_total{instance="a", outcome="ok"}', values: "5x125" }
      - { series: 'correlator_spans_total{instance="a"}', values: "0x125" }
      - { series: 'correlator_calls_total{instance="quiet", outcome="ok"}', values: "0+1x125" }
      - { series: 'correlator_spans_total{instance="quiet"}', values: "0x125" }
      - { series: 'up{instance="a", job="correlator"}', values: "1x50 0x75" }
      - { series: 'up{instance="quiet", job="correlator"}', values: "1x63 0x1 1x60" }
    alert_rule_test:
      - alertname: CorrelatorConfirmedFinding
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: risen, level: confirmed, rule: ghost_call, severity: critical }
            exp_annotations:
              summary: "Confirmed ghost_call on risen"
              description: "The log has the evidence. See also: correlator explain ghost_call"
          - exp_labels: { instance: new, level: confirmed, rule: ghost_call, severity: critical }
            exp_annotations:
              summary: "Confirmed ghost_call on new"
              description: "The log has the evidence. See also: correlator explain ghost_call"
          - exp_labels: { instance: restarted, level: confirmed, rule: ghost_call, severity: critical }
            exp_annotations:
              summary: "Confirmed ghost_call on restarted"
              description: "The log has the evidence. See also: correlator explain ghost_call"
      - alertname: CorrelatorSuspectCalls
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, rule: ghost_call, severity: warning }
            exp_annotations:
              summary: "Calls on a keep being suspect of ghost_call"
      - alertname: CorrelatorMissesTraffic
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, reason: tls, severity: warning }
            exp_annotations:
              summary: "Traffic on a could not be read: tls"
      - alertname: CorrelatorForgets
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, table: traces, severity: info }
            exp_annotations:
              summary: "The table of traces on a is full"
      - alertname: CorrelatorLosesRecords
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: "Records from a do not reach the collector or a file"
          - exp_labels: { instance: b, severity: warning }
            exp_annotations:
              summary: "Records from b do not reach the collector or a file"
          - exp_labels: { instance: c, severity: warning }
            exp_annotations:
              summary: "Records from c do not reach the collector or a file"
      - alertname: CorrelatorSeesNothing
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, severity: info }
            exp_annotations:
              summary: "No call or span was seen on a; check the targets"
      - alertname: CorrelatorDown
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, job: correlator, severity: warning }
            exp_annotations:
              summary: "correlator on a is down or stalled"

  - interval: 1m
    input_series:
      - series: correlator_unread_processes{instance="a", program="java", reason="tls"}
        values: 1x60 0x10
    alert_rule_test:
      - alertname: CorrelatorCannotReadProcess
        eval_time: 60m
        exp_alerts:
          - exp_labels: { instance: a, program: java, reason: tls, severity: warning }
            exp_annotations:
              summary: "java on a cannot be read: tls"
      - alertname: CorrelatorCannotReadProcess
        eval_time: 65m
        exp_alerts: []

  - interval: 1m
    input_series:
      - { series: 'correlator_config_refused{instance="a"}', values: "0x55 1x20" }
      - { series: 'correlator_config_refused{instance="quiet"}', values: "0x55 1x6 0x10" }
      - { series: 'correlator_config_needs_restart{instance="a"}', values: "1x75" }
      - { series: 'correlator_config_needs_restart{instance="quiet"}', values: "0x30 1x45" }
      - { series: 'correlator_kubernetes_connected{instance="a"}', values: "1x45 0x30" }
      - { series: 'correlator_kubernetes_connected{instance="quiet"}', values: "1x55 0x10 1x10" }
    alert_rule_test:
      - alertname: CorrelatorConfigRefused
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: "correlator on a refused its configuration, and would not start with it"
              description: "It goes on with the old settings. The log names the line."
      - alertname: CorrelatorNeedsRestart
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, severity: info }
            exp_annotations:
              summary: "A changed setting on a waits for a restart; the log names it"
      - alertname: CorrelatorLostKubernetes
        eval_time: 65m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: "correlator on a cannot watch pods at the API server"
              description: "Capture goes on, but it learns nothing of new pods. The log has the error."
