use std::time::Duration;

use super::{
    case::Case,
    text::Text,
    values::named,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, MAX_CONSULTED, MAX_TIMED, Process, Task, Timing, Turn, Work, World},
    record::{Level, Rule, phrase},
    table::{Attached, Handle},
    wire::{Parent, TaskState, Time, TraceId},
};

pub const TEXT: Text = Text {
    summary: "a resumed task runs in the context of an earlier turn",
    help: "run each turn in the context of the request that began it",
    example: "An A2A task asks the user for input, and its coroutine waits with the first request's context \
        still current. The user's answer arrives in a new trace, and wakes the coroutine. The tool calls of \
        this second turn go out in the first turn's trace.",
    finds: "A task pauses for input, and the calls of a later turn carry an earlier turn's context. The rule \
        covers both A2A tasks and MCP calls that pause for input.\n\n\
        Confirmed when an operation's content shows that a later turn caused it, and the operation is in an \
        earlier turn's trace.\n\n\
        If the content does not show the cause, the finding is suspected in either of these cases:\n\n\
        - A later turn arrives in a different trace. During that turn, the worker sends operations in an \
        earlier turn's trace, in which it is serving nothing.\n\
        - A later turn arrives in the same trace with a new parent id, and its operations repeat an earlier \
        turn's context exactly.\n\n\
        The first of these cases is confirmed at the end of the turn, if all of the following hold:\n\n\
        - The worker sent no operation during the pause, and none in the new trace.\n\
        - The worker served nothing else in the old trace.\n\
        - The calls started in response to the new turn, and did not simply continue at the pace of the \
        first turn.",
    matters: "The later turn's trace shows a worker that did nothing. The first turn's trace stretches \
        across the pause, however long the person took to answer.",
    fix: "Run each turn in the context of the request that began that turn. Do not store a context with the \
        task, or a coroutine that holds a context.\n\n\
        Some versions of the A2A SDK have this bug themselves, and need an upgrade. docs/advisories.md lists \
        them.",
    legitimate: "The first turn's work may continue in the background during a later turn, and that stays \
        suspected. Turns that share one trace and use new parent ids are not reported, and neither are tasks \
        that interleave.",
};

/// A call this soon after its turn began is that turn's, however short the pause was.
const PROMPT: Duration = Duration::from_millis(100);

/// The turns during which stale operations were seen.
#[derive(Default)]
pub struct Turns(Attached<Work, Box<Stale>>);

struct Stale {
    trace: TraceId,
    calls: Vec<Handle<Call>>,
    /// When the operation before these began in that trace.
    previous: Time,
}

impl Turns {
    pub fn check<'a>(&mut self, case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
        let world = case.world;
        if world.tasks.is_empty() {
            return None;
        }
        let worker = world.sender(call)?;
        let (parent, context, (task, work, source)) = call
            .request
            .carriers()
            .find_map(|(parent, context)| Some((parent, context, resumed_task(world, worker, parent)?)))?;
        if world.is_stale(worker, parent.trace) {
            if !case.strict && call.request.traces().next() == Some(parent.trace) && world.is_explained(call)
            {
                return None;
            }
            let mut stale =
                self.0.take(work.handle).filter(|it| it.trace == parent.trace).unwrap_or_else(|| {
                    let previous =
                        world.trace_use(worker.id, parent.trace).map(|used| used.last_operation_began);
                    Stale { trace: parent.trace, calls: Vec::new(), previous: previous.unwrap_or_default() }
                        .into()
                });
            if stale.calls.len() < MAX_TIMED {
                stale.calls.push(call.handle);
            }
            self.0.insert(work.handle, stale);
        }
        let is_house_rule = case.strict && has_used(source, parent);
        let message = phrase!("a later turn of {} runs in the context of an earlier one", task.lifecycle());
        let violation = Violation::new(
            Rule::TaskScopedContext,
            Level::confirmed_if(is_house_rule),
            Subject::Task(task.key),
            message,
        )
        .context(context)
        .call(call)
        .intended(work.parent())
        .lifecycle(task.lifecycle())
        .carried("earlier", named(source.call, &source.request), source.request.context())
        .serving(Some(work))
        .carried("seen", call, Some(context))
        .house_rule_if(is_house_rule, "no call may repeat a context of an earlier turn")
        .doubt("this is earlier work in that trace, still running");
        Some(violation)
    }

    pub fn served(&mut self, case: &mut Case, worker: &Process, work: &Work) {
        let world = case.world;
        let Some((stale, key)) = self.0.take(work.handle).zip(work.task) else { return };
        let Stale { trace, calls, previous } = *stale;
        let timing =
            Timing::of(work.began, world.now, calls.iter().filter_map(|&call| world.calls.get(call)));
        // After a short pause, the first turn's work may simply not have called yet.
        let is_this_turns = timing.is_some_and(|it| {
            (it.lead <= PROMPT.max(work.began.since(previous)) || it.is_tied())
                && !it.keeps_pace_from(previous)
        });
        let Some((task, used)) = world.tasks.get(key).zip(world.trace_use(worker.id, trace)) else { return };
        let turns_in_trace = task.turns.iter().filter(|turn| turn.is_in(trace)).count();
        let mut new_traces =
            work.request.offered_traces().into_iter().filter_map(|new| world.trace_use(worker.id, new));
        let is_certain = work.parent().is_some()
            && is_this_turns
            && new_traces.all(|new| new.last_operation < work.call)
            && !task.worked_during_pause
            && used.served as usize <= turns_in_trace
            && !used.is_origin
            && worker.is_fully_seen(world.now);
        if is_certain {
            let witness = "no call came during the pause, and none in the new turn's trace";
            case.findings.confirm(Rule::TaskScopedContext, Subject::Task(key), witness);
        }
    }
}

/// A task that the worker has resumed, its present turn, and the earlier turn that this parent comes from.
fn resumed_task<'a>(
    world: &'a World,
    worker: &'a Process,
    parent: Parent,
) -> Option<(&'a Task, &'a Work, &'a Turn)> {
    let (used, serving) = (world.trace_use(worker.id, parent.trace)?, world.serving(worker));
    let is_stale = world.is_stale(worker, parent.trace);
    // A trace remembers only its latest task, and an earlier one may be the one that resumed.
    let others = serving.latest_first().take(if is_stale && used.tasks > 1 { MAX_CONSULTED } else { 0 });
    used.task.into_iter().chain(others.filter_map(|work| work.task)).find_map(|key| {
        let task = world.tasks.get(key).filter(|task| task.state == TaskState::Active)?;
        let (turn, earlier) = task.turns.split_last().filter(|(turn, _)| turn.follows_pause)?;
        let work = serving.get(turn.call)?;
        let mut earlier =
            earlier.iter().rev().filter(|it| it.is_in(parent.trace) && !it.is_retried_by(&turn.request));
        if is_stale {
            return Some((task, work, earlier.next()?));
        }
        let is_only_work = used.tasks == 1 && serving.within(parent.trace).nth(1).is_none();
        if !is_only_work || serving.passes_on(parent) {
            return None;
        }
        Some((task, work, earlier.find(|earlier| has_used(earlier, parent))?))
    })
}

/// Whether the turn arrived with this parent, or its worker sent it.
fn has_used(turn: &Turn, parent: Parent) -> bool {
    turn.sent.contains(&parent.span) || turn.request.carriers().any(|(own, _)| own == parent)
}
