//! Where the application's spans meet the wire: which call a span belongs to, and when its task ended.

use std::time::Duration;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::{
    state::{
        call::Call,
        process::Process,
        task::{Task, TaskKey, UNIQUE_ID},
    },
    world::World,
};
use crate::{
    table::only,
    wire::{CallName, Host, LATE_WRITE, Parent, Role, Span, SpanKind, TaskState, Time},
};

/// How long a server may take from reading a call to starting its span.
const LONGEST_QUEUEING: Duration = Duration::from_secs(1);
/// A span with no id is compared with this many calls at most.
const MAX_FITTED: usize = 256;
/// What an HTTP client may spend in its span before and after the request.
const CLIENT_OVERHEAD: Duration = Duration::from_millis(25);
/// Some SDKs round a span's times to milliseconds.
pub const ROUNDING: Duration = Duration::from_millis(2);

pub struct TaskEnd<'a> {
    pub state: TaskState,
    pub time: Time,
    pub seen_on: Host,
    /// The span that told of it, unless the wire did.
    pub told_by: Option<&'a Span>,
    pub task: Option<&'a Task>,
}

impl World {
    /// All of them, and this one first.
    pub fn hosts_from(&self, first: Host) -> impl Iterator<Item = Host> + use<> {
        std::iter::once(first).chain((0..=self.last_host.0).map(Host).filter(move |&host| host != first))
    }

    pub fn exporter(&self, span: &Span) -> Option<&Process> {
        self.processes.with_pid(span.exporter?)
    }

    pub fn calls_carrying(&self, parent: Parent) -> impl Iterator<Item = &Call> {
        self.history.carrying(parent, &self.calls)
    }

