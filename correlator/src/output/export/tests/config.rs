use std::time::Duration;

use super::super::signal::{self, attribute};
use super::super::{Config, Destination, Flags, Protocol, Settings};
use super::{resolve, settings};

fn urls(config: Option<Config>) -> [String; 2] {
    let config = config.unwrap();
    [config.logs, config.traces].map(|to| to.map(|to| to.route.url.to_string()).unwrap_or_default())
}

fn flag(endpoint: &str) -> Flags<'_> {
    Flags { endpoint: Some(endpoint), ..Flags::default() }
}

#[test]
fn nothing_is_exported_unless_an_endpoint_is_named() {
    assert!(resolve(&[]).is_none());
    assert!(resolve(&[("ENDPOINT", " "), ("PROTOCOL", "nonsense")]).is_none());
    assert!(resolve(&[("METRICS_ENDPOINT", "http://c")]).is_none());
    assert!(resolve(&[("ENDPOINT", "http://c"), ("OTEL_SDK_DISABLED", "True")]).is_none());
}

#[test]
fn flags_win_over_every_variable() {
    let variables = [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_LOGS_EXPORTER", "none"),
        ("LOGS_ENDPOINT", "http://v"),
        ("LOGS_PROTOCOL", "grpc"),
    ];
    let config =
        settings(Flags { protocol: Some(Protocol::HttpJson), ..flag("http://flag") }, &variables).export;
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
    let config = config.unwrap();
    let (logs, traces) = (config.logs.unwrap(), config.traces.unwrap());
    assert_eq!(
        (logs.route.protocol, logs.timeout.as_millis(), logs.gzip),
        (Protocol::HttpProtobuf, 10_000, true)
    );
    assert_eq!(
        (traces.route.protocol, traces.timeout.as_millis(), traces.gzip),
        (Protocol::HttpJson, 1500, false)
    );
    assert_eq!(logs.headers["authorization"], "Basic YQ==");
    assert_eq!(logs.headers["tenant"], "a,b");
    assert!(logs.headers.values().all(|value| value.is_sensitive()));
    assert_eq!(traces.headers.keys().collect::<Vec<_>>(), ["other"]);
}

