//! A context taken once and used for later work: the evidence for `process_scoped_context` and
//! `session_scoped_context`, which differ only in where it was taken.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{
    Account, Case, Charge, Claimed, MAX_EVIDENCE, Rule, Subject, session_scoped_context::OWN_PARENT, shown,
    wording::named,
};
use crate::{
    model::{Call, Opener, Process, Session, Work},
    record::Level,
    table::Table,
    wire::{CallId, Context, Digest, Parent, TraceId},
};

const MAX_NAMED: usize = 8;
/// How many sessions one request's stale calls can be witnesses for.
const MAX_WATCHED: usize = 16;

#[derive(Default)]
struct Witnesses {
    /// The first trace that the other carrier showed, and the calls so far that nothing else spoke against.
    other: Option<TraceId>,
    uncounted: (SmallVec<[CallId; 2]>, u64),
    by_carrier: bool,
    /// The ordinal and trace of the last request during which the calls were stale.
    last_request: Option<(u64, TraceId)>,
    by_requests: bool,
    was_stale: bool,
    /// Confirmed under `--strict`, which needs no witness.
    by_house_rule: bool,
}

#[derive(PartialEq)]
struct Watch {
    fault: (Rule, Subject),
    server: Digest,
}

pub struct Bleed {
    witnesses: Table<Subject, Witnesses>,
    /// Requests being served alone, during which calls were stale.
    watched: Table<CallId, SmallVec<[Watch; 1]>>,
}

/// One carrier of a call, in a trace that its process or its session began with.
struct Kept<'a> {
    call: &'a Call,
    parent: Parent,
    context: &'a Rc<Context>,
    sender: Option<&'a Process>,
    session: &'a Session,
    environment: Option<&'a Rc<Context>>,
    opener: Option<&'a Opener>,
    /// Under `--strict`, an earlier operation had its parent.
    is_shared: bool,
}

impl Bleed {
    pub fn new() -> Self {
        Self {
            witnesses: Table::new("witnesses", MAX_EVIDENCE),
            watched: Table::new("watched requests", MAX_EVIDENCE),
        }
    }

    pub fn sent(&mut self, case: &mut Case, call: &Call, is_shared: bool) -> Option<Claimed> {
        let (sender, session) = (case.world.sender(call), case.world.session(call)?);
        if is_shared {
            self.witnesses.touch_or_default(Subject::Session(session.id)).by_house_rule = true;
        }
        call.request.carriers().find_map(|(parent, context)| {
            let environment =
                sender.and_then(Process::environment).filter(|given| given.trace() == Some(parent.trace));
            let openers =
                session.openers.iter().filter(|opener| !opener.is_stand_in || opener.sender == call.sender);
            let opener = openers
                .filter(|opener| opener.carrier_in(parent.trace).is_some())
                .max_by_key(|it| (!it.is_stand_in, it.has(parent)));
            let is_passed_on = !case.strict && sender.is_some_and(|sender| sender.serving.passes_on(parent));
            if (environment.is_none() && opener.is_none()) || is_passed_on {
                return None;
            }
            self.weigh(case, &Kept { call, parent, context, sender, session, environment, opener, is_shared })
        })
    }

