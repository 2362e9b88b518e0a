//! The Prometheus text format. Every label value is a name from our own source, or a name in plain letters.
//!
//! prometheus-client writes only OpenMetrics, whose counters `promtool check metrics` rejects as having no help.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::{counts::Counts, pairs::Pair, status::Status};
use crate::output::{export::Progress, listener::TlsCounts};
use correlator_engine::{
    record::{Level, Rule, Summary, Verdict},
    wire::{GapReason, Outcome},
};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub summary: Summary,
    pub counts: Counts,
    /// For each signal that is exported.
    pub exports: Vec<(&'static str, Progress)>,
    pub tls: Arc<TlsCounts>,
    pub json_dropped: u64,
    pub recording_dropped: u64,
    pub status: Status,
    pub unread: BTreeMap<(String, GapReason), u64>,
}

/// Labels, and a value.
type Series = Vec<(String, u64)>;
/// A name, its help, and its series. Those without `_total` are gauges.
type Family = (&'static str, &'static str, Series);

impl Snapshot {
    fn families(&self) -> Vec<Family> {
        [self.totals(), self.of_targets(), self.of_service()].into_iter().flatten().collect()
    }

    fn totals(&self) -> Vec<Family> {
        let Self { summary, counts, exports, tls, json_dropped, recording_dropped, unread, .. } = self;
        let single = |value| vec![(String::new(), value)];
        let by_signal = |figure: fn(&Progress) -> u64| {
            exports.iter().map(|(signal, progress)| (label("signal", signal), figure(progress))).collect()
        };
        let gaps = summary
            .gaps
            .iter()
            .map(|(reason, &count)| (format!("reason={}", serde_json::json!(reason)), count));
        let unread = unread.iter().map(|((program, reason), &count)| {
            (format!("{},reason={}", label("program", program), serde_json::json!(reason)), count)
        });
        let evictions = summary.evictions.iter().map(|(table, &count)| (label("table", table), count));
        let aged = summary.aged.iter().map(|(table, &count)| (label("table", table), count));
        let verdicts = Verdict::ALL.map(|it| (label("verdict", it.name()), *summary.verdicts.clone().of(it)));
        vec![
            ("build_info", "Always 1.", vec![(label("version", env!("CARGO_PKG_VERSION")), 1)]),
            ("calls_total", "MCP and A2A calls that have ended.", by_outcome(&counts.calls)),
            (
                "calls_with_context_total",
                "Calls with a well-formed trace context.",
                single(summary.calls_with_context),
            ),
            ("operations", "Operations since the start, by their present verdict.", verdicts.into()),
            (
                "suspect_calls_total",
                "Calls that were suspect when they ended, or proved wrong later.",
                by_rule(&counts.suspect_calls),
            ),
            ("sessions_total", "MCP sessions in which a call has ended.", single(counts.sessions)),
            ("spans_total", "Spans of the application's that were checked.", single(summary.spans)),
            (
                "join_records_total",
                "Join records that nodes have sent to the gate.",
                single(summary.join_records.map_or(0, Into::into)),
            ),
            (
                "gate_refused_clients_total",
                "Connections to the gate whose TLS handshake failed.",
                single(tls.refused_clients.load(Relaxed)),
            ),
            (
                "gate_certificates_stale",
                "1 while the gate cannot use what its certificates' files now hold.",
                single(tls.has_stale_certificates.load(Relaxed).into()),
            ),
            ("findings", "Findings since the start, by their present level.", by_level(&counts.current)),
            ("findings_raised_total", "Times that a finding came to a level.", by_level(&counts.reached)),
            (
                "suppressed_total",
                "Calls, spans and processes that a suppression matched.",
                by_rule(&summary.suppressed),
            ),
            ("lost_bytes_total", "Bytes lost from recognised streams.", single(summary.lost_bytes)),
            ("lost_events_total", "Losses that could not be measured in bytes.", single(summary.lost_events)),
            (
                "unreadable_streams_total",
                "Streams that could not be decoded.",
                single(summary.unreadable_streams),
            ),
            ("unread_processes", "Running processes with traffic that cannot be read.", unread.collect()),
            ("gaps_total", "Times that something could not be read.", gaps.collect()),
            ("evictions_total", "Entries that a full table gave up.", evictions.collect()),
            ("aged_total", "Entries about the past that made room for newer ones.", aged.collect()),
            ("export_sent_total", "Records that the OTLP collector took.", by_signal(|it| it.sent)),
            (
                "export_dropped_total",
                "Records that will never reach the collector.",
                by_signal(|it| it.dropped),
            ),
            (
                "export_failures_total",
                "OTLP requests that failed, each attempt counted.",
                by_signal(|it| it.failures),
            ),
            ("json_dropped_total", "Records that the JSON Lines lack.", single(*json_dropped)),
            ("recording_dropped_total", "Lines that the recording lacks.", single(*recording_dropped)),
        ]
    }

