//! The ways in which a correct agent calls its tools.

use super::*;

pub fn note(fleet: &Fleet, span: &Span) -> Ask {
    let entry = entities("note", &fleet.dice.fresh().to_string());
    Ask::tool("create_entities").arguments(entry).meta(span.child(fleet).context())
}

/// A few calls for the request that arrived with `inbound`.
pub async fn work(fleet: &Fleet, worker: &Worker, inbound: &Span) {
    let own = inbound.child(fleet);
    for _ in 0..fleet.dice.below(3) {
        give_way().await;
        // It passes the context on, shares one span among its calls, or makes a span for each.
        let span = [inbound.clone(), own.clone(), inbound.child(fleet)][fleet.dice.below(3)].clone();
        let ask = tool(span.context()).header(fleet.dice.one_in(2).then(|| span.context()));
        match fleet.dice.below(10) {
            0 => worker.memory.call(note(fleet, inbound)),
            1 => worker
                .memory
                .send(Ask::tool("read_graph").meta(span.context()))
                .reply(holding(entities("note", "old"))),
            2 => retried(fleet, &worker.tools, ask).await,
            3 => {
                let relayed = worker.gateway.send(Ask::tool("up__add").meta(span.context()));
                give_way().await;
                fleet
                    .upstream
                    .call(tool(if fleet.dice.one_in(2) { span } else { span.child(fleet) }.context()));
                relayed.done();
            }
            4 => {
                let session = opened(worker.process.session(&worker.tools.server), span.context());
                give_way().await;
                session.call(ask);
                session.close();
            }
            5 => in_parallel(fleet, &worker.tools, inbound).await,
            6 => in_parallel(fleet, &worker.memory, inbound).await,
            7 => redirected(fleet, &worker.tools, ask).done(),
            _ => {
                let call = worker.tools.send(ask);
                give_way().await;
                call.done();
            }
        }
    }
    give_way().await;
}

/// Several at once, each with a client span and a server span, and answered in any order.
async fn in_parallel(fleet: &Fleet, peer: &Peer, parent: &Span) {
    let mut open = Vec::new();
    for _ in 0..=fleet.dice.below(3) {
        let (span, id) = (parent.child(fleet), fleet.dice.fresh());
        let client = span.start(fleet, &peer.client).under(parent.id).client().tool_call(id);
        let call = peer.send(tool(span.context()).id(id));
        let server =
            span.child(fleet).start(fleet, &peer.server).under_remote(span.id).server().tool_call(id);
        open.push((server, call, client));
    }
    while !open.is_empty() {
        give_way().await;
        let (server, call, client) = open.swap_remove(fleet.dice.below(open.len()));
        server.end();
        call.done();
        client.end();
    }
}

/// The first attempt fails in one of many ways, and the second has its id.
async fn retried(fleet: &Fleet, peer: &Peer, ask: Ask) {
    let mut first = peer.send(ask.clone());
    let id = first.id.clone();
    give_way().await;
    match fleet.dice.below(7) {
        0 => first.fail(),
        1 => first.status(401),
        2 => first.raw("HTTP/1.1 503 Busy\r\ncontent-length: 100\r\n\r\n"),
        3 => first.hang_up(),
        4 => first.break_off(),
        5 => peer.notify("notifications/cancelled", json!({"requestId": id})),
        _ => {
            let event = fleet.dice.fresh().to_string();
            first.raw_event(&format!("id: {event}\ndata:"));
            first.break_off();
            let mut resumed = peer.send(Ask::http("GET", "/mcp", "").field("last-event-id", &event));
            resumed.raw_event(&format!("data: {}", json!({"jsonrpc": "2.0", "id": id, "result": {}})));
            resumed.done();
        }
    }
    peer.call(ask.id(id));
}

/// A request that is redirected to where it came, as for a missing slash.
pub fn redirected(fleet: &Fleet, peer: &Peer, ask: Ask) -> Pending {
    let ask = ask.id(fleet.dice.fresh());
    let before = fleet.scenario.asked();
    peer.send(ask.clone()).status(307);
    fleet.repeated.update(|count| count + fleet.scenario.asked() - before);
    peer.send(ask)
}
