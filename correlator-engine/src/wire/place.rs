//! Where a process runs: its cgroup, and the container and pod that runtimes name in that path.

use std::cell::RefCell;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub cgroup: String,
    pub container_id: Option<String>,
    pub pod_uid: Option<String>,
    /// They can come after the first calls, so whoever must tell them holds on to the place.
    #[serde(flatten)]
    pub names: RefCell<PlaceNames>,
}

/// What a cgroup's path does not say of it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlaceNames {
    /// The selector that made it a target, such as `unit:agent.service`.
    pub target: Option<String>,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    /// Such as `Deployment`.
    pub workload_kind: Option<String>,
    pub workload: Option<String>,
    pub container: Option<String>,
}

impl PlaceNames {
    fn all(&self) -> [&Option<String>; 6] {
        [&self.target, &self.namespace, &self.pod, &self.workload_kind, &self.workload, &self.container]
    }
}

impl Place {
    /// Of nested containers, the innermost is named.
    pub fn new(cgroup: String) -> Self {
        let names =
            || cgroup.rsplit('/').map(|name| name.trim_end_matches(".scope").trim_end_matches(".slice"));
        let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let container =
            names().filter_map(|name| name.rsplit(['-', ':']).next()).find(|id| id.len() == 64 && is_hex(id));
        // systemd keeps dashes for its own hierarchy. A static pod's uid has none.
        let pods = names().filter_map(|name| Some(name.rsplit_once("pod")?.1.replace('_', "-")));
        let pod_uid = pods
            .into_iter()
            .find(|uid| uid.len() <= 36 && uid.replace('-', "").len() == 32 && uid.split('-').all(is_hex));
        Self { container_id: container.map(String::from), pod_uid, cgroup, names: RefCell::default() }
    }

    /// No name is ever forgotten: a finding must still have its pod's when that is gone.
    pub fn learn(&self, news: &PlaceNames) {
        let PlaceNames { target, namespace, pod, workload_kind, workload, container } =
            &mut *self.names.borrow_mut();
        for (known, new) in
            [target, namespace, pod, workload_kind, workload, container].into_iter().zip(news.all())
        {
            if new.is_some() {
                known.clone_from(new);
            }
        }
    }

    pub fn count_names(&self) -> usize {
        self.names.borrow().all().into_iter().flatten().count()
    }

    /// As `NAMESPACE/WORKLOAD`.
    pub fn workload(&self) -> Option<CompactString> {
        let names = self.names.borrow();
        Some(compact_str::format_compact!("{}/{}", names.namespace.as_ref()?, names.workload.as_ref()?))
    }

    /// A service may go by its host's name, which is its pod's. The workload's name outlasts that.
    pub fn lasting(&self, name: CompactString) -> CompactString {
        match &*self.names.borrow() {
            PlaceNames { pod: Some(pod), workload: Some(workload), .. } if name.contains(pod.as_str()) => {
                name.replacen(pod.as_str(), workload, 1).into()
            }
            _ => name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_ids_that_each_runtime_puts_in_the_path() {
        let (id, uid) = ("ab12".repeat(16), "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0");
        let slice = uid.replace('-', "_");
        for (path, has_container, has_pod) in [
            (format!("/system.slice/docker-{id}.scope"), true, false),
            (format!("/docker/{id}"), true, false),
            (format!("/machine.slice/libpod-{id}.scope/container"), true, false),
            (format!("/kubepods/burstable/pod{uid}/{id}"), true, true),
            (format!("/kubepods.slice/kubepods-pod{slice}.slice/crio-{id}.scope"), true, true),
            (format!("/kubepods.slice/kubepods-besteffort-pod{slice}.slice"), false, true),
            ("/system.slice/podman.service".into(), false, false),
        ] {
            let (container_id, pod_uid) = (has_container.then(|| id.clone()), has_pod.then(|| uid.into()));
            let place = Place::new(path);
            assert_eq!((place.container_id, place.pod_uid), (container_id, pod_uid));
        }
    }
}
