//! Pipes and sockets: bytes in, an event for each observed end out.

use std::{cell::Cell, rc::Rc};

use super::{Process, network::Network};
use crate::wire::{Address, Endpoints, Event, Flow, Position, StreamId};

/// Bytes that go one way between two processes.
#[derive(Clone)]
pub struct Link {
    pub writer: End,
    pub reader: End,
    /// Where each relay on the way reads, and then writes.
    between: Vec<End>,
}

#[derive(Clone)]
pub struct End {
    pub process: Process,
    stream: StreamId,
    ends: Endpoints,
    flow: Flow,
    /// The bytes so far, and how many of them were dropped.
    count: Rc<Cell<(u64, u64)>>,
}

impl Link {
    pub fn pipe(writer: &Process, reader: &Process) -> Self {
        let stream = StreamId(writer.scenario.serial().into());
        Self::new(
            End::new(writer, stream, Endpoints::Pipe, Flow::Write),
            End::new(reader, stream, Endpoints::Pipe, Flow::Read),
        )
    }

    /// A pair of Unix sockets that is used one way only, as libuv does.
    pub fn socket_pair(writer: &Process, reader: &Process) -> Self {
        let address = || Address::Unix { socket: writer.scenario.serial().into(), name: 0 };
        let [forward, _] = Self::sockets(writer, reader, [[address(), address()]; 2]);
        forward
    }

    /// A connection on the current [`Network`]: to the server, then from it.
    pub fn tcp(client: &Process, server: &Process) -> [Self; 2] {
        let port = 32_768 + (client.scenario.serial() % 28_000) as u16;
        Self::sockets(client, server, Network::current().addresses(port, server.port))
    }

    /// Its reader is a relay, which copies all to `next`.
    pub fn then(mut self, next: Self) -> Self {
        self.between.extend([self.reader, next.writer].into_iter().chain(next.between));
        Self { reader: next.reader, ..self }
    }

    pub fn send(&self, bytes: &[u8]) {
        let is_reader_first = self.writer.process.scenario.0.borrow().is_reader_first;
        for [writer, reader] in self.stretches() {
            let order = if is_reader_first { [reader, writer] } else { [writer, reader] };
            order.into_iter().for_each(|end| end.transfer(bytes));
        }
    }

    /// The writer closes, and the reader finds the end.
    pub fn close(&self) {
        for [writer, reader] in self.stretches() {
            writer.close();
            reader.see(|at| reader.process.scenario.give(Event::End(at)));
        }
    }

    fn new(writer: End, reader: End) -> Self {
        Self { writer, reader, between: Vec::new() }
    }

    fn stretches(&self) -> Vec<[&End; 2]> {
        let ends: Vec<_> = [&self.writer].into_iter().chain(&self.between).chain([&self.reader]).collect();
        ends.as_chunks().0.to_vec()
    }

    /// With the two addresses as the one sees them, and as the other does.
    fn sockets(one: &Process, other: &Process, [[at, to], [from, here]]: [[Address; 2]; 2]) -> [Self; 2] {
        let socket = |process: &Process, local, peer| {
            let stream = StreamId(process.scenario.serial().into());
            [Flow::Write, Flow::Read]
                .map(|flow| End::new(process, stream, Endpoints::Socket { local, peer }, flow))
        };
        let ([one_writes, one_reads], [other_writes, other_reads]) =
            (socket(one, at, to), socket(other, here, from));
        [Self::new(one_writes, other_reads), Self::new(other_writes, one_reads)]
    }
}

impl End {
    fn new(process: &Process, stream: StreamId, ends: Endpoints, flow: Flow) -> Self {
        Self { process: process.clone(), stream, ends, flow, count: Rc::default() }
    }

    pub fn transfer(&self, bytes: &[u8]) {
        let (scenario, length) = (&self.process.scenario, bytes.len() as u64);
        let (offset, missed) = self.count.get();
        if scenario.0.borrow().losing == Some(self.process.pid) {
            self.count.set((offset + length, missed + length));
            self.see(|at| scenario.give(Event::Dropped(at)));
        } else {
            self.see(|at| scenario.give(Event::Data(at, bytes)));
            self.count.set((offset + length, missed));
        }
    }

    pub fn close(&self) {
        self.see(|&Position { time, pid, descriptor, .. }| {
            let descriptors = descriptor..=descriptor;
            self.process.scenario.give(Event::Closed {
                time,
                pid,
                descriptors,
                replaced: false,
                reopened: None,
            });
        });
    }

    fn see(&self, give: impl FnOnce(&Position)) {
        let Self { stream, ends, flow, process: Process { pid, thread, ref scenario, .. }, .. } = *self;
        let (time, (offset, missed), descriptor) = (scenario.tick(), self.count.get(), stream.0 as u32);
        if self.process.is_observed() {
            give(&Position {
                time,
                pid,
                thread,
                descriptor,
                stream,
                ends,
                flow,
                epoch: 0,
                offset,
                missed,
                in_flight: 0,
            });
        }
    }
}
