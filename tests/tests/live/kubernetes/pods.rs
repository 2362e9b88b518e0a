//! The life of pods under the chart's observer.

use std::{collections::BTreeMap, env, fs};

use correlator_tests::{Cluster, Collector, Observer, Report, correlator, plain};
use serde_json::{Value, json};

use super::{
    chart::{probe, values},
    kubelet::{self, Driver, Kubelet, PODS, SECRET, create},
};
use crate::{gate::free_port, loss::order};

const NODE: &str = Cluster::NODE;
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/agents/deployments";
const BY_LABEL: &str = "pods:namespace=agent*,tier in (a,b)";

fn opted_in(name: &str) -> Value {
    json!({"name": name, "annotations": {"correlator/observe": "true", "note": SECRET}})
}

pub fn a_refusal_is_explained(cluster: &mut Cluster) {
    cluster.ask(r#"POST /api/v1/namespaces/observability/serviceaccounts {"metadata": {"name": "unbound"}}"#);
    for (token, words) in
        [(cluster.token("unbound"), "(403); bind a ClusterRole"), (SECRET.into(), "(401); check")]
    {
        let watch = correlator("watch --namespace agents --node").arg(NODE);
        let mut observer = Observer::watch(watch.env("KUBECONFIG", cluster.kubeconfig_with(&token)));
        observer.process.wait_until_it_says(words);
        assert!(!observer.interrupt_with_gaps().exit.stderr.contains(&token));
    }
}

struct Node<'a> {
    cluster: &'a mut Cluster,
    observer: Observer,
    kubelet: &'a Kubelet,
}

