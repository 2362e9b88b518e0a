//! The known faults of libraries, and which of them fits a finding. `advisories.toml` says what each key means.

use std::{rc::Rc, sync::LazyLock};

use serde::Deserialize;

use crate::output::wording;
use correlator_engine::{
    record::{Finding, Sample},
    wire::{Language, Protocol, Transport},
};

pub static ALL: LazyLock<Vec<Advisory>> = LazyLock::new(|| {
    let table = toml::from_str::<Table>(include_str!("../../../advice/advisories.toml"));
    table.expect("a test reads this file").advisory
});

#[derive(Deserialize)]
struct Table {
    advisory: Vec<Advisory>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Advisory {
    pub id: String,
    pub rules: Vec<String>,
    pub library: String,
    from: Option<String>,
    before: Option<String>,
    #[serde(default)]
    pub with: Vec<String>,
    protocol: Option<CallProtocol>,
    transport: Option<CallTransport>,
    carrier: Option<Carrier>,
    evidence: Option<String>,
    message: Option<String>,
    pub cause: String,
    pub fix: String,
    pub report: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CallProtocol {
    Mcp,
    A2a,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CallTransport {
    Http,
    Stdio,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Carrier {
    Header,
    Meta,
    None,
}

pub fn find(finding: &Finding) -> Option<&'static Advisory> {
    ALL.iter().find(|advisory| advisory.fits_libraries(finding) && advisory.fits_evidence(finding))
}

impl Advisory {
    fn fits_libraries(&self, finding: &Finding) -> bool {
        let software = &finding.identity.software;
        // A client may call itself anything, so a name alone does not show which package it is.
        let language = if self.library.starts_with('@') { Language::Node } else { Language::Python };
        let Some(version) = software.libraries.get(self.library.as_str()).map(|version| release(version))
        else {
            return false;
        };
        software.language == Some(language)
            && self.from.as_ref().is_none_or(|from| release(from) <= version)
            && self.before.as_ref().is_none_or(|before| version < release(before))
            && self.with.iter().all(|library| software.libraries.contains_key(library.as_str()))
    }

    fn fits_evidence(&self, finding: &Finding) -> bool {
        let sample = finding.sample.as_ref();
        let protocol = sample.and_then(|sample| match sample.protocol {
            Protocol::Mcp => Some(CallProtocol::Mcp),
            Protocol::A2a => Some(CallProtocol::A2a),
            Protocol::Unknown | Protocol::Http => None,
        });
        let transport = sample.map(|it| match it.transport {
            Transport::Stdio => CallTransport::Stdio,
            _ => CallTransport::Http,
        });
        let has_label = |label: &String| finding.evidence.iter().any(|it| wording::label(it.label) == label);
        self.rules.iter().any(|rule| rule == finding.rule.name())
            && self.protocol.is_none_or(|wanted| protocol == Some(wanted))
            && self.transport.is_none_or(|wanted| transport == Some(wanted))
            && self.carrier.is_none_or(|wanted| sample.is_some_and(|it| carrier(finding, it) == wanted))
            && self.evidence.as_ref().is_none_or(has_label)
            && self.message.as_ref().is_none_or(|words| wording::text(&finding.message).contains(words))
    }
}

/// Where the context at fault was or, if that is a span's, the call's own.
fn carrier(finding: &Finding, Sample { request, .. }: &Sample) -> Carrier {
    let is_of_header =
        request.header.as_ref().zip(finding.context.as_ref()).is_some_and(|(a, b)| Rc::ptr_eq(a, b));
    match &request.meta {
        _ if request.is_bare() => Carrier::None,
        Some(_) if !is_of_header => Carrier::Meta,
        _ => Carrier::Header,
    }
}

/// The numbers of a version. A pre-release counts as its release, since it mostly has that one's changes.
pub fn release(version: &str) -> [u64; 4] {
    let numbers =
        version.split(|letter: char| letter != '.' && !letter.is_ascii_digit()).next().unwrap_or_default();
    let mut numbers = numbers.split('.').map(|number| number.parse().unwrap_or_default());
    std::array::from_fn(|_| numbers.next().unwrap_or_default())
}
