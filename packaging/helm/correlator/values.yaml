# docs/kubernetes.md explains these.

image:
  # Where you have pushed the image that `cargo xtask dist` builds. It has no default, since a bare
  # name would be pulled from a public registry, and run with the right to read every process.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A pod is observed if all keys of any one item hold: namespace, labels, annotations, container.
pods:
  - annotations: correlator/observe=true

# Each item has the keys of a [[suppress]] table. A change of these or of `pods` needs no restart.
suppress: []

# More of the configuration file, as TOML, such as rules and limits. A change restarts the observers.
config: ""

otlp:
  # Where findings and suspect calls go. Without it, findings are only in the pods' logs and metrics.
  endpoint: ""

metrics:
  # Also serves the probes.
  port: 9464
  podMonitor:
    # Needs the Prometheus Operator.
    enabled: false
    labels: {}
    interval: 30s

observer:
  # Reading TLS before Linux 6.10 takes CAP_SYS_ADMIN.
  sysAdmin: false
  # Older CRI-O releases let bpf() through RuntimeDefault only with CAP_SYS_ADMIN.
  seccompProfile:
    type: RuntimeDefault
  # Lets it load probes where SELinux enforces.
  seLinuxOptions:
    type: spc_t
  # Where containerd and CRI-O name a container before it starts. The API server does so only afterwards.
  runtimeDirectories:
    - /run/containerd/io.containerd.runtime.v2.task
    - /run/containers/storage/overlay-containers
  resources:
    requests:
      cpu: 100m
      memory: 192Mi
    limits:
      cpu: "1"
      memory: 768Mi
  # An agent on a tainted node would otherwise go unobserved.
  tolerations:
    - operator: Exists
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  args: []
  env: []
  volumes: []
  volumeMounts: []

# Replicas of `correlator gate`, to which a Collector routes spans by trace id.
gate:
  enabled: false
  replicas: 2
  port: 4317
  # A Secret with tls.crt, tls.key, and the ca.crt that signs for the clients.
  tlsSecret: ""
  otlp:
    # The backend to which the gate forwards all spans.
    endpoint: ""
  config: ""
  resources:
    requests:
      cpu: 250m
      memory: 256Mi
    limits:
      cpu: "2"
      memory: 768Mi
  tolerations: []
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  args: []
  env: []
  volumes: []
  volumeMounts: []
