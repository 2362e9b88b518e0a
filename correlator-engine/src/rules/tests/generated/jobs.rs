//! What correct agents do, however oddly.

use super::{
    calls::{note, redirected, work},
    *,
};

pub async fn any(fleet: &Fleet) {
    let (worker, root) = (fleet.worker(), Span::root(fleet));
    match fleet.dice.below(14) {
        0 => plain_request(fleet, worker, &root).await,
        1 => siblings(fleet, worker, &root).await,
        2 => restarts(fleet, &root).await,
        3 | 4 => batch_job(fleet, &root).await,
        5..8 => delegation::asked_twice(fleet, worker, &root).await,
        _ => task(fleet, worker, &root).await,
    }
}

/// A full ring drops requests and replies, at either end.
pub async fn with_losses(fleet: &Fleet) {
    let (worker, span) = (fleet.worker(), Span::root(fleet));
    let request = worker.tasks.send(Ask::message().header(span.context()));
    for peer in [&worker.memory, &worker.tools] {
        let loser = if fleet.dice.one_in(2) { &peer.client } else { &peer.server };
        let ask = || tool(span.child(fleet).context());
        let call = if fleet.dice.one_in(3) {
            fleet.scenario.losing(loser, || peer.send(ask()))
        } else {
            peer.send(ask())
        };
        let id = call.id.clone();
        give_way().await;
        fleet.scenario.losing(loser, || call.done());
        fleet.scenario.wait([0, 0, LONG][fleet.dice.below(3)]);
        peer.call(ask().id(id));
    }
    request.done();
    let span = Span::root(fleet);
    let unseen =
        fleet.scenario.losing(&worker.process, || worker.tasks.send(Ask::message().header(span.context())));
    work(fleet, worker, &span).await;
    unseen.done();
}

/// One of several jobs in a process that serves nothing: a root span, a session of its own, and clean-up after that.
async fn batch_job(fleet: &Fleet, root: &Span) {
    let job = root.start(fleet, &fleet.batch);
    give_way().await;
    let session = opened(fleet.batch.session(&fleet.upstream.server), root.child(fleet).context());
    for _ in 0..=fleet.dice.below(4) {
        give_way().await;
        session.call(tool(root.child(fleet).context()));
    }
    session.close();
    give_way().await;
    root.child(fleet).start(fleet, &fleet.batch).under(root.id).end();
    job.end();
}

async fn plain_request(fleet: &Fleet, worker: &Worker, root: &Span) {
    let request =
        fleet.planner.http(&worker.process).send(Ask::http("POST", "/chat", "hi").header(root.context()));
    work(fleet, worker, root).await;
    request.done();
    if fleet.dice.one_in(2) {
        give_way().await;
        worker.tools.call(tool(root.child(fleet).context()));
    }
}

/// Two tasks in one trace, of which the second writes on whatever becomes of the first.
async fn siblings(fleet: &Fleet, worker: &Worker, root: &Span) {
    let (span, name) = (root.child(fleet), fleet.dice.fresh().to_string());
    let second = worker.tasks.send(Ask::message().header(span.context()));
    task(fleet, worker, root).await;
    fleet.scenario.wait(100);
    worker.memory.call(note(fleet, &span));
    second.task(&name, "completed");
}

/// A job is run again with the context that it had, or in a new trace.
async fn restarts(fleet: &Fleet, root: &Span) {
    let name = format!("job{}", fleet.dice.fresh());
    for span in [root.clone(), if fleet.dice.one_in(2) { root.clone() } else { Span::root(fleet) }] {
        let job = fleet.gateway.spawn(&name, span.context());
        let tools = opened(job.stdio(&job.spawn("tools", None)), span.context());
        give_way().await;
        tools.call(tool(span.context()));
        tools.close();
        job.exit();
        give_way().await;
    }
}

async fn task(fleet: &Fleet, worker: &Worker, root: &Span) {
    let (task, tasks) = (&fleet.dice.fresh().to_string(), &worker.tasks);
    let any_worker = || if fleet.dice.one_in(2) { tasks } else { &worker.sibling };
    let mut span = root.clone();
    for turn in 0.. {
        let streams = fleet.dice.one_in(2);
        let ask =
            if streams { Ask::stream() } else { Ask::message() }.message_id(&fleet.dice.fresh().to_string());
        let ask = if turn == 0 { ask } else { ask.task(task) };
        if fleet.dice.one_in(6) {
            tasks.send(ask.clone().header(span.context())).hang_up();
            give_way().await;
        }
        let ask = ask.header(span.context());
        let mut request =
            Some(if fleet.dice.one_in(5) { redirected(fleet, tasks, ask) } else { tasks.send(ask) });
        let served = span.child(fleet);
        let exported =
            served.start(fleet, &worker.process).under_remote(span.id).server().with("a2a.task.id", task);
        work(fleet, worker, &span).await;
        let is_known = match &mut request {
            Some(stream) if streams => {
                stream.event(task, "working");
                true
            }
            _ => request
                .take_if(|_| fleet.dice.one_in(2))
                .map(|request| request.task(task, "working"))
                .is_some(),
        };
        work(fleet, worker, &span).await;
        let state =
            ["completed", "failed", "input-required", "input-required", "canceled"][fleet.dice.below(5)];
        let overtaken = (is_known && fleet.dice.one_in(3)).then(|| any_worker().send(Ask::get_task(task)));
        if state == "canceled" && is_known {
            let begun = worker.memory.send(note(fleet, &span));
            any_worker().send(Ask::cancel_task(task).header(root.child(fleet).context())).task(task, state);
            begun.done();
        }
        exported.end();
        request.unwrap_or_else(|| any_worker().send(Ask::get_task(task))).task(task, state);
        fleet.scenario.wait(10);
        served
            .child(fleet)
            .start(fleet, &worker.process)
            .under(served.id)
            .client()
            .with("db.system", "sqlite")
            .end();
        overtaken.into_iter().for_each(|poll| poll.task(task, "working"));
        give_way().await;
        if state == "canceled" {
            worker.memory.call(note(fleet, &span).tag("task_status", "cancelled"));
            fleet.planner.http(&worker.memory.server).call(note(fleet, root));
        }
        if state != "input-required" {
            return tasks.send(Ask::subscribe(task)).task(task, state);
        }
        span = if fleet.dice.one_in(2) { root.child(fleet) } else { Span::root(fleet) };
    }
}
