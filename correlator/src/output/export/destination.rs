//! Where one signal goes, and how.

use std::time::Duration;

use anyhow::Result;
use http::HeaderMap;
use reqwest::Url;

use super::credentials;
use super::endpoint::{implied_scheme, parse_url};
use super::flags::{Flags, Protocol};
use super::signal::SignalKind;
use super::tls::Tls;
use super::variables::{Setting, Variables};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout also bounds the wait at exit, so the standard's "0 is no limit" means this much.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);
const GRPC_PORT: u16 = 4317;
const HTTP_PORT: u16 = 4318;

pub(super) struct Destination {
    pub signal: SignalKind,
    pub route: Route,
    /// HTTP, where gRPC is only a guess.
    pub fallback: Option<Route>,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub gzip: bool,
    /// `None` for an `http://` endpoint.
    pub tls: Option<Tls>,
}

pub(super) struct Route {
    pub protocol: Protocol,
    pub url: Url,
}

impl Destination {
    pub fn resolve(signal: SignalKind, flags: Flags, variables: &Variables) -> Result<Option<Self>> {
        let option = |name| variables.option(signal, name);
        let flag = flags.endpoint.map(|flag| Setting::new("--otlp-endpoint", flag));
        let Some(endpoint) = flag.or_else(|| option("ENDPOINT")) else { return Ok(None) };
        let named_protocol = || variables.usable(protocol(&option("PROTOCOL")?));
        let named_protocol = flags.protocol.or_else(named_protocol);
        // Only gRPC's endpoints come without a scheme, and it is the default of Python's distribution.
        let may_be_grpc = named_protocol.map_or(flags.endpoint.is_none(), |it| it == Protocol::Grpc);
        let url = match parse_url(&endpoint, may_be_grpc.then(|| implied_scheme(signal, variables))) {
            Err(error) if flags.endpoint.is_some() => return Err(error),
            url => variables.usable(url),
        };
        let Some(url) = url else { return Ok(None) };

        // With the flag, the variables may describe the agent's own backend, or its way to our gate.
        let is_certain = flags.protocol.is_some() || (named_protocol.is_some() && flags.endpoint.is_none());
        let is_agents =
            flags.endpoint.is_none() || credentials::is_agents_backend(&url, &[signal], variables);
        let protocol = match named_protocol {
            Some(protocol) if is_certain => protocol,
            _ if url.port() == Some(GRPC_PORT) || !endpoint.value.contains("://") => Protocol::Grpc,
            Some(Protocol::Grpc) if url.port() != Some(HTTP_PORT) => Protocol::Grpc,
            Some(Protocol::HttpJson) if is_agents => Protocol::HttpJson,
            _ => Protocol::HttpProtobuf,
        };
        let is_base = flags.endpoint.is_some() || variables.specific(signal, "ENDPOINT").is_none();
        let route = |protocol| Route::new(protocol, url.clone(), signal, is_base);
        let compression = |setting: Setting| setting.one_of(&[("gzip", true), ("none", false)]);
        Ok(Some(Self {
            signal,
            route: route(protocol),
            fallback: (protocol == Protocol::Grpc && !is_certain).then(|| route(Protocol::HttpProtobuf)),
            headers: credentials::headers(&url, signal, flags, variables),
            timeout: option("TIMEOUT")
                .and_then(|it| variables.usable(timeout(it)))
                .unwrap_or(DEFAULT_TIMEOUT),
            gzip: option("COMPRESSION").and_then(|it| variables.usable(compression(it))).unwrap_or(false),
            tls: (url.scheme() == "https").then(|| Tls::load(signal, variables, is_agents)),
        }))
    }
}

impl Route {
    fn new(protocol: Protocol, mut url: Url, signal: SignalKind, is_base: bool) -> Self {
        if protocol == Protocol::Grpc {
            url.set_path(signal.grpc_path());
            url.set_query(None);
        } else if is_base {
            url.set_path(&format!("{}{}", url.path().trim_end_matches('/'), signal.http_path()));
        }
        Self { protocol, url }
    }
}

fn protocol(setting: &Setting) -> Result<Protocol> {
    setting.one_of(&[
        ("http/protobuf", Protocol::HttpProtobuf),
        ("http/json", Protocol::HttpJson),
        ("grpc", Protocol::Grpc),
    ])
}

/// The specification has milliseconds, and Python's SDK reads the same variable as seconds.
fn timeout(setting: Setting) -> Result<Duration> {
    let remedy = "give up to 60 seconds, or at least 1000 milliseconds";
    match setting.value.parse::<f64>() {
        Ok(0.0) => Ok(LONGEST_TIMEOUT),
        Ok(seconds @ 0.001..=60.0) => Ok(Duration::from_secs_f64(seconds)),
        Ok(milliseconds @ 1000.0..) => Ok(Duration::from_millis(milliseconds as u64).min(LONGEST_TIMEOUT)),
        Ok(60.0..) => Err(setting.error("it could be seconds or milliseconds", remedy)),
        _ => Err(setting.error("not a length of time", remedy)),
    }
}
