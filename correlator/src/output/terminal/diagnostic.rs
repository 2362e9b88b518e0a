//! A finding, laid out as a compiler would: headline, place, evidence, help.

use std::fmt::{self, Display};

use super::style::{self, BOLD, GUTTER, WIDTH, culprit, printable};
use crate::output::wording;
use correlator_engine::record::{Finding, Label, Level};

pub fn diagnostic(finding: &Finding) -> impl Display {
    fmt::from_fn(|f| {
        let (colour, level, rule) =
            (style::of_level(finding.level), finding.level.name(), finding.rule.name());
        let is_withdrawn = finding.level == Level::Withdrawn;
        let message = if is_withdrawn {
            "later evidence explains it otherwise"
        } else {
            &wording::text(&finding.message)
        };
        writeln!(f, "{colour}{level}[{rule}]{colour:#}{BOLD}: {}{BOLD:#}", printable(message))?;
        writeln!(f, " {GUTTER}-->{GUTTER:#} {}", culprit(finding))?;
        if is_withdrawn {
            return Ok(());
        }

        let doubt = wording::label(Label::Doubt);
        let (doubts, facts): (Vec<_>, Vec<_>) =
            wording::evidence(finding).partition(|(label, _)| *label == doubt);
        let width = facts.iter().map(|(label, _)| label.len()).max().unwrap_or_default();
        for (label, text) in facts {
            writeln!(f, "  {GUTTER}| {label:>width$}{GUTTER:#}  {}", printable(&text))?;
        }
        for (_, text) in doubts {
            footnote(f, doubt, &printable(&text).to_string())?;
        }
        footnote(f, "help", finding.rule.text().help)?;
        footnote(f, "more", &format!("correlator explain {rule}"))
    })
}

fn footnote(f: &mut fmt::Formatter, label: &str, text: &str) -> fmt::Result {
    let indent = " ".repeat("  = : ".len() + label.len());
    let text = textwrap::wrap(text, WIDTH - indent.len()).join(&format!("\n{indent}"));
    writeln!(f, "  {GUTTER}={GUTTER:#} {BOLD}{label}{BOLD:#}: {text}")
}

#[cfg(test)]
mod tests {
    use correlator_engine::{rules::tests::faults::faults, scenario::Verdict};

    use super::*;

    #[test]
    fn diagnostics() {
        let mut shown: Vec<_> = faults()
            .iter()
            .flat_map(Verdict::findings)
            .map(|it| (it.rule, diagnostic(it).to_string()))
            .collect();
        shown.sort_by_key(|(rule, _)| *rule);
        shown.dedup();
        let text = shown.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n");
        insta::assert_snapshot!(anstream::adapter::strip_str(&text).to_string());
    }
}
