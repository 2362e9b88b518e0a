//! SARIF 2.1.0: a result for each defect.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::outcome::{Outcome, details};
use crate::output::{defects::Defect, json_value::write_value, wording};
use correlator_engine::{
    decode::naming::command::is_script,
    record::{Level, Rule},
};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const NOT_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(outcome: &Outcome) -> Vec<u8> {
    let rules: BTreeSet<_> = outcome.defects.iter().map(|defect| defect.sample.rule).collect();
    let doubts = outcome.doubt.iter().map(|why| json!({ "level": "error", "message": message(why) }));
    let run = json!({
        "tool": { "driver": {
            "name": "correlator",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": rules.into_iter().map(rule).collect::<Value>(),
        } },
        "invocations": [{
            "executionSuccessful": outcome.doubt.is_none(),
            "toolExecutionNotifications": doubts.collect::<Value>(),
        }],
        "results": outcome.defects.iter().map(result).collect::<Value>(),
    });
    let mut out = Vec::new();
    write_value(&mut out, &json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] }));
    out.push(b'\n');
    out
}

fn rule(rule: Rule) -> Value {
    let text = rule.text();
    let sections = text.sections().map(|(heading, body)| format!("**{heading}.** {body}")).join("\n\n");
    json!({
        "id": rule.name(),
        "shortDescription": { "text": text.summary },
        "fullDescription": { "text": text.matters },
        "help": { "text": text.fix, "markdown": sections },
    })
}

fn result(defect: &Defect) -> Value {
    let (sample, identity) = (&defect.sample, &defect.sample.identity);
    let level = match sample.level {
        Level::Confirmed => "error",
        Level::Suspected => "warning",
        Level::Notice | Level::Withdrawn => "note",
    };
    let accepted = defect.is_known.then(|| json!({ "kind": "external", "justification": "in the baseline" }));
    json!({
        "ruleId": sample.rule.name(),
        "level": level,
        "message": message(&details(defect)),
        "locations": [{
            "physicalLocation": { "artifactLocation": { "uri": file(defect) }, "region": { "startLine": 1 } },
            "logicalLocations": [{ "name": wording::service(sample), "kind": "module" }],
        }],
        // GitHub follows an alert by the second of these alone.
        "partialFingerprints": { "correlator/v1": identity.fingerprint, "primaryLocationLineHash": identity.fingerprint },
        "occurrenceCount": defect.occurrences,
        "suppressions": Vec::from_iter(accepted),
        "properties": {
            "level": sample.level,
            "count": defect.count,
            "service": identity.service,
            "server_service": identity.server(),
            "tests": defect.tests,
            "libraries": identity.software.libraries,
        },
    })
}

/// Viewers need a file, and the wire shows none. The test's is the nearest, and then the script's name.
fn file(defect: &Defect) -> String {
    let is_in_project = |path: &&str| is_script(path) && !path.starts_with('/') && !path.contains("..");
    let of_test = defect.tests.iter().filter_map(|test| test.split("::").next()).filter(is_in_project).min();
    let name = defect.sample.identity.started_as.as_deref().unwrap_or(wording::service(&defect.sample));
    match of_test {
        Some(path) => utf8_percent_encode(path, NOT_IN_PATH).to_string(),
        None => utf8_percent_encode(name, NOT_IN_PATH).to_string().replace('/', "%2F"),
    }
}

/// In a message's text, brackets make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let escapes = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")];
    json!({ "text": escapes.iter().fold(text.trim_end().to_owned(), |text, (from, to)| text.replace(from, to)) })
}
