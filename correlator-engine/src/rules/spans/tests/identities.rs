//! `call_identity_mismatch` and `call_identity_missing`.

use super::*;

/// Calls 7 and 8 overlap, with the client spans 1-17 and 1-18, and go out with these parents.
fn overlapping(parents: [u64; 2], session: Option<&'static str>) -> impl Fn(&Play) {
    move |play| {
        let peer = tools(play);
        let label =
            |span: Draft, id| session.iter().fold(span.tool_call(id), |it, s| it.with("mcp.session.id", s));
        let clients = [7, 8].map(|id| label(play.span(&peer.client, 1, 10 + id).under(1).client(), id));
        for (id, parent) in [7, 8].into_iter().zip(parents) {
            let pending = peer.send(tool(1, parent, id));
            label(play.span(&peer.server, 1, 20 + id).under_remote(parent).server(), id).end();
            pending.done();
        }
        clients.into_iter().for_each(Draft::end);
    }
}

#[test]
fn context_in_a_shared_variable() {
    expect(BOTH, &["confirmed call_identity_mismatch 1"], overlapping([18, 18], Some("s")));
    expect(BOTH, &["confirmed call_identity_mismatch 2"], overlapping([18, 17], Some("s")));
    expect_quiet(BOTH, overlapping([17, 18], Some("s")));
}

#[test]
fn with_no_session_id_only_the_wire_is_certain() {
    expect(WIRE, &["confirmed call_identity_mismatch 1"], overlapping([18, 18], None));
    expect(GATE, &["suspected call_identity_mismatch 1"], overlapping([18, 18], None));
}

#[test]
fn retry_under_one_client_span_is_quiet() {
    expect_quiet(BOTH, |play| {
        let peer = tools(play);
        let client = play.span(&peer.client, 1, 2).under(1).client().tool_call(8);
        for id in [7, 8] {
            let pending = peer.send(tool(1, 2, id));
            play.span(&peer.server, 1, 20 + id).under_remote(2).server().tool_call(id).end();
            pending.done();
        }
        client.end();
    });
}

#[test]
fn gateway_that_renumbers_and_passes_the_context_on_is_quiet() {
    expect_quiet(BOTH, |play| {
        let front = tools(play);
        let back = front.server.http(&play.process("upstream"));
        let client = play.span(&front.client, 1, 2).under(1).client().tool_call(7);
        let outer = front.send(tool(1, 2, 7));
        let own = play.span(&back.client, 1, 4).under_remote(2).client().tool_call(41);
        let inner = back.send(tool(1, 2, 41));
        play.span(&back.server, 1, 3).under_remote(2).server().tool_call(41).end();
        inner.done();
        own.end();
        outer.done();
        client.end();
    });
}

fn unnamed(method: &'static str) -> impl Fn(&Play) {
    move |play| {
        play.span(&play.process("agent"), 1, 2).under(1).client().with("mcp.method.name", method).end();
    }
}

#[test]
fn span_of_an_operation_that_names_no_call() {
    expect(BOTH, &["notice call_identity_missing 1"], unnamed("tools/call"));
    expect_strictly(BOTH, &["confirmed call_identity_missing 1"], unnamed("tools/call"));
    for method in ["notifications/initialized", "tools/list", "ping"] {
        expect_strictly(BOTH, &[], unnamed(method));
    }
}

#[test]
fn wrapper_of_a_span_that_names_the_call_is_no_fault() {
    let wrapping = |inner_tool: &'static str| {
        move |play: &Play| {
            let agent = play.process("agent");
            let span = |id, tool| {
                play.span(&agent, 1, id)
                    .client()
                    .with("mcp.method.name", "tools/call")
                    .with("gen_ai.tool.name", tool)
            };
            let outer = span(2, "add").under(1);
            span(3, inner_tool).under(2).with("jsonrpc.request.id", "7").end();
            outer.end();
        }
    };
    expect(BOTH, &[], wrapping("add"));
    expect(BOTH, &["notice call_identity_missing 1"], wrapping("another"));
}
