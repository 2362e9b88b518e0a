//! Judges each operation by its cause: when it ends, and again whenever more is known.

use super::{case::Case, crossed_identity::Crossings, findings::Findings, misplaced};
use crate::{
    model::{Call, Placement, World},
    record::{self, Judgement, Level, Link, Record, Revised, Rule, Suspicion, Verdict},
    table::{Attached, Ledger},
};

/// What the outputs have been told of a call.
#[derive(Clone, Copy, Default, PartialEq)]
struct Told {
    judgement: Judgement,
    is_suspect: bool,
    /// The level and the quarantine, if a cancel is held against it.
    after_cancel: Option<(Level, bool)>,
}

pub struct Caused {
    crossings: Crossings,
    told: Attached<Call, Told>,
}

impl Caused {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self { crossings: Crossings::new(ledger), told: Attached::default() }
    }

    /// The record of a call that has just ended.
    #[inline]
    pub fn first_record<'a>(&mut self, case: &mut Case<'a>, call: &'a Call) -> record::Call {
        let placement = self.judge(case, call);
        let record = record(case.world, case.findings, call, placement);
        let (judgement, suspicion) = (record.judgement, record.suspicion.as_deref());
        let told = Told {
            judgement,
            is_suspect: suspicion.is_some(),
            after_cancel: suspicion.and_then(after_cancel),
        };
        if told != Told::default() {
            self.told.insert(call.handle, told);
        }
        record
    }

    pub fn revise<'a>(&mut self, case: &mut Case<'a>, call: &'a Call) {
        let placement = self.judge(case, call);
        let before = self.told.get(call.handle).copied().unwrap_or_default();
        let after_cancel = case.findings.of_call(call).as_ref().and_then(after_cancel);
        if judgement(case.world, case.findings, call, placement) != before.judgement
            || after_cancel != before.after_cancel
        {
            let call_record = record(case.world, case.findings, call, placement);
            let is_suspect = before.is_suspect || call_record.suspicion.is_some();
            self.told
                .insert(call.handle, Told { judgement: call_record.judgement, is_suspect, after_cancel });
            let revised =
                Revised { call: call_record, before: before.judgement, was_suspect: before.is_suspect };
            case.findings.records.push(Record::Cause(revised.into()));
        }
    }

    #[inline]
    fn judge<'a>(&mut self, case: &mut Case<'a>, call: &'a Call) -> Placement<'a> {
        let world = case.world;
        let cause = world.causes.of(call);
        if cause.is_none() && !call.has_credentials() {
            return Placement::Unknown;
        }
        let placement = world.placement(call);
        if let Some(cause) = cause {
            // A gateway's bare call may only look like one passed on, which `context_dropped` tells by its timing.
            // A write that should not have been made at all gets that one finding.
            let is_left_to_others = matches!(placement, Placement::Missing)
                && (cause.link == Link::PassedOn || case.findings.has_violated(call, Rule::WriteAfterCancel));
            let violation = if cause.is_firm && !is_left_to_others {
                misplaced::check(world, call, placement)
            } else {
                None
            };
            case.findings.restate_cause(world, call, Rule::is_of_placement, violation);
        }

        let job = world.made_for(call, matches!(placement, Placement::Right));
        let mut again = Vec::new();
        let violation = job.and_then(|job| self.crossings.check(case, call, job, &mut again));
        case.findings.restate_cause(world, call, |rule| rule == Rule::CrossedIdentity, violation);
        case.findings.changed.extend(again);
        placement
    }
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
