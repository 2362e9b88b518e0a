//! Judges each operation and leg by its cause: when it ends, and again whenever more is known.

use super::{
    case::{Case, MAX_EVIDENCE},
    crossed_identity::Crossings,
    findings::Findings,
    misplaced, stray_call,
    violation::Violation,
};
use crate::{
    model::{Call, Placement, ProcessId, World},
    record::{self, Judgement, Level, Link, Record, Revised, Rule, Suspicion, Verdict},
    table::{Attached, Ledger, Table},
    wire::TraceId,
};

/// What the outputs have been told of a call.
#[derive(Clone, Copy, Default, PartialEq)]
struct Told {
    judgement: Judgement,
    is_suspect: bool,
    /// Of what is held against it now.
    level: Option<Level>,
    /// The level and the quarantine, if a cancel is held against it.
    after_cancel: Option<(Level, bool)>,
}

pub struct Caused {
    crossings: Crossings,
    told: Attached<Call, Told>,
    /// The traces into which each process has sent operations that are at fault.
    faulted: Table<(ProcessId, TraceId), ()>,
}

impl Caused {
    pub fn new(ledger: &mut Ledger) -> Self {
        let faulted = Table::new(ledger.recent("traces with faults", MAX_EVIDENCE / 2));
        Self { crossings: Crossings::new(ledger), told: Attached::default(), faulted }
    }

    /// The record of a call that has just ended.
    #[inline]
    pub fn first_record<'a>(&mut self, case: &mut Case<'a>, call: &'a Call) -> record::Call {
        let placement = self.judge(case, call);
        self.note_fault(case.findings, call);
        let record = record(case.world, case.findings, call, placement);
        let (judgement, suspicion) = (record.judgement, record.suspicion.as_deref());
        let told = Told {
            judgement,
            is_suspect: suspicion.is_some(),
            level: suspicion.map(|it| it.level),
            after_cancel: suspicion.and_then(after_cancel),
        };
        if told != Told::default() {
            self.told.insert(call.handle, told);
        }
        record
    }

    pub fn revise<'a>(&mut self, case: &mut Case<'a>, call: &'a Call) {
        let placement = self.judge(case, call);
        self.note_fault(case.findings, call);
        let before = self.told.get(call.handle).copied().unwrap_or_default();
        let suspicion = case.findings.of_call(call);
        let (level, after_cancel) =
            (suspicion.as_ref().map(|it| it.level), suspicion.as_ref().and_then(after_cancel));
        let is_news = judgement(case.world, case.findings, call, placement) != before.judgement
            || after_cancel != before.after_cancel;
        if is_news || (before.level.is_some() && level != before.level) {
            let call_record = record(case.world, case.findings, call, placement);
            let is_suspect = before.is_suspect || call_record.suspicion.is_some();
            self.told.insert(
                call.handle,
                Told { judgement: call_record.judgement, is_suspect, level, after_cancel },
            );
            let revised = Revised {
                call: call_record,
                before: before.judgement,
                was_suspect: before.is_suspect,
                is_only_level: !is_news,
            };
            case.findings.records.push(Record::Cause(revised.into()));
        }
    }

    #[inline]
    fn judge<'a>(&mut self, case: &mut Case<'a>, call: &'a Call) -> Placement<'a> {
        let world = case.world;
        let cause = world.causes.of(call);
        let is_stray = world.causes.is_stray(call);
        if cause.is_none() && !is_stray && !call.has_credentials() {
            return Placement::Unknown;
        }
        let placement = world.placement(call);
        if cause.is_some() || is_stray {
            let violation = self.check_placement(case, call, placement);
            case.findings.restate_cause(world, call, Rule::is_of_placement, violation);
        }
        let job = world.made_for(call, matches!(placement, Placement::Right));
        let mut again = Vec::new();
        let violation = job.and_then(|job| self.crossings.check(case, call, job, &mut again));
        case.findings.restate_cause(world, call, |rule| rule == Rule::CrossedIdentity, violation);
        case.findings.changed.extend(again);
        placement
    }

    fn check_placement<'a>(
        &self,
        case: &Case<'a>,
        call: &'a Call,
        placement: Placement<'a>,
    ) -> Option<Violation<'a>> {
        let cause = case.world.causes.of(call);
        let is_left_to_others = match placement {
            // One stale context gets one finding, which is that of the operations if they have it too.
            _ if call.is_plain() => {
                cause.is_some_and(|cause| !cause.is_ripe)
                    || whereabouts(call).is_some_and(|key| self.faulted.get(&key).is_some())
            }
            // A gateway's bare call may only look like one passed on, which `context_dropped` tells by its timing.
            // A write that should not have been made at all gets that one finding.
            Placement::Missing => {
                cause.is_some_and(|cause| cause.link == Link::PassedOn)
                    || case.findings.has_violated(call, Rule::WriteAfterCancel)
            }
            _ => false,
        };
        if is_left_to_others || matches!(placement, Placement::Right | Placement::Contested) {
            return None;
        }
        let by_cause =
            cause.filter(|it| it.is_firm).and_then(|_| misplaced::check(case.world, call, placement));
        by_cause.or_else(|| stray_call::check(case, call))
    }

    #[inline]
    fn note_fault(&mut self, findings: &Findings, call: &Call) {
        if call.is_operation() && findings.wrongness(call) >= Some(Level::Suspected) {
            whereabouts(call).into_iter().for_each(|key| self.faulted.insert(key, ()));
        }
    }
}

