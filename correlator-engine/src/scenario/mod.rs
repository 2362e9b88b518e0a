//! Plays traffic to the engine as capture would deliver it: real events and bytes, on virtual time.
//!
//! ```ignore
//! let scenario = Scenario::new();
//! let tools = scenario.process("agent").stdio(&scenario.process("tools"));
//! tools.call(Ask::initialize().meta(context(1, 1)));
//! tools.call(Ask::tool("add").meta(context(1, 1)));
//! scenario.finish().expect(&["suspected session_scoped_context 1"]);
//! ```

mod ask;
pub mod hosts;
mod link;
mod model;
mod network;
mod peer;
mod pending;
mod process;
pub mod replay;
mod verdict;

use std::{cell::RefCell, rc::Rc, time::Duration};

pub use ask::{Ask, Context, Dialect, context, gzip};
pub use link::Link;
pub use model::{Conversation, Provider, ToolUse};
pub use network::Network;
pub use peer::Peer;
pub use pending::Pending;
pub use process::Process;
pub use verdict::Verdict;

use crate::{
    engine::Engine,
    record::Record,
    rules::{Marks, Options},
    wire::{Encoding, Event, GapReason, LATE_WRITE, Parent, Pid, Time},
};

const START: Time = Time(1_800_000_000_000_000_000);
/// The time between one event and the next.
const TICK: Duration = Duration::from_millis(1);

/// A handle, of which every process and peer holds a copy.
#[derive(Clone)]
pub struct Scenario(Rc<RefCell<Stage>>);

struct Stage {
    engine: Engine,
    /// The same options, for the replay.
    twin: Engine,
    now: Time,
    /// How many nanoseconds the wall clock is ahead of that.
    ahead: i64,
    records: Vec<Record>,
    serial: u32,
    asked: u64,
    observed: Vec<Pid>,
    /// The process whose bytes a full ring is dropping.
    losing: Option<Pid>,
    is_reader_first: bool,
}

#[expect(clippy::new_without_default, reason = "a scenario is started, and is no value")]
impl Scenario {
    pub fn new() -> Self {
        Self::with(Options::default())
    }

    pub fn strict() -> Self {
        Self::with(Options { strict: true, ..Options::default() })
    }

    pub fn with(options: Options) -> Self {
        let mut engine = Engine::new(options.clone());
        engine.start_recording();
        Self(Rc::new(RefCell::new(Stage {
            engine,
            twin: Engine::new(options),
            now: START,
            ahead: 0,
            records: Vec::new(),
            serial: 100,
            asked: 0,
            observed: Vec::new(),
            losing: None,
            is_reader_first: false,
        })))
    }

    /// A process that is observed from its start.
    pub fn process(&self, name: &str) -> Process {
        self.process_with(name, None)
    }

    /// The same, with `TRACEPARENT` and `TRACESTATE` in its environment.
    pub fn process_with(&self, name: &str, environment: impl Into<Option<Context>>) -> Process {
        Process::start(self, name, environment.into())
    }

    /// One in a cgroup with these names.
    pub fn process_in(&self, name: &str, names: crate::wire::PlaceNames) -> Process {
        Process::start_in(self, name, &names)
    }

    /// A process of which nothing is seen, until [`Process::attach`].
    pub fn unobserved(&self, name: &str) -> Process {
        Process::unobserved(self, name)
    }

    pub fn now(&self) -> Time {
        self.0.borrow().now
    }

    /// How many MCP and A2A requests have been sent with an observed end.
    pub fn asked(&self) -> u64 {
        self.0.borrow().asked
    }

    /// As an application reads it.
    pub fn wall_time(&self) -> Time {
        self.now().shifted(self.0.borrow().ahead)
    }

    pub fn step_clock(&self, seconds: i64) {
        self.0.borrow_mut().ahead += seconds * 1_000_000_000;
        let ahead = self.0.borrow().ahead;
        self.give(Event::ClockStep { time: self.tick(), ahead });
    }

    pub fn wait(&self, milliseconds: u64) {
        let later = self.now() + Duration::from_millis(milliseconds);
        self.0.borrow_mut().now = later;
    }

    /// From now on, each read is seen before the write that it got its bytes from, or after it.
    pub fn see_reader_first(&self, is_reader_first: bool) {
        self.0.borrow_mut().is_reader_first = is_reader_first;
    }

    /// Drops what one process reads and writes meanwhile, as a full ring does.
    pub fn losing<T>(&self, process: &Process, traffic: impl FnOnce() -> T) -> T {
        self.0.borrow_mut().losing = Some(process.pid);
        let result = traffic();
        self.0.borrow_mut().losing = None;
        result
    }

    /// The kernel missed something, and cannot say whose it was.
    pub fn blind(&self) {
        self.give(Event::Blind { time: self.tick(), reason: GapReason::ProbeSkipped });
    }

    /// Gives an export to the gate, once all that came before has been judged.
    pub fn screen(&self, body: &[u8], encoding: Encoding) -> Option<Vec<(Parent, Marks)>> {
        self.wait(LATE_WRITE.as_millis() as u64);
        let now = self.tick();
        self.0.borrow_mut().engine.screen(body, encoding, now)
    }

    /// From now on, it makes join records, as a node does.
    pub fn start_telling(&self) {
        self.0.borrow_mut().engine.start_telling();
    }

    pub fn join_records(&self) -> Vec<crate::wire::JoinRecord> {
        self.0.borrow_mut().engine.join_records().collect()
    }

    /// Asks for the counts so far, as a long run does at intervals.
    pub fn update_findings(&self) {
        self.wait(LATE_WRITE.as_millis() as u64);
        self.tick();
        self.0.borrow_mut().engine.update_findings();
    }

    /// Also checks that a replay gives the same.
    pub fn finish(&self) -> Verdict {
        let now = self.tick();
        let stage = &mut *self.0.borrow_mut();
        stage.engine.finish(now);
        stage.records.extend(stage.engine.records());
        let recording = replay::file(stage.engine.recorded());
        let (records, summary) = (std::mem::take(&mut stage.records), stage.engine.summary());
        let verdict = Verdict { records, summary, recording };
        replay::assert_replays_alike(&verdict, &mut stage.twin);
        verdict
    }

    /// Moves to the time of the next event.
    fn tick(&self) -> Time {
        let stage = &mut *self.0.borrow_mut();
        stage.now = stage.now + TICK;
        stage.engine.advance(stage.now);
        stage.records.extend(stage.engine.records());
        stage.now
    }

    fn give(&self, event: Event) {
        self.0.borrow_mut().engine.event(event);
    }

    fn serial(&self) -> u32 {
        let stage = &mut *self.0.borrow_mut();
        stage.serial += 1;
        stage.serial
    }
}
