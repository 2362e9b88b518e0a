//! From the probes' records to events.

use std::net::IpAddr;

use bytemuck::{Pod, must_cast};
use correlator_ebpf::{self as abi, Decrypting, Descriptors, Header, Process, Tie, Transfer, kind, medium};

use super::{
    clock::Clock,
    consumer::Consumer,
    held::Held,
    kernel::{
        Search,
        requests::{Found, Request},
    },
    places::Places,
};
use crate::keeper::Channel;
use correlator_engine::{
    table::{Limit, Table},
    wire::{Address, Endpoints, Event, Flow, Pid, Position, RawProgram, StreamId, Time},
};

/// Descriptions in progress are one for each CPU, and those whose last record was lost.
const MAX_DESCRIPTIONS: usize = 1024;

pub struct Translator {
    pub clock: Clock,
    pub held: Held,
    pub places: Places,
    /// Of the last record.
    pub time: Time,
    pub exits: u64,
    descriptions: Table<Pid, RawProgram>,
}

impl Translator {
    pub fn new(clock: Clock) -> Self {
        Self {
            time: clock.now(),
            exits: 0,
            clock,
            held: Held::new(),
            places: Places::new(),
            descriptions: Table::new(Limit::cache(MAX_DESCRIPTIONS)),
        }
    }

    pub fn translate(&mut self, record: &[u8], keeper: &Channel, consumer: &mut impl Consumer) -> Option<()> {
        let (header, text) = split::<Header>(record)?;
        let (time, pid) = (self.clock.to_event(header.time), header.pid);
        self.time = time;
        match header.kind {
            kind::DATA => {
                let (transfer, bytes) = split(record)?;
                let at = self.position(&transfer);
                if at.descriptor == abi::HELD {
                    self.held.keep(&at, bytes, consumer);
                } else {
                    consumer.event(Event::Data(&at, bytes));
                }
            }
            kind::TIE => {
                let (Tie { transfer, cipher, length }, _) = split(record)?;
                self.held.release(StreamId(cipher), &self.position(&transfer), length, consumer);
            }
            kind::MISFIT => consumer.event(Event::Undecrypted { time, pid }),
            kind::SHARED | kind::ECHO => {
                let (transfer, bytes) = split(record)?;
                consumer.event(Event::Portion(&self.position(&transfer), transfer.portion, bytes));
            }
            kind::END => consumer.event(Event::End(&self.position(&split(record)?.0))),
            kind::CLOSE | kind::REPLACE => {
                let (Descriptors { first, last, reopened, .. }, _) = split(record)?;
                let replaced = header.kind == kind::REPLACE;
                let reopened = (reopened != 0).then_some(StreamId(reopened));
                consumer.event(Event::Closed { time, pid, descriptors: first..=last, replaced, reopened });
            }
            kind::FORK => {
                consumer.event(Event::Forked { time, pid, parent: split::<Process>(record)?.0.parent });
            }
            kind::ARGUMENTS => {
                self.descriptions.insert(pid, RawProgram { arguments: text.into(), ..RawProgram::default() });
            }
            kind::VARIABLE => self.descriptions.get_mut(&pid)?.note_variable(text),
            kind::EXEC | kind::FOUND => {
                let (process, _) = split::<Process>(record)?;
                let name = process.name.split(|&byte| byte == 0).next()?;
                let program = RawProgram {
                    name: String::from_utf8_lossy(name).into(),
                    parent: process.parent,
                    cgroup: process.cgroup,
                    complete: process.complete != 0,
                    ..self.descriptions.remove(&pid)?
                };
                self.running(pid, program, header.kind == kind::FOUND, keeper, consumer);
            }
            kind::DECRYPTING => {
                let (Decrypting { socket, is_late, .. }, _) = split(record)?;
                let socket = (socket != 0).then_some(StreamId(socket));
                consumer.event(Event::Decrypting { time, pid, socket, is_late: is_late != 0 });
            }
            kind::EXIT => {
                self.exits += 1;
                consumer.event(Event::Exited { time, pid });
            }
            _ => {}
        }
        Some(())
    }

    /// Tells of a process that ran before it was a target.
    pub fn found(
        &mut self,
        Found { time, pid, program }: Found,
        keeper: &Channel,
        consumer: &mut impl Consumer,
    ) {
        self.time = self.clock.to_event(time);
        self.running(pid, program, true, keeper, consumer);
    }

    fn running(
        &mut self,
        pid: Pid,
        mut program: RawProgram,
        found: bool,
        keeper: &Channel,
        consumer: &mut impl Consumer,
    ) {
        if let Some(search) = Search::of(pid, &program, found) {
            // If the keeper has gone, that shows when its news is next asked for.
            let _ = keeper.tell(&Request::FindLibraries(search));
        }
        program.place = self.places.find(keeper, program.cgroup, pid, program.parent);
        consumer.event(Event::Running { time: self.time, pid, program: &program, found });
    }

    pub fn position(&self, transfer: &Transfer) -> Position {
        Position {
            time: self.clock.to_event(transfer.header.time),
            pid: transfer.header.pid,
            thread: transfer.thread,
            descriptor: transfer.descriptor,
            stream: StreamId(transfer.stream),
            ends: ends(&transfer.ends),
            flow: if transfer.header.flow == abi::READ { Flow::Read } else { Flow::Write },
            epoch: transfer.ends.epoch,
            offset: transfer.offset,
            missed: transfer.missed,
            in_flight: transfer.in_flight.try_into().unwrap_or(u32::MAX),
        }
    }
}

fn split<T: Pod>(record: &[u8]) -> Option<(T, &[u8])> {
    let (fixed, rest) = record.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(fixed), rest))
}

fn ends(ends: &abi::Ends) -> Endpoints {
    if ends.medium == medium::PIPE {
        return Endpoints::Pipe;
    }
    let address = |words: [u64; 2], port: u16| {
        let ip = match ends.medium {
            medium::UNIX => return Address::Unix { socket: words[0], name: words[1] },
            medium::TCP4 => IpAddr::from((words[0] as u32).to_ne_bytes()),
            // A dual-stack server sees its IPv4 clients at mapped addresses.
            _ => IpAddr::from(must_cast::<_, [u8; 16]>(words)).to_canonical(),
        };
        let namespace = if ip.is_loopback() { ends.network_namespace } else { 0 };
        Address::Tcp { ip, port: u16::from_be(port), namespace }
    };
    Endpoints::Socket {
        local: address(ends.local, ends.local_port),
        peer: address(ends.peer, ends.peer_port),
    }
}
