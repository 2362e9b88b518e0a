//! The totals of a run: what was found, and how much of the traffic that rests on.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Serialize;

use super::{
    cause::Verdict,
    level::Level,
    records::{Record, Revision},
    rule::Rule,
};
use crate::wire::{GapReason, Pid, Role};

#[derive(Clone, Copy, Default, Serialize)]
pub struct LevelCounts {
    pub confirmed: u64,
    pub suspected: u64,
    pub notice: u64,
}

impl LevelCounts {
    pub fn add(&mut self, level: Level) {
        match level {
            Level::Confirmed => self.confirmed += 1,
            Level::Suspected => self.suspected += 1,
            Level::Notice => self.notice += 1,
            Level::Withdrawn => {}
        }
    }

    pub fn remove(&mut self, level: Level) {
        match level {
            Level::Confirmed => self.confirmed -= 1,
            Level::Suspected => self.suspected -= 1,
            Level::Notice => self.notice -= 1,
            Level::Withdrawn => {}
        }
    }

    /// `Withdrawn` if all are zero.
    pub fn gravest(self) -> Level {
        let levels = [Level::Confirmed, Level::Suspected, Level::Notice];
        levels.into_iter().find(|&level| self.reach(level)).unwrap_or(Level::Withdrawn)
    }

    pub fn reach(self, level: Level) -> bool {
        self.confirmed > 0
            || (level <= Level::Suspected && self.suspected > 0)
            || (level <= Level::Notice && self.notice > 0)
    }
}

/// How many operations have each verdict.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Verdicts {
    pub right: u64,
    pub wrong: u64,
    pub not_judged: u64,
}

impl Verdicts {
    pub fn of(&mut self, verdict: Verdict) -> &mut u64 {
        match verdict {
            Verdict::Right => &mut self.right,
            Verdict::Wrong => &mut self.wrong,
            Verdict::NotJudged => &mut self.not_judged,
        }
    }
}

/// A descendant that still ran when `run` stopped observing.
#[derive(Clone, Serialize)]
pub struct Survivor {
    pub pid: Pid,
    pub program: CompactString,
}

#[derive(Clone, Default, Serialize)]
pub struct Summary {
    pub calls: u64,
    pub calls_with_context: u64,
    /// The calls that do work, and so are judged for stale context.
    pub operations: u64,
    #[serde(flatten)]
    pub verdicts: Verdicts,
    /// Of the application's, each counted once.
    pub spans: u64,
    /// What other hosts have told a gate, each counted once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join_records: Option<std::num::NonZeroU64>,
    /// Only spans were judged.
    #[serde(skip)]
    pub has_no_wire: bool,
    pub findings: LevelCounts,
    /// How many calls, spans and processes the suppressions took from each rule.
    pub suppressed: BTreeMap<Rule, u64>,
    pub rules_off: Vec<Rule>,
    pub lost_bytes: u64,
    pub unreadable_streams: u64,
    /// Times that the kernel reported a loss which it could not measure in bytes.
    pub lost_events: u64,
    /// How many gaps there were of each reason.
    pub gaps: BTreeMap<GapReason, u64>,
    /// How many of those a suppression excused, and how many of the lost bytes.
    pub excused_gaps: u64,
    #[serde(skip)]
    pub excused_bytes: u64,
    /// The tables that overflowed, and how many entries each gave up.
    pub evictions: BTreeMap<&'static str, u64>,
    /// The same for the tables that are meant to fill.
    #[serde(skip)]
    pub aged: BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_exit: Option<u8>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_running: Vec<Survivor>,
}

impl Summary {
    /// Whether a gap remains that no suppression excuses.
    pub fn has_gaps(&self) -> bool {
        self.gaps.values().sum::<u64>() > self.excused_gaps
    }

    /// Whether no call was seen, and nothing else that was seen says why.
    pub fn is_silent(&self) -> bool {
        let has_failed = self.command_exit.is_some_and(|code| code != 0);
        let is_explained = has_failed || self.has_gaps() || self.findings.reach(Level::Notice);
        self.calls == 0 && !self.has_no_wire && !is_explained
    }

    pub fn count(&mut self, record: &Record) {
        match record {
            Record::Call(call) => {
                self.calls += 1;
                if call.request.role == Role::Operation {
                    self.operations += 1;
                    *self.verdicts.of(call.judgement.verdict) += 1;
                }
                self.calls_with_context += u64::from(call.request.contexts().any(|it| it.parent.is_some()));
            }
            Record::Cause(revised) => {
                *self.verdicts.of(revised.before.verdict) -= 1;
                *self.verdicts.of(revised.call.judgement.verdict) += 1;
            }
            Record::Finding(finding) if finding.revision == Revision::Last => {
                self.findings.add(finding.level);
            }
            Record::Finding(_) => {}
            Record::Gap(gap) => {
                *self.gaps.entry(gap.reason).or_default() += 1;
                self.excused_gaps += u64::from(gap.excused);
                match gap.bytes {
                    _ if gap.reason.is_unreadable_stream() => self.unreadable_streams += 1,
                    Some(bytes) => {
                        self.lost_bytes += bytes;
                        self.excused_bytes += if gap.excused { bytes } else { 0 };
                    }
                    None => self.lost_events += 1,
                }
            }
        }
    }
}
