//! Plaintext from a cipher whose socket is not known yet. It waits here until the probes have seen its ciphertext on one.

use std::time::Duration;

use super::consumer::Consumer;
use correlator_engine::{
    table::{Limit, Table},
    wire::{Event, Pid, Position, StreamId, Time},
};

/// A library writes a record as soon as its socket has room.
pub const PATIENCE: Duration = Duration::from_secs(10);
const MAX_CIPHERS: usize = 4096;
/// What is refused shows as a gap in its stream.
const MAX_BYTES: usize = 32 << 20;
/// What a piece takes beside its bytes.
const OVERHEAD: usize = 64;

pub struct Held {
    ciphers: Table<StreamId, Pieces>,
    bytes: usize,
}

struct Pieces {
    pid: Pid,
    since: Time,
    /// With their offsets.
    pieces: Vec<(u64, Box<[u8]>)>,
}

impl Held {
    pub fn new() -> Self {
        Self { ciphers: Table::new(Limit::cache(MAX_CIPHERS)), bytes: 0 }
    }

    pub fn keep(&mut self, at: &Position, bytes: &[u8], consumer: &mut impl Consumer) {
        if self.ciphers.get(&at.stream).is_none() {
            if let Some((_, oldest)) = self.ciphers.make_room() {
                self.give_up(&oldest, consumer);
            }
            self.ciphers.insert(at.stream, Pieces { pid: at.pid, since: at.time, pieces: Vec::new() });
        }
        if self.bytes + bytes.len() <= MAX_BYTES
            && let Some(held) = self.ciphers.get_mut(&at.stream)
        {
            self.bytes += bytes.len() + OVERHEAD;
            held.pieces.push((at.offset, bytes.into()));
        }
    }

    /// Delivers a cipher's plaintext, for which the stream has `length` bytes of room from `start` on.
    pub fn release(&mut self, cipher: StreamId, start: &Position, length: u64, consumer: &mut impl Consumer) {
        let mut end = 0;
        if let Some(held) = self.ciphers.remove(&cipher) {
            self.bytes -= held.size();
            for (offset, bytes) in &held.pieces {
                consumer.event(Event::Data(&Position { offset: start.offset + offset, ..*start }, bytes));
                end = offset + bytes.len() as u64;
            }
        }
        if end < length {
            consumer.event(Event::Dropped(&Position { offset: start.offset + length, ..*start }));
        }
    }

    /// Every record before `now` has been seen.
    pub fn expire(&mut self, now: Time, consumer: &mut impl Consumer) {
        while let Some((_, held)) = self.ciphers.pop_if(|held| held.since + PATIENCE <= now) {
            self.give_up(&held, consumer);
        }
    }

    fn give_up(&mut self, held: &Pieces, consumer: &mut impl Consumer) {
        self.bytes -= held.size();
        consumer.event(Event::Undecrypted { time: held.since, pid: held.pid });
    }
}

impl Pieces {
    fn size(&self) -> usize {
        self.pieces.iter().map(|(_, bytes)| bytes.len() + OVERHEAD).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::wire::{Endpoints, Flow, Skip};

    impl Consumer for Vec<String> {
        fn event(&mut self, event: Event) {
            self.push(match event {
                Event::Data(at, bytes) => {
                    format!("{} bytes at {} of {}", bytes.len(), at.offset, at.stream.0)
                }
                Event::Dropped(at) => format!("dropped up to {}", at.offset),
                Event::Undecrypted { pid, .. } => format!("pid {pid} is not read"),
                _ => unreachable!(),
            });
        }

        fn next_skip(&mut self) -> Option<Skip> {
            None
        }
    }

    fn at(stream: u64, offset: u64) -> Position {
        let (time, stream, ends, flow) = (Time::default(), StreamId(stream), Endpoints::Pipe, Flow::Write);
        Position {
            time,
            pid: 7,
            thread: 7,
            descriptor: 3,
            stream,
            ends,
            flow,
            epoch: 0,
            offset,
            missed: 0,
            in_flight: 0,
        }
    }

    #[test]
    fn plaintext_takes_its_place_in_the_socket_and_what_is_missing_is_a_loss() {
        let (mut held, mut seen) = (Held::new(), Vec::new());
        held.keep(&at(1, 0), b"abc", &mut seen);
        held.keep(&at(1, 3), b"de", &mut seen);
        assert!(seen.is_empty());
        held.release(StreamId(1), &at(2, 100), 9, &mut seen);
        held.expire(Time::END, &mut seen);
        assert_eq!(seen, ["3 bytes at 100 of 2", "2 bytes at 103 of 2", "dropped up to 109"]);
        assert_eq!(held.bytes, 0);
    }

    #[test]
    fn plaintext_that_reaches_no_socket_is_never_delivered() {
        let (mut held, mut seen) = (Held::new(), Vec::new());
        held.keep(&at(1, 0), b"abc", &mut seen);
        held.expire(Time::default() + PATIENCE / 2, &mut seen);
        assert!(seen.is_empty());
        held.expire(Time::default() + PATIENCE, &mut seen);
        assert_eq!(seen, ["pid 7 is not read"]);
    }
}