    /// Those that had begun by `until`, the latest first.
    pub fn calls_named<'a>(
        &'a self,
        name: &CallName,
        until: Time,
    ) -> impl Iterator<Item = &'a Call> + use<'a> {
        self.history.named(name, until + LATE_WRITE, &self.calls)
    }

    /// Whether the call that a callee's span stands for may be missing, by a gap or for want of room.
    pub fn may_lack_call_of(&self, span: &Span) -> bool {
        self.exporter(span).is_some_and(|process| process.had_recent_gap(self.now))
            || self.history.has_lost_since(span.start - LONGEST_QUEUEING)
    }

    /// The calls that a span made: they carry its id, or that of a client span close below it.
    pub fn calls_made_in<'a>(&'a self, span: &'a Span) -> impl Iterator<Item = &'a Call> {
        std::iter::once(span)
            .chain(self.forest.close_below(span.id))
            .flat_map(|it| self.calls_carrying(it.id))
    }

    /// The calls that a callee's span may stand for: of its name, and open in its process when it began.
    pub fn calls_served_by<'a>(&'a self, span: &'a Span) -> impl Iterator<Item = &'a Call> {
        let name = span.callee_name();
        name.into_iter().flat_map(|name| self.calls_named(&name, span.start)).filter(move |call| {
            let (request, labels) = (&call.request, span.labels());
            let is_its_receiver = match call.receiver.zip(span.exporter) {
                Some((receiver, exporter)) => receiver.pid == exporter,
                None => labels.message_id.is_some() || request.is_continued_by(span.id.trace),
            };
            is_its_receiver
                && labels.tool.as_ref().is_none_or(|tool| Some(tool) == request.tool.as_ref())
                && call.began <= span.start + LATE_WRITE
                && span.start <= call.ended() + LATE_WRITE
        })
    }

    /// The same for a span with no id: those that it fits, or only those of them whose context it continues.
    pub fn calls_fitting<'a>(&'a self, span: &'a Span) -> SmallVec<[&'a Call; 1]> {
        if !span.may_be_of_operation() || span.kind == SpanKind::Client || span.call_name().is_some() {
            return SmallVec::new();
        }
        let fits = |call: &&Call| {
            call.receiver.is_some_and(|receiver| Some(receiver.pid) == span.exporter)
                && call.is_operation()
                && span.fits(&call.request)
                && call.began <= span.start + ROUNDING
                && span.start <= call.ended() + ROUNDING
        };
        let continued =
            self.forest.lineage(span).filter_map(Span::parent).flat_map(|it| self.calls_carrying(it));
        let mut calls: SmallVec<_> = continued.filter(fits).collect();
        if calls.is_empty() {
            let earlier = self.history.opened_in(Time::default()..=span.start + LATE_WRITE, &self.calls);
            calls.extend(earlier.rev().take(MAX_FITTED).filter(fits));
        }
        calls
    }

    /// The one operation that a client's or a tool's span can have sent.
    pub fn call_sent_in<'a>(&'a self, span: &'a Span) -> Option<&'a Call> {
        let fits = |call: &&Call| {
            call.sender.is_some_and(|sender| Some(sender.pid) == span.exporter)
                && call.is_operation()
                && span.fits(&call.request)
                && (span.start - ROUNDING..=span.end).contains(&call.began)
                && call.ended() <= span.end + ROUNDING
        };
        if let Some(name) = span.call_name() {
            return only(self.calls_named(&name, span.end).filter(fits));
        }
        let during = || self.history.opened_in(span.start - ROUNDING..=span.end, &self.calls);
        let call = during().nth(MAX_FITTED).is_none().then(|| only(during().filter(fits)))??;
        // A span that names nothing is the call's only if it did little else.
        let (length, waited) = (span.end.since(span.start), call.ended().since(call.began));
        (span.may_be_of_operation() || length <= 2 * waited + CLIENT_OVERHEAD).then_some(call)
    }

    /// The one call that a span was made for, by its caller or its callee.
    pub fn call_of<'a>(&'a self, span: &'a Span) -> Option<&'a Call> {
        let is_during =
            |call: &Call| span.start <= call.began + ROUNDING && call.began <= span.end + LATE_WRITE;
        let sent =
            self.calls_carrying(span.id).filter(|call| span.kind == SpanKind::Client && is_during(call));
        let mut served: SmallVec<[_; 1]> = self.calls_served_by(span).collect();
        if served.len() > 1 {
            served.retain(|call| call.request.offers().any(|(parent, _)| Some(parent) == span.parent()));
        }
        let mut calls: SmallVec<[_; 1]> = sent.chain(served).collect();
        // A call between two hosts whose ends were not joined is in the recordings of both.
        if calls.iter().any(|call| call.host == span.seen_on()) {
            calls.retain(|call| call.host == span.seen_on());
        }
        if let [only] = calls[..] { Some(only) } else { None }
    }

    /// How the task that a span names has ended, by the earliest account; one of `host` comes first.
    pub fn task_end(&self, span: &Span, host: Host) -> Option<TaskEnd<'_>> {
        let id: &CompactString = span.labels().task_id.as_ref()?;
        let is_unique = id.len() >= UNIQUE_ID;
        let mut named =
            self.hosts_from(host).filter_map(|host| Some((host, self.tasks.ended_named(host, id)?)));
        // Two agents in one process can both have a task "1", even in one trace.
        let own = if is_unique { None } else { self.task_served_under(span) };
        let on_wire = match own {
            Some((host, key)) => {
                self.tasks.get(key).filter(|task| task.state.is_terminal()).map(|task| (host, task))
            }
            None => {
                named.find(|(_, task)| is_unique || task.turns.iter().any(|turn| turn.is_in(span.id.trace)))
            }
        };
        let is_of_another =
            |teller| own.is_some() && self.task_served_under(teller).is_some_and(|it| Some(it) != own);
        let task = on_wire.map(|(_, task)| task);
        let by_wire = on_wire.map(|(seen_on, it)| TaskEnd {
            state: it.state,
            time: it.since,
            seen_on,
            told_by: None,
            task,
        });
        let by_span = (self.forest.ending(id))
            .filter(|(teller, _)| {
                // A poll or a cancel may well come in a trace of its own.
                let asks = self
                    .forest
                    .lineage(teller)
                    .any(|it| it.role().is_some_and(|role| role != Role::Operation));
                let is_near = teller.id.trace == span.id.trace || (asks && teller.shares_process_with(span));
                is_unique || (is_near && !is_of_another(teller))
            })
            .map(|(teller, state)| TaskEnd {
                state: *state,
                time: teller.end,
                seen_on: teller.seen_on(),
                told_by: Some(teller),
                task,
            });
        by_wire.into_iter().chain(by_span).min_by_key(|end| (end.seen_on != host, end.time))
    }

    /// The task of the nearest call that a span or an ancestor was made for.
    fn task_served_under(&self, span: &Span) -> Option<(Host, TaskKey)> {
        let call = self.forest.lineage(span).find_map(|span| self.call_of(span))?;
        Some((call.host, call.task?))
    }
}
