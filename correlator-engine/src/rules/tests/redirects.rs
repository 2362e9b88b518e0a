//! A request that is redirected and sent again is one call.

use super::{transports::each_view, *};

/// The header has a span for each attempt, as with an instrumented client.
fn redirected(from: &Peer, to: &Peer, status: u16, ask: Ask, trace: u64) -> Pending {
    let ask = ask.id(trace).message_id(&trace.to_string());
    from.send(ask.clone().header(context(trace, 1))).status(status);
    to.send(ask.header(context(trace, 2)))
}

#[test]
fn each_call_of_a_session_that_is_always_redirected_counts_once() {
    for (status, base) in [(307, ""), (307, "/v2"), (308, "/v2")] {
        each_view(|scenario, client, server| {
            let from = client.session(&server);
            let to = from.under(base);
            redirected(&from, &to, status, Ask::initialize(), 1).done();
            let (first, second) =
                [2, 3].map(|trace| redirected(&from, &to, status, tool(None), trace)).into();
            second.fail();
            first.done();
            let verdict = scenario.finish();
            assert_eq!(verdict.expect_quiet().outcomes(), ["ok", "ok", "error"]);
            let first = verdict.calls().next().unwrap().session;
            assert!(first.is_some() && verdict.calls().all(|it| it.session == first));
        });
    }
}

#[test]
fn a_call_that_is_redirected_elsewhere_has_the_server_that_answered_it() {
    let scenario = Scenario::new();
    let from = pair(&scenario, Process::http);
    let to = from.served_by(&scenario.process("other"));
    redirected(&from, &to, 307, tool(None), 1).done();
    let verdict = scenario.finish();
    assert_eq!(
        verdict.expect_quiet().calls().map(|it| it.server_pid).collect::<Vec<_>>(),
        [Some(to.server.pid)]
    );
}

#[test]
fn a_redirected_message_begins_its_task() {
    for dialect in Dialect::ALL {
        let team = Team::on(Scenario::new(), dialect);
        let moved = team.tasks.under("/agent");
        redirected(&team.tasks, &moved, 307, Ask::message(), 1).task("t", "working");
        redirected(&team.tasks, &moved, 307, Ask::cancel_task("t"), 2).task("t", "canceled");
        team.scenario.wait(200);
        team.memory.call(write(context(1, 3)));
        assert_eq!(team.finish().expect(&["confirmed write_after_cancel 1"]).summary.calls, 5);
    }
}

#[test]
fn a_redirect_that_is_not_followed_is_an_error() {
    each_view(|scenario, client, server| {
        let tools = client.http(&server);
        tools.send(tool(context(1, 1)).id(1)).status(307);
        scenario.wait(10_000);
        tools.call(tool(context(1, 1)).id(1));
        assert_eq!(scenario.finish().expect_quiet().outcomes(), ["error", "ok"]);
    });
}
