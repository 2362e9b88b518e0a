//! `invalid_context` and `request_id_reused`.

use super::*;

const IDS: &str = "0123456789abcdef0123456789abcdef-00000000000000a1";

fn sending(asks: impl IntoIterator<Item = Ask>) -> Verdict {
    let scenario = Scenario::new();
    let tools = pair(&scenario, Process::http);
    asks.into_iter().for_each(|ask| tools.call(ask));
    scenario.finish()
}

pub fn upper_case_ids() -> Verdict {
    sending([(); 3].map(|()| tool(Context::raw(&format!("00-{}-01", IDS.to_uppercase())))))
}

#[test]
fn a_malformed_context_is_confirmed_once_for_its_sender() {
    upper_case_ids().expect(&["confirmed invalid_context 3"]);
    for ask in [
        tool(None).header(context(0, 1)),
        tool(context(1, 1)).header(Context::raw("00-1-1-01")),
        tool(context(1, 1).state("no equals sign")),
        tool(None).header(context(1, 1).state("Upper=1")),
        tool(None).header(context(1, 1)).header(context(1, 1)),
        Ask::initialize().meta(context(1, 0)),
    ] {
        sending([ask]).expect(&["confirmed invalid_context 1"]);
    }
}

#[test]
fn unusual_legal_contexts_are_quiet() {
    let forms = ["00-#-00", "00-#-01", "00-#-02", "00-#-03", "cc-#-01-more", " 00-#-01\t"];
    let contexts = forms.map(|form| Context::raw(&form.replace('#', IDS)).state(" a=1 , b=2"));
    sending(contexts.map(|context| tool(context.clone()).header(context))).expect_quiet();
}

#[test]
fn a_malformed_context_on_plain_http_is_not_ours_to_judge() {
    let upload = Ask::http("POST", "/upload", [0, 159, 255]).header(Context::raw("junk"));
    sending([upload, tool(context(1, 1))]).expect_quiet();
}

fn seventh(span: u64) -> Ask {
    tool(context(1, span)).id(7)
}

pub fn one_id_twice(connect: fn(&Process, &Process) -> Peer) -> Verdict {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, connect), None);
    [1, 2].map(|span| tools.send(seventh(span))).into_iter().for_each(Pending::done);
    scenario.finish()
}

#[test]
fn an_id_that_is_open_twice_is_confirmed() {
    for connect in [Process::stdio, Process::libuv, Process::session] {
        let verdict = one_id_twice(connect);
        assert_eq!(verdict.expect(&["confirmed request_id_reused 1"]).summary.calls, 3);
    }
}

#[test]
fn an_id_may_repeat_in_a_log_of_requests() {
    let scenario = Scenario::new();
    let log = scenario.process("agent").stdio(&scenario.unobserved("tee"));
    let _printed = [1, 2].map(|span| log.send(seventh(span)));
    scenario.finish().expect_quiet();
}

#[test]
fn an_id_may_repeat_with_no_session() {
    one_id_twice(Process::http).expect_quiet();
}

#[test]
fn an_id_may_repeat_in_another_session_direction_or_type() {
    for connect in [Process::stdio, Process::libuv, Process::session] {
        let scenario = Scenario::new();
        let one = opened(pair(&scenario, connect), None);
        let other = opened(connect(&one.client, &one.server), None);
        let _open = [one.send(seventh(1)), other.send(seventh(2)), one.send(seventh(3).id("7"))];
        scenario.finish().expect_quiet();
    }
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::stdio), None);
    let call = tools.send(seventh(1));
    tools.reversed().call(Ask::rpc("sampling/createMessage", json!({})).id(7).meta(context(1, 2)));
    call.done();
    scenario.finish().expect_quiet();
}

#[test]
fn an_id_may_repeat_on_a2a_streams() {
    let team = Team::new();
    let mut streams = [1, 2].map(|trace| team.tasks.send(Ask::stream().id(7).header(context(trace, 1))));
    for state in ["submitted", "working", "completed"] {
        streams.iter_mut().zip(["a", "b"]).for_each(|(stream, task)| stream.event(task, state));
    }
    team.finish().expect_quiet();
}

