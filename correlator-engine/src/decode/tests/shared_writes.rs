//! A write that is copied at one end of a pipe gives what two copies give.

use super::{
    samples::*,
    wire::{End, Wire},
};
use crate::{
    decode::Decoder,
    wire::{
        Event,
        Flow::{self, Read, Write},
        Message, Observation, Portion, Position, StreamId, Time,
    },
};

/// Both ends of a pipe, told to one decoder as the probes tell them, and to another with every byte copied.
struct Twins {
    end: End,
    sharing: Decoder,
    copying: Decoder,
}

impl Twins {
    fn new() -> Self {
        Self { end: End::pipe(), sharing: Decoder::new(), copying: Decoder::new() }
    }

    fn next(&mut self, flow: Flow, bytes: &[u8]) -> Position {
        let at = Position { pid: 100 + flow as u32, ..self.end.next(flow, bytes.len()) };
        self.copying.event(Event::Data(&at, bytes));
        at
    }

    fn copy(&mut self, flow: Flow, bytes: &[u8]) {
        let at = self.next(flow, bytes);
        self.sharing.event(Event::Data(&at, bytes));
    }

    /// The ends take turns at random, in pieces of any size. Either may lose its proof midway.
    fn write(&mut self, write: u32, text: &[u8], random: &mut fastrand::Rng) {
        let (mut passed, mut sent, mut is_sharing) = ([0; 2], 0, [true; 2]);
        while passed != [text.len(); 2] {
            let flow = if random.bool() { Read } else { Write };
            let start = passed[flow as usize];
            if start == text.len() {
                continue;
            }
            let stop = if random.bool() { text.len() } else { random.usize(start + 1..=text.len()) };
            passed[flow as usize] = stop;
            is_sharing[flow as usize] &= (flow == Write && start != 0) || random.u8(..8) != 0;
            let bytes = &text[start..stop];
            if !is_sharing[flow as usize] {
                self.copy(flow, bytes);
                continue;
            }
            let total = if flow == Write { text.len() as u32 } else { 0 };
            let portion = Portion { write, start: start as u32, length: bytes.len() as u32, total };
            let is_echo = stop <= sent && is_sharing == [true; 2] && random.u8(..8) != 0;
            let at = self.next(flow, bytes);
            self.sharing.event(Event::Portion(&at, portion, if is_echo { &[] } else { bytes }));
            sent = sent.max(stop);
        }
    }
}

fn observed(decoder: &mut Decoder) -> Vec<String> {
    let describe = |observation| match observation {
        Observation::Message(sighting, _, Message::Request(request)) => {
            format!("{sighting:?} {:?} {:?}", request.id, request.context())
        }
        Observation::Message(sighting, _, Message::Reply(reply)) => {
            format!("{sighting:?} {:?} {}", reply.id, reply.entries.is_some())
        }
        Observation::Message(sighting, ..) => format!("{sighting:?}"),
        Observation::Gap(gap) => format!("{gap:?}"),
        _ => "other".into(),
    };
    decoder.observations().map(describe).collect()
}

#[test]
fn any_order_and_cut_of_the_two_ends_gives_the_same_sightings() {
    let mut sightings = 0;
    for seed in 0..300 {
        let (mut twins, mut random) = (Twins::new(), fastrand::Rng::with_seed(seed));
        for id in 1..20 {
            let whole = line(call(id));
            let (first, rest) = whole.split_at(whole.floor_char_boundary(random.usize(1..whole.len())));
            let writes = match random.u8(..8) {
                0 => vec![first.into(), rest.into()],
                1 => vec![line(reply(id)) + &whole + first, rest.into()],
                2 => vec![line("{not json"), line("text")],
                3 => vec![line(format!("[{},{}]", call(id), reply(id)))],
                4 => vec![line(reply(id))],
                _ => vec![whole],
            };
            for (number, text) in (4 * id as u32..).zip(writes) {
                twins.write(number, text.as_bytes(), &mut random);
            }
        }
        twins.write(0, call(20).as_bytes(), &mut random);
        for flow in [Write, Read] {
            let at = twins.end.next(flow, 0);
            twins.sharing.event(Event::End(&at));
            twins.copying.event(Event::End(&at));
        }
        let expected = observed(&mut twins.copying);
        sightings += expected.len();
        assert_eq!(observed(&mut twins.sharing), expected, "seed {seed}");
    }
    assert!(sightings > 300 * 30);
}

fn portion(wire: &mut Wire, flow: Flow, write: u32, text: &str, is_echo: bool) {
    let (at, length) = (wire.end.next(flow, text.len()), text.len() as u32);
    let portion = Portion { write, start: 0, length, total: if flow == Write { length } else { 0 } };
    wire.decoder.event(Event::Portion(&at, portion, if is_echo { &[] } else { text.as_bytes() }));
}

