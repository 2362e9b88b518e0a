//! Hands each change in the world to the rules that ask about it.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    case::Case,
    findings::Findings,
    policy::Policy,
    precedence::{self, Notes},
    request_id_reused,
    spans::marks::{Marks, marks},
    work_after_cancel,
};
use crate::{
    model::{Call, Change, Judge, World},
    record::{self, Record, Rule},
    table::Ledger,
    wire::{Gap, MemoryKind, Parent},
};

#[derive(Clone, Default)]
pub struct Options {
    /// Confirm the breaches of house rules that the standards allow.
    pub strict: bool,
    pub policy: Rc<Policy>,
    /// Beyond those that the decoder knows.
    pub memory_tools: Vec<(String, MemoryKind)>,
}

pub struct Rules {
    options: Options,
    findings: Findings,
    notes: Notes,
}

impl Rules {
    pub fn new(options: Options, ledger: &mut Ledger) -> Self {
        Self { findings: Findings::new(options.policy.clone(), ledger), notes: Notes::new(ledger), options }
    }

    pub fn records(&mut self) -> &mut Vec<Record> {
        &mut self.findings.records
    }

    pub fn gap(&mut self, gap: Gap) {
        let excused = gap.program.as_ref().is_some_and(|program| self.options.policy.excuses(program));
        self.findings.records.push(Record::Gap(Gap { excused, ..gap }));
    }

    pub fn marks(&self, world: &World, span: Parent) -> Option<Marks> {
        marks(world, &self.findings, span)
    }

    pub fn finish(&mut self) {
        self.findings.finish();
    }

    pub fn suppressed(&self) -> &BTreeMap<Rule, u64> {
        &self.findings.policy.suppressed
    }
}

impl Judge for Rules {
    #[inline]
    fn judge(&mut self, world: &World, change: Change) {
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        let notes = &mut self.notes;
        let violation = match change {
            // What it seems to lack proves nothing.
            Change::Sent(call) if call.request.has_unknown_headers => None,
            Change::Sent(call) => return precedence::judge_call(notes, case, call),
            Change::Span(span) => return precedence::judge_span(notes, case, span),
            Change::Received(call) => {
                case.findings.policy.note_server(world, call);
                notes.arrivals.check(call)
            }
            Change::Answered(call, reply) => {
                request_id_reused::answered(case, call);
                notes.taints.check(case, call, reply)
            }
            Change::Served(process, work) => {
                notes.turns.served(case, process, work);
                notes.bleed.served(case, process, work);
                notes.drops.served(case, process, work)
            }
            Change::Started(process) => notes.respawns.check_start(case, process),
            Change::Reported(task, report, call) => work_after_cancel::check_report(case, task, report, call),
        };
        if let Some(violation) = violation {
            case.findings.report(world, violation);
        }
    }

    #[inline]
    fn call_ended(&mut self, call: &Call, mut record: record::Call) {
        record.suspicion = self.findings.of_call(call).map(Box::new);
        self.findings.records.push(Record::Call(record));
    }
}
