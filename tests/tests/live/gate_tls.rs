//! Who may send to the gate, with the OpenTelemetry SDK's exporters and correlator's own.

use std::fs;
use std::net::TcpStream;

use correlator_tests::{Certificates, Process, Program, Sdk, correlator, http_get, python};
use nix::sys::signal::Signal;

use crate::spans::exporting;

struct Guarded {
    gate: Process,
    url: String,
    metrics: String,
    backend: Process,
}

impl Guarded {
    fn by(certificates: &Certificates) -> Self {
        let backend = python(Sdk::New, "otlp/span_receiver.py 0").start();
        let endpoint = format!("--otlp-endpoint http://127.0.0.1:{}", backend.read_line());
        let gate = correlator("gate --listen 0 --metrics-listen 0").args(&endpoint);
        let mut gate = certificates.guarding(gate).start();
        let metrics = gate.wait_until_it_says("metrics are at http://").replace("/metrics", "");
        let url = format!("https://{}", gate.wait_until_it_says("the gate listens on "));
        Self { gate, url, metrics, backend }
    }

    /// Whether the endpoint passes `doctor`'s check, which uses correlator's own exporter.
    fn takes(&self, protocol: &str, with_certificates: impl Fn(Program) -> Program) -> bool {
        let doctor = correlator(&format!("doctor --otlp-protocol {protocol}"));
        let exit =
            with_certificates(doctor.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", self.traces(protocol))).run();
        let line = exit.stdout.iter().find(|line| line.contains(&self.url));
        line.unwrap_or_else(|| panic!("{exit:?}")).trim_start().starts_with("ok")
    }

    fn traces(&self, protocol: &str) -> String {
        format!("{}{}", self.url, if protocol == "grpc" { "" } else { "/v1/traces" })
    }

    fn await_metric(&mut self, line: &str) {
        let metrics = self.metrics.clone();
        self.gate
            .wait_for(line, || http_get(&metrics, "/metrics").1.lines().find(|it| *it == line).map(drop));
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn only_the_authoritys_clients_are_served() {
    let (own, foreign) = (Certificates::make(), Certificates::make());
    let mut guarded = Guarded::by(&own);
    for protocol in ["http/protobuf", "grpc"] {
        let sender = exporting(python(Sdk::New, "sdk/cancelled_task.py cancelled"), &guarded.url, protocol);
        own.for_exporter(sender).run().has_code(0);
        let ids = [guarded.backend.read_line(), guarded.backend.read_line()];
        assert_ne!(ids[0], ids[1]);
        assert!(guarded.takes(protocol, |it| own.for_exporter(it)), "{protocol}");
    }
    drop(TcpStream::connect(guarded.url.trim_start_matches("https://")).unwrap());

    let trusting = |it: Program| it.env("OTEL_EXPORTER_OTLP_CERTIFICATE", own.path().join("authority.pem"));
    assert!(!guarded.takes("grpc", trusting));
    assert!(!guarded.takes("http/protobuf", |it| trusting(foreign.for_exporter(it))));
    guarded.url = guarded.url.replace("https", "http");
    assert!(!guarded.takes("http/protobuf", |it| it));
    guarded.await_metric("correlator_gate_refused_clients_total 3");
    guarded.gate.signal(Signal::SIGTERM);
    let exit = guarded.gate.finish();
    for words in ["peer sent no certificates", "clients refused: 3 (127.0.0.1: it does not speak TLS)"] {
        assert!(exit.has_code(0).stderr.contains(words), "{}", exit.stderr);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn both_ends_take_up_renewed_certificates_and_the_gate_outlasts_broken_ones() {
    let [of_gate, of_client, next] = [(); 3].map(|()| Certificates::make());
    let replace = |files: &[&str], of: &Certificates| {
        files.iter().for_each(|file| _ = fs::copy(next.path().join(file), of.path().join(file)).unwrap());
    };
    let mut guarded = Guarded::by(&of_gate);

    // Half-way through a renewal, the key is another certificate's.
    replace(&["server.key"], &of_gate);
    let is_stale = |_| {
        assert!(guarded.takes("grpc", |it| of_gate.for_exporter(it)));
        http_get(&guarded.metrics, "/metrics").1.contains("\ncorrelator_gate_certificates_stale 1")
    };
    assert!((0..200).any(is_stale));
    guarded.gate.wait_until_it_says("keeps its earlier certificates: --tls-key");

    // A second gate is the client, since it runs on while its files change.
    let client = correlator("gate --listen 0 --otlp-protocol grpc --otlp-endpoint").arg(&guarded.url);
    let mut client = of_client.for_exporter(client).start();
    let url = format!("http://{}", client.wait_until_it_says("the gate listens on "));
    replace(&["server.pem", "authority.pem"], &of_gate);
    replace(&["client.pem", "client.key", "authority.pem"], &of_client);
    guarded.url = url;
    client.wait_for("an export with the new certificates", || guarded.takes("grpc", |it| it).then_some(()));
    guarded.await_metric("correlator_gate_certificates_stale 0");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_gate_that_would_be_open_or_has_unusable_files_does_not_start() {
    let certificates = Certificates::make();
    let directory = certificates.path().display();
    let files = |certificate, key, authority| {
        format!(
            "gate --listen 0 --tls-cert {directory}/{certificate} --tls-key {directory}/{key} \
             --tls-client-ca {directory}/{authority}"
        )
    };
    // No host has this address, so nothing could be bound even if the refusal failed.
    for (command, reason) in [
        ("gate --listen 192.0.2.1:4317".into(), "would serve anyone who can reach 192.0.2.1:4317"),
        (files("absent.pem", "server.key", "authority.pem"), "--tls-cert: cannot read the file"),
        (files("server.key", "server.key", "authority.pem"), "server.key holds no usable certificate"),
        (files("server.pem", "server.pem", "authority.pem"), "server.pem holds no usable private key"),
        (files("server.pem", "client.key", "authority.pem"), "client.key does not match"),
        (files("server.pem", "server.key", "authority.key"), "authority.key holds no usable certificate"),
    ] {
        let exit = correlator(&command).args("--otlp-endpoint http://127.0.0.1:1").run();
        assert!(exit.has_code(2).stderr.contains(reason), "{}", exit.stderr);
    }
}
