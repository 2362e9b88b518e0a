//! The running figures that the metrics and the status line show, beyond those of the summary.

use std::collections::BTreeMap;

use super::pairs::{Pair, Pairs};
use correlator_engine::{
    record::{Call, Finding, Level, Record, Revision, Rule},
    table::{Limit, Table},
    wire::{Protocol, SessionId},
};

/// A session that has been quiet for longer than this many others is counted again.
const MAX_SESSIONS: usize = 32_768;

#[derive(Clone, Default)]
pub struct Counts {
    /// By protocol and outcome.
    pub calls: BTreeMap<(&'static str, &'static str), u64>,
    pub suspect_calls: BTreeMap<Rule, u64>,
    pub sessions: u64,
    /// How often a finding has come to each level.
    pub reached: BTreeMap<(Rule, Level), u64>,
    /// How many findings are at each level now.
    pub current: BTreeMap<(Rule, Level), u64>,
    pub pairs: Pairs,
}

impl Counts {
    fn pair_of(&mut self, call: &Call) -> &mut Pair {
        let (target, server) = (call.target(), call.server_service.as_deref());
        self.pairs.of(target.as_deref().unwrap_or_default(), server.unwrap_or_default())
    }
}

pub struct Counter {
    pub counts: Counts,
    /// Of the findings that may still change, which the rules bound.
    levels: ahash::HashMap<String, Level>,
    sessions: Table<SessionId, ()>,
}

impl Counter {
    pub fn new() -> Self {
        let sessions = Table::new(Limit::cache(MAX_SESSIONS));
        Self { counts: Counts::default(), levels: Default::default(), sessions }
    }

    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Call(call) => {
                let protocol = if call.protocol == Protocol::A2a { "a2a" } else { "mcp" };
                *self.counts.calls.entry((protocol, call.outcome.name())).or_default() += 1;
                *self.counts.pair_of(call).calls.entry(call.outcome.name()).or_default() += 1;
                self.count_suspect(call);
                if let Some(session) = call.session {
                    self.sessions.touch_or_insert_with(session, || self.counts.sessions += 1);
                }
            }
            Record::Finding(finding) => self.revise(finding),
            Record::Cause(revised) if !revised.was_suspect => self.count_suspect(&revised.call),
            Record::Cause(_) | Record::Gap(_) => {}
        }
    }

    fn count_suspect(&mut self, call: &Call) {
        for &rule in call.suspicion.iter().flat_map(|suspicion| &suspicion.rules) {
            *self.counts.suspect_calls.entry(rule).or_default() += 1;
            *self.counts.pair_of(call).suspect_calls.entry(rule).or_default() += 1;
        }
    }

    fn revise(&mut self, finding: &Finding) {
        let &Finding { ref key, rule, level, revision, .. } = finding;
        let before = match revision {
            Revision::Last => self.levels.remove(key),
            Revision::First | Revision::LevelChanged | Revision::Update | Revision::Placed => {
                self.levels.insert(key.clone(), level)
            }
        };
        if before != Some(level) {
            if let Some(count) = before.and_then(|before| self.counts.current.get_mut(&(rule, before))) {
                *count -= 1;
            }
            *self.counts.current.entry((rule, level)).or_default() += 1;
            *self.counts.reached.entry((rule, level)).or_default() += 1;
            if level != Level::Withdrawn {
                let server = finding.identity.server().map_or("", |name| name.as_str());
                let names = finding.place.as_ref().map(|place| place.names.borrow());
                let target = names.as_ref().and_then(|names| names.target.as_deref()).unwrap_or_default();
                *self.counts.pairs.of(target, server).reached.entry((rule, level)).or_default() += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::{
        scenario::{Ask, Scenario, context},
        wire::PlaceNames,
    };

    #[test]
    fn calls_and_findings_count_for_their_own_target_and_server() {
        let scenario = Scenario::new();
        for (target, server, trace) in [("unit:faulty", "fares", 1), ("unit:sound", "seats", 3)] {
            let names = PlaceNames { target: Some(target.into()), ..PlaceNames::default() };
            let tools = scenario.process_in("agent", names).stdio(&scenario.process(server));
            tools.call(Ask::initialize().meta(context(if trace == 1 { 1 } else { 2 }, 1)));
            tools.call(Ask::tool("add").meta(context(trace, 1)));
        }
        let mut counter = Counter::new();
        scenario.finish().records.iter().for_each(|record| counter.record(record));
        let pairs = counter.counts.pairs.all().map(|(target, server, pair)| {
            (target, server, pair.calls["ok"], pair.suspect_calls.values().sum::<u64>(), pair.reached.len())
        });
        assert_eq!(
            Vec::from_iter(pairs),
            [("unit:faulty", "fares", 2, 1, 1), ("unit:sound", "seats", 2, 0, 0)]
        );
    }

    #[test]
    fn a_finding_stands_at_one_level_and_is_counted_at_each_that_it_reached() {
        let scenario = Scenario::new();
        let tools = scenario.process("agent").stdio(&scenario.process("tools"));
        [Ask::initialize(), Ask::tool("add")].into_iter().for_each(|ask| tools.call(ask.meta(context(1, 1))));
        let sample = scenario.finish().findings().next().unwrap().clone();
        let mut counter = Counter::new();
        for (level, revision) in [
            (Level::Suspected, Revision::First),
            (Level::Confirmed, Revision::LevelChanged),
            (Level::Confirmed, Revision::Last),
        ] {
            counter.record(&Record::Finding(Box::new(Finding { level, revision, ..sample.clone() })));
        }
        let levels = [Level::Suspected, Level::Confirmed];
        assert_eq!(levels.map(|level| counter.counts.current[&(sample.rule, level)]), [0, 1]);
        assert_eq!(levels.map(|level| counter.counts.reached[&(sample.rule, level)]), [1, 1]);
        assert!(counter.levels.is_empty());
    }
}
