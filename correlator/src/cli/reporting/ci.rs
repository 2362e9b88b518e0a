//! The flags that decide the exit code, and those for a CI server's files.

use std::path::PathBuf;

use crate::cli::config::{Config, FailOn, Percent};
use correlator_engine::record::Level;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "CI")]
pub struct Ci {
    /// Exit with 3 on a finding at this level or above, and with 4 if the run proves nothing
    #[arg(long, value_name = "LEVEL")]
    fail_on: Option<FailOn>,
    /// With --fail-on, exit with 4 also if traffic could not be read or a table overflowed [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    pub require_coverage: Option<bool>,
    /// Exit with 4 unless this share of the operations is known to be in the right trace
    #[arg(long, value_name = "PERCENT")]
    pub min_verified: Option<Percent>,
    /// Fail only on findings that this file does not list; --fail-on then defaults to confirmed
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Write the findings of this run as a baseline
    #[arg(long, value_name = "FILE")]
    pub write_baseline: Option<PathBuf>,
    /// Write the findings as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write the findings as SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Write a summary in Markdown, for the page of a CI job
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
}

impl Ci {
    /// With the file's settings where there is no flag.
    pub fn or(&self, config: &Config) -> Self {
        let (flags, output) = (self.clone(), config.output.clone());
        Self {
            fail_on: flags.fail_on.or(config.fail_on.map(|it| it.0)),
            require_coverage: flags.require_coverage.or(config.require_coverage),
            min_verified: flags.min_verified.or(config.min_verified),
            baseline: flags.baseline.or(config.baseline.clone().map(|it| it.0)),
            write_baseline: flags.write_baseline,
            junit: flags.junit.or(output.junit.map(|it| it.0)),
            sarif: flags.sarif.or(output.sarif.map(|it| it.0)),
            markdown: flags.markdown.or(output.markdown.map(|it| it.0)),
        }
    }

    pub fn fail_on(&self) -> Option<Level> {
        self.fail_on.map(FailOn::level).or(self.baseline.as_ref().map(|_| Level::Confirmed))
    }
}
