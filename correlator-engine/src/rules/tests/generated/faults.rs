//! One fault of each kind, played by the same workers that do the legal jobs.

use std::pin::Pin;

use super::{
    Level::{Confirmed, Suspected},
    calls::work,
    *,
};

type Fault = for<'a> fn(&'a Fleet) -> Pin<Box<dyn Future<Output = ()> + 'a>>;

/// The level and the rules, in alphabetical order, that each fault must get.
pub const ALL: &[(Level, &[&str], Fault)] = &[
    (Confirmed, &["invalid_context"], |fleet| Box::pin(hop(fleet, |sent| sent.state("broken")))),
    (Confirmed, &["request_id_reused"], |fleet| Box::pin(reused_id(fleet))),
    (Confirmed, &["tainted_read", "write_after_cancel"], |fleet| Box::pin(late_write(fleet))),
    (Confirmed, &["tainted_read", "write_after_cancel"], |fleet| {
        Box::pin(delegation::not_passed_on(fleet, true))
    }),
    (Confirmed, &["tainted_read", "write_after_cancel"], |fleet| {
        Box::pin(delegation::not_passed_on(fleet, false))
    }),
    (Confirmed, &["work_after_cancel"], |fleet| Box::pin(revival(fleet))),
    (Confirmed, &["ghost_call"], |fleet| Box::pin(ghost(fleet))),
    (Confirmed, &["task_scoped_context"], |fleet| Box::pin(stale_turn(fleet))),
    (Suspected, &["resume_without_child_id"], |fleet| Box::pin(same_context(fleet))),
    (Confirmed, &["process_scoped_context"], |fleet| Box::pin(stale_header(fleet, STARTUP + 1))),
    (Confirmed, &["session_scoped_context"], |fleet| Box::pin(stale_header(fleet, STARTUP))),
    (Confirmed, &["session_scoped_context"], |fleet| Box::pin(stale_requests(fleet))),
    (Confirmed, &["tracestate_lost_on_respawn"], |fleet| Box::pin(respawn(fleet))),
    (Confirmed, &["tracestate_dropped"], |fleet| {
        Box::pin(hop(fleet, |sent| Context { tracestate: None, ..sent }))
    }),
    (Confirmed, &["context_mutated"], |fleet| Box::pin(hop(fleet, |sent| sent.flags(0)))),
    (Confirmed, &["context_dropped"], |fleet| Box::pin(stripped(fleet))),
];

async fn hop(fleet: &Fleet, change: fn(Context) -> Context) {
    let (worker, inbound) = (fleet.worker(), context(fleet.dice.fresh(), 1).state("a=1,b=2"));
    let request = worker.tasks.send(Ask::message().header(inbound.clone()));
    give_way().await;
    worker.tools.call(tool(change(inbound)));
    request.done();
}

async fn reused_id(fleet: &Fleet) {
    let worker = fleet.worker();
    let peer = if fleet.dice.one_in(2) { &worker.tools } else { &worker.memory };
    let first = peer.send(tool(Span::root(fleet).context()));
    give_way().await;
    peer.call(tool(Span::root(fleet).context()).id(first.id.clone()));
    first.done();
}

/// A first turn that leaves the task `faulty` in this state.
async fn first_turn<'a>(fleet: &'a Fleet, state: &str) -> (&'a Worker, Span) {
    let (worker, span) = (fleet.worker(), Span::root(fleet));
    let request = worker.tasks.send(Ask::message().header(span.context()));
    work(fleet, worker, &span).await;
    request.task("faulty", state);
    give_way().await;
    (worker, span)
}

async fn late_write(fleet: &Fleet) {
    let (worker, span) = first_turn(fleet, "working").await;
    [&worker.tasks, &worker.sibling][fleet.dice.below(2)]
        .send(Ask::cancel_task("faulty"))
        .task("faulty", "canceled");
    fleet.scenario.wait(100);
    give_way().await;
    worker.memory.call(write(span.child(fleet).context()));
    give_way().await;
    let read = fleet.worker().memory.send(Ask::tool("read_graph").meta(Span::root(fleet).context()));
    read.reply(holding(entities("plan", "half done")));
}

async fn revival(fleet: &Fleet) {
    let (worker, _) = first_turn(fleet, "canceled").await;
    worker.tasks.send(Ask::get_task("faulty")).task("faulty", ["working", "completed"][fleet.dice.below(2)]);
}

async fn ghost(fleet: &Fleet) {
    let (worker, trace) = (fleet.worker(), fleet.dice.fresh());
    let session = opened(worker.process.session(&worker.tools.server), context(trace, 1));
    session.call(tool(context(trace, 2)));
    give_way().await;
    session.close();
    give_way().await;
    let replacement =
        opened(worker.process.session(&worker.tools.server), context(STARTUP, fleet.dice.fresh()));
    replacement.call(tool(context(trace, 1)));
}

async fn stale_turn(fleet: &Fleet) {
    let (worker, first) = first_turn(fleet, "input-required").await;
    fleet.scenario.wait(5000);
    let request = worker.tasks.send(Ask::message().task("faulty").header(Span::root(fleet).context()));
    give_way().await;
    worker.tools.call(tool(first.child(fleet).context()));
    give_way().await;
    request.task("faulty", "completed");
}

async fn same_context(fleet: &Fleet) {
    let (worker, first) = first_turn(fleet, "input-required").await;
    worker.tasks.send(Ask::message().task("faulty").header(first.context())).task("faulty", "completed");
}

async fn stale_header(fleet: &Fleet, trace: u64) {
    let worker = &fleet.workers[0];
    for span in [Span::root(fleet), Span::root(fleet)] {
        let request = worker.tasks.send(Ask::message().header(span.context()));
        give_way().await;
        worker.tools.call(tool(span.child(fleet).context()).header(context(trace, fleet.dice.fresh())));
        request.done();
    }
}

/// This witness needs requests that are served alone, so they go to a worker that has no others.
async fn stale_requests(fleet: &Fleet) {
    let worker = fleet.scenario.process("lone worker");
    let tools = opened(worker.session(&fleet.upstream.server), context(STARTUP, 8));
    for _ in 0..4 {
        fleet.scenario.wait(fleet.dice.below(5000) as u64);
        let request = fleet.planner.http(&worker).send(tool(Span::root(fleet).context()));
        give_way().await;
        tools.call(tool(context(STARTUP, fleet.dice.fresh())));
        request.done();
    }
}

async fn respawn(fleet: &Fleet) {
    let (worker, given) = (fleet.worker(), context(fleet.dice.fresh(), 1));
    worker.process.spawn("faulty", given.clone().state("a=1")).exit();
    give_way().await;
    worker.process.spawn("faulty", given);
}

async fn stripped(fleet: &Fleet) {
    let (sum, span) = (json!({"a": 1, "b": 2}), Span::root(fleet));
    let request =
        fleet.worker().gateway.send(Ask::tool("up__add").arguments(sum.clone()).meta(span.context()));
    give_way().await;
    fleet.upstream.call(tool(None).arguments(sum));
    request.done();
}
