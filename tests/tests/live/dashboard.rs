//! The Grafana dashboard's queries, run by a Prometheus that scrapes a `watch`.

use std::fs;

use correlator_tests::{Cgroup, Collector, Prometheus, http_get, in_checkout, plain, promtool};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::files::Directory;
use crate::loss::order;
use crate::metrics::address_of;

/// This run has no cause for these, so their queries need only be valid.
const ABSENT: [&str; 3] =
    ["correlator_gaps_total", "correlator_evictions_total", "correlator_kubernetes_connected"];

/// Each query as Grafana would send it, with the labels that its legend or its variable needs.
fn queries() -> Vec<(String, Vec<String>)> {
    let text = fs::read_to_string(in_checkout("packaging/grafana/correlator.json")).unwrap();
    let text = text.replace("$instance", ".*").replace("$target", ".*").replace("$__rate_interval", "1m");
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let of_panels =
        list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"])).map(|it| {
            let legend = it["legendFormat"].as_str().unwrap_or_default().split("{{").skip(1);
            (
                it["expr"].as_str().unwrap().into(),
                legend.map(|it| it.split("}}").next().unwrap().into()).collect(),
            )
        });
    let of_variables = list(&dashboard["templating"]["list"]).into_iter().filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?.strip_suffix(')')?;
        arguments.rsplit_once(", ").map(|(series, label)| (series.into(), vec![label.into()]))
    });
    let queries: Vec<_> = of_panels.chain(of_variables).collect();
    assert_eq!(queries.len(), text.matches("\"expr\"").count() + text.matches("label_values(").count());
    queries
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn every_query_of_the_dashboard_has_its_data() {
    let (directory, group) = (Directory::new(), Cgroup::create("dashboard"));
    let collector = Collector::start("http/protobuf");
    fs::write(directory.path("config"), "[[suppress]]\ntool = '*[2J*'").unwrap();
    let watch = directory.service("watch --config config --strict --metrics-listen 0 --otlp-endpoint");
    let mut watch = watch.arg(&collector.url).arg("--cgroup").arg(group.path()).start();
    let address = address_of(&mut watch);
    let mut prometheus = Prometheus::scraping(&address);
    watch.wait_until_it_says("watching");
    let mut agent = group.containing(plain("obedient.py")).start();
    assert_eq!(agent.read_line(), "ready");
    for words in ["settle", "initialize", "calls 3 0", "stale", "hostile"] {
        order(&mut agent, words);
    }

    let calls = prometheus.wait_for(r#"correlator_target_calls_total{outcome="ok"} == 6"#);
    assert_eq!(calls[0]["server"], "plain", "{calls:?}");
    assert!(calls[0]["target"].as_str().is_some_and(|it| it.starts_with("cgroup:")), "{calls:?}");
    for (query, labels) in queries() {
        if ABSENT.iter().any(|name| query.contains(name)) {
            assert!(prometheus.ask(&query).is_some(), "{query}");
        } else {
            let series = prometheus.wait_for(&query);
            assert!(labels.iter().all(|label| series[0][label].is_string()), "{query}: {series:?}");
        }
    }
    let mut lint = promtool("check metrics");
    lint.write_line(http_get(&address, "/metrics").1.trim_end());
    lint.finish().has_code(0);
    agent.finish().has_code(0);
    watch.signal(Signal::SIGTERM);
    watch.finish().has_code(0);
}
