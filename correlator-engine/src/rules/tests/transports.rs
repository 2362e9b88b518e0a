//! Every transport and dialect gives the same calls, whichever ends are observed and in whichever order.

use super::*;
use crate::{scenario::Link, wire::Outcome};

/// A client and a server, with either or both observed, and their events in either order.
pub fn each_view(play: impl Fn(&Scenario, Process, Process)) {
    for (sees_client, sees_server, is_reader_first) in
        [(true, true, false), (true, true, true), (true, false, false), (false, true, false)]
    {
        let scenario = Scenario::new();
        scenario.see_reader_first(is_reader_first);
        let start = |name, is_seen| if is_seen { scenario.process(name) } else { scenario.unobserved(name) };
        play(&scenario, start("client", sees_client), start("server", sees_server));
    }
}

#[test]
fn each_mcp_call_is_reported_once() {
    for connect in [Process::stdio, Process::libuv, Process::session, Process::http] {
        each_view(|scenario, client, server| {
            let tools = connect(&client, &server);
            tools.call(Ask::initialize().meta(context(1, 1)));
            let (first, second) = [2, 3].map(|n| tools.send(Ask::tool("add").meta(context(n, n)))).into();
            second.fail();
            first.done();
            let verdict = scenario.finish();
            let calls: Vec<_> = verdict.expect_quiet().calls().map(|it| (it.key.0, it.outcome)).collect();
            assert_eq!(calls, [(1, Outcome::Ok), (3, Outcome::Error), (2, Outcome::Ok)]);
        });
    }
}

#[test]
fn a_write_that_is_seen_long_after_its_read_still_names_the_client() {
    let request = b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"add\"}}\n";
    for milliseconds in [1, 49, 51, 5000] {
        let scenario = Scenario::new();
        let (client, server) = (scenario.process("client"), scenario.process("server"));
        let pipe = Link::pipe(&client, &server);
        pipe.reader.transfer(request);
        scenario.wait(milliseconds);
        scenario.process("bystander");
        pipe.writer.transfer(request);
        let ends: Vec<_> = scenario.finish().calls().map(|it| (it.client_pid, it.server_pid)).collect();
        assert_eq!(ends, [(Some(client.pid), Some(server.pid))], "after {milliseconds} ms");
    }
}

#[test]
fn each_a2a_call_is_reported_once_with_its_task() {
    for dialect in Dialect::ALL {
        each_view(|scenario, client, server| {
            let worker = client.a2a(&server, dialect);
            let mut stream = worker.send(Ask::stream().header(context(1, 1)));
            stream.event("t", "submitted");
            stream.task("t", "input-required");
            worker.send(Ask::message().task("t").header(context(1, 2))).task("t", "working");
            worker.send(Ask::get_task("t")).task("t", "working");
            worker.send(Ask::cancel_task("t")).task("t", "canceled");
            let verdict = scenario.finish();
            let calls: Vec<_> =
                verdict.expect_quiet().calls().map(|it| (it.task_id.as_deref(), it.outcome)).collect();
            assert_eq!(calls, [(Some("t"), Outcome::Ok); 4], "{dialect:?}");
        });
    }
}
