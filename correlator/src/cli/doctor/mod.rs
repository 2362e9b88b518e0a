//! `correlator doctor`: can this host, and this process, be observed?

mod check;
mod host;
mod process;
mod streams;
mod tls;

use std::io::Write;

use check::{Check, Status};

use super::{Failure, config::Config, exit};
use crate::{capture::Cgroup, event::Pid, output::export};

#[derive(clap::Args)]
pub struct Doctor {
    /// Also tell which of this process's streams and TLS libraries can be read
    #[arg(long, value_parser = clap::value_parser!(Pid).range(1..=i64::from(i32::MAX)))]
    pid: Option<Pid>,
    /// Check this file, and the OTLP endpoint and the cgroups that it names
    #[arg(long, value_name = "FILE", value_parser = Config::load)]
    config: Option<Box<Config>>,
    /// Try this base URL [default: from the OTEL_EXPORTER_OTLP_* variables]
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// How to export [default: from the variables, else http/protobuf]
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
        show(host::checks());
        show(self.cgroups());
        show(self.export());
        show(self.pid.map(process::checks).unwrap_or_default());
        Ok(if has_failed { exit::FAILED } else { 0 })
    }

    fn cgroups(&self) -> Vec<Check> {
        let paths = self.config.iter().flat_map(|config| &config.targets.cgroups);
        let judge = |path: &std::path::Path| match Cgroup::open(path) {
            Ok(_) => Check::ok("target", path.display().to_string()),
            Err(error) => Check::of_error("target", &error),
        };
        paths.map(|path| judge(&path.0)).collect()
    }

    fn export(&self) -> Vec<Check> {
        const SUBJECT: &str = "otlp";
        let variable = |name: &str| std::env::var(name).ok();
        let file = self.config.as_ref().map(|config| &config.output);
        let endpoint = self.otlp_endpoint.as_deref().or_else(|| Some(&file?.otlp_endpoint.as_ref()?.0.0));
        let protocol = self.otlp_protocol.or_else(|| Some(file?.otlp_protocol?.0));
        let config = export::Config::resolve(endpoint, protocol, variable);
        let answers = match config.and_then(|config| config.map(export::Config::check).transpose()) {
            Ok(Some(answers)) => answers,
            Ok(None) => return vec![Check::skipped(SUBJECT, "no endpoint is set, so nothing is exported")],
            Err(error) => return vec![Check::of_error(SUBJECT, &error)],
        };
        let judge = |export::Answer { records, origin, refusal }| match refusal {
            None => Check::ok(SUBJECT, format!("{origin} takes {records}")),
            Some(reason) => Check::failed(
                SUBJECT,
                format!("{origin} does not take {records}: {reason}"),
                "check that the collector runs, that --otlp-protocol suits its port (grpc for 4317, \
                 http/protobuf for 4318), and that OTEL_EXPORTER_OTLP_HEADERS has its credentials",
            ),
        };
        answers.into_iter().map(judge).collect()
    }
}
