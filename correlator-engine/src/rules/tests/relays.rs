//! Requests that are copied on their way, or to a log, stay one call.

use super::*;
use crate::{scenario::Link, wire::Outcome};

type Way = fn(&Scenario, &Process, &Process) -> Peer;

const WAYS: [(&str, Way); 8] = [
    ("cat before", |it, client, server| client.stdio_through(&[&it.process("cat")], server, &[])),
    ("cat after", |it, client, server| client.stdio_through(&[], server, &[&it.process("cat")])),
    ("cat on both sides", |it, client, server| {
        client.stdio_through(&[&it.process("cat")], server, &[&it.process("cat")])
    }),
    ("two cats before", |it, client, server| {
        client.stdio_through(&[&it.process("cat"), &it.process("cat")], server, &[])
    }),
    ("socat", |it, client, server| {
        let socat = it.process("socat");
        client.stdio_through(&[&socat], server, &[&socat])
    }),
    ("two socats", |it, client, server| {
        let [one, other] = [(); 2].map(|()| it.process("socat"));
        client.stdio_through(&[&one, &other], server, &[&other, &one])
    }),
    ("socat on a session", |it, client, server| client.session(server).through(&it.process("socat"))),
    ("socat with no session", |it, client, server| client.http(server).through(&it.process("socat"))),
];

fn each_way(play: impl Fn(&str, &Scenario, Peer)) {
    for ((name, connect), is_reader_first) in WAYS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let scenario = Scenario::new();
        scenario.see_reader_first(is_reader_first);
        let peer = connect(&scenario, &scenario.process("agent"), &scenario.process("tools"));
        play(&format!("{name}, reader first: {is_reader_first}"), &scenario, peer);
    }
}

#[test]
fn a_relayed_call_is_one_call_from_its_client_to_its_server() {
    each_way(|how, scenario, tools| {
        let opener = tools.send(Ask::initialize().meta(context(1, 1)));
        scenario.wait(if how.starts_with("two") { 0 } else { 500 });
        opener.done();
        let (first, second) = [2, 3].map(|n| tools.send(tool(context(n, n)))).into();
        second.fail();
        first.done();
        tools.call(tool(context(4, 4)).id(2));
        let verdict = scenario.finish();
        assert_eq!(verdict.expect_quiet().outcomes(), ["ok", "ok", "error", "ok"], "{how}");
        for call in verdict.calls() {
            let ends = (Some(tools.client.pid), Some(tools.server.pid));
            assert_eq!((call.client_pid, call.server_pid), ends, "{how}");
        }
    });
}

#[test]
fn a_relay_is_not_blamed_for_its_clients_fault() {
    let faults: [(_, fn(&Peer)); 3] = [
        ("confirmed invalid_context 1", |tools| tools.call(tool(Context::raw("junk")))),
        ("suspected session_scoped_context 1", |tools| tools.call(tool(context(1, 1)))),
        ("confirmed request_id_reused 1", |tools| {
            [2, 3].map(|n| tools.send(tool(context(n, 1)).id(7))).into_iter().for_each(Pending::done);
        }),
    ];
    for (line, fault) in faults {
        each_way(|how, scenario, tools| {
            if line.contains("request_id") && how.contains("no session") {
                return;
            }
            let tools = opened(tools, context(1, 1));
            fault(&tools);
            let verdict = scenario.finish();
            assert_eq!(verdict.lines(), [line], "{how}");
            assert_eq!(verdict.findings().next().unwrap().pid, Some(tools.client.pid), "{how}");
        });
    }
}

#[test]
fn a_server_behind_a_relay_is_judged_by_what_it_serves() {
    for (sent, expected) in [(None, &["confirmed context_dropped 1"][..]), (Some(context(2, 2)), &[])] {
        each_way(|how, scenario, gateway| {
            let gateway = opened(gateway, context(1, 1));
            let inbound = gateway.send(tool(context(2, 1)).arguments(json!({"a": 1})));
            let upstream = gateway.server.http(&scenario.process("upstream"));
            upstream.call(tool(sent.clone()).arguments(json!({"a": 1})));
            inbound.done();
            let verdict = scenario.finish();
            assert_eq!(verdict.lines(), expected, "{how}");
            assert!(verdict.findings().all(|it| it.pid == Some(gateway.server.pid)), "{how}");
        });
    }
}

#[test]
fn a_servers_request_and_a_cancel_pass_a_relay_too() {
    each_way(|how, scenario, tools| {
        if how.contains("session") {
            return;
        }
        let tools = opened(tools, context(1, 1));
        let call = tools.send(tool(context(2, 1)));
        tools.reversed().call(Ask::rpc("sampling/createMessage", json!({})).meta(context(2, 2)));
        tools.notify("notifications/cancelled", json!({"requestId": call.id}));
        tools.call(tool(context(3, 1)));
        assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok", "cancelled", "ok", "ok"], "{how}");
    });
}

