//! What must hold for every split of a stream, every gap in it, and every corruption of it.

use fastrand::Rng;

use super::{
    samples::*,
    wire::{End, Script, Wire},
};
use crate::wire::Flow::{Read, Write};

fn stdio() -> Script {
    let lines = [
        "starting\n".into(),
        line(call(1)),
        format!("\u{feff}[{},{}]\r\n", call(2), call(3)),
        line(reply(4)),
    ];
    lines.map(|text| (Write, text.into())).into()
}

/// Each step is one request or one response.
fn keep_alive() -> Script {
    let chunked = "POST /mcp HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    vec![
        (Write, post(call(1))),
        (Read, ok(reply(1))),
        (Write, [chunked.into(), chunk(&call(2)[..30]), chunk(&call(2)[30..]), chunk("")].concat()),
        (Read, [streaming(EVENTS), chunk(": ping\r\r"), chunk(event(reply(2))), chunk("")].concat()),
        (Write, request("POST /mcp", GZIP, gzip(call(3)))),
        (Read, response("200 OK", &[EVENTS, GZIP].concat(), gzip(event(reply(3))))),
        (Write, post(call(4))),
        (Read, response("200 OK", "Content-Encoding: deflate\r\n", deflate(reply(4)))),
    ]
}

/// One response, with an event in each step.
fn event_stream() -> Script {
    let opening = [(Write, post(call(1))), (Read, streaming(EVENTS))];
    opening.into_iter().chain((1..5).map(|id| (Read, chunk(event(reply(id)))))).collect()
}

fn scripts() -> [(End, Script); 4] {
    let client = End::client();
    [(End::pipe(), stdio()), (client, stdio()), (client, keep_alive()), (client, event_stream())]
}

pub fn assert_any_split_decodes_the_same(end: End, script: &Script) {
    let expected = Wire::new(end).play(script).seen();
    assert!(expected.len() >= 4 && !expected.concat().contains("gap"), "{expected:?}");
    for seed in 0..60 {
        let (mut rng, mut wire) = (Rng::with_seed(seed), Wire::new(end));
        for (flow, bytes) in script {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let length = rng.usize(1..=rest.len().min(1 + (seed * seed) as usize));
                wire.transfer(*flow, rest.split_off(..length).unwrap());
            }
        }
        assert_eq!(wire.seen(), expected, "seed {seed}");
    }
}

/// Returns what a script gives when a random part of one of its steps is lost, with that step and the size.
pub fn with_a_gap(end: End, script: &Script, rng: &mut Rng) -> (Wire, usize, usize) {
    let step = rng.usize(..script.len());
    let (flow, bytes) = &script[step];
    let start = rng.usize(..bytes.len());
    let stop = rng.usize(start + 1..=bytes.len());
    let mut wire = Wire::new(end);
    wire.play(&script[..step]).transfer(*flow, &bytes[..start]).lose(*flow, stop - start);
    wire.transfer(*flow, &bytes[stop..]).play(&script[step + 1..]);
    (wire, step, stop - start)
}

/// Decodes corruptions of a script, and then a good call on another connection.
pub fn assert_corruption_stays_in_its_stream(end: End, script: &Script) {
    for seed in 0..500 {
        let (mut rng, mut wire, mut script) = (Rng::with_seed(seed), Wire::new(end), script.clone());
        for _ in 0..rng.usize(1..6) {
            let step = rng.usize(..script.len());
            let bytes = &mut script[step].1;
            let at = rng.usize(..bytes.len());
            match rng.u8(..3) {
                0 => bytes[at] = rng.u8(..),
                1 => bytes.insert(at, *rng.choice(b"\0\n\r\"\\{}[]:,f9").unwrap()),
                _ => bytes.truncate(at + 1),
            }
        }
        wire.play(&script).close(Read).close(Write).seen();
        wire.end = End::connection(9).0;
        assert_eq!(wire.write(post(call(1))).seen(), [called(1)], "seed {seed}");
    }
}

#[test]
fn any_split_decodes_the_same() {
    scripts().iter().for_each(|(end, script)| assert_any_split_decodes_the_same(*end, script));
}

#[test]
fn a_url_longer_than_many_pieces_is_read() {
    let long = request(&format!("POST /mcp?{}", "q".repeat(100_000)), "", call(1));
    assert_eq!(Wire::client().write(long).seen(), [called(1)]);
}

#[test]
fn any_gap_is_counted_and_loses_only_the_messages_that_it_touches() {
    for (end, script) in scripts() {
        let mut whole = Wire::new(end);
        let by_step: Vec<_> =
            script.iter().map(|(flow, bytes)| whole.transfer(*flow, bytes).messages()).collect();
        for seed in 0..600 {
            let (mut wire, step, lost) = with_a_gap(end, &script, &mut Rng::with_seed(seed));
            let mut seen = wire.seen();
            assert!(seen.contains(&format!("gap Dropped of {lost}")), "seed {seed}: {seen:?}");
            seen.retain(|text| !["gap ", "http "].iter().any(|it| text.starts_with(it)));
            seen.retain(|text| !by_step[step].contains(text));
            assert_eq!(seen, [&by_step[..step], &by_step[step + 1..]].concat().concat(), "seed {seed}");
        }
    }
}

#[test]
fn any_corruption_stays_in_its_stream() {
    scripts().iter().for_each(|(end, script)| assert_corruption_stays_in_its_stream(*end, script));
}