#[test]
fn the_timeout_is_always_bounded() {
    for value in ["0", "18446744073709551615"] {
        let config = resolve(&[("ENDPOINT", "http://c"), ("TIMEOUT", value)]).unwrap();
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
    let resource = signal::resource(vec![attribute("host.name", "h")], config.unwrap().resource);
    assert_eq!(resource.attributes, [attribute("host.name", "a b"), attribute("service.name", "wins")]);
}

#[test]
fn in_a_pod_the_resource_names_the_node() {
    let variables = [("ENDPOINT", "http://c"), ("NODE_NAME", "n"), ("KUBERNETES_SERVICE_HOST", "k")];
    assert_eq!(resolve(&variables).unwrap().resource, [attribute("k8s.node.name", "n")]);
    assert_eq!(resolve(&variables[..2]).unwrap().resource, []);
}

#[test]
fn a_value_that_cannot_be_used_gives_one_warning_that_names_its_variable_and_keeps_it_secret() {
    for (name, value, cause) in [
        ("ENDPOINT", "unix:///secret", "neither http nor https"),
        ("ENDPOINT", "ftp://c?secret", "neither http nor https"),
        ("LOGS_ENDPOINT", "http://user:secret@c:port", "invalid port"),
        ("PROTOCOL", "secret", "http/protobuf, http/json, grpc"),
        ("HEADERS", "a=b,Bearer secret", "entry 2"),
        ("HEADERS", "Authorization: Basic secret==", "entry 1"),
        ("TRACES_HEADERS", "a=secret%0Ab", "entry 1"),
        ("HEADERS", &"a=secret,".repeat(1001), "too many"),
        ("TIMEOUT", "10s", "milliseconds"),
        ("TIMEOUT", "-1", "milliseconds"),
        ("TIMEOUT", "NaN", "milliseconds"),
        ("TIMEOUT", "300", "seconds or milliseconds"),
        ("CORRELATOR_OTLP_HEADERS", "key=secret", "only for --otlp-endpoint"),
        ("COMPRESSION", "zstd", "gzip, none"),
        ("CERTIFICATE", "-----BEGIN\nsecret", "cannot read"),
        ("CERTIFICATE", "/dev/null", "no usable certificate"),
        ("CLIENT_KEY", "secret", "CLIENT_CERTIFICATE too"),
        ("CLIENT_CERTIFICATE", "secret", "CLIENT_KEY too"),
        ("OTEL_RESOURCE_ATTRIBUTES", "=secret", "entry 1"),
    ] {
        let Settings { export, warnings, .. } =
            settings(Flags::default(), &[("ENDPOINT", "https://c"), (name, value)]);
        let [error] = &warnings[..] else { panic!("{name}: {warnings:?}") };
        assert_eq!(export.is_some(), name != "ENDPOINT", "{name}");
        assert!(error.contains(&format!("{name}: ")) && error.contains(cause), "{error}");
        assert!(error.contains("; ") && !error.contains("secret") && !error.contains('\n'), "{error}");
    }
}

#[test]
fn a_flag_that_cannot_be_used_is_an_error() {
    let error = Settings::resolve(flag("user:secret@c:4318"), |_| None).err().unwrap().to_string();
    assert!(
        error.starts_with("--otlp-endpoint: the URL has no scheme;") && !error.contains("secret"),
        "{error}"
    );
}

#[test]
fn a_bad_entry_costs_no_other() {
    let config = resolve(&[
        ("ENDPOINT", "http://c"),
        ("HEADERS", "a=1,b,c=3"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=a,b"),
    ])
    .unwrap();
    assert_eq!(config.logs.unwrap().headers.keys().collect::<Vec<_>>(), ["a", "c"]);
    assert_eq!(config.resource, [attribute("team", "a")]);
}

#[test]
fn a_small_timeout_is_in_seconds() {
    for (value, milliseconds) in
        [("2.5", 2500), ("10", 10_000), ("60", 60_000), ("120", 10_000), ("1000", 1000)]
    {
        let config = resolve(&[("ENDPOINT", "http://c"), ("TIMEOUT", value)]).unwrap();
        assert_eq!(config.logs.unwrap().timeout.as_millis(), milliseconds, "{value}");
    }
}

#[test]
fn an_exporter_of_none_switches_its_signal_off_but_not_the_gate() {
    let [endpoint, logs, traces] =
        [("ENDPOINT", "http://c"), ("OTEL_LOGS_EXPORTER", "none"), ("OTEL_TRACES_EXPORTER", "NONE")];
    assert_eq!(urls(resolve(&[endpoint, logs])), ["", "http://c/v1/traces"]);
    assert_eq!(urls(resolve(&[endpoint, traces])), ["http://c/v1/logs", ""]);
    let both = settings(Flags { gate: "0".parse().ok(), ..Flags::default() }, &[endpoint, logs, traces]);
    assert!(both.export.is_none() && both.backends.is_some());
}

#[test]
fn grpc_is_a_guess_unless_it_was_named_for_this_endpoint() {
    use Protocol::*;
    let (grpc, json) = (("PROTOCOL", "grpc"), ("PROTOCOL", "http/json"));
    let guess = (Grpc, Some(HttpProtobuf));
    for (flags, variables, expected) in [
        (Flags::default(), &[("ENDPOINT", "http://c"), grpc][..], (Grpc, None)),
        (Flags::default(), &[("ENDPOINT", "http://c:4317")], guess),
        (Flags::default(), &[("ENDPOINT", "c:9000")], guess),
        (flag("http://b:9000"), &[grpc], guess),
        (flag("http://b:4317"), &[("PROTOCOL", "http/protobuf")], guess),
        (flag("http://b:4318"), &[grpc], (HttpProtobuf, None)),
        (flag("http://b"), &[json], (HttpJson, None)),
        (flag("http://b"), &[("ENDPOINT", "http://c"), json], (HttpProtobuf, None)),
        (Flags { protocol: Some(Grpc), ..flag("http://b:4318") }, &[json], (Grpc, None)),
    ] {
        let logs = settings(flags, variables).export.unwrap().logs.unwrap();
        assert_eq!((logs.route.protocol, logs.fallback.map(|it| it.protocol)), expected, "{variables:?}");
    }
}

#[test]
fn a_key_goes_only_to_the_backend_that_it_was_set_for() {
    let key = ("HEADERS", "key=agent");
    for (variables, expected) in [
        (&[key][..], ["agent"; 3]),
        (&[key, ("ENDPOINT", "https://B:443/base")], ["agent"; 3]),
        (&[key, ("ENDPOINT", "b:443")], ["agent"; 3]),
        (&[key, ("ENDPOINT", "http://localhost:4319")], ["agent"; 3]),
        (&[key, ("ENDPOINT", "https://other")], [""; 3]),
        (&[key, ("ENDPOINT", "https://b:4318")], [""; 3]),
        (&[key, ("ENDPOINT", "http://b:443")], [""; 3]),
        (&[key, ("ENDPOINT", "http://localhost:4318")], [""; 3]),
        (&[key, ("ENDPOINT", "unix:///socket")], [""; 3]),
        (&[("LOGS_HEADERS", "key=logs"), ("TRACES_ENDPOINT", "https://other")], [""; 3]),
        (&[key, ("METRICS_ENDPOINT", "https://other")], [""; 3]),
        (
            &[
                key,
                ("ENDPOINT", "https://b"),
                ("LOGS_ENDPOINT", "https://other"),
                ("LOGS_HEADERS", "key=logs"),
            ],
            ["agent", "", "agent"],
        ),
        (
            &[
                key,
                ("ENDPOINT", "https://other"),
                ("TRACES_ENDPOINT", "https://b"),
                ("TRACES_HEADERS", "key=spans"),
            ],
            ["spans", "", ""],
        ),
        (&[key, ("ENDPOINT", "https://other"), ("CORRELATOR_OTLP_HEADERS", "key=own")], ["own"; 3]),
    ] {
        let settings = settings(Flags { gate: "4319".parse().ok(), ..flag("https://b") }, variables);
        let (export, backends) = (settings.export.unwrap(), settings.backends.unwrap());
        let key_of = |to: Option<Destination>| {
            to.unwrap().headers.get("key").map_or(String::new(), |it| it.to_str().unwrap().into())
        };
        assert_eq!(backends.0.map(key_of), expected, "{variables:?}");
        assert_eq!([export.traces, export.logs].map(key_of), expected[..2], "{variables:?}");
        assert_eq!(settings.warnings.len(), usize::from(expected.contains(&"")), "{variables:?}");
    }
}
