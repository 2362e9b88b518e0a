//! The findings that a team has accepted for now: the file of `--baseline` and `--write-baseline`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as, skip_serializing_none};

use super::json_value::write_value;
use correlator_engine::record::{Finding, Fingerprint, Level};

const FORMAT: &str = "correlator-baseline";
const VERSION: u64 = 1;
const MAX_FILE: u64 = 16 << 20;
/// Of one defect.
const MAX_SERVERS: usize = 256;

/// The gravest level at which each is accepted.
#[derive(Clone, Default)]
pub struct Baseline(BTreeMap<Fingerprint, Level>);

#[derive(Deserialize)]
struct Head {
    format: Option<String>,
    version: Option<u64>,
}

#[derive(Deserialize)]
struct Body {
    findings: Vec<Entry>,
}

/// All but the fingerprint and the level is for whoever reviews the file.
#[serde_as]
#[skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    rule: Option<String>,
    workload: Option<String>,
    service: Option<String>,
    server_service: Option<String>,
    level: Level,
    #[serde_as(as = "DisplayFromStr")]
    fingerprint: Fingerprint,
    /// The one that it has outside any pod. A baseline from a test run has that, and holds for every workload.
    #[serde(skip)]
    anywhere: Fingerprint,
}

impl Baseline {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            File::open(path)?.take(MAX_FILE + 1).read_to_string(&mut text)?;
            ensure!(text.len() as u64 <= MAX_FILE, "it is larger than 16 MiB");
            Self::parse(&text)
        };
        read().map_err(|cause| {
            anyhow!("cannot use the baseline {}: {cause:#}; --write-baseline makes one", path.display())
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        ensure!(!text.trim().is_empty(), "it is empty");
        let Head { format, version } = serde_json::from_str(text).context("it is no baseline")?;
        ensure!(format.as_deref() == Some(FORMAT), "it is no baseline: its `format` is not \"{FORMAT}\"");
        ensure!(version == Some(VERSION), "its `version` is not {VERSION}, the one that this release reads");
        let mut baseline = Self::default();
        for Entry { fingerprint, level, .. } in serde_json::from_str::<Body>(text)?.findings {
            let accepted = baseline.0.entry(fingerprint).or_insert(level);
            *accepted = level.max(*accepted);
        }
        Ok(baseline)
    }

    /// One that has become graver is new, and so is one that has spread to another server.
    pub fn accepts(&self, entries: &Entries) -> bool {
        let accepted = |entry: &Entry| self.0.get(&entry.fingerprint).max(self.0.get(&entry.anywhere));
        entries.0.values().all(|entry| Some(&entry.level) <= accepted(entry))
    }

    /// How many of its entries are for none of these.
    pub fn count_unused<'a>(&self, found: impl Iterator<Item = &'a Entries>) -> usize {
        let mut unused = self.0.clone();
        let used = found.flat_map(|entries| entries.0.values()).flat_map(|it| [it.fingerprint, it.anywhere]);
        used.for_each(|fingerprint| _ = unused.remove(&fingerprint));
        unused.len()
    }
}

/// What a baseline needs to accept a defect: an entry for each server, since the next run may call only one of them.
#[derive(Clone, Default)]
pub struct Entries(BTreeMap<Fingerprint, Entry>);

impl Entries {
    pub fn of(finding: &Finding) -> Self {
        let mut entries = Self::default();
        entries.add(finding);
        entries
    }

    pub fn add(&mut self, &Finding { rule, level, ref identity, .. }: &Finding) {
        let (service, workload) = (identity.service.as_deref(), identity.workload.as_deref());
        let servers = identity.servers.iter().map(|server| Some(server.as_str()));
        for server in servers.chain(identity.servers.is_empty().then_some(None)) {
            let anywhere = Fingerprint::of(rule, service, server);
            let fingerprint = anywhere.within(workload);
            if let Some(entry) = self.0.get_mut(&fingerprint) {
                entry.level = level.max(entry.level);
            } else if self.0.len() < MAX_SERVERS {
                let [rule, workload, service, server_service] =
                    [Some(rule.name()), workload, service, server].map(|it| it.map(Into::into));
                self.0.insert(
                    fingerprint,
                    Entry { rule, workload, service, server_service, level, fingerprint, anywhere },
                );
            }
        }
    }
}

