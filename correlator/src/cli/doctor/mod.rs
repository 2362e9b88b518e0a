//! `correlator doctor`: can this host, and this process, be observed?

mod check;
mod config;
mod host;
mod otlp;
mod process;
mod streams;
mod tls;

use std::io::Write;

use check::{Check, Status};

use super::{
    config::Config,
    exit::{self, Failure},
    observer::Options,
    reporting::Reporting,
};
use crate::output::export;
use correlator_engine::wire::Pid;

#[derive(clap::Args)]
pub struct Doctor {
    /// Also tell which of this process's streams and TLS libraries can be read
    #[arg(long, value_parser = clap::value_parser!(Pid).range(1..=i64::from(i32::MAX)))]
    pid: Option<Pid>,
    /// Check this file as `watch` would, with its targets, files, ports and OTLP endpoint
    #[arg(long, value_name = "FILE", value_parser = Config::load)]
    config: Option<Box<Config>>,
    /// Try this base URL [default: from the OTEL_EXPORTER_OTLP_* variables]
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// How to export [default: from the variables and the port, else http/protobuf]
    #[arg(long, value_name = "PROTOCOL")]
    otlp_protocol: Option<export::Protocol>,
}

impl Doctor {
    pub fn execute(self) -> Result<u8, Failure> {
        let mut has_failed = false;
        let mut show = |checks: Vec<Check>| {
            for check in checks {
                has_failed |= check.status == Status::Failed;
                // With the reader gone, the exit code still tells the result.
                let _ = writeln!(anstream::stdout(), "{check}");
            }
        };
        let has_config = self.config.is_some();
        let options = Options::of(Reporting::of(self.config, self.otlp_endpoint, self.otlp_protocol));
        show(host::checks());
        if has_config {
            show(config::checks(&options));
        }
        show(otlp::checks(&options));
        show(self.pid.map(process::checks).unwrap_or_default());
        Ok(if has_failed { exit::FAILED } else { 0 })
    }
}
