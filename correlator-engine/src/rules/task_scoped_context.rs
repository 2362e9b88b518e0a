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
    help: "run each turn in the context of the request that began it; a2a-sdk does so from 1.2.3",
    example: "",
    finds: "Confirmed: content shows that a later turn of a task caused an operation, which is in an earlier \
        turn's trace.\n\nConfirmed without that: a later turn of an interrupted task arrives in another \
        trace, and the worker's operations during it are stale, in an earlier turn's trace. This is judged \
        at the turn's end: no operation came during the pause, none in the new trace, and the worker served \
        nothing else in the old one. The calls must also follow on the turn, and not go on at the first \
        turn's own pace.\n\nSuspected: the same without those last conditions. Or the turn arrives with a \
        new parent id in the same trace, and its operations repeat a context of an earlier turn \
        exactly.\n\nA2A tasks and MCP calls that pause for input are both judged.",
    matters: "The turn's trace shows a worker that did nothing, and the first turn's trace runs on through \
        the pause, however long the human took.",
    fix: "`a2a-sdk` for Python runs every turn of a task in the context of the first, up to 1.2.2; upgrade \
        to 1.2.3 or later. In your own code, do not keep a context, or a coroutine that holds one, with the \
        task.",
    legitimate: "Work of the first turn may run on in the background; that stays suspected. Turns in one \
        trace with fresh parent ids, and tasks that interleave, are not reported.",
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
