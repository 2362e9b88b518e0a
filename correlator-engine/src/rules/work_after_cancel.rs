use std::time::Duration;

use super::{
    cancel_story::{self, OUTLIVES},
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Chain, Errand, Rival, Task, Tie, UNIQUE_ID},
    record::{Level, Phrase, Rule, phrase},
    wire::{Role, TaskReport, TaskState, Time},
};

/// How long a task's end may take to reach all who read its store.
const STORING: Duration = Duration::from_secs(1);
/// A task that ends this soon after a cancel above it could hardly have been told in time.
const STOPPING: Duration = Duration::from_millis(250);
const SUSPECTED: (Rule, Level) = (Rule::WorkAfterCancel, Level::Suspected);
const CLEAN_UP: &str = "this is clean-up; tag it with task_status=cancelled to say so";

pub const TEXT: Text = Text {
    summary: "a task goes on after it has ended, or after its parent was cancelled",
    help: "stop a task's work and cancel what it delegated before reporting it cancelled, and let no update follow",
    example: "A client cancels a task, and the agent reports it as `canceled`. The agent does not stop the \
        task's background work, which goes on calling tools. When that work finishes, the agent reports the \
        same task as `completed`.",
    finds: "Confirmed when a task that has reached a terminal state is then reported in a different state, \
        in any of these ways:\n\n\
        - The task is reported in another terminal state.\n\
        - A poll that began after the task's end finds the task running.\n\
        - A new status follows on the stream that reported the end.\n\n\
        Suspected in any of these cases:\n\n\
        - An operation other than a memory write starts for a cancelled task. The same applies to a task \
        whose cancel was answered with success, but which is never reported as cancelled.\n\
        - A cancel is not passed on to a delegated task that was being waited for, or that is seen to \
        continue. If the delegated task writes to memory, `write_after_cancel` is reported instead.\n\
        - A poll finds the task running within a second of an end that was streamed, pushed or reported by \
        another process. The task store may simply be lagging.",
    matters: "Callers act on the first terminal state that they see. Later work has effects that nobody is \
        waiting for, and its spans extend a trace that was reported as finished.",
    fix: "Make the reported state match the work:\n\n\
        - Cancel the task's work, and wait for it to stop, before you publish the terminal state.\n\
        - Make the task store refuse any change to a task in a terminal state.\n\
        - Send `CancelTask` for each delegated task. If a delegated task is meant to continue, delegate it \
        with a `resume_nonce`.\n\
        - Tag clean-up that must still run with `task_status=cancelled`.",
    legitimate: "Clean-up and compensation after a cancel are correct, but are suspected unless you tag \
        them. A late reply, replayed or duplicate events, and a tool call that was already running at the \
        cancel are not reported.",
};

pub fn check<'a>(
    case: &Case<'a>,
    call: &'a Call,
    chain: &Chain<'a>,
    is_settled: bool,
) -> Option<Violation<'a>> {
    // A tool may finish a call that is cancelled, and a gateway that passes a message on is no second cause.
    let is_own_work = chain.last().is_task() && !call.request.relays(&chain.last().request);
    let is_doubtful = chain.tie() == Some(Tie::Guess)
        || matches!(case.world.rival_in(chain), Some(Rival::Unseen | Rival::Later));
    if call.request.has_resume_nonce || !is_own_work || is_doubtful {
        return None;
    }
    let (cancelled, told) =
        (chain.cancelled.lifecycle(), chain.told_next(call.began).unwrap_or(chain.cancelled));
    let cancel = told.cancel.as_ref()?;
    let (message, doubt) = match cancel.effective {
        Some(effective) if call.began <= effective => return None,
        Some(_) if chain.below.is_empty() => {
            (phrase!("work starts for {} after it was cancelled", cancelled), CLEAN_UP)
        }
        Some(_) if is_settled || chain.is_overdue(case.world.now) => (left_running(chain), OUTLIVES),
        None if is_settled
            && cancel.is_accepted()
            && cancel.answer.is_some_and(|(time, _)| time < call.began) =>
        {
            (
                phrase!("work goes on for {}, though its cancel was answered with success", told.lifecycle()),
                "the task could not be stopped, and its caller knows that",
            )
        }
        _ => return None,
    };
    let violation = cancel_story::tell(SUSPECTED, message, chain, ("this call began", call.began));
    Some(violation.call(call).seen(call).doubt(doubt))
}

