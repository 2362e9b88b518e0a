//! The flags, and each setting from its flag or else from the file.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;

use super::{ci::Ci, updates::Updates};
use crate::cli::{
    config::{Config, Seconds},
    exit,
    rotation::{Bound, Rotation},
    verdict,
};
use crate::output::{Listen, Outputs, Spans, documents::Outcome, export};
use correlator_engine::{
    record::{Level, Summary},
    rules,
};

const UPDATE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reporting")]
pub struct Reporting {
    /// Read settings from a TOML file; flags win
    #[arg(long, value_name = "FILE", value_parser = Config::load)]
    config: Option<Box<Config>>,
    #[arg(skip)]
    no_config: Box<Config>,
    /// It runs until it is stopped, perhaps for months.
    #[arg(skip)]
    pub is_service: bool,
    /// Write calls, findings and gaps as JSON Lines; `-` is standard output, except under `run`
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a self-contained report at the end; `watch` and `gate` also keep it current
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Begin a new file for --json and --record at this size, or `off` [default: 100MiB for `watch` and `gate`]
    #[arg(long, value_name = "SIZE")]
    rotate_size: Option<Bound>,
    /// Remove an output's oldest files beyond this size, or `off` [default: ten files' for `watch` and `gate`]
    #[arg(long, value_name = "SIZE")]
    rotate_total: Option<Bound>,
    /// Print each call as it ends
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    pub(super) calls: Option<bool>,
    /// How often to tell the new counts of findings that have grown, and renew the report [default: 60]
    #[arg(long, value_name = "SECONDS")]
    update_every: Option<Seconds>,
    /// Serve Prometheus /metrics, /healthz and /readyz; a bare port is on loopback
    #[arg(long, value_name = "ADDR")]
    pub(super) metrics_listen: Option<Listen>,
    /// Export findings to this base URL [default: from the OTEL_EXPORTER_OTLP_* variables]
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// How to export [default: from the variables and the port, else http/protobuf]
    #[arg(long, value_name = "PROTOCOL")]
    otlp_protocol: Option<export::Protocol>,
    /// Which calls to export as spans [default: suspect]
    #[arg(long, value_name = "WHICH")]
    pub(super) otlp_spans: Option<Spans>,
    /// Also confirm patterns that the specifications allow, but some teams ban
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    strict: Option<bool>,
    #[command(flatten)]
    ci: Ci,
}

impl Reporting {
    /// With the only flags that `doctor` has.
    pub fn of(
        config: Option<Box<Config>>,
        otlp_endpoint: Option<String>,
        otlp_protocol: Option<export::Protocol>,
    ) -> Self {
        Self { config, otlp_endpoint, otlp_protocol, ..Self::default() }
    }

    pub fn config(&self) -> &Config {
        self.config.as_ref().unwrap_or(&self.no_config)
    }

    pub fn json(&self) -> Option<&Path> {
        self.json.as_deref().or_else(|| Some(&self.config().output.json.as_ref()?.0))
    }

    pub fn html(&self) -> Option<&Path> {
        self.html.as_deref().or_else(|| Some(&self.config().output.html.as_ref()?.0))
    }

    pub(super) fn otlp_endpoint(&self) -> Option<&str> {
        self.otlp_endpoint.as_deref().or_else(|| Some(&self.config().output.otlp_endpoint.as_ref()?.0.0))
    }

    fn otlp_protocol(&self) -> Option<export::Protocol> {
        self.otlp_protocol.or(self.config().output.otlp_protocol.map(|it| it.0))
    }

    pub(super) fn ci(&self) -> Ci {
        self.ci.or(self.config())
    }

    pub(super) fn rotation(&self) -> Result<Option<Rotation>> {
        let output = &self.config().output;
        let size = self.rotate_size.or(output.rotate_size.map(|it| it.0));
        Rotation::of(size, self.rotate_total.or(output.rotate_total.map(|it| it.0)), self.is_service)
    }

    pub fn updates(&self) -> Updates {
        let interval = self.update_every.or(self.config().output.update_every.map(|it| it.0));
        Updates::every(interval.map_or(UPDATE_INTERVAL, |it| it.0))
    }

    pub fn rules(&self) -> rules::Options {
        let configured = self.config().rules();
        rules::Options {
            strict: self.strict.unwrap_or(configured.strict),
            lists_calls: self.html().is_some(),
            ..configured
        }
    }

    pub fn uses_standard_output(&self) -> bool {
        self.json() == Some(Path::new("-"))
    }

    /// A service's configuration serves to judge its recordings, and its outputs stay the service's.
    pub fn forget_configured_outputs(&mut self) {
        if let Some(config) = &mut self.config {
            config.output = Default::default();
        }
    }

    pub fn otlp(&self, gate: Option<Listen>) -> Result<export::Settings> {
        let flags = export::Flags { endpoint: self.otlp_endpoint(), protocol: self.otlp_protocol(), gate };
        export::Settings::resolve(flags, |name| Some(std::env::var_os(name)?.to_string_lossy().into()))
    }

    /// Writes the summary and the documents, and gives the exit code.
    pub fn conclude(&self, mut outputs: Outputs, summary: &Summary, command_exit: Option<u8>) -> u8 {
        let (ci, (defects, new)) = (self.ci(), outputs.defects());
        let inconclusive = verdict::why_inconclusive(summary, ci.require_coverage.unwrap_or(true));
        let unverified = ci.min_verified.and_then(|least| verdict::why_unverified(summary, least));
        let shortfall = ci.fail_on().and(inconclusive).or(unverified.as_deref());
        let code = match command_exit {
            Some(code @ 1..) => code,
            _ if ci.fail_on().is_some_and(|level| new.reach(level)) => exit::FINDINGS,
            _ if shortfall.is_some() => exit::PROVES_NOTHING,
            _ => 0,
        };
        let has_failed = command_exit.is_some_and(|code| code != 0);
        let reason = shortfall.filter(|_| !has_failed && code == exit::PROVES_NOTHING);
        let outcome = Outcome {
            summary,
            defects: &defects,
            counts: outputs.counts(),
            fail_on: ci.fail_on().unwrap_or(Level::Confirmed),
            doubt: has_failed.then_some("the command failed").or(inconclusive).or(shortfall),
        };
        if let Some(why) = outcome.doubt.filter(|_| ci.write_baseline.is_some()) {
            outputs.warn(&format!("the baseline may lack findings: {why}"));
        }
        outputs.flush();
        let is_whole = outputs.finish(&outcome, reason.map(|why| format!("exit {code}: {why}")).as_deref());
        if is_whole || code != 0 { code } else { exit::FAILED }
    }
}
