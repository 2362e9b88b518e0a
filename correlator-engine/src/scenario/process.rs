//! The life of a process.

use std::rc::Rc;

use super::{Context, Scenario};
use crate::wire::{Event, Pid, Place, PlaceNames, RawProgram, Software};

/// The parent of the processes that a scenario starts itself. It is not observed.
const SHELL: Pid = 10;

/// One thread of a process.
#[derive(Clone)]
pub struct Process {
    pub pid: Pid,
    pub(super) thread: u32,
    pub(super) scenario: Scenario,
    /// Where it listens.
    pub(super) port: u16,
    name: String,
    cgroup: u64,
    place: Option<Rc<Place>>,
}

impl Process {
    pub(super) fn unobserved(scenario: &Scenario, name: &str) -> Self {
        let pid = scenario.serial();
        let (scenario, port) = (scenario.clone(), 8000 + pid as u16);
        Self { pid, thread: pid, scenario, port, name: name.into(), cgroup: pid.into(), place: None }
    }

    pub(super) fn start(scenario: &Scenario, name: &str, environment: Option<Context>) -> Self {
        let child = Self::forked(scenario, SHELL, name);
        child.describe(SHELL, environment, false);
        child
    }

    pub(super) fn start_in(scenario: &Scenario, name: &str, names: &PlaceNames) -> Self {
        let mut child = Self::forked(scenario, SHELL, name);
        child.place.insert(Place::new(format!("/{}", child.cgroup)).into()).learn(names);
        child.describe(SHELL, None, false);
        child
    }

    /// More becomes known of the place that it was started in.
    pub fn name_place(&self, names: &PlaceNames) {
        let place = self.place.as_ref().expect("it was started in a place");
        self.scenario.give(Event::Named { time: self.scenario.tick(), place, names });
    }

    /// A child that runs the program `name`, in the same cgroup.
    pub fn spawn(&self, name: &str, environment: impl Into<Option<Context>>) -> Self {
        let child = Self { cgroup: self.cgroup, ..Self::forked(&self.scenario, self.pid, name) };
        child.describe(self.pid, environment.into(), false);
        child
    }

    /// A child that goes on with this program, and listens on its port, as a pool's worker does.
    pub fn fork(&self) -> Self {
        Self { port: self.port, cgroup: self.cgroup, ..Self::forked(&self.scenario, self.pid, &self.name) }
    }

    /// It shares a listening socket with that process.
    pub fn on_port_of(self, other: &Self) -> Self {
        Self { port: other.port, ..self }
    }

    pub fn another_thread(&self) -> Self {
        Self { thread: self.scenario.serial(), ..self.clone() }
    }

    /// Begins to observe a process that is running.
    pub fn attach(&self) {
        self.scenario.0.borrow_mut().observed.push(self.pid);
        self.describe(SHELL, None, true);
    }

    /// Has these libraries on disk, each with its version.
    pub fn install(&self, libraries: &[(&str, &str)]) {
        let mut software = Software::default();
        libraries.iter().for_each(|(library, version)| software.add(library, version));
        self.scenario.give(Event::Installed {
            time: self.scenario.tick(),
            pid: self.pid,
            software: software.into(),
        });
    }

    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    pub fn is_observed(&self) -> bool {
        self.scenario.0.borrow().observed.contains(&self.pid)
    }

    pub fn exit(&self) {
        if self.is_observed() {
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
        let program = &RawProgram {
            name: self.name.split(' ').next().unwrap_or_default().into(),
            parent,
            cgroup: self.cgroup,
            place: self.place.clone(),
            arguments: self.name.replace(' ', "\0").into(),
            traceparent: environment.as_ref().map(|context| context.traceparent.clone().into()),
            tracestate: environment.and_then(|context| Some(context.tracestate?.into())),
            complete: true,
            ..RawProgram::default()
        };
        self.scenario.give(Event::Running { time: self.scenario.tick(), pid: self.pid, program, found });
    }
}
