//! Whether one cgroup is a target, and what it is called.

use std::{collections::HashMap, path::Path};

use super::{
    super::pods::Pod,
    containers,
    hierarchy::Group,
    rules::{Rules, Target, key_of_pod, keys_of},
};
use correlator_engine::wire::PlaceNames;

pub struct Verdict {
    pub target: Option<Target>,
    pub names: PlaceNames,
    /// A selector may mean it, but its runtime's files were not found.
    pub lacks_container_name: bool,
}

/// `inherited` is its parent's target. The innermost selector counts.
pub fn review(group: &Group, inherited: Option<Target>, rules: &Rules, pods: &HashMap<u64, Pod>) -> Verdict {
    let own_pod = pods.get(&keys_of(0, &group.path).pod);
    let named = rules.of_path(group.root, &group.path).or_else(|| rules.of_whole_pod(own_pod?));
    let target = named.cloned().or(inherited);
    if target.is_none() && !rules.names_containers() {
        return Verdict { target, names: PlaceNames::default(), lacks_container_name: false };
    }

    let pod = group.place.pod_uid.as_ref().and_then(|uid| pods.get(&key_of_pod(uid)));
    // CRI-O and Podman name their monitor's cgroup after the container too.
    let id = group.place.container_id.as_ref().filter(|_| !group.place.cgroup.contains("-conmon-"));
    let in_runtime =
        id.and_then(|id| group.container.get_or_init(|| containers::name_of(Path::new("/"), id)).as_ref());
    let in_status = pod.and_then(|pod| pod.containers.iter().find(|(known, _)| Some(known) == id));
    let container = in_status.map(|(_, name)| name).or(in_runtime).filter(|it| !it.is_empty());
    let target = container.and_then(|name| rules.of_container(name, pod)).cloned().or(target);
    let names = PlaceNames {
        target: target.as_deref().map(String::from),
        namespace: pod.map(|pod| pod.namespace.clone()),
        pod: pod.map(|pod| pod.name.clone()),
        workload_kind: pod.map(|pod| pod.workload_kind.clone()),
        workload: pod.map(|pod| pod.workload.clone()),
        container: container.cloned(),
    };
    let lacks_container_name = target.is_none() && id.is_some() && in_runtime.is_none();
    Verdict { target, names, lacks_container_name }
}
