//! One defect is one finding to a reader, however many sessions, tasks or processes show it. The engine has a finding
//! for each of those, and this groups them by their fingerprints.

use std::{cmp::Reverse, collections::BTreeMap};

use compact_str::CompactString;

use super::baseline::{Baseline, Entries};
use correlator_engine::record::{Finding, Fingerprint, Level, LevelCounts, Revision};

/// The findings of any further defects are still told one by one, and counted. A service makes room instead.
pub const MAX_DEFECTS: usize = 4096;
const MAX_TESTS: usize = 8;

#[derive(Clone)]
pub struct Defect {
    /// The earliest of its gravest findings, which speaks for all.
    pub sample: Finding,
    /// Of calls or spans.
    pub count: u64,
    pub occurrences: u64,
    pub tests: Vec<CompactString>,
    pub entries: Entries,
    /// The baseline accepts it.
    pub is_known: bool,
}

/// What one record of a finding means for its defect.
#[derive(Clone, Copy)]
pub struct News {
    /// The defect's level now.
    pub level: Level,
    /// The defect has not been so grave before.
    pub is_first: bool,
    /// The fingerprint that the finding had until now, if its service or its server has another name.
    pub former: Option<Fingerprint>,
    pub is_known: bool,
}

#[derive(Default)]
struct Group {
    standing: LevelCounts,
    gravest: Option<Level>,
    closed: Option<Defect>,
    /// The number of its latest record.
    latest: u64,
}

#[derive(Default)]
pub struct Defects {
    pub baseline: Option<Baseline>,
    groups: ahash::HashMap<Fingerprint, Group>,
    /// By key: the findings that may still change, which the engine bounds.
    open: ahash::HashMap<String, Finding>,
    /// The findings for whose defects there was no room.
    pub unlisted: LevelCounts,
    /// A new defect takes the place of the one that has been over for longest, which is then only counted.
    pub prefers_new: bool,
    records: u64,
}

impl Defects {
    pub fn record(&mut self, finding: &Finding) -> News {
        let (fingerprint, level) = (finding.identity.fingerprint, finding.level);
        let before = self.open.remove(&finding.key).map(|it| (it.identity.fingerprint, it.level));
        if let Some((former, level)) = before {
            self.groups.get_mut(&former).into_iter().for_each(|group| group.standing.remove(level));
        }
        let former = before.map(|(former, _)| former).filter(|&former| former != fingerprint);
        let is_known = self.baseline.as_ref().is_some_and(|baseline| baseline.accepts(&Entries::of(finding)));
        if !self.has_room_for(fingerprint) {
            if finding.revision == Revision::Last {
                self.unlisted.add(level);
            }
            return News { level, is_first: finding.revision == Revision::First, former, is_known };
        }
        let group = self.groups.entry(fingerprint).or_default();
        self.records += 1;
        group.latest = self.records;
        group.standing.add(level);
        let is_first = level != Level::Withdrawn && group.gravest < Some(level);
        group.gravest = group.gravest.max(Some(level));
        if finding.revision != Revision::Last {
            self.open.insert(finding.key.clone(), finding.clone());
        } else if level != Level::Withdrawn {
            add(&mut group.closed, finding);
        }
        News { level: group.standing.gravest(), is_first, former, is_known }
    }

    /// Those that stand, the gravest and then the largest first.
    pub fn list(&self) -> Vec<Defect> {
        let mut all: BTreeMap<_, _> = self.groups.iter().map(|(&key, it)| (key, it.closed.clone())).collect();
        for finding in self.open.values().filter(|finding| finding.level != Level::Withdrawn) {
            add(all.entry(finding.identity.fingerprint).or_default(), finding);
        }
        let with_baseline = |defect: Defect| Defect {
            is_known: self.baseline.as_ref().is_some_and(|it| it.accepts(&defect.entries)),
            ..defect
        };
        let mut defects: Vec<_> = all.into_values().flatten().map(with_baseline).collect();
        defects.sort_by_key(|it| {
            (Reverse(it.sample.level), Reverse((it.count, it.occurrences)), it.sample.time)
        });
        defects
    }

    pub fn counts(&self) -> LevelCounts {
        let mut counts = self.unlisted;
        self.groups.values().for_each(|group| counts.add(group.standing.gravest()));
        counts
    }

    fn has_room_for(&mut self, fingerprint: Fingerprint) -> bool {
        if self.groups.len() >= MAX_DEFECTS && !self.groups.contains_key(&fingerprint) {
            self.groups.retain(|_, group| group.standing.gravest() != Level::Withdrawn);
            if self.prefers_new && self.groups.len() >= MAX_DEFECTS {
                self.unlist_oldest();
            }
            return self.groups.len() < MAX_DEFECTS;
        }
        true
    }

    /// Some at a time, since the search is through all.
    fn unlist_oldest(&mut self) {
        let open: ahash::HashSet<_> =
            self.open.values().map(|finding| finding.identity.fingerprint).collect();
        let over = self.groups.iter().filter(|(fingerprint, _)| !open.contains(fingerprint));
        let mut over: Vec<_> = over.map(|(&fingerprint, group)| (group.latest, fingerprint)).collect();
        over.sort_unstable();
        for (_, fingerprint) in over.into_iter().take(MAX_DEFECTS / 64) {
            self.groups
                .remove(&fingerprint)
                .into_iter()
                .for_each(|it| self.unlisted.add(it.standing.gravest()));
        }
    }
}

fn add(defect: &mut Option<Defect>, finding: &Finding) {
    let sample = || Finding { all_calls: Vec::new(), ..finding.clone() };
    let defect = defect.get_or_insert_with(|| Defect {
        sample: sample(),
        count: 0,
        occurrences: 0,
        tests: Vec::new(),
        entries: Entries::default(),
        is_known: false,
    });
    if (finding.level, Reverse(finding.time)) > (defect.sample.level, Reverse(defect.sample.time)) {
        defect.sample = sample();
    }
    (defect.count, defect.occurrences) = (defect.count + finding.count, defect.occurrences + 1);
    defect.entries.add(finding);
    for test in &finding.tests {
        if defect.tests.len() < MAX_TESTS && !defect.tests.contains(test) {
            defect.tests.push(test.clone());
        }
    }
}
