//! Gives the engine events from memory, for the benchmark and the soak.
//!
//! The rest of this crate is also built against the released engine, whose `correlator::feed` then stands in
//! for this file. Both must have the same interface and make the same events.

use std::{net::Ipv4Addr, time::Duration};

use correlator_engine::{
    Engine,
    record::Summary,
    rules::Options,
    wire::{Address, Endpoints, Event, Flow, Position, RawProgram, StreamId, Time},
};

/// The clock moves this much with each event, and the engine is told after this many.
const TICK: Duration = Duration::from_micros(2);
const BATCH: u32 = 2048;
/// The most bytes in one event.
const CHUNK: usize = 16_000;

pub struct Feed {
    engine: Engine,
    now: Time,
    events: u32,
}

/// One process's end of a pipe or a connection. Small, since the soak's memory includes these.
pub struct Descriptor {
    pid: u32,
    inode: u32,
    ports: Option<[u16; 2]>,
    epoch: u32,
    offsets: [u64; 2],
}

impl Descriptor {
    pub fn pipe(pid: u32, inode: u64) -> Self {
        Self { pid, inode: inode as u32, ports: None, epoch: 0, offsets: [0; 2] }
    }

    pub fn tcp(pid: u32, inode: u64, ports: [u16; 2]) -> Self {
        Self { ports: Some(ports), ..Self::pipe(pid, inode) }
    }

    /// The kernel gives a reused inode's numbering a new epoch.
    pub fn in_epoch(self, epoch: u32) -> Self {
        Self { epoch, ..self }
    }

    fn position(&self, time: Time, flow: Flow) -> Position {
        let address = |port| Address::Tcp { ip: Ipv4Addr::LOCALHOST.into(), port, namespace: 1 };
        Position {
            time,
            pid: self.pid,
            thread: self.pid,
            descriptor: self.inode,
            stream: StreamId(self.inode.into()),
            ends: self.ports.map_or(Endpoints::Pipe, |[local, peer]| Endpoints::Socket {
                local: address(local),
                peer: address(peer),
            }),
            flow,
            epoch: self.epoch,
            offset: self.offsets[flow as usize],
            missed: 0,
            in_flight: 0,
        }
    }
}

impl Default for Feed {
    fn default() -> Self {
        Self { engine: Engine::new(Options::default()), now: Time(1 << 60), events: 0 }
    }
}

impl Feed {
    pub fn start(&mut self, pid: u32, parent: u32) {
        let program = RawProgram { name: "agent".into(), parent, complete: true, ..RawProgram::default() };
        self.event(|time| Event::Forked { time, pid, parent });
        self.event(|time| Event::Running { time, pid, program: &program, found: false });
    }

    pub fn exit(&mut self, pid: u32) {
        self.event(|time| Event::Exited { time, pid });
    }

    pub fn write(&mut self, descriptor: &mut Descriptor, bytes: &[u8]) {
        self.transfer(descriptor, Flow::Write, bytes);
    }

    pub fn read(&mut self, descriptor: &mut Descriptor, bytes: &[u8]) {
        self.transfer(descriptor, Flow::Read, bytes);
    }

    pub fn close(&mut self, Descriptor { pid, inode, .. }: Descriptor) {
        self.event(|time| Event::Closed {
            time,
            pid,
            descriptors: inode..=inode,
            replaced: false,
            reopened: None,
        });
    }

    pub fn wait(&mut self, pause: Duration) {
        self.now = self.now + pause;
    }

    /// In nanoseconds since 1970.
    pub fn now(&self) -> u64 {
        self.now.0
    }

    /// The summary, as JSON.
    pub fn finish(mut self) -> serde_json::Value {
        self.engine.finish(self.now);
        self.engine.records().for_each(drop);
        serde_json::to_value::<Summary>(self.engine.summary()).unwrap_or_default()
    }

    fn transfer(&mut self, descriptor: &mut Descriptor, flow: Flow, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK) {
            let at = descriptor.position(self.now, flow);
            descriptor.offsets[flow as usize] += chunk.len() as u64;
            self.event(|_| Event::Data(&at, chunk));
        }
    }

    fn event<'a>(&mut self, event: impl FnOnce(Time) -> Event<'a>) {
        self.engine.event(event(self.now));
        self.now = self.now + TICK;
        self.events += 1;
        if self.events.is_multiple_of(BATCH) {
            self.engine.advance(self.now);
            self.engine.records().for_each(drop);
            while self.engine.next_skip().is_some() {}
        }
    }
}
