//! A context taken once and used for later work: the evidence for `process_scoped_context` and
//! `session_scoped_context`, which differ only in where it was taken.

use smallvec::SmallVec;

use super::{
    case::{Case, MAX_EVIDENCE},
    findings::MAX_CALLS,
    session_scoped_context::{OWN_PARENT, Parents, shares_parent},
    stale_carrier::StaleCarrier,
    violation::{EarlierCalls, Subject, Violation},
};
use crate::{
    model::{Call, Lockstep, MAX_TIMED, Pair, Placement, Process, Timing, Work},
    record::{Level, Lifecycle, Phrase, Rule, phrase},
    table::{Attached, Handle, Ledger, Table},
    wire::{Digest, TraceId},
};

/// How many sessions one request's stale calls can be witnesses for.
const MAX_WATCHED: usize = 16;
const OUTLASTED: &str = "this is a background job: a request was answered while one of the calls was open";

#[derive(Default)]
struct Witnesses {
    /// The first trace that the other carrier showed, and the calls so far that nothing else spoke against.
    other: Option<TraceId>,
    uncounted: EarlierCalls,
    by_carrier: bool,
    /// The ordinal and trace of the last request during which the calls were stale, and how they lay in it.
    last_request: Option<Box<(u64, TraceId, Timing)>>,
    lockstep: Lockstep,
    by_requests: bool,
    was_stale: bool,
    has_repeated: bool,
    /// Content has shown requests to make their own calls in their own traces. Any others are a background job's.
    is_disproved: bool,
    /// Confirmed under `--strict`, which needs no witness.
    by_house_rule: bool,
}

impl Witnesses {
    fn lose_requests(&mut self, case: &mut Case, rule: Rule, subject: Subject, doubt: Phrase) {
        if !self.by_carrier && !self.by_house_rule && std::mem::take(&mut self.by_requests) {
            case.findings.lower(rule, subject, doubt);
        }
    }
}

struct Watch {
    rule: Rule,
    subject: Subject,
    server: Digest,
    calls: Vec<Handle<Call>>,
}

pub struct Bleed {
    witnesses: Table<Subject, Witnesses>,
    /// The stale calls that were sent while a request was served alone.
    watched: Attached<Work, SmallVec<[Watch; 0]>>,
    parents: Parents,
}

impl Bleed {
    pub fn new(ledger: &mut Ledger) -> Self {
        let witnesses = Table::new(ledger.recent("witnesses", MAX_EVIDENCE));
        Self { witnesses, watched: Attached::default(), parents: Parents::new(ledger) }
    }

