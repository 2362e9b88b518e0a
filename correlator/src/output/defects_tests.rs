//! How findings are grouped, and which of their records a reader is shown.

use super::{
    defects::{Defects, MAX_DEFECTS},
    terminal::{Findings, Notices},
};
use correlator_engine::{
    record::{Finding, Fingerprint, Level, Level::*, Revision, Revision::*},
    scenario::{Ask, Scenario, context},
};

struct Reader {
    sample: Finding,
    defects: Defects,
    terminal: Findings,
    printed: Vec<String>,
}

impl Reader {
    fn new() -> Self {
        let scenario = Scenario::new();
        let tools = scenario.process("agent").stdio(&scenario.process("tools"));
        [Ask::initialize(), Ask::tool("add")].into_iter().for_each(|ask| tools.call(ask.meta(context(1, 1))));
        let sample = scenario.finish().findings().next().unwrap().clone();
        Self {
            sample,
            defects: Defects::default(),
            terminal: Findings::new(Notices::AtOnce),
            printed: Vec::new(),
        }
    }

    /// Returns whether it was the first at its level.
    fn give(&mut self, key: usize, service: &str, level: Level, revision: Revision) -> bool {
        let mut finding = Finding { key: key.to_string(), level, revision, ..self.sample.clone() };
        finding.identity.fingerprint = Fingerprint::of(finding.rule, Some(service), None);
        finding.identity.service = Some(service.into());
        let news = self.defects.record(&finding);
        if self.terminal.admit(&finding, news) {
            self.printed.push(format!("{} {service}", level.name()));
        }
        news.is_first
    }

    fn listed(&self) -> Vec<String> {
        let line = |it: super::defects::Defect| {
            format!("{} {} {}", it.sample.level.name(), it.sample.identity.service.unwrap(), it.occurrences)
        };
        self.defects.list().into_iter().map(line).collect()
    }
}

#[test]
fn many_occurrences_are_one_defect_and_the_gravest_and_largest_come_first() {
    let mut reader = Reader::new();
    reader.give(0, "rare", Suspected, First);
    let firsts = (1..=5000).filter(|&key| reader.give(key, "common", Suspected, First)).count();
    (1..=4000).for_each(|key| _ = reader.give(key, "common", Suspected, Last));
    reader.give(5001, "grave", Confirmed, First);
    assert_eq!(firsts, 1);
    assert_eq!(reader.printed, ["suspected rare", "suspected common", "confirmed grave"]);
    assert_eq!(reader.listed(), ["confirmed grave 1", "suspected common 5000", "suspected rare 1"]);
}

#[test]
fn a_defect_is_withdrawn_with_its_last_occurrence_and_flapping_prints_nothing_more() {
    let mut reader = Reader::new();
    [1, 2].into_iter().for_each(|key| _ = reader.give(key, "agent", Suspected, First));
    reader.give(1, "agent", Withdrawn, LevelChanged);
    assert_eq!(reader.printed, ["suspected agent"]);
    for key in 2..100 {
        reader.give(key, "agent", Withdrawn, LevelChanged);
        reader.give(key + 1, "agent", Suspected, First);
    }
    assert_eq!(reader.printed, ["suspected agent", "withdrawn agent"]);
    assert!(reader.terminal.is_owed(&reader.defects.list()[0]));
}

#[test]
fn a_new_name_makes_no_new_defect() {
    let mut reader = Reader::new();
    reader.give(1, "agent.py", Confirmed, First);
    reader.give(1, "desk", Confirmed, Update);
    reader.give(2, "desk", Confirmed, First);
    assert_eq!((reader.listed(), reader.defects.counts().confirmed), (vec!["confirmed desk 2".into()], 1));
    assert_eq!(reader.printed, ["confirmed agent.py"]);
    assert!(!reader.terminal.is_owed(&reader.defects.list()[0]));
}

#[test]
fn defects_beyond_the_limit_are_still_told_and_counted() {
    let mut reader = Reader::new();
    for key in 0..MAX_DEFECTS + 3 {
        assert!(reader.give(key, &format!("service{key}"), Confirmed, First));
        reader.give(key, &format!("service{key}"), Confirmed, Last);
    }
    assert_eq!((reader.listed().len(), reader.printed.len()), (MAX_DEFECTS, MAX_DEFECTS + 3));
    assert_eq!(
        (reader.defects.unlisted.confirmed, reader.defects.counts().confirmed),
        (3, MAX_DEFECTS as u64 + 3)
    );
}
