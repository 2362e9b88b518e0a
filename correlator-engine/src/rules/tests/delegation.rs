//! A cancel that is not passed on to delegated work.

use super::*;
use crate::{
    record::{Label, Level, Rule},
    rules::{Options, Policy},
};

const CONFIRMED: &[&str] = &["confirmed write_after_cancel 1"];
const SUSPECTED: &[&str] = &["suspected write_after_cancel 1"];
const LEFT_RUNNING: &[&str] = &["suspected work_after_cancel 1"];
/// Longer than a cancel is given to be passed on, in milliseconds.
const WHILE: u64 = 1500;

/// A front agent that serves task `t` in trace 1, and can delegate to the team's worker.
struct Front {
    team: Team,
    process: Process,
    tasks: Peer,
}

impl Front {
    fn new() -> Self {
        Self::asked_with(Some(context(1, 1)))
    }

    fn asked_with(context: Option<Context>) -> Self {
        Self::of(Team::new(), context)
    }

    fn of(team: Team, context: Option<Context>) -> Self {
        let (process, user) = (team.planner.clone(), team.scenario.process("user"));
        let tasks = user.a2a(&process, Dialect::JsonRpc10);
        tasks.send(Ask::message().header(context)).task("t", "working");
        Self { team, process, tasks }
    }

    fn stream(&self, ask: Ask) -> Pending {
        let mut stream = self.team.tasks.send(ask);
        stream.event("part", "working");
        stream
    }

    fn cancel(&self) {
        self.tasks.send(Ask::cancel_task("t")).task("t", "canceled");
    }

    fn write_after(&self, milliseconds: u64) -> Verdict {
        self.team.scenario.wait(milliseconds);
        self.team.memory.call(write(context(1, 3)));
        self.team.finish()
    }
}

fn stream() -> Ask {
    Ask::stream().header(context(1, 2))
}

/// Two hops below a cancelled task, a worker writes, and another task then reads.
pub fn left_running(is_traced: bool) -> Verdict {
    let traced = |trace, span| is_traced.then(|| context(trace, span));
    let front = Front::asked_with(traced(1, 1));
    let (team, middle) = (&front.team, front.team.scenario.process("middle"));
    let mut first = front.process.a2a(&middle, Dialect::JsonRpc03).send(Ask::stream().header(traced(1, 2)));
    first.event("plan", "working");
    let _second = middle.a2a(&team.worker, Dialect::Rest10).send(Ask::message().header(traced(1, 3)));
    front.cancel();
    first.hang_up();
    team.scenario.wait(WHILE);
    let plan = || entities("plan", "half done");
    team.memory
        .send(Ask::tool("create_entities").arguments(plan()).meta(traced(1, 4)))
        .reply(holding(plan()));
    let reader = team.scenario.process("reader");
    let memory = reader.stdio(&reader.spawn("memory", None));
    memory.send(Ask::tool("read_graph").meta(traced(2, 1))).reply(holding(plan()));
    team.finish()
}

#[test]
fn the_agent_that_keeps_a_cancel_is_named_with_the_whole_chain() {
    for is_traced in [true, false] {
        let verdict = left_running(is_traced);
        assert_eq!(verdict.faults(), ["confirmed write_after_cancel 1", "confirmed tainted_read 1"]);
        let told = verdict.findings().take(2).map(|finding| {
            let labels = finding
                .evidence
                .iter()
                .filter_map(|it| if let Label::Fact(it) = it.label { Some(it) } else { None });
            format!("{}: {}", finding.program.as_ref().unwrap(), labels.collect::<Vec<_>>().join(" "))
        });
        assert_eq!(
            told.collect::<Vec<_>>(),
            ["planner: task cancel cancelled hop hop seen read", "reader: cancel hop hop written read"]
        );
        assert_eq!(verdict.quarantined(), 1);
    }
}

#[test]
fn it_is_confirmed_if_the_agent_was_waiting() {
    let ways: [fn(&Front) -> Option<Pending>; 4] = [
        |front| Some(front.team.begin(context(1, 2))),
        |front| Some(front.stream(stream())),
        |front| {
            front.team.begin(context(1, 2)).task("part", "working");
            front.team.tasks.send(Ask::get_task("part")).task("part", "working");
            None
        },
        |front| {
            front.team.begin(context(1, 2)).task("part", "working");
            Some(front.stream(Ask::subscribe("part")))
        },
    ];
    for (wait, after) in ways.into_iter().flat_map(|wait| [(wait, 300), (wait, WHILE)]) {
        let front = Front::new();
        let open = wait(&front);
        let cancel = front.tasks.send(Ask::cancel_task("t"));
        open.into_iter().for_each(Pending::hang_up);
        cancel.task("t", "canceled");
        front.write_after(after).expect(CONFIRMED);
    }
}

pub fn not_waited_for() -> Verdict {
    let front = Front::new();
    front.team.begin(context(1, 2)).task("part", "working");
    let onlooker = front.team.scenario.process("onlooker");
    front.team.tasks.used_by(&onlooker).send(Ask::get_task("part")).task("part", "working");
    front.cancel();
    front.write_after(WHILE)
}

