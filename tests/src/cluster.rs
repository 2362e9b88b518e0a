//! A real Kubernetes API server, the chart installed in it, and the chart's pods started as a kubelet would.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Exit, Process, Program, Sdk, binary, in_checkout, python};

pub struct Cluster {
    control_plane: Process,
    port: String,
    directory: TempDir,
}

fn programs() -> PathBuf {
    let directory = in_checkout("target/conda/kubernetes/bin");
    assert!(directory.exists(), "{} is missing: run `cargo xtask test kubernetes`", directory.display());
    directory
}

impl Cluster {
    /// The node that the chart's pods run on.
    pub const NODE: &str = "node-1";
    /// Of the chart.
    pub const NAMESPACE: &str = "observability";

    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let program = python(Sdk::New, "kubernetes/control_plane.py").arg(programs()).arg(directory.path());
        let control_plane = program.start();
        Self { port: control_plane.read_line(), control_plane, directory }
    }

    /// Gives the status and the body. `control_plane.py` lists the orders.
    #[track_caller]
    pub fn order(&mut self, order: &str) -> (u16, Value) {
        self.control_plane.write_line(order);
        let answer = self.control_plane.read_line();
        let (status, body) = answer.split_once(' ').unwrap();
        (status.parse().unwrap(), serde_json::from_str(body).expect(body))
    }

    /// An order that must succeed.
    #[track_caller]
    pub fn ask(&mut self, order: &str) -> Value {
        let (status, body) = self.order(order);
        assert!(status < 300, "{order}: {body}");
        body
    }

    /// Asks until the answer has what `pick` looks for.
    #[track_caller]
    pub fn wait_for<T>(&mut self, order: &str, mut pick: impl FnMut(Value) -> Option<T>) -> T {
        crate::process::poll(|| pick(self.ask(order))).expect(order)
    }

    /// Installs or upgrades the chart, as the release `correlator`.
    pub fn install(&self, values: &Value) -> Exit {
        let file = self.path("values.json");
        fs::write(&file, values.to_string()).unwrap();
        let helm = Program::new(programs().join("helm")).env("KUBECONFIG", self.path("kubeconfig"));
        (helm.env("HELM_CACHE_HOME", self.path("helm")))
            .args("upgrade --install correlator --create-namespace --namespace")
            .arg(Self::NAMESPACE)
            .arg(in_checkout("packaging/helm/correlator"))
            .arg("--values")
            .arg(file)
            .run()
    }

    /// Of a service account in the chart's namespace.
    pub fn token(&mut self, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{}/serviceaccounts/{account}/token", Self::NAMESPACE);
        self.ask(&format!("POST {path} {{}}"))["status"]["token"].as_str().unwrap().into()
    }

    pub fn kubeconfig_with(&self, token: &str) -> PathBuf {
        let mut config: Value = serde_json::from_slice(&fs::read(self.path("kubeconfig")).unwrap()).unwrap();
        config["users"][0]["user"]["token"] = token.into();
        fs::write(self.path("other-kubeconfig"), config.to_string()).unwrap();
        self.path("other-kubeconfig")
    }

    /// Of one of the chart's workloads, such as `daemonsets/correlator`, as the server has stored it.
    pub fn template(&mut self, workload: &str) -> Value {
        let path = format!("/apis/apps/v1/namespaces/{}/{workload}", Self::NAMESPACE);
        self.ask(&format!("GET {path}"))["spec"]["template"].take()
    }

    /// The container of a pod with this `spec`, whose address is 127.0.0.1. Arguments can be added.
    pub fn container(&mut self, spec: &Value) -> Program {
        self.volumes(spec).arg(binary())
    }

    /// A program that brings that container's volumes up to date.
    pub fn volumes(&mut self, spec: &Value) -> Program {
        let mut files = json!({});
        for volume in spec["volumes"].as_array().unwrap() {
            let sources =
                [("configmaps", &volume["configMap"]["name"]), ("secrets", &volume["secret"]["secretName"])];
            if let Some((kind, name)) = sources.iter().find_map(|(kind, name)| Some((kind, name.as_str()?))) {
                let path = format!("/api/v1/namespaces/{}/{kind}/{name}", Self::NAMESPACE);
                files[volume["name"].as_str().unwrap()] = self.ask(&format!("GET {path}"))["data"].take();
            }
        }
        if let Some(account) = spec["serviceAccountName"].as_str() {
            let authority = fs::read_to_string(self.path("ca.crt")).unwrap();
            files["account"] =
                json!({"token": self.token(account), "ca.crt": authority, "namespace": Self::NAMESPACE});
        }
        let pod = json!({
            "spec": spec,
            "files": files,
            "fields": {"status.podIP": "127.0.0.1", "spec.nodeName": Self::NODE},
            "variables": {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self.port},
        });
        let directory = self.path(spec["containers"][0]["name"].as_str().unwrap());
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("pod.json"), pod.to_string()).unwrap();
        python(Sdk::New, "kubernetes/container.py").arg(directory)
    }

    /// What the observer finds at this path of a container runtime's.
    pub fn runtime_path(&self, path: &str) -> PathBuf {
        self.path(format!("observer/host{path}"))
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }
}
