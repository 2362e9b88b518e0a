//! The URL of an endpoint, from a flag or a variable.

use anyhow::Result;
use reqwest::Url;

use super::signal::SignalKind;
use super::variables::{Setting, Variables};

/// Of a gRPC endpoint that has none.
pub(super) fn implied_scheme(signal: SignalKind, variables: &Variables) -> &'static str {
    if variables.option(signal, "INSECURE").is_some_and(|it| it.is_true()) { "http" } else { "https" }
}

pub(super) fn parse_url(endpoint: &Setting, implied_scheme: Option<&str>) -> Result<Url> {
    let error = |cause: &str| endpoint.error(cause, "write it like http://localhost:4318");
    let text = match implied_scheme {
        _ if endpoint.value.contains("://") => endpoint.value.clone(),
        Some(scheme) => format!("{scheme}://{}", endpoint.value),
        None => return Err(error("the URL has no scheme")),
    };
    let url = Url::parse(&text).map_err(|cause| error(&format!("not a URL ({cause})")))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err(error("the scheme is neither http nor https")),
    }
}
