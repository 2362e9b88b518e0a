//! `ghost_span`.

use super::*;

const GHOST: &[&str] = &["confirmed ghost_span 1"];

const MAYBE: &[&str] = &["suspected ghost_span 1"];
/// Milliseconds after which no span is clean-up.
const LATE: u64 = 6000;

fn after_task(state: &'static str, late: impl Fn(&Work) -> Draft) -> impl Fn(&Play) {
    after_pause(state, LATE, late)
}

fn after_pause(state: &'static str, pause: u64, late: impl Fn(&Work) -> Draft) -> impl Fn(&Play) {
    move |play| {
        let work = Work::begin(play);
        work.end(state);
        play.scenario.wait(pause);
        late(&work).end();
    }
}

#[test]
fn span_under_an_ended_task() {
    for state in ["completed", "failed", "canceled"] {
        expect(BOTH, GHOST, after_task(state, |work| work.span(5)));
    }
}

#[test]
fn span_that_may_be_clean_up_is_suspected_and_confirmed_by_strict() {
    expect(BOTH, MAYBE, after_pause("completed", 2000, |work| work.span(5)));
    expect_strictly(BOTH, GHOST, after_pause("completed", 0, |work| work.span(5)));
    let calling = |pause| after_pause("completed", pause, |work| work.span(5).client().tool_call(7));
    expect(BOTH, MAYBE, calling(0));
    expect(BOTH, GHOST, calling(2000));
}

#[test]
fn storing_a_tasks_last_state_is_quiet() {
    let storing =
        |pause| after_pause("completed", pause, |work| work.span(5).client().with("db.system", "sqlite"));
    expect_quiet(BOTH, storing(0));
    expect(BOTH, GHOST, storing(LATE));
}

#[test]
fn declared_work_under_an_ended_task_is_quiet() {
    expect_quiet(BOTH, after_task("completed", |work| work.span(5).with("resume_nonce", "1")));
    expect_quiet(BOTH, after_task("completed", |work| work.span(5).with("task_status", "completed")));
    expect(BOTH, GHOST, after_task("completed", |work| work.span(5).with("task_status", "working")));
}

#[test]
fn work_declared_on_the_wire_is_quiet() {
    let calling = |key, value| {
        after_task("completed", move |work| {
            let span = work.span(5).client().tool_call(7);
            work.worker.http(&work.play.process("tools")).call(tool(1, 5, 7).tag(key, value));
            span
        })
    };
    expect_quiet(WIRE, calling("resume_nonce", "1"));
    expect_quiet(WIRE, calling("task_status", "completed"));
    expect(WIRE, GHOST, calling("other", "1"));
}

#[test]
fn a_ghost_that_calls_after_a_cancel_is_one_finding() {
    let story = after_task("canceled", |work| {
        let span = work.span(5).client().tool_call(7);
        work.worker.http(&work.play.process("tools")).call(tool(1, 5, 7));
        span
    });
    expect(WIRE, &["confirmed work_after_cancel 1"], story);
}

#[test]
fn tidying_up_after_a_task_is_quiet() {
    let cancelling = |work: &Work| work.span(5).client().with("mcp.method.name", "notifications/cancelled");
    expect_quiet(BOTH, after_task("canceled", cancelling));
    let sending = |key, verb| after_task("completed", move |work| work.span(5).client().with(key, verb));
    expect_quiet(BOTH, sending("http.method", "DELETE"));
    expect_quiet(BOTH, sending("http.request.method", "DELETE"));
    expect_strictly(BOTH, GHOST, sending("http.request.method", "DELETE"));
    expect_quiet(BOTH, sending("http.request.method", "POST"));
    expect(BOTH, GHOST, sending("http.request.method", "PUT"));
    let posting_a_call = after_task("completed", |work| {
        let span = work.span(5).client().with("http.request.method", "POST");
        work.worker.http(&work.play.process("tools")).call(Ask::tool("add").header(context(1, 5)));
        span
    });
    expect(WIRE, GHOST, posting_a_call);
}

#[test]
fn task_that_outlives_its_request_is_quiet() {
    expect_quiet(BOTH, after_task("working", |work| work.span(5)));
    expect_quiet(BOTH, after_task("input-required", |work| work.span(5)));
    expect_quiet(BOTH, |play| {
        let work = Work::begin(play);
        let step = work.span(5);
        work.end("completed");
        work.span(6).under(5).end();
        step.end();
    });
}

#[test]
fn work_under_the_poll_or_the_orchestrators_spans_is_quiet() {
    expect_quiet(BOTH, after_task("completed", |work| work.span(5).under(4)));
    expect_quiet(BOTH, after_task("completed", |work| work.play.span(&work.tasks.client, 1, 5).under(2)));
}

#[test]
fn state_of_a_task_that_was_handed_out_does_not_end_this_one() {
    expect_quiet(BOTH, |play| {
        let work = Work::begin(play);
        work.span(5).client().message("n").with("a2a.task.state", "TASK_STATE_COMPLETED").end();
        play.scenario.wait(200);
        work.span(6).end();
    });
}

