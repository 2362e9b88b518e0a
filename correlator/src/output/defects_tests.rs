//! How findings are grouped, and which of their records a reader is shown.

use super::{
    defects::{Defects, MAX_DEFECTS},
    export::Priority,
    otlp::Leads,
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
fn a_defect_that_comes_back_is_in_the_next_update() {
    let mut reader = Reader::new();
    reader.give(1, "agent", Suspected, First);
    reader.give(1, "agent", Withdrawn, LevelChanged);
    reader.give(2, "agent", Suspected, First);
    let defect = &reader.defects.list()[0];
    assert_eq!([(); 2].map(|()| reader.terminal.has_grown(defect)), [true, false]);
}

#[test]
fn with_a_baseline_a_run_prints_a_finding_only_under_its_final_name() {
    for (notices, printed) in [(Notices::AtTheEnd, 0), (Notices::AtOnce, 1)] {
        let mut reader = Reader { terminal: Findings::new(notices), ..Reader::new() };
        reader.terminal.await_names();
        reader.give(1, "agent.py", Confirmed, First);
        reader.give(1, "desk", Confirmed, Last);
        let is_owed = reader.terminal.is_owed(&reader.defects.list()[0]);
        assert_eq!((reader.printed.len(), is_owed), (printed, printed == 0));
    }
}

#[test]
fn a_final_record_never_overtakes_an_earlier_one_of_its_finding() {
    use Priority::*;
    let (sample, mut leads) = (Reader::new().sample, Leads::default());
    for (key, records) in [
        &[(First, true, Urgent), (LevelChanged, true, Urgent), (Last, false, Urgent)][..],
        &[(First, true, Urgent), (Update, false, Low), (Last, false, Normal)],
        &[(First, false, Low), (LevelChanged, true, Urgent), (Last, false, Normal)],
        &[(First, false, Low), (Last, true, Normal)],
    ]
    .into_iter()
    .enumerate()
    {
        for &(revision, is_first, expected) in records {
            let finding = Finding { key: key.to_string(), revision, ..sample.clone() };
            assert_eq!(leads.priority(&finding, is_first), expected, "{key}");
        }
    }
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

#[test]
fn a_service_makes_room_for_new_defects_and_keeps_those_that_go_on() {
    let mut reader = Reader::new();
    reader.defects.prefers_new = true;
    reader.give(0, "lasting", Confirmed, First);
    for key in 1..MAX_DEFECTS + 3 {
        reader.give(key, &format!("service{key}"), Confirmed, Last);
    }
    let listed = reader.defects.list();
    let is_listed = |name: &str| listed.iter().any(|it| it.sample.identity.service.as_deref() == Some(name));
    let newest = format!("service{}", MAX_DEFECTS + 2);
    assert_eq!(["lasting", "service1", &newest].map(is_listed), [true, false, true]);
    assert_eq!(reader.defects.counts().confirmed, MAX_DEFECTS as u64 + 3);
}
