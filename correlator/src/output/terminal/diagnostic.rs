//! A finding, laid out as a compiler would: headline, place, evidence, help.

use std::fmt::{self, Display};

use super::style::{self, BOLD, GUTTER, WIDTH, printable};
use crate::output::{advice::Advice, wording};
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
        writeln!(f, " {GUTTER}-->{GUTTER:#} {}", printable(&wording::culprit(finding)))?;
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
            footnote(f, doubt, &text)?;
        }
        for test in &finding.tests {
            footnote(f, "test", test)?;
        }
        let Advice { fix, harm, advisory } = Advice::on(finding);
        let (report, otherwise) = advisory.as_ref().map(|it| (it.report, it.otherwise)).unzip();
        let cause = advisory.map(|it| it.cause);
        let notes =
            [("harm", harm), ("with", libraries(finding)), ("cause", cause), ("help", Some(fix.into()))];
        let last =
            [("bug", report.flatten()), ("else", otherwise)].map(|(label, it)| (label, it.map(Into::into)));
        for (label, text) in notes.into_iter().chain(last) {
            text.map_or(Ok(()), |text| footnote(f, label, &text))?;
        }
        let language = finding.identity.software.language.map(|it| wording::language(it).to_lowercase());
        let option = language.map(|language| format!(" --language {language}")).unwrap_or_default();
        footnote(f, "more", &format!("correlator explain {rule}{option}"))
    })
}

/// The SDKs and the frameworks. JSON also has their APIs and instrumentations.
fn libraries(finding: &Finding) -> Option<String> {
    let is_minor =
        |library: &str| ["instrumentation", "exporter", "api", "httpx"].iter().any(|it| library.contains(it));
    let libraries = finding.identity.software.libraries.iter().filter(|(library, _)| !is_minor(library));
    let shown: Vec<_> = libraries.map(|(library, version)| format!("{library} {version}")).collect();
    (!shown.is_empty()).then(|| shown.join(", "))
}

fn footnote(f: &mut fmt::Formatter, label: &str, text: &str) -> fmt::Result {
    let indent = " ".repeat("  = : ".len() + label.len());
    // A name or an address that is cut could not be copied.
    let options = textwrap::Options::new(WIDTH - indent.len())
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = textwrap::wrap(&printable(text).to_string(), options).join(&format!("\n{indent}"));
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
