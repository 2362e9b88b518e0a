//! `correlator explain`: the text that stands beside each rule.

use std::{fmt::Write as _, io::Write};

use anyhow::anyhow;

use super::exit::Failure;
use crate::output::{
    advice::examples::{self, Example},
    terminal::{BOLD, WIDTH},
    wording,
};
use correlator_engine::{record::Rule, wire::Language};

const LANGUAGES: [Language; 2] = [Language::Python, Language::Node];
const MARKDOWN_WIDTH: usize = 110;
const CODE_NOTE: &str = "The code shows one way to cause such a fault. Yours may have another.";

#[derive(clap::Args)]
pub struct Explain {
    /// A rule's name, as in a finding
    rule: Option<String>,
    /// Show the faulty and the fixed code in this language only
    #[arg(long, requires = "rule")]
    language: Option<Shown>,
    /// Print every rule as Markdown, which is `docs/rules.md`
    #[arg(long, hide = true, conflicts_with = "rule")]
    markdown: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shown {
    Python,
    #[value(aliases = ["javascript", "node"])]
    Typescript,
}

impl Explain {
    pub fn execute(self) -> Result<u8, Failure> {
        let languages = match self.language {
            Some(Shown::Python) => &[Language::Python],
            Some(Shown::Typescript) => &[Language::Node],
            None => &LANGUAGES[..],
        };
        let text = match self.rule {
            Some(name) => explanation(find(&name).map_err(Failure::usage)?, languages),
            None if self.markdown => markdown(),
            None => list(),
        }?;
        match anstream::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(0),
        }
    }
}

fn find(name: &str) -> anyhow::Result<Rule> {
    let wanted = name.to_lowercase().replace(['-', ' '], "_");
    let likeness = |rule: &Rule| match strsim::normalized_damerau_levenshtein(rule.name(), &wanted) {
        likeness if rule.name().contains(&wanted) => likeness + 1.0,
        likeness => likeness,
    };
    let best = Rule::ALL.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match best.filter(|rule| likeness(rule) >= 0.5) {
        Some(rule) if rule.name() == wanted => Ok(rule),
        Some(rule) => Err(anyhow!("no rule is named `{name}`; did you mean `{}`?", rule.name())),
        None => Err(anyhow!("no rule is named `{name}`; `correlator explain` lists them")),
    }
}

type Text = Result<String, std::fmt::Error>;

fn list() -> Text {
    let width = Rule::ALL.iter().map(|rule| rule.name().len()).max().unwrap_or_default();
    let mut out = String::new();
    for &(question, rules) in Rule::GROUPS {
        writeln!(out, "{question}")?;
        for rule in rules {
            writeln!(out, "  {BOLD}{:width$}{BOLD:#}  {}", rule.name(), rule.text().summary)?;
        }
        writeln!(out)?;
    }
    writeln!(out, "`correlator explain RULE` says more.")?;
    Ok(out)
}

fn explanation(rule: Rule, languages: &[Language]) -> Text {
    let mut out = format!("{BOLD}{}{BOLD:#}: {}\n", rule.name(), rule.text().summary);
    for (index, (heading, body)) in rule.text().sections().into_iter().enumerate() {
        let body = if index == 0 { format!("{body}\n\n{CODE_NOTE}") } else { body.into() };
        writeln!(out, "\n{BOLD}{heading}{BOLD:#}\n{}", textwrap::indent(&filled(&body, WIDTH - 2), "  "))?;
        for (title, _, code) in code_of(rule, languages).filter(|_| index == 0) {
            writeln!(out, "\n  {title}:\n\n{}", textwrap::indent(&code, "      "))?;
        }
    }
    Ok(out)
}

/// What follows the example's story: each piece of code with its title and its language.
fn code_of(rule: Rule, languages: &[Language]) -> impl Iterator<Item = (String, &'static str, String)> {
    languages.iter().flat_map(move |&language| {
        let (Example { faulty, fixed }, name) = (examples::of(rule, language), wording::language(language));
        [(format!("Faulty {name}"), name, faulty), (format!("Fixed {name}"), name, fixed)]
    })
}

fn filled(prose: &str, width: usize) -> String {
    let fill = |line: &str| {
        let options = textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(line, options.subsequent_indent(if line.starts_with("- ") { "  " } else { "" }))
    };
    prose.lines().map(fill).collect::<Vec<_>>().join("\n")
}

fn markdown() -> Text {
    let mut out = String::from(include_str!("explain_preface.md"));
    for &(question, rules) in Rule::GROUPS {
        writeln!(out, "\n### {question}\n\n| Rule | Finds that |\n|---|---|")?;
        for rule in rules {
            writeln!(out, "| [`{0}`](#{0}) | {1} |", rule.name(), rule.text().summary)?;
        }
    }
    for &rule in Rule::ALL {
        writeln!(out, "\n## {}", rule.name())?;
        for (index, (heading, body)) in rule.text().sections().into_iter().enumerate() {
            let body = body.replace("docs/advisories.md", "[Advisories](advisories.md)");
            writeln!(out, "\n{}", filled(&format!("**{heading}.** {body}"), MARKDOWN_WIDTH))?;
            for (title, language, code) in code_of(rule, &LANGUAGES).filter(|_| index == 0) {
                writeln!(out, "\n{title}:\n\n```{}\n{code}\n```", language.to_lowercase())?;
            }
        }
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_page_is_current() {
        let is_current = markdown().unwrap() == include_str!("../../../docs/rules.md");
        assert!(is_current, "run `cargo run -q -- explain --markdown > docs/rules.md`");
    }

    #[test]
    fn names_are_found_or_suggested() {
        let answer = |name| find(name).map_or_else(|error| error.to_string(), |rule| rule.name().into());
        assert_eq!(answer("Ghost-Call"), "ghost_call");
        assert_eq!(answer("gost_call"), "no rule is named `gost_call`; did you mean `ghost_call`?");
        assert_eq!(
            answer("respawn"),
            "no rule is named `respawn`; did you mean `tracestate_lost_on_respawn`?"
        );
        assert_eq!(answer("xyz"), "no rule is named `xyz`; `correlator explain` lists them");
    }
}
