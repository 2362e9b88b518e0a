//! Which headers a backend gets. A key goes only to the backend that it was set for.

use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use super::endpoint::{implied_scheme, parse_url};
use super::flags::Flags;
use super::signal::SignalKind;
use super::variables::{Setting, Variables};

/// For `--otlp-endpoint` alone. The command of `run` does not inherit it.
pub(crate) const OWN_HEADERS: &str = "CORRELATOR_OTLP_HEADERS";
/// Far below the number at which `HeaderMap` panics.
const MOST_HEADERS: usize = 1000;

pub(super) fn headers(backend: &Url, signal: SignalKind, flags: Flags, variables: &Variables) -> HeaderMap {
    if let Some(own) = variables.get(OWN_HEADERS) {
        if flags.endpoint.is_some() {
            return parse(&own, variables);
        }
        variables.warn(format!("ignoring {OWN_HEADERS}: it is only for --otlp-endpoint; give that too"));
    }
    let Some(setting) = variables.option(signal, "HEADERS") else { return HeaderMap::new() };
    let uses_them =
        |&other: &SignalKind| variables.option(other, "HEADERS").is_some_and(|it| it.name == setting.name);
    let users: Vec<_> = SignalKind::ALL.into_iter().filter(uses_them).collect();
    // What the agent sends to our gate goes on to this backend.
    let is_gate = |url: Url| flags.gate.is_some_and(|gate| gate.is_named_by(&url));
    if is_agents_backend(backend, &users, variables) || endpoints(&users, variables).flatten().any(is_gate) {
        return parse(&setting, variables);
    }
    variables.warn(format!(
        "{} is not sent to --otlp-endpoint, since the variables name another backend; put any headers that it \
         needs in {OWN_HEADERS}",
        setting.name
    ));
    HeaderMap::new()
}

/// Whether the variables send one of these signals to this backend, or name none at all.
pub(super) fn is_agents_backend(backend: &Url, signals: &[SignalKind], variables: &Variables) -> bool {
    endpoints(&SignalKind::ALL, variables).next().is_none()
        || endpoints(signals, variables).flatten().any(|url| origin(&url) == origin(backend))
}

/// `None` for one that is no URL to us, and may still be one to the agent.
fn endpoints(signals: &[SignalKind], variables: &Variables) -> impl Iterator<Item = Option<Url>> {
    signals.iter().filter_map(|&signal| {
        Some(parse_url(&variables.option(signal, "ENDPOINT")?, Some(implied_scheme(signal, variables))).ok())
    })
}

fn origin(url: &Url) -> (&str, Option<&str>, Option<u16>) {
    let host = url.host_str().map(|host| if host == "127.0.0.1" { "localhost" } else { host });
    (url.scheme(), host, url.port_or_known_default())
}

fn parse(setting: &Setting, variables: &Variables) -> HeaderMap {
    let pairs = setting.pairs(|name, value| {
        let mut value = HeaderValue::from_bytes(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    });
    if pairs.len() > MOST_HEADERS {
        variables.warn(format!("ignoring {}: too many headers; give at most {MOST_HEADERS}", setting.name));
        return HeaderMap::new();
    }
    pairs.into_iter().filter_map(|pair| variables.usable(pair)).collect()
}
