use std::time::Duration;

use super::super::signal::{self, attribute};
use super::super::{Config, Protocol};
use super::{environment, resolve};

fn urls(config: anyhow::Result<Option<Config>>) -> [String; 2] {
    let config = config.unwrap().unwrap();
    [config.logs, config.traces].map(|to| to.map(|to| to.url.to_string()).unwrap_or_default())
}

#[test]
fn nothing_is_exported_unless_an_endpoint_is_named() {
    assert!(resolve(&[]).unwrap().is_none());
    assert!(resolve(&[("ENDPOINT", " "), ("PROTOCOL", "nonsense")]).unwrap().is_none());
    assert!(resolve(&[("METRICS_ENDPOINT", "http://c")]).unwrap().is_none());
    assert!(resolve(&[("ENDPOINT", "http://c"), ("OTEL_SDK_DISABLED", "True")]).unwrap().is_none());
}

#[test]
fn flags_win_over_every_variable() {
    let variables = [("OTEL_SDK_DISABLED", "true"), ("LOGS_ENDPOINT", "http://v"), ("LOGS_PROTOCOL", "grpc")];
    let config = Config::resolve(Some("http://flag"), Some(Protocol::HttpJson), environment(&variables));
    assert_eq!(urls(config), ["http://flag/v1/logs", "http://flag/v1/traces"]);
}

#[test]
fn only_the_general_endpoint_gets_a_path() {
    let config = resolve(&[("ENDPOINT", "http://c/base/?k=v"), ("TRACES_ENDPOINT", "http://t:1")]);
    assert_eq!(urls(config), ["http://c/base/v1/logs?k=v", "http://t:1/"]);
    assert_eq!(urls(resolve(&[("LOGS_ENDPOINT", "http://l/in")])), ["http://l/in", ""]);
}

#[test]
fn insecure_decides_only_for_a_grpc_endpoint_without_a_scheme() {
    for (endpoint, insecure, origin) in [
        ("c:4317", "", "https://c:4317"),
        ("c:4317", "true", "http://c:4317"),
        ("https://c", "true", "https://c"),
    ] {
        let [logs, _] =
            urls(resolve(&[("PROTOCOL", "grpc"), ("ENDPOINT", endpoint), ("INSECURE", insecure)]));
        assert_eq!(logs, format!("{origin}/opentelemetry.proto.collector.logs.v1.LogsService/Export"));
    }
}

#[test]
fn a_signals_own_variables_replace_the_general_ones() {
    let config = resolve(&[
        ("ENDPOINT", "http://c"),
        ("HEADERS", " Authorization = Basic%20YQ== ,,tenant=a%2Cb"),
        ("LOGS_HEADERS", ""),
        ("TRACES_HEADERS", "other=1"),
        ("TRACES_PROTOCOL", "http/json"),
        ("TRACES_TIMEOUT", "1500"),
        ("COMPRESSION", "gzip"),
        ("TRACES_COMPRESSION", "none"),
    ]);
    let config = config.unwrap().unwrap();
    let (logs, traces) = (config.logs.unwrap(), config.traces.unwrap());
    assert_eq!((logs.protocol, logs.timeout.as_millis(), logs.gzip), (Protocol::HttpProtobuf, 10_000, true));
    assert_eq!((traces.protocol, traces.timeout.as_millis(), traces.gzip), (Protocol::HttpJson, 1500, false));
    assert_eq!(logs.headers["authorization"], "Basic YQ==");
    assert_eq!(logs.headers["tenant"], "a,b");
    assert!(logs.headers.values().all(|value| value.is_sensitive()));
    assert_eq!(traces.headers.keys().collect::<Vec<_>>(), ["other"]);
}

#[test]
fn the_timeout_is_always_bounded() {
    for value in ["0", "18446744073709551615"] {
        let config = resolve(&[("ENDPOINT", "http://c"), ("TIMEOUT", value)]).unwrap().unwrap();
        assert_eq!(config.logs.unwrap().timeout, Duration::from_secs(300));
    }
}

#[test]
fn configured_resource_attributes_win_over_detected_ones() {
    let config = resolve(&[
        ("ENDPOINT", "http://c"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=loses,host.name=a%20b"),
        ("OTEL_SERVICE_NAME", "wins"),
    ]);
    let resource = signal::resource(vec![attribute("host.name", "h")], config.unwrap().unwrap().resource);
    assert_eq!(resource.attributes, [attribute("host.name", "a b"), attribute("service.name", "wins")]);
}

#[test]
fn an_error_is_one_line_that_names_the_variable_and_keeps_its_value_secret() {
    for (name, value, cause) in [
        ("ENDPOINT", "user:secret@c:4318", "no scheme"),
        ("ENDPOINT", "ftp://c?secret", "neither http nor https"),
        ("LOGS_ENDPOINT", "http://user:secret@c:port", "invalid port"),
        ("PROTOCOL", "secret", "http/protobuf, http/json, grpc"),
        ("HEADERS", "a=b,Bearer secret", "entry 2"),
        ("HEADERS", "Authorization: Basic secret==", "entry 1"),
        ("TRACES_HEADERS", "a=secret%0Ab", "entry 1"),
        ("HEADERS", &"a=secret,".repeat(1001), "too many"),
        ("TIMEOUT", "10s", "milliseconds"),
        ("COMPRESSION", "zstd", "gzip, none"),
        ("CERTIFICATE", "-----BEGIN\nsecret", "cannot read"),
        ("CERTIFICATE", "/dev/null", "no usable certificate"),
        ("CLIENT_KEY", "secret", "CLIENT_CERTIFICATE too"),
        ("CLIENT_CERTIFICATE", "secret", "CLIENT_KEY too"),
        ("OTEL_RESOURCE_ATTRIBUTES", "=secret", "entry 1"),
    ] {
        let error = format!("{:#}", resolve(&[("ENDPOINT", "https://c"), (name, value)]).err().unwrap());
        assert!(error.contains(&format!("{name}: ")) && error.contains(cause), "{error}");
        assert!(error.contains("; ") && !error.contains("secret") && !error.contains('\n'), "{error}");
    }
}
