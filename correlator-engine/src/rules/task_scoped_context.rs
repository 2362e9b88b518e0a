use super::{Account, Case, Charge, Claimed, MAX_EVIDENCE, Rule, Subject, Text, shown, wording::named};
use crate::{
    model::{Call, MAX_CONSULTED, Process, Turn, Work},
    record::Level,
    table::Table,
    wire::{CallId, Parent, TaskState, TraceId},
};

pub const TEXT: Text = Text {
    summary: "a resumed task runs in the context of an earlier turn",
    help: "run each turn in the context of the request that began it; a2a-sdk does so from 1.2.3",
    finds: "Confirmed: a later turn of an interrupted task arrives in another trace, and the worker's operations \
        during it are stale, in an earlier turn's trace. This is judged at the turn's end: no operation came \
        during the pause, none in the new trace, and the worker served nothing else in the old one.\n\nSuspected: \
        the same without those last conditions. Or the turn arrives with a new parent id in the same trace, and \
        its operations repeat a context of an earlier turn exactly.\n\nA2A tasks and MCP calls that pause for \
        input are both judged.",
    matters: "The turn's trace shows a worker that did nothing, and the first turn's trace runs on through the \
        pause, however long the human took.",
    fix: "`a2a-sdk` for Python runs every turn of a task in the context of the first, up to 1.2.2; upgrade to \
        1.2.3 or later. In your own code, do not keep a context, or a coroutine that holds one, with the task.",
    legitimate: "Work of the first turn may run on in the background; that stays suspected. Turns in one trace with \
        fresh parent ids, and tasks that interleave, are not reported.",
};

/// The turns during which stale operations were seen, with the trace that those were in.
pub struct Turns(Table<CallId, TraceId>);

impl Turns {
    pub fn new() -> Self {
        Self(Table::new("stale turns", MAX_EVIDENCE))
    }

    pub fn sent(&mut self, case: &mut Case, call: &Call) -> Option<Claimed> {
        let (world, worker) = (case.world, case.world.sender(call)?);
        call.request.carriers().find_map(|(parent, context)| {
            let used = world.trace_use(worker.id, parent.trace)?;
            let is_stale = worker.is_stale(parent.trace, world.now);
            // A trace remembers only its latest task, and an earlier one may be the one that resumed.
            let others = if is_stale && used.tasks > 1 { MAX_CONSULTED } else { 0 };
            let others = worker.serving.all().rev().take(others).filter_map(|work| work.task);
            let (task, work, source) = used.task.into_iter().chain(others).find_map(|key| {
                let task = world.task(key).filter(|task| task.state == TaskState::Active)?;
                let (turn, earlier) = task.turns.split_last().filter(|(turn, _)| turn.follows_pause)?;
                let work = worker.serving.get(turn.call)?;
                let mut earlier = earlier
                    .iter()
                    .rev()
                    .filter(|it| it.is_in(parent.trace) && !it.is_retried_by(&turn.request));
                let source = if is_stale {
                    earlier.next()?
                } else {
                    let is_only_work =
                        used.tasks == 1 && worker.serving.within(parent.trace).nth(1).is_none();
                    let repeated = earlier.find(|earlier| has_used(earlier, parent));
                    repeated.filter(|_| is_only_work && !worker.serving.passes_on(parent))?
                };
                Some((task, work, source))
            })?;
            if is_stale {
                self.0.insert(work.call, parent.trace);
            }
            let level =
                if has_used(source, parent) { case.suspected_unless_strict() } else { Level::Suspected };
            let charge = Charge::new(Rule::TaskScopedContext, level, Subject::Task(task.key));
            case.charge(charge.context(context).call(call).intended(work.parent()).lifecycle(task), || {
                Account::new(format_args!("a later turn of {task} runs in the context of an earlier one"))
                    .carried(
                        "earlier",
                        named(source.call, &source.request),
                        source.request.context().map(|it| &**it),
                    )
                    .serving(Some(work))
                    .carried("seen", shown(call), Some(context))
                    .house_rule(level == Level::Confirmed, "no call may repeat a context of an earlier turn")
                    .doubt(level == Level::Suspected, "this is earlier work in that trace, still running")
            })
        })
    }

    pub fn served(&mut self, case: &mut Case, worker: &Process, work: &Work) -> Option<()> {
        let trace = self.0.remove(&work.call)?;
        let (task, used) = (case.world.task(work.task?)?, case.world.trace_use(worker.id, trace)?);
        let turns_in_trace = task.turns.iter().filter(|turn| turn.is_in(trace)).count();
        let mut new_traces = work.request.traces().filter_map(|new| case.world.trace_use(worker.id, new));
        let is_certain = work.parent().is_some()
            && new_traces.all(|new| new.last_operation < Some(work.call))
            && !task.worked_during_pause
            && used.served as usize <= turns_in_trace
            && !used.is_origin
            && worker.is_fully_seen(case.world.now);
        if is_certain {
            case.confirm(Rule::TaskScopedContext, Subject::Task(task.key), "witness", || {
                "no call came during the pause, and none in the new turn's trace".into()
            });
        }
        Some(())
    }
}

/// Whether the turn arrived with this parent, or its worker sent it.
fn has_used(turn: &Turn, parent: Parent) -> bool {
    turn.sent.contains(&parent.span) || turn.request.carriers().any(|(own, _)| own == parent)
}
