//! Whether the backend takes our records.

use super::{super::observer::Options, check::Check};
use crate::output::export::{Answer, Config, Settings};

const SUBJECT: &str = "otlp";

pub fn checks(options: &Options) -> Vec<Check> {
    let Settings { export, warnings, .. } = match options.reporting.otlp(options.gate()) {
        Ok(settings) => settings,
        Err(error) => return vec![Check::of_error(SUBJECT, &error)],
    };
    let ignored = warnings.into_iter().map(|warning| Check::of_error(SUBJECT, &anyhow::anyhow!(warning)));
    // With no endpoint left, what was ignored is the endpoint itself.
    let mut checks: Vec<_> =
        if export.is_some() { ignored.map(Check::into_warning).collect() } else { ignored.collect() };
    match export.map(Config::check) {
        Some(Ok(answers)) => checks.extend(answers.into_iter().map(judge)),
        Some(Err(error)) => checks.push(Check::of_error(SUBJECT, &error)),
        None => checks.push(Check::skipped(
            SUBJECT,
            "no endpoint is set, or its exporters are off, so nothing is exported",
        )),
    }
    checks
}

fn judge(Answer { records, origin, refusal }: Answer) -> Check {
    match refusal {
        None => Check::ok(SUBJECT, format!("{origin} takes {records}")),
        Some(reason) => Check::failed(
            SUBJECT,
            format!("{origin} does not take {records}: {reason}"),
            "check that the collector runs, that --otlp-protocol suits its port (grpc for 4317, \
             http/protobuf for 4318), and that CORRELATOR_OTLP_HEADERS or OTEL_EXPORTER_OTLP_HEADERS has its credentials",
        ),
    }
}
