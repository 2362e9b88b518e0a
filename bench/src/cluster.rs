//! A real Kubernetes API server, and pods that come and go in it as under a kubelet with the systemd driver.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    path::{self, Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{cgroup::EmptyCgroup, observers::Running};

pub const NODE: &str = "node-1";
pub const CALLS_PER_BURST: u64 = 5;
const PODS: &str = "/api/v1/namespaces/default/pods";

pub struct Cluster {
    control_plane: Child,
    answers: Lines<BufReader<ChildStdout>>,
    directory: TempDir,
}

/// Its fields are dropped in this order.
pub struct Pod {
    pub workload: Running,
    /// Of its container, of its sandbox, and its own.
    _cgroups: [EmptyCgroup; 3],
    number: u64,
}

impl Cluster {
    pub fn start(python: &Path) -> Result<Self> {
        let directory = TempDir::new()?;
        let mut command = Command::new(python);
        command.arg("tests/programs/kubernetes/control_plane.py");
        command.arg(path::absolute("target/conda/kubernetes/bin")?).arg(directory.path());
        let mut control_plane = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut answers = BufReader::new(control_plane.stdout.take().context("no output")?).lines();
        answers.next().context("the API server did not start")??;
        Ok(Self { control_plane, answers, directory })
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.directory.path().join("kubeconfig")
    }

    fn ask(&mut self, request: &str) -> Result<Value> {
        self.control_plane
            .stdin
            .as_ref()
            .context("no input")?
            .write_all(format!("{request}\n").as_bytes())?;
        let answer = self.answers.next().context("the API server has gone")??;
        ensure!(answer.starts_with('2'), "the API server refused: {answer}");
        Ok(serde_json::from_str(&answer[3..])?)
    }

    /// Gives the uid of a pod of about a real one's size, in one of fifty Deployments.
    pub fn schedule(&mut self, number: u64) -> Result<String> {
        let variables: Vec<_> =
            (0..20).map(|it| json!({"name": format!("V{it}"), "value": "x".repeat(60)})).collect();
        let app = format!("agent{}", number % 50);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-5d4f8b7c9"), "uid": "1"});
        let pod = json!({
            "metadata": {
                "name": format!("pod-{number}"),
                "labels": {"app": app, "pod-template-hash": "5d4f8b7c9"},
                "annotations": {"correlator/observe": "true", "checksum/config": "0f".repeat(32)},
                "ownerReferences": [owner],
            },
            "spec": {"nodeName": NODE, "containers": [{"name": "main", "image": "agent", "env": variables}]},
        });
        Ok(self.ask(&format!("POST {PODS} {pod}"))?["metadata"]["uid"].as_str().context("no uid")?.into())
    }

    /// Starts its client and server, which make one burst of calls at once.
    pub fn run(&mut self, number: u64, uid: &str, kubepods: &Path) -> Result<Pod> {
        self.report(number, "Pending", None)?;
        let create = |path: PathBuf| fs::create_dir(&path).map(|()| EmptyCgroup(path));
        let pod = create(kubepods.join(format!("kubepods-pod{}.slice", uid.replace('-', "_"))))?;
        let scope = |id: u64| create(pod.0.join(format!("cri-containerd-{id:064x}.scope")));
        let (sandbox, container) = (scope(!number)?, scope(number)?);
        let mut command = Command::new("sh");
        command.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]).arg(&container.0);
        command.arg(std::env::current_exe()?).args([
            "workload",
            "ping-pong",
            "512",
            &CALLS_PER_BURST.to_string(),
            "0",
        ]);
        let mut workload = Running::start(&mut command)?;
        workload.work()?;
        self.report(number, "Running", Some(format!("containerd://{number:064x}")))?;
        Ok(Pod { workload, _cgroups: [container, sandbox, pod], number })
    }

    pub fn end(&mut self, pod: Pod) -> Result<()> {
        let number = pod.number;
        self.ask(&format!("DELETE {PODS}/pod-{number}"))?;
        drop(pod);
        self.report(number, "Succeeded", Some(format!("containerd://{number:064x}")))?;
        self.ask(&format!("DELETE {PODS}/pod-{number}?gracePeriodSeconds=0")).map(drop)
    }

    fn report(&mut self, number: u64, phase: &str, id: Option<String>) -> Result<()> {
        let kinds = ["Initialized", "Ready", "ContainersReady", "PodScheduled"];
        let conditions = kinds.map(|kind| json!({"type": kind, "status": "True"}));
        let containers = [json!({"name": "main", "containerID": id})];
        let status =
            json!({"status": {"phase": phase, "conditions": conditions, "containerStatuses": containers}});
        self.ask(&format!("PATCH {PODS}/pod-{number}/status {status}")).map(drop)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.control_plane.wait();
    }
}
