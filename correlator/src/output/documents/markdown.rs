//! A summary for the page of a CI job. Text from the wire stands only in code, where Markdown gives it no meaning.

use std::fmt::{self, Write};

use super::outcome::{Outcome, details};
use crate::output::{
    advice::examples,
    defects::Defect,
    terminal::{printable, totals},
    wording,
};

/// GitHub shows no summary of over 1 MiB.
const MAX_SHOWN: usize = 50;

pub fn render(outcome: &Outcome) -> String {
    let mut out = String::new();
    write(&mut out, outcome).expect("a string takes every write");
    out
}

fn write(out: &mut String, outcome: &Outcome) -> fmt::Result {
    writeln!(out, "## correlator: {}\n\n{}", totals(outcome.counts), outcome.coverage())?;
    if let Some(why) = outcome.doubt {
        writeln!(out, "\n**This run is not conclusive:** {why}.")?;
    }
    let mut defects: Vec<_> = outcome.defects.iter().collect();
    defects.sort_by_key(|defect| defect.is_known);
    let left_out = defects.split_off(defects.len().min(MAX_SHOWN)).len();
    if !defects.is_empty() {
        writeln!(out, "\n| Level | Rule | Service | Server | Extent | Test |\n|---|---|---|---|---|---|")?;
    }
    defects.iter().try_for_each(|defect| row(out, defect, outcome))?;
    if left_out > 0 {
        writeln!(out, "\nThere are {left_out} more, which `--sarif` and `--junit` list.")?;
    }
    defects.iter().filter(|defect| !defect.is_known).try_for_each(|defect| section(out, defect))
}

fn row(out: &mut String, defect: &Defect, outcome: &Outcome) -> fmt::Result {
    let sample = &defect.sample;
    let level = match sample.level.name() {
        level if defect.is_known => format!("{level}, in the baseline"),
        level if outcome.is_failure(defect) => format!("**{level}**"),
        level => level.into(),
    };
    let servers: Vec<_> = sample.identity.servers.iter().map(|it| code(it)).collect();
    writeln!(
        out,
        "| {level} | `{}` | {} | {} | {} | {} |",
        sample.rule.name(),
        code(wording::service(sample)),
        servers.join(", "),
        wording::size(defect),
        defect.tests.first().map(|it| code(it)).unwrap_or_default()
    )
}

fn section(out: &mut String, defect: &Defect) -> fmt::Result {
    let sample = &defect.sample;
    // No line of the details begins with text from the wire, so none can end the fence.
    writeln!(out, "\n### `{}` in {}\n", sample.rule.name(), code(wording::service(sample)))?;
    writeln!(out, "```text\n{}```", details(defect))?;
    let Some(language) = sample.identity.software.language else { return Ok(()) };
    let (example, fence) = (examples::of(sample.rule, language), wording::language(language).to_lowercase());
    writeln!(out, "\n<details><summary>An example of this fault, and its fix</summary>\n")?;
    writeln!(out, "Faulty:\n\n```{fence}\n{}\n```\n", example.faulty)?;
    writeln!(out, "Fixed:\n\n```{fence}\n{}\n```\n\n</details>", example.fixed)
}

/// A backtick would end the code, and a bar the table's cell.
fn code(text: &str) -> String {
    format!("`{}`", printable(text).to_string().replace('`', "\\u{60}").replace('|', "\\u{7c}"))
}
