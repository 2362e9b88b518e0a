//! The file of `--config`. Whatever it says, a flag wins: see `docs/configuration.md`.

#[cfg(test)]
mod policy_tests;
pub mod source;
#[cfg(test)]
mod tests;
mod values;

use std::{collections::BTreeMap, path::PathBuf, rc::Rc};

use serde::Deserialize;
use source::Source;
use values::{Choice, Endpoint, Filter, Name, Parsed, ProcessId, ReportSize, RuleLevel, RuleName};
pub use values::{FailOn, Percent, Seconds};

use crate::{
    capture::{PodSelector, RingSize, Selectors, Unit, Wanted},
    cli::rotation::Bound,
    output::{Listen, Spans, export},
};
use correlator_engine::{
    rules::{self, Policy},
    wire::MemoryKind,
};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(skip)]
    pub source: Option<Source>,
    pub strict: bool,
    pub fail_on: Option<Choice<FailOn>>,
    pub require_coverage: Option<bool>,
    pub min_verified: Option<Percent>,
    pub baseline: Option<Name<PathBuf>>,
    pub targets: Option<Targets>,
    pub output: Output,
    pub gate: GateTable,
    pub limits: Limits,
    rules: BTreeMap<RuleName, Choice<RuleLevel>>,
    suppress: Vec<Filter>,
    memory: Memory,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, [targets]")]
pub struct Targets {
    pub pids: Vec<ProcessId>,
    pub cgroups: Vec<Name<PathBuf>>,
    pub units: Vec<Parsed<Unit>>,
    pub containers: Vec<Name<String>>,
    pub pods: Vec<PodSelector>,
}

impl Targets {
    pub fn wanted(&self, node: Option<String>) -> Wanted {
        let selectors = Selectors {
            cgroups: self.cgroups.iter().map(|path| path.0.clone()).collect(),
            units: self.units.iter().map(|unit| unit.0.clone()).collect(),
            containers: self.containers.iter().map(|name| name.0.clone()).collect(),
            pods: self.pods.clone(),
            node,
        };
        Wanted { pids: self.pids.iter().map(|pid| pid.0).collect(), selectors }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, [output]")]
pub struct Output {
    pub json: Option<Name<PathBuf>>,
    pub html: Option<Name<PathBuf>>,
    pub record: Option<Name<PathBuf>>,
    pub junit: Option<Name<PathBuf>>,
    pub sarif: Option<Name<PathBuf>>,
    pub markdown: Option<Name<PathBuf>>,
    pub rotate_size: Option<Parsed<Bound>>,
    pub rotate_total: Option<Parsed<Bound>>,
    pub calls: bool,
    pub update_every: Option<Parsed<Seconds>>,
    pub metrics_listen: Option<Parsed<Listen>>,
    pub gate: Option<Parsed<Listen>>,
    pub otlp_endpoint: Option<Parsed<Endpoint>>,
    pub otlp_protocol: Option<Choice<export::Protocol>>,
    pub otlp_spans: Option<Choice<Spans>>,
    pub join: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, [gate]")]
pub struct GateTable {
    pub tls_cert: Option<Name<PathBuf>>,
    pub tls_key: Option<Name<PathBuf>>,
    pub tls_client_ca: Option<Name<PathBuf>>,
    pub allow_unauthenticated: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, [limits]")]
pub struct Limits {
    pub ring_size: Option<Parsed<RingSize>>,
    pub report_size: Option<Parsed<ReportSize>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, [memory]")]
struct Memory {
    write: Vec<Name<String>>,
    read: Vec<Name<String>>,
    delete: Vec<Name<String>>,
}

impl Config {
    /// The parser of `--config`, whose error message already names the file.
    pub fn load(path: &str) -> Result<Box<Self>, String> {
        let source = Source::read(path.as_ref())?;
        let config = Self::parse(&source.text)?;
        Ok(Box::new(Self { source: Some(source), ..config }))
    }

    /// The error does not quote its line, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.as_bytes().get(..span.start)).unwrap_or_default();
            let line = 1 + memchr::memchr_iter(b'\n', before).count();
            format!("line {line}: {}", crate::output::terminal::printable(error.message()))
        })
    }

    pub fn rules(&self) -> rules::Options {
        let levels = self.rules.iter().map(|(rule, level)| (rule.0, level.0.level())).collect();
        let suppressions = self.suppress.iter().map(|filter| filter.0.clone()).collect();
        let Memory { write, read, delete } = &self.memory;
        let lists = [(write, MemoryKind::Write), (read, MemoryKind::Read), (delete, MemoryKind::Delete)];
        let tools =
            lists.into_iter().flat_map(|(names, kind)| names.iter().map(move |it| (it.0.clone(), kind)));
        rules::Options {
            strict: self.strict,
            policy: Rc::new(Policy { levels, suppressions }),
            memory_tools: tools.collect(),
            lists_calls: false,
        }
    }
}
