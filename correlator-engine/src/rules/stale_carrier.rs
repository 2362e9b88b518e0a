//! One carrier of a call, in a trace that its process or its session began with, and what speaks against it.

use std::rc::Rc;

use super::{
    case::Case,
    values::named,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Inheritance, Opener, Process, Session},
    record::{Level, Rule, phrase},
    wire::{Context, Parent},
};

pub struct StaleCarrier<'a> {
    pub call: &'a Call,
    pub sender: Option<&'a Process>,
    pub session: &'a Session,
    pub is_stale: bool,
    /// It has the very parent of the environment, or of the opener, with no good reason.
    pub repeats_environment: bool,
    pub repeats_opener: bool,
    parent: Parent,
    context: &'a Rc<Context>,
    environment: Option<&'a Rc<Context>>,
    opener: Option<&'a Opener>,
}

impl<'a> StaleCarrier<'a> {
    pub fn of(case: &Case<'a>, call: &'a Call, parent: Parent, context: &'a Rc<Context>) -> Option<Self> {
        let &Case { world, strict, .. } = case;
        let Inheritance { environment, opener, .. } = world.inheritance(call, parent)?;
        let (sender, session) = (world.sender(call), world.session(call)?);
        if !strict && sender.is_some_and(|sender| world.serving(sender).passes_on(parent)) {
            return None;
        }
        let (mut repeats_environment, mut repeats_opener) = (false, false);
        if environment.is_some_and(|given| given.parent == Some(parent)) {
            // A batch job has no other context to use.
            repeats_environment = strict
                || sender.is_some_and(|it| world.serving(it).within(parent.trace).any(|work| !work.is_minor));
        } else if let Some(opener) = opener.filter(|opener| !opener.is_stand_in && opener.has(parent)) {
            repeats_opener =
                strict || !sender.is_some_and(|sender| world.is_still_on(sender, opener, parent.trace));
        }
        let is_explained = call.request.traces().next() == Some(parent.trace) && world.is_explained(call);
        if is_explained && !strict {
            (repeats_environment, repeats_opener) = (false, false);
        }
        let is_stale = !is_explained
            && sender.is_some_and(|sender| {
                world.is_stale(sender, parent.trace)
                    && (environment.is_some()
                        || !opener.is_some_and(|opener| world.may_be_of_unseen_trace(sender, opener)))
            });
        Some(Self {
            call,
            sender,
            session,
            is_stale,
            repeats_environment,
            repeats_opener,
            parent,
            context,
            environment,
            opener,
        })
    }

    /// The process, if the context is that process's rather than the session's.
    fn owner(&self) -> Option<&'a Process> {
        if self.environment.is_some() && (self.is_stale || !self.repeats_opener) { self.sender } else { None }
    }

    pub fn fault(&self) -> (Rule, Subject) {
        match self.owner() {
            Some(process) => (Rule::ProcessScopedContext, Subject::Process(process.id)),
            None => (Rule::SessionScopedContext, Subject::Session(self.session.id)),
        }
    }

    /// Whether it is known that the context was never used while its sender was serving nothing.
    pub fn was_never_idle(&self, &Case { world, .. }: &Case) -> bool {
        let may_have_been = match self.owner() {
            Some(&Process { id, .. }) => {
                world.trace_use(id, self.parent.trace).is_some_and(|used| used.sent_while_idle)
                    || world.has_forgotten(id, self.parent.trace)
            }
            None => self.session.was_used_while_idle,
        };
        !may_have_been && self.sender.is_some_and(Process::was_seen_from_start)
    }

    pub fn is_meta(&self) -> bool {
        self.call.request.meta.as_ref().is_some_and(|meta| Rc::ptr_eq(meta, self.context))
    }

    /// The call's other carrier, if it can be a witness against this one.
    pub fn other_carrier(&self, &Case { world, .. }: &Case) -> Option<Parent> {
        let (other, _) = self.call.request.carriers().find(|(other, _)| other.trace != self.parent.trace)?;
        let opener = self.opener.filter(|opener| !opener.is_stand_in);
        if self.environment.is_none() && opener.is_none() {
            return None;
        }
        // An HTTP client may start a trace for each request. One that had none of its own for the opener does not,
        // except in other threads, which have no context.
        let has_agreed = opener.is_some_and(|opener| opener.request.traces().count() == 1);
        let used = self.sender.and_then(|sender| world.trace_use(sender.id, other.trace));
        let has_context = self.call.written.map(|write| write.thread) == self.session.opened_by
            || used.is_some_and(|used| used.sent > 0);
        let was_received = used.is_some_and(|used| !used.is_origin && used.has_received());
        (!self.is_meta() || (has_agreed && has_context) || was_received).then_some(other)
    }

    /// Says where the context is from, and what was being served.
    pub fn violation(&self, case: &Case<'a>, level: Level) -> Violation<'a> {
        let (rule, subject) = self.fault();
        let violation = match (self.opener, self.owner()) {
            (Some(opener), None) => {
                let message = match self.session.real_id() {
                    _ if opener.is_stand_in => {
                        phrase!("calls stay in the trace of the first call to their server")
                    }
                    Some(id) if opener.has(self.parent) => {
                        phrase!("calls repeat the context that opened {}", id)
                    }
                    Some(id) => phrase!("calls stay in the trace that opened {}", id),
                    None => phrase!("calls stay in the trace in which their server was discovered"),
                };
                let label = if opener.is_stand_in { "first" } else { "opener" };
                let context = opener.carrier_in(self.parent.trace);
                Violation::new(rule, level, subject, message).carried(
                    label,
                    named(opener.call, &opener.request),
                    context,
                )
            }
            _ => Violation::new(
                rule,
                level,
                subject,
                "calls stay in the trace that their process was started in",
            )
            .carried("started", "TRACEPARENT", self.environment),
        };
        let work = match self.sender {
            Some(sender) if self.is_stale => case.world.serving(sender).latest_first().next(),
            _ => None,
        };
        violation.context(self.context).call(self.call).serving(work).carried(
            "seen",
            self.call,
            Some(self.context),
        )
    }
}
