//! The options on how to judge and where to report, which several commands share.

use std::{
    fs::File,
    io,
    os::unix::fs::{OpenOptionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Failure, exit, invoker::Invoker};
use crate::{
    gate::{Gate, Listen},
    output::{Outputs, Spans, export, terminal::Notices},
    record::{Level, Summary},
    rules,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Reporting")]
pub struct Reporting {
    /// Write calls, findings and gaps as JSON Lines; `-` is standard output, except under `run`
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a self-contained report at the end
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Export findings to this base URL [default: from the OTEL_EXPORTER_OTLP_* variables]
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// How to export [default: from the variables, else http/protobuf]
    #[arg(long, value_name = "PROTOCOL")]
    otlp_protocol: Option<export::Protocol>,
    /// Which calls to export as spans
    #[arg(long, value_name = "WHICH", default_value = "suspect")]
    otlp_spans: Spans,
    /// Exit with 3 on a finding at this level or above, and with 4 if the run proves nothing
    #[arg(long, value_name = "LEVEL")]
    fail_on: Option<Level>,
    /// Exit with 4 also if a stream could not be read
    #[arg(long, requires = "fail_on")]
    require_coverage: bool,
    /// Also enforce house rules that go beyond the specifications
    #[arg(long)]
    strict: bool,
}

impl Reporting {
    pub fn rules(&self) -> rules::Options {
        rules::Options { strict: self.strict }
    }

    pub fn uses_standard_output(&self) -> bool {
        self.json.as_deref() == Some(Path::new("-"))
    }

    pub fn export(&self) -> Result<Option<export::Config>, Failure> {
        let variable = |name: &str| std::env::var(name).ok();
        export::Config::resolve(self.otlp_endpoint.as_deref(), self.otlp_protocol, variable)
            .map_err(Failure::usage)
    }

    /// Starts a gate that forwards to where the findings go.
    pub fn gate(&self, listen: Listen) -> Result<Gate, Failure> {
        let variable = |name: &str| std::env::var(name).ok();
        let backends = export::Backends::resolve(self.otlp_endpoint.as_deref(), self.otlp_protocol, variable);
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

    /// Call it once nothing else can fail, since it replaces the files of an earlier run.
    pub fn open(&self, export: Option<export::Config>, notices: Notices) -> Result<Outputs> {
        let mut outputs = Outputs::new(notices)?;
        if let Some(config) = export {
            outputs.add_otlp(config, self.otlp_spans)?;
        }
        match &self.json {
            Some(_) if self.uses_standard_output() => {
                outputs.add_json("standard output".into(), io::stdout())?;
            }
            Some(path) => outputs.add_json(path.display().to_string(), create_private(path)?)?,
            None => {}
        }
        if let Some(path) = &self.html {
            outputs.add_report(path.display().to_string(), create_private(path)?, 32 << 20)?;
        }
        Ok(outputs)
    }

    /// Writes the summary, and gives the exit code.
    pub fn conclude(&self, mut outputs: Outputs, summary: &Summary) -> u8 {
        let is_blind = (if summary.has_no_wire { summary.spans } else { summary.calls }) == 0
            || summary.lost_bytes > 0
            || (self.require_coverage && summary.unreadable_streams + summary.lost_events > 0);
        let code = match (summary.command_exit, self.fail_on) {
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

/// A new file belongs to whoever called `sudo`; one that exists keeps its owner and mode.
fn create_private(path: &Path) -> Result<File> {
    let is_new = path.symlink_metadata().is_err();
    let file =
        File::options().write(true).create(true).create_new(is_new).truncate(true).mode(0o600).open(path);
    let file =
        file.map_err(|cause| anyhow!("cannot write {}: {cause}; choose another path", path.display()))?;
    if let Some(invoker) = Invoker::of_sudo()?.filter(|_| is_new) {
        // Some file systems have no owners to change.
        let _ = fchown(&file, Some(invoker.uid.as_raw()), Some(invoker.gid.as_raw()));
    }
    Ok(file)
}