    fn of_targets(&self) -> Vec<Family> {
        let pairs = &self.counts.pairs;
        let by_pair = |series: fn(&Pair) -> Series| {
            let all = pairs.all().flat_map(|(target, server, pair)| {
                let names = [label("target", target), label("server", server)].join(",");
                series(pair).into_iter().map(move |(labels, value)| (format!("{names},{labels}"), value))
            });
            all.collect()
        };
        let calls = by_pair(|it| labelled(&it.calls, |outcome| label("outcome", outcome)));
        let suspect = by_pair(|it| labelled(&it.suspect_calls, |rule| label("rule", rule.name())));
        let raised = by_pair(|it| labelled(&it.reached, rule_and_level));
        let overflow = [("target", pairs.target_overflow), ("server", pairs.server_overflow)];
        let overflow = overflow.map(|(name, count)| (label("label", name), count));
        let cgroups = labelled(&self.status.watched_cgroups, |target| label("target", target));
        vec![
            ("target_calls_total", "Calls that have ended, by target and server.", calls),
            ("target_suspect_calls_total", "Suspect calls, by target and server.", suspect),
            (
                "target_findings_raised_total",
                "Times that a finding came to a level, by target and server.",
                raised,
            ),
            ("label_overflow_total", "Counts for whose target or server there was no room.", overflow.into()),
            ("watched_cgroups", "Cgroups that a target selects.", cgroups),
        ]
    }

    fn of_service(&self) -> Vec<Family> {
        let status = &self.status;
        let flag = |is_set: bool| (String::new(), u64::from(is_set));
        let reloads = [("applied", status.reloads), ("refused", status.refusals)];
        let reloads = reloads.map(|(result, count)| (label("result", result), count));
        let connected = status.kubernetes_connected.map(flag).into_iter().collect();
        vec![
            ("kubernetes_connected", "Whether the pods are being watched at the API server.", connected),
            ("config_reloads_total", "Times that the configuration was read again.", reloads.into()),
            ("config_refused", "Whether the last reload was refused.", vec![flag(status.is_refused)]),
            (
                "config_needs_restart",
                "Whether a changed key waits for a restart.",
                vec![flag(status.needs_restart)],
            ),
        ]
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, help, series) in self.families() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(f, "# HELP correlator_{name} {help}\n# TYPE correlator_{name} {kind}")?;
            for (labels, value) in series {
                let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
                writeln!(f, "correlator_{name}{labels} {value}")?;
            }
        }
        Ok(())
    }
}

/// No value has anything to escape.
fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{value}\"")
}

fn labelled<K>(counts: &BTreeMap<K, u64>, labels: fn(&K) -> String) -> Series {
    counts.iter().map(|(key, &count)| (labels(key), count)).collect()
}

fn rule_and_level((rule, level): &(Rule, Level)) -> String {
    [label("rule", rule.name()), label("level", level.name())].join(",")
}

/// Zeros are written, since `increase` cannot see the first value of a series.
fn with_zeros<K: Ord>(
    counts: &BTreeMap<K, u64>,
    keys: impl Iterator<Item = K>,
    labels: fn(&K) -> String,
) -> Series {
    keys.map(|key| (labels(&key), counts.get(&key).copied().unwrap_or_default())).collect()
}

fn by_rule(counts: &BTreeMap<Rule, u64>) -> Series {
    with_zeros(counts, Rule::ALL.iter().copied(), |rule| label("rule", rule.name()))
}

fn by_level(counts: &BTreeMap<(Rule, Level), u64>) -> Series {
    let levels = [Level::Confirmed, Level::Suspected, Level::Notice];
    let keys = Rule::ALL.iter().flat_map(|&rule| levels.map(|level| (rule, level)));
    with_zeros(counts, keys, rule_and_level)
}

fn by_outcome(counts: &BTreeMap<(&'static str, &'static str), u64>) -> Series {
    let outcomes = [Outcome::Ok, Outcome::Error, Outcome::Cancelled, Outcome::Unanswered];
    let keys = ["mcp", "a2a"].into_iter().flat_map(|protocol| outcomes.map(|it| (protocol, it.name())));
    with_zeros(counts, keys, |(protocol, outcome)| {
        [label("protocol", protocol), label("outcome", outcome)].join(",")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_metric_is_documented_and_the_alerts_and_the_dashboard_use_no_other() {
        let names: Vec<_> =
            Snapshot::default().families().iter().map(|it| format!("correlator_{}", it.0)).collect();
        let documentation = include_str!("../../../../docs/metrics.md");
        for name in &names {
            assert!(documentation.contains(&format!("`{name}`")), "{name}");
        }
        let words = concat!(
            include_str!("../../../../packaging/alerts.yml"),
            include_str!("../../../../packaging/grafana/correlator.json")
        )
        .split(|c: char| !c.is_alphanumeric() && c != '_');
        let used: Vec<_> = words.filter(|word| word.starts_with("correlator_")).collect();
        assert!(
            !used.is_empty() && used.iter().all(|word| names.iter().any(|name| name == word)),
            "{used:?}"
        );
    }
}
