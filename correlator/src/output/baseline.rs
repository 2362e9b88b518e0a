//! The findings that a team has accepted for now: the file of `--baseline` and `--write-baseline`.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as, skip_serializing_none};

use super::json_value::write_value;
use correlator_engine::record::{Finding, Fingerprint, Level};

const FORMAT: &str = "correlator-baseline";
const VERSION: u64 = 1;
const MAX_FILE: u64 = 16 << 20;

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
#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    rule: Option<String>,
    service: Option<String>,
    server_service: Option<String>,
    level: Level,
    #[serde_as(as = "DisplayFromStr")]
    fingerprint: Fingerprint,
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

    /// One that has become graver is new.
    pub fn accepts(&self, finding: &Finding) -> bool {
        entries_for(finding).iter().any(|it| self.0.get(it).is_some_and(|&level| finding.level <= level))
    }

    /// How many of its entries are for none of these.
    pub fn count_unused<'a>(&self, findings: impl Iterator<Item = &'a Finding>) -> usize {
        let mut unused = self.0.clone();
        findings.flat_map(entries_for).for_each(|fingerprint| _ = unused.remove(&fingerprint));
        unused.len()
    }
}

/// A defect that showed on several servers may show on only one of them in another run.
fn entries_for(finding: &Finding) -> [Fingerprint; 2] {
    [finding.identity.fingerprint, Fingerprint::of(finding.rule, finding.identity.service.as_deref(), None)]
}

/// Sorted, one on each line and with no counts, so that a diff shows only what came and went.
pub fn write<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<u8> {
    let entry = |finding: &Finding| Entry {
        rule: Some(finding.rule.name().into()),
        service: finding.identity.service.as_deref().map(Into::into),
        server_service: finding.identity.server.as_deref().map(Into::into),
        level: finding.level,
        fingerprint: finding.identity.fingerprint,
    };
    let mut entries: Vec<_> = findings.map(entry).collect();
    entries.sort();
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
        let text = String::from_utf8(write([&known].into_iter())).unwrap();
        let reformatted = format!("{:#}", serde_json::from_str::<serde_json::Value>(&text).unwrap());
        for variant in [format!("\u{feff}{}", text.replace('\n', "\r\n")), reformatted, text] {
            let baseline = Baseline::parse(&variant).unwrap();
            let levels = [Level::Notice, Level::Suspected, Level::Confirmed];
            assert_eq!(
                levels.map(|level| baseline.accepts(&Finding { level, ..known.clone() })),
                [true, true, false]
            );
            assert!(!baseline.accepts(&finding_on("hotels")));
            assert_eq!(
                [&known, &finding_on("hotels")].map(|it| baseline.count_unused([it].into_iter())),
                [0, 1]
            );
        }
    }

    #[test]
    fn an_entry_with_no_server_accepts_any() {
        let mut several = finding_on("fares");
        several.identity.fingerprint = Fingerprint::of(several.rule, Some("agent"), None);
        let baseline = Baseline::parse(str::from_utf8(&write([&several].into_iter())).unwrap()).unwrap();
        assert!(baseline.accepts(&finding_on("hotels")));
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
