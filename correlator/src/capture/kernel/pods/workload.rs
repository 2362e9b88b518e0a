//! The workload that a pod belongs to. The pod alone must show that, since nothing else may be read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

/// How long before its pod a CronJob's run can have been due.
const MAX_MINUTES_LATE: i64 = 30 * 24 * 60;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    generate_name: Option<String>,
    creation_timestamp: Option<String>,
    owner_references: Vec<Owner>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
    controller: bool,
}

/// Its kind and its name.
pub fn of(pod: &Metadata) -> (String, String) {
    let owners = &pod.owner_references;
    let (kind, name) = match owners.iter().find(|owner| owner.controller).or(owners.first()) {
        Some(owner) => above(pod, owner).unwrap_or((&owner.kind, &owner.name)),
        None => ("Pod", pod.generate_name.as_ref().map_or(&*pod.name, |stem| stem.trim_end_matches('-'))),
    };
    (kind.into(), name.into())
}

/// What outlasts an owner that is made anew for each rollout or run.
fn above<'a>(pod: &'a Metadata, owner: &'a Owner) -> Option<(&'a str, &'a str)> {
    let without = |name: &'a str, suffix: &str| name.strip_suffix(suffix)?.strip_suffix('-');
    let without_label = |label| without(&owner.name, pod.labels.get(label)?);
    match owner.kind.as_str() {
        "ReplicaSet" => (without_label("rollouts-pod-template-hash").map(|name| ("Rollout", name)))
            .or_else(|| Some(("Deployment", without_label("pod-template-hash")?))),
        "Job" => {
            let (name, due) = owner.name.rsplit_once('-')?;
            let created = pod.creation_timestamp.as_ref()?.parse::<Timestamp>().ok()?.as_second() / 60;
            let late = created - i64::from(due.parse::<u32>().ok()?);
            (-60..=MAX_MINUTES_LATE).contains(&late).then_some(("CronJob", name))
        }
        // A static pod is named after its file's pod and its node.
        "Node" => Some(("Pod", without(&pod.name, &owner.name).unwrap_or(&pod.name))),
        _ => None,
    }
}
