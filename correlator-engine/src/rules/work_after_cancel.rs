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
    example: "",
    finds: "Confirmed: a task in a terminal state reports a different one. That is another terminal state, a poll \
        begun after the end that finds it running, or a new status on the stream that reported the \
        end.\n\nSuspected: operations other than memory writes start for a cancelled task, or for one whose cancel \
        was answered with success and that is never reported cancelled. A cancel is not passed on to a delegated task, \
        which was being waited for or is seen to go on; if that task writes to memory, `write_after_cancel` is \
        reported instead. Also a poll that finds the task running within a second of an end that was streamed, \
        pushed or told by another process.",
    matters: "Callers act on the first terminal state that they see. Work after it has effects that nobody waits \
        for, and its spans extend a trace that has been reported as over.",
    fix: "Cancel and await the task's work before publishing the state, and make the task store refuse a change to \
        a terminal task. Clean-up that must run can carry `task_status=cancelled`. Send `CancelTask` for each \
        delegated task, or delegate it with a `resume_nonce` if it is meant to go on.",
    legitimate: "Clean-up and compensation after a cancellation are suspected unless they are tagged. A late reply, \
        and replayed or duplicate events, are not reported. Nor is a tool call that is still running at the cancel.",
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
        is_new_on_its_stream || (call.request.role == Role::Poll && task.since < call.began)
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
