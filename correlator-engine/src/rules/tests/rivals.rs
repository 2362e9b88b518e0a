//! Whose write it is, when a cancelled task has company or no trace.

use super::{causes::question, *};
use crate::rules::spans::tests::{Play, Route};

const CONFIRMED: &[&str] = &["confirmed write_after_cancel 1"];
const SUSPECTED: &[&str] = &["suspected write_after_cancel 1"];

fn bare_write() -> Ask {
    Ask::tool("create_entities").arguments(entities("plan", "half done"))
}

/// Two tasks in one trace, of which the first has been cancelled.
fn hedged(texts: [&str; 2]) -> Team {
    let team = Team::new();
    for (span, task) in [(1, "slow"), (2, "fast")] {
        team.tasks
            .send(Ask::message().text(texts[span as usize - 1]).header(context(1, span)))
            .task(task, "working");
    }
    team.cancel("slow");
    team
}

#[test]
fn a_task_that_is_asked_again_or_is_the_faster_writes_in_peace() {
    for has_finished in [false, true] {
        let again = Team::new();
        again.cancelled("slow", 1);
        again.begin(context(1, 1)).task("fast", "working");
        for team in [again, hedged(["go", "go"])] {
            if has_finished {
                team.tasks.send(Ask::get_task("fast")).task("fast", "completed");
            }
            team.tools.call(tool(context(1, 8)));
            team.memory.call(write(context(1, 9)));
            assert_eq!(team.finish().expect_quiet().quarantined(), 0);
        }
    }
}

#[test]
fn a_parent_id_tells_two_tasks_of_a_trace_apart() {
    for (parent, expected) in [(1, CONFIRMED), (2, &[])] {
        let team = hedged(["go", "go"]);
        team.memory.call(write(context(1, parent)));
        team.finish().expect(expected);
    }
}

#[test]
fn so_does_a_value_once_the_other_has_done_work_of_its_own() {
    let (slow, fast) = ("T-81f3a", "T-27c9b");
    let plays: [(&[_], &[_], _); 3] =
        [(&[slow, fast], CONFIRMED, 1), (&[slow], SUSPECTED, 0), (&[fast], &[], 0)];
    for (orders, expected, quarantined) in plays {
        let team = hedged(["file T-81f3a", "file T-27c9b"]);
        for order in orders {
            team.memory
                .call(Ask::tool("create_entities").arguments(entities(order, "filed")).meta(context(1, 9)));
        }
        assert_eq!(team.finish().expect(expected).quarantined(), quarantined);
    }
}

#[test]
fn so_do_spans_that_come_after_the_write_and_its_read() {
    let both = &["confirmed write_after_cancel 1", "confirmed tainted_read 1"][..];
    for (parent, expected) in [(1, both), (2, &[])] {
        let team = hedged(["go", "go"]);
        let spans = Play::new(team.scenario.clone(), Route::Wire, 0);
        let (served, step) =
            (spans.span(&team.worker, 1, 7).under_remote(parent).server(), spans.span(&team.worker, 1, 8));
        let plan = || holding(entities("plan", "half done"));
        team.memory.send(write(context(1, 8))).reply(plan());
        team.memory.send(Ask::tool("read_graph").meta(context(1, 2))).reply(plan());
        step.under(7).end();
        served.end();
        let verdict = spans.finish();
        assert_eq!(verdict.expect(expected).quarantined(), expected.len() / 2);
    }
}

#[test]
fn so_does_the_model_with_no_trace_at_all() {
    for (writer, expected) in [(0, CONFIRMED), (1, &[])] {
        let team = Team::new();
        let model = team.worker.http(&team.scenario.unobserved("model"));
        let mut talks = [1, 2].map(|n| {
            team.tasks.send(Ask::message().text(&question(n))).task(&n.to_string(), "working");
            let talk = Conversation::new(Provider::Chat, &question(n));
            Some((model.send(talk.prompt()), talk))
        });
        team.cancel("1");
        let ask = ToolUse::new(1, "create_entities", entities("plan", "half done"));
        let (prompt, mut talk) = talks[writer].take().unwrap();
        talk.reply(prompt, "reply", std::slice::from_ref(&ask));
        team.memory.call(ask.call());
        assert_eq!(team.finish().faults(), expected);
    }
}

/// The first task's model has written the request's own words, which must not make the second prompt its own too.
#[test]
fn a_twin_with_the_same_text_keeps_its_own_conversation() {
    let team = Team::new();
    let model = team.worker.http(&team.scenario.unobserved("model"));
    let asks = [
        ToolUse::new(1, "delegate", json!({"request": question(1)})),
        ToolUse::new(2, "create_entities", entities("plan", "half done")),
    ];
    for (task, ask) in ["slow", "fast"].into_iter().zip(&asks) {
        team.tasks.send(Ask::message().text(&question(1)).header(context(1, 1))).task(task, "working");
        let mut talk = Conversation::new(Provider::Chat, &question(1));
        talk.reply(model.send(talk.prompt()), task, std::slice::from_ref(ask));
    }
    team.cancel("slow");
    team.memory.call(asks[1].call().meta(context(1, 9)));
    team.finish().expect_quiet();
}

/// What is found, apart from notices, when a write with no context follows the cancel of an untraced task.
fn untraced(before: fn(&Team), writes: usize) -> Verdict {
    let team = Team::new();
    before(&team);
    team.tasks.send(Ask::message()).task("t", "working");
    team.cancel("t");
    (0..writes).for_each(|_| team.memory.call(bare_write()));
    team.finish()
}