#[test]
fn it_is_suspected_if_the_agent_was_not() {
    assert_eq!(not_waited_for().expect(SUSPECTED).quarantined(), 1);
}

#[test]
fn a_write_that_races_the_cancel_is_never_confirmed() {
    let front = Front::new();
    let _stream = front.stream(stream());
    front.cancel();
    front.team.scenario.wait(300);
    front.team.memory.call(write(context(1, 3)));
    front.team.cancel("part");
    let verdict = front.team.finish();
    assert!(verdict.expect(SUSPECTED).revisions().all(|it| it.level == Level::Suspected));
}

#[test]
fn a_worker_that_was_told_is_itself_to_blame() {
    let answers: [(fn(Pending), _, _); 3] = [
        (|cancel| cancel.task("part", "canceled"), CONFIRMED, 1),
        (|cancel| cancel.task("part", "working"), SUSPECTED, 0),
        (Pending::fail, SUSPECTED, 0),
    ];
    for (answer, expected, quarantined) in answers {
        let front = Front::new();
        let _stream = front.stream(stream());
        front.cancel();
        answer(front.team.tasks.send(Ask::cancel_task("part")));
        let verdict = front.write_after(WHILE);
        assert_eq!(verdict.expect(expected).findings().next().unwrap().pid, Some(front.team.worker.pid));
        assert_eq!(verdict.quarantined(), quarantined);
    }
}

#[test]
fn an_agent_that_has_exited_is_still_named() {
    let front = Front::new();
    let _stream = front.stream(stream());
    front.cancel();
    front.process.exit();
    let verdict = front.write_after(WHILE);
    assert_eq!(verdict.expect(CONFIRMED).findings().next().unwrap().program.as_deref(), Some("planner"));
}

#[test]
fn work_that_says_that_it_outlives_its_parent_is_quiet_until_its_own_cancel() {
    let marked = [
        stream().tag("resume_nonce", "1"),
        stream().field("baggage", "resume_nonce=1"),
        stream().tag("task_status", "cancelled"),
    ];
    for (ask, is_cancelled) in marked.into_iter().flat_map(|ask| [(ask.clone(), false), (ask, true)]) {
        let front = Front::new();
        let _stream = front.stream(ask);
        front.cancel();
        if is_cancelled {
            front.team.cancel("part");
        }
        front.write_after(WHILE).expect(if is_cancelled { CONFIRMED } else { &[] });
    }
}

#[test]
fn a_task_that_had_finished_is_no_part_of_the_cancel() {
    let front = Front::new();
    front.stream(stream()).task("part", "completed");
    front.cancel();
    front.write_after(WHILE).expect_quiet();
}

#[test]
fn a_tool_that_is_still_at_work_for_the_task_is_below_the_cancel_unless_it_is_the_write() {
    for (tool, expected) in [("research", CONFIRMED), ("create_entities", &[])] {
        let front = Front::new();
        let _open = front.process.http(&front.team.worker).send(Ask::tool(tool).meta(context(1, 2)));
        front.cancel();
        front.write_after(WHILE).expect(expected);
    }
}

pub fn abandoned(then: fn(&Team)) -> Verdict {
    let front = Front::new();
    let stream = front.stream(stream());
    front.cancel();
    stream.hang_up();
    then(&front.team);
    front.team.scenario.wait(LONG);
    front.team.finish()
}

#[test]
fn a_task_that_is_left_running_and_writes_nothing_is_suspected() {
    abandoned(|_| {}).expect(LEFT_RUNNING);
    abandoned(|team| team.tools.call(tool(context(1, 3)))).expect(&["suspected work_after_cancel 1"]);
    abandoned(|team| team.cancel("part")).expect_quiet();
    abandoned(|team| team.tasks.send(Ask::get_task("part")).task("part", "completed")).expect_quiet();
    let calls_before_it_is_told = |team: &Team| {
        team.tools.call(tool(context(1, 3)));
        team.cancel("part");
    };
    abandoned(calls_before_it_is_told).expect_quiet();
}

#[test]
fn one_that_writes_in_the_end_gets_one_finding() {
    let works_and_writes = |team: &Team| {
        for call in [tool(context(1, 3)), write(context(1, 4)), tool(context(1, 5))] {
            team.scenario.wait(LONG / 4);
            team.memory.call(call);
        }
    };
    abandoned(works_and_writes).expect(CONFIRMED);
}

#[test]
fn one_that_was_not_waited_for_must_be_seen_to_go_on() {
    for (is_seen, expected) in [(true, LEFT_RUNNING), (false, &[])] {
        let front = Front::new();
        front.team.begin(context(1, 2)).task("part", "working");
        front.cancel();
        front.team.scenario.wait(WHILE);
        let onlooker = front.team.tasks.used_by(&front.team.scenario.process("onlooker"));
        onlooker.send(Ask::get_task("part")).task("part", if is_seen { "working" } else { "completed" });
        front.team.finish().expect(expected);
    }
}

