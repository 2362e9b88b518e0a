//! The flags, and each setting from its flag or else from the file.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cli::{
    config::{Config, FailOn, Percent},
    exit,
    verdict::{self, Verdict},
};
use crate::output::{Listen, Outputs, Spans, export};
use correlator_engine::{
    record::{Level, Summary},
    rules,
};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reporting")]
pub struct Reporting {
    /// Read settings from a TOML file; flags win
    #[arg(long, value_name = "FILE", value_parser = Config::load)]
    config: Option<Box<Config>>,
    #[arg(skip)]
    no_config: Box<Config>,
    /// Write calls, findings and gaps as JSON Lines; `-` is standard output, except under `run`
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a self-contained report at the end
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print each call as it ends
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    pub(super) calls: Option<bool>,
    /// Serve Prometheus /metrics, and /healthz; a bare port is on loopback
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
    /// Exit with 3 on a finding at this level or above, and with 4 if the run proves nothing
    #[arg(long, value_name = "LEVEL")]
    fail_on: Option<FailOn>,
    /// With --fail-on, exit with 4 also if anything could not be read or was forgotten [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    require_coverage: Option<bool>,
    /// Exit with 4 unless this share of the operations is known to be in the right trace
    #[arg(long, value_name = "PERCENT")]
    min_verified: Option<Percent>,
    /// Also enforce house rules that go beyond the specifications
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    strict: Option<bool>,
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

    fn fail_on(&self) -> Option<Level> {
        self.fail_on.or(self.config().fail_on.map(|it| it.0)).map(FailOn::level)
    }

    fn requires_coverage(&self) -> Option<bool> {
        self.require_coverage.or(self.config().require_coverage)
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.fail_on().is_some() || self.requires_coverage() != Some(true),
            "--require-coverage needs --fail-on"
        );
        ensure!(
            self.html() != Some(Path::new("-")),
            "the report cannot go to standard output; give --html a file"
        );
        Ok(())
    }

    pub fn rules(&self) -> rules::Options {
        let configured = self.config().rules();
        rules::Options { strict: self.strict.unwrap_or(configured.strict), ..configured }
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

    /// Writes the summary, and gives the exit code.
    pub fn conclude(&self, mut outputs: Outputs, summary: &Summary, command_exit: Option<u8>) -> u8 {
        let verdict = match (command_exit, self.fail_on()) {
            (Some(0) | None, Some(level)) => {
                verdict::judge(summary, level, self.requires_coverage().unwrap_or(true))
            }
            (code, _) => Verdict { code: code.unwrap_or(0), reason: None },
        };
        let Verdict { code, reason } = match self.min_verified.or(self.config().min_verified) {
            Some(least) if verdict.code == 0 => verdict::require_verified(summary, least),
            _ => verdict,
        };
        outputs.flush();
        let is_whole = outputs.finish(summary, reason.as_deref());
        if is_whole || code != 0 { code } else { exit::FAILED }
    }
}
