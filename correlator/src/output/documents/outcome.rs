//! What came of a run, as the documents tell it.

use crate::output::{
    defects::Defect,
    terminal::{diagnostic, printable},
    wording,
};
use correlator_engine::record::{Level, LevelCounts, Summary};

pub struct Outcome<'a> {
    pub summary: &'a Summary,
    pub defects: &'a [Defect],
    /// Of the defects, with those for which there was no room.
    pub counts: LevelCounts,
    /// The least level at which a new finding is a failure.
    pub fail_on: Level,
    /// Why the run proves nothing, or too little.
    pub doubt: Option<&'a str>,
}

impl Outcome<'_> {
    pub fn is_failure(&self, defect: &Defect) -> bool {
        !defect.is_known && defect.sample.level >= self.fail_on
    }

    /// How much the findings rest on.
    pub fn coverage(&self) -> String {
        let Summary { calls, spans, verdicts, lost_bytes, unreadable_streams, .. } = self.summary;
        format!(
            "Calls seen: {calls}. Spans checked: {spans}. Operations: {} right, {} wrong, {} not judged. \
             Bytes lost: {lost_bytes}. Unreadable streams: {unreadable_streams}.",
            verdicts.right, verdicts.wrong, verdicts.not_judged
        )
    }
}

/// As the terminal shows it, with no colours and with its totals. It holds no control character but line breaks.
pub fn details(defect: &Defect) -> String {
    let mut sample = defect.sample.clone();
    sample.tests.clone_from(&defect.tests);
    let text = anstream::adapter::strip_str(&diagnostic(&sample).to_string()).to_string();
    format!("{text}  = in all: {}\n", printable(&wording::extent(defect)))
}