#[test]
fn of_two_delegations_in_one_trace_the_one_that_is_hung_up_is_the_cancelled_tasks() {
    for (hung_up, expected) in [(0, CONFIRMED), (1, &[])] {
        let front = Front::new();
        front.tasks.send(Ask::message().header(context(1, 9))).task("rival", "working");
        let other = front.process.a2a(&front.team.scenario.process("other"), Dialect::JsonRpc10);
        let mut streams = vec![front.stream(stream()), other.send(Ask::stream().header(context(1, 8)))];
        front.cancel();
        streams.remove(hung_up).hang_up();
        front.team.scenario.wait(WHILE);
        front.team.memory.call(write(context(1, 3)));
        other.server.exit();
        assert_eq!(
            front.team.finish().lines().iter().filter(|it| it.contains("write")).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn a_stream_that_breaks_by_chance_is_not_the_cancelled_tasks() {
    for polls in [false, true] {
        let front = Front::new();
        front.tasks.send(Ask::message().header(context(1, 9))).task("rival", "working");
        let other = front.process.a2a(&front.team.scenario.process("other"), Dialect::JsonRpc10);
        let (rivals, mut own) = (front.stream(stream()), other.send(Ask::stream().header(context(1, 8))));
        own.event("own", if polls { "completed" } else { "working" });
        front.cancel();
        rivals.hang_up();
        match polls {
            true => front.team.tasks.send(Ask::get_task("part")).task("part", "working"),
            false => other.send(Ask::cancel_task("own")).task("own", "canceled"),
        }
        front.write_after(WHILE).expect_quiet();
    }
}

#[test]
fn an_agent_that_had_nothing_else_to_do_is_confirmed_only_if_its_timing_agrees() {
    for (delay, hangs_up, expected) in
        [(0, false, CONFIRMED), (500, true, CONFIRMED), (500, false, SUSPECTED)]
    {
        let front = Front::asked_with(None);
        front.team.scenario.wait(delay);
        let open = front.stream(stream());
        front.cancel();
        hangs_up.then(|| open.hang_up());
        assert_eq!(front.write_after(WHILE).faults(), expected);
    }
}

#[test]
fn a_task_that_waits_for_input_does_not_go_on() {
    let paused = |team: &Team| team.tasks.send(Ask::get_task("part")).task("part", "input-required");
    abandoned(paused).expect_quiet();
}

#[test]
fn a_write_hides_no_other_branch_and_nor_does_a_tool_between() {
    let front = Front::new();
    let _writer = front.stream(stream());
    let [gateway, idler] = ["gateway", "idler"].map(|name| front.team.scenario.process(name));
    let _tool = front.process.http(&gateway).send(Ask::tool("delegate").meta(context(1, 7)));
    let _idle = gateway.a2a(&idler, Dialect::JsonRpc10).send(Ask::message().header(context(1, 8)));
    front.cancel();
    front.write_after(WHILE).expect(&[CONFIRMED[0], LEFT_RUNNING[0]]);
}

#[test]
fn a_write_whose_rule_is_off_is_not_told_as_other_work() {
    let policy = Policy { levels: [(Rule::WriteAfterCancel, None)].into(), ..Policy::default() };
    let scenario = Scenario::with(Options { policy: policy.into(), ..Options::default() });
    let front = Front::of(Team::on(scenario, Dialect::JsonRpc10), Some(context(1, 1)));
    let _stream = front.stream(stream());
    front.cancel();
    front.write_after(WHILE).expect_quiet();
}

/// The front cannot be told to have sent the second message for the task that is not cancelled.
#[test]
fn a_retry_in_other_words_is_a_doubt_though_its_own_delegation_is_unclear() {
    let front = Front::asked_with(None);
    let first = front.stream(Ask::stream().text("file T-81f3a"));
    front.cancel();
    first.hang_up();
    front.team.cancel("part");
    front.tasks.send(Ask::message()).task("again", "working");
    let _second = front.team.tasks.send(Ask::message());
    front.team.memory.call(Ask::tool("create_entities").arguments(entities("T-81f3a", "filed")));
    assert_eq!(front.team.finish().faults(), SUSPECTED);
}

#[test]
fn an_ordinary_task_between_two_cancels_hides_neither_write() {
    let front = Front::asked_with(None);
    for task in ["t", "second"] {
        let part = front.team.tasks.send(Ask::message());
        front.tasks.send(Ask::cancel_task(task)).task(task, "canceled");
        part.hang_up();
        front.team.scenario.wait(WHILE);
        front.team.memory.call(Ask::tool("create_entities").arguments(entities(task, "half done")));
        let ordinary = front.tasks.send(Ask::message());
        front.team.tasks.send(Ask::message()).task(&format!("part of {task}"), "completed");
        ordinary.task(&format!("after {task}"), "completed");
        front.tasks.send(Ask::message()).task("second", "working");
    }
    assert_eq!(front.team.finish().faults(), [CONFIRMED[0]; 2]);
}
