//! What the engine made of a scenario.

use crate::record::{Call, Finding, Judgement, Level, Record, Revision, Summary};

pub struct Verdict {
    pub records: Vec<Record>,
    pub summary: Summary,
    pub recording: String,
}

impl Verdict {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.records
            .iter()
            .filter_map(|record| if let Record::Call(call) = record { Some(call) } else { None })
    }

    /// Of the calls, in the order of their sending.
    pub fn outcomes(&self) -> Vec<&'static str> {
        let mut calls: Vec<_> = self.calls().collect();
        calls.sort_by_key(|call| call.key);
        calls.iter().map(|call| call.outcome.name()).collect()
    }

    /// Each call that has been judged, by its last record, in the order of their sending.
    pub fn judged(&self) -> Vec<&Call> {
        let mut last = std::collections::BTreeMap::new();
        for record in &self.records {
            match record {
                Record::Call(call) => last.insert(call.key, call),
                Record::Cause(revised) => last.insert(revised.call.key, &revised.call),
                _ => None,
            };
        }
        last.into_values().filter(|call| call.request.role == crate::wire::Role::Operation).collect()
    }

    /// Each operation as its verdict, its link and the number of its cause's trace, such as `wrong model 2`.
    pub fn judgements(&self) -> Vec<String> {
        let tell = |Judgement { verdict, link, trace, .. }| {
            let trace = trace.map(|trace| format!(" {:x}", u128::from_be_bytes(trace.0))).unwrap_or_default();
            format!("{} {}{trace}", verdict.name(), link.map_or("-", |link| link.name()))
        };
        self.judged().iter().map(|call| tell(call.judgement)).collect()
    }

    /// Every level of every finding, and its last record, in the order in which a user gets them.
    pub fn revisions(&self) -> impl Iterator<Item = &Finding> {
        self.finding_records().filter(|it| !matches!(it.revision, Revision::Update | Revision::Placed))
    }

    pub fn finding_records(&self) -> impl Iterator<Item = &Finding> {
        self.records
            .iter()
            .filter_map(|record| if let Record::Finding(it) = record { Some(&**it) } else { None })
    }

    /// The findings that stand at the end, the gravest first.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.revisions().filter(|it| it.revision == Revision::Last && it.level != Level::Withdrawn)
    }

    /// Each finding as its level, rule and count, such as `confirmed ghost_call 2`.
    pub fn lines(&self) -> Vec<String> {
        self.findings().map(|it| format!("{} {} {}", it.level.name(), it.rule.name(), it.count)).collect()
    }

    /// The same, without the notices.
    pub fn faults(&self) -> Vec<String> {
        self.lines().into_iter().filter(|line| !line.starts_with("notice")).collect()
    }

    /// How many operations are quarantined in their last records.
    pub fn quarantined(&self) -> usize {
        self.judged()
            .iter()
            .filter(|call| call.suspicion.as_ref().is_some_and(|it| it.is_quarantined))
            .count()
    }

    /// Exactly these [lines](Self::lines), notices included.
    #[track_caller]
    pub fn expect(&self, lines: &[&str]) -> &Self {
        let messages: Vec<_> = self.findings().map(|finding| finding.message.words()).collect();
        assert_eq!(self.lines(), lines, "{messages:#?}");
        self
    }

    /// Calls were decoded, and nothing was found, not even for a while.
    #[track_caller]
    pub fn expect_quiet(&self) -> &Self {
        assert_ne!(self.summary.calls, 0, "no call was decoded");
        let alarms: Vec<_> =
            self.revisions().filter(|it| it.level >= Level::Suspected).map(|it| it.message.words()).collect();
        assert!(alarms.is_empty(), "{alarms:#?} {:?}", self.lines());
        self.expect(&[])
    }
}