    fn weigh(&mut self, case: &mut Case, kept: &Kept) -> Option<Claimed> {
        let Kept { call, parent, sender, session, .. } = *kept;
        let is_stale = sender.is_some_and(|sender| sender.is_stale(parent.trace, case.world.now));
        let (repeats_environment, repeats_opener) = kept.repeats(case);
        let process = sender.filter(|_| kept.environment.is_some() && (is_stale || !repeats_opener));
        let (rule, subject) = match process {
            Some(process) => (Rule::ProcessScopedContext, Subject::Process(process.id)),
            None => (Rule::SessionScopedContext, Subject::Session(session.id)),
        };
        let is_suspect = is_stale || repeats_environment || repeats_opener;
        let other = kept.other_carrier();
        let by_carrier = other.is_some_and(|other| self.hear_carrier(subject, other.trace, call, is_suspect));
        if !is_suspect && !by_carrier {
            return None;
        }

        if is_stale {
            self.witnesses.touch_or_default(subject).was_stale = true;
        }
        let work = sender.and_then(|sender| sender.serving.only());
        let was_idle = match process {
            Some(process) => {
                case.world.trace_use(process.id, parent.trace).is_some_and(|used| used.sent_while_idle)
            }
            None => session.was_used_while_idle,
        };
        if let Some(work) =
            work.filter(|_| is_stale && !was_idle && sender.is_some_and(Process::was_seen_from_start))
        {
            let (watches, watch) = (
                self.watched.touch_or_default(work.call),
                Watch { fault: (rule, subject), server: call.server },
            );
            if !watches.contains(&watch) && watches.len() < MAX_WATCHED {
                watches.push(watch);
            }
        }
        let is_house_rule = case.strict && (repeats_environment || repeats_opener || kept.is_shared);
        if is_house_rule {
            self.witnesses.touch_or_default(subject).by_house_rule = true;
        }
        let level = if by_carrier || is_house_rule { Level::Confirmed } else { Level::Suspected };
        let mut charge = Charge::new(rule, level, subject).context(kept.context).call(call);
        if process.is_none() && session.is_real {
            charge = charge.lifecycle(&session.id);
        }
        let first_other = self.witnesses.get(&subject).and_then(|it| it.other).filter(|_| by_carrier);
        let claimed = case.charge(charge.intended(other.or(work.and_then(Work::parent))), || {
            let witness = first_other.zip(other).map(|(first, other)| {
                let (stays, moves) = if kept.is_meta() { ("`_meta`", "the header") } else { ("the header", "`_meta`") };
                format!("{stays} stays behind while {moves} moves on, to trace {first} and then {}", other.trace)
            });
            let doubt = if is_stale {
                "this is background work that belongs to that trace; check which span makes the call"
            } else if repeats_environment {
                "the request being served belongs to the same span as the process; a span for each call would settle it"
            } else {
                "one span encloses the opener and the calls; a span for each call would settle it"
            };
            kept.account(process.is_some(), is_stale)
                .with_some("witness", witness)
                .house_rule(is_house_rule, OWN_PARENT)
                .doubt(level == Level::Suspected, doubt)
        });
        if let Some(witnesses) = self.witnesses.get_mut(&subject).filter(|_| by_carrier) {
            let (named, total) = std::mem::take(&mut witnesses.uncounted);
            case.findings.add_earlier(rule, subject, &named, total);
            case.withdraw(Rule::CarrierConflict, Subject::Session(session.id));
        }
        claimed
    }

    pub fn was_stale(&self, subject: Subject) -> bool {
        self.witnesses.get(&subject).is_some_and(|witnesses| witnesses.was_stale)
    }

    /// Returns whether the other carrier has now shown two traces.
    fn hear_carrier(&mut self, subject: Subject, other: TraceId, call: &Call, is_counted: bool) -> bool {
        let witnesses = self.witnesses.touch_or_default(subject);
        witnesses.by_carrier |= *witnesses.other.get_or_insert(other) != other;
        if !witnesses.by_carrier && !is_counted {
            let (named, total) = &mut witnesses.uncounted;
            named.extend((named.len() < MAX_NAMED).then_some(call.id));
            *total += 1;
        }
        witnesses.by_carrier
    }

    pub fn served(&mut self, case: &mut Case, process: &Process, work: &Work) {
        let Some(watches) = self.watched.remove(&work.call) else { return };
        let Some(parent) =
            work.parent().filter(|_| work.was_alone && !process.had_recent_gap(case.world.now))
        else {
            return;
        };
        for Watch { fault: (rule, subject), .. } in
            watches.into_iter().filter(|watch| !work.has_reached(watch.server))
        {
            let witnesses = self.witnesses.touch_or_default(subject);
            let previous = witnesses.last_request.replace((work.ordinal, parent.trace));
            if let Some((_, first)) =
                previous.filter(|&(ordinal, trace)| ordinal + 1 == work.ordinal && trace != parent.trace)
            {
                witnesses.by_requests = true;
                case.confirm(rule, subject, "witness", || {
                    format!(
                        "it happened in two requests in a row, and never while idle: traces {first} and {}",
                        parent.trace
                    )
                });
            }
        }
    }

