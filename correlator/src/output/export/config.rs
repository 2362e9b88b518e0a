//! Where each signal goes and how, from the flags and the standard `OTEL_*` variables.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::trace::v1::Span;
use reqwest::Url;

use super::signal::{Named, SERVICE_NAME, attribute};
use super::tls::Tls;
use super::variables::{Setting, Variables};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout also bounds the wait at exit, so the standard's "0 is no limit" means this much.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);
/// Far below the number at which `HeaderMap` panics.
const MOST_HEADERS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Protocol {
    #[value(name = "http/protobuf")]
    HttpProtobuf,
    #[value(name = "http/json")]
    HttpJson,
    Grpc,
}

/// Holds credentials, so there is no `Debug`.
pub(crate) struct Config {
    pub(super) logs: Option<Destination>,
    pub(super) traces: Option<Destination>,
    /// Of two attributes with one key, the later wins.
    pub(super) resource: Vec<KeyValue>,
}

pub(super) struct Destination {
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub gzip: bool,
    /// `None` for an `http://` endpoint.
    pub tls: Option<Tls>,
}

impl Config {
    /// Flags win over variables, a signal's own included.
    ///
    /// Gives `None` when no endpoint is named, for there is no default one, and when
    /// `OTEL_SDK_DISABLED` is true and the endpoint flag is absent.
    pub(crate) fn resolve(
        endpoint_flag: Option<&str>,
        protocol_flag: Option<Protocol>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Option<Self>> {
        let variables = Variables(&variable);
        let disabled = variables.get("OTEL_SDK_DISABLED").is_some_and(is_true);
        if disabled && endpoint_flag.is_none() {
            return Ok(None);
        }
        let logs = destination::<LogRecord>(endpoint_flag, protocol_flag, &variables)?;
        let traces = destination::<Span>(endpoint_flag, protocol_flag, &variables)?;
        if logs.is_none() && traces.is_none() {
            return Ok(None);
        }
        Ok(Some(Self { logs, traces, resource: resource(&variables)? }))
    }
}

pub(super) fn destination<S: Named>(
    endpoint_flag: Option<&str>,
    protocol_flag: Option<Protocol>,
    variables: &Variables,
) -> anyhow::Result<Option<Destination>> {
    let option = |name| variables.option::<S>(name);
    let (endpoint, is_base) = if let Some(flag) = endpoint_flag {
        (Setting::new("--otlp-endpoint", flag), true)
    } else if let Some(specific) = variables.specific::<S>("ENDPOINT") {
        (specific, false)
    } else if let Some(general) = variables.general("ENDPOINT") {
        (general, true)
    } else {
        return Ok(None);
    };
    let protocol = match (protocol_flag, option("PROTOCOL")) {
        (Some(flag), _) => flag,
        (None, Some(setting)) => setting.one_of(&[
            ("http/protobuf", Protocol::HttpProtobuf),
            ("http/json", Protocol::HttpJson),
            ("grpc", Protocol::Grpc),
        ])?,
        (None, None) => Protocol::HttpProtobuf,
    };

    let url = if protocol == Protocol::Grpc {
        let insecure = option("INSECURE").is_some_and(is_true);
        let mut url = url(&endpoint, Some(if insecure { "http" } else { "https" }))?;
        url.set_path(S::GRPC_PATH);
        url.set_query(None);
        url
    } else {
        let mut url = url(&endpoint, None)?;
        if is_base {
            url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), S::HTTP_PATH));
        }
        url
    };
    Ok(Some(Destination {
        protocol,
        headers: option("HEADERS").map(headers).transpose()?.unwrap_or_default(),
        timeout: option("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), timeout)?,
        gzip: option("COMPRESSION").map_or(Ok(false), |it| it.one_of(&[("gzip", true), ("none", false)]))?,
        tls: (url.scheme() == "https").then(|| Tls::load::<S>(variables)).transpose()?,
        url,
    }))
}

/// The standard reads every other value as false.
fn is_true(setting: Setting) -> bool {
    setting.value.eq_ignore_ascii_case("true")
}

fn url(endpoint: &Setting, implied_scheme: Option<&str>) -> anyhow::Result<Url> {
    let port = if implied_scheme.is_some() { 4317 } else { 4318 };
    let error = |cause: &str| endpoint.error(cause, format_args!("write it like http://localhost:{port}"));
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

fn headers(setting: Setting) -> anyhow::Result<HeaderMap> {
    let pairs = setting.pairs(|name, value| {
        let mut value = HeaderValue::from_bytes(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    })?;
    if pairs.len() > MOST_HEADERS {
        return Err(setting.error("too many headers", format_args!("give at most {MOST_HEADERS}")));
    }
    Ok(pairs.into_iter().collect())
}

fn timeout(setting: Setting) -> anyhow::Result<Duration> {
    match setting.value.parse() {
        Ok(0) => Ok(LONGEST_TIMEOUT),
        Ok(milliseconds) => Ok(Duration::from_millis(milliseconds).min(LONGEST_TIMEOUT)),
        Err(_) => Err(setting.error("not a whole number", "give milliseconds, such as 10000")),
    }
}

fn resource(variables: &Variables) -> anyhow::Result<Vec<KeyValue>> {
    let mut attributes = match variables.get("OTEL_RESOURCE_ATTRIBUTES") {
        Some(setting) => setting.pairs(|key, value| Some(attribute(key, str::from_utf8(value).ok()?)))?,
        None => Vec::new(),
    };
    attributes.extend(variables.get("OTEL_SERVICE_NAME").map(|name| attribute(SERVICE_NAME, &name.value)));
    Ok(attributes)
}
