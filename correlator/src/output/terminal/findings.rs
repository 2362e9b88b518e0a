//! Which findings are printed: each defect once at each level that it reaches, and never its repeats.

use crate::output::defects::{Defect, MAX_DEFECTS, News};
use correlator_engine::{
    record::{Finding, Fingerprint, Level},
    table::{Limit, Table},
};

/// When a notice is shown. Later traffic often withdraws one, so a run that will end waits for that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notices {
    AtOnce,
    AtTheEnd,
}

/// What has been printed of one defect.
#[derive(Clone, Default)]
struct Printed {
    /// The latest last.
    levels: Vec<Level>,
    /// Its count and its occurrences.
    size: (u64, u64),
}

pub struct Findings {
    notices: Notices,
    /// Nothing is printed before the end.
    is_deferred: bool,
    printed: Table<Fingerprint, Printed>,
}

impl Findings {
    pub fn new(notices: Notices) -> Self {
        Self { notices, is_deferred: false, printed: Table::new(Limit::cache(2 * MAX_DEFECTS)) }
    }

    /// Only a finding's final names say whether a baseline accepts it. A run that will end can wait for those.
    pub fn await_names(&mut self) {
        self.is_deferred = self.notices == Notices::AtTheEnd;
    }

    /// Whether this record is to be printed now.
    pub fn admit(&mut self, finding: &Finding, news: News) -> bool {
        if self.is_deferred {
            return false;
        }
        // Under another name it is still the defect that has been printed.
        let earlier = news.former.and_then(|former| self.printed.get(&former)).cloned();
        let printed =
            self.printed.touch_or_insert_with(finding.identity.fingerprint, || earlier.unwrap_or_default());
        let is_due = match finding.level {
            _ if finding.level != news.level || printed.levels.contains(&finding.level) => false,
            Level::Withdrawn => !printed.levels.is_empty(),
            _ => !(news.is_known || (self.notices == Notices::AtTheEnd && finding.rule.is_notice())),
        };
        if is_due {
            printed.levels.push(finding.level);
            printed.size = (finding.count, 1);
        }
        is_due
    }

    /// Whether it is to be printed at the end, since the last word on it was not this level.
    pub fn is_owed(&self, defect: &Defect) -> bool {
        let printed = self.printed.get(&defect.sample.identity.fingerprint);
        !defect.is_known && printed.and_then(|it| it.levels.last()) != Some(&defect.sample.level)
    }

    /// Whether it has grown since it was last printed or asked about, or has come back to an earlier level.
    pub fn has_grown(&mut self, defect: &Defect) -> bool {
        let printed =
            self.printed.get_mut(&defect.sample.identity.fingerprint).filter(|it| !it.levels.is_empty());
        let size = (defect.count, defect.occurrences);
        let Some(printed) = printed else { return false };
        let has_returned = printed.levels.last() != Some(&defect.sample.level);
        printed.levels.retain(|&level| level != defect.sample.level);
        printed.levels.push(defect.sample.level);
        std::mem::replace(&mut printed.size, size) < size || has_returned
    }
}