    pub fn check<'a>(&mut self, case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
        let first_with_parent = self.parents.first_with_parent(case, call);
        if first_with_parent.is_some() {
            self.witnesses.touch_or_default(Subject::Session(case.world.session(call)?.id)).by_house_rule =
                true;
        }
        for (parent, context) in call.request.carriers() {
            if let Some(carrier) = StaleCarrier::of(case, call, parent, context)
                && let Some(violation) = self.check_carrier(case, &carrier, first_with_parent.is_some())
            {
                return Some(violation);
            }
        }
        shares_parent(case, call, first_with_parent?)
    }

    /// `is_shared` says that, under `--strict`, an earlier operation had the same parent.
    fn check_carrier<'a>(
        &mut self,
        case: &Case<'a>,
        carrier: &StaleCarrier<'a>,
        is_shared: bool,
    ) -> Option<Violation<'a>> {
        let &StaleCarrier { call, session, is_stale, repeats_environment, repeats_opener, .. } = carrier;
        let (rule, subject) = carrier.fault();
        let is_stale = is_stale && !self.witnesses.get(&subject).is_some_and(|it| it.is_disproved);
        let is_suspect = is_stale || repeats_environment || repeats_opener;
        let other = carrier.other_carrier(case);
        let first_other =
            other.and_then(|other| self.note_other_carrier(subject, other.trace, call, is_suspect));
        if !is_suspect && first_other.is_none() {
            return None;
        }

        let work = carrier.sender.and_then(|sender| case.world.serving(sender).only());
        let is_house_rule = case.strict && (repeats_environment || repeats_opener || is_shared);
        let witnesses = self.witnesses.touch_or_default(subject);
        witnesses.was_stale |= is_stale;
        witnesses.has_repeated |= repeats_environment || repeats_opener;
        witnesses.by_house_rule |= is_house_rule;
        if is_stale
            && let Some(work) = work
            && carrier.was_never_idle(case)
        {
            let watches = self.watched.get_or_default(work.handle);
            match watches.iter().position(|it| (it.subject, it.server) == (subject, call.server)) {
                Some(known) if watches[known].calls.len() < MAX_TIMED => {
                    watches[known].calls.push(call.handle);
                }
                None if watches.len() < MAX_WATCHED => {
                    watches.push(Watch { rule, subject, server: call.server, calls: vec![call.handle] });
                }
                _ => {}
            }
        }

        let witness = first_other.zip(other).map(|(first, other)| {
            let (stays, moves) =
                if carrier.is_meta() { ("`_meta`", "the header") } else { ("the header", "`_meta`") };
            phrase!(
                "{} stays behind while {} moves on, to trace {} and then {}",
                stays,
                moves,
                first,
                other.trace
            )
        });
        let doubt = if is_stale {
            "this is background work that belongs to that trace; check which span makes the call"
        } else if repeats_environment {
            "the request being served belongs to the same span as the process; a span for each call would settle it"
        } else {
            "one span encloses the opener and the calls; a span for each call would settle it"
        };
        let lifecycle =
            if rule == Rule::SessionScopedContext { session.real_id().map(Lifecycle::Session) } else { None };
        let violation = carrier
            .violation(case, Level::confirmed_if(witness.is_some() || is_house_rule))
            .lifecycle(lifecycle)
            .intended(other.or(work.and_then(Work::parent)))
            .witness(witness)
            .house_rule_if(is_house_rule, OWN_PARENT)
            .doubt(doubt);
        if first_other.is_none() {
            return Some(violation);
        }
        let conflict = (Rule::CarrierConflict, Subject::Session(session.id));
        Some(violation.taking_over(std::mem::take(&mut witnesses.uncounted), conflict))
    }

    /// Returns the first trace that the other carrier showed, once it has shown two.
    fn note_other_carrier(
        &mut self,
        subject: Subject,
        other: TraceId,
        call: &Call,
        is_counted: bool,
    ) -> Option<TraceId> {
        let witnesses = self.witnesses.touch_or_default(subject);
        let first = *witnesses.other.get_or_insert(other);
        witnesses.by_carrier |= first != other;
        if !witnesses.by_carrier && !is_counted {
            let EarlierCalls { named, count } = &mut witnesses.uncounted;
            *count += 1;
            if named.len() < MAX_CALLS {
                named.push(call.id);
            }
        }
        witnesses.by_carrier.then_some(first)
    }

    /// A call that content gives to a request, and that is in that request's trace, disproves a mere suspicion.
    pub fn note_right(&mut self, case: &mut Case, call: &Call) {
        let world = case.world;
        let Some((sender, session)) =
            call.sender.filter(|_| world.is_explained(call)).zip(world.session(call))
        else {
            return;
        };
        let is_inherited = |(parent, _)| {
            world.inheritance(call, parent).is_some_and(|it| it.environment.is_some() || it.opener.is_some())
        };
        if !matches!(world.placement(call), Placement::Right) || call.request.carriers().any(is_inherited) {
            return;
        }
        let faults = [
            (Rule::SessionScopedContext, Subject::Session(session.id)),
            (Rule::ProcessScopedContext, Subject::Process(sender)),
        ];
        for (rule, subject) in faults {
            let witnesses = self.witnesses.touch_or_default(subject);
            let is_guess = witnesses.was_stale
                && !witnesses.has_repeated
                && !witnesses.by_carrier
                && !witnesses.by_house_rule;
            if !std::mem::replace(&mut witnesses.is_disproved, true)
                && is_guess
                && case.findings.level(rule, subject) == Some(Level::Suspected)
            {
                case.findings.withdraw(rule, subject);
            }
        }
    }

    pub fn was_stale(&self, subject: Subject) -> bool {
        self.witnesses.get(&subject).is_some_and(|witnesses| witnesses.was_stale)
    }

    /// Stale calls that two requests in a row brought about are the second kind of witness.
    pub fn served(&mut self, case: &mut Case, process: &Process, work: &Work) {
        let Some((watches, parent)) = self.watched.take(work.handle).zip(work.parent()) else { return };
        if !work.was_alone || process.had_recent_gap(case.world.now) {
            return;
        }
        for Watch { rule, subject, calls, .. } in
            watches.into_iter().filter(|watch| !work.has_reached(watch.server))
        {
            let Some(timing) = Timing::of_request(case.world, work, &calls) else { continue };
            let witnesses = self.witnesses.touch_or_default(subject);
            if timing.is_outlasted() {
                witnesses.lockstep.refute();
                witnesses.lose_requests(case, rule, subject, OUTLASTED.into());
            }
            let last = witnesses.last_request.replace((work.ordinal, parent.trace, timing).into());
            if let Some((ordinal, first, earlier)) = last.map(|last| *last)
                && ordinal + 1 == work.ordinal
                && first != parent.trace
                && witnesses.lockstep.weigh(Pair(&earlier, &timing))
            {
                witnesses.by_requests = true;
                let witness = phrase!(
                    "it happened in two requests in a row, and never while idle: traces {} and {}",
                    first,
                    parent.trace
                );
                case.findings.confirm(rule, subject, witness);
            }
        }
    }

    /// An operation while idle shows a background job, which takes the second kind of witness away.
    pub fn note_idleness(&mut self, case: &mut Case, call: &Call) {
        if self.witnesses.is_empty() {
            return;
        }
        let Some((sender, session)) = case.world.sender(call).zip(case.world.session(call)) else { return };
        if sender.is_busy() || sender.had_recent_gap(case.world.now) {
            return;
        }
        let in_given_trace = call.request.traces().any(|trace| sender.environment_in(trace).is_some());
        let of_process = in_given_trace.then_some((Rule::ProcessScopedContext, Subject::Process(sender.id)));
        for (rule, subject) in
            of_process.into_iter().chain([(Rule::SessionScopedContext, Subject::Session(session.id))])
        {
            if let Some(witnesses) = self.witnesses.get_mut(&subject).filter(|it| it.by_requests) {
                let doubt = phrase!("this is a background job: {} was sent while idle", call);
                witnesses.lose_requests(case, rule, subject, doubt);
            }
        }
    }
}