#[test]
fn short_task_id_of_another_service_is_another_task() {
    expect_quiet(GATE, |play| {
        let [one, other] = ["one", "other"].map(|name| play.process(name));
        play.span(&one, 1, 1).with("a2a.task.id", "1").end();
        play.span(&other, 2, 1).with("a2a.task.id", "1").with("a2a.task.state", "completed").end();
        play.scenario.wait(5000);
        play.span(&one, 1, 2).under(1).end();
    });
}

#[test]
fn end_told_by_another_host_must_be_beyond_clock_skew() {
    for (pause, line) in [(200, MAYBE[0]), (LATE, GHOST[0])] {
        expect(GATE, &[line], |play| {
            let work = Work::begin(play);
            let poll =
                play.span(&work.tasks.client, 1, 4).under(1).client().with("a2a.method.name", "GetTask");
            poll.with("a2a.task.id", TASK).with("a2a.task.state", "completed").end();
            play.scenario.wait(pause);
            work.span(5).end();
        });
    }
}

/// The span 1-2 is that of `initialize`, and 1-1 is its parent.
fn after_session(is_closed: bool, late: impl Fn(&Play, &Process) -> Draft) -> impl Fn(&Play) {
    move |play| {
        let session = play.process("agent").stdio(&play.process("tools"));
        let connect = play.span(&session.client, 1, 1);
        let opener = play.span(&session.client, 1, 2).under(1).client().with("mcp.method.name", "initialize");
        session.call(Ask::initialize().meta(context(1, 2)));
        opener.end();
        connect.end();
        if is_closed {
            session.close();
        }
        play.scenario.wait(200);
        late(play, &session.client).end();
    }
}

#[test]
fn span_under_the_opener_of_an_ended_session() {
    let under = |parent| move |play: &Play, agent: &Process| play.span(agent, 1, 5).under(parent);
    expect(WIRE, GHOST, after_session(true, under(2)));
    expect_quiet(GATE, after_session(true, under(2)));
    expect_quiet(WIRE, after_session(false, under(2)));
    expect_quiet(WIRE, after_session(true, under(1)));
    expect_quiet(WIRE, after_session(true, |play, agent| under(2)(play, agent).with("resume_nonce", "1")));
}

#[test]
fn context_lent_to_an_opener_stays_usable() {
    expect_quiet(WIRE, |play| {
        let work = Work::begin(play);
        let session = work.worker.stdio(&play.process("tools"));
        session.call(Ask::initialize().meta(context(1, 2)));
        session.close();
        play.scenario.wait(200);
        work.span(5).under_remote(2).end();
    });
}

#[test]
fn clean_up_under_the_span_of_the_job_that_had_the_session_is_cleared() {
    for label in [|job| job, Draft::client] {
        expect(WIRE, &[], |play| {
            let agent = play.process("agent");
            let locks = agent.http(&play.process("locks"));
            let job = label(play.span(&agent, 1, 1));
            let session = agent.stdio(&play.process("tools"));
            session.call(Ask::initialize().meta(context(1, 1)));
            let call = play.span(&agent, 1, 2).under(1).client().tool_call(7);
            session.call(tool(1, 2, 7));
            call.end();
            session.close();
            locks.call(tool(1, 1, 8));
            job.end();
            play.scenario.wait(LATE);
            play.span(&agent, 1, 3).under(1).end();
        });
    }
}

#[test]
fn call_under_the_ended_openers_own_span_is_confirmed() {
    expect(WIRE, &["confirmed ghost_call 1"], |play| {
        let session = play.process("agent").stdio(&play.process("tools"));
        let opener = play.span(&session.client, 1, 2).under(1).client().with("mcp.method.name", "initialize");
        session.call(Ask::initialize().meta(context(1, 2)));
        opener.end();
        session.close();
        session.client.http(&play.process("other")).call(tool(1, 2, 7));
    });
}

#[test]
fn a_confirmed_call_is_cleared_too_if_its_parent_was_still_open() {
    expect(WIRE, &[], |play| {
        let (agent, server) = (play.process("agent"), play.process("tools"));
        let job = play.span(&agent, 1, 1);
        let [first, second] = [(); 2].map(|()| agent.session(&server));
        first.call(Ask::initialize().meta(context(1, 1)));
        first.call(tool(1, 2, 7));
        first.close();
        second.call(Ask::initialize().meta(context(1, 3)));
        second.call(tool(1, 1, 8));
        job.end();
    });
}

#[test]
fn clean_up_may_begin_with_a_slow_step() {
    let play = Play::new(Scenario::new(), Route::Wire, 0);
    let work = Work::begin(&play);
    work.end("completed");
    for (id, duration) in [(5, 3000), (6, 10)] {
        let step = work.span(id).client().tool_call(id);
        play.scenario.wait(duration);
        step.end();
    }
    play.finish().expect(&["suspected ghost_span 2"]);
}
