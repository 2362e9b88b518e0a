# Example alerts for `correlator --metrics-listen`, scraped as the job "correlator".
#
# `x > (x offset 15m or x * 0)` is true when x has risen in the last 15 minutes. Unlike increase(),
# it also sees what was counted before the first scrape. resets() adds a rise after a restart.
groups:
  - name: correlator
    rules:
      - alert: CorrelatorConfirmedFinding
        expr: |
          correlator_findings_raised_total{level="confirmed"} > 0 and (
            correlator_findings_raised_total
              > (correlator_findings_raised_total offset 15m or correlator_findings_raised_total * 0)
            or resets(correlator_findings_raised_total[15m]) > 0
          )
        labels:
          severity: critical
        annotations:
          summary: "Confirmed {{ $labels.rule }} on {{ $labels.instance }}"
          description: "The log has the evidence. See also: correlator explain {{ $labels.rule }}"

      # A finding is raised once, and its calls go on being counted.
      - alert: CorrelatorSuspectCalls
        expr: rate(correlator_suspect_calls_total[15m]) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Calls on {{ $labels.instance }} keep being suspect of {{ $labels.rule }}"

      - alert: CorrelatorMissesTraffic
        expr: |
          correlator_gaps_total > (correlator_gaps_total offset 15m or correlator_gaps_total * 0)
          or resets(correlator_gaps_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Traffic on {{ $labels.instance }} could not be read: {{ $labels.reason }}"

      # A long-lived connection is one gap, but its process stays unread.
      - alert: CorrelatorCannotReadProcess
        expr: correlator_unread_processes > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} cannot be read: {{ $labels.reason }}"

      - alert: CorrelatorForgets
        expr: increase(correlator_evictions_total[15m]) > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "The table of {{ $labels.table }} on {{ $labels.instance }} is full"

      - alert: CorrelatorLosesRecords
        expr: |
          increase(correlator_export_dropped_total[15m]) > 0
          or increase(correlator_json_dropped_total[15m]) > 0
          or increase(correlator_recording_dropped_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Records from {{ $labels.instance }} do not reach the collector or a file"

      - alert: CorrelatorSeesNothing
        expr: |
          sum without (protocol, outcome) (increase(correlator_calls_total[1h]))
            + increase(correlator_spans_total[1h]) == 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "No call or span was seen on {{ $labels.instance }}; check the targets"

      - alert: CorrelatorConfigRefused
        expr: correlator_config_refused == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "correlator on {{ $labels.instance }} refused its configuration, and would not start with it"
          description: "It goes on with the old settings. The log names the line."

      - alert: CorrelatorNeedsRestart
        expr: correlator_config_needs_restart == 1
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "A changed setting on {{ $labels.instance }} waits for a restart; the log names it"

      # Long enough for an upgrade of the control plane to pass.
      - alert: CorrelatorLostKubernetes
        expr: correlator_kubernetes_connected == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "correlator on {{ $labels.instance }} cannot watch pods at the API server"
          description: "Capture goes on, but it learns nothing of new pods. The log has the error."

      - alert: CorrelatorDown
        expr: up{job="correlator"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "correlator on {{ $labels.instance }} is down or stalled"