fn whereabouts(call: &Call) -> Option<(ProcessId, TraceId)> {
    call.sender.zip(call.request.traces().next())
}

fn after_cancel(suspicion: &Suspicion) -> Option<(Level, bool)> {
    suspicion
        .rules
        .iter()
        .any(|rule| rule.is_of_cancel())
        .then_some((suspicion.level, suspicion.is_quarantined))
}

#[inline]
fn record(world: &World, findings: &Findings, call: &Call, placement: Placement) -> record::Call {
    let (suspicion, judgement) =
        (findings.of_call(call).map(Box::new), judgement(world, findings, call, placement));
    record::Call { suspicion, judgement, is_unsettled: findings.is_unsettled(call), ..world.record(call) }
}

#[inline]
fn judgement(world: &World, findings: &Findings, call: &Call, placement: Placement) -> Judgement {
    if !call.is_operation() {
        return Judgement::default();
    }
    let is_right = matches!(placement, Placement::Right);
    let cause =
        world.causes.of(call).filter(|_| !matches!(placement, Placement::Contested | Placement::Outlived(_)));
    let job = world.causes.job_of(call);
    let mut judgement = match (cause.zip(job), call.circumstance) {
        // A conversation is some request's, and this says whose.
        (known, Some(link))
            if !is_right
                && known.is_none_or(|(cause, job)| !job.is_served() || !cause.is_firm)
                && !placement.is_wrong() =>
        {
            Judgement {
                verdict: Verdict::Right,
                link: Some(link),
                trace: call.request.traces().next(),
                is_unsampled: false,
            }
        }
        (Some((cause, job)), _) if cause.is_firm || is_right => Judgement {
            verdict: if is_right { Verdict::Right } else { Verdict::NotJudged },
            link: Some(cause.link),
            trace: world.causes.trace_of(job).map(|parent| parent.trace),
            is_unsampled: job
                .request
                .iter()
                .filter_map(|(_, it)| it.carriers().next())
                .any(|(_, it)| !it.is_sampled()),
        },
        _ => Judgement::default(),
    };
    match findings.wrongness(call) {
        Some(Level::Confirmed) => judgement.verdict = Verdict::Wrong,
        Some(Level::Suspected) => judgement.verdict = Verdict::NotJudged,
        _ => {}
    }
    judgement
}
