//! What the chart installs, and what that may do.

use std::fs;

use correlator_tests::{Certificates, Cluster, Program, Sdk, http_get, python};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{gate::free_port, spans::exporting};

pub fn values(mut more: Value) -> Value {
    more["image"] = json!({"repository": "registry.example/correlator"});
    more
}

/// The status that one of a container's probes gets, such as `readinessProbe`.
pub fn probe(spec: &Value, name: &str) -> u16 {
    let (container, mut ports) =
        (&spec["containers"][0], spec["containers"][0]["ports"].as_array().unwrap().iter());
    let request = &container[name]["httpGet"];
    let port = ports.find(|port| port["name"] == request["port"]).unwrap();
    http_get(&format!("127.0.0.1:{}", port["containerPort"]), request["path"].as_str().unwrap()).0
}

/// Whether the server would admit such a pod at this level of the Pod Security Standards.
fn is_admitted(cluster: &mut Cluster, level: &str, mut pod: Value) -> bool {
    let namespace =
        json!({"metadata": {"name": level, "labels": {"pod-security.kubernetes.io/enforce": level}}});
    cluster.order(&format!("POST /api/v1/namespaces {namespace}"));
    pod["metadata"]["name"] = "trial".into();
    let (status, answer) = cluster.order(&format!("POST /api/v1/namespaces/{level}/pods?dryRun=All {pod}"));
    assert!(status == 201 || answer.to_string().contains("violates PodSecurity"), "{answer}");
    status == 201
}

pub fn installs_with_the_least_rights(cluster: &mut Cluster) {
    for (wrong, words) in
        [(json!({}), "image.repository"), (values(json!({"pods": [{"label": "a"}]})), "label")]
    {
        let exit = cluster.install(&wrong);
        assert!(exit.has_code(1).stderr.contains(words), "{}", exit.stderr);
    }
    // The server's warnings, as of an unknown field, would be here.
    assert_eq!(cluster.install(&values(json!({}))).has_code(0).stderr, "");
    let config = cluster.ask("GET /api/v1/namespaces/observability/configmaps/correlator");
    assert_eq!(
        config["data"]["correlator.toml"],
        "[[targets.pods]]\nannotations = \"correlator/observe=true\"\n"
    );
    let pod = cluster.template("daemonsets/correlator");
    assert_eq!(pod["spec"]["hostPID"], true);
    assert_eq!(
        ["privileged", "baseline"].map(|level| is_admitted(cluster, level, pod.clone())),
        [true, false]
    );

    let token = cluster.token("correlator");
    let mut status = |request: &str| cluster.order(&format!("as {token} {request}")).0;
    assert_eq!(status("GET /api/v1/pods"), 200);
    for request in [
        "GET /api/v1/secrets",
        "GET /api/v1/namespaces/observability/secrets",
        "GET /api/v1/namespaces/observability/configmaps/correlator",
        "GET /api/v1/nodes",
        "GET /api/v1/namespaces/default/pods/a/log",
        "POST /api/v1/namespaces/default/pods {}",
        "DELETE /api/v1/namespaces/default/pods/a",
    ] {
        assert_eq!(status(request), 403, "{request}");
    }
}

pub fn runs_a_gate_that_asks_for_certificates(cluster: &mut Cluster) {
    let certificates = Certificates::make();
    let [certificate, key, authority] = ["server.pem", "server.key", "authority.pem"]
        .map(|name| fs::read_to_string(certificates.path().join(name)).unwrap());
    let files = json!({"tls.crt": certificate, "tls.key": key, "ca.crt": authority});
    let secret = json!({"metadata": {"name": "gate"}, "stringData": files});
    cluster.ask(&format!("POST /api/v1/namespaces/observability/secrets {secret}"));

    let backend = python(Sdk::New, "otlp/span_receiver.py 0").start();
    let (port, endpoint) = (free_port(), format!("http://127.0.0.1:{}", backend.read_line()));
    let options = values(json!({
        "gate": {"enabled": true, "port": port, "tlsSecret": "gate", "otlp": {"endpoint": endpoint}},
        "metrics": {"port": free_port()},
        "observer": {"sysAdmin": true},
    }));
    assert_eq!(cluster.install(&options).has_code(0).stderr, "");
    let service = cluster.ask("GET /api/v1/namespaces/observability/services/correlator-gate")["spec"].take();
    let [pod, observer] =
        ["deployments/correlator-gate", "daemonsets/correlator"].map(|it| cluster.template(it));
    let is_served = |pod: &Value| {
        service["selector"]
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| pod["metadata"]["labels"][key] == *value)
    };
    assert!(service["clusterIP"] == "None" && is_served(&pod) && !is_served(&observer), "{service}");
    assert!(is_admitted(cluster, "restricted", pod.clone()));

    let mut gate = cluster.container(&pod["spec"]).start();
    gate.wait_until_it_says("the gate listens on ");
    gate.wait_for("readiness", || (probe(&pod["spec"], "readinessProbe") == 200).then_some(()));
    let url = format!("https://127.0.0.1:{port}");
    let sender = exporting(python(Sdk::New, "sdk/cancelled_task.py cancelled"), &url, "grpc");
    certificates.for_exporter(sender).run().has_code(0);
    assert_ne!(backend.read_line(), backend.read_line());
    Program::new("openssl").args(&format!("s_client -connect 127.0.0.1:{port}")).run();
    gate.wait_until_it_says("peer sent no certificates");
    gate.signal(Signal::SIGTERM);
    gate.finish().has_code(0);
}
