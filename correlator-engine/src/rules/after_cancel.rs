//! Judges each call that a cancel may concern: when it is sent, and again whenever more is known.

use super::{
    case::Case,
    tainted_read::Taints,
    violation::{Claim, Violation},
    work_after_cancel, write_after_cancel,
};
use crate::{model::Call, table::Attached, wire::TaskState};

#[derive(Default)]
pub struct LateCalls(Attached<Call, Judged>);

#[derive(Clone, Copy, Default)]
struct Judged {
    claim: Option<Claim>,
    /// What it has waited for has had its time to come.
    is_settled: bool,
}

impl LateCalls {
    #[inline]
    pub fn check<'a>(
        &mut self,
        case: &Case<'a>,
        call: &'a Call,
        taints: &mut Taints,
    ) -> Option<Violation<'a>> {
        if !case.world.errands.may_be_late(call) {
            return None;
        }
        let violation = check(case, call, false);
        self.0.insert(
            call.handle,
            Judged { claim: violation.as_ref().map(Violation::claim), is_settled: false },
        );
        if call.request.writes_memory() {
            taints.note_write(case.world, call, violation.as_ref());
        }
        violation
    }

    pub fn revise<'a>(&mut self, case: &mut Case<'a>, call: &'a Call, is_settled: bool, taints: &mut Taints) {
        let before = self.0.get(call.handle).copied().unwrap_or_default();
        let is_settled = is_settled || before.is_settled;
        let violation = check(case, call, is_settled);
        let claim = violation.as_ref().map(Violation::claim);
        self.0.insert(call.handle, Judged { claim, is_settled });
        if claim != before.claim {
            if call.request.writes_memory() {
                taints.note_write(case.world, call, violation.as_ref());
            }
            case.findings.replace(case.world, call, before.claim, violation);
            taints.revise_reads(case, call);
        }
    }
}

fn check<'a>(case: &Case<'a>, call: &'a Call, is_settled: bool) -> Option<Violation<'a>> {
    let chain =
        case.world.chain_to(call).filter(|_| call.request.task_status != Some(TaskState::Cancelled))?;
    match call.request.writes_memory() {
        true => write_after_cancel::check(case, call, &chain, is_settled),
        false => work_after_cancel::check(case, call, &chain, is_settled),
    }
}