#[test]
fn an_id_is_free_after_a_reply_a_cancel_a_broken_connection_or_a_gap() {
    type BodyEnd = fn(&Scenario, &Peer, Pending);
    let reply: BodyEnd = |_, _, first| first.done();
    let cancel: BodyEnd =
        |_, tools, first| tools.notify("notifications/cancelled", json!({"requestId": first.id}));
    let lost: BodyEnd = |scenario, tools, first| {
        let observed = if tools.client.is_observed() { &tools.client } else { &tools.server };
        scenario.losing(observed, || first.done());
    };
    let hang_up: BodyEnd = |_, _, first| first.hang_up();
    let over_stdio = [reply, cancel, lost].map(|end| (Process::stdio as fn(&_, &_) -> _, end));
    let over_http = [reply, cancel, lost, hang_up].map(|end| (Process::session as fn(&_, &_) -> _, end));
    for (connect, end) in over_stdio.into_iter().chain(over_http) {
        transports::each_view(|scenario, client, server| {
            let tools = opened(connect(&client, &server), None);
            end(scenario, &tools, tools.send(seventh(1)));
            tools.call(seventh(2));
            scenario.finish().expect_quiet();
        });
    }
}

#[test]
fn an_id_is_free_after_an_http_error_whose_body_has_yet_to_come() {
    transports::each_view(|scenario, client, server| {
        let tools = opened(client.session(&server), None);
        let refused = tools.send(seventh(1));
        refused.raw("HTTP/1.1 401 Unauthorized\r\ncontent-length: 2\r\n\r\n");
        tools.call(seventh(1).field("authorization", "Bearer new"));
        refused.raw("no");
        assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok", "error", "ok"]);
    });
}

#[test]
fn an_id_is_free_after_a_reply_that_cannot_be_paired() {
    for (reply, outcome) in [
        (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no"}}"#, "error"),
        (r#"{"jsonrpc":"2.0","id":"7","result":{}}"#, "unanswered"),
        (r#"{"id":7,"result":{}}"#, "unanswered"),
    ] {
        transports::each_view(|scenario, client, server| {
            let tools = opened(client.stdio(&server), None);
            tools.send(seventh(1)).raw(&format!("{reply}\n"));
            (2..4).for_each(|span| tools.call(seventh(span)));
            assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok", outcome, "ok", "ok"], "{reply}");
        });
    }
}

#[test]
fn a_lost_reply_leaves_later_calls_under_its_id_with_their_own() {
    let scenario = Scenario::new();
    let tools = opened(scenario.process("agent").stdio(&scenario.unobserved("tools")), None);
    let first = tools.send(seventh(1));
    scenario.losing(&tools.client, || first.done());
    scenario.wait(LONG);
    tools.send(seventh(2)).fail();
    (3..5).for_each(|span| tools.call(seventh(span)));
    assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok", "unanswered", "error", "ok", "ok"]);
}

#[test]
fn a_late_second_use_may_be_a_retry_unless_it_asks_something_else_and_both_are_answered() {
    let other = || seventh(2).arguments(json!({"other": true}));
    for (second, replies, level) in [
        (seventh(2), 1, "suspected"),
        (seventh(2), 2, "suspected"),
        (other(), 1, "suspected"),
        (other(), 2, "confirmed"),
    ] {
        let scenario = Scenario::new();
        let tools = opened(pair(&scenario, Process::stdio), None);
        let first = tools.send(seventh(1));
        scenario.wait(2000);
        [tools.send(second), first].into_iter().take(replies).for_each(Pending::done);
        scenario.finish().expect(&[&format!("{level} request_id_reused 1")]);
    }
}

#[test]
fn a_gateway_is_not_blamed_for_a_malformed_context_that_it_passes_on() {
    let team = Team::new();
    let inbound = team.planner.http(&team.worker).send(tool(Context::raw("junk")).id("outer"));
    team.tools.call(tool(Context::raw("junk")));
    inbound.done();
    let verdict = team.finish();
    let blamed = verdict.findings().filter(|it| it.rule.name() == "invalid_context").map(|it| it.pid);
    assert_eq!(blamed.collect::<Vec<_>>(), [Some(team.planner.pid)]);
}

#[test]
fn an_id_is_free_after_a_reply_that_cannot_be_paired_on_its_own_stream() {
    for reply in [r#"{"jsonrpc":"2.0","id":"7","result":{}}"#, r#"{"id":7,"result":{}}"#] {
        transports::each_view(|scenario, client, server| {
            let tools = opened(client.session(&server), None);
            tools.send(seventh(1)).raw_event(&format!("data: {reply}"));
            tools.call(seventh(2));
            scenario.finish().expect_quiet();
        });
    }
}

#[test]
fn the_very_same_request_is_confirmed_only_once_both_are_answered() {
    for (replies, level) in [(1, "suspected"), (2, "confirmed")] {
        let scenario = Scenario::new();
        let tools = opened(pair(&scenario, Process::stdio), None);
        [(); 2].map(|()| tools.send(seventh(1))).into_iter().take(replies).for_each(Pending::done);
        scenario.finish().expect(&[&format!("{level} request_id_reused 1")]);
    }
}
