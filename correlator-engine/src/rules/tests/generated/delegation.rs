//! Tasks that go through a chain of agents, and are cancelled at its head.

use super::*;

/// A task, and those that it was delegated to in turn.
struct Delegated<'a> {
    hops: Vec<Hop>,
    /// As the last agent uses it.
    memory: &'a Peer,
    /// Of the last hop. Absent if nothing is traced.
    span: Option<Span>,
    /// What it stores. Its value is in each message.
    entry: Value,
}

struct Hop {
    tasks: Peer,
    task: String,
    stream: Option<Pending>,
}

impl<'a> Delegated<'a> {
    /// Each agent waits by a stream or by polls.
    async fn start(fleet: &'a Fleet, memory: &'a Peer, root: Option<&Span>, order: u64) -> Self {
        let agents = &fleet.fronts[..fleet.dice.below(fleet.fronts.len() + 1)];
        Self::through(fleet, agents, memory, root, order).await
    }

    async fn through(
        fleet: &'a Fleet,
        agents: &[Process],
        memory: &'a Peer,
        root: Option<&Span>,
        order: u64,
    ) -> Self {
        let (mut caller, mut span, mut hops) = (&fleet.planner, root.cloned(), Vec::new());
        for agent in agents.iter().chain([&memory.client]) {
            let tasks = caller.a2a(agent, Dialect::ALL[fleet.dice.below(Dialect::ALL.len())]);
            let (task, streams) = (format!("task-{:016}", fleet.dice.fresh()), fleet.dice.one_in(2));
            span = span.map(|span| span.child(fleet));
            let ask =
                if streams { Ask::stream() } else { Ask::message() }.text(&format!("file order-{order}"));
            let mut stream = Some(tasks.send(ask.header(span.as_ref().map(Span::context))));
            give_way().await;
            match stream.take_if(|_| !streams) {
                Some(request) => {
                    request.task(&task, "working");
                    tasks.send(Ask::get_task(&task)).task(&task, "working");
                }
                None => stream.iter_mut().for_each(|stream| stream.event(&task, "working")),
            }
            hops.push(Hop { tasks, task, stream });
            caller = agent;
        }
        Self { hops, memory, span, entry: entities(&format!("order-{order}"), "filed") }
    }

    /// The cancel goes to so many of the agents. The last of them drops its stream.
    fn cancel(&mut self, told: usize) {
        for (index, Hop { tasks, task, stream }) in
            self.hops.iter_mut().enumerate().take(told.saturating_add(1))
        {
            stream.take().into_iter().for_each(Pending::hang_up);
            if index < told {
                tasks.send(Ask::cancel_task(task)).task(task, "canceled");
            }
        }
    }

    fn write(&self, fleet: &Fleet) {
        let context = self.span.as_ref().map(|span| span.child(fleet).context());
        let ask = Ask::tool("create_entities").arguments(self.entry.clone()).meta(context);
        self.memory.send(ask).reply(holding(self.entry.clone()));
    }

    fn complete(self) {
        for Hop { tasks, task, stream } in self.hops.into_iter().rev() {
            stream.unwrap_or_else(|| tasks.send(Ask::get_task(&task))).task(&task, "completed");
        }
    }
}

/// One order is given twice: after the first task was cancelled, or beside it. The cancel is passed on all the way.
pub async fn asked_twice(fleet: &Fleet, worker: &Worker, root: &Span) {
    let (root, order) = ((!fleet.dice.one_in(3)).then_some(root), fleet.dice.fresh());
    let mut loser = Delegated::start(fleet, &worker.memory, root, order).await;
    let is_hedged = fleet.dice.one_in(2);
    if !is_hedged {
        loser.cancel(usize::MAX);
    }
    let mut winner = Delegated::start(fleet, &worker.memory, root, order).await;
    if is_hedged {
        if fleet.dice.one_in(2) {
            std::mem::swap(&mut loser, &mut winner);
        }
        loser.cancel(usize::MAX);
    }
    give_way().await;
    fleet.scenario.wait(100);
    winner.write(fleet);
    winner.complete();
}

/// One of the agents keeps the cancel to itself.
pub async fn not_passed_on(fleet: &Fleet, is_traced: bool) {
    let (root, agents) = (Span::root(fleet), &fleet.fronts[..1 + fleet.dice.below(fleet.fronts.len())]);
    let root = is_traced.then_some(&root);
    // With no context, words confirm a write only if the worker's other tasks have words of their own.
    let own = fleet.scenario.process("untraced worker").http(&fleet.worker().memory.server);
    let memory = if is_traced { &fleet.worker().memory } else { &own };
    let neighbour = Delegated::start(fleet, memory, None, fleet.dice.fresh()).await;
    let mut task = Delegated::through(fleet, agents, memory, root, fleet.dice.fresh()).await;
    // However long the other jobs have taken, the polls go on.
    for Hop { tasks, task, .. } in task.hops.iter().filter(|hop| hop.stream.is_none()) {
        tasks.send(Ask::get_task(task)).task(task, "working");
    }
    task.cancel(1 + fleet.dice.below(agents.len()));
    fleet.scenario.wait(100);
    task.write(fleet);
    neighbour.write(fleet);
    neighbour.complete();
    give_way().await;
    let read = fleet.worker().memory.send(Ask::tool("read_graph").meta(Span::root(fleet).context()));
    read.reply(holding(task.entry));
}