/// Sorted, one on each line and with no counts, so that a diff shows only what came and went.
pub fn write<'a>(found: impl Iterator<Item = &'a Entries>) -> Vec<u8> {
    let entries: BTreeSet<_> = found.flat_map(|entries| entries.0.values()).collect();
    let mut out =
        format!("{{\n  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"findings\": [").into_bytes();
    for (index, entry) in entries.iter().enumerate() {
        out.extend(if index == 0 { "\n    " } else { ",\n    " }.bytes());
        write_value(&mut out, entry);
    }
    out.extend(b"\n  ]\n}\n");
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::scenario::{Ask, Scenario, context};

    fn finding_on(server: &str) -> Finding {
        let scenario = Scenario::new();
        let tools = scenario.process("agent").stdio(&scenario.process(server));
        [Ask::initialize(), Ask::tool("add")].into_iter().for_each(|ask| tools.call(ask.meta(context(1, 1))));
        scenario.finish().findings().next().unwrap().clone()
    }

    #[test]
    fn it_accepts_what_was_written_and_nothing_graver_or_elsewhere() {
        let known = finding_on("fares");
        let text = String::from_utf8(write([&Entries::of(&known)].into_iter())).unwrap();
        let reformatted = format!("{:#}", serde_json::from_str::<serde_json::Value>(&text).unwrap());
        for variant in [format!("\u{feff}{}", text.replace('\n', "\r\n")), reformatted, text] {
            let baseline = Baseline::parse(&variant).unwrap();
            let levels = [Level::Notice, Level::Suspected, Level::Confirmed];
            assert_eq!(
                levels.map(|level| baseline.accepts(&Entries::of(&Finding { level, ..known.clone() }))),
                [true, true, false]
            );
            assert!(!baseline.accepts(&Entries::of(&finding_on("hotels"))));
            assert_eq!(
                [&known, &finding_on("hotels")]
                    .map(|it| baseline.count_unused([&Entries::of(it)].into_iter())),
                [0, 1]
            );
        }
    }

    #[test]
    fn an_entry_from_a_pod_holds_for_its_workload_and_one_from_elsewhere_for_all() {
        let found = [None, Some("a/desk"), Some("b/desk")].map(|workload| {
            let mut finding = finding_on("fares");
            finding.identity.workload = workload.map(Into::into);
            Entries::of(&finding)
        });
        let accepted = |written| {
            let baseline = Baseline::parse(str::from_utf8(&write([written].into_iter())).unwrap()).unwrap();
            assert_eq!(baseline.count_unused(found[1..].iter()), 0);
            found.each_ref().map(|entries| baseline.accepts(entries))
        };
        assert_eq!([accepted(&found[0]), accepted(&found[1])], [[true; 3], [false, true, false]]);
    }

    #[test]
    fn a_finding_on_several_servers_is_accepted_on_those_and_no_other() {
        let on = |servers: &str| {
            let mut finding = finding_on("fares");
            finding.identity.servers = servers.split_whitespace().map(Into::into).collect();
            Entries::of(&finding)
        };
        let accepted = |written: &str| {
            let baseline =
                Baseline::parse(str::from_utf8(&write([&on(written)].into_iter())).unwrap()).unwrap();
            ["", "cars", "cars fares", "cars hotels"].map(|found| baseline.accepts(&on(found)))
        };
        assert_eq!(accepted("cars fares"), [false, true, true, false]);
        assert_eq!(accepted("cars"), [false, true, false, false]);
        assert_eq!(accepted(""), [true, false, false, false]);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        let with = |entry| format!(r#"{{"format": "{FORMAT}", "version": 1, "findings": [{entry}]}}"#);
        assert!(Baseline::parse(&with("")).unwrap().0.is_empty());
        for (text, cause) in [
            (" \n".into(), "it is empty"),
            ("<<<<<<< HEAD".into(), "it is no baseline: expected value at line 1"),
            (r#"{"type": "start", "schema": 1}"#.into(), "its `format` is not"),
            (with("").replace(": 1", ": 2"), "its `version` is not 1"),
            (with(r#"{"fingerprint": "12", "level": "notice"}"#), "16 hexadecimal digits at line 1"),
            (with(r#"{"fingerprint": "0123456789abcdef"}"#), "missing field `level`"),
        ] {
            let error = format!("{:#}", Baseline::parse(&text).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }
}