fn request(id: u64) -> Vec<u8> {
    let params = json!({"name": "add", "_meta": {"traceparent": context(id, 1).traceparent}});
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})).into()
}

#[test]
fn a_request_that_is_also_logged_is_one_call() {
    for connect in [Process::stdio, Process::session] {
        for (is_logged_first, is_by_server) in [(true, false), (false, false), (false, true)] {
            let scenario = Scenario::new();
            let tools = opened(pair(&scenario, connect), None);
            let writer = if is_by_server { &tools.server } else { &tools.client };
            let log = Link::pipe(writer, &scenario.process("logger"));
            for id in 2..5 {
                is_logged_first.then(|| log.send(&request(id)));
                let call = tools.send(tool(context(id, 1)).id(id));
                (!is_logged_first).then(|| log.send(&request(id)));
                call.done();
            }
            assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok"; 4]);
        }
    }
}

#[test]
fn a_log_of_requests_and_their_replies_holds_no_call() {
    let scenario = Scenario::new();
    let log = Link::pipe(&scenario.process("agent"), &scenario.process("logger"));
    for id in 1..4 {
        log.send(&request(id));
        scenario.wait(200);
        log.send(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": {}})).as_bytes());
    }
    assert_eq!(scenario.finish().expect(&[]).summary.calls, 0);
}

#[test]
fn a_server_that_never_answers_is_no_log() {
    let scenario = Scenario::new();
    let tools = pair(&scenario, Process::stdio);
    let _waiting = [1, 2].map(|n| tools.send(tool(context(n, 1))));
    let verdict = scenario.finish();
    assert_eq!(verdict.calls().map(|it| it.outcome).collect::<Vec<_>>(), [Outcome::Unanswered; 2]);
}

#[test]
fn the_same_request_to_two_servers_is_two_calls() {
    let scenario = Scenario::new();
    let agent = scenario.process("agent");
    let servers = [(); 2].map(|()| agent.stdio(&scenario.process("tools")));
    for trace in [1, 2] {
        let calls = servers.each_ref().map(|it| it.send(tool(context(trace, 1))));
        scenario.wait(200);
        calls.into_iter().for_each(Pending::done);
    }
    assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok"; 4]);
}

#[test]
fn a_log_that_is_written_in_bursts_adds_no_call() {
    let scenario = Scenario::new();
    let tools = opened(pair(&scenario, Process::stdio), None);
    (2..50).for_each(|id| tools.call(tool(context(id, 1)).id(id)));
    Link::pipe(&tools.client, &scenario.process("logger"))
        .send(&(2..50).flat_map(request).collect::<Vec<_>>());
    assert_eq!(scenario.finish().expect_quiet().outcomes(), ["ok"; 49]);
}

#[test]
fn a_proxy_that_changes_the_middle_of_a_long_message_is_no_relay() {
    let scenario = Scenario::new();
    let near = pair(&scenario, Process::stdio);
    let far = near.server.stdio(&scenario.process("upstream"));
    let padding = "x".repeat(400);
    let ask = |flags| tool(context(1, 1).flags(flags)).tag("a", &padding).tag("z", &padding);
    let inbound = near.send(ask(1));
    far.call(ask(0));
    inbound.done();
    assert_eq!(scenario.finish().expect(&["confirmed context_mutated 1"]).summary.calls, 2);
}

#[test]
fn a_gateway_that_merges_its_clients_unchanged_answers_for_their_ids() {
    let scenario = Scenario::new();
    let gateway = scenario.process("gateway");
    let far = gateway.stdio(&scenario.process("tools"));
    let clients = [(); 2].map(|()| scenario.process("agent").stdio(&gateway));
    let pass_on = |client: &Peer, ask: Ask| [client.send(ask.clone()), far.send(ask)];
    let answer = |calls: [Pending; 2]| calls.into_iter().rev().for_each(Pending::done);
    for (client, trace) in clients.iter().zip(1..) {
        answer(pass_on(client, Ask::initialize().id(0).meta(context(trace, 1))));
    }
    [0, 1].map(|n| pass_on(&clients[n], tool(context(10 + n as u64, 1)).id(1))).into_iter().for_each(answer);
    let verdict = scenario.finish();
    assert_eq!(
        verdict.expect(&["confirmed request_id_reused 1"]).findings().next().unwrap().pid,
        Some(gateway.pid)
    );
}
