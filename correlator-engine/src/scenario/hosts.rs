//! Turns the recording of a scenario into those of several hosts, each with a clock of its own.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{START, replay::file};
use crate::recording::Line;

/// How a host's clock stands to the true one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skew {
    pub seconds: i64,
    pub parts_per_million: i64,
}

impl Skew {
    pub const fn of(seconds: i64, parts_per_million: i64) -> Self {
        Self { seconds, parts_per_million }
    }

    fn apply(self, time: &mut Value) {
        let Some(true_time) = time.as_i64() else { return };
        let drift = (true_time - START.0 as i64) / 1000 * self.parts_per_million / 1000;
        *time = (true_time + self.seconds * 1_000_000_000 + drift).into();
    }
}

/// Deals the processes out in turn. Those that share a pipe or a Unix socket stay together, as do parent and child.
/// So do those that serve one port, unless `parts_replicas`.
pub fn split(recording: &str, skews: &[Skew], parts_replicas: bool) -> Vec<String> {
    let lines: Vec<Value> =
        recording.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    let groups = groups(&lines, parts_replicas);
    let mut leaders: Vec<_> = groups.values().collect();
    leaders.sort();
    leaders.dedup();
    let host_of = |line: &Value| match pid(line) {
        Some(pid) => Some(leaders.binary_search(&&groups[&pid]).unwrap() % skews.len()),
        None => (line["type"] == "spans").then_some(0),
    };
    let record = |(host, &skew): (usize, &Skew)| {
        let own = lines.iter().filter(|line| host_of(line).is_none_or(|it| it == host));
        file(own.zip(1..).map(|(line, sequence)| Line { sequence, ..skewed(line.clone(), skew) }))
    };
    skews.iter().enumerate().map(record).collect()
}

fn pid(line: &Value) -> Option<u64> {
    line["pid"].as_u64().or(line["seen"]["pid"].as_u64())
}

/// For each process, the lowest pid of its group.
fn groups(lines: &[Value], parts_replicas: bool) -> BTreeMap<u64, u64> {
    let mut groups: BTreeMap<_, _> = lines.iter().filter_map(pid).map(|pid| (pid, pid)).collect();
    let mut users = BTreeMap::new();
    for (line, pid) in lines.iter().filter_map(|line| Some((line, pid(line)?))) {
        let channel = line["seen"]["channel"].as_object().filter(|_| line["seen"]["ports"].is_null());
        let is_served = line["seen"]["flow"] == "read" && line["route"]["http"]["direction"] == "to_server";
        let server = line["route"]["http"].get("authority").filter(|_| is_served && !parts_replicas);
        let shared = channel.and_then(|it| it.values().next()).or(server);
        let sharer = shared.map(|token| *users.entry(token.as_str()).or_insert(pid));
        if let Some(&other) = sharer.or(line["parent"].as_u64()).and_then(|other| groups.get(&other)) {
            let (kept, dropped) = (other.min(groups[&pid]), other.max(groups[&pid]));
            groups.values_mut().filter(|group| **group == dropped).for_each(|group| *group = kept);
        }
    }
    groups
}

fn skewed(mut line: Value, skew: Skew) -> Line {
    skew.apply(&mut line["time"]);
    line.pointer_mut("/seen/began").into_iter().for_each(|began| skew.apply(began));
    for resource in line.get_mut("resources").and_then(Value::as_array_mut).into_iter().flatten() {
        for span in resource["spans"].as_array_mut().into_iter().flatten() {
            skew.apply(&mut span["start"]);
            skew.apply(&mut span["end"]);
        }
    }
    serde_json::from_value(line).unwrap()
}
