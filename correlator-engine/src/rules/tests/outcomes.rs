//! How a call ends when its reply takes another way, or its stream ends early.

use super::{transports::each_view, *};
use crate::{scenario::Link, wire::Failure};

fn answer(id: u64) -> String {
    format!("data: {}", json!({"jsonrpc": "2.0", "id": id, "result": {}}))
}

fn resume(tools: &Peer, after: &str) -> Pending {
    tools
        .send(Ask::http("GET", "/mcp", "").field("accept", "text/event-stream").field("last-event-id", after))
}

#[test]
fn a_reply_on_a_resumed_stream_answers_its_call() {
    for connect in [Process::session, Process::http] {
        for end in [Pending::done, Pending::break_off, Pending::hang_up] {
            each_view(|scenario, client, server| {
                let tools = opened(connect(&client, &server), None);
                let mut first = tools.send(tool(context(1, 1)).id(7));
                first.raw_event("id: e1\ndata:");
                end(first);
                scenario.wait(5000);
                resume(&tools, "e1").raw_event(&format!("id: e2\n{}", answer(7)));
                assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok"; 2]);
            });
        }
    }
}

#[test]
fn with_no_session_a_resumed_reply_goes_by_the_event_id() {
    each_view(|scenario, client, server| {
        let tools = client.http(&server);
        for (trace, event) in [(1, "a"), (2, "b")] {
            let mut call = tools.send(tool(context(trace, 1)).id(7));
            call.raw_event(&format!("id: {event}\ndata:"));
            call.done();
        }
        resume(&tools, "b").raw_event(&answer(7));
        assert_eq!(scenario.finish().outcomes(), ["unanswered", "ok"]);
    });
}

#[test]
fn a_servers_request_that_is_delivered_again_is_one_call() {
    let params = json!({"_meta": {"traceparent": context(1, 2).traceparent}});
    let question = json!({"jsonrpc": "2.0", "id": 0, "method": "roots/list", "params": params});
    let question = format!("id: e2\ndata: {question}");
    each_view(|scenario, client, server| {
        let tools = opened(client.session(&server), None);
        let mut first = tools.send(tool(context(1, 1)).id(7));
        ["id: e1\ndata:", &question].into_iter().for_each(|event| first.raw_event(event));
        first.break_off();
        let mut again = resume(&tools, "e1");
        again.raw_event(&question);
        let roots = json!({"jsonrpc": "2.0", "id": 0, "result": {"roots": []}});
        tools.send(Ask::http("POST", "/mcp", roots.to_string())).status(202);
        again.raw_event(&answer(7));
        assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok"; 3]);
    });
}

#[test]
fn a_reply_of_the_2024_transport_answers_its_call_whatever_the_client_accepts() {
    for url in ["/messages?sessionId=s1", "/messages/?session_id=s1", "/inbox/s1"] {
        for accepted in ["*/*", "application/json, text/event-stream"] {
            each_view(|scenario, client, server| {
                let tools = client.http(&server);
                let mut events =
                    tools.send(Ask::http("GET", "/sse", "").field("accept", "text/event-stream"));
                events.raw_event(&format!("event: endpoint\ndata: {url}"));
                let call = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/list"});
                tools.send(Ask::http("POST", url, call.to_string()).field("accept", accepted)).status(202);
                events.raw_event(&answer(7));
                assert_eq!(scenario.finish().outcomes(), ["ok"], "{url} {accepted}");
            });
        }
    }
}

#[test]
fn a_stream_that_ends_early_is_cancelled_by_its_client_or_failed_by_its_server() {
    let ends: [(_, fn(Pending), _); 5] = [
        ("working", Pending::hang_up, "cancelled"),
        ("working", Pending::break_off, "error"),
        ("working", Pending::done, "ok"),
        ("completed", Pending::hang_up, "ok"),
        ("input-required", Pending::hang_up, "ok"),
    ];
    for (dialect, (state, end, outcome)) in Dialect::ALL.into_iter().flat_map(|it| ends.map(|end| (it, end)))
    {
        each_view(|scenario, client, server| {
            let mut stream = client.a2a(&server, dialect).send(Ask::stream().header(context(1, 1)));
            ["submitted", state].into_iter().for_each(|state| stream.event("t", state));
            end(stream);
            assert_eq!(scenario.finish().expect_quiet().outcomes(), [outcome], "{dialect:?} {state}");
        });
    }
}

#[test]
fn a_reply_before_the_end_of_its_request_leaves_one_call() {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).to_string();
    let head = format!("POST /mcp HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n", body.len());
    for is_body_written_first in [false, true] {
        each_view(|scenario, client, server| {
            let [there, back] = Link::tcp(&client, &server);
            there.send(head.as_bytes());
            is_body_written_first.then(|| there.writer.transfer(body.as_bytes()));
            back.send(b"HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n");
            (!is_body_written_first).then(|| there.writer.transfer(body.as_bytes()));
            there.reader.transfer(body.as_bytes());
            assert_eq!(scenario.finish().outcomes(), ["error"]);
        });
    }
}

#[test]
fn an_error_says_how_the_call_failed() {
    let scenario = Scenario::new();
    let tools = pair(&scenario, Process::http);
    tools.send(tool(context(1, 1))).fail();
    tools.send(tool(context(2, 1))).reply(json!({"isError": true}));
    tools.send(tool(context(3, 1))).status(503);
    tools.call(tool(context(4, 1)));
    let failures: Vec<_> = scenario.finish().calls().map(|it| it.failure).collect();
    assert_eq!(
        failures,
        [Some(Failure::JsonRpc(-32602)), Some(Failure::Tool), Some(Failure::Http(503)), None]
    );
}

#[test]
fn a_stream_that_is_dropped_before_its_first_event_is_cancelled() {
    each_view(|scenario, client, server| {
        let mut stream = client.a2a(&server, Dialect::JsonRpc10).send(Ask::stream().header(context(1, 1)));
        stream.raw_event(": ping");
        stream.hang_up();
        assert_eq!(scenario.finish().outcomes(), ["cancelled"]);
    });
}
