//! What correct agents do, however oddly.

use super::*;

/// A span, and the context that it would send.
#[derive(Clone)]
pub struct Span {
    pub trace: u64,
    id: u64,
    flags: u8,
    members: Vec<String>,
}

impl Span {
    pub fn root(fleet: &Fleet) -> Self {
        let members = (0..fleet.below(4)).map(|n| format!("vendor{n}={}", fleet.fresh())).collect();
        Self { trace: fleet.fresh(), id: fleet.fresh(), flags: fleet.below(4) as u8, members }
    }

    /// With a new id, and any edit that W3C Trace Context allows along with one.
    pub fn child(&self, fleet: &Fleet) -> Self {
        let mut child = Self { id: fleet.fresh(), ..self.clone() };
        let (members, any) = (&mut child.members, fleet.below(self.members.len().max(1)));
        match fleet.below(10) {
            0 => members.insert(0, format!("added{}=1", child.id)),
            1 if !members.is_empty() => {
                let updated = members.remove(any);
                members.insert(0, format!("{}={}", updated.split_once('=').unwrap().0, child.id));
            }
            2 if !members.is_empty() => drop(members.remove(any)),
            3 => members.truncate(any),
            4 => child.flags ^= 1,
            _ => {}
        }
        child
    }

    pub fn context(&self) -> Context {
        let context = context(self.trace, self.id).flags(self.flags);
        if self.members.is_empty() { context } else { context.state(&self.members.join(",")) }
    }
}

pub async fn any(fleet: &Fleet) {
    let (worker, root) = (fleet.worker(), Span::root(fleet));
    match fleet.below(8) {
        0 => plain_request(fleet, worker, &root).await,
        1 => siblings(fleet, worker, &root).await,
        2 => restarts(fleet, &root).await,
        _ => task(fleet, worker, &root).await,
    }
}

/// A full ring drops a request and a reply.
pub async fn with_losses(fleet: &Fleet) {
    let (worker, span) = (fleet.worker(), Span::root(fleet));
    let request =
        fleet.scenario.losing(&worker.process, || worker.tasks.send(Ask::message().header(span.context())));
    work(fleet, worker, &span).await;
    let call = worker.memory.send(tool(span.child(fleet).context()));
    let id = call.id.clone();
    fleet.scenario.losing(&worker.process, || call.done());
    worker.memory.call(tool(span.child(fleet).context()).id(id));
    request.done();
}

async fn plain_request(fleet: &Fleet, worker: &Worker, root: &Span) {
    let request =
        fleet.planner.http(&worker.process).send(Ask::http("POST", "/chat", "hi").header(root.context()));
    work(fleet, worker, root).await;
    request.done();
    if fleet.one_in(2) {
        give_way().await;
        worker.tools.call(tool(root.child(fleet).context()));
    }
}

/// Two tasks in one trace, of which the second writes on whatever becomes of the first.
async fn siblings(fleet: &Fleet, worker: &Worker, root: &Span) {
    let (span, name) = (root.child(fleet), fleet.fresh().to_string());
    let second = worker.tasks.send(Ask::message().header(span.context()));
    task(fleet, worker, root).await;
    fleet.scenario.wait(100);
    worker.memory.call(note(fleet, &span));
    second.task(&name, "completed");
}

/// A job is run again with the context that it had, or in a new trace.
async fn restarts(fleet: &Fleet, root: &Span) {
    let name = format!("job{}", fleet.fresh());
    for span in [root.clone(), if fleet.one_in(2) { root.clone() } else { Span::root(fleet) }] {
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
    let (task, tasks) = (&fleet.fresh().to_string(), &worker.tasks);
    let mut span = root.clone();
    for turn in 0.. {
        let streams = fleet.one_in(2);
        let ask = if streams { Ask::stream() } else { Ask::message() }.message_id(&fleet.fresh().to_string());
        let ask = if turn == 0 { ask } else { ask.task(task) };
        if fleet.one_in(6) {
            tasks.send(ask.clone().header(span.context())).hang_up();
            give_way().await;
        }
        let mut request = Some(tasks.send(ask.header(span.context())));
        work(fleet, worker, &span).await;
        let is_known = match &mut request {
            Some(stream) if streams => {
                stream.event(task, "working");
                true
            }
            _ => request.take_if(|_| fleet.one_in(2)).map(|request| request.task(task, "working")).is_some(),
        };
        work(fleet, worker, &span).await;
        let state = ["completed", "failed", "input-required", "input-required", "canceled"][fleet.below(5)];
        let overtaken = (is_known && fleet.one_in(3)).then(|| tasks.send(Ask::get_task(task)));
        if state == "canceled" && is_known {
            let begun = worker.memory.send(note(fleet, &span));
            tasks.send(Ask::cancel_task(task).header(root.child(fleet).context())).task(task, state);
            begun.done();
        }
        request.unwrap_or_else(|| tasks.send(Ask::get_task(task))).task(task, state);
        overtaken.into_iter().for_each(|poll| poll.task(task, "working"));
        give_way().await;
        if state == "canceled" {
            worker.memory.call(note(fleet, &span).tag("task_status", "cancelled"));
            fleet.planner.http(&worker.memory.server).call(note(fleet, root));
        }
        if state != "input-required" {
            return tasks.send(Ask::subscribe(task)).task(task, state);
        }
        span = if fleet.one_in(2) { root.child(fleet) } else { Span::root(fleet) };
    }
}

fn note(fleet: &Fleet, span: &Span) -> Ask {
    let entry = entities("note", &fleet.fresh().to_string());
    Ask::tool("create_entities").arguments(entry).meta(span.child(fleet).context())
}

/// A few calls for the request that arrived with `inbound`.
pub async fn work(fleet: &Fleet, worker: &Worker, inbound: &Span) {
    let own = inbound.child(fleet);
    for _ in 0..fleet.below(3) {
        give_way().await;
        // It passes the context on, shares one span among its calls, or makes a span for each.
        let span = [inbound.clone(), own.clone(), inbound.child(fleet)][fleet.below(3)].clone();
        let ask = tool(span.context()).header(fleet.one_in(2).then(|| span.context()));
        match fleet.below(7) {
            0 => worker.memory.call(note(fleet, inbound)),
            1 => worker
                .memory
                .send(Ask::tool("read_graph").meta(span.context()))
                .reply(holding(entities("note", "old"))),
            2 => {
                let failed = worker.tools.send(ask.clone());
                let id = failed.id.clone();
                failed.fail();
                worker.tools.call(ask.id(id));
            }
            3 => {
                let relayed = worker.gateway.send(Ask::tool("up__add").meta(span.context()));
                give_way().await;
                fleet.upstream.call(tool(if fleet.one_in(2) { span } else { span.child(fleet) }.context()));
                relayed.done();
            }
            4 => {
                let session = opened(worker.process.session(&worker.tools.server), span.context());
                give_way().await;
                session.call(ask);
                session.close();
            }
            _ => {
                let call = worker.tools.send(ask);
                give_way().await;
                call.done();
            }
        }
    }
    give_way().await;
}