#[test]
fn an_echo_of_bytes_that_are_not_here_is_a_counted_gap() {
    let (mut wire, lost) = (Wire::pipe(), line(call(2)));
    wire.read(line(call(1)));
    portion(&mut wire, Read, 7, &lost, true);
    wire.read(line(call(3)));
    assert_eq!(wire.seen(), [called(1), format!("gap Dropped of {}", lost.len()), called(3)]);
}

#[test]
fn a_write_under_an_old_number_replaces_the_one_that_was_kept() {
    let mut wire = Wire::pipe();
    wire.write(line(call(1)));
    portion(&mut wire, Read, 7, &line(call(2)), false);
    portion(&mut wire, Write, 7, &line(call(3)), false);
    portion(&mut wire, Read, 7, &line(call(3)), true);
    assert_eq!(wire.seen(), [1, 2, 3, 3].map(called));
}

#[test]
fn the_reader_can_still_refer_to_a_write_after_the_next() {
    let mut wire = Wire::pipe();
    portion(&mut wire, Write, 7, &line(call(1)), false);
    wire.write(line(call(2)));
    portion(&mut wire, Read, 7, &line(call(1)), true);
    assert_eq!(wire.seen(), [1, 2, 1].map(called));
}

#[test]
fn an_echo_that_another_thread_overtakes_still_finds_its_write() {
    for flow in [Write, Read] {
        let (mut wire, [first, second]) = (Wire::pipe(), [1, 2].map(|id| line(call(id))));
        portion(&mut wire, flow.opposite(), 7, &first, false);
        if flow == Read {
            wire.write(&second);
        }
        wire.seen();
        let (echo, length) = (wire.end.next(flow, first.len()), first.len() as u32);
        let copy = Position { in_flight: length, ..wire.end.next(flow, second.len()) };
        let total = if flow == Write { length } else { 0 };
        wire.decoder.event(Event::Data(&copy, second.as_bytes()));
        wire.decoder.event(Event::Portion(&echo, Portion { write: 7, start: 0, length, total }, &[]));
        assert_eq!(wire.seen(), [1, 2].map(called), "{flow:?}");
    }
}

/// One end of the `pipe`th of many pipes moves `text`, which is part of a shared write unless `portion` is absent.
fn transfer(wire: &mut Wire, pipe: u32, at: Position, text: &[u8], portion: Option<Portion>) {
    let at = Position { stream: StreamId(pipe.into()), descriptor: 10 + pipe, ..at };
    wire.decoder.event(portion.map_or(Event::Data(&at, text), |portion| Event::Portion(&at, portion, text)));
}

fn gaps(wire: &mut Wire) -> usize {
    wire.decoder.finish();
    wire.decoder.observations().filter(|it| matches!(it, Observation::Gap(_))).count()
}

#[test]
fn writes_that_are_never_echoed_do_not_spend_the_budget() {
    let text = line(format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"text":"{}"}}}}"#, "x".repeat(1 << 20)));
    let length = text.len() as u32;
    for is_copied_by_reader in [true, false] {
        let mut wire = Wire::pipe();
        for pipe in 0..60 {
            let mut end = End::pipe();
            let time = Time(u64::from(pipe) * if is_copied_by_reader { 1000 } else { 100_000_000 });
            let portion = Portion { write: 7, start: 0, length, total: length };
            transfer(
                &mut wire,
                pipe,
                Position { time, ..end.next(Write, text.len()) },
                text.as_bytes(),
                Some(portion),
            );
            if is_copied_by_reader {
                transfer(
                    &mut wire,
                    pipe,
                    Position { time, ..end.next(Read, text.len()) },
                    text.as_bytes(),
                    None,
                );
            }
            wire.decoder.advance(time);
        }
        assert_eq!(gaps(&mut wire), 0, "copied by the reader: {is_copied_by_reader}");
    }
}

#[test]
fn large_writes_of_other_data_are_no_loss() {
    const PIECES: u32 = 7;
    let (mut wire, piece) = (Wire::pipe(), format!("{}\n", "x".repeat(1023)).repeat(1024));
    let (mut ends, length) = ([(); 8].map(|()| End::pipe()), piece.len() as u32);
    for start in (0..PIECES).map(|index| index * length) {
        for (pipe, end) in (0..).zip(&mut ends) {
            let portion = Portion { write: 7, start, length, total: 0 };
            transfer(&mut wire, pipe, end.next(Read, piece.len()), piece.as_bytes(), Some(portion));
        }
    }
    for (pipe, end) in (0..).zip(&mut ends) {
        let echo = Portion { write: 7, start: 0, length: PIECES * length, total: PIECES * length };
        transfer(&mut wire, pipe, end.next(Write, echo.length as usize), &[], Some(echo));
    }
    assert_eq!(gaps(&mut wire), 0);
}
