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
    printed: Table<Fingerprint, Printed>,
}

impl Findings {
    pub fn new(notices: Notices) -> Self {
        Self { notices, printed: Table::new(Limit::cache(2 * MAX_DEFECTS)) }
    }

    /// Whether this record is to be printed now.
    pub fn admit(&mut self, finding: &Finding, news: News) -> bool {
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

    /// Whether it has grown since it was last printed or asked about.
    pub fn has_grown(&mut self, defect: &Defect) -> bool {
        let printed =
            self.printed.get_mut(&defect.sample.identity.fingerprint).filter(|it| !it.levels.is_empty());
        let size = (defect.count, defect.occurrences);
        printed.is_some_and(|printed| std::mem::replace(&mut printed.size, size) < size)
    }
}
