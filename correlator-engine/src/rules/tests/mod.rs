//! Each rule's faults, and the correct traffic that looks like them.
//!
//! A public function here plays a fault, which is also listed in [`faults`].

#[cfg(test)]
mod background;
mod baggage;
pub mod bleed;
mod cancel;
mod cancelled_calls;
pub mod causes;
mod context_ids;
pub mod delegation;
mod dice;
mod dropped;
#[cfg(test)]
mod evictions;
pub mod faults;
mod formats;
#[cfg(test)]
mod generated;
mod ghosts;
mod hops;
#[cfg(test)]
mod hosts;
mod identities;
mod legs;
#[cfg(test)]
mod names;
mod notices;
#[cfg(test)]
mod outcomes;
#[cfg(test)]
mod owners;
#[cfg(test)]
mod pods;
#[cfg(test)]
mod precedence;
mod quotes;
#[cfg(test)]
mod redirects;
#[cfg(test)]
mod relays;
mod requests;
mod respawns;
#[cfg(test)]
mod rivals;
#[cfg(test)]
mod simulator;
mod stuck;
mod taints;
#[cfg(test)]
mod translation;
mod transports;
mod turns;

use serde_json::{Value, json};

pub use crate::scenario::{
    Ask, Context, Conversation, Dialect, Peer, Pending, Process, Provider, Scenario, ToolUse, Verdict,
    context,
};

/// The trace in which sessions are opened.
pub const STARTUP: u64 = 0x57a7;
/// Milliseconds after which a gap or a late attach no longer matters.
pub const LONG: u64 = 61_000;

/// A planner that gives A2A tasks to a worker, which has a tool server and a memory server.
pub struct Team {
    pub scenario: Scenario,
    pub planner: Process,
    pub worker: Process,
    pub tasks: Peer,
    pub tools: Peer,
    pub memory: Peer,
}

impl Team {
    #[expect(clippy::new_without_default, reason = "it starts a scenario")]
    pub fn new() -> Self {
        Self::on(Scenario::new(), Dialect::JsonRpc10)
    }

    pub fn strict() -> Self {
        Self::on(Scenario::strict(), Dialect::JsonRpc10)
    }

    pub fn on(scenario: Scenario, dialect: Dialect) -> Self {
        Self::around(scenario.process("worker"), scenario, dialect)
    }

    /// The worker ran before it was observed.
    pub fn attached_late() -> Self {
        let scenario = Scenario::new();
        let worker = scenario.unobserved("worker");
        worker.attach();
        Self::around(worker, scenario, Dialect::JsonRpc10)
    }

    pub fn around(worker: Process, scenario: Scenario, dialect: Dialect) -> Self {
        let planner = scenario.process("planner");
        let tools = opened(worker.session(&scenario.process("tools")), context(STARTUP, 1));
        let memory = opened(worker.stdio(&worker.spawn("memory", None)), context(STARTUP, 2));
        Self { tasks: planner.a2a(&worker, dialect), scenario, planner, worker, tools, memory }
    }

    /// A message whose reply will name a new task.
    pub fn begin(&self, context: Context) -> Pending {
        self.tasks.send(Ask::message().header(context))
    }

    pub fn resume(&self, task: &str, context: Context) -> Pending {
        self.tasks.send(Ask::message().task(task).header(context))
    }

    /// A task that was working in this trace, and has been cancelled for a while.
    pub fn cancelled(&self, task: &str, trace: u64) {
        self.begin(context(trace, 1)).task(task, "working");
        self.cancel(task);
    }

    pub fn cancel(&self, task: &str) {
        self.tasks.send(Ask::cancel_task(task)).task(task, "canceled");
        self.scenario.wait(200);
    }

    pub fn finish(&self) -> Verdict {
        self.scenario.finish()
    }
}

/// A client and a server, with nothing between them yet.
pub fn pair(scenario: &Scenario, connect: fn(&Process, &Process) -> Peer) -> Peer {
    connect(&scenario.process("agent"), &scenario.process("tools"))
}

pub fn opened(peer: Peer, context: impl Into<Option<Context>>) -> Peer {
    peer.call(Ask::initialize().meta(context));
    peer
}

pub fn tool(context: impl Into<Option<Context>>) -> Ask {
    Ask::tool("add").meta(context)
}

pub fn entities(name: &str, content: &str) -> Value {
    json!({"entities": [{"name": name, "entityType": "note", "observations": [content]}]})
}

pub fn write(context: Context) -> Ask {
    Ask::tool("create_entities").arguments(entities("plan", "half done")).meta(context)
}

/// A tool's result that holds these entries, as the reference memory server gives it.
pub fn holding(entries: Value) -> Value {
    json!({"content": [{"type": "text", "text": entries.to_string()}]})
}
