//! The options on how to judge and where to report, which several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{
    Failure,
    config::Config,
    exit,
    files::{Files, OutputFile},
};
use crate::{
    gate::{Gate, Listen},
    output::{Blocking, Outputs, Spans, export},
    record::{Level, Summary},
    rules,
};

const REPORT_SIZE: usize = 32 << 20;

#[derive(clap::Args)]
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
    calls: Option<bool>,
    /// Serve Prometheus /metrics, and /healthz; a bare port is on loopback
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<Listen>,
    /// Export findings to this base URL [default: from the OTEL_EXPORTER_OTLP_* variables]
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// How to export [default: from the variables, else http/protobuf]
    #[arg(long, value_name = "PROTOCOL")]
    otlp_protocol: Option<export::Protocol>,
    /// Which calls to export as spans [default: suspect]
    #[arg(long, value_name = "WHICH")]
    otlp_spans: Option<Spans>,
    /// Exit with 3 on a finding at this level or above, and with 4 if the run proves nothing
    #[arg(long, value_name = "LEVEL")]
    fail_on: Option<Level>,
    /// Exit with 4 also if a stream could not be read
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    require_coverage: Option<bool>,
    /// Also enforce house rules that go beyond the specifications
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    strict: Option<bool>,
}

/// Each setting, from its flag or else from the file.
impl Reporting {
    pub fn config(&self) -> &Config {
        self.config.as_ref().unwrap_or(&self.no_config)
    }

    fn json(&self) -> Option<&Path> {
        self.json.as_deref().or_else(|| Some(&self.config().output.json.as_ref()?.0))
    }

    fn html(&self) -> Option<&Path> {
        self.html.as_deref().or_else(|| Some(&self.config().output.html.as_ref()?.0))
    }

    fn otlp_endpoint(&self) -> Option<&str> {
        self.otlp_endpoint.as_deref().or_else(|| Some(&self.config().output.otlp_endpoint.as_ref()?.0.0))
    }

    fn otlp_protocol(&self) -> Option<export::Protocol> {
        self.otlp_protocol.or(self.config().output.otlp_protocol.map(|it| it.0))
    }

    fn fail_on(&self) -> Option<Level> {
        self.fail_on.or(self.config().fail_on.map(|it| it.0))
    }

    fn requires_coverage(&self) -> bool {
        self.require_coverage.unwrap_or(self.config().require_coverage)
    }

    fn check(&self) -> Result<()> {
        ensure!(self.fail_on().is_some() || !self.requires_coverage(), "--require-coverage needs --fail-on");
        ensure!(
            self.html() != Some(Path::new("-")),
            "the report cannot go to standard output; give --html a file"
        );
        Ok(())
    }
}

impl Reporting {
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

    pub fn files(&self, recording: Option<&Path>) -> Result<Files, Failure> {
        Files::open(self.json().filter(|_| !self.uses_standard_output()), self.html(), recording)
    }

    /// Call it first: it also refuses options that do not fit together.
    pub fn export(&self) -> Result<Option<export::Config>, Failure> {
        self.check().map_err(Failure::usage)?;
        let variable = |name: &str| std::env::var(name).ok();
        export::Config::resolve(self.otlp_endpoint(), self.otlp_protocol(), variable).map_err(Failure::usage)
    }

    /// Starts a gate that forwards to where the findings go.
    pub fn gate(&self, listen: Listen) -> Result<Gate, Failure> {
        let variable = |name: &str| std::env::var(name).ok();
        let backends = export::Backends::resolve(self.otlp_endpoint(), self.otlp_protocol(), variable);
        let backends = backends.and_then(|backends| {
            let backends = backends.context("the gate has nowhere to forward to; give --otlp-endpoint")?;
            ensure!(
                !backends.addresses().any(|address| listen.is_reached_by(address)),
                "the gate would forward to itself; name the backend with --otlp-endpoint, and leave the variable to the agent"
            );
            Ok(backends)
        });
        let backends = backends.map_err(Failure::usage)?;
        Ok(Gate::start(listen.bind()?, backends)?)
    }

    /// Adds those that the options ask for. Call it once nothing else can fail, since it empties the files.
    pub fn complete(
        &self,
        mut outputs: Outputs,
        export: Option<export::Config>,
        files: Files,
    ) -> Result<Outputs> {
        let Config { output, limits, .. } = self.config();
        if let Some(listen) = self.metrics_listen.or(output.metrics_listen.map(|it| it.0)) {
            outputs.add_metrics(listen.bind()?)?;
        }
        if self.calls.unwrap_or(output.calls) {
            outputs.add_call_lines();
        }
        if let Some(config) = export {
            let spans = self.otlp_spans.or(output.otlp_spans.map(|it| it.0));
            outputs.add_otlp(config, spans.unwrap_or(Spans::Suspect))?;
        }
        if let Some((name, file)) = files.recording.map(OutputFile::replace).transpose()? {
            outputs.add_recorder(name, file)?;
        }
        if let Some((name, file)) = files.html.map(OutputFile::replace).transpose()? {
            outputs.add_report(name, file, limits.report_size.map_or(REPORT_SIZE, |it| it.0.0))?;
        }
        if let Some((name, file)) = files.json.map(OutputFile::replace).transpose()? {
            outputs.add_json(name, file)?;
        } else if self.uses_standard_output() {
            outputs.add_json("standard output".into(), Blocking(std::io::stdout()))?;
        }
        Ok(outputs)
    }

    /// Writes the summary, and gives the exit code.
    pub fn conclude(&self, mut outputs: Outputs, summary: &Summary) -> u8 {
        let is_blind = (if summary.has_no_wire { summary.spans } else { summary.calls }) == 0
            || summary.lost_bytes > 0
            || (self.requires_coverage() && summary.unreadable_streams + summary.lost_events > 0);
        let code = match (summary.command_exit, self.fail_on()) {
            (Some(code @ 1..), _) => code,
            (_, Some(level)) if summary.findings.reach(level) => exit::FINDINGS,
            (_, Some(_)) if is_blind => exit::PROVES_NOTHING,
            _ => 0,
        };
        outputs.flush();
        let is_whole = outputs.finish(summary);
        if is_whole || code != 0 { code } else { exit::FAILED }
    }
}
