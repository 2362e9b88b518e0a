//! Does a kubelet's part: lays out a pod's cgroups with either driver, and reports its container.

use std::fs;

use correlator_tests::{Cgroup, Cluster, Process, Program, plain};
use serde_json::{Value, json};

pub const PODS: &str = "/api/v1/namespaces/agents/pods";
pub const SECRET: &str = "hunter2-in-a-pod";

#[derive(Clone, Copy)]
pub enum Driver {
    Cgroupfs,
    Systemd,
}

/// Its groups are dropped from the inside out.
pub struct Kubelet {
    burstable: [Cgroup; 2],
    _kubepods: [Cgroup; 2],
    pub node: Cgroup,
}

/// A pod's cgroups.
pub struct Sandbox {
    pub name: String,
    id: String,
    container: Cgroup,
    _pod: Cgroup,
}

pub fn spec(node: &str) -> Value {
    let container = json!({"name": "main", "image": "agent", "env": [{"name": "KEY", "value": SECRET}]});
    json!({"nodeName": node, "containers": [container]})
}

pub fn create(cluster: &mut Cluster, node: &str, metadata: Value) -> Value {
    cluster.ask(&format!("POST {PODS} {}", json!({"metadata": metadata, "spec": spec(node)})))
}

fn container_id(pod: &Value) -> String {
    pod["metadata"]["uid"].as_str().unwrap().replace('-', "").repeat(2)
}

/// As containerd does, before it makes the container's cgroup.
pub fn write_bundle(cluster: &Cluster, pod: &Value, container: &str) {
    let bundle =
        cluster.runtime_path("/run/containerd/io.containerd.runtime.v2.task/k8s.io").join(container_id(pod));
    let config =
        json!({"annotations": {"io.kubernetes.cri.container-name": container}, "process": {"env": [SECRET]}});
    fs::create_dir_all(&bundle).unwrap();
    fs::write(bundle.join("config.json"), config.to_string()).unwrap();
}

impl Kubelet {
    pub fn start() -> Self {
        let node = Cgroup::create("kubelet");
        let kubepods = ["kubepods", "kubepods.slice"].map(|name| node.create_child(name));
        let burstable =
            [kubepods[0].create_child("burstable"), kubepods[1].create_child("kubepods-burstable.slice")];
        Self { burstable, _kubepods: kubepods, node }
    }

    pub fn lay_out(&self, pod: &Value, driver: Driver) -> Sandbox {
        let metadata = &pod["metadata"];
        let uid = metadata["annotations"]["kubernetes.io/config.hash"]
            .as_str()
            .or(metadata["uid"].as_str())
            .unwrap();
        let id = container_id(pod);
        let (outer, inner) = match driver {
            Driver::Cgroupfs => (format!("pod{uid}"), id.clone()),
            Driver::Systemd => (
                format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_")),
                format!("cri-containerd-{id}.scope"),
            ),
        };
        let group = self.burstable[driver as usize].create_child(&outer);
        Sandbox {
            name: metadata["name"].as_str().unwrap().into(),
            id,
            container: group.create_child(&inner),
            _pod: group,
        }
    }
}

impl Sandbox {
    pub fn run(&self, program: Program) {
        self.container.containing(program).run().has_code(0);
    }

    pub fn obedient(&self) -> Process {
        let process = self.container.containing(plain("obedient.py")).start();
        assert_eq!(process.read_line(), "ready");
        process
    }

    /// A kubelet does so only after the container has started.
    pub fn report(&self, cluster: &mut Cluster) {
        let container = json!({"name": "main", "containerID": format!("containerd://{}", self.id)});
        let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
        cluster.ask(&format!("PATCH {PODS}/{}/status {status}", self.name));
    }
}
