//! The life of a process.

use super::{Context, Scenario};
use crate::event::{Event, Pid, Program};

/// The parent of the processes that a scenario starts itself. It is not observed.
pub const SHELL: Pid = 10;

/// One thread of a process.
#[derive(Clone)]
pub struct Process {
    pub pid: Pid,
    pub(super) thread: u32,
    pub(super) scenario: Scenario,
    /// Where it listens.
    pub(super) port: u16,
    name: String,
}

impl Process {
    pub(super) fn unobserved(scenario: &Scenario, name: &str) -> Self {
        let pid = scenario.serial();
        Self { pid, thread: pid, scenario: scenario.clone(), port: 8000 + pid as u16, name: name.into() }
    }

    pub(super) fn start(scenario: &Scenario, parent: Pid, name: &str, environment: Option<Context>) -> Self {
        let child = Self::forked(scenario, parent, name);
        child.describe(parent, environment, false);
        child
    }

    /// A child that runs the program `name`.
    pub fn spawn(&self, name: &str, environment: impl Into<Option<Context>>) -> Self {
        Self::start(&self.scenario, self.pid, name, environment.into())
    }

    /// A child that goes on with this program, and listens on its port, as a pool's worker does.
    pub fn fork(&self) -> Self {
        Self { port: self.port, ..Self::forked(&self.scenario, self.pid, &self.name) }
    }

    pub fn another_thread(&self) -> Self {
        Self { thread: self.scenario.serial(), ..self.clone() }
    }

    /// Begins to observe a process that is running.
    pub fn attach(&self) {
        self.scenario.0.borrow_mut().observed.push(self.pid);
        self.describe(SHELL, None, true);
    }

    pub fn exit(&self) {
        if self.scenario.observes(self.pid) {
            self.scenario.give(Event::Exited { time: self.scenario.tick(), pid: self.pid });
        }
        self.scenario.0.borrow_mut().observed.retain(|&pid| pid != self.pid);
    }

    fn forked(scenario: &Scenario, parent: Pid, name: &str) -> Self {
        let child = Self::unobserved(scenario, name);
        scenario.0.borrow_mut().observed.push(child.pid);
        scenario.give(Event::Forked { time: scenario.tick(), pid: child.pid, parent });
        child
    }

    fn describe(&self, parent: Pid, environment: Option<Context>, found: bool) {
        let program = &Program {
            name: self.name.clone(),
            parent,
            cgroup: 0,
            arguments: self.name.clone().into(),
            traceparent: environment.as_ref().map(|context| context.traceparent.clone().into()),
            tracestate: environment.and_then(|context| Some(context.tracestate?.into())),
            complete: true,
        };
        self.scenario.give(Event::Running { time: self.scenario.tick(), pid: self.pid, program, found });
    }
}