/// A delegated task that has sent nothing since the cancel above it.
pub fn check_abandoned<'a>(case: &Case<'a>, errand: &'a Errand) -> Option<Violation<'a>> {
    let world = case.world;
    let chain = world.chain(errand, Time::END).filter(|chain| !chain.below.is_empty())?;
    let deadline = chain.cancel.effective? + STOPPING;
    let is_known_to_go_on = deadline < errand.last_at_work
        || (chain.was_awaited(errand, world.now) && deadline < errand.finished.unwrap_or(world.now));
    let is_doubtful =
        chain.tie() == Some(Tie::Guess) || world.rival_in(&chain).is_some() || world.may_have_missed(&chain);
    if !is_known_to_go_on || is_doubtful || errand.cancel.is_some() || world.may_have_stopped(&chain) {
        return None;
    }
    let violation = cancel_story::tell(SUSPECTED, left_running(&chain), &chain, ("this finding", world.now));
    // The call that delegated it is the one that it counts.
    let violation = world.calls.get(errand.sent).into_iter().fold(violation, Violation::call);
    let violation = violation.context(errand.request.context());
    Some(violation.doubt("that task stops by itself when its caller hangs up").doubt(OUTLIVES))
}

fn left_running(chain: &Chain) -> Phrase {
    let (agent, cancelled) = (cancel_story::worker(chain.cancelled), cancel_story::what(chain.cancelled));
    phrase!(
        "the cancel of {} is not passed on by {}, and {} goes on",
        cancelled,
        agent,
        cancel_story::who(chain.last())
    )
}

pub fn check_report<'a>(
    case: &Case<'a>,
    task: &'a Task,
    report: &TaskReport,
    call: Option<&Call>,
) -> Option<Violation<'a>> {
    if !task.state.is_terminal() || [task.state, TaskState::Unknown].contains(&report.state) {
        return None;
    }
    // Anything else may be an older state on a slower connection, or a replay.
    let is_certainly_later = call.is_some_and(|call| {
        let is_new_on_its_stream = task.told_by == Some(call.id)
            && !task.was_told_by_snapshot
            && !task.statuses.contains(&report.status);
        let error = call.receiver.and_then(|it| case.world.clocks.error(it.pid.host, call.host));
        is_new_on_its_stream
            || (call.request.role == Role::Poll && task.since + error.unwrap_or_default() < call.began)
    });
    if !report.state.is_terminal() && !is_certainly_later {
        return None;
    }
    // A store can lag behind what was streamed or pushed, and one process's view of it behind another's.
    let may_lag = !report.state.is_terminal()
        && call.is_some_and(|call| {
            let is_from_same_store =
                task.was_told_by_snapshot && task.told_by.is_some() && task.teller == call.receiver;
            call.request.role == Role::Poll && !is_from_same_store && call.began < task.since + STORING
        });
    // The id may be that of a new task, whose message was lost.
    let is_after_gap = task.id.as_ref().is_some_and(|id| id.len() < UNIQUE_ID)
        && call.into_iter().flat_map(|call| [call.sender, call.receiver]).any(|end| {
            end.and_then(|end| case.world.processes.get(end)).is_some_and(|end| end.had_gap_since(task.since))
        });
    let message = phrase!(
        "{} is reported {} after it was {}",
        task.lifecycle(),
        report.state.name(),
        task.state.name()
    );
    let level = Level::confirmed_if(!may_lag && !is_after_gap);
    let violation = Violation::new(Rule::WorkAfterCancel, level, Subject::Task(task.key), message)
        .process(task.worker.and_then(|worker| case.world.processes.get(worker)))
        .context(task.turns.last().and_then(|turn| turn.request.context()))
        .lifecycle(task.lifecycle())
        .fact("ended", phrase!("{} before this report", case.world.now.since(task.since)))
        .fact("seen", call.map_or(phrase!("in a notification"), |call| phrase!("in the reply to {}", call)))
        .doubt_if(may_lag, "the task's store had not caught up yet")
        .doubt_if(is_after_gap, "this is a new task with the same id, whose beginning was missed");
    Some(violation)
}
