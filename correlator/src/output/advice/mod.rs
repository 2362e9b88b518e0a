//! What to tell the developer of the process at fault, for its own language and libraries.
//!
//! The texts are data, in `correlator/advice`.

mod advisories;
pub mod examples;
mod harm;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Serialize;
use serde_with::skip_serializing_none;

use correlator_engine::{record::Finding, wire::Language};

type Helps = LazyLock<BTreeMap<String, String>>;

static PYTHON: Helps = LazyLock::new(|| helps(include_str!("../../../advice/python.toml")));
static NODE: Helps = LazyLock::new(|| helps(include_str!("../../../advice/typescript.toml")));

fn helps(text: &str) -> BTreeMap<String, String> {
    toml::from_str(text).expect("a test reads each of these files")
}

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Advice {
    pub fix: &'static str,
    pub harm: Option<String>,
    pub advisory: Option<KnownFault>,
}

/// A library's own fault, which fits the finding.
#[skip_serializing_none]
#[derive(Serialize)]
pub struct KnownFault {
    pub id: &'static str,
    /// Begins with the library and its version.
    pub cause: String,
    pub report: Option<&'static str>,
    /// The usual help. The application's own code can cause the same fault, and a library can be unused.
    pub otherwise: &'static str,
}

impl Advice {
    pub fn on(finding: &Finding) -> Self {
        let (software, rule) = (&finding.identity.software, finding.rule);
        let advisory = advisories::find(finding);
        let by_language = software.language.and_then(|language| match language {
            Language::Python => PYTHON.get(rule.name()),
            Language::Node => NODE.get(rule.name()),
        });
        let usual = by_language.map_or(rule.text().help, String::as_str);
        Self {
            fix: advisory.map_or(usual, |it| &it.fix),
            harm: harm::of(finding),
            advisory: advisory.map(|it| KnownFault {
                id: &it.id,
                cause: format!("{} {} {}", it.library, software.libraries[it.library.as_str()], it.cause),
                report: it.report.as_deref(),
                otherwise: usual,
            }),
        }
    }
}
