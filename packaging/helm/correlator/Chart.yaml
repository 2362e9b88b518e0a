apiVersion: v2
name: correlator
description: An eBPF observer that finds stale trace context in the traffic of AI agents
type: application
# `cargo xtask dist` sets both to the workspace's version.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