pub fn are_followed(cluster: &mut Cluster) {
    cluster.ask("controllers");
    cluster.ask(r#"POST /api/v1/namespaces {"metadata": {"name": "agents"}}"#);
    let (kubelet, collector) = (&Kubelet::start(), Collector::start("http/protobuf"));
    let early = kubelet.lay_out(&create(cluster, NODE, opted_in("early")), Driver::Cgroupfs);
    let mut running = early.obedient();

    let mut options = values(json!({
        "pods": [{"annotations": "correlator/observe=true"}, {"namespace": "agent*", "labels": "tier in (a, b)"},
            {"labels": "meshed", "container": "main"}],
        "config": "strict = false\n[limits]\nring_size = '4MiB'",
        "otlp": {"endpoint": collector.url},
        "metrics": {"port": free_port()},
        // For the JSON.
        "observer": {
            "volumes": [{"name": "out", "hostPath": {"path": env::temp_dir()}}],
            "volumeMounts": [{"name": "out", "mountPath": env::temp_dir()}],
        },
    }));
    cluster.install(&options).has_code(0);
    let spec = cluster.template("daemonsets/correlator")["spec"].take();
    let own = kubelet.node.create_child("observer");
    let mut observer = Observer::watch(own.containing(cluster.container(&spec)));
    observer.process.wait_for("readiness", || (probe(&spec, "readinessProbe") == 200).then_some(()));
    let mut node = Node { cluster, observer, kubelet };

    order(&mut running, "calls 1 0");
    node.start_pods();
    node.start_containers();
    node.change_a_label();
    node.roll_out();

    node.cluster.ask("stop");
    node.observer.process.wait_until_it_says("capture goes on");
    order(&mut running, "calls 1 0");
    node.observer.wait_for_records(r#""client_pod":"early""#, 2);
    assert_eq!(["livenessProbe", "readinessProbe"].map(|name| probe(&spec, name)), [200; 2]);
    node.cluster.ask("start");
    let late = create(node.cluster, NODE, opted_in("late"));
    node.await_news();
    kubelet.lay_out(&late, Driver::Systemd).run(plain("client.py pipe initialize call"));

    // The observer takes up an upgrade's selectors and suppressions, and so is not replaced.
    let template = node.cluster.template("daemonsets/correlator");
    options["pods"][0] = json!({"labels": "team=b"});
    options["suppress"] = json!([{"namespace": "agents", "workload": "joined"}]);
    node.cluster.install(&options).has_code(0);
    assert_eq!(node.cluster.template("daemonsets/correlator"), template);
    let joined = create(node.cluster, NODE, json!({"name": "joined", "labels": {"team": "b"}}));
    node.cluster.volumes(&spec).run().has_code(0);
    node.observer.process.wait_until_it_says("reloaded");
    node.await_news();
    kubelet.lay_out(&joined, Driver::Cgroupfs).run(plain("client.py pipe initialize carrier"));
    order(&mut running, "calls 1 0");

    running.finish().has_code(0);
    let report = node.observer.interrupt();
    check_records(&report);
    let lines = collector.finish_after_all(2, 2);
    check_export(&report, &lines);
    let everything = [report.json, report.exit.stderr, lines.concat()].concat();
    assert!(!everything.contains(SECRET) && !everything.contains("not permitted"), "{everything}");
}

impl Node<'_> {
    /// Changes come in order, so once a new pod is seen, the observer has all that were made before.
    fn await_news(&mut self) {
        let pod = create(self.cluster, NODE, json!({"generateName": "marker-", "labels": {"tier": "a"}}));
        let sandbox = self.kubelet.lay_out(&pod, Driver::Cgroupfs);
        let (mut marker, path) = (sandbox.obedient(), self.observer.json_path());
        self.observer.process.wait_for("a new pod's call", || {
            order(&mut marker, "calls 1 0");
            fs::read_to_string(&path).ok()?.find(&sandbox.name)
        });
        marker.finish().has_code(0);
    }

    fn start_pods(&mut self) {
        let hash = "5a".repeat(16);
        let mirror = json!({"kubernetes.io/config.mirror": hash, "kubernetes.io/config.hash": hash});
        let pods = [
            (NODE, opted_in("cgroupfs"), Driver::Cgroupfs),
            (NODE, opted_in("systemd"), Driver::Systemd),
            (
                NODE,
                json!({"name": "static", "labels": {"tier": "b"}, "annotations": mirror}),
                Driver::Systemd,
            ),
            (NODE, json!({"name": "unselected", "labels": {"tier": "c"}}), Driver::Cgroupfs),
            (
                NODE,
                json!({"name": "opted-out", "annotations": {"correlator/observe": "false"}}),
                Driver::Systemd,
            ),
            ("node-2", opted_in("elsewhere"), Driver::Systemd),
        ];
        let pods = pods.map(|(node, metadata, driver)| (create(self.cluster, node, metadata), driver));
        self.await_news();
        for (pod, driver) in pods {
            self.kubelet.lay_out(&pod, driver).run(plain("client.py pipe initialize call"));
        }
    }

    /// Only the one that the selector names is seen, and the kubelet never reports it.
    fn start_containers(&mut self) {
        for container in ["main", "proxy"] {
            let pod = create(self.cluster, NODE, json!({"name": container, "labels": {"meshed": "yes"}}));
            kubelet::write_bundle(self.cluster, &pod, container);
            let sandbox = self.kubelet.lay_out(&pod, Driver::Systemd);
            self.await_news();
            sandbox.run(plain("client.py pipe initialize call"));
        }
    }

    /// Of its 1, 2 and 4 calls, only the middle ones are made with the label.
    fn change_a_label(&mut self) {
        let pod = create(self.cluster, NODE, json!({"name": "fickle"}));
        let sandbox = self.kubelet.lay_out(&pod, Driver::Systemd);
        let mut process = sandbox.obedient();
        order(&mut process, "calls 1 0");
        for (tier, calls) in [(json!("a"), "calls 2 0"), (Value::Null, "calls 4 0")] {
            self.cluster
                .ask(&format!("PATCH {PODS}/fickle {}", json!({"metadata": {"labels": {"tier": tier}}})));
            self.await_news();
            order(&mut process, calls);
            self.observer.wait_for_records(r#""client_pod":"fickle""#, 2);
        }
        process.finish().has_code(0);
    }

    /// Each version's pod has the same fault, and calls its service by its own name.
    fn roll_out(&mut self) {
        let labels = json!({"app": "planner", "tier": "a", "version": "0"});
        let template = json!({"metadata": {"labels": labels}, "spec": kubelet::spec(NODE)});
        let spec = json!({"selector": {"matchLabels": {"app": "planner"}}, "template": template});
        self.cluster
            .ask(&format!("POST {DEPLOYMENTS} {}", json!({"metadata": {"name": "planner"}, "spec": spec})));
        for (version, driver) in [Driver::Cgroupfs, Driver::Systemd].into_iter().enumerate() {
            let change =
                json!({"spec": {"template": {"metadata": {"labels": {"version": version.to_string()}}}}});
            self.cluster.ask(&format!("PATCH {DEPLOYMENTS}/planner {change}"));
            let list = format!("GET {PODS}?labelSelector=version={version}");
            let pod = self.cluster.wait_for(&list, |list| list["items"].get(0).cloned());
            self.await_news();
            let sandbox = self.kubelet.lay_out(&pod, driver);
            sandbox.run(plain("client.py pipe initialize carrier").env("OTEL_SERVICE_NAME", &sandbox.name));
            self.observer.wait_for_records(&format!(r#""pod":"{}""#, sandbox.name), 1);
            sandbox.report(self.cluster);
            let named = r#""workload":"planner","container":"main""#;
            self.observer.wait_for_records(named, version + 1);
            self.cluster.ask(&format!("DELETE {PODS}/{}?gracePeriodSeconds=0", sandbox.name));
        }
    }
}

fn check_records(report: &Report) {
    let mut calls = BTreeMap::new();
    for call in &report.calls {
        *calls.entry(call["client_workload"].as_str().unwrap_or("nameless")).or_insert(0) += 1;
    }
    calls.remove("marker");
    let expected = [
        ("early", 2),
        ("cgroupfs", 2),
        ("systemd", 2),
        ("static", 2),
        ("main", 2),
        ("fickle", 2),
        ("planner", 4),
        ("late", 2),
        ("joined", 2),
    ];
    report.check("calls by workload", calls, expected.into());
    report.has_findings(&[("invalid_context", "confirmed", 1); 2]);
    let [old, new] = &report.findings[..] else { panic!("{}", report.json) };
    report.check("the fingerprint", &old["fingerprint"], &new["fingerprint"]);
    report.check("one pod", old["pod"] == new["pod"], false);
    for finding in [old, new] {
        let names =
            ["target", "namespace", "workload_kind", "workload", "container"].map(|key| &finding[key]);
        report.check("the names", json!(names), json!([BY_LABEL, "agents", "Deployment", "planner", "main"]));
        let place = format!("in pod agents/{}", finding["pod"].as_str().unwrap());
        report.check("the terminal names the first", report.exit.stderr.contains(&place), finding == old);
    }
}

fn check_export(report: &Report, lines: &[String]) {
    let records: Vec<_> =
        lines.split(|line| line.starts_with("LogRecord #") || line.starts_with("Span #")).collect();
    for finding in &report.findings {
        let attributes = [
            ("k8s.namespace.name", "agents"),
            ("k8s.pod.name", finding["pod"].as_str().unwrap()),
            ("k8s.pod.uid", finding["pod_uid"].as_str().unwrap()),
            ("k8s.deployment.name", "planner"),
            ("correlation.target", BY_LABEL),
        ];
        // A finding's record, and a call's span.
        for more in [("k8s.container.name", "main"), ("mcp.method.name", "tools/call")] {
            let wanted =
                attributes.iter().chain([&more]).map(|(key, value)| format!("-> {key}: Str({value})"));
            let has_all = |record: &&[String]| wanted.clone().all(|line| record.contains(&line));
            assert!(records.iter().any(has_all), "{more:?} of {finding} in {lines:#?}");
        }
    }
}
