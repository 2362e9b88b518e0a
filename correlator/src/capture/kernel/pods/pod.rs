//! The little that is kept of a pod. The rest is never even parsed: its environment holds secrets.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    requirements::MAX_VALUE,
    workload::{self, Metadata},
};

/// It repeats the pod's environment.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const STATIC_UID: &str = "kubernetes.io/config.mirror";
/// Stands for a value that is not kept. No selector can name it.
const UNKEPT: &str = "…";

/// It has no `Debug`, so that its annotations reach no log.
#[derive(Clone, Default, PartialEq, Hash)]
pub struct Pod {
    /// As in the name of its cgroup.
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub workload_kind: String,
    pub workload: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The id and the name of each that the kubelet has reported, which it does only once they run.
    pub containers: Vec<(String, String)>,
}

/// A pod as the API server sends it.
#[derive(Clone, Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
    ephemeral_container_statuses: Vec<Container>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    #[serde(rename = "containerID")]
    id: String,
    #[serde(rename = "lastState")]
    last_state: State,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct State {
    terminated: Option<Terminated>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Terminated {
    #[serde(rename = "containerID")]
    id: String,
}

impl From<Object> for Pod {
    fn from(Object { metadata, status }: Object) -> Self {
        let (workload_kind, workload) = workload::of(&metadata);
        let Metadata { uid, namespace, name, labels, mut annotations, .. } = metadata;
        // The kubelet knows a static pod by a hash. That has no dashes, so no pod can claim an ordinary one's uid.
        let is_hash = |text: &&String| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let uid = annotations.get(STATIC_UID).filter(is_hash).cloned().unwrap_or(uid);
        for (key, value) in &mut annotations {
            if key == LAST_APPLIED || value.len() > MAX_VALUE {
                *value = UNKEPT.into();
            }
        }
        Self {
            uid,
            namespace,
            name,
            workload_kind,
            workload,
            labels,
            annotations,
            containers: status.containers(),
        }
    }
}

impl Status {
    fn containers(self) -> Vec<(String, String)> {
        let all = [self.init_container_statuses, self.container_statuses, self.ephemeral_container_statuses];
        let mut containers = Vec::new();
        for Container { name, id, last_state } in all.into_iter().flatten() {
            let ids = [Some(id), last_state.terminated.map(|last| last.id)].into_iter().flatten();
            containers.extend(ids.filter_map(|id| Some((id.split_once("://")?.1.to_owned(), name.clone()))));
        }
        // While a container waits to be restarted, both ids are its last one.
        containers.dedup();
        containers
    }
}