#[test]
fn with_nothing_else_going_on_one_write_is_suspected_and_one_after_each_of_three_cancels_is_confirmed() {
    let traced: fn(u64) -> Option<Context> = |trace| Some(context(trace, 1));
    let bare: fn(u64) -> Option<Context> = |_| None;
    for (inbound, outbound) in [(bare, bare), (traced, bare), (bare, traced)] {
        for (tasks, expected) in [(1, SUSPECTED), (2, SUSPECTED), (3, CONFIRMED)] {
            let team = Team::new();
            for n in 1..=tasks {
                team.tasks.send(Ask::message().header(inbound(n))).task(&n.to_string(), "working");
                team.cancel(&n.to_string());
                team.memory.call(bare_write().meta(outbound(n)));
            }
            let verdict = team.finish();
            assert_eq!(
                (verdict.faults(), verdict.quarantined()),
                (vec![expected[0].into(); tasks as usize], tasks as usize)
            );
        }
    }
}

#[test]
fn writes_that_repeat_may_be_a_timers_and_are_not_quarantined() {
    let verdict = untraced(|_| {}, 3);
    assert_eq!((verdict.faults(), verdict.quarantined()), (vec!["suspected write_after_cancel 3".into()], 0));
}

#[test]
fn a_task_that_is_only_told_to_try_again_writes_in_peace() {
    for (is_traced, has_finished) in [(true, false), (true, true), (false, true)] {
        let (team, traced) = (Team::new(), |span| is_traced.then(|| context(1, span)));
        let text = if is_traced { "try again" } else { "file T-81f3a" };
        team.tasks.send(Ask::message().text("file T-81f3a").header(traced(1))).task("first", "working");
        team.cancel("first");
        let state = if has_finished { "completed" } else { "working" };
        team.tasks.send(Ask::message().text(text).header(traced(2))).task("second", state);
        team.memory
            .call(Ask::tool("create_entities").arguments(entities("T-81f3a", "filed")).meta(traced(3)));
        assert_eq!(team.finish().faults(), [""; 0]);
    }
}

#[test]
fn words_that_only_cancelled_tasks_brought_are_theirs_beside_a_live_one() {
    let team = Team::new();
    for (task, text) in [("live", "file T-27c9b"), ("first", "file T-81f3a"), ("second", "file T-81f3a")] {
        team.tasks.send(Ask::message().text(text)).task(task, "working");
    }
    ["first", "second"].into_iter().for_each(|task| team.cancel(task));
    for order in ["T-81f3a", "T-27c9b"] {
        team.memory.call(Ask::tool("create_entities").arguments(entities(order, "filed")));
    }
    assert_eq!(team.finish().faults(), CONFIRMED);
}

#[test]
fn a_task_that_refused_its_cancel_and_finished_hides_nothing() {
    let refusing = |team: &Team| {
        team.tasks.send(Ask::message()).task("other", "working");
        team.tasks.send(Ask::cancel_task("other")).fail();
        team.tasks.send(Ask::get_task("other")).task("other", "completed");
    };
    assert_eq!(untraced(refusing, 1).faults(), SUSPECTED);
}

#[test]
fn a_background_job_and_a_live_task_explain_it() {
    let explanations: [fn(&Team); 2] = [
        |team| (0..2).for_each(|_| team.memory.call(bare_write())),
        |team| team.tasks.send(Ask::message()).task("other", "working"),
    ];
    for explanation in explanations {
        assert_eq!(untraced(explanation, 1).faults(), [""; 0]);
    }
}

#[test]
fn an_old_cancel_explains_nothing() {
    let team = Team::new();
    team.tasks.send(Ask::message()).task("t", "working");
    team.cancel("t");
    team.scenario.wait(LONG);
    team.memory.call(bare_write());
    assert_eq!(team.finish().faults(), [""; 0]);
}

#[test]
fn a_request_that_finished_before_a_task_began_hides_nothing_of_it() {
    let after_a_round = |team: &Team| {
        team.tasks.send(Ask::message()).task("first", "working");
        team.cancel("first");
        team.tasks.send(Ask::message()).task("ordinary", "completed");
    };
    assert_eq!(untraced(after_a_round, 1).faults(), SUSPECTED);
}

/// A server that only answers is soon no longer searched for causes.
#[test]
fn a_retry_is_known_by_its_words_however_much_was_answered_before_the_first_call() {
    for is_agent in [true, false] {
        let scenario = Scenario::new();
        let [user, worker, memory] = ["user", "worker", "memory"].map(|name| scenario.process(name));
        let (tasks, tools) = (user.a2a(&worker, Dialect::JsonRpc10), user.stdio(&worker));
        let ask = || match is_agent {
            true => tasks.send(Ask::message().text("file T-81f3a")),
            false => tools.send(Ask::tool("file").arguments(json!({"order": "T-81f3a"}))),
        };
        let first = ask();
        if is_agent {
            first.task("t", "working");
            tasks.send(Ask::cancel_task("t")).task("t", "canceled");
        } else {
            tools.notify("notifications/cancelled", json!({"requestId": first.id}));
        }
        (0..10).for_each(|_| tools.call(Ask::rpc("ping", json!({}))));
        let _retry = ask();
        scenario.wait(200);
        worker.http(&memory).call(Ask::tool("create_entities").arguments(entities("T-81f3a", "filed")));
        assert_eq!(scenario.finish().faults(), [""; 0]);
    }
}

#[test]
fn a_timer_that_follows_only_some_cancels_makes_no_pattern() {
    let team = Team::new();
    for n in 1..=6 {
        team.tasks.send(Ask::message()).task(&n.to_string(), "working");
        team.cancel(&n.to_string());
        if n % 2 == 0 {
            team.memory.call(bare_write());
        }
    }
    assert_eq!(team.finish().faults(), [SUSPECTED[0]; 3]);
}
