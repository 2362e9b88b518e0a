{{- if .Values.gate.enabled }}
{{- $name := printf "%s-gate" (include "correlator.name" .) }}
{{- $own := .Values.gate -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "correlator.labels" . | nindent 4 }}
data:
  correlator.toml: {{ toJson $own.config }}
---
# Headless, since the Collector must choose the replica by the trace's id.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "correlator.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "correlator.selector" . | nindent 4 }}
    app.kubernetes.io/component: gate
  ports:
    - {name: otlp, port: {{ $own.port }}, targetPort: otlp}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "correlator.labels" . | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "correlator.selector" . | nindent 6 }}
      app.kubernetes.io/component: gate
  template:
    metadata:
      labels:
        {{- include "correlator.labels" . | nindent 8 }}
        app.kubernetes.io/component: gate
        {{- with $own.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ sha256sum $own.config | quote }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      {{- include "correlator.placement" (list . $own) | nindent 6 }}
      securityContext: {fsGroup: 65534}
      containers:
        - name: gate
          args:
            - gate
            - --config=/etc/correlator/correlator.toml
            - --listen=$(POD_IP):{{ $own.port }}
            - --metrics-listen=$(POD_IP):{{ .Values.metrics.port }}
            - {{ required "set gate.otlp.endpoint to your backend" $own.otlp.endpoint | printf "--otlp-endpoint=%s" | quote }}
            - --tls-cert=/run/tls/tls.crt
            - --tls-key=/run/tls/tls.key
            - --tls-client-ca=/run/tls/ca.crt
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: otlp, containerPort: {{ $own.port }}}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          {{- include "correlator.container" (list . $own) | nindent 10 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/correlator, readOnly: true}
            - {name: tls, mountPath: /run/tls, readOnly: true}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: tls
          secret:
            secretName: {{ required "set gate.tlsSecret to a Secret with tls.crt, tls.key and ca.crt" $own.tlsSecret | quote }}
            defaultMode: 0440
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
