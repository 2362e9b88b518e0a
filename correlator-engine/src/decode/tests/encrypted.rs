//! When an encrypted socket is reported as unreadable.

use std::time::Duration;

use super::wire::Wire;
use crate::wire::Event;

const HELLO: &[u8] = b"\x16\x03\x01\x00\x04\x01\x00\x00\x00";
const DATA: &[u8] = b"\x17\x03\x03\x00\x01\x00";
const NOTHING: [&str; 0] = [];

fn wait(wire: &mut Wire, seconds: u64) -> Vec<String> {
    wire.end.at.time = wire.end.at.time + Duration::from_secs(seconds);
    wire.decoder.advance(wire.end.at.time);
    wire.seen()
}

fn finish(wire: &mut Wire) -> Vec<String> {
    wire.decoder.finish();
    wire.seen()
}

fn close(wire: &mut Wire) {
    let at = wire.end.at;
    wire.decoder.event(Event::Exited { time: at.time, pid: at.pid });
}

fn idle_connection() -> Wire {
    let mut wire = Wire::client();
    wire.write(HELLO).read(HELLO).write(DATA);
    assert_eq!(wait(&mut wire, 3600), NOTHING);
    wire
}

#[test]
fn a_connection_that_is_read_after_a_long_wait_is_no_gap() {
    let mut wire = idle_connection();
    let at = wire.write(DATA).end.at;
    assert_eq!(wait(&mut wire, 1), NOTHING);
    let socket = Some(at.stream);
    wire.decoder.event(Event::Decrypting { time: wire.end.at.time, pid: at.pid, socket, is_late: false });
    close(&mut wire);
    assert_eq!(wait(&mut wire, 3600), NOTHING);
    assert_eq!(finish(&mut wire), NOTHING);
}

#[test]
fn a_connection_that_is_used_with_no_plaintext_is_one_gap() {
    let mut wire = idle_connection();
    wire.write(DATA);
    assert_eq!(wait(&mut wire, 10), ["gap Tls"]);
    wire.write(DATA);
    assert_eq!(finish(&mut wire), NOTHING);
}

#[test]
fn a_connection_that_closes_with_no_plaintext_is_one_gap() {
    let mut wire = idle_connection();
    close(&mut wire);
    assert_eq!(wait(&mut wire, 1), NOTHING);
    assert_eq!(wait(&mut wire, 10), ["gap Tls"]);
    assert_eq!(finish(&mut wire), NOTHING);
}

#[test]
fn a_handshake_that_is_given_up_is_no_gap() {
    for last in [&b""[..], b"\x15\x03\x03\x00\x02\x02\x30"] {
        let mut wire = Wire::client();
        wire.write(HELLO).read(HELLO).read(DATA).write(last);
        close(&mut wire);
        assert_eq!(finish(&mut wire), NOTHING);
    }
}

#[test]
fn a_process_with_no_readable_library_is_reported_within_a_second() {
    for (is_readable, expected) in [(false, &["gap Tls"][..]), (true, &[])] {
        let mut wire = Wire::client();
        wire.decoder.event(Event::Searched { pid: wire.end.at.pid, is_readable });
        wire.write(HELLO).read(HELLO).write(DATA);
        assert_eq!(wait(&mut wire, 1), expected);
        assert_eq!(finish(&mut wire).len(), 1 - expected.len());
    }
}

#[test]
fn tls_in_memory_does_not_account_for_an_unread_socket() {
    let mut wire = idle_connection();
    let at = wire.end.at;
    wire.decoder.event(Event::Decrypting { time: at.time, pid: at.pid, socket: None, is_late: false });
    assert_eq!(finish(&mut wire), ["gap Tls"]);
}

#[test]
fn the_end_of_the_run_settles_every_connection() {
    let (mut open, mut closed) = (idle_connection(), idle_connection());
    close(&mut closed);
    assert_eq!([finish(&mut open), finish(&mut closed)], [["gap Tls"]; 2]);
}
