//! Judges each call that a cancel may concern: when it is sent, and again whenever more is known.

use super::{
    cancel_story::subject_of,
    case::Case,
    tainted_read::Taints,
    violation::{Claim, Violation},
    work_after_cancel, write_after_cancel,
};
use crate::{
    model::{Call, Chain, Errand},
    record::{Level, Rule},
    table::Attached,
    wire::TaskState,
};

#[derive(Default)]
pub struct LateCalls {
    calls: Attached<Call, Judged>,
    /// The gravest thing that a delegated errand, or one below it, has been found to do. The rest is the same fault.
    errands: Attached<Errand, Deed>,
}

#[derive(Clone, Copy, Default)]
struct Judged {
    claim: Option<Claim>,
    /// What it has waited for has had its time to come.
    is_settled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Deed {
    Work,
    Write,
}

impl LateCalls {
    /// For a call that is being sent.
    #[inline]
    pub fn check<'a>(
        &mut self,
        case: &mut Case<'a>,
        call: &'a Call,
        taints: &mut Taints,
    ) -> Option<Violation<'a>> {
        if !case.world.errands.may_be_late(call) {
            return None;
        }
        let violation = self.judge(case, call, false);
        if violation.as_ref().is_none_or(|it| it.level < Level::Confirmed) {
            case.findings.note_unsettled(call);
        }
        if call.request.writes_memory() {
            taints.note_write(case.world, call, violation.as_ref());
        }
        violation
    }

    pub fn revise<'a>(&mut self, case: &mut Case<'a>, call: &'a Call, is_settled: bool, taints: &mut Taints) {
        let before = self.calls.get(call.handle).copied().unwrap_or_default();
        let violation = self.judge(case, call, is_settled || before.is_settled);
        if violation.as_ref().map(Violation::claim) != before.claim {
            let is_write = call.request.writes_memory();
            if is_write {
                taints.note_write(case.world, call, violation.as_ref());
            }
            case.findings.replace(case.world, call, before.claim, violation);
            if is_write {
                taints.revise_reads(case, call);
            }
        }
    }

    pub fn check_abandoned<'a>(&mut self, case: &Case<'a>, errand: &'a Errand) -> Option<Violation<'a>> {
        let violation = work_after_cancel::check_abandoned(case, errand)
            .filter(|_| self.errands.get(errand.handle).is_none())?;
        self.errands.insert(errand.handle, Deed::Work);
        Some(violation)
    }

    fn judge<'a>(&mut self, case: &mut Case<'a>, call: &'a Call, is_settled: bool) -> Option<Violation<'a>> {
        let is_tagged = call.request.task_status == Some(TaskState::Cancelled);
        let violation = case.world.chain_to(call).filter(|_| !is_tagged).and_then(|chain| {
            let (violation, deed) = match call.request.writes_memory() {
                true => (write_after_cancel::check(case, call, &chain, is_settled)?, Deed::Write),
                false => (work_after_cancel::check(case, call, &chain, is_settled)?, Deed::Work),
            };
            self.note_deed(case, &chain, deed).then_some(violation)
        });
        self.calls
            .insert(call.handle, Judged { claim: violation.as_ref().map(Violation::claim), is_settled });
        violation
    }

    /// Returns whether it is worth telling.
    fn note_deed(&mut self, case: &mut Case, chain: &Chain, deed: Deed) -> bool {
        if chain.below.last().is_some_and(|last| self.errands.get(last.handle) > Some(&deed)) {
            return false;
        }
        for errand in &chain.below {
            if self.errands.get(errand.handle) < Some(&deed) {
                self.errands.insert(errand.handle, deed);
                let work = (Rule::WorkAfterCancel, subject_of(errand));
                if deed == Deed::Write && case.findings.level(work.0, work.1) == Some(Level::Suspected) {
                    case.findings.withdraw(work.0, work.1);
                }
            }
        }
        true
    }
}