    /// An operation while idle shows a background job, which takes the second witness away.
    pub fn note_idleness(&mut self, case: &mut Case, call: &Call) -> Option<()> {
        let sender = case
            .world
            .sender(call)
            .filter(|sender| !self.witnesses.is_empty() && !sender.serving.is_busy())?;
        if sender.had_recent_gap(case.world.now) {
            return None;
        }
        let given = sender.environment().and_then(|given| given.trace());
        let in_given_trace = call.request.traces().any(|trace| Some(trace) == given);
        let of_process = in_given_trace.then_some((Rule::ProcessScopedContext, Subject::Process(sender.id)));
        let of_session = (Rule::SessionScopedContext, Subject::Session(case.world.session(call)?.id));
        for (rule, subject) in of_process.into_iter().chain([of_session]) {
            let witnesses = self.witnesses.get_mut(&subject).filter(|it| !it.by_carrier && !it.by_house_rule);
            if witnesses.is_some_and(|witnesses| std::mem::take(&mut witnesses.by_requests)) {
                case.lower(rule, subject, || {
                    format!("this is a background job: {} was sent while idle", shown(call))
                });
            }
        }
        Some(())
    }
}

impl Kept<'_> {
    /// Whether it has the very parent of the environment, or of the opener, with no good reason.
    fn repeats(&self, &Case { world, strict, .. }: &Case) -> (bool, bool) {
        if self.environment.is_some_and(|given| given.parent == Some(self.parent)) {
            // A batch job has no other context to use.
            let has_another =
                self.sender.is_some_and(|it| it.serving.within(self.parent.trace).any(|work| !work.is_minor));
            return (has_another || strict, false);
        }
        let is_for_same_work = |opener: &Opener| {
            self.sender.is_some_and(|sender| sender.is_still_on(opener, self.parent.trace, world.now))
        };
        let repeated = self.opener.filter(|opener| !opener.is_stand_in && opener.has(self.parent));
        (false, repeated.is_some_and(|opener| strict || !is_for_same_work(opener)))
    }

    fn is_meta(&self) -> bool {
        self.call.request.meta.as_ref().is_some_and(|meta| Rc::ptr_eq(meta, self.context))
    }

    /// The call's other carrier, if it can be a witness against this one.
    fn other_carrier(&self) -> Option<Parent> {
        let (other, _) = self.call.request.carriers().find(|(other, _)| other.trace != self.parent.trace)?;
        let opener = self.opener.filter(|opener| !opener.is_stand_in);
        // A header that never agreed with `_meta` is an HTTP client starting a trace for each request.
        let never_agreed =
            self.is_meta() && self.opener.is_some_and(|opener| opener.request.traces().count() == 2);
        ((opener.is_some() || self.environment.is_some()) && !never_agreed).then_some(other)
    }

    fn account(&self, is_of_process: bool, is_stale: bool) -> Account {
        let account = match self.opener.filter(|_| !is_of_process) {
            Some(opener) => {
                let (label, message) = match (opener.is_stand_in, self.session.is_real) {
                    (true, _) => {
                        ("first", "calls stay in the trace of the first call to their server".into())
                    }
                    (false, true) if opener.has(self.parent) => {
                        ("opener", format!("calls repeat the context that opened {}", self.session.id))
                    }
                    (false, true) => {
                        ("opener", format!("calls stay in the trace that opened {}", self.session.id))
                    }
                    (false, false) => {
                        ("opener", "calls stay in the trace in which their server was discovered".into())
                    }
                };
                let context = opener.carrier_in(self.parent.trace).map(|context| &**context);
                Account::new(message).carried(label, named(opener.call, &opener.request), context)
            }
            None => Account::new("calls stay in the trace that their process was started in").carried(
                "started",
                "TRACEPARENT",
                self.environment.map(|given| &**given),
            ),
        };
        let work = self
            .sender
            .filter(|_| is_stale)
            .and_then(|it| it.serving.all().rev().find(|work| !work.is_minor));
        account.serving(work).carried("seen", shown(self.call), Some(self.context))
    }
}
