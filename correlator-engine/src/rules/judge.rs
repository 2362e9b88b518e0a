//! Hands each change in the world to the rules that ask about it.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    case::Case,
    caused::Caused,
    context_id_changed,
    findings::Findings,
    join::{Joiner, Teller},
    policy::Policy,
    precedence::{self, Notes},
    request_id_reused,
    spans::marks::{Marks, marks},
    work_after_cancel,
};
use crate::{
    model::{Call, Change, Judge, World},
    record::{Record, Rule},
    table::Ledger,
    wire::{Gap, JoinRecord, MemoryKind, Parent, SpanId, Time},
};

#[derive(Clone, Default)]
pub struct Options {
    /// Confirm the breaches of house rules that the standards allow.
    pub strict: bool,
    pub policy: Rc<Policy>,
    /// Beyond those that the decoder knows.
    pub memory_tools: Vec<(String, MemoryKind)>,
    /// A finding's last record lists all its calls.
    pub lists_calls: bool,
}

pub struct Rules {
    options: Options,
    findings: Findings,
    notes: Notes,
    caused: Caused,
    teller: Option<Teller>,
    pub joiner: Joiner,
}

impl Rules {
    pub fn new(options: Options, ledger: &mut Ledger) -> Self {
        let findings = Findings::new(options.policy.clone(), options.lists_calls, ledger);
        Self {
            findings,
            notes: Notes::new(ledger),
            caused: Caused::new(ledger),
            teller: None,
            joiner: Joiner::new(ledger),
            options,
        }
    }

    pub fn start_telling(&mut self, ledger: &mut Ledger) {
        self.teller = Some(Teller::new(ledger));
    }

    pub fn join_records(&mut self) -> impl Iterator<Item = JoinRecord> {
        self.teller.iter_mut().flat_map(|teller| teller.records.drain(..))
    }

    pub fn join(&mut self, world: &World, id: SpanId, record: JoinRecord, now: Time) {
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        self.joiner.take(case, id, record, now);
    }

    /// For both halves of the join, which wait by themselves. Every step up to `now` has been judged.
    pub fn advance(&mut self, world: &World, now: Time, is_last: bool) {
        self.teller.iter_mut().for_each(|teller| teller.advance(world, now, is_last));
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        self.joiner.advance(case, if is_last { Time::END } else { now });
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

    pub fn set_policy(&mut self, policy: Rc<Policy>) {
        self.findings.set_policy(policy.clone());
        self.options.policy = policy;
    }

    pub fn update_findings(&mut self) {
        self.findings.update(true);
    }

    pub fn follow_places(&mut self) {
        self.findings.follow_places();
    }

    pub fn finish(&mut self) {
        self.findings.finish();
    }

    pub fn suppressed(&self) -> &BTreeMap<Rule, u64> {
        &self.findings.policy.suppressed
    }

    /// A finding that changes its level changes the verdicts on the calls that have ended.
    #[inline]
    fn revise_changed(&mut self, world: &World) {
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        while let Some(call) = case.findings.changed.pop_front() {
            if let Some(call) = world.calls.get(call).filter(|call| call.outcome.is_some()) {
                self.caused.revise(case, call);
            }
        }
    }
}

impl Judge for Rules {
    #[inline]
    fn judge(&mut self, world: &World, change: Change) {
        self.findings.follow_names(world);
        if let Some(teller) = &mut self.teller {
            teller.note(world, change);
        }
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        let notes = &mut self.notes;
        let violation = match change {
            // What it seems to lack proves nothing.
            Change::Sent(call) if call.request.has_unknown_headers => None,
            Change::Sent(call) => {
                precedence::judge_call(notes, case, call);
                None
            }
            Change::Span(span) => {
                precedence::judge_span(notes, case, span);
                None
            }
            Change::Caused(call) => {
                self.caused.revise(case, call);
                None
            }
            Change::Received(call) => {
                case.findings.policy.note_server(world, call);
                notes.arrivals.check(call)
            }
            Change::Answered(call, reply) => {
                request_id_reused::answered(case, call);
                notes.taints.answered(case, call, reply);
                None
            }
            Change::Late { call, is_settled } => {
                notes.late.revise(case, call, is_settled, &mut notes.taints);
                None
            }
            Change::Abandoned(errand) => notes.late.check_abandoned(case, errand),
            Change::Refused(call) => notes.refused.check(case, call),
            Change::Readmitted(session) => {
                notes.refused.readmit(case, session);
                None
            }
            Change::Served(process, work) => {
                notes.turns.served(case, process, work);
                notes.bleed.served(case, process, work);
                notes.drops.served(case, process, work)
            }
            Change::Started(process) => notes.respawns.check_start(case, process),
            Change::Reported(task, report, call) => {
                if let Some(violation) = context_id_changed::check(case, task, report, call) {
                    case.findings.report(world, violation);
                }
                work_after_cancel::check_report(case, task, report, call)
            }
            Change::Finished(time) => {
                notes.orphans.finish(case, time);
                None
            }
        };
        if let Some(violation) = violation {
            case.findings.report(world, violation);
        }
        self.revise_changed(world);
    }

    #[inline]
    fn call_ended(&mut self, world: &World, call: &Call) {
        let case = &mut Case { world, findings: &mut self.findings, strict: self.options.strict };
        let record = self.caused.first_record(case, call);
        self.findings.records.push(Record::Call(record));
        self.revise_changed(world);
    }
}
