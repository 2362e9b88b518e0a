//! Pieces that come out of order, and losses before a stream is recognised.

use super::{samples::*, wire::Wire};
use crate::wire::{Event, Flow::Write, LATE_WRITE, Position};

#[test]
fn pieces_in_any_order_are_put_back_in_theirs() {
    let text: String = (2..6).map(|id| line(call(id))).collect();
    for seed in 0..20 {
        let mut wire = Wire::pipe();
        wire.write(line(call(1)));
        let mut pieces: Vec<_> =
            text.as_bytes().chunks(37).map(|it| (wire.end.next(Write, it.len()), it)).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut pieces);
        pieces.iter().for_each(|(at, bytes)| wire.decoder.event(Event::Data(at, bytes)));
        assert_eq!(wire.seen(), [1, 2, 3, 4, 5].map(called), "seed {seed}");
    }
}

/// A stream is first seen at a later offset if it was unused for a while, and so was forgotten.
#[test]
fn the_first_write_of_a_stream_is_awaited_when_another_overtakes_it() {
    for forgotten in [0, 5000] {
        let mut wire = Wire::pipe();
        wire.end.next(Write, forgotten);
        let texts = [1, 2, 3].map(|id| line(call(id)));
        let places = texts.each_ref().map(|text| wire.end.next(Write, text.len()));
        for (at, text) in places.iter().zip(&texts).rev() {
            let at = Position { in_flight: at.offset as u32 - forgotten as u32, ..*at };
            wire.decoder.event(Event::Data(&at, text.as_bytes()));
        }
        assert_eq!(wire.seen(), [1, 2, 3].map(called), "after {forgotten} bytes");
    }
}

/// The message has no line end, so only the end of the flow completes it.
#[test]
fn an_end_that_overtakes_the_last_bytes_waits_for_them() {
    for is_first in [true, false] {
        let (mut wire, text) = (Wire::pipe(), call(2));
        if !is_first {
            assert_eq!(wire.write(line(call(1))).seen(), [called(1)]);
        }
        let at = wire.end.next(Write, text.len());
        let end = Position { in_flight: text.len() as u32, ..wire.end.next(Write, 0) };
        wire.decoder.event(Event::End(&end));
        wire.decoder.advance(end.time);
        wire.decoder.event(Event::Data(&at, text.as_bytes()));
        wire.decoder.advance(end.time);
        assert_eq!(wire.seen(), [called(2), "hangup".into()], "first: {is_first}");
    }
}

#[test]
fn an_end_follows_the_gap_of_bytes_that_never_come() {
    let mut wire = Wire::pipe();
    wire.write(line(call(1))).end.next(Write, 10);
    let end = Position { in_flight: 10, ..wire.end.next(Write, 0) };
    wire.decoder.event(Event::End(&end));
    wire.decoder.advance(end.time + LATE_WRITE);
    assert_eq!(wire.seen(), [called(1), "gap Dropped of 10".into(), "hangup".into()]);
}

#[test]
fn a_piece_that_never_comes_becomes_a_gap() {
    let mut wire = Wire::pipe();
    wire.write(line(call(1))).end.next(Write, 10);
    wire.write(line(call(2)));
    wire.decoder.advance(wire.end.at.time);
    assert_eq!(wire.seen(), [called(1)]);
    wire.decoder.advance(wire.end.at.time + LATE_WRITE);
    assert_eq!(wire.seen(), ["gap Dropped of 10".into(), called(2)]);
}

#[test]
fn an_early_loss_is_counted_whether_or_not_the_stream_is_ever_recognised() {
    let recognised = Wire::pipe().lose(Write, 10).write(line(call(1))).seen();
    assert_eq!(recognised, [called(1), "gap Dropped of 10".into()]);
    let mut wire = Wire::pipe();
    wire.lose(Write, 10).write("text\n").decoder.finish();
    assert_eq!(wire.seen(), ["gap DroppedUnrecognised of 10"]);
}
