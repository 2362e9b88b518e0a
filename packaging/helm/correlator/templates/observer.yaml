{{- $name := include "correlator.name" . }}
{{- $own := .Values.observer }}
{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "correlator.labels" . | nindent 4 }}
data:
  correlator.toml: |
    {{- include "correlator.config" . | trim | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "correlator.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "correlator.selector" . | nindent 6 }}
      app.kubernetes.io/component: observer
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- include "correlator.labels" . | nindent 8 }}
        app.kubernetes.io/component: observer
        {{- with $own.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ sha256sum .Values.config | quote }}
        {{- if not $hasAppArmorField }}
        container.apparmor.security.beta.kubernetes.io/observer: unconfined
        {{- end }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      # It finds a target's libraries through /proc.
      hostPID: true
      {{- include "correlator.placement" (list . $own) | nindent 6 }}
      containers:
        - name: observer
          args:
            - watch
            - --config=/etc/correlator/correlator.toml
            - --metrics-listen=$(POD_IP):{{ .Values.metrics.port }}
            {{- with .Values.otlp.endpoint }}
            - {{ printf "--otlp-endpoint=%s" . | quote }}
            {{- end }}
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          {{- include "correlator.container" (list . $own) | nindent 10 }}
          securityContext:
            # Kubernetes gives added capabilities only to root. The process that reads the traffic gives up root.
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, CHECKPOINT_RESTORE, SYS_PTRACE, DAC_READ_SEARCH, SETUID, SETGID{{ if $own.sysAdmin }}, SYS_ADMIN{{ end }}]
            {{- if not $own.sysAdmin }}
            allowPrivilegeEscalation: false
            {{- end }}
            seccompProfile: {{ toJson $own.seccompProfile }}
            seLinuxOptions: {{ toJson $own.seLinuxOptions }}
            {{- if $hasAppArmorField }}
            # The default profile hides every process that has another one.
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/correlator, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            {{- range $index, $path := $own.runtimeDirectories }}
            # Without propagation, it would hold on to the file systems of containers that have ended.
            - {name: runtime-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- range $index, $path := $own.runtimeDirectories }}
        - name: runtime-{{ $index }}
          hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
        {{- end }}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
