//! JUnit XML: a test case for each defect, and one that says whether the run proves anything.

use quick_xml::escape::escape;

use super::outcome::{Outcome, details};
use crate::output::{defects::Defect, terminal::printable, wording};

pub fn render(outcome: &Outcome) -> String {
    let tests = outcome.defects.len() + 1;
    let failures = outcome.defects.iter().filter(|defect| outcome.is_failure(defect)).count();
    let (errors, skipped) = (u8::from(outcome.doubt.is_some()), outcome.defects.len() - failures);
    let totals = format!(r#"name="correlator" tests="{tests}" failures="{failures}" errors="{errors}""#);
    let cases: String = outcome.defects.iter().map(|defect| defect_case(defect, outcome)).collect();
    let doubt =
        outcome.doubt.map(|why| format!("<error type=\"coverage\" message=\"{}\"/>\n      ", text(why)));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites {totals}>
  <testsuite {totals} skipped="{skipped}" time="0">
{cases}    <testcase classname="correlator" name="coverage" time="0">
      {}<system-out>{}</system-out>
    </testcase>
  </testsuite>
</testsuites>
"#,
        doubt.unwrap_or_default(),
        outcome.coverage()
    )
}

/// Its name is the same in every run, so that a CI server keeps its history.
fn defect_case(defect: &Defect, outcome: &Outcome) -> String {
    let (sample, details) = (&defect.sample, escape(details(defect)));
    let (level, message) = (sample.level.name(), text(&wording::text(&sample.message)));
    let result = if outcome.is_failure(defect) {
        format!(r#"<failure type="{level}" message="{message}">{details}</failure>"#)
    } else {
        let why = if defect.is_known { "in the baseline" } else { level };
        format!("<skipped>{why}: {message}</skipped>\n      <system-out>{details}</system-out>")
    };
    format!(
        "    <testcase classname=\"correlator.{}\" name=\"{} [{}]\" time=\"0\">\n      {result}\n    </testcase>\n",
        sample.rule.name(),
        text(&wording::parties(sample)),
        sample.identity.fingerprint
    )
}

/// XML has no way to write most control characters.
fn text(raw: &str) -> String {
    escape(printable(raw).to_string()).into()
}
