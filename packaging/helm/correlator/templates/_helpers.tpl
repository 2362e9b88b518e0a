{{- define "correlator.name" -}}
{{ ternary .Release.Name (printf "%s-correlator" .Release.Name) (contains "correlator" .Release.Name) | trunc 58 | trimSuffix "-" }}
{{- end }}

{{- define "correlator.selector" -}}
app.kubernetes.io/name: correlator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "correlator.labels" -}}
{{ include "correlator.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The observer's file. What the user wrote comes first, since it may have keys outside any table. */}}
{{- define "correlator.config" -}}
{{ .Values.config }}
{{- range $name, $tables := dict "targets.pods" .Values.pods "suppress" .Values.suppress }}
{{- range $tables }}
[[{{ $name }}]]
{{- range $key, $value := . }}
{{ $key }} = {{ quote $value }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Each of the rest is given the root, and the values of the observer or of the gate. */}}
{{- define "correlator.placement" -}}
{{- $root := first . }}{{ $own := last . -}}
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
priorityClassName: {{ quote $own.priorityClassName }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
affinity: {{ toJson $own.affinity }}
enableServiceLinks: false
{{- end }}

{{- define "correlator.container" -}}
{{- $root := first . }}{{ $own := last . }}{{ $image := $root.Values.image -}}
image: {{ required "set image.repository to where you have pushed the image" $image.repository }}:{{ $image.tag | default $root.Chart.AppVersion }}
imagePullPolicy: {{ $image.pullPolicy }}
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  - name: NODE_NAME
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  {{- range $own.env }}
  - {{ toJson . }}
  {{- end }}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  timeoutSeconds: 5
resources: {{ toJson $own.resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
