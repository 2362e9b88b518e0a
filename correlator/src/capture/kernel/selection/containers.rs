//! A container's name, from its runtime's files. Those are written before its cgroup is made, whereas the API server
//! learns a container's id only after it has started. Nothing else in them is kept.

use std::{fs::File, io::Read, path::Path};

use serde::{Deserialize, de::DeserializeOwned};

const MAX_FILE: u64 = 16 << 20;
/// Where containerd keeps the bundles of each namespace, by itself and under k3s.
const CONTAINERD: [&str; 2] = ["run/containerd", "run/k3s/containerd"];

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "io.kubernetes.cri.container-name")]
    containerd: Option<String>,
    #[serde(rename = "io.kubernetes.container.name")]
    kubelet: Option<String>,
    #[serde(rename = "nerdctl/name")]
    nerdctl: Option<String>,
}

/// The configuration of the OCI's runtime specification.
#[derive(Deserialize)]
struct Bundle {
    #[serde(default)]
    annotations: Labels,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Docker {
    name: String,
    config: DockerConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerConfig {
    labels: Option<Labels>,
}

#[derive(Deserialize)]
struct Podman {
    id: String,
    #[serde(default)]
    names: Vec<String>,
}

/// `id` is hexadecimal. The name is empty if the runtime has none for it, as for a pod's sandbox.
pub fn name_of(root: &Path, id: &str) -> Option<String> {
    let docker = || {
        let Docker { name, config } = read(root, &format!("var/lib/docker/containers/{id}/config.v2.json"))?;
        Some(config.labels.and_then(|it| it.kubelet).unwrap_or_else(|| name.trim_start_matches('/').into()))
    };
    let containerd = || {
        let places =
            CONTAINERD.iter().flat_map(|state| ["k8s.io", "default"].map(|namespace| (state, namespace)));
        let mut paths =
            places.map(|(state, it)| format!("{state}/io.containerd.runtime.v2.task/{it}/{id}/config.json"));
        let Bundle { annotations } = paths.find_map(|path| read(root, &path))?;
        Some(annotations.containerd.or(annotations.nerdctl).unwrap_or_default())
    };
    let cri_o = || {
        let path = format!("run/containers/storage/overlay-containers/{id}/userdata/config.json");
        read::<Bundle>(root, &path)?.annotations.kubelet
    };
    let podman = || {
        let lists = ["containers.json", "volatile-containers.json"].into_iter().filter_map(|file| {
            read::<Vec<Podman>>(root, &format!("var/lib/containers/storage/overlay-containers/{file}"))
        });
        lists.flatten().find(|container| container.id == id)?.names.into_iter().next()
    };
    containerd().or_else(cri_o).or_else(docker).or_else(podman)
}

fn read<T: DeserializeOwned>(root: &Path, path: &str) -> Option<T> {
    let mut json = Vec::new();
    File::open(root.join(path)).ok()?.take(MAX_FILE).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
