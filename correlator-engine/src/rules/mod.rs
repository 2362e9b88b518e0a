//! One file a rule. Each asks the model about a change, and keeps nothing but its own evidence.

mod bleed;
mod carrier_conflict;
mod catalogue;
mod charge;
mod context_dropped;
mod context_mutated;
mod findings;
mod ghost_call;
mod hop;
mod invalid_context;
mod no_context;
mod policy;
mod process_scoped_context;
mod reordered_fanout;
mod request_id_reused;
mod resume_without_child_id;
mod session_scoped_context;
mod spans;
mod suspects;
mod tainted_read;
mod task_scoped_context;
mod task_status_missing;
#[cfg(any(test, feature = "scenario"))]
#[cfg_attr(not(test), allow(unused, reason = "the binary's tests borrow only the plays"))]
pub mod tests;
mod tracestate_dropped;
mod tracestate_lost_on_respawn;
mod wording;
mod work_after_cancel;
mod write_after_cancel;

use std::{collections::BTreeMap, rc::Rc};

pub use catalogue::Text;
use charge::{Charge, Subject};
use findings::Findings;
pub use policy::{Policy, Suppression};
pub use spans::Marks;
#[cfg(any(test, feature = "scenario"))]
pub use spans::tests as span_tests;
pub use wording::DOUBT;
use wording::{Account, shown};

use crate::{
    model::{Call, Change, Judge, World},
    record::{self, Level, Record, Rule},
    table::Evictions,
    wire::{Gap, MemoryKind, Parent, Protocol},
};

/// How many subjects a rule keeps evidence about.
const MAX_EVIDENCE: usize = 16_384;

#[derive(Clone, Default)]
pub struct Options {
    /// Confirm the breaches of house rules that the standards allow.
    pub strict: bool,
    pub policy: Rc<Policy>,
    /// Beyond those that the decoder knows.
    pub memory_tools: Vec<(String, MemoryKind)>,
}

/// What a rule works with.
struct Case<'a> {
    world: &'a World,
    findings: &'a mut Findings,
    strict: bool,
}

impl Case<'_> {
    /// The level of something that is legal, and against the house rules.
    fn suspected_unless_strict(&self) -> Level {
        if self.strict { Level::Confirmed } else { Level::Suspected }
    }
}

pub struct Rules {
    options: Options,
    findings: Findings,
    taints: tainted_read::Taints,
    turns: task_scoped_context::Turns,
    bleed: bleed::Bleed,
    parents: session_scoped_context::Parents,
    respawns: tracestate_lost_on_respawn::Respawns,
    traced_pairs: no_context::TracedPairs,
    arrivals: reordered_fanout::Arrivals,
    spans: spans::SpanRules,
}

impl Rules {
    pub fn new(options: Options) -> Self {
        Self {
            findings: Findings::new(options.policy.clone()),
            options,
            taints: tainted_read::Taints::new(),
            turns: task_scoped_context::Turns::new(),
            bleed: bleed::Bleed::new(),
            parents: session_scoped_context::Parents::new(),
            respawns: tracestate_lost_on_respawn::Respawns::new(),
            traced_pairs: no_context::TracedPairs::new(),
            arrivals: reordered_fanout::Arrivals::new(),
            spans: spans::SpanRules::new(),
        }
    }

    pub fn records(&mut self) -> &mut Vec<Record> {
        &mut self.findings.records
    }

    pub fn gap(&mut self, gap: Gap) {
        let excused = gap.program.as_ref().is_some_and(|program| self.options.policy.excuses(program));
        self.findings.records.push(Record::Gap(Gap { excused, ..gap }));
    }

    pub fn marks(&self, world: &World, span: Parent) -> Option<Marks> {
        spans::marks(world, &self.findings, span)
    }

    pub fn finish(&mut self) {
        self.findings.finish();
    }

    pub fn suppressed(&self) -> &BTreeMap<Rule, u64> {
        &self.findings.censor.suppressed
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.findings.report(evictions);
        self.taints.report(evictions);
    }

    fn sent(&mut self, world: &World, call: &Call) {
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        // These have causes of their own, whatever else is wrong with the call.
        invalid_context::sent(case, call);
        request_id_reused::sent(case, call);

        let is_claimed = call.is_operation() && {
            self.bleed.note_idleness(case, call);
            write_after_cancel::sent(case, call, &mut self.taints)
                .or_else(|| work_after_cancel::sent(case, call))
                .or_else(|| ghost_call::sent(case, call))
                .or_else(|| self.turns.sent(case, call))
                .or_else(|| resume_without_child_id::sent(case, call))
                .or_else(|| {
                    let first = self.parents.first_with_parent(case, call);
                    (self.bleed.sent(case, call, first.is_some()))
                        .or_else(|| session_scoped_context::shares_parent(case, call, first?))
                })
                .is_some()
        };
        let is_claimed = is_claimed
            || call.carries_work()
                && (self.respawns.sent(case, call))
                    .or_else(|| tracestate_dropped::sent(case, call))
                    .or_else(|| context_mutated::sent(case, call))
                    .or_else(|| context_dropped::sent(case, call))
                    .is_some();
        if call.is_operation() {
            spans::repeated_opener::sent(case, call);
            task_status_missing::sent(case, call);
            self.traced_pairs.sent(case, call, is_claimed);
            if !is_claimed {
                carrier_conflict::sent(case, call);
            }
        }
    }
}

/// A rule has made a finding of a call, so later rules leave it alone.
struct Claimed;

impl Judge for Rules {
    fn judge(&mut self, world: &World, change: Change) {
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        match change {
            Change::Sent(call) if call.request.has_unknown_headers => {}
            Change::Sent(call) => self.sent(world, call),
            Change::Received(call) => {
                case.findings.censor.note_server(world, call);
                self.arrivals.received(case, call);
            }
            Change::Answered(call, reply) => drop(self.taints.answered(case, call, reply)),
            Change::Served(process, work) => {
                self.turns.served(case, process, work);
                self.bleed.served(case, process, work);
            }
            Change::Span(span) => self.spans.judge(case, span, &self.bleed),
            Change::Started(process) => drop(self.respawns.started(case, process)),
            Change::Reported(task, report, call) => work_after_cancel::reported(case, task, report, call),
        }
    }

    fn call_ended(&mut self, call: record::Call) {
        let suspicion = self.findings.of_call(call.key).map(Box::new);
        self.taints.forget_write(call.key);
        if call.protocol != Protocol::Http {
            self.findings.records.push(Record::Call(record::Call { suspicion, ..call }));
        }
    }
}
